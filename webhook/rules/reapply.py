"""Lets a bare Pod's manifest be applied again after podkeel changed its immutable fields.

The update gets the stored values back. A term or constraint that the stored pod never had is a
real edit, and is left for the API server to refuse.
"""

from typing import Any

import msgspec

from webhook.decision import Action
from webhook.objects import Json, Object, Selecting, Spec
from webhook.patch import APPLIED, PodPatch
from webhook.rules.base import Outcome
from webhook.rules.placeholder_priority import PlaceholderPriority
from webhook.rules.soft_anti_affinity import SoftAntiAffinity
from webhook.rules.zone_spread import ZoneSpread
from webhook.selectors import with_labels
from webhook.workload import Workload

_RESTORED: Outcome = (Action.PATCH, "keep the stored values of fields that cannot be updated")
# Comparing terms is quadratic, and no softened pod has more.
_MOST_TERMS = 256


def restore(pod: Workload, stored: Object, patch: PodPatch) -> dict[str, Outcome]:
    """Edit the patch; the result says which rules' changes were put back."""
    applied = stored.metadata.annotations.get(APPLIED, "").split(",")
    new, old, restored = pod.spec, stored.spec, {}
    if SoftAntiAffinity.name in applied and _restore_anti_affinity(pod, old, patch):
        restored[SoftAntiAffinity.name] = _RESTORED
    for rule in (ZoneSpread.name, SoftAntiAffinity.name):
        if rule in applied and _restore_constraints(pod, old, patch):
            restored[rule] = _RESTORED
            break
    if PlaceholderPriority.name in applied and _restore_priority(new, old, patch):
        restored[PlaceholderPriority.name] = _RESTORED
    return restored


def _all_among(items: list[Json], stored: list[Any], pod: Workload) -> bool:
    return len(items) <= _MOST_TERMS and all(
        item in stored or _narrowed(item, pod) in stored for item in items
    )


def _narrowed(item: Json, pod: Workload) -> Json:
    selector = msgspec.convert(item, Selecting).label_selector
    return {**item, "labelSelector": with_labels(msgspec.to_builtins(selector) or {}, pod.revision)}


def _restore_anti_affinity(pod: Workload, old: Spec, patch: PodPatch) -> bool:
    sent, stored = pod.spec.anti_affinity, old.anti_affinity
    if sent is None or stored is None or sent == stored:
        return False
    softened: list[Json | None] = [entry.get("podAffinityTerm") for entry in stored.preferred]
    if not (
        _all_among(sent.required, stored.required + softened, pod)
        and _all_among(sent.preferred, stored.preferred, pod)
    ):
        return False
    if sent.required != stored.required:
        patch.set_required_anti_affinity(stored.required)
    if sent.preferred != stored.preferred:
        patch.set_preferred_anti_affinity(stored.preferred)
    return True


def _restore_constraints(pod: Workload, old: Spec, patch: PodPatch) -> bool:
    sent, stored = pod.spec.topology_spread_constraints, old.topology_spread_constraints
    if sent == stored or not _all_among(sent, stored, pod):
        return False
    patch.set_spec_field("topologySpreadConstraints", stored)
    return True


def _restore_priority(new: Spec, old: Spec, patch: PodPatch) -> bool:
    fields = {
        "priorityClassName": (new.priority_class_name, old.priority_class_name),
        "priority": (new.priority, old.priority),
        "preemptionPolicy": (new.preemption_policy, old.preemption_policy),
        "terminationGracePeriodSeconds": (
            new.termination_grace_period_seconds,
            old.termination_grace_period_seconds,
        ),
    }
    changed = {name: kept for name, (sent, kept) in fields.items() if kept not in (sent, None)}
    for name, kept in changed.items():
        patch.set_spec_field(name, kept)
    return bool(changed)
