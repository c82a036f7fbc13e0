"""`podkeel expire`: ends the protection of pods that have run too long. It kills nothing."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from webhook.cluster.client import MERGE_PATCH, Client, ClusterError
from webhook.cluster.inventory import Inventory, Pod
from webhook.cluster.paths import api_path, workload_path
from webhook.durations import format_duration
from webhook.engine import Engine, Lapse
from webhook.objects import Json
from webhook.workload import Workload


class Outcome(NamedTuple):
    message: str
    removed: bool = False
    failed: bool = False


def expire(inventory: Inventory, engine: Engine, dry_run: bool) -> Iterator[Outcome]:
    namespaces = inventory.namespaces()
    for pod in inventory.unfinished_pods():
        namespace = pod.metadata.namespace
        # A namespace made since the list has no old pods.
        if namespace not in namespaces or pod.is_mirror:
            continue
        lapses = engine.lapses(Workload("Pod", pod, namespace, namespaces[namespace]))
        # Where policies name the same key, an enforcing one has the last word.
        by_key = {
            each.blocker.key: each for each in sorted(lapses, key=lambda each: each.enforcing)
        }
        for lapse in by_key.values():
            yield _end_protection(inventory.client, pod, lapse, dry_run)


def _end_protection(client: Client, pod: Pod, lapse: Lapse, dry_run: bool) -> Outcome:
    metadata, key = pod.metadata, lapse.blocker.key
    name = f"{metadata.namespace}/{metadata.name}"
    what = f"{key} after {format_duration(pod.age(datetime.now(UTC)))} (policy {lapse.policy})"
    if not lapse.removable:
        return Outcome(f"{name}: cannot remove {what} without disturbing the pod; restart it")
    if dry_run or not lapse.enforcing:
        return Outcome(f"{name}: would remove {what}{'' if lapse.enforcing else ', but it audits'}")
    # The uid keeps the patch off a new pod of the same name.
    change = {"metadata": {"uid": metadata.uid, lapse.blocker.section: {key: None}}}
    try:
        client.write(
            "PATCH", workload_path("Pod", metadata.namespace, metadata.name), change, MERGE_PATCH
        )
    except ClusterError as error:
        if error.status in (0, 401):
            raise
        if error.status in (404, 409) or "metadata.uid" in str(error):
            return Outcome(f"{name}: is gone")
        return Outcome(f"{name}: could not remove {key}: {error}", failed=True)
    try:
        message = f"Removed {what}. The pod keeps running, and its node may now be scaled down."
        client.write("POST", api_path("v1", "events", metadata.namespace), _event(pod, message))
    except ClusterError as error:
        return Outcome(f"{name}: removed {what}, but left no Event: {error}", True, True)
    return Outcome(f"{name}: removed {what}", removed=True)


def _event(pod: Pod, message: str) -> Json:
    metadata, now = pod.metadata, datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    subject = {"name": metadata.name, "namespace": metadata.namespace, "uid": metadata.uid}
    return {
        "metadata": {"generateName": "podkeel-expire-"},
        "involvedObject": {"apiVersion": "v1", "kind": "Pod", **subject},
        "type": "Normal",
        "reason": "EvictionProtectionExpired",
        "message": message,
        "source": {"component": "podkeel"},
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    }
