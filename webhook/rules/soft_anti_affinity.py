"""Lets replicas share a node when they must, while isolation from other workloads stays hard."""

from typing import ClassVar, Literal

import msgspec
from pydantic import Field

from webhook.decision import Action
from webhook.objects import HOSTNAME, NAMESPACE_NAME, Json, Labels, Selecting
from webhook.rules.base import Draft, Outcome, ReplicaRule, skipped
from webhook.schema import LabelKey, NonEmpty
from webhook.selectors import matches, pinned_keys, selects, with_labels, with_requirement
from webhook.text import count
from webhook.workload import Maker, Workload

SOFTENED = "podkeel.dev/softened"

# These schedulers retry a blocked pod only when a pod that its *own* terms select is deleted.
_VERSIONS_THAT_DO_NOT_RETRY = range(32, 36)
# Terms are copied several times over; past this, the pod could outgrow what etcd stores.
_LARGEST_TERMS_BYTES = 32 * 1024


class _Softened(msgspec.Struct, gc=False):
    preferred: Json
    still_required: list[Json]
    # The selector of the workload's own pods, if the term kept them apart.
    replicas: Json | None


class SoftAntiAffinity(ReplicaRule):
    """Turns required anti-affinity between a workload's own replicas into a preference."""

    name: ClassVar[str] = "softAntiAffinity"

    weight: int = Field(100, ge=1, le=100)
    terms: Literal["own", "all"] = Field(
        "own", description="all also softens isolation from other workloads."
    )
    topology_keys: NonEmpty[LabelKey] | None = None
    include_stateful_sets: bool = False
    include_volume_claims: bool = False
    include_host_network: bool = False

    def apply(self, draft: Draft) -> list[Outcome]:
        pod = draft.pod
        anti_affinity = pod.spec.anti_affinity
        if not anti_affinity or not anti_affinity.required:
            return skipped("the pod has no required anti-affinity")
        if reason := self.reason_to_leave(draft) or self._reason_to_stay_hard(pod):
            return skipped(reason)
        if len(msgspec.json.encode(anti_affinity.required)) > _LARGEST_TERMS_BYTES:
            return [(Action.WARN, "required anti-affinity terms over 32 KiB are not softened")]

        needs_guard = draft.facts.minor_version in _VERSIONS_THAT_DO_NOT_RETRY and not (
            pod.is_pod and pod.maker is Maker.USER
        )
        required: list[Json] = []
        preferred: list[Json] = []
        reason, guarded, separates_nodes = "", False, False
        for written in anti_affinity.required:
            term = msgspec.convert(written, Selecting)
            softened = self._soften(written, term, pod)
            if isinstance(softened, str):
                reason = softened
                required.append(written)
                continue
            preferred.append({"weight": self.weight, "podAffinityTerm": softened.preferred})
            required += softened.still_required
            if softened.replicas is not None:
                separates_nodes |= term.topology_key == HOSTNAME
                if needs_guard:
                    guarded = True
                    required.append(_guard(written, softened.replicas))
        if not preferred:
            return skipped(reason)

        draft.patch.set_required_anti_affinity(required)
        draft.patch.add_preferred_anti_affinity(preferred)
        if guarded:
            draft.patch.set_label(SOFTENED, "true")
        message = f"make {count(len(preferred), 'required anti-affinity term')} preferred"
        if separates_nodes and draft.spread_over_nodes(1):
            message += ", and spread over nodes with skew 1"
        return [(Action.PATCH, message)]

    def _reason_to_stay_hard(self, pod: Workload) -> str | None:
        if pod.kind == "StatefulSet" and not self.include_stateful_sets:
            return "a StatefulSet's terms may protect a quorum; includeStatefulSets softens them"
        if pod.spec.has_volume_claims and not self.include_volume_claims:
            return "the pod has a volume claim; includeVolumeClaims softens it"
        if pod.spec.host_network and not self.include_host_network:
            return "the pod uses the node's ports; includeHostNetwork softens it"
        return None

    def _soften(self, written: Json, term: Selecting, pod: Workload) -> _Softened | str:
        """What the term becomes, or the reason why it stays."""
        if self.topology_keys and term.topology_key not in self.topology_keys:
            return "the term's key is not among topologyKeys"
        if _names_softened_label(term):
            return "the term only holds against pods that were never softened"
        moves_all = self.terms == "all"
        if not (selects(term, pod.labels) and _covers_own_namespace(term, pod)):
            if moves_all:
                return _Softened(written, [], None)
            return "the term keeps the pod away from other workloads"

        selector = written["labelSelector"]
        pinned = pinned_keys(term)
        open_labels = pod.open_labels(pinned)
        if moves_all and open_labels:
            return _Softened(written, [], with_labels(selector, open_labels))
        if not (pod.identity if open_labels else pod.labels):
            return "the term also selects other workloads, and no identity label tells them apart"
        preferred = written
        if not pod.revision.keys() <= pinned:
            preferred = {**written, "labelSelector": with_labels(selector, pod.revision)}
        if moves_all:
            return _Softened(preferred, [], selector)
        others = _other_workloads(written, open_labels) if open_labels else []
        if term.namespaces or term.namespace_selector:
            others += _other_namespaces(written, term, pod)
        return _Softened(preferred, others, selector)


def _names_softened_label(term: Selecting) -> bool:
    for requirement in term.label_selector.match_expressions if term.label_selector else ():
        if requirement.key == SOFTENED:
            return True
    return SOFTENED in term.match_label_keys or SOFTENED in term.mismatch_label_keys


def _covers_own_namespace(term: Selecting, pod: Workload) -> bool:
    if pod.namespace in term.namespaces:
        return True
    if term.namespace_selector is None:
        return not term.namespaces
    return matches(term.namespace_selector, pod.namespace_labels)


def _other_workloads(written: Json, open_labels: Labels) -> list[Json]:
    # Terms are ANDed inside and ORed between, so "differs in any label" takes one copy per label.
    selector = written["labelSelector"]
    return [
        {**written, "labelSelector": with_requirement(selector, key, "NotIn", value)}
        for key, value in open_labels.items()
    ]


def _other_namespaces(written: Json, term: Selecting, pod: Workload) -> list[Json]:
    """Pods with the same labels in another namespace are another workload."""
    elsewhere: Json = {}
    if names := [name for name in term.namespaces if name != pod.namespace]:
        elsewhere["namespaces"] = names
    if term.namespace_selector is not None:
        elsewhere["namespaceSelector"] = with_requirement(
            written["namespaceSelector"], NAMESPACE_NAME, "NotIn", pod.namespace
        )
    return [_in_own_namespace(written) | elsewhere] if elsewhere else []


def _in_own_namespace(written: Json) -> Json:
    return {k: v for k, v in written.items() if k not in ("namespaces", "namespaceSelector")}


def _guard(written: Json, replicas: Json) -> Json:
    """Stays required against unsoftened replicas, so that their deletion wakes this pod."""
    guard = _in_own_namespace(written)
    guard["labelSelector"] = with_requirement(replicas, SOFTENED, "DoesNotExist")
    return guard
