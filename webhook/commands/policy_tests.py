"""`podkeel test`: users' own tests of their policies."""

import difflib
import sys
from collections.abc import Iterator
from datetime import UTC, datetime, time
from pathlib import Path
from typing import Any, Literal, NamedTuple

import click
import jsonpatch
from pydantic import ValidationError

from webhook.commands import flags
from webhook.commands.check import run as check
from webhook.commands.manifests import LARGEST_FILE_BYTES, Manifests, pod_path
from webhook.commands.terminal import Terminal, say
from webhook.engine.decision import Action, Finding
from webhook.errors import InputError, PodkeelError, SeveralErrors
from webhook.files.models import (
    LabelKey,
    LabelValue,
    MinorVersion,
    Model,
    NonEmpty,
    ObjectName,
    explain,
)
from webhook.files.parsing import Document, parse
from webhook.files.reading import files_under, read_text, source_name
from webhook.files.writing import yaml_lines
from webhook.kube.objects import Json, without_nulls
from webhook.policy import loader
from webhook.policy.format import Day

_KIND = "PolicyTest"


class ExpectedFinding(Model):
    action: Action
    rule: str | None = None
    policy: str | None = None
    # Any part of the message.
    message: str | None = None

    def fits(self, finding: Finding) -> bool:
        return (
            self.action is finding.action
            and self.rule in (None, finding.rule)
            and self.policy in (None, finding.policy)
            and (self.message or "") in finding.message
        )


class Expectation(Model):
    allowed: bool = True
    changed: bool | None = None
    findings: list[ExpectedFinding] | None = None
    pod: dict[str, Any] | None = None


class Setting(Model):
    """Given for the whole file, or for one case."""

    policy: dict[str, Any] | None = None
    policies: Any = None
    namespace: ObjectName | None = None
    namespace_labels: dict[LabelKey, LabelValue] = {}
    kubernetes_version: MinorVersion | None = None
    karpenter: bool | None = None
    autoscaler: bool | None = None
    today: Day | None = None


class Case(Setting):
    name: str
    input: Any
    expect: Expectation


class Suite(Setting):
    api_version: Literal["podkeel.dev/v1"]
    kind: Literal["PolicyTest"]
    cases: NonEmpty[Case]


class Trial(NamedTuple):
    """One case, with everything that it refers to read."""

    name: str
    place: str
    policies: loader.PolicySet
    assumptions: check.Assumptions
    manifests: Manifests
    resource: Json
    expect: Expectation


def read_trials(file: Path, must_be_test: bool = True) -> Iterator[Trial]:
    source, text = source_name(file), read_text(file, loader.LARGEST_SET_BYTES)
    if not must_be_test and _KIND not in text:
        return
    # Settings and policies are read as policy files are, and inputs as kubectl reads them.
    for strict, typed in zip(
        parse(source, text, strict=True), parse(source, text, strict=False), strict=False
    ):
        if isinstance(strict, InputError):
            raise strict
        if isinstance(typed, InputError):
            raise typed
        try:
            suite = Suite.model_validate(strict.data)
        except ValidationError as failure:
            raise SeveralErrors([strict.error(*problem) for problem in explain(failure)]) from None
        shared = _policies(strict, file.parent)
        for index, case in enumerate(suite.cases):
            policies = _policies(strict.part("cases", index), file.parent) or shared
            yield _trial(suite, case, typed.part("cases", index), file.parent, policies)


def _policies(holder: Document, folder: Path) -> loader.PolicySet | None:
    if "policy" in holder.data and "policies" in holder.data:
        raise holder.error(("policies",), "give policy or policies, not both")
    if "policy" in holder.data:
        return loader.from_spec("test", holder.part("policy"))
    given = holder.data.get("policies")
    if isinstance(given, str):
        return loader.load(folder / given)
    if isinstance(given, list):
        documents = [holder.part("policies", index) for index in range(len(given))]
        return loader.from_documents(holder.source, documents)
    if given is not None:
        raise holder.error(("policies",), "policies: must be a path or a list of whole policies")
    return None


def _trial(
    suite: Suite, case: Case, written: Document, folder: Path, policies: loader.PolicySet | None
) -> Trial:
    given = written.part("input")
    documents: list[Document | InputError] = [given]
    if isinstance(given.data, str):
        path = folder / given.data
        documents = list(parse(str(path), read_text(path, LARGEST_FILE_BYTES), strict=False))
    elif isinstance(given.data, list):
        documents = [given.part(index) for index in range(len(given.data))]
    manifests, resources = Manifests(), []
    for document in documents:
        resources += manifests.add(document)
    if manifests.errors:
        raise manifests.errors[0]
    if len(resources) != 1:
        raise given.error((), f"input: must hold one workload, not {len(resources)}")

    today = case.today or suite.today
    assumptions = check.Assumptions(
        case.namespace or suite.namespace or "default",
        suite.namespace_labels | case.namespace_labels,
        case.kubernetes_version or suite.kubernetes_version,
        bool(suite.karpenter if case.karpenter is None else case.karpenter),
        has_autoscaler=bool(suite.autoscaler if case.autoscaler is None else case.autoscaler),
        now=datetime.combine(today, time(12), UTC).timestamp() if today else None,
    )
    expect = case.expect.model_copy(update={"pod": (written.data["expect"] or {}).get("pod")})
    place = f"{written.source}:{written.line}"
    policies = policies or loader.built_in()
    return Trial(case.name, place, policies, assumptions, manifests, resources[0], expect)


def decide(trial: Trial) -> check.Result:
    results = check.decide(trial.manifests, trial.policies, trial.assumptions)
    if trial.manifests.errors:
        raise trial.manifests.errors[0]
    return results[0]


def patched_pod(trial: Trial, result: check.Result) -> Json:
    pod = without_nulls(trial.resource)
    for step in pod_path(result.manifest.kind):
        pod = pod.get(step, {})
    metadata = {**pod.get("metadata", {}), "labels": result.workload.labels}
    patched: Json = jsonpatch.apply_patch(
        {"metadata": metadata, "spec": pod.get("spec", {})}, result.decision.patch
    )
    return patched


def differences(trial: Trial) -> list[str]:
    """A diff from what the case expects to what happens; empty if they agree."""
    result, expect = decide(trial), trial.expect
    decision = result.decision
    expected: Json = {"allowed": expect.allowed}
    actual: Json = {"allowed": decision.allowed}
    if expect.changed is not None:
        expected["changed"], actual["changed"] = expect.changed, bool(decision.patch)
    if expect.findings is not None or expected != actual:
        listed = expect.findings or []
        expected["findings"] = [_described(each) for each in listed]
        actual["findings"] = [_described(e) for e in listed if any(map(e.fits, decision.findings))]
        # A rule that did nothing need not be listed, unless its reason may explain a failure.
        shows_skips = actual != expected
        actual["findings"] += [
            {"action": str(f.action), "rule": f.rule, "policy": f.policy, "message": f.message}
            for f in decision.findings
            if (shows_skips or f.action is not Action.SKIP) and not any(e.fits(f) for e in listed)
        ]
    if expect.pod is not None:
        expected["pod"] = _shaped_like(expect.pod, expect.pod)
        actual["pod"] = _shaped_like(expect.pod, patched_pod(trial, result))
    if expected == actual:
        return []
    sides = yaml_lines(expected), yaml_lines(actual)
    return list(difflib.unified_diff(*sides, "expected", "actual", n=8, lineterm=""))


def _described(finding: ExpectedFinding) -> Json:
    return finding.model_dump(mode="json", exclude_none=True)


def _shaped_like(expected: Any, actual: Any) -> Any:
    """The part of `actual` that `expected` speaks of: mappings in part, lists whole."""
    if expected and isinstance(expected, dict) and isinstance(actual, dict | None):
        return {
            key: _shaped_like(value, (actual or {}).get(key)) for key, value in expected.items()
        }
    return _sorted(actual)


def _sorted(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _sorted(value[key]) for key in sorted(value)}
    return [_sorted(item) for item in value] if isinstance(value, list) else value


class Totals(NamedTuple):
    failed: int
    problems: list[PodkeelError]


def run(paths: tuple[Path, ...], terminal: Terminal, verbose: bool) -> Totals:
    passed = failed = 0
    problems: list[PodkeelError] = []
    for path in paths:
        for file in files_under(path, recurse=True):
            try:
                for trial in read_trials(file, must_be_test=file == path):
                    diff = differences(trial)
                    passed, failed = passed + (not diff), failed + bool(diff)
                    if diff or verbose:
                        verdict = terminal.paint(*(("FAIL", "red") if diff else ("ok  ", "green")))
                        title = terminal.paint(f"{trial.name}  {trial.place}")
                        terminal.show([f"{verdict} {title}", *map(terminal.diff_line, diff)])
            except PodkeelError as problem:
                problems.append(problem)
    if not (passed or failed or problems):
        problems.append(InputError(", ".join(map(str, paths)), None, f"holds no {_KIND}"))
    terminal.show([f"{passed} passed, {failed} failed"])
    return Totals(failed, problems)


@click.command("test")
@click.argument("paths", nargs=-1, required=True, type=flags.PATH, metavar="PATH...")
@click.option("-v", "--verbose", is_flag=True, help="Also list the cases that pass.")
def command(paths: tuple[Path, ...], verbose: bool) -> None:
    """Run policy tests. Exits with 1 if a case fails, and 2 for bad input."""
    totals = run(paths, Terminal(), verbose)
    say(*totals.problems)
    sys.exit(2 if totals.problems else int(totals.failed > 0))
