"""A pod, or a pod template, together with the workload that it belongs to."""

import re
from enum import Enum
from hashlib import blake2s
from itertools import islice

from msgspec import convert
from msgspec.structs import replace

from webhook.kube import labels as well_known
from webhook.kube.objects import Fields, Json, Labels, Metadata, Object, Owner, Selector, Volume
from webhook.kube.selectors import with_labels
from webhook.text import nearest

# The API group of every kind that is a pod or makes pods.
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
# The built-in kinds that copy their template into another kind.
MAKERS = {"ReplicaSet": ("Deployment", "Rollout"), "Job": ("CronJob",)}
_SCHEDULED_JOB = re.compile(r"(.+)-[0-9]{8,}")
_MOST_SELECTOR_LABELS = 16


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


def is_built_in(group: str, kind: str) -> bool:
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
        "_fingerprint",
        "_replica_selector",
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
        "namespace_labels",
        "object_kind",
        "pod",
        "resource",
        "revision",
        "spec",
    )

    def __init__(
        self, kind: str, resource: Object, namespace: str, namespace_labels: Labels
    ) -> None:
        metadata = resource.metadata
        pod = template_of(kind, resource) or Object()
        self.resource = resource
        self.namespace = namespace
        self.namespace_labels = namespace_labels
        # What was sent, and the pod or template in it.
        self.object_kind = kind
        self.pod = pod
        self._replica_selector: Json | None = None
        self._fingerprint = ""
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

        self.identity = {key: self.labels[key] for key in well_known.IDENTITY if key in self.labels}

        self.names: tuple[str, ...] = (self.name,)
        if self.kind == "CronJob":
            self.kinds = ("Job", "CronJob")
        elif self.kind == "Job" and (scheduled := _SCHEDULED_JOB.fullmatch(self.name)):
            self.kinds = ("Job", "CronJob")
            self.names = (self.name, scheduled[1])

    def _describe_template(self, owner: Owner | None) -> None:
        self.labels = self.labels | controller_labels(self.kind, self.name)
        if self.kind not in GROUPS:
            # An object that only selects pods is matched by the labels that it asks of them.
            self.labels = self.selector.match_labels if self.selector else {}
        if self.resource.spec.volume_claim_templates:
            self.spec = replace(self.spec, volumes=[Volume(persistent_volume_claim=Fields())])
        if owner:
            is_known = is_built_in(group_of(owner.api_version), owner.kind)
            is_maker = is_known and owner.kind in MAKERS.get(self.kind, ())
            self.maker = Maker.CONTROLLER if is_maker else Maker.OPERATOR

    def _describe_owned_pod(self, owner: Owner) -> None:
        kind, self.name = owner.kind, owner.name
        group = group_of(owner.api_version)
        if kind == "Pod" or not is_built_in(group, kind):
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

    @property
    def selector(self) -> Selector | None:
        """The object's own spec.selector."""
        written = self.resource.spec.selector
        return None if written is None else convert(written, Selector)

    @property
    def finishes(self) -> bool:
        # Anyone can name a Job as a pod's owner, so a pod is judged by its restart policy alone.
        is_job = not self.is_pod and "Job" in self.kinds
        return is_job or self.spec.restart_policy not in ("Always", "")

    @property
    def is_bare(self) -> bool:
        return self.is_pod and self.maker is Maker.USER

    def fingerprint(self) -> str:
        """A label value that this workload's pods share over all revisions, and no others have."""
        self._fingerprint = self._fingerprint or self._hash_name()
        return self._fingerprint

    def _hash_name(self) -> str:
        name = self.name
        if self.is_bare:
            labels = (
                pair for pair in self.labels.items() if not pair[0].startswith("podkeel.dev/")
            )
            name = repr(sorted(labels))
        text = f"{self.namespace}/{self.kind}/{name}".encode(errors="replace")
        # Running pods carry the result, so another hash would part them from their replacements.
        return blake2s(text, digest_size=6, usedforsecurity=False).hexdigest()

    def narrowed(self, term: Json, pinned: set[str]) -> Json:
        """The term or constraint, selecting only this revision. `pinned` are its pinned keys."""
        # A key that matchLabelKeys names may not be in the selector too.
        unpinned = {key: value for key, value in self.revision.items() if key not in pinned}
        if not unpinned:
            return term
        return {**term, "labelSelector": with_labels(term.get("labelSelector") or {}, unpinned)}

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
        if self._replica_selector is None:
            self._replica_selector = self._select_replicas()
        return self._replica_selector

    def _select_replicas(self) -> Json | None:
        if "Job" in self.kinds and well_known.JOB_NAME in self.labels:
            # The name is enough, and a Job's pod may lose another label for being a blocker.
            return {"matchLabels": {well_known.JOB_NAME: self.labels[well_known.JOB_NAME]}}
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
        if not labels:
            return None
        selector: Json = {"matchLabels": labels}
        if self.kind == "StatefulSet" and well_known.STATEFUL_POD_NAME in self.labels:
            exists = {"key": well_known.STATEFUL_POD_NAME, "operator": "Exists"}
            selector["matchExpressions"] = [exists]
        return selector
