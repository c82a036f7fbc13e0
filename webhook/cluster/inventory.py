"""Reads a whole cluster page by page, for `scan` and `expire`."""

from collections.abc import Callable, Iterator

import msgspec
from msgspec.structs import replace

from webhook.cluster import lookups, paths
from webhook.cluster.client import Client, ClusterError, Query, one_ahead
from webhook.cluster.mirror import Named
from webhook.cluster.sizes import SizedSpec
from webhook.kube.nodes import Condition
from webhook.kube.objects import (
    MIRROR_ANNOTATION,
    Labels,
    Metadata,
    Object,
    Status,
)

# Called after each page with what is being read, how many so far, and the total if known.
Progress = Callable[[str, int, int | None], None]


class _PodMetadata(Metadata):
    managed_fields: msgspec.Raw = msgspec.Raw(b"[]")


class _PodStatus(Status):
    phase: str = ""
    nominated_node_name: str = ""
    conditions: list[Condition] = []


class Pod(Object):
    metadata: _PodMetadata = msgspec.field(default_factory=_PodMetadata)
    spec: SizedSpec = msgspec.field(default_factory=SizedSpec)
    status: _PodStatus = msgspec.field(default_factory=_PodStatus)

    @property
    def names_its_node(self) -> bool:
        """Whether its author set nodeName. The scheduler's binding leaves no such record."""
        return b'"f:nodeName"' in bytes(self.metadata.managed_fields)

    def as_sent(self) -> Pod:
        """As the rules must see it: before the scheduler gave it a node."""
        return self if self.names_its_node else replace(self, spec=replace(self.spec, node_name=""))

    @property
    def is_mirror(self) -> bool:
        owners = self.metadata.owner_references
        return MIRROR_ANNOTATION in self.metadata.annotations and any(
            o.kind == "Node" for o in owners
        )


class Inventory:
    def __init__(
        self, client: Client, namespace: str | None, progress: Progress | None = None
    ) -> None:
        self.client = client
        # None: all namespaces.
        self.namespace = namespace
        self._progress = progress

    def items[Item](
        self, path: str, item_type: type[Item], query: Query | None = None
    ) -> Iterator[Item]:
        done = 0
        pages = self.client.pages(path, item_type, query, metadata_only=item_type is Named)
        for page in one_ahead(pages):
            items = page.items or []
            yield from items
            done += len(items)
            if self._progress:
                rest = page.metadata.remaining_item_count if page.metadata.resume_token else 0
                self._progress(path.rpartition("/")[2], done, None if rest is None else done + rest)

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
