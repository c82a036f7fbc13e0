"""A report boiled down: totals for each namespace, and each repeated finding said once."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from webhook.commands.scan.report import (
    HELD_SEVERITY,
    SEVERITIES,
    Hold,
    Problem,
    Report,
    Severity,
    Subject,
    format_size,
    reaches,
)
from webhook.engine.decision import Action
from webhook.text import count

_HEADINGS = {
    "zoneLoss": "Would not survive the loss of a zone",
    "nodeLoss": "Would not survive the loss of a node",
    "singleReplica": "No spare",
    "unevenZones": "Uneven over zones",
    "pendingOnAntiAffinity": "Pending on hard anti-affinity",
    "missedAdmission": "Not yet changed by the policy",
    "fewZones": "Too few zones",
    "nodesWithoutZone": "Nodes without a zone",
    "ignoredPlaceholder": "Ignored by the autoscaler",
    "blocker": "An eviction blocker",
    "budget": "A budget that allows nothing",
    "overlappingBudgets": "Two budgets on one pod",
    "localStorage": "Local storage",
    "barePod": "A pod without a controller",
    "operatorPod": "An operator's pod",
    "systemPod": "A kube-system pod",
    "extendedDuration": "GKE's extended duration",
    "nodeAnnotation": "An annotation on the node",
}


class Case(NamedTuple):
    # Empty for the cluster itself.
    title: str
    detail: str


@dataclass
class Group:
    """Cases with one cause and one fix."""

    severity: Severity
    heading: str
    # With the first case's command, if it has one.
    fix: str
    command: str = ""
    cases: list[Case] = field(default_factory=list)

    @property
    def shared_detail(self) -> str:
        first = self.cases[0].detail
        return first if all(each.detail == first for each in self.cases) else ""


class Totals(NamedTuple):
    namespace: str
    # Workloads and budgets, each under its worst finding.
    high: int
    medium: int
    low: int
    held_nodes: int
    workloads: int


def by_namespace(report: Report) -> list[Totals]:
    """Worst first, without those that have nothing to show."""
    worst = Counter((each.namespace, each.severity) for each in report.subjects())
    sizes = Counter(each.namespace for each in report.workloads)
    held = Counter(name for node in report.held_nodes for name in {p.namespace for p in node.pods})
    rows = [
        Totals(
            name,
            worst[name, "high"],
            worst[name, "medium"],
            worst[name, "low"],
            held[name],
            sizes[name],
        )
        for name in sorted({name for name, _ in worst} | held.keys())
    ]
    rows = [row for row in rows if row.high or row.medium or row.low or row.held_nodes]
    return sorted(rows, key=lambda r: (r.high, r.medium, r.held_nodes, r.low), reverse=True)


def held_total(report: Report) -> str:
    nodes = count(len(report.held_nodes), "node")
    return (
        f"{nodes} ({format_size(report.held_cpu, report.held_memory)})"
        if report.held_cpu
        else nodes
    )


def sections(report: Report) -> list[tuple[str, list[Group]]]:
    groups = _finding_groups(report)
    every = (
        ("Do first", [each for each in groups if reaches(each.severity, "medium")]),
        ("Nodes that cannot scale down", _held_groups(report)),
        ("Later", [each for each in groups if not reaches(each.severity, "medium")]),
    )
    return [(heading, section) for heading, section in every if section]


def _finding_groups(report: Report) -> list[Group]:
    groups: dict[object, Group] = {}

    def add(problem: Problem, subject: Subject | None) -> None:
        advice = problem.fix.removesuffix(problem.command).rstrip(":. ")
        key = (problem.severity, problem.policy, problem.rule, problem.action, advice)
        if key not in groups:
            heading = _HEADINGS.get(problem.rule) or problem.verdict
            groups[key] = Group(problem.severity, heading, problem.fix, problem.command)
        groups[key].cases.append(Case(subject.title if subject else "", problem.message))

    for problem in report.findings:
        add(problem, None)
    for subject in report.subjects():
        for problem in subject.findings:
            # These only spell out missedAdmission.
            if problem.action is not Action.PATCH:
                add(problem, subject)
    return sorted(groups.values(), key=lambda each: SEVERITIES.index(each.severity))


def _held_groups(report: Report) -> list[Group]:
    """Those that hold the most nodes first."""
    found: dict[tuple[str, str], dict[Case, list[str]]] = defaultdict(lambda: defaultdict(list))

    def add(hold: Hold, title: str, node: str) -> None:
        nodes = found[hold.cause, hold.fix][Case(title, hold.reason)]
        if nodes[-1:] != [node]:
            nodes.append(node)

    for node in report.held_nodes:
        for hold in node.holds:
            add(hold, "", node.name)
        for pod in node.pods:
            add(pod, f"{pod.workload_kind} {pod.namespace}/{pod.workload_name}", node.name)
    sized = []
    for (cause, fix), cases in found.items():
        total = len({*nodes for nodes in cases.values()})
        group = Group(HELD_SEVERITY, f"{_HEADINGS[cause]}, on {count(total, 'node')}", fix)
        for case, nodes in sorted(cases.items(), key=lambda item: (-len(item[1]), item[0])):
            where = nodes[0] if len(nodes) == 1 else count(len(nodes), "node")
            titles = [f"{case.title} on {where}"] if case.title else [f"Node {n}" for n in nodes]
            group.cases += [Case(title, case.detail) for title in titles]
        sized.append((total, group))
    return [group for _, group in sorted(sized, key=lambda pair: -pair[0])]
