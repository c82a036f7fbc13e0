"""The fields of Kubernetes objects that podkeel reads. The decoder skips all others unparsed."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import msgspec
from msgspec.structs import astuple

Json = dict[str, Any]
Labels = dict[str, str]

ZONE = "topology.kubernetes.io/zone"
HOSTNAME = "kubernetes.io/hostname"
NAMESPACE_NAME = "kubernetes.io/metadata.name"
MIRROR_ANNOTATION = "kubernetes.io/config.mirror"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
SOFT = "ScheduleAnyway"
HARD = "DoNotSchedule"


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
    max_skew: int = 1
    min_domains: int = 1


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


class EmptyDir(Fields):
    medium: str = ""


class Volume(Fields):
    name: str = ""
    persistent_volume_claim: Fields | None = None
    ephemeral: Fields | None = None
    host_path: Fields | None = None
    empty_dir: EmptyDir | None = None

    @property
    def is_claim(self) -> bool:
        return self.persistent_volume_claim is not None or self.ephemeral is not None


class Mount(Fields):
    name: str = ""
    read_only: bool = False


class SecurityContext(Fields):
    privileged: bool = False


class Sleep(Fields):
    seconds: int = 0


class Hook(Fields):
    sleep: Sleep | None = None


class Lifecycle(Fields):
    post_start: Hook | None = None
    pre_stop: Hook | None = None


class Container(Fields):
    volume_mounts: list[Mount] = []
    security_context: SecurityContext | None = None
    lifecycle: Lifecycle | None = None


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
    creation_timestamp: str | None = None
    deletion_timestamp: str | None = None


class RoleMetadata(Fields):
    """What Argo Rollouts writes onto running pods as they change roles."""

    canary_metadata: Metadata | None = None
    stable_metadata: Metadata | None = None
    active_metadata: Metadata | None = None
    preview_metadata: Metadata | None = None


class Strategy(Fields):
    canary: RoleMetadata | None = None
    blue_green: RoleMetadata | None = None


class Spec(Fields):
    """The spec of a pod, a workload and a budget in one, so that a review is decoded once."""

    affinity: Affinity | None = None
    topology_spread_constraints: list[Json] = []
    node_name: str = ""
    node_selector: Labels = {}
    tolerations: list[Toleration] = []
    host_network: bool = False
    host_pid: bool = msgspec.field(default=False, name="hostPID")
    host_ipc: bool = msgspec.field(default=False, name="hostIPC")
    volumes: list[Volume] = []
    containers: Sequence[Container] = ()
    init_containers: Sequence[Container] = ()
    scheduler_name: str = ""
    priority_class_name: str = ""
    priority: int | None = None
    preemption_policy: str | None = None
    termination_grace_period_seconds: int | None = None
    restart_policy: str = "Always"

    template: Object | None = None
    job_template: Object | None = None
    selector: Json | None = None
    volume_claim_templates: list[Fields] = []
    replicas: int | None = None
    strategy: Strategy | None = None

    min_available: int | str | None = None
    max_unavailable: int | str | None = None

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
        return any(volume.is_claim for volume in self.volumes)

    @property
    def role_metadata(self) -> list[Metadata]:
        styles = (self.strategy.canary, self.strategy.blue_green) if self.strategy else ()
        return [each for style in styles if style for each in astuple(style) if each]


class Status(Fields):
    # Text, since the API server stores years that Python's dates cannot hold.
    start_time: str | None = None


class Object(Fields):
    metadata: Metadata = msgspec.field(default_factory=Metadata)
    spec: Spec = msgspec.field(default_factory=Spec)
    status: Status | None = None


def seconds_of(timestamp: str | None) -> float:
    """Unix time; 0 for none, and for a date outside the years 1 to 9999."""
    try:
        return max(datetime.fromisoformat(timestamp or "").timestamp(), 0)
    except ValueError, OverflowError:
        return 0


def timestamp_of(seconds: float, timespec: str = "seconds") -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec=timespec).replace("+00:00", "Z")


def without_nulls(value: Any) -> Any:
    """What the API server makes of hand-written input: a null field is an absent one."""
    if isinstance(value, dict):
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [without_nulls(item) for item in value if item is not None]
    return value
