"""placeholderPriority: makes placeholders the first to be preempted, yet still worth a node.

Reads: the placeholder label or the rule's own `match`, the pod's priority, the priority classes.
Changes: the priority class, and the grace period to the least that is valid.
Leaves alone: a system class, a negative priority of the pod's own, and every pod while the class
does not exist.
"""

from typing import ClassVar

from pydantic import Field, field_validator

from webhook.files.match import Match, NarrowMatch
from webhook.files.models import ObjectName
from webhook.kube.facts import AUTOSCALER_CUTOFF, Facts, PriorityClass
from webhook.kube.marks import PLACEHOLDER
from webhook.kube.objects import Spec
from webhook.kube.workload import Workload
from webhook.rules.contract import Draft, Effect, Outcome, Outcomes, Rule, skipped

DEFAULT_CLASS = "podkeel-placeholder"
_DEFAULT_GRACE_SECONDS = 30
_NOT_A_PLACEHOLDER = skipped("the pod is not a placeholder")


class PlaceholderPriority(Rule):
    """Gives placeholders a low priority class and no grace period."""

    name: ClassVar[str] = "placeholderPriority"
    changes: ClassVar[tuple[str, ...]] = (
        "priorityClassName",
        "priority",
        "preemptionPolicy",
        "terminationGracePeriodSeconds",
    )

    class_name: ObjectName = DEFAULT_CLASS
    match: NarrowMatch | None = Field(None, description="Placeholders that lack the label.")

    @field_validator("class_name")
    @classmethod
    def _refuse_system_classes(cls, name: str) -> str:
        if name.startswith("system-"):
            raise ValueError("a system class would let placeholders preempt real pods")
        return name

    def concerns(self, workload: Workload) -> bool:
        is_matched = self.match is not None and not self.match.mismatch(workload)
        return is_matched or workload.labels.get(PLACEHOLDER) == "true"

    def placeholders(self) -> Match | None:
        return self.match

    def mutate(self, draft: Draft) -> Outcomes:
        if not draft.is_placeholder:
            return _NOT_A_PLACEHOLDER
        facts, spec = draft.facts, draft.workload.spec
        if spec.priority_class_name.startswith("system-"):
            return skipped("the pod has a system priority class")

        target = facts.priority_classes.get(self.class_name)
        target_value = target.value if target else AUTOSCALER_CUTOFF
        priority = self._priority_to_keep(spec, facts, target_value)
        changes = []
        if priority is None:
            if target is None and not facts.assume_classes_exist:
                problem = f"priority class {self.class_name} does not exist"
                return (Outcome(Effect.WARN, f"{problem}, so this placeholder is left unchanged"),)
            priority = target_value
            changes.append(f"priority class {self.class_name}")
            self._set_class(draft, target)
        grace, given = _least_grace(spec), spec.termination_grace_period_seconds
        if grace < (_DEFAULT_GRACE_SECONDS if given is None else given):
            changes.append(f"a grace period of {grace} s" if grace else "a zero grace period")
            draft.patch.set_spec_field("terminationGracePeriodSeconds", grace)

        outcomes = [*skipped("the placeholder already has its priority and grace period")]
        if changes:
            outcomes = [Outcome(Effect.PATCH, f"give the placeholder {' and '.join(changes)}")]
        if priority < AUTOSCALER_CUTOFF:
            problem = f"priority {priority} is below {AUTOSCALER_CUTOFF}"
            outcomes.append(
                Outcome(Effect.WARN, f"{problem}, so cluster-autoscaler adds no node for it")
            )
        return outcomes

    def _set_class(self, draft: Draft, target: PriorityClass | None) -> None:
        spec, patch = draft.workload.spec, draft.patch
        patch.set_spec_field("priorityClassName", self.class_name)
        # The API server refuses values left from the old class. It refills absent ones, but not
        # after a second call to a webhook.
        for field, given, right in (
            ("priority", spec.priority, target and target.value),
            ("preemptionPolicy", spec.preemption_policy, target and target.preemption_policy),
        ):
            if given is not None and target:
                patch.set_spec_field(field, right)
            elif given is not None:
                patch.remove_spec_field(field)

    def _priority_to_keep(self, spec: Spec, facts: Facts, target_value: int) -> int | None:
        if spec.priority_class_name == self.class_name:
            return target_value if spec.priority is None else spec.priority
        priority = facts.priority_of(spec)
        # Real pods share a default class, so even a negative one would not let them preempt.
        shares_with_real_pods = facts.class_of(spec).global_default and priority > target_value
        return priority if priority < 0 and not shares_with_real_pods else None


def _least_grace(spec: Spec) -> int:
    """The API server refuses a sleep hook that is longer than the grace period."""
    sleeps = (
        hook.sleep.seconds
        for container in (*spec.containers, *spec.init_containers)
        if container.lifecycle
        for hook in (container.lifecycle.post_start, container.lifecycle.pre_stop)
        if hook and hook.sleep
    )
    return max(sleeps, default=0)
