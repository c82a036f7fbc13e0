"""The results of `check` as text, JSON and SARIF."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from enum import IntEnum
from pathlib import PurePath
from typing import Any
from urllib.parse import quote

import msgspec

from webhook.commands.check.run import Result
from webhook.commands.manifests import Manifests, Unjudged
from webhook.commands.terminal import ACTION_COLOURS, Terminal
from webhook.engine.decision import Action, Finding
from webhook.files.writing import yaml_lines
from webhook.kube.objects import Json
from webhook.kube.workload import GROUPS, Workload
from webhook.rules import RULE_NAMES
from webhook.rules.soft_anti_affinity import SoftAntiAffinity
from webhook.text import count, some

_SARIF_LEVELS = {
    Action.DENY: "error",
    Action.WOULD_DENY: "warning",
    Action.WARN: "warning",
    Action.PATCH: "note",
    Action.WOULD_PATCH: "note",
}
_SARIF_ESCAPES = str.maketrans({"[": r"\[", "]": r"\]", "{": "{{", "}": "}}"})
_BAD_INPUT = "badInput"
_UNJUDGED = "unjudged"
_PATCHES = (Action.PATCH, Action.WOULD_PATCH)


class Detail(IntEnum):
    QUIET = 0
    NORMAL = 1
    VERBOSE = 2


def _detail_needed(finding: Finding) -> Detail:
    if finding.action is Action.SKIP:
        return Detail.VERBOSE
    # A softened term gives up a guarantee, so its author always hears of it.
    is_routine = finding.action in _PATCHES and finding.rule != SoftAntiAffinity.name
    return Detail.NORMAL if is_routine else Detail.QUIET


def as_text(
    results: list[Result], unjudged: list[Unjudged], terminal: Terminal, detail: Detail
) -> Iterator[str]:
    for result in results:
        yield from _result_lines(result, terminal, detail)
    by_kind = defaultdict(list)
    for each in unjudged:
        by_kind[each.kind].append(f"{each.source}:{each.line}")
    for kind, places in by_kind.items():
        line = f"not judged: {kind} holds a pod template ({some(places, 3)})"
        yield terminal.paint(line, "yellow")
    yield _summary(results, detail)


def _result_lines(result: Result, terminal: Terminal, detail: Detail) -> Iterator[str]:
    manifest, workload, decision = result
    findings = [each for each in decision.findings if _detail_needed(each) <= detail]
    if not findings and detail < Detail.VERBOSE:
        return
    title = terminal.paint(f"{manifest.kind} {workload.namespace}/{result.name}", bold=True)
    yield f"{title}  {terminal.paint(f'{manifest.source}:{manifest.line}', 'bright_black')}"
    for finding in findings:
        place = f"{manifest.source}:{result.line_of(finding)}: " if finding.key else ""
        action = terminal.paint(f"{finding.action:<11}", ACTION_COLOURS[finding.action])
        yield f"  {action} {terminal.paint(place + finding.summary)}"
    for verb, patch in (("gets", decision.patch), ("would get", decision.withheld_patch)):
        if patch and detail > Detail.QUIET:
            yield f"  {'the pod' if workload.is_pod else 'each pod'} {verb}:"
            yield from (f"  {terminal.diff_line(line)}" for line in _diff(workload, patch))
    yield ""


def _summary(results: list[Result], detail: Detail) -> str:
    actions = [{finding.action for finding in each.decision.findings} for each in results]
    totals = Counter(*each for each in actions)
    budgets = sum(each.manifest.kind not in GROUPS for each in results)
    summary = count(len(results) - budgets, "workload")
    summary += f" and {count(budgets, 'budget')}" if budgets else ""
    summary += f": {totals[Action.PATCH]} patched, {totals[Action.DENY]} denied"
    if totals[Action.WOULD_PATCH] or totals[Action.WOULD_DENY]:
        summary += (
            f"; under audit, {totals[Action.WOULD_PATCH]} would be patched, "
            f"{totals[Action.WOULD_DENY]} denied"
        )
    if detail is Detail.NORMAL and (untouched := actions.count({Action.SKIP})):
        summary += f"; {untouched} left alone (-v says why)"
    return summary


def _diff(workload: Workload, patch: list[Json]) -> Iterator[str]:
    """Only what changes, with no context: neighbouring values may be secrets."""
    pod = {
        "metadata": {"labels": workload.labels, "annotations": workload.annotations},
        "spec": msgspec.to_builtins(workload.spec),
    }
    heading = None
    for operation in patch:
        steps = [s.replace("~1", "/").replace("~0", "~") for s in operation["path"].split("/")[1:]]
        is_append = steps[-1] == "-"
        *parents, key = steps[:-1] if is_append else steps
        if parents != heading:
            yield f"  {'.'.join(parents)}:"
        heading = parents
        if not is_append and (old := _value_at(pod, steps)) not in (None, {}, []):
            yield from (f"-   {line}" for line in yaml_lines({key: old}))
        if "value" in operation:
            new = [operation["value"]] if is_append else operation["value"]
            first, *rest = yaml_lines({key: new})
            yield f"{' ' if is_append else '+'}   {first}"
            yield from (f"+   {line}" for line in rest)


def _value_at(node: Any, steps: list[str]) -> Any:
    for step in steps:
        node = node[int(step)] if isinstance(node, list) else (node or {}).get(step)
    return node


def as_json(results: list[Result], manifests: Manifests) -> Json:
    return {
        "results": [
            {
                "source": result.manifest.source,
                "line": result.manifest.line,
                "kind": result.manifest.kind,
                "namespace": result.workload.namespace,
                "name": result.name,
                "allowed": result.decision.allowed,
                "patch": result.decision.patch,
                "withheldPatch": result.decision.withheld_patch,
                "findings": result.decision.findings,
            }
            for result in results
        ],
        "unjudged": [each._asdict() for each in manifests.unjudged],
        "errors": [
            {"source": e.source, "line": e.line, "message": e.problem} for e in manifests.errors
        ],
    }


def as_sarif(results: list[Result], manifests: Manifests) -> Json:
    def entry(rule: str, level: str, message: str, source: str, line: int | None) -> Json:
        artifact = {"uri": quote(PurePath(source).as_posix())}
        place = {"artifactLocation": artifact, "region": {"startLine": line or 1}}
        # SARIF reads brackets as links and braces as placeholders.
        text = message.translate(_SARIF_ESCAPES)
        return {
            "ruleId": rule,
            "level": level,
            "message": {"text": text},
            "locations": [{"physicalLocation": place}],
        }

    entries = [entry(_BAD_INPUT, "error", e.problem, e.source, e.line) for e in manifests.errors]
    entries += [
        entry(_UNJUDGED, "note", f"{kind} holds a pod template that was not judged", source, line)
        for source, line, kind in manifests.unjudged
    ]
    entries += [
        entry(
            finding.rule or "policy",
            _SARIF_LEVELS[finding.action],
            f"{result.manifest.kind} {result.name}: {finding.action}: {finding.summary}",
            result.manifest.source,
            result.line_of(finding),
        )
        for result in results
        for finding in result.decision.findings
        if finding.action is not Action.SKIP
    ]
    rules = [{"id": rule} for rule in (*RULE_NAMES, "policy", _BAD_INPUT, _UNJUDGED)]
    return {
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{"tool": {"driver": {"name": "podkeel", "rules": rules}}, "results": entries}],
    }
