"""Reads a whole cluster page by page, for `scan` and `expire`."""

from collections.abc import Callable, Iterator
from datetime import datetime
from typing import TypeVar

import msgspec
from kubernetes.utils import parse_quantity

from webhook.cluster import lookups, paths
from webhook.cluster.client import Client, ClusterError, Query
from webhook.cluster.mirror import Named
from webhook.nodes import Node
from webhook.objects import (
    MIRROR_ANNOTATION,
    Fields,
    Labels,
    Metadata,
    Object,
    Selector,
    Spec,
    Status,
)

_Item = TypeVar("_Item")
# Called after each page with what is being read, how many so far, and the total if known.
Progress = Callable[[str, int, int | None], None]


class _Resources(Fields):
    requests: Labels = {}


class _Container(Fields):
    resources: _Resources = msgspec.field(default_factory=_Resources)


class Condition(Fields):
    type: str = ""
    status: str = ""
    message: str = ""


class _PodMetadata(Metadata):
    managed_fields: msgspec.Raw = msgspec.Raw(b"[]")


class _PodSpec(Spec):
    containers: msgspec.Raw = msgspec.Raw(b"[]")


class _PodStatus(Status):
    phase: str = ""
    conditions: list[Condition] = []


class Pod(Object):
    metadata: _PodMetadata = msgspec.field(default_factory=_PodMetadata)
    spec: _PodSpec = msgspec.field(default_factory=_PodSpec)
    status: _PodStatus = msgspec.field(default_factory=_PodStatus)

    @property
    def names_its_node(self) -> bool:
        """Whether its author set nodeName. The scheduler's binding leaves no such record."""
        return b'"f:nodeName"' in bytes(self.metadata.managed_fields)

    @property
    def is_mirror(self) -> bool:
        owners = self.metadata.owner_references
        return MIRROR_ANNOTATION in self.metadata.annotations and any(
            o.kind == "Node" for o in owners
        )

    def age(self, now: datetime) -> float:
        return (now - self.status.start_time).total_seconds() if self.status.start_time else 0

    def requested(self, resource: str) -> float:
        containers = msgspec.json.decode(self.spec.containers, type=list[_Container])
        return sum(amount(each.resources.requests, resource) for each in containers)


class _NodeStatus(Fields):
    allocatable: Labels = {}


class SizedNode(Node):
    status: _NodeStatus = msgspec.field(default_factory=_NodeStatus)


class _BudgetSpec(Fields):
    selector: Selector | None = None


class _BudgetStatus(Fields):
    disruptions_allowed: int = 0


class Budget(Fields):
    metadata: Metadata
    spec: _BudgetSpec
    status: _BudgetStatus = msgspec.field(default_factory=_BudgetStatus)


def amount(quantities: Labels, resource: str) -> float:
    return float(parse_quantity(quantities.get(resource, "0")))


class Inventory:
    def __init__(self, client: Client, namespace: str | None, progress: Progress) -> None:
        self.client = client
        # None: all namespaces.
        self.namespace = namespace
        self._progress = progress

    def items(
        self, path: str, item_type: type[_Item], query: Query | None = None
    ) -> Iterator[_Item]:
        done = 0
        for page in self.client.pages(path, item_type, query, metadata_only=item_type is Named):
            items = page.items or []
            yield from items
            done += len(items)
            remaining = page.metadata.remaining_item_count
            total = (
                None
                if remaining is None and page.metadata.resume_token
                else done + (remaining or 0)
            )
            self._progress(path.rpartition("/")[2], done, total)

    def unfinished_pods(self) -> Iterator[Pod]:
        # Filtered here, since with a field selector the API server no longer tells the total.
        for pod in self.items(paths.workload_path("Pod", self.namespace), Pod):
            if (
                pod.status.phase not in ("Succeeded", "Failed")
                and not pod.metadata.deletion_timestamp
            ):
                yield pod

    def namespaces(self) -> dict[str, Labels]:
        if self.namespace:
            found = self.client.get(paths.api_path("v1", "namespaces", name=self.namespace), Named)
            if found is None:
                raise ClusterError(f"namespace {self.namespace} does not exist", 404)
            return {self.namespace: found.metadata.labels}
        return {
            each.metadata.name: each.metadata.labels for each in self.items(paths.NAMESPACES, Named)
        }

    def labels_of_new_namespace(self, name: str) -> Labels:
        return lookups.namespace_labels(self.client, name)
