"""Ends the wait of Pending pods, when patience ends or nothing will come of it."""

import math
from collections.abc import Callable, Iterator
from enum import StrEnum
from typing import NamedTuple

import msgspec

from webhook.controller.counting import Count, waiting_constraints
from webhook.controller.group import Group
from webhook.controller.replicas import Replica
from webhook.controller.writes import Edit, Event, Write
from webhook.kube.durations import format_duration
from webhook.kube.marks import NODE_WAIT, RELEASED, WAITS, ZONE_WAIT
from webhook.kube.objects import Selecting, seconds_of, timestamp_of
from webhook.kube.workload import Workload
from webhook.rules import RULE_NAMES
from webhook.rules.replicas import DEFAULT_PATIENCE_SECONDS, ReplicaRule
from webhook.rules.zone_spread import ZoneSpread

# From a pod's uid to when each autoscaler last said that it would add no node for it.
RefusedAt = Callable[[str], list[float]]

# After giving up, a workload's pods do not wait for the same thing for this long.
GIVEN_UP_SECONDS = 600
WAITED_FOR = {ZONE_WAIT: "zone", NODE_WAIT: "node"}
# A released pod that is still Pending after this may be blocked by a count that we do not see.
_OVERDUE_SECONDS = 10


class Cause(StrEnum):
    PATIENCE = "patience"
    # Patience ended while the constraint was keeping the pod from nowhere.
    NO_ROOM = "no-room"
    REFUSED = "refused"
    EARLIER = "earlier"
    DOWN = "zone-down"
    POLICY = "policy"
    STOPPING = "stopping"


WHY = {
    Cause.PATIENCE: "its patience ended",
    Cause.NO_ROOM: "its patience ended with no room anywhere",
    Cause.REFUSED: "the autoscaler will add no node for it",
    Cause.EARLIER: "another replica has just waited in vain",
    Cause.DOWN: "every node there is dead or cordoned",
    Cause.POLICY: "no policy asks it to wait here",
    Cause.STOPPING: "podkeel's controller is stopping",
}

_GIVING_UP = (Cause.PATIENCE, Cause.REFUSED, Cause.EARLIER)


class Wait(NamedTuple):
    replica: Replica
    label: str
    # Such as "a node in zone b".
    what: str
    # When patience ends.
    until: float
    # Whether the constraint is keeping the pod from anywhere.
    is_blocking: bool
    # Why it ends now; None if it goes on.
    cause: Cause | None


class Releases:
    def __init__(self, group: Group, refusals: RefusedAt, is_stopping: bool = False) -> None:
        self._group = group
        self._refusals = refusals
        self._is_stopping = is_stopping
        self._counts: dict[tuple[bytes, str], list[Count]] = {}
        self._alike: dict[bytes, Count] = {}
        self._given_up = {label: _gave_up_at(group, label) for label in WAITS}
        # Each wait of each Pending pod.
        self.waits = [*self._waits_of(replica) for replica in group.pending]

    def writes(self) -> list[Write]:
        """In the order that they must be made."""
        ending: dict[str, list[Wait]] = {}
        for wait in self.waits:
            if wait.cause:
                ending.setdefault(wait.replica.uid, []).append(wait)
        # Running replicas first: the other order hangs on 1.30, and ends uneven on 1.34.
        first = {(write.pod, write.edits[0].key): write for write in self._uncount(ending)}
        return [*first.values(), *map(self._release, ending.values())]

    def recount(self) -> list[Write]:
        """Puts the labels back once no released pod is Pending."""
        group = self._group
        writes: dict[object, Write] = {}
        for label in WAITS:
            if any(
                label not in each.marks and each.mentions(label) for each in group.pending
            ) or all(label in each.marks for each in group.running):
                continue
            models = {each.owner: each for each in group.replicas if each.mentions(label)}
            for model in models.values():
                for count in self._counts_of(model, label):
                    if count.value and self._patience(model, count.value) is not None:
                        writes |= {(write.pod, label): write for write in count.recount()}
        return list(writes.values())

    def next_look(self) -> float:
        times = [wait.until for wait in self.waits]
        times += [
            released(replica, label)[1] + _OVERDUE_SECONDS
            for replica in self._group.pending
            for label in WAITS
        ]
        return min((each for each in times if each > self._group.now), default=math.inf)

    def _waits_of(self, replica: Replica) -> Iterator[Wait]:
        # A timestamp drops its fraction of a second.
        since, is_next = replica.created + 0.5, True
        for label in WAITS:
            if label not in replica.marks:
                # While a pod was held to a zone, a node elsewhere was of no use to it.
                since = max(since, released(replica, label)[1])
                continue
            blocking = [count for count in self._counts_of(replica, label) if count.is_blocking]
            patience = self._patience(replica, replica.marks[label])
            until = since + (patience or 0)
            cause = None
            if self._is_stopping:
                cause = Cause.STOPPING
            elif replica.is_unschedulable and patience is None:
                cause = Cause.POLICY
            elif replica.is_unschedulable and is_next:
                cause = self._early_cause(replica, blocking[0]) if blocking else None
                if cause is None and self._group.now >= until:
                    cause = Cause.PATIENCE if blocking else Cause.NO_ROOM
            yield Wait(replica, label, _described(label, blocking), until, bool(blocking), cause)
            # Giving up zones may be enough, so nodes are not given up with them.
            is_next = not blocking

    def _early_cause(self, replica: Replica, count: Count) -> Cause | None:
        group = self._group
        if replica.is_preempting:
            return None
        zone_released = released(replica, ZONE_WAIT)[1]
        refusals = [at for at in self._refusals(replica.uid) if at > zone_released]
        if len(refusals) >= max(group.engine.facts.autoscalers(group.now), 1):
            return Cause.REFUSED
        if replica.marks[count.label].startswith(ZoneSpread.name):
            down = set(group.nodes.domains(group.pod(replica).spec, count.key).down)
            if (
                down
                and down >= set(count.open_domains)
                and count.missing <= len(down - set(count.domains))
            ):
                return Cause.DOWN
        return Cause.EARLIER if self._given_up[count.label] else None

    def _patience(self, replica: Replica, label_value: str) -> float | None:
        """None if nothing asks the pod to wait."""
        group, name = self._group, label_value.partition(".")[0]
        if name not in RULE_NAMES:
            # Written by hand, as on podkeel's own pods.
            is_wanted = group.engine.facts.autoscalers(group.now) and not group.engine.audit_only
            return DEFAULT_PATIENCE_SECONDS if is_wanted else None
        for binding in group.scope(replica).enforced:
            rule = binding.rule
            if (
                rule.name == name
                and isinstance(rule, ReplicaRule)
                and rule.waits(group.draft(replica))
            ):
                return rule.patience
        return None

    def _counts_of(self, replica: Replica, label: str) -> list[Count]:
        if (replica.template, label) not in self._counts:
            pod = self._group.pod(replica)
            found = [self._count(pod, each) for each in waiting_constraints(pod, label)]
            self._counts[replica.template, label] = found
        return self._counts[replica.template, label]

    def _count(self, pod: Workload, constraint: Selecting) -> Count:
        # A StatefulSet's pods each have their own template, yet all count alike.
        spec, values = pod.spec, [pod.labels.get(key) for key in constraint.match_label_keys]
        rules = (spec.node_selector, spec.tolerations, spec.required_node_terms)
        key = msgspec.json.encode((constraint, values, rules))
        if key not in self._alike:
            self._alike[key] = Count(self._group, pod, constraint)
        return self._alike[key]

    def _uncount(self, ending: dict[str, list[Wait]]) -> Iterator[Write]:
        wanted: dict[Count, bool] = {}
        for replica in self._group.pending:
            for label in WAITS:
                is_ending = any(wait.label == label for wait in ending.get(replica.uid, ()))
                if is_ending or (label not in replica.marks and replica.is_unschedulable):
                    is_overdue = self._group.now >= released(replica, label)[1] + _OVERDUE_SECONDS
                    distrust = is_overdue and replica.is_held_by_spread and not is_ending
                    for count in self._counts_of(replica, label):
                        wanted[count] = distrust or wanted.get(count, False)
        for count, distrust in wanted.items():
            yield from count.uncount(distrust)

    def _release(self, waits: list[Wait]) -> Write:
        replica, now = waits[0].replica, self._group.now
        edits, reasons = [], []
        for wait in waits:
            record = RELEASED[wait.label]
            edits.append(Edit("labels", wait.label, replica.marks[wait.label], None))
            stamp = f"{wait.cause} {timestamp_of(now)}"
            if wait.cause is Cause.EARLIER:
                # The replica that gave up may be the next to go.
                stamp += f" {timestamp_of(self._given_up[wait.label])}"
            edits.append(Edit("annotations", record, replica.marks.get(record), stamp))
            reasons.append(f"{wait.what}, until {WHY[wait.cause or Cause.PATIENCE]}")
        waited = format_duration(max(now - replica.created, 0))
        event = Event("WaitReleased", f"Waited {waited} for {'; and for '.join(reasons)}.")
        releases = [(WAITED_FOR[wait.label], str(wait.cause)) for wait in waits]
        name = replica.pod_name(self._group.namespace)
        return Write("release", name, edits, replica.has_annotations, event, releases)


def released(replica: Replica, label: str) -> tuple[str, float]:
    """Why and when the pod was released; 0 if it never was."""
    stamp = replica.marks.get(RELEASED[label])
    if stamp is None:
        return "", 0
    cause, at, *_ = [*stamp.split(" "), ""]
    return cause, seconds_of(at)


def _gave_up_at(group: Group, label: str) -> float:
    """When a replica last waited in vain; 0 if none has lately."""
    stamps = (each.marks.get(RELEASED[label], "").split(" ") for each in group.replicas)
    at = max((seconds_of(stamp[-1]) for stamp in stamps if stamp[0] in _GIVING_UP), default=0)
    return at if group.now < at + GIVEN_UP_SECONDS else 0


def _described(label: str, blocking: list[Count]) -> str:
    if not blocking:
        return f"room in any {WAITED_FOR[label]}"
    if label == NODE_WAIT:
        return "a node with fewer of its replicas"
    count = blocking[0]
    places = count.open_domains[:5] + (["a zone that has no node"] if count.missing else [])
    return f"room in {' or '.join(places)}"
