"""Keeps pods from holding their nodes for ever, without ever stopping a running service."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import ClassVar, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from webhook.decision import Action
from webhook.durations import format_duration
from webhook.labels import JOB_UID
from webhook.objects import Object
from webhook.rules.blockers import DEFAULT_TOOLS, TOOLS, Blocker, Tool
from webhook.schema import Duration, LabelKey, Model, NonEmpty, field_error
from webhook.workload import Maker, Workload, template_of

Treatment = Literal["strip", "warn", "deny"]

_ADVICE = "Remove it and use a PodDisruptionBudget, or ask for an exemption from the policy"


class Verdict(NamedTuple):
    """PATCH means that the blocker is to be removed from the pod."""

    action: Action
    message: str
    key: str


class Change(NamedTuple):
    """The pod or template before an update, and the revisions that it could be rolled back to."""

    before: Object
    retained: Sequence[Object] = ()


class ExtraKey(Model):
    key: LabelKey
    values: NonEmpty[str] | None = Field(None, description="Without this, any value blocks.")
    section: Literal["annotations", "labels"] = "annotations"


class EvictionAnnotations(Model):
    """Refuses keys that stop the autoscaler from removing a node."""

    name: ClassVar[str] = "evictionAnnotations"

    extra_tools: list[Tool] = []
    ignore_tools: list[Tool] = []
    extra_keys: list[ExtraKey] = []
    allow_finishing: bool = Field(True, description="Work that finishes may keep blockers.")
    allow_durations_up_to: Duration | None = None
    expire_after: Duration | None = Field(None, description="When podkeel expire ends protection.")
    controller_pods: Treatment = "strip"
    operator_pods: Treatment = "warn"

    @model_validator(mode="after")
    def _check_tools(self) -> Self:
        if both := sorted(set(self.extra_tools) & set(self.ignore_tools)):
            raise field_error(("ignoreTools",), f"{both[0]} is also in extraTools")
        if not self.blockers:
            raise field_error(("ignoreTools",), "leaves the rule no key to look for")
        return self

    @cached_property
    def blockers(self) -> tuple[Blocker, ...]:
        tools = dict.fromkeys([*DEFAULT_TOOLS, *self.extra_tools])
        known = [blocker for t in tools if t not in self.ignore_tools for blocker in TOOLS[t]]
        own = [
            Blocker(extra.key, tuple(extra.values) if extra.values else None, extra.section)
            for extra in self.extra_keys
        ]
        return (*known, *own)

    def judge(self, workload: Workload, change: Change | None, now: float) -> Iterator[Verdict]:
        pod = _pod_of(workload)
        for blocker in self.blockers:
            value = blocker.value_on(pod)
            if value is None:
                if not (change and workload.is_pod) and (where := _misplaced(blocker, workload)):
                    yield Verdict(
                        Action.WARN, f"{blocker.key} protects nothing {where}", blocker.key
                    )
            elif change and blocker.value_on(change.before) == value:
                if not workload.is_pod and self._is_refused(blocker, value, workload):
                    yield self._tolerate(blocker, value, "was there before this update")
            else:
                yield self._judge_new(blocker, value, workload, change, now)

    def lapsed(self, pod: Workload, now: float) -> list[Blocker]:
        """The blockers that still protect a pod which has run for longer than `expireAfter`."""
        status = pod.resource.status
        if not (pod.is_pod and self.expire_after and status and status.start_time):
            return []
        age = now - status.start_time.timestamp()
        if age < self.expire_after:
            return []
        return [blocker for blocker in self.blockers if holds_node(blocker, pod, age)]

    def _judge_new(
        self, blocker: Blocker, value: str, workload: Workload, change: Change | None, now: float
    ) -> Verdict:
        what = blocker.describe(value)
        if not blocker.protection_seconds(value):
            if value in blocker.off_values:
                return Verdict(Action.SKIP, f"{what} does not block eviction", blocker.key)
            return Verdict(
                Action.WARN, f"{what} protects nothing; {_accepted(blocker)}", blocker.key
            )
        if workload.kind == "DaemonSet" and not blocker.holds_daemon_sets:
            return Verdict(
                Action.WARN, f"{what} protects nothing on a DaemonSet's pods", blocker.key
            )
        if change and self.expire_after and blocker in self.lapsed(workload, now):
            problem = f"protection ends after {format_duration(self.expire_after)}"
            advice = "A new pod starts a new period; for longer, ask for an exemption"
            return Verdict(Action.DENY, f"{what} cannot be added: {problem}. {advice}", blocker.key)
        if not self._is_refused(blocker, value, workload):
            return Verdict(Action.SKIP, f"{what} is allowed, as the protection ends", blocker.key)
        if change and any(blocker.value_on(revision) == value for revision in change.retained):
            return self._tolerate(blocker, value, "comes from a retained revision")

        problem = f"{what} stops the pod's node from being removed"
        match self._treatment(workload, is_update=change is not None):
            case "deny":
                return Verdict(Action.DENY, f"{problem}. {_ADVICE}", blocker.key)
            case "strip" if is_removable(blocker, workload):
                return Verdict(Action.PATCH, f"remove {what}, which holds the node", blocker.key)
        return Verdict(Action.WARN, problem, blocker.key)

    def _is_refused(self, blocker: Blocker, value: str, workload: Workload) -> bool:
        return (
            blocker.protection_seconds(value) > (self.allow_durations_up_to or 0)
            and not (self.allow_finishing and workload.finishes)
            and (blocker.holds_daemon_sets or workload.kind != "DaemonSet")
        )

    def _treatment(self, workload: Workload, is_update: bool) -> Treatment:
        if workload.maker is Maker.USER:
            return "deny"
        if workload.maker is Maker.CONTROLLER:
            # Controllers do not annotate running pods; whoever does can be told no.
            return "deny" if is_update and self.controller_pods == "strip" else self.controller_pods
        can_strip = workload.is_pod and not is_update
        return "warn" if self.operator_pods == "strip" and not can_strip else self.operator_pods

    def _tolerate(self, blocker: Blocker, value: str, why: str) -> Verdict:
        fate = "its pods hold their nodes"
        if self.controller_pods == "deny":
            fate = "new pods with it are refused"
        elif self.controller_pods == "strip" and blocker.section == "annotations":
            fate = "it is removed from new pods"
        return Verdict(Action.WARN, f"{blocker.describe(value)} {why}; {fate}", blocker.key)


def holds_node(blocker: Blocker, pod: Workload, age: float) -> bool:
    value = blocker.value_on(pod.resource)
    return (
        value is not None
        and blocker.protection_seconds(value) > age
        and (blocker.holds_daemon_sets or pod.kind != "DaemonSet")
    )


def is_removable(blocker: Blocker, pod: Workload) -> bool:
    if blocker.section != "labels":
        return blocker.section == "annotations"
    # The owner may select on the label. It would then disown the pod and make another, for ever.
    return pod.maker is Maker.USER or (pod.kind == "Job" and JOB_UID in pod.labels)


def _pod_of(workload: Workload) -> Object:
    if workload.is_pod:
        return workload.resource
    return template_of(workload.kind, workload.resource) or Object()


def _misplaced(blocker: Blocker, workload: Workload) -> str | None:
    """Where the author put the key, if its tool will never look there."""
    if blocker.section == "annotations" and blocker.key in workload.labels:
        return "as a label; it is read from annotations"
    job_template = workload.resource.spec.job_template
    for holder in () if workload.is_pod else (workload.resource, job_template):
        value = blocker.value_on(holder) if holder else None
        if value is not None and value not in blocker.off_values:
            return f"on the {workload.kind} itself; it is read from the pod template"
    return None


def _accepted(blocker: Blocker) -> str:
    choices = [f'"{value}"' for value in blocker.values or ()]
    if blocker.takes_durations:
        choices.append("a duration such as 24h")
    return f"only {' or '.join(choices)} does"
