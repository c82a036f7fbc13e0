"""Copies the policy schema into the chart's, so that Helm refuses a bad policy.

Run by `make schema` after a change to the policy format.
"""

import json
from pathlib import Path

from webhook.policy.format import json_schema

SCHEMA = Path(__file__).parent / "podkeel" / "values.schema.json"


def updated() -> str:
    values = json.loads(SCHEMA.read_text())
    policy = json.loads(json.dumps(json_schema()).replace("#/$defs/", "#/definitions/"))
    del policy["$schema"]
    own = {name: values["definitions"][name] for name in ("port", "textMap")}
    values["definitions"] = {**own, **policy.pop("$defs"), "Policy": policy}
    return json.dumps(values, indent=2) + "\n"


if __name__ == "__main__":
    SCHEMA.write_text(updated())
