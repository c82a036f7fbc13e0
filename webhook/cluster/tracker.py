"""Keeps the rules' facts about the cluster current."""

import re
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import Any

from webhook.background import Background
from webhook.cluster import paths
from webhook.cluster.client import Client, ClusterError
from webhook.cluster.lease import Lease, alive_until
from webhook.cluster.mirror import ByName, Mirror, Named, named
from webhook.kube.facts import Facts, PriorityClass
from webhook.kube.nodes import Host, Node, NodeSet, host_of
from webhook.kube.objects import Fields, Labels, seconds_of

_DISCOVERY_SECONDS = 5
AUTOSCALER_STATUS = "cluster-autoscaler-status"
# cluster-autoscaler rewrites its status after each scan, and leaves it behind if it is killed.
_AUTOSCALER_STATUS_SECONDS = 600


class _Version(Fields):
    git_version: str


def discover(client: Client, facts: Facts) -> None:
    """Read the facts that cannot be watched."""
    version = client.get("/version", _Version)
    minor = re.match(r"v1\.([0-9]+)", version.git_version) if version else None
    if minor is None:
        raise ClusterError(f"{client.host} does not answer as a Kubernetes API server")
    facts.minor_version = int(minor[1])
    facts.has_karpenter = client.get("/apis/karpenter.sh", Fields) is not None


def autoscaler_until(status: Named) -> float:
    """Until when this status ConfigMap shows that cluster-autoscaler runs."""
    metadata = status.metadata
    written = metadata.annotations.get("cluster-autoscaler.kubernetes.io/last-updated")
    updated = seconds_of(written or metadata.creation_timestamp)
    # As Go prints a time: 2027-01-04 09:30:00.123456789 +0000 UTC.
    if found := re.match(r"(\S+ [0-9:]+)\S* (\S+)", written or ""):
        with suppress(ValueError):
            updated = datetime.strptime(found[1] + found[2], "%Y-%m-%d %H:%M:%S%z").timestamp()
    return updated + _AUTOSCALER_STATUS_SECONDS


def _shared(namespace: Named, _: Labels | None) -> Labels:
    # Thousands of namespaces repeat the same few keys and values.
    return {sys.intern(key): sys.intern(value) for key, value in namespace.metadata.labels.items()}


class Tracker:
    def __init__(
        self,
        background: Background,
        client: Client,
        lease: tuple[str, str],
        on_change: Callable[[], object] = lambda: None,
    ) -> None:
        """`lease` is the controller's namespace and name. `on_change` hears of what scope reads."""
        facts = self.facts = Facts(assume_classes_exist=False, controller_until=0)
        self._client = client
        self._on_change = on_change
        self._autoscalers = 0
        self._has_discovered = self._was_ready = False

        def follow(path: str, kind: Any, keep: Any, publish: Any, name: str = "") -> Mirror[Any]:
            query = named(name) if name else None
            return Mirror(background, client, path, kind, ByName(keep, publish), query)

        self._needed = [
            follow(paths.NAMESPACES, Named, _shared, self._set_namespaces),
            follow(paths.PRIORITY_CLASSES, PriorityClass, lambda new, _: new, self._set_classes),
            follow(
                paths.NODES, Node, lambda new, old: host_of(new, old, time.time()), self._set_nodes
            ),
        ]
        # Without these, no pod waits for a zone.
        self._optional = [
            follow(
                paths.api_path("v1", "configmaps", "kube-system"),
                Named,
                lambda status, _: autoscaler_until(status),
                self._set_autoscaler_status,
                AUTOSCALER_STATUS,
            ),
            follow(
                paths.leases(lease[0]),
                Lease,
                lambda found, _: alive_until(found, time.time()),
                lambda found: setattr(facts, "controller_until", max(found.values(), default=0)),
                lease[1],
            ),
        ]
        background.every(_DISCOVERY_SECONDS, "read the server's version and APIs", self._discover)

    def is_ready(self) -> bool:
        """True from the first sync on: stale facts beat refusing pods while the API is away."""
        if not self._was_ready:
            self._was_ready = (
                self._has_discovered
                and all(mirror.has_listed for mirror in self._needed)
                and all(mirror.has_listed or mirror.task.problem for mirror in self._optional)
            )
        return self._was_ready

    def is_current(self) -> bool:
        return all(mirror.is_current for mirror in (*self._needed, *self._optional))

    def seen(self) -> dict[str, tuple[int, int]]:
        """For each collection: how many objects, and as of which version."""
        facts = self.facts
        sizes = {
            "namespaces": len(facts.namespaces),
            "priorityclasses": len(facts.priority_classes),
            "nodes": len(facts.nodes.hosts) if facts.nodes else 0,
        }
        versions = (int(mirror.version or 0) for mirror in self._needed)
        return {name: (sizes[name], at) for name, at in zip(sizes, versions, strict=True)}

    def _discover(self) -> None:
        discover(self._client, self.facts)
        self._has_discovered = True
        # A status that has grown stale makes no event.
        self._note_autoscalers()

    def _set_autoscaler_status(self, found: dict[str, float]) -> None:
        self.facts.cluster_autoscaler_until = max(found.values(), default=0)
        self._note_autoscalers()

    def _note_autoscalers(self) -> None:
        autoscalers = self.facts.autoscalers(time.time())
        if autoscalers != self._autoscalers:
            self._autoscalers = autoscalers
            self._on_change()

    def _set_namespaces(self, namespaces: dict[str, Labels]) -> None:
        self.facts.namespaces = namespaces
        self._on_change()

    def _set_classes(self, classes: dict[str, PriorityClass]) -> None:
        # A copy, as a rule iterates over it while the mirror's thread changes the original.
        self.facts.priority_classes = dict(classes)

    def _set_nodes(self, hosts: dict[str, Host]) -> None:
        self.facts.nodes = NodeSet(hosts.values())
        self._on_change()
