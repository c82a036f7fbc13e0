"""What a scan found. These fields are the JSON output."""

from collections.abc import Iterator
from datetime import datetime
from typing import Literal

import msgspec
from msgspec.structs import replace

from webhook.engine.decision import Action

Severity = Literal["high", "medium", "low", "info"]
SEVERITIES: tuple[Severity, ...] = ("high", "medium", "low", "info")
HELD_SEVERITY: Severity = "medium"
Cause = Literal[
    "blocker",
    "budget",
    "overlappingBudgets",
    "localStorage",
    "barePod",
    "operatorPod",
    "systemPod",
    "extendedDuration",
    "nodeAnnotation",
]
# Stand where a zone's name would.
NO_ZONE = "(none)"
UNKNOWN_ZONE = "(unknown)"

_VERBS = {
    Action.PATCH: "patches",
    Action.WOULD_PATCH: "would patch",
    Action.DENY: "denies",
    Action.WOULD_DENY: "would deny",
    Action.WARN: "warns",
}


class _Record(msgspec.Struct, rename="camel", gc=False):
    pass


class Problem(msgspec.Struct, gc=False, frozen=True):
    """A finding. `policy` is empty for what the scan observes itself."""

    policy: str
    rule: str
    action: Action
    severity: Severity
    message: str
    fix: str
    # What `fix` ends with, if that is a command for this one workload.
    command: str = ""

    @property
    def verdict(self) -> str:
        return f"policy {self.policy} {_VERBS[self.action]}"

    @property
    def description(self) -> str:
        return f"{self.verdict}: {self.message}" if self.policy else self.message


def observed(rule: str, severity: Severity, message: str, fix: str, command: str = "") -> Problem:
    return Problem("", rule, Action.WARN, severity, message, fix, command)


def reaches(severity: Severity, least: Severity) -> bool:
    return SEVERITIES.index(severity) <= SEVERITIES.index(least)


class Subject(_Record):
    namespace: str
    kind: str
    name: str
    # Worst first.
    findings: list[Problem]

    @property
    def severity(self) -> Severity | None:
        return self.findings[0].severity if self.findings else None

    @property
    def title(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}"


class WorkloadReport(Subject):
    replicas: int
    pending: int
    nodes: int
    zones: dict[str, int]
    # Those with a ready node that it may use. None where nodes could not be seen.
    usable_zones: tuple[str, ...] | None
    # None where nothing runs, or where zones could not be seen.
    survives_zone_loss: bool | None
    survives_node_loss: bool | None


class Hold(_Record):
    cause: Cause
    reason: str
    fix: str


class Holder(Hold):
    namespace: str
    name: str
    workload_kind: str
    workload_name: str
    age_seconds: int
    # The pod's requests, in cores and bytes.
    cpu: float
    memory: int


class HeldNode(_Record):
    name: str
    zone: str
    # What the node offers, in cores and bytes. None without the right to list nodes.
    cpu: float | None
    memory: int | None
    autoscaler: str
    # What holds it besides its pods.
    holds: list[Hold] = []
    pods: list[Holder] = []


class Report(_Record):
    scanned_at: datetime
    # None for the whole cluster.
    namespace: str | None
    # Whether the policies are other than those that the cluster is known to enforce.
    preview: bool
    # Which policies and which autoscaler the scan went by.
    basis: list[str]
    pods: int
    # Nodes in each zone.
    zones: dict[str, int]
    unseen: list[str]
    findings: list[Problem]
    held_cpu: float
    held_memory: int
    held_nodes: list[HeldNode]
    # Those that a policy finds fault with.
    budgets: list[Subject]
    # Worst first.
    workloads: list[WorkloadReport]

    def zone_names(self) -> list[str]:
        """Those that some workload uses or may use."""
        names = {
            zone for each in self.workloads for zone in (*each.zones, *(each.usable_zones or ()))
        }
        return sorted(names, key=lambda name: (name.startswith("("), name))

    def subjects(self) -> Iterator[Subject]:
        yield from self.workloads
        yield from self.budgets

    def at_least(self, least: Severity, keep_others: bool = False) -> Report:
        """Only these findings and, unless `keep_others`, only the workloads that have one."""

        def worse(findings: list[Problem]) -> list[Problem]:
            return [each for each in findings if reaches(each.severity, least)]

        def having[Each: Subject](subjects: list[Each]) -> list[Each]:
            trimmed = (replace(each, findings=worse(each.findings)) for each in subjects)
            return [each for each in trimmed if each.findings or keep_others]

        report = replace(
            self,
            findings=worse(self.findings),
            budgets=having(self.budgets),
            workloads=having(self.workloads),
        )
        if reaches(HELD_SEVERITY, least):
            return report
        return replace(report, held_cpu=0, held_memory=0, held_nodes=[])

    @property
    def has_findings(self) -> bool:
        return bool(self.findings or self.held_nodes or any(s.findings for s in self.subjects()))


def format_size(cpu: float | None, memory: int | None) -> str:
    if cpu is None or memory is None:
        return "size unknown"
    return f"{round(cpu, 2):g} CPU, {round(memory / 2**30, 1):g} GiB"
