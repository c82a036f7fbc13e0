"""The nodes: their zones and sizes, and what holds each."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator

import msgspec

from webhook.cluster.inventory import Pod
from webhook.cluster.sizes import amount, requests_of
from webhook.commands.scan.autoscalers import Autoscaler, Autoscalers
from webhook.commands.scan.budgets import Budget
from webhook.commands.scan.holders import Holders, node_holds
from webhook.commands.scan.report import (
    NO_ZONE,
    UNKNOWN_ZONE,
    HeldNode,
    Holder,
    Problem,
    observed,
)
from webhook.commands.scan.tally import Key
from webhook.commands.survey import Survey
from webhook.kube.blockers import age_of
from webhook.kube.nodes import ENOUGH_DOMAINS, PROTECTING_ANNOTATIONS, Node, NodeSet, host_of
from webhook.kube.objects import ZONE, Labels
from webhook.kube.workload import Workload
from webhook.rules.eviction_annotations import EvictionAnnotations
from webhook.text import count, some


class _Seen(msgspec.Struct, gc=False):
    zone: str
    cpu: float | None = None
    memory: int | None = None
    protections: Labels = {}
    autoscaler: Autoscaler | None = None


class Fleet:
    """Call `read` if nodes may be listed, then `assign`, then `place` for each pod."""

    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        self._nodes: dict[str, _Seen] = {}
        self._held: dict[str, HeldNode] = {}
        self._expendable: dict[Key, int] = {}

    def read(self, nodes: Iterable[Node]) -> None:
        hosts = []
        for node in nodes:
            metadata, room = node.metadata, node.status.allocatable
            self._nodes[metadata.name] = _Seen(
                sys.intern(metadata.labels.get(ZONE, NO_ZONE)),
                float(amount(room.get("cpu", "0"))),
                int(amount(room.get("memory", "0"))),
                {k: v for k, v in metadata.annotations.items() if k in PROTECTING_ANNOTATIONS},
            )
            hosts.append(host_of(node, None, self._survey.now))
        self._survey.facts.nodes = NodeSet(hosts)

    def assign(self, autoscalers: Autoscalers) -> None:
        survey, self.autoscalers = self._survey, autoscalers
        rules = survey.enforcement.policies.rules(EvictionAnnotations)
        named = [*rule.blockers for rule in rules]
        self._holders = Holders(autoscalers.flags, named, survey.now)
        for host in survey.facts.nodes.hosts.values() if survey.facts.nodes else ():
            seen = self._nodes[host.name]
            seen.autoscaler = autoscalers.of_node(host.labels)
            # A node's own annotation is no namespace's doing.
            if seen.autoscaler and survey.inventory.namespace is None:
                for hold in node_holds(seen.protections, seen.autoscaler):
                    self._held_node(host.name, seen).holds.append(hold)

    def place(
        self, pod: Pod, workload: Workload, key: Key, budgets: list[Budget], may_expire: bool
    ) -> str | None:
        """Note what the pod holds. Returns its zone; None if it has no node."""
        autoscalers, priority = self.autoscalers, pod.spec.priority or 0
        if priority < autoscalers.flags.cutoff and autoscalers.has_cluster_autoscaler:
            self._expendable[key] = priority
        if not pod.spec.node_name:
            return None
        seen = self._nodes.get(pod.spec.node_name)
        if seen is None:
            # From Kubernetes 1.35 a pod carries its node's zone.
            zone = pod.metadata.labels.get(ZONE, UNKNOWN_ZONE)
            seen = _Seen(zone, autoscaler=autoscalers.of_unseen_nodes)
        if seen.autoscaler is None:
            return seen.zone
        for hold in self._holders.of(pod, workload, seen.autoscaler, budgets, may_expire):
            requests = requests_of(pod.spec)
            holder = Holder(
                hold.cause,
                sys.intern(hold.reason),
                sys.intern(hold.fix),
                key.namespace,
                pod.metadata.name,
                key.kind,
                sys.intern(key.name),
                int(age_of(pod, self._survey.now)),
                float(requests.get("cpu", 0)),
                int(requests.get("memory", 0)),
            )
            self._held_node(pod.spec.node_name, seen).pods.append(holder)
        return seen.zone

    def _held_node(self, name: str, seen: _Seen) -> HeldNode:
        if name not in self._held:
            self._held[name] = HeldNode(
                name, seen.zone, seen.cpu, seen.memory, str(seen.autoscaler)
            )
        return self._held[name]

    def held_nodes(self) -> list[HeldNode]:
        return sorted(self._held.values(), key=lambda node: (-(node.cpu or 0), node.name))

    def zones(self) -> Counter[str]:
        return Counter(seen.zone for seen in self._nodes.values())

    def problems(self) -> Iterator[Problem]:
        zones = len(self.zones().keys() - {NO_ZONE})
        if self._nodes and zones < ENOUGH_DOMAINS:
            message = f"the cluster has nodes in {count(zones, 'zone')}, fewer than three"
            fix = (
                "Add nodes in more zones; under an autoscaler, zoneSpread's minDomains opens them."
            )
            yield observed("fewZones", "high" if zones < 2 else "medium", message, fix)
        if bare := sorted(name for name, seen in self._nodes.items() if seen.zone == NO_ZONE):
            message = f"{count(len(bare), 'node')} without a zone: {some(bare, 5)}"
            fix = f"Label them {ZONE}; zoneSpread passes over pods that may land on them."
            yield observed("nodesWithoutZone", "medium", message, fix)
        for (namespace, kind, name), priority in sorted(self._expendable.items()):
            message = (
                f"{kind} {namespace}/{name} has priority {priority}; "
                f"cluster-autoscaler adds no node for pods below {self.autoscalers.flags.cutoff}"
            )
            fix = "If it is a placeholder, give it the podkeel-placeholder class."
            yield observed("ignoredPlaceholder", "medium", message, fix)
