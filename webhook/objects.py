"""The fields of Kubernetes objects that podkeel reads. The decoder skips all others unparsed."""

from datetime import datetime
from typing import Any

import msgspec

Json = dict[str, Any]
Labels = dict[str, str]

ZONE = "topology.kubernetes.io/zone"
HOSTNAME = "kubernetes.io/hostname"
NAMESPACE_NAME = "kubernetes.io/metadata.name"
MIRROR_ANNOTATION = "kubernetes.io/config.mirror"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


class Fields(msgspec.Struct, rename="camel", gc=False, omit_defaults=True):
    """Decoded JSON has no cycles, so the garbage collector need not track it."""


class Requirement(Fields):
    key: str = ""
    operator: str = ""
    values: list[str] = []


class Selector(Fields):
    match_labels: Labels = {}
    match_expressions: list[Requirement] = []


class Selecting(Fields):
    """A pod affinity term or a topology spread constraint."""

    topology_key: str = ""
    label_selector: Selector | None = None
    match_label_keys: list[str] = []
    mismatch_label_keys: list[str] = []
    namespaces: list[str] = []
    namespace_selector: Selector | None = None
    when_unsatisfiable: str = ""


class NodeSelectorTerm(Fields):
    match_expressions: list[Requirement] = []
    match_fields: list[Requirement] = []


class NodeSelector(Fields):
    node_selector_terms: list[NodeSelectorTerm] | None = None


class NodeAffinity(Fields):
    required: NodeSelector | None = msgspec.field(default=None, name=REQUIRED)
    preferred: list[Fields] = msgspec.field(default=[], name=PREFERRED)


class PodTerms(Fields):
    # Plain JSON, because terms are copied into patches and must keep fields unknown to podkeel.
    required: list[Json] = msgspec.field(default=[], name=REQUIRED)
    preferred: list[Json] = msgspec.field(default=[], name=PREFERRED)


class Affinity(Fields):
    node_affinity: NodeAffinity | None = None
    pod_affinity: PodTerms | None = None
    pod_anti_affinity: PodTerms | None = None


class Toleration(Fields):
    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""


class Volume(Fields):
    persistent_volume_claim: Fields | None = None
    ephemeral: Fields | None = None


class Owner(Fields):
    api_version: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool = False


class Metadata(Fields):
    name: str = ""
    generate_name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    labels: Labels = {}
    annotations: Labels = {}
    owner_references: list[Owner] = []
    deletion_timestamp: str | None = None


class Spec(Fields):
    """A pod's spec and a workload's in one, so that a review is decoded in a single pass."""

    affinity: Affinity | None = None
    topology_spread_constraints: list[Json] = []
    node_name: str = ""
    node_selector: Labels = {}
    tolerations: list[Toleration] = []
    host_network: bool = False
    volumes: list[Volume] = []
    priority_class_name: str = ""
    priority: int | None = None
    preemption_policy: str | None = None
    termination_grace_period_seconds: int | None = None
    restart_policy: str = "Always"

    template: "Object | None" = None
    job_template: "Object | None" = None
    selector: Json = {}
    volume_claim_templates: list[Fields] = []

    @property
    def node_affinity(self) -> NodeAffinity | None:
        return self.affinity.node_affinity if self.affinity else None

    @property
    def required_node_terms(self) -> list[NodeSelectorTerm]:
        affinity = self.node_affinity
        return (
            (affinity.required.node_selector_terms or []) if affinity and affinity.required else []
        )

    @property
    def anti_affinity(self) -> PodTerms | None:
        return self.affinity.pod_anti_affinity if self.affinity else None

    @property
    def has_volume_claims(self) -> bool:
        for volume in self.volumes:
            if volume.persistent_volume_claim is not None or volume.ephemeral is not None:
                return True
        return False


class Status(Fields):
    start_time: datetime | None = None


class Object(Fields):
    metadata: Metadata = msgspec.field(default_factory=Metadata)
    spec: Spec = msgspec.field(default_factory=Spec)
    status: Status | None = None


def without_nulls(value: Any) -> Any:
    """What the API server makes of hand-written input: a null field is an absent one."""
    if isinstance(value, dict):
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [without_nulls(item) for item in value if item is not None]
    return value
