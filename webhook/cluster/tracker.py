"""Keeps the rules' facts about the cluster current."""

import logging
import re
import sys
import threading
import time
from typing import Any

from webhook.cluster import paths
from webhook.cluster.client import Client, ClusterError
from webhook.cluster.mirror import Mirror, Named
from webhook.facts import Facts, PriorityClass
from webhook.nodes import Node, NodeSet
from webhook.objects import Fields, Labels, Metadata

logger = logging.getLogger(__name__)

_DISCOVERY_SECONDS = 5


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


def _shared(labels: Labels) -> Labels:
    # Thousands of objects repeat the same few keys and values.
    return {sys.intern(key): sys.intern(value) for key, value in labels.items()}


def _slim_node(node: Node) -> Node:
    return Node(Metadata(name=node.metadata.name, labels=_shared(node.metadata.labels)), node.spec)


class Tracker:
    def __init__(self, client: Client) -> None:
        self.facts = Facts(assume_classes_exist=False)
        self._client = client
        self._discovered = self._was_ready = False
        self._nodes: dict[str, Mirror[Node, Node]] = {}
        self._mirrors: list[Mirror[Any, Any]] = [
            Mirror(
                client,
                paths.NAMESPACES,
                Named,
                lambda namespace: _shared(namespace.metadata.labels),
                self._set_namespaces,
            ),
            Mirror(client, paths.PRIORITY_CLASSES, PriorityClass, lambda c: c, self._set_classes),
        ]
        threading.Thread(target=self._keep_discovering, name="discovery", daemon=True).start()

    def is_ready(self) -> bool:
        """True from the first sync on: stale facts beat refusing pods while the API is away."""
        if not self._was_ready:
            self._was_ready = self._discovered and all(m.synced.is_set() for m in self._all())
        return self._was_ready

    def is_current(self) -> bool:
        return all(mirror.is_current for mirror in self._all())

    def follow(self, topology_keys: set[str], patience: float = 0) -> None:
        """Start to track the nodes that lack each key."""
        for key in topology_keys - self._nodes.keys():
            self.facts.nodes_lacking[key] = None

            def publish(nodes: dict[str, Node], key: str = key) -> None:
                self.facts.nodes_lacking[key] = NodeSet(nodes.values())

            # The API server filters, so a cluster whose nodes all have zones sends nothing.
            lacking = {"labelSelector": f"!{key}"}
            mirror = Mirror(self._client, paths.NODES, Node, _slim_node, publish, {**lacking})
            self._nodes[key] = mirror
            mirror.synced.wait(patience)

    def forget_all_but(self, topology_keys: set[str]) -> None:
        for key in self._nodes.keys() - topology_keys:
            self._nodes.pop(key).stop()
            self.facts.nodes_lacking[key] = None

    def _all(self) -> list[Mirror[Any, Any]]:
        return [*self._mirrors, *self._nodes.values()]

    def _set_namespaces(self, namespaces: dict[str, Labels]) -> None:
        self.facts.namespaces = namespaces

    def _set_classes(self, classes: dict[str, PriorityClass]) -> None:
        # A copy, as a rule iterates over it while the mirror's thread changes the original.
        self.facts.priority_classes = dict(classes)

    def _keep_discovering(self) -> None:
        failing = False
        while True:
            try:
                discover(self._client, self.facts)
                self._discovered, failing = True, False
            except ClusterError as error:
                if not failing:
                    logger.warning("cannot read the server's version and API groups: %s", error)
                failing = True
            time.sleep(1 if failing else _DISCOVERY_SECONDS)
