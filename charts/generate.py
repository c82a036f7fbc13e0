"""Writes what the chart knows of the server. Run by `make schema`; a test checks the result.

podkeel/files/generated.json  what the templates read
podkeel/values.schema.json    values.schema.yaml, which is written by hand, plus the policy schema
podkeel/values.yaml           only the list of default rules
"""

import json
import re
from pathlib import Path
from typing import Any

import yaml

from webhook.cluster.tracker import AUTOSCALER_STATUS
from webhook.kube import marks
from webhook.kube.blockers import DEFAULT_TOOLS, TOOLS
from webhook.kube.workload import GROUPS, MAKERS, api_version_of
from webhook.policy.format import json_schema
from webhook.rules import DEFAULT_RULE_NAMES, JUDGED_KINDS, RULES
from webhook.rules.contract import Rule

HERE = Path(__file__).parent
CHART = HERE / "podkeel"


def _kind(kind: str, group: str) -> dict[str, Any]:
    return {
        "group": group,
        "version": api_version_of(kind).rpartition("/")[2] or "v1",
        "resource": f"{kind.lower()}s",
        "makesPods": kind in GROUPS and kind != "Pod",
    }


def _facts() -> dict[str, Any]:
    return {
        "comment": "Made by `make schema`. Do not edit.",
        "tools": {
            tool: [
                {"key": key, "section": blocker.section}
                for blocker in blockers
                for key in filter(None, (blocker.key, blocker.former_key))
            ]
            for tool, blockers in TOOLS.items()
        },
        "defaultTools": DEFAULT_TOOLS,
        "systemNamespaces": marks.SYSTEM_NAMESPACES,
        "autoscalerStatus": AUTOSCALER_STATUS,
        "kinds": {kind: _kind(kind, group) for kind, group in JUDGED_KINDS.items()},
        "kindsByRule": {rule.name: list(rule.kinds) for rule in RULES},
        "podJudges": [r.name for r in RULES if "Pod" in r.kinds and r.judge is not Rule.judge],
        "ownerPairs": [
            f"{kind} of {api_version_of(maker)} {maker}"
            for kind, makers in MAKERS.items()
            for maker in makers
        ],
        "restoredFields": sorted({field for rule in RULES for field in rule.changes}),
        "marks": {
            name: value
            for name, value in vars(marks).items()
            if name.isupper() and isinstance(value, str | dict)
        },
    }


def _values_schema() -> dict[str, Any]:
    schema = yaml.safe_load((HERE / "values.schema.yaml").read_text())
    policy = json.loads(json.dumps(json_schema()).replace("#/$defs/", "#/definitions/"))
    del policy["$schema"]
    schema["definitions"] |= {**policy.pop("$defs"), "Policy": policy}
    return {"$comment": "Made by `make schema` from ../values.schema.yaml. Do not edit.", **schema}


def _values() -> str:
    # They must be in the file: some Helm releases drop a null that overrides no default.
    rules = "".join(f"  {name}: {{}}\n" for name in DEFAULT_RULE_NAMES)
    return re.sub(
        r"(?m)^rules:\n(  .*\n)*", f"rules:\n{rules}", (CHART / "values.yaml").read_text()
    )


def files() -> dict[Path, str]:
    return {
        CHART / "files" / "generated.json": json.dumps(_facts(), indent=2) + "\n",
        CHART / "values.schema.json": json.dumps(_values_schema(), indent=2) + "\n",
        CHART / "values.yaml": _values(),
    }


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text)
