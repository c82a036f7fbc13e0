"""Keeps a collection current in memory: list, watch, and list again after any failure."""

import logging
import random
import threading
from collections.abc import Callable
from typing import Generic, Protocol, TypeVar

import msgspec

from webhook.cluster.client import Client, ClusterError, Query
from webhook.objects import Fields, Metadata

logger = logging.getLogger(__name__)

_LONGEST_PAUSE_SECONDS = 2


class _HasMetadata(Protocol):
    @property
    def metadata(self) -> Metadata: ...


class Named(Fields):
    metadata: Metadata


_Object = TypeVar("_Object", bound=_HasMetadata)
_Value = TypeVar("_Value")


class Mirror(Generic[_Object, _Value]):
    """Holds `keep(object)` by name, and hands the whole mapping to `publish` after each change."""

    def __init__(
        self,
        client: Client,
        path: str,
        object_type: type[_Object],
        keep: Callable[[_Object], _Value],
        publish: Callable[[dict[str, _Value]], None],
        query: Query | None = None,
    ) -> None:
        self._client = client
        self._path = path
        self._type = object_type
        self._keep = keep
        self._publish = publish
        self._query = query or {}
        self._metadata_only = object_type is Named
        self._values: dict[str, _Value] = {}
        self._stopped = threading.Event()
        self.synced = threading.Event()
        self.is_current = False
        threading.Thread(target=self._run, name=path, daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def _run(self) -> None:
        failures = 0
        while not self._stopped.is_set():
            try:
                version = self._list()
                while not self._stopped.is_set():
                    version = self._watch(version)
                    failures = 0
                    self._stopped.wait(0.05)
            except Exception as error:
                self.is_current = False
                if failures % 30 == 0:
                    is_bug = not isinstance(error, ClusterError)
                    logger.warning("cannot follow %s: %s", self._path, error, exc_info=is_bug)
                failures += 1
                pause = min(0.1 * failures, _LONGEST_PAUSE_SECONDS)
                self._stopped.wait(pause * random.uniform(0.5, 1))

    def _list(self) -> str:
        values, version = {}, ""
        for page in self._client.pages(
            self._path, self._type, self._query, metadata_only=self._metadata_only, attempts=1
        ):
            version = page.metadata.resource_version
            for item in page.items or ():
                values[item.metadata.name] = self._keep(item)
        self._values = values
        self._announce()
        self.is_current = True
        self.synced.set()
        return version

    def _watch(self, version: str) -> str:
        for kind, raw in self._client.watch(
            self._path, self._query, version, metadata_only=self._metadata_only
        ):
            item = msgspec.json.decode(raw, type=self._type)
            name, version = item.metadata.name, item.metadata.resource_version
            if kind == "DELETED":
                self._values.pop(name, None)
                self._announce()
            elif kind != "BOOKMARK" and self._values.get(name) != (value := self._keep(item)):
                self._values[name] = value
                self._announce()
        return version

    def _announce(self) -> None:
        if not self._stopped.is_set():
            self._publish(self._values)
