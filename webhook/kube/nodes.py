"""Which nodes a pod may land on, by the scheduler's rules for selectors, affinity and taints."""

import sys
from collections import defaultdict
from collections.abc import Iterable
from enum import Enum
from functools import cached_property
from itertools import islice

import msgspec

from webhook.kube.objects import (
    HOSTNAME,
    ZONE,
    Fields,
    Labels,
    Metadata,
    NodeSelectorTerm,
    Spec,
    Toleration,
    seconds_of,
)
from webhook.kube.selectors import holds

# Three domains are all that surviving the loss of one needs.
ENOUGH_DOMAINS = 3
# The annotations that keep each autoscaler from removing a node, with the value "true".
PROTECTING_ANNOTATIONS = (
    "cluster-autoscaler.kubernetes.io/scale-down-disabled",
    "karpenter.sh/do-not-disrupt",
)

# Node rules larger than this are not evaluated, so that no pod can make a request slow.
_LARGEST_QUESTION_BYTES = 8192
_REMEMBERED_ANSWERS = 512
_SMALL_ZONE_NODES = 8
# cluster-autoscaler gives a new node this long to become ready.
_BOOT_SECONDS = 15 * 60
_OLD_ZONE = "failure-domain.beta.kubernetes.io/zone"
_AVOID = "PreferNoSchedule"
_CORDONED = "node.kubernetes.io/unschedulable"
_NOT_READY = "node.kubernetes.io/not-ready"
_UNREACHABLE = "node.kubernetes.io/unreachable"
_BEING_REMOVED = ("ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted")
_STATE_TAINTS = frozenset((_CORDONED, _NOT_READY, _UNREACHABLE, *_BEING_REMOVED))


class Taint(Fields):
    key: str = ""
    value: str = ""
    effect: str = ""


class NodeSpec(Fields):
    taints: list[Taint] = []
    unschedulable: bool = False


class Condition(Fields):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""


class NodeStatus(Fields):
    conditions: list[Condition] = []
    allocatable: Labels = {}


class Node(Fields):
    metadata: Metadata
    spec: NodeSpec = msgspec.field(default_factory=NodeSpec)
    status: NodeStatus = msgspec.field(default_factory=NodeStatus)


class State(Enum):
    READY = "ready"
    # Dead or cordoned.
    DOWN = "down"
    # Booting, or being removed by an autoscaler. Neither says that its zone is in trouble.
    PASSING = "passing"


class Host(msgspec.Struct, gc=False):
    """The part of a node that placement depends on."""

    name: str
    labels: Labels
    # Those that repel pods.
    taints: list[Taint]
    state: State
    is_protected: bool = False
    # When it was last seen to go down or come back.
    flipped_at: float = 0
    # Whether it has a PreferNoSchedule taint.
    is_avoided: bool = False


def host_of(node: Node, before: Host | None, now: float) -> Host:
    metadata = node.metadata
    state = _state_of(node, before, now)
    has_flipped = before is not None and (before.state is State.DOWN) != (state is State.DOWN)
    return Host(
        sys.intern(metadata.name),
        # Thousands of nodes repeat the same few keys and values.
        {sys.intern(key): sys.intern(value) for key, value in metadata.labels.items()},
        [taint for taint in node.spec.taints if taint.effect != _AVOID],
        state,
        any(metadata.annotations.get(key) == "true" for key in PROTECTING_ANNOTATIONS),
        now if has_flipped else before.flipped_at if before else 0,
        any(taint.effect == _AVOID for taint in node.spec.taints),
    )


def _state_of(node: Node, before: Host | None, now: float) -> State:
    taints = {taint.key for taint in node.spec.taints}
    ready = next((each.status for each in node.status.conditions if each.type == "Ready"), "True")
    if _UNREACHABLE in taints or ready == "Unknown":
        return State.DOWN
    if not taints.isdisjoint(_BEING_REMOVED):
        return State.PASSING
    if node.spec.unschedulable or _CORDONED in taints:
        return State.DOWN
    if ready == "True" and _NOT_READY not in taints:
        return State.READY
    is_new = now - seconds_of(node.metadata.creation_timestamp) < _BOOT_SECONDS
    has_booted = before is not None and before.state is not State.PASSING
    return State.PASSING if is_new and not has_booted else State.DOWN


def _tolerates(toleration: Toleration, taint: Taint) -> bool:
    return (
        toleration.effect in ("", taint.effect)
        and toleration.key in ("", taint.key)
        # Exists passes; so do numeric operators, as "may land" is the cautious answer.
        and (toleration.operator not in ("", "Equal") or toleration.value == taint.value)
    )


def _term_selects(term: NodeSelectorTerm, host: Host) -> bool:
    return (
        bool(term.match_expressions or term.match_fields)
        and all(holds(requirement, host.labels) for requirement in term.match_expressions)
        and all(holds(field, {"metadata.name": host.name}) for field in term.match_fields)
    )


def _tolerates_all(spec: Spec, taints: Iterable[Taint]) -> bool:
    return all(any(_tolerates(each, taint) for each in spec.tolerations) for taint in taints)


def suits(spec: Spec, host: Host) -> bool:
    """Whether the pod could run on the node if the node were ready."""
    if not spec.node_selector.items() <= host.labels.items():
        return False
    if not _tolerates_all(spec, (taint for taint in host.taints if taint.key not in _STATE_TAINTS)):
        return False
    terms = spec.required_node_terms
    return not terms or any(_term_selects(term, host) for term in terms)


def may_use(spec: Spec, host: Host) -> bool:
    return host.state is State.READY and suits(spec, host)


def is_counted(spec: Spec, host: Host) -> bool:
    """Whether a spread constraint that honours taints counts this node. It reads no conditions."""
    return suits(spec, host) and _tolerates_all(spec, host.taints)


def named_domains(spec: Spec, key: str) -> set[str] | None:
    """The values of the key that the pod confines itself to; None if it names none."""
    keys = (ZONE, _OLD_ZONE) if key == ZONE else (key,)
    for each in keys:
        if each in spec.node_selector:
            return {spec.node_selector[each]}
    values: set[str] = set()
    for term in spec.required_node_terms:
        listed = [r.values for r in term.match_expressions if r.key in keys and r.operator == "In"]
        if not listed:
            return None
        values |= set(listed[0]).intersection(*listed)
    return values or None


def is_pinned(spec: Spec, key: str) -> bool:
    named = named_domains(spec, key) if spec.node_selector or spec.node_affinity else None
    return named is not None and len(named) == 1


class Domains(msgspec.Struct, gc=False, frozen=True):
    """The values of one topology key, as one pod finds them. Of hostnames, only the first few."""

    # With a ready node that the pod may use.
    ready: tuple[str, ...] = ()
    # Whose suitable nodes are all dead or cordoned.
    down: tuple[str, ...] = ()
    # With any suitable node.
    present: int = 0
    # Whether the pod may land on a node without the key.
    is_lacking: bool = False
    # The same, or once a node that is down comes back. A hard constraint rules such nodes out.
    may_lack: bool = False
    # Whether the pod may use a node that has a PreferNoSchedule taint.
    has_avoided: bool = False
    # Whether all have few nodes for the pod, and some have more than others, but at most twice.
    are_small_and_unequal: bool = False


ASSUMED_DOMAINS = Domains(("a", "b", "c"), (), ENOUGH_DOMAINS)


class NodeSet:
    """Nodes that never change; a changed cluster gets a new set."""

    def __init__(self, hosts: Iterable[Host] = ()) -> None:
        self.hosts = {host.name: host for host in hosts}
        self._grouped: dict[str, dict[str | None, list[Host]]] = {}
        self._answers: dict[bytes, Domains] = {}

    @cached_property
    def _avoided(self) -> list[Host]:
        return [host for host in self.hosts.values() if host.is_avoided]

    def by_domain(self, key: str) -> dict[str | None, list[Host]]:
        """Nodes without the key are under None."""
        grouped = self._grouped.get(key)
        if grouped is None:
            found = defaultdict(list)
            for host in self.hosts.values():
                found[host.labels.get(key)].append(host)
            # Pods choose the keys.
            if len(self._grouped) > 8:
                self._grouped.clear()
            grouped = self._grouped[key] = dict(found)
        return grouped

    def domain_of(self, node: str, key: str) -> str | None:
        host = self.hosts.get(node)
        return host.labels.get(key) if host else None

    def domains(self, spec: Spec, key: str) -> Domains:
        question = msgspec.json.encode(
            (key, spec.node_selector, spec.tolerations, spec.required_node_terms)
        )
        if len(question) > _LARGEST_QUESTION_BYTES:
            is_lacking = None in self.by_domain(key)
            return Domains(is_lacking=is_lacking, may_lack=is_lacking)
        answer = self._answers.get(question)
        if answer is None:
            if len(self._answers) >= _REMEMBERED_ANSWERS:
                self._answers.clear()
            answer = self._answers[question] = self._survey(spec, key)
        return answer

    def _survey(self, spec: Spec, key: str) -> Domains:
        grouped = self.by_domain(key)
        ready, down, present = [], [], 0
        for domain, hosts in grouped.items():
            if domain is None:
                continue
            if any(may_use(spec, host) for host in hosts):
                ready.append(domain)
                present += 1
            elif states := {host.state for host in hosts if suits(spec, host)}:
                present += 1
                if states == {State.DOWN}:
                    down.append(domain)
            if key == HOSTNAME and len(ready) == ENOUGH_DOMAINS:
                break
        bare = grouped.get(None, [])
        is_lacking = any(may_use(spec, host) for host in bare)
        if bare and not ready and key != HOSTNAME:
            # The pod's nodes are yet to come, and may be like these.
            is_lacking = len(grouped) == 1 or any(host.state is State.READY for host in bare)
        may_lack = is_lacking or any(h.state is State.DOWN and suits(spec, h) for h in bare)
        has_avoided = any(may_use(spec, host) for host in self._avoided)
        are_unequal = _are_small_and_unequal(spec, (grouped[domain] for domain in ready))
        return Domains(
            tuple(ready), tuple(down), present, is_lacking, may_lack, has_avoided, are_unequal
        )


def _are_small_and_unequal(spec: Spec, domains: Iterable[list[Host]]) -> bool:
    sizes = set()
    for hosts in domains:
        usable = (host for host in hosts if may_use(spec, host))
        sizes.add(len(list(islice(usable, _SMALL_ZONE_NODES + 1))))
    return len(sizes) > 1 and max(sizes) <= min(2 * min(sizes), _SMALL_ZONE_NODES)
