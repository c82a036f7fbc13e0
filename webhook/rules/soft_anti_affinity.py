"""softAntiAffinity: lets replicas share a node when they must. Other workloads still may not.

Reads: required anti-affinity terms, what the pod uses of its node, its priority; the nodes.
Changes: each term that selects the pod itself becomes a preferred one, and stays required against
every pod without this workload's `podkeel.dev/softened` label. Its key gets a waiting spread.
Leaves alone: terms that may guard a quorum, a disk or something on the node, and pods that are
meant to stay Pending.
"""

from typing import ClassVar, Literal

import msgspec
from pydantic import Field

from webhook.files.models import LabelKey, NonEmpty
from webhook.kube.marks import SOFTENED
from webhook.kube.nodes import ENOUGH_DOMAINS
from webhook.kube.objects import HARD, HOSTNAME, Json, Selecting, Spec
from webhook.kube.selectors import matches, pinned_keys, selects, with_labels, with_requirement
from webhook.kube.workload import Workload
from webhook.rules.contract import (
    ANTI_AFFINITY,
    CONSTRAINTS,
    Draft,
    Effect,
    Outcome,
    Outcomes,
    Spread,
    skipped,
)
from webhook.rules.replicas import ReplicaRule
from webhook.text import count

# These schedulers retry a blocked pod only when a pod that all its *own* terms select is deleted.
_VERSIONS_THAT_DO_NOT_RETRY = range(32, 36)
# Terms are copied; past this, the pod could outgrow what etcd stores.
_LARGEST_TERMS_BYTES = 32 * 1024


class SoftAntiAffinity(ReplicaRule):
    """Turns required anti-affinity between a workload's own replicas into a preference."""

    name: ClassVar[str] = "softAntiAffinity"
    changes: ClassVar[tuple[str, ...]] = (ANTI_AFFINITY, CONSTRAINTS)

    when_unsatisfiable: Literal["Wait", "ScheduleAnyway"] = Field(
        "Wait", description="Wait holds replicas to three nodes or zones until patience ends."
    )
    weight: int = Field(100, ge=1, le=100)
    terms: Literal["own", "all"] = Field(
        "own", description="all also softens isolation from other workloads."
    )
    topology_keys: NonEmpty[LabelKey] | None = None
    include_stateful_sets: bool = False
    include_volume_claims: bool = False
    include_host_network: bool = False
    include_host_access: bool = Field(
        False, description="Pods that are privileged, or share the node's files or processes."
    )

    def mutate(self, draft: Draft) -> Outcomes:
        pod = draft.workload
        anti_affinity = pod.spec.anti_affinity
        if not anti_affinity or not anti_affinity.required:
            return skipped("the pod has no required anti-affinity")
        if reason := self.reason_to_leave(draft) or self._reason_to_stay_hard(draft):
            return skipped(reason)
        if len(msgspec.json.encode(anti_affinity.required)) > _LARGEST_TERMS_BYTES:
            return (
                Outcome(Effect.WARN, "required anti-affinity terms over 32 KiB are not softened"),
            )

        required: list[Json] = []
        keys: dict[str, None] = {}
        softened = 0
        for written in anti_affinity.required:
            term = msgspec.convert(written, Selecting)
            is_own = selects(term, pod.labels) and _covers_own_namespace(term, pod)
            if why := self._reason_to_keep(draft, term, is_own):
                reason = why
                required.append(written)
                continue
            softened += 1
            if is_own:
                required += self._soften(draft, written, term)
                keys[term.topology_key] = None
            else:
                draft.patch.new_wishes.append({"weight": self.weight, "podAffinityTerm": written})
        if not softened:
            return skipped(reason or "")
        draft.patch.set_required_anti_affinity(required)
        message = f"make {count(softened, 'required anti-affinity term')} preferred"
        if keys and self.waits(draft):
            message += f", and add a waiting spread over {' and '.join(keys)}"
        elif HOSTNAME in keys and not draft.has_constraint(HOSTNAME):
            message += ", and spread over nodes with skew 1"
        return (Outcome(Effect.PATCH, message),)

    def waits(self, draft: Draft) -> bool:
        return self.when_unsatisfiable == "Wait"

    def _reason_to_stay_hard(self, draft: Draft) -> str | None:
        spec = draft.workload.spec
        if draft.workload.kind == "StatefulSet" and not self.include_stateful_sets:
            return "a StatefulSet's terms may protect a quorum; includeStatefulSets softens them"
        if not self.include_volume_claims and spec.has_volume_claims:
            return "the pod has a volume claim; includeVolumeClaims softens it"
        if spec.host_network and not self.include_host_network:
            return "the pod uses the node's ports; includeHostNetwork softens it"
        if not self.include_host_access and _reaches_into_node(spec):
            return "the term may guard something on the node; includeHostAccess softens it"
        if draft.facts.is_filler(spec):
            return "a pod of negative priority may stay Pending on purpose, to bring up a node"
        return None

    def _reason_to_keep(self, draft: Draft, term: Selecting, is_own: bool) -> str | None:
        key = term.topology_key
        if self.topology_keys and key not in self.topology_keys:
            return "the term's key is not among topologyKeys"
        if _names_softened_label(term):
            return "the term only holds against other workloads and pods that were never softened"
        if not is_own:
            return (
                None if self.terms == "all" else "the term keeps the pod away from other workloads"
            )
        if not draft.workload.labels:
            return "the pod has no label that tells its replicas from other workloads"
        if self.waits(draft):
            # Without a wait, an autoscaler would pack the replicas onto one node.
            if draft.constraints and draft.has_constraint(key, HARD):
                return f"the pod has its own hard constraint on {key}, so it could not wait"
            if draft.facts.domains(draft.workload.spec, key).may_lack:
                return f"the pod may land on a node that has no {key} label, so it could not wait"
        return None

    def _soften(self, draft: Draft, written: Json, term: Selecting) -> list[Json]:
        """Returns what stays required of a term between replicas."""
        pod, key, pinned = draft.workload, term.topology_key, pinned_keys(term)
        # Under `all`, the wish to avoid other workloads must not be lost to the revision.
        is_wide = self.terms == "all" and pod.open_labels(pinned)
        preferred = written if is_wide else pod.narrowed(written, pinned)
        draft.patch.new_wishes.append({"weight": self.weight, "podAffinityTerm": preferred})

        own = pod.fingerprint()
        draft.patch.new_labels[SOFTENED] = own
        replicas = pod.replica_selector() or {"matchLabels": {SOFTENED: own}}
        waits = self.waits(draft)
        if waits or (key == HOSTNAME and not draft.has_constraint(key)):
            draft.spreads.append(Spread(key, 1, replicas))
        if waits:
            # Counting no pod that the term did not select keeps it from being stricter.
            same = {name: value for name, value in pod.labels.items() if name in pinned}
            counted = with_labels(replicas, same)
            draft.spreads.append(Spread(key, 1, counted, HARD, _domains(draft, key), self.name))

        selector = written["labelSelector"]
        if self.terms == "own":
            return [
                {**written, "labelSelector": with_requirement(selector, SOFTENED, "NotIn", own)}
            ]
        if draft.facts.minor_version not in _VERSIONS_THAT_DO_NOT_RETRY or pod.is_bare:
            return []
        # Replicas from before podkeel block this pod anyway, and now their deletion wakes it.
        unsoftened = with_labels(selector, pod.open_labels(pinned))
        guard = with_requirement(unsoftened, SOFTENED, "DoesNotExist")
        return [{"topologyKey": key, "labelSelector": guard}]


def _domains(draft: Draft, key: str) -> int:
    if draft.facts.autoscalers(draft.now):
        return ENOUGH_DOMAINS
    return min(draft.facts.domains(draft.workload.spec, key).present, ENOUGH_DOMAINS)


def _reaches_into_node(spec: Spec) -> bool:
    paths = {volume.name for volume in spec.volumes if volume.host_path}
    for container in (*spec.containers, *spec.init_containers):
        if container.security_context and container.security_context.privileged:
            return True
        if paths and any(
            each.name in paths and not each.read_only for each in container.volume_mounts
        ):
            return True
    return spec.host_pid or spec.host_ipc


def _names_softened_label(term: Selecting) -> bool:
    selector = term.label_selector
    keys = [each.key for each in selector.match_expressions] if selector else []
    return SOFTENED in (*keys, *term.match_label_keys, *term.mismatch_label_keys)


def _covers_own_namespace(term: Selecting, pod: Workload) -> bool:
    if pod.namespace in term.namespaces:
        return True
    if term.namespace_selector is None:
        return not term.namespaces
    return matches(term.namespace_selector, pod.namespace_labels)
