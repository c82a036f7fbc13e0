"""Which autoscaler would remove a node, and with which flags."""

import re
from collections.abc import Iterable, Sequence
from enum import StrEnum
from itertools import pairwise

import msgspec

from webhook.kube.durations import parse_duration
from webhook.kube.facts import AUTOSCALER_CUTOFF
from webhook.kube.objects import Fields, Labels, Metadata

_KARPENTER_LABELS = ("karpenter.sh/nodepool", "karpenter.sh/provisioner-name")
_CONTROL_PLANE = "node-role.kubernetes.io/control-plane"
_FALSE = ("false", "False", "FALSE", "f", "F", "0")
# The first minor versions of cluster-autoscaler with each behaviour.
_DRAINS_OLD_SYSTEM_PODS = 33
_READS_ON_COMPLETION = 36


class Autoscaler(StrEnum):
    CLUSTER_AUTOSCALER = "cluster-autoscaler"
    KARPENTER = "karpenter"


class Flags(msgspec.Struct, frozen=True):
    """cluster-autoscaler's, with its defaults."""

    keeps_local_storage: bool = True
    keeps_custom_controllers: bool = True
    # For how long after its creation a kube-system pod without a budget holds its node.
    system_pod_seconds: float | None = 3600
    cutoff: int = AUTOSCALER_CUTOFF
    reads_on_completion: bool = True
    scales_down: bool = True


class _Container(Fields):
    image: str = ""
    command: list[str] = []
    args: list[str] = []


class _Spec(Fields):
    replicas: int = 1
    containers: list[_Container] = []
    template: Program | None = None


class Program(Fields):
    """A Deployment, as far as it shows what it runs."""

    metadata: Metadata = msgspec.field(default_factory=Metadata)
    spec: _Spec = msgspec.field(default_factory=_Spec)


class Autoscalers:
    def __init__(
        self, deployments: Iterable[Program], has_status: bool, has_karpenter: bool
    ) -> None:
        found = [(each, flags) for each in deployments if (flags := _flags_of(each))]
        self.flags = found[0][1] if found else Flags()
        self._has_karpenter = has_karpenter
        # Managed clusters hide it, so only Karpenter's presence speaks against it.
        self.has_cluster_autoscaler = bool(found or has_status or not has_karpenter)
        ways = ["as Karpenter sees its nodes"] if has_karpenter else []
        if found:
            metadata = found[0][0].metadata
            way = f"by the flags of cluster-autoscaler in {metadata.namespace}/{metadata.name}"
            ways.append(way if self.flags.scales_down else f"{way}, whose scale-down is off")
        elif self.has_cluster_autoscaler:
            why = "its Deployment was not found" if has_status else "no autoscaler was found"
            ways.append(f"assuming cluster-autoscaler with its default flags, as {why}")
        self.notice = f"Held nodes are judged {', and '.join(ways)}"

    def of_node(self, labels: Labels) -> Autoscaler | None:
        if any(label in labels for label in _KARPENTER_LABELS):
            return Autoscaler.KARPENTER
        is_managed = self.has_cluster_autoscaler and _CONTROL_PLANE not in labels
        return Autoscaler.CLUSTER_AUTOSCALER if is_managed else None

    @property
    def of_unseen_nodes(self) -> Autoscaler:
        return Autoscaler.KARPENTER if self._has_karpenter else Autoscaler.CLUSTER_AUTOSCALER


def _flags_of(deployment: Program) -> Flags | None:
    template = deployment.spec.template
    for container in template.spec.containers if template and deployment.spec.replicas else ():
        # A shell's one long argument splits the same way.
        words = " ".join((*container.command, *container.args)).split()
        image, _, tag = container.image.partition("@")[0].rpartition("/")[2].partition(":")
        programs = (image, *(word.rpartition("/")[2] for word in words if word[0] != "-"))
        if Autoscaler.CLUSTER_AUTOSCALER in programs:
            version = re.match(r"v?1\.([0-9]{1,3})", tag)
            return _parse(words, int(version[1]) if version else _READS_ON_COMPLETION)
    return None


def _parse(words: Sequence[str], minor: int) -> Flags:
    joined, either = {}, {}
    for word, following in pairwise((*words, "")):
        name, equals, value = word.removeprefix("--").partition("=")
        # Only a flag that is not a switch may take its value from the next word.
        joined[name], either[name] = value, value if equals else following

    def is_on(name: str) -> bool:
        return joined.get(name) not in _FALSE

    defaults = Flags()
    cutoff = either.get("expendable-pods-priority-cutoff", "")
    # Spelt as cluster-autoscaler spells it.
    timeout = parse_duration(either.get("blocking-system-pod-distruption-timeout", ""))
    if minor < _DRAINS_OLD_SYSTEM_PODS:
        timeout = float("inf")
    elif timeout is None:
        timeout = defaults.system_pod_seconds
    return Flags(
        is_on("skip-nodes-with-local-storage"),
        is_on("skip-nodes-with-custom-controller-pods"),
        timeout if is_on("skip-nodes-with-system-pods") else None,
        int(cutoff) if re.fullmatch(r"-?[0-9]{1,18}", cutoff) else defaults.cutoff,
        minor >= _READS_ON_COMPLETION,
        is_on("scale-down-enabled"),
    )
