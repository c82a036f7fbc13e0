"""Keeps a collection current in memory: list, watch, and list again after any failure."""

from collections.abc import Callable, Iterator
from typing import Protocol

from webhook.background import Background
from webhook.cluster.client import Client, ClusterError, Query, decode_item, one_ahead
from webhook.kube.objects import Fields, Metadata


class _HasMetadata(Protocol):
    @property
    def metadata(self) -> Metadata: ...


class Named(Fields):
    metadata: Metadata


class Store[Seen](Protocol):
    def replace(self, items: Iterator[Seen]) -> None:
        """Take a whole list. If the iterator raises, the list was not whole."""

    def put(self, item: Seen) -> None: ...

    def remove(self, item: Seen) -> None: ...


class ByName[Item: _HasMetadata, Value]:
    """Holds `keep(object, its last value)`, and hands them all to `publish` after each change."""

    def __init__(
        self,
        keep: Callable[[Item, Value | None], Value],
        publish: Callable[[dict[str, Value]], object],
    ) -> None:
        self._keep = keep
        self._publish = publish
        self._values: dict[str, Value] = {}

    def replace(self, items: Iterator[Item]) -> None:
        self._values = {item.metadata.name: self._value_of(item) for item in items}
        self._publish(self._values)

    def put(self, item: Item) -> None:
        name, value = item.metadata.name, self._value_of(item)
        if name not in self._values or self._values[name] != value:
            self._values[name] = value
            self._publish(self._values)

    def remove(self, item: Item) -> None:
        self._values.pop(item.metadata.name, None)
        self._publish(self._values)

    def _value_of(self, item: Item) -> Value:
        return self._keep(item, self._values.get(item.metadata.name))


def named(name: str) -> Query:
    return {"fieldSelector": f"metadata.name={name}"}


class Mirror[Item: _HasMetadata]:
    def __init__(
        self,
        background: Background,
        client: Client,
        path: str,
        object_type: type[Item],
        store: Store[Item],
        query: Query | None = None,
    ) -> None:
        self._client = client
        self._path = path
        self._type = object_type
        self._store = store
        self._query = query or {}
        self._metadata_only = object_type is Named
        # Of the last change that the store has taken.
        self.version = ""
        self._must_list = True
        # The first stays true once set; the second is false while the watch is down.
        self.has_listed = self.is_current = False
        self.task = background.repeat(f"follow {path}", self._step)

    def list_again(self) -> None:
        """At the next event, or when the watch ends."""
        self._must_list = True

    def _step(self) -> float:
        try:
            if self._must_list:
                self._must_list = False
                versions: list[str] = []
                self._store.replace(self._list(versions))
                # If a page token expired, later pages are newer, and the watch must cover the gap.
                self.version = versions[0]
                self.has_listed = self.is_current = True
                return 0
            self._watch()
        except Exception as error:
            self._must_list, self.is_current = True, False
            # An expired version is routine.
            if not (isinstance(error, ClusterError) and error.status == 410):
                raise
        return 0.05

    def _list(self, versions: list[str]) -> Iterator[Item]:
        pages = self._client.pages(
            self._path, self._type, self._query, metadata_only=self._metadata_only
        )
        for page in one_ahead(pages):
            versions.append(page.metadata.resource_version)
            yield from page.items or ()

    def _watch(self) -> None:
        for kind, raw in self._client.watch(
            self._path, self._query, self.version, metadata_only=self._metadata_only
        ):
            item = decode_item(raw, self._type, self._path)
            if item is None:
                # Its last readable state may be in the store, and only a list takes it out.
                self.list_again()
                return
            if kind == "DELETED":
                self._store.remove(item)
            elif kind != "BOOKMARK":
                self._store.put(item)
            self.version = item.metadata.resource_version
            if self._must_list or self.task.is_stopped:
                return
