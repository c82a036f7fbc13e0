"""Makes placeholder pods the first to be preempted, yet still worth a node to the autoscaler."""

from typing import ClassVar

from pydantic import Field, field_validator

from webhook.decision import Action
from webhook.facts import Facts, PriorityClass
from webhook.match import NarrowMatch
from webhook.objects import Spec
from webhook.rules.base import Draft, Outcome, PlacementRule, skipped
from webhook.schema import ObjectName
from webhook.workload import Workload

PLACEHOLDER = "podkeel.dev/placeholder"
# cluster-autoscaler adds no node for a pod whose priority is below this.
AUTOSCALER_CUTOFF = -10


def is_labelled_placeholder(pod: Workload) -> bool:
    return pod.labels.get(PLACEHOLDER) == "true"


class PlaceholderPriority(PlacementRule):
    """Gives placeholders a low priority class and no grace period."""

    name: ClassVar[str] = "placeholderPriority"

    class_name: ObjectName = "podkeel-placeholder"
    match: NarrowMatch | None = Field(None, description="Placeholders that lack the label.")

    @field_validator("class_name")
    @classmethod
    def _refuse_system_classes(cls, name: str) -> str:
        if name.startswith("system-"):
            raise ValueError("a system class would let placeholders preempt real pods")
        return name

    def selects(self, pod: Workload) -> bool:
        return self.match is not None and self.match.mismatch(pod) is None

    def apply(self, draft: Draft) -> list[Outcome]:
        pod, facts, patch = draft.pod, draft.facts, draft.patch
        if not (is_labelled_placeholder(pod) or self.selects(pod)):
            return skipped("the pod is not a placeholder")
        spec = pod.spec
        if spec.priority_class_name.startswith("system-"):
            return skipped("the pod has a system priority class")

        target = facts.priority_classes.get(self.class_name)
        target_value = target.value if target else AUTOSCALER_CUTOFF
        priority = self._priority_to_keep(spec, facts, target_value)
        changes = []
        if priority is None:
            if target is None and not facts.assume_classes_exist:
                problem = f"priority class {self.class_name} does not exist"
                return [(Action.WARN, f"{problem}, so this placeholder is left unchanged")]
            priority = target_value
            changes.append(f"priority class {self.class_name}")
            patch.set_spec_field("priorityClassName", self.class_name)
            # The API server refuses values left from the old class, and refills absent ones.
            if spec.priority is not None:
                patch.remove_spec_field("priority")
            if spec.preemption_policy is not None:
                patch.remove_spec_field("preemptionPolicy")
        if spec.termination_grace_period_seconds != 0:
            changes.append("a zero grace period")
            patch.set_spec_field("terminationGracePeriodSeconds", 0)

        outcomes = skipped("the placeholder already has its priority and no grace period")
        if changes:
            outcomes = [(Action.PATCH, f"give the placeholder {' and '.join(changes)}")]
        if priority < AUTOSCALER_CUTOFF:
            problem = f"priority {priority} is below {AUTOSCALER_CUTOFF}"
            outcomes.append((Action.WARN, f"{problem}, so cluster-autoscaler adds no node for it"))
        return outcomes

    def _priority_to_keep(self, spec: Spec, facts: Facts, target_value: int) -> int | None:
        if spec.priority_class_name == self.class_name:
            return target_value if spec.priority is None else spec.priority
        current = _class_of(spec, facts)
        priority = current.value if spec.priority is None else spec.priority
        # Real pods share a default class, so even a negative one would not let them preempt.
        shares_with_real_pods = current.global_default and priority > target_value
        return priority if priority < 0 and not shares_with_real_pods else None


def _class_of(spec: Spec, facts: Facts) -> PriorityClass:
    if spec.priority_class_name:
        return facts.priority_classes.get(spec.priority_class_name, PriorityClass())
    defaults = (each for each in facts.priority_classes.values() if each.global_default)
    return min(defaults, key=lambda each: each.value, default=PriorityClass())
