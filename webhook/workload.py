"""A pod, or a pod template, together with the workload that it belongs to."""

import re
from copy import copy
from enum import Enum
from itertools import islice

from msgspec.structs import replace

from webhook import labels as well_known
from webhook.objects import Fields, Json, Labels, Metadata, Object, Owner, Volume
from webhook.text import nearest

# The API group of every kind that podkeel judges.
GROUPS = {
    "Pod": "",
    "ReplicationController": "",
    "Deployment": "apps",
    "ReplicaSet": "apps",
    "StatefulSet": "apps",
    "DaemonSet": "apps",
    "Job": "batch",
    "CronJob": "batch",
    "Rollout": "argoproj.io",
}
# Stands in previews for the hash that the controller has yet to compute.
FUTURE_REVISION = "REVISION"

_REVISION_LABELS = {
    "Rollout": well_known.ROLLOUT_REVISION,
    "Deployment": well_known.DEPLOYMENT_REVISION,
}
_MAKERS = {"ReplicaSet": ("Deployment", "Rollout"), "Job": ("CronJob",)}
_SCHEDULED_JOB = re.compile(r"(.+)-[0-9]{8,}")
_MOST_SELECTOR_LABELS = 16


class UnknownNamespaceError(Exception):
    """The decision depends on namespace labels that the caller has not supplied."""


class Maker(Enum):
    """Who creates the object, and so who would be stopped by a denial."""

    USER = "user"
    CONTROLLER = "controller"
    OPERATOR = "operator"


def group_of(api_version: str) -> str:
    return api_version.rpartition("/")[0]


def api_version_of(kind: str) -> str:
    """Empty for a kind that podkeel does not judge."""
    if kind not in GROUPS:
        return ""
    return f"{GROUPS[kind]}/{'v1alpha1' if kind == 'Rollout' else 'v1'}".removeprefix("/")


def is_judged(group: str, kind: str) -> bool:
    return GROUPS.get(kind) == group


def kind_meant_by(kind: str) -> str | None:
    """The judged kind that this is, or is a typo of. Custom kinds abound, so it must be close."""
    return nearest(kind, GROUPS, cutoff=0.85)


def owner_of(metadata: Metadata) -> Owner | None:
    for owner in metadata.owner_references:
        # Only a mirror pod is owned by its node, and that claim is checked by its sender.
        if owner.controller and owner.kind != "Node":
            return owner
    # Some operators leave `controller` unset.
    for owner in metadata.owner_references:
        if "." in group_of(owner.api_version):
            return owner
    return None


def template_of(kind: str, resource: Object) -> Object | None:
    if kind == "Pod":
        return resource
    holder = resource.spec.job_template if kind == "CronJob" else resource
    return holder.spec.template if holder else None


def controller_labels(kind: str, name: str) -> Labels:
    """The labels that a controller adds to its template, as far as the rules read them."""
    if kind in _REVISION_LABELS:
        return {_REVISION_LABELS[kind]: FUTURE_REVISION}
    if kind == "StatefulSet":
        return {well_known.STATEFUL_POD_NAME: f"{name}-0"}
    if kind in ("Job", "CronJob"):
        return {well_known.JOB_NAME: name}
    return {}


class Workload:
    """`kind` and `name` are the workload's; `labels`, `annotations` and `spec` are the pod's."""

    __slots__ = (
        "_namespace_labels",
        "annotations",
        "identity",
        "is_pod",
        "kind",
        "kinds",
        "labels",
        "maker",
        "name",
        "names",
        "namespace",
        "resource",
        "revision",
        "spec",
    )

    def __init__(
        self, kind: str, resource: Object, namespace: str, namespace_labels: Labels | None
    ) -> None:
        metadata = resource.metadata
        pod = template_of(kind, resource) or Object()
        self.resource = resource
        self.namespace = namespace
        self._namespace_labels = namespace_labels
        self.is_pod = kind == "Pod"
        self.kind = kind
        self.name = metadata.name or metadata.generate_name
        self.kinds: tuple[str, ...] = (kind,)
        self.labels = pod.metadata.labels
        self.annotations = pod.metadata.annotations
        self.spec = pod.spec
        self.maker = Maker.USER
        self.revision: Labels = {}

        owner = owner_of(metadata)
        if not self.is_pod:
            self._describe_template(owner)
        elif owner:
            self._describe_owned_pod(owner)
        if key := _REVISION_LABELS.get(self.kind):
            self.revision = {key: self.labels[key]}
        elif self.kind in ("Pod", "ReplicaSet"):
            keys = _REVISION_LABELS.values()
            self.revision = {key: self.labels[key] for key in keys if key in self.labels}

        self.identity: Labels = {}
        for key in well_known.IDENTITY:
            if key in self.labels:
                self.identity[key] = self.labels[key]

        self.names: tuple[str, ...] = (self.name,)
        if self.kind == "CronJob":
            self.kinds = ("Job", "CronJob")
        elif self.kind == "Job" and (scheduled := _SCHEDULED_JOB.fullmatch(self.name)):
            self.kinds = ("Job", "CronJob")
            self.names = (self.name, scheduled[1])

    def _describe_template(self, owner: Owner | None) -> None:
        self.labels = self.labels | controller_labels(self.kind, self.name)
        if self.resource.spec.volume_claim_templates:
            self.spec = replace(self.spec, volumes=[Volume(persistent_volume_claim=Fields())])
        if owner:
            is_built_in = is_judged(group_of(owner.api_version), owner.kind)
            is_maker = is_built_in and owner.kind in _MAKERS.get(self.kind, ())
            self.maker = Maker.CONTROLLER if is_maker else Maker.OPERATOR

    def _describe_owned_pod(self, owner: Owner) -> None:
        kind, self.name = owner.kind, owner.name
        group = group_of(owner.api_version)
        if kind == "Pod" or not is_judged(group, kind):
            self.maker = Maker.OPERATOR
            # Kruise's StatefulSet and Volcano's Job must not pass for the built-in kinds.
            qualified = f"{kind}.{group or 'core'}"
            self.kind = qualified if kind in GROUPS else kind
            self.kinds = (self.kind, qualified)
            return
        self.maker = Maker.CONTROLLER
        if kind in _REVISION_LABELS and _REVISION_LABELS[kind] not in self.labels:
            kind = "ReplicaSet"
        if kind == "ReplicaSet":
            for parent, key in _REVISION_LABELS.items():
                if key in self.labels:
                    kind, self.name = parent, self.name.removesuffix(f"-{self.labels[key]}")
                    break
        self.kind, self.kinds = kind, (kind,)

    def as_pods(self) -> "Workload":
        """This workload's template, seen as what its controller will send."""
        pods = copy(self)
        pods.maker = Maker.CONTROLLER
        return pods

    @property
    def namespace_labels(self) -> Labels:
        if self._namespace_labels is None:
            raise UnknownNamespaceError(self.namespace)
        return self._namespace_labels

    @property
    def finishes(self) -> bool:
        return "Job" in self.kinds or self.spec.restart_policy not in ("Always", "")

    def lasting_labels(self) -> Labels:
        """Every label that all replicas should share, whatever their revision."""
        metadata = self.resource.metadata
        pod_name = metadata.name if self.is_pod and self.maker is not Maker.USER else ""
        return {
            key: value
            for key, value in self.labels.items()
            if not well_known.is_bookkeeping(key) and not (pod_name and value == pod_name)
        }

    def open_labels(self, pinned: set[str]) -> Labels:
        """What a selector of this pod must pin besides these keys, to be the workload's own."""
        defining = self.identity or self.lasting_labels()
        if pinned >= defining.keys():
            return {}
        return {key: value for key, value in defining.items() if key not in pinned}

    def replica_selector(self) -> Json | None:
        """Selects the replicas to spread, and as far as labels allow no other pod."""
        if self.kind == "Rollout":
            # Rollouts relabel running pods as canary or stable, under keys of the user's choice.
            labels = self.identity.copy()
        elif self.kind in ("Deployment", "Pod"):
            labels = self.identity.copy() or self.lasting_labels()
        else:
            labels = self.lasting_labels()
        if self.kind == "Rollout" or (self.is_pod and self.maker is Maker.OPERATOR):
            labels.pop("role", None)
        if len(labels) > _MOST_SELECTOR_LABELS:
            labels = dict(islice(sorted(labels.items()), _MOST_SELECTOR_LABELS))
        labels |= self.revision
        if "Job" in self.kinds and well_known.JOB_NAME in self.labels:
            labels[well_known.JOB_NAME] = self.labels[well_known.JOB_NAME]
        if not labels:
            return None
        selector: Json = {"matchLabels": labels}
        if self.kind == "StatefulSet" and well_known.STATEFUL_POD_NAME in self.labels:
            exists = {"key": well_known.STATEFUL_POD_NAME, "operator": "Exists"}
            selector["matchExpressions"] = [exists]
        return selector
