"""Pods as the controller keeps them: a few fields each, and what replicas share only once."""

import sys
import zlib
from functools import lru_cache

import msgspec
from msgspec.structs import replace

from webhook.cluster.inventory import Pod
from webhook.controller.writes import FIELD_MANAGER, PodName
from webhook.kube.blockers import SAFE_VOLUMES
from webhook.kube.marks import APPLIED, DELETION_COST, RELEASED, SKIP, WAITS
from webhook.kube.objects import Fields, Labels, Metadata, Object, Owner, Spec, Status, seconds_of
from webhook.kube.workload import Workload, owner_of

# Namespace, kind and name of a workload.
Key = tuple[str, str, str]

# The kinds whose pods are replicas of a service.
SERVICE_KINDS = ("Deployment", "Rollout", "ReplicaSet", "ReplicationController", "StatefulSet")

_OWN_ANNOTATIONS = (DELETION_COST, *RELEASED.values())
_COST_FIELD = f'"f:{DELETION_COST}"'.encode()


class Replica(msgspec.Struct, gc=False):
    name: str
    uid: str
    version: int
    # All that the rules read of the pod, as compressed JSON. Equal for one revision's replicas.
    template: bytes
    # Its controller, so for a Deployment its revision.
    owner: str
    node: str
    created: float
    # The labels and annotations that the controller writes.
    marks: Labels
    owns_cost: bool
    has_annotations: bool
    is_ready: bool
    is_unschedulable: bool
    # Whether the scheduler named a spread constraint among its reasons.
    is_held_by_spread: bool
    is_preempting: bool
    is_terminating: bool

    def pod_name(self, namespace: str) -> PodName:
        return PodName(namespace, self.name, self.uid)

    def decoded(self) -> Object:
        return _decode_template(_unpacked(self.template))

    def mentions(self, word: str) -> bool:
        """A quick test before decoding: False means that nothing in the pod has the word."""
        return word.encode() in _unpacked(self.template)


class _Manager(Fields):
    manager: str = ""
    fields: msgspec.Raw = msgspec.field(default=msgspec.Raw(b"{}"), name="fieldsV1")


_decode_managers = msgspec.json.Decoder(list[_Manager]).decode
_decode_template = msgspec.json.Decoder(Object).decode
# Replicas come one after another, so a few entries spare most of the work.
_packed = lru_cache(maxsize=8)(zlib.compress)
_unpacked = lru_cache(maxsize=8)(zlib.decompress)


def is_finished(pod: Pod) -> bool:
    return pod.status.phase in ("Succeeded", "Failed")


def key_of(pod: Pod, blocker_keys: frozenset[str]) -> Key | None:
    """The group that the pod belongs in; None if no duty could concern it."""
    if is_finished(pod) or pod.is_mirror:
        return None
    metadata = pod.metadata
    workload = Workload("Pod", pod, metadata.namespace, {})
    namespace = sys.intern(metadata.namespace)
    if workload.kind in SERVICE_KINDS or any(
        each in metadata.labels or RELEASED[each] in metadata.annotations for each in WAITS
    ):
        return namespace, sys.intern(workload.kind), "" if workload.is_bare else workload.name
    return (namespace, "Pod", metadata.name) if _has_key(pod, blocker_keys) else None


def replica_of(pod: Pod, blocker_keys: frozenset[str]) -> Replica:
    metadata, status = pod.metadata, pod.status
    owner = owner_of(metadata)
    marks = [(key, metadata.labels[key]) for key in WAITS if key in metadata.labels]
    marks += [(k, metadata.annotations[k]) for k in _OWN_ANNOTATIONS if k in metadata.annotations]
    conditions = {each.type: each for each in status.conditions}
    ready, scheduled = conditions.get("Ready"), conditions.get("PodScheduled")
    return Replica(
        metadata.name,
        metadata.uid,
        int(metadata.resource_version or 0),
        _template_of(pod, owner, blocker_keys),
        sys.intern(owner.name) if owner else "",
        sys.intern(pod.spec.node_name),
        seconds_of(metadata.creation_timestamp),
        _shared(tuple(marks)),
        DELETION_COST in metadata.annotations and _has_set_cost(pod),
        bool(metadata.annotations),
        ready is not None and ready.status == "True",
        not pod.spec.node_name and scheduled is not None and scheduled.reason == "Unschedulable",
        scheduled is not None and "topology spread" in scheduled.message,
        bool(status.nominated_node_name),
        metadata.deletion_timestamp is not None,
    )


@lru_cache(maxsize=1024)
def _shared(marks: tuple[tuple[str, str], ...]) -> Labels:
    return {key: sys.intern(value) for key, value in marks}


def _has_key(pod: Pod, keys: frozenset[str]) -> bool:
    return not (keys.isdisjoint(pod.metadata.annotations) and keys.isdisjoint(pod.metadata.labels))


def _has_set_cost(pod: Pod) -> bool:
    """Whether podkeel, and nobody else, set the deletion cost."""
    managers = _decode_managers(pod.metadata.managed_fields)
    return {each.manager for each in managers if _COST_FIELD in bytes(each.fields)} == {
        FIELD_MANAGER
    }


def _template_of(pod: Pod, owner: Owner | None, blocker_keys: frozenset[str]) -> bytes:
    metadata, spec = pod.metadata, pod.spec
    read = (APPLIED, SKIP, SAFE_VOLUMES)
    kept = Metadata(
        name=metadata.name if owner is None or metadata.name in metadata.labels.values() else "",
        # The API server copies each node's zone onto its pods.
        labels={
            k: v
            for k, v in metadata.labels.items()
            if k not in WAITS and not k.startswith("topology.kubernetes.io/")
        },
        annotations={
            k: v for k, v in metadata.annotations.items() if k in read or k in blocker_keys
        },
        owner_references=[owner] if owner else [],
    )
    placement = Spec(
        affinity=spec.affinity,
        topology_spread_constraints=spec.topology_spread_constraints,
        node_name=spec.node_name if spec.node_name and pod.names_its_node else "",
        node_selector=spec.node_selector,
        # Those that every pod gets only put off an eviction.
        tolerations=[
            each
            for each in spec.tolerations
            if not (each.effect == "NoExecute" and each.key.startswith("node.kubernetes.io/"))
        ],
        host_network=spec.host_network,
        volumes=[
            each for each in spec.volumes if each.is_claim or each.empty_dir or each.host_path
        ],
        scheduler_name=spec.scheduler_name,
        priority_class_name=spec.priority_class_name,
        priority=spec.priority,
        restart_policy=spec.restart_policy,
    )
    status = Status(pod.status.start_time) if _has_key(pod, blocker_keys) else None
    return _packed(msgspec.json.encode(Object(kept, placement, status)))


def is_same(first: Replica, second: Replica) -> bool:
    return replace(first, version=second.version) == second
