"""evictionAnnotations: keeps pods from holding their nodes for ever, and stops no running service.

Reads: the keys in `kube/blockers.py` on pods, templates and a Rollout's role metadata; who owns the
object; for an update, what is stored and what could be rolled back to.
Changes: strips the key from a controller's new pods. Denies it where its author applies it.
Leaves alone: work that finishes, what was there before an update, and what an operator runs.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import ClassVar, Literal, Self

from pydantic import Field, model_validator

from webhook.files.models import Duration, LabelKey, Model, NonEmpty, field_error
from webhook.kube.blockers import DEFAULT_TOOLS, TOOLS, Blocker, Tool, age_of
from webhook.kube.durations import exact_duration, format_duration
from webhook.kube.labels import JOB_UID
from webhook.kube.marks import REMOVED
from webhook.kube.objects import Object
from webhook.kube.workload import Maker, Workload, group_of, is_built_in
from webhook.rules.contract import Draft, Effect, Outcome, Outcomes, Question, Rule, skipped

Treatment = Literal["strip", "warn", "deny"]

_ADVICE = (
    "Remove it and use a PodDisruptionBudget that allows a disruption, "
    "or ask for an exemption from the policy"
)
_NO_BLOCKER = skipped("the pod has no blocker")


class ExtraKey(Model):
    key: LabelKey
    values: NonEmpty[str] | None = Field(None, description="Without this, any value blocks.")
    section: Literal["annotations", "labels"] = "annotations"


class EvictionAnnotations(Rule):
    """Refuses keys that stop the autoscaler from removing a node."""

    name: ClassVar[str] = "evictionAnnotations"
    is_guard: ClassVar[bool] = True

    extra_tools: list[Tool] = []
    ignore_tools: list[Tool] = []
    extra_keys: list[ExtraKey] = []
    allow_finishing: bool = Field(True, description="Work that finishes may keep blockers.")
    allow_durations_up_to: Duration | None = None
    expire_after: Duration | None = Field(None, description="When protection ends.")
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
        known = [*TOOLS[tool] for tool in tools if tool not in self.ignore_tools]
        own = [
            Blocker(extra.key, tuple(extra.values) if extra.values else None, extra.section)
            for extra in self.extra_keys
        ]
        return (*known, *own)

    @cached_property
    def keys(self) -> frozenset[str]:
        """Every key that the rule has something to say about."""
        return frozenset(k for each in self.blockers for k in (each.key, each.former_key) if k)

    def mutate(self, draft: Draft) -> Outcomes:
        pod = draft.workload
        # A user's own object is denied instead, so it never has pods to strip.
        if pod.maker is Maker.USER or (
            self.keys.isdisjoint(pod.annotations) and self.keys.isdisjoint(pod.labels)
        ):
            return ()
        outcomes = []
        for blocker in self.blockers:
            value = blocker.value_on(pod.pod)
            if value is not None and self._is_refused(blocker, value, pod):
                outcome = self._on_new_pod(blocker, value, draft)
                outcomes += [] if outcome.effect is Effect.WARN else [outcome]
        return outcomes

    def judge(self, draft: Draft) -> Outcomes:
        return [*self._judge(blocker, draft) for blocker in self.blockers] or _NO_BLOCKER

    def lapsed(self, draft: Draft) -> list[Blocker]:
        """The blockers that still protect a pod which has run for longer than `expireAfter`."""
        pod = draft.workload
        age = age_of(pod.resource, draft.now)
        if not (pod.is_pod and self.expire_after and age >= self.expire_after):
            return []
        return [blocker for blocker in self.blockers if blocker.holds_node(pod, age)]

    def spares(self, draft: Draft) -> bool:
        """Whether the pod is an operator's, and those only draw a warning."""
        return self.operator_pods == "warn" and _is_operators(draft)

    def _judge(self, blocker: Blocker, draft: Draft) -> Iterator[Outcome]:
        workload, before = draft.workload, draft.evidence.before
        values = _values(blocker, workload)
        is_running = before is not None and workload.is_pod
        if not (values or is_running) and (advice := self._misplaced(blocker, workload)):
            yield _outcome(Effect.WARN, advice, blocker)
        for value in values:
            if before is None or value not in _values(blocker, before):
                yield self._judge_new(blocker, value, draft)
            elif not self._is_refused(blocker, value, workload):
                continue
            elif self._has_lost_its_excuse(blocker, value, before, draft):
                problem = f"{blocker.describe(value)} was admitted for its owner's sake"
                advice = "Remove the key together with the owner reference"
                yield _outcome(Effect.DENY, f"{problem}. {advice}", blocker)
            elif not workload.is_pod:
                yield self._tolerate(blocker, value, "was there before this update", draft)

    def _has_lost_its_excuse(
        self, blocker: Blocker, value: str, before: Workload, draft: Draft
    ) -> bool:
        after, was_excused = (
            draft.workload,
            before.is_pod and not self._is_refused(blocker, value, before),
        )
        # Refusing the garbage collector, or a controller that adopts, would block it for good.
        if draft.evidence.is_from_control_plane:
            return was_excused and self.controller_pods == "deny"
        # A controller may have adopted the pod, which leaves the reference in second place.
        is_demoted = before.maker is Maker.OPERATOR and after.maker is not Maker.OPERATOR
        is_disowned = is_demoted or (_names_operator(before) and not _names_operator(after))
        return was_excused or (is_disowned and self.operator_pods != "deny")

    def _judge_new(self, blocker: Blocker, value: str, draft: Draft) -> Outcome:
        workload, before, what = draft.workload, draft.evidence.before, blocker.describe(value)
        if not blocker.protection_seconds(value):
            if value in blocker.off_values:
                return _outcome(Effect.SKIP, f"{what} does not block eviction", blocker)
            return _outcome(Effect.WARN, f"{what} protects nothing; {_accepted(blocker)}", blocker)
        # One update may add the key and change the owner, so the stored owner counts too.
        is_same_owner = before is None or (before.maker, before.kind) == (
            workload.maker,
            workload.kind,
        )
        if workload.kind == "DaemonSet" and not blocker.holds_daemon_sets and is_same_owner:
            return _outcome(Effect.WARN, f"{what} protects nothing on a DaemonSet's pods", blocker)
        if before and blocker in self.lapsed(draft) and not (is_same_owner and self.spares(draft)):
            problem = f"protection ends after {format_duration(self.expire_after or 0)}"
            advice = "A new pod starts a new period; for longer, ask for an exemption"
            return _outcome(Effect.DENY, f"{what} cannot be added: {problem}. {advice}", blocker)
        judged = before if before and workload.is_pod and not is_same_owner else workload
        if not (
            self._is_refused(blocker, value, workload) or self._is_refused(blocker, value, judged)
        ):
            return _outcome(Effect.SKIP, f"{what} is allowed, as the protection ends", blocker)
        if not is_same_owner:
            return self._denial(blocker, value)
        if not workload.is_pod:
            return self._on_template(blocker, value, draft)
        if before:
            return self._on_running_pod(blocker, value, draft)
        return self._on_new_pod(blocker, value, draft)

    def _on_template(self, blocker: Blocker, value: str, draft: Draft) -> Outcome:
        if draft.workload.maker is Maker.OPERATOR and self.operator_pods != "deny":
            return self._tolerate(blocker, value, "is on an operator's workload", draft)
        history = draft.ask(Question.HISTORY).history if draft.evidence.before else ()
        if any(blocker.value_on(revision) == value for revision in history):
            return self._tolerate(blocker, value, "comes from a retained revision", draft)
        return self._denial(blocker, value)

    def _on_running_pod(self, blocker: Blocker, value: str, draft: Draft) -> Outcome:
        treatment = self._treatment(draft)
        if treatment == "warn" or (treatment == "strip" and _is_operators(draft)):
            return _warning(blocker, value)
        owner = draft.evidence.owner
        if owner and value in _role_values(blocker, owner):
            # Argo Rollouts gives up its whole round when one of these writes is refused.
            return _warning(blocker, value)
        # Controllers do not otherwise annotate running pods; whoever does can be told no.
        return self._denial(blocker, value)

    def _on_new_pod(self, blocker: Blocker, value: str, draft: Draft) -> Outcome:
        match self._treatment(draft):
            case "deny":
                return self._denial(blocker, value)
            case "strip" if is_removable(blocker, draft.workload):
                message = f"remove {blocker.describe(value)}, which holds the node"
                return _outcome(Effect.STRIP, message, blocker)
        return _warning(blocker, value)

    def _treatment(self, draft: Draft) -> Treatment:
        """What happens to the pod, or to the workload's pods."""
        if draft.workload.is_bare:
            return "deny"
        return self.operator_pods if _is_operators(draft) else self.controller_pods

    def _is_refused(self, blocker: Blocker, value: str, workload: Workload) -> bool:
        return (
            blocker.protection_seconds(value) > (self.allow_durations_up_to or 0)
            and not (self.allow_finishing and workload.finishes)
            and (blocker.holds_daemon_sets or workload.kind != "DaemonSet")
        )

    def _denial(self, blocker: Blocker, value: str) -> Outcome:
        problem = f"{blocker.describe(value)} stops the pod's node from being removed"
        if self.allow_durations_up_to and blocker.takes_durations:
            limit = exact_duration(self.allow_durations_up_to)
            problem += f"; the policy allows a duration of up to {limit}"
        return _outcome(Effect.DENY, f"{problem}. {_ADVICE}", blocker)

    def _tolerate(self, blocker: Blocker, value: str, why: str, draft: Draft) -> Outcome:
        treatment, fate = self._treatment(draft), "its pods keep it and hold their nodes"
        if blocker.value_on(draft.workload.pod) == value:
            if treatment == "deny":
                fate = "new pods with it are refused"
            elif treatment == "strip" and blocker.section == "annotations":
                fate = "it is removed from new pods"
        return _outcome(Effect.WARN, f"{blocker.describe(value)} {why}; {fate}", blocker)

    def _sections(self, key: str) -> set[str]:
        return {each.section for each in self.blockers if each.key == key}

    def _misplaced(self, blocker: Blocker, workload: Workload) -> str | None:
        """A warning, if the author wrote the key where or as its tool will never read it."""
        key, former = blocker.key, blocker.former_key
        # Validation sees a pod after the strip, where a spare copy looks like a mistake.
        if workload.is_pod and key in workload.annotations.get(REMOVED, "").split(","):
            return None
        if former in workload.annotations and all(each.key != former for each in self.blockers):
            return f"{former} protects nothing, as Karpenter 1.x ignores it; its successor is {key}"
        if key in workload.labels and self._sections(key) == {"annotations"}:
            return f"{key} protects nothing as a label; it is read from annotations"
        if key in workload.annotations and self._sections(key) == {"labels"}:
            return f"{key} protects nothing as an annotation; it is read from labels"
        job_template = workload.resource.spec.job_template
        for holder in () if workload.is_pod else (workload.resource, job_template):
            value = blocker.value_on(holder) if holder else None
            if value is not None and value not in blocker.off_values:
                where = f"on the {workload.kind} itself; it is read from the pod template"
                return f"{key} protects nothing {where}"
        return None


def is_removable(blocker: Blocker, pod: Workload) -> bool:
    if blocker.section != "labels":
        return blocker.section == "annotations"
    # The owner may select on the label. It would then disown the pod and make another, for ever.
    return pod.maker is Maker.USER or (pod.kind == "Job" and JOB_UID in pod.labels)


def _is_operators(draft: Draft) -> bool:
    workload = draft.workload
    if workload.maker is Maker.CONTROLLER:
        workload = draft.ask(Question.OWNER).owner or workload
    return workload.maker is Maker.OPERATOR


def _names_operator(workload: Workload) -> bool:
    owners = workload.resource.metadata.owner_references
    return workload.maker is Maker.OPERATOR or any(
        not is_built_in(group_of(each.api_version), each.kind) for each in owners
    )


def _role_values(blocker: Blocker, workload: Workload) -> list[str | None]:
    return [blocker.value_on(Object(each)) for each in workload.resource.spec.role_metadata]


def _values(blocker: Blocker, workload: Workload) -> list[str]:
    """Each value of the key that the object gives to pods."""
    values = [blocker.value_on(workload.pod), *_role_values(blocker, workload)]
    return [value for value in dict.fromkeys(values) if value is not None]


def _outcome(effect: Effect, message: str, blocker: Blocker) -> Outcome:
    return Outcome(effect, message, blocker.key, blocker.section)


def _warning(blocker: Blocker, value: str) -> Outcome:
    message = f"{blocker.describe(value)} stops the pod's node from being removed"
    return _outcome(Effect.WARN, message, blocker)


def _accepted(blocker: Blocker) -> str:
    choices = [f'"{value}"' for value in blocker.values or ()]
    if blocker.takes_durations:
        choices.append("a duration such as 24h")
    return f"only {' or '.join(choices)} does"
