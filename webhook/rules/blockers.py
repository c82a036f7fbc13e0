"""The keys that stop a node from being removed, each read exactly as its tool reads it."""

from dataclasses import dataclass
from typing import Literal

from webhook.durations import parse_duration
from webhook.objects import Object
from webhook.text import quoted

Section = Literal["annotations", "labels", "nodeSelector"]
Tool = Literal[
    "cluster-autoscaler", "karpenter", "karpenter-v0", "descheduler", "gke", "cast-ai", "spot-ocean"
]


@dataclass(frozen=True, slots=True)
class Blocker:
    key: str
    # None: any value blocks.
    values: tuple[str, ...] | None
    section: Section = "annotations"
    # Values that say "do not protect" on purpose, and so draw no warning.
    off_values: tuple[str, ...] = ("false",)
    takes_durations: bool = False
    holds_daemon_sets: bool = True

    def value_on(self, pod: Object) -> str | None:
        if self.section == "annotations":
            return pod.metadata.annotations.get(self.key)
        if self.section == "labels":
            return pod.metadata.labels.get(self.key)
        required = (
            value
            for term in pod.spec.required_node_terms
            for requirement in term.match_expressions
            if requirement.key == self.key and requirement.operator == "In"
            for value in requirement.values
            if value
        )
        return pod.spec.node_selector.get(self.key) or next(required, None)

    def protection_seconds(self, value: str) -> float:
        """For how long after the pod's start this value holds the node; 0 if it does not."""
        if self.values is None or value in self.values:
            return float("inf")
        return max(parse_duration(value) or 0, 0) if self.takes_durations else 0

    def describe(self, value: str) -> str:
        return f"{self.key}: {quoted(value)}"


TOOLS: dict[Tool, tuple[Blocker, ...]] = {
    "cluster-autoscaler": (
        Blocker(
            "cluster-autoscaler.kubernetes.io/safe-to-evict",
            ("false", "on-completion"),
            off_values=("true",),
            holds_daemon_sets=False,
        ),
    ),
    "karpenter": (Blocker("karpenter.sh/do-not-disrupt", ("true",), takes_durations=True),),
    "karpenter-v0": (Blocker("karpenter.sh/do-not-evict", ("true",)),),
    "descheduler": (Blocker("descheduler.alpha.kubernetes.io/prefer-no-eviction", None),),
    "gke": (Blocker("cloud.google.com/extended-duration-pods", None, "nodeSelector"),),
    "cast-ai": (
        Blocker("autoscaling.cast.ai/removal-disabled", ("true",), "labels"),
        Blocker("beta.evictor.cast.ai/eviction-disabled", ("true",)),
    ),
    "spot-ocean": (Blocker("spotinst.io/restrict-scale-down", ("true",), "labels"),),
}
DEFAULT_TOOLS: tuple[Tool, ...] = ("cluster-autoscaler", "karpenter")
