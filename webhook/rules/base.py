"""What the placement rules share. A rule does no I/O and knows no mode."""

from abc import abstractmethod
from functools import cached_property
from typing import ClassVar

from pydantic import Field, field_validator

from webhook.decision import Action
from webhook.facts import Facts
from webhook.match import Kind
from webhook.objects import HOSTNAME, Json
from webhook.patch import PodPatch
from webhook.schema import Model
from webhook.workload import Workload

SOFT = "ScheduleAnyway"
HARD = "DoNotSchedule"

Outcome = tuple[Action, str]

_REPLICATED_KINDS = frozenset(
    ("Pod", "Deployment", "Rollout", "ReplicaSet", "ReplicationController", "StatefulSet")
)


class Draft:
    """One pod on its way through the placement rules."""

    __slots__ = ("facts", "is_placeholder", "patch", "pod", "spreads_over_nodes")

    def __init__(self, pod: Workload, facts: Facts, is_placeholder: bool) -> None:
        self.pod = pod
        self.facts = facts
        self.is_placeholder = is_placeholder
        self.patch = PodPatch(pod)
        # Karpenter treats a soft hostname constraint as a reason to buy nodes.
        self.spreads_over_nodes = not facts.has_karpenter

    def spread_over_nodes(self, skew: int, selector: Json | None = None) -> bool:
        """Add a soft hostname constraint, or tighten the one just added. Authors' own stay."""
        if not self.spreads_over_nodes:
            return False
        for constraint in self.patch.new_constraints:
            if constraint["topologyKey"] == HOSTNAME:
                if constraint["whenUnsatisfiable"] == HARD or constraint["maxSkew"] <= skew:
                    return False
                constraint["maxSkew"] = skew
                return True
        for constraint in self.pod.spec.topology_spread_constraints:
            if constraint.get("topologyKey") == HOSTNAME:
                return False
        selector = selector or self.pod.replica_selector()
        if selector:
            self.patch.new_constraints.append(spread_constraint(HOSTNAME, skew, selector))
        return selector is not None


def spread_constraint(key: str, skew: int, selector: Json) -> Json:
    return {
        "maxSkew": skew,
        "topologyKey": key,
        "whenUnsatisfiable": SOFT,
        "labelSelector": selector,
    }


def skipped(reason: str) -> list[Outcome]:
    return [(Action.SKIP, reason)]


class PlacementRule(Model):
    name: ClassVar[str]

    @abstractmethod
    def apply(self, draft: Draft) -> list[Outcome]:
        """Edit the draft's patch and say what was done, or why nothing was."""


class ReplicaRule(PlacementRule):
    """A rule about where the replicas of one workload go."""

    extra_kinds: list[Kind] = Field([], description="Also pods of these kinds, such as Job.")

    @field_validator("extra_kinds")
    @classmethod
    def _refuse_daemon_sets(cls, kinds: list[str]) -> list[str]:
        if "DaemonSet" in kinds:
            raise ValueError("a DaemonSet's pods are tied to their nodes and cannot be moved")
        return kinds

    @cached_property
    def _kinds(self) -> frozenset[str]:
        return _REPLICATED_KINDS.union(self.extra_kinds)

    def reason_to_leave(self, draft: Draft) -> str | None:
        pod = draft.pod
        if pod.kind == "DaemonSet":
            return "a DaemonSet's pods are tied to their nodes"
        if draft.is_placeholder:
            return "the pod is a placeholder"
        if self._kinds.isdisjoint(pod.kinds):
            return f"{pod.kind} is not among the rule's kinds; extraKinds adds it"
        if pod.spec.node_name:
            return "the pod names its node"
        if pod.spec.priority_class_name.startswith("system-"):
            return "the pod has a system priority class"
        return None
