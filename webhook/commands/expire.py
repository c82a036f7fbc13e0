"""`podkeel expire`: ends the protection of pods that have run too long. It kills nothing."""

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import click

from webhook.cluster.client import Client, ClusterError
from webhook.cluster.inventory import Inventory, Pod
from webhook.cluster.lookups import topmost_owner
from webhook.cluster.registration import Registration
from webhook.commands import flags
from webhook.commands.installed import Standing, connect, find_enforcement
from webhook.commands.terminal import say
from webhook.controller import expiry
from webhook.controller.expiry import Lapse
from webhook.controller.writes import PodName, edit_pod, leave_event
from webhook.engine.deciding import Engine
from webhook.errors import PodkeelError
from webhook.kube.workload import Workload
from webhook.text import count, printable


class Outcome(NamedTuple):
    message: str
    removed: bool = False
    failed: bool = False
    would_remove: bool = False


def expire(
    inventory: Inventory, engine: Engine, registration: Registration | None, dry_run: bool
) -> Iterator[Outcome]:
    namespaces = inventory.namespaces()
    for pod in inventory.unfinished_pods():
        namespace = pod.metadata.namespace
        # A namespace made since the list has no old pods.
        if namespace not in namespaces or pod.is_mirror:
            continue
        workload = Workload("Pod", pod, namespace, namespaces[namespace])
        if registration and not registration.lets_change(workload):
            continue
        for lapse in expiry.lapses(
            engine, engine.scope(workload), partial(topmost_owner, inventory.client)
        ):
            yield _end_protection(inventory.client, pod, lapse, dry_run)


def _end_protection(client: Client, pod: Pod, lapse: Lapse, dry_run: bool) -> Outcome:
    name, what = PodName(pod.metadata.namespace, pod.metadata.name, pod.metadata.uid), lapse.what
    if lapse.obstacle:
        return Outcome(f"{name}: cannot remove {what}: {lapse.obstacle}")
    if dry_run or not lapse.enforcing:
        message = f"{name}: would remove {what}{'' if lapse.enforcing else ', but it audits'}"
        return Outcome(message, would_remove=lapse.enforcing)
    try:
        if edit_pod(client, name, [lapse.edit], has_annotations=True) is None:
            return Outcome(f"{name}: is gone or has changed")
    except ClusterError as error:
        if error.status in (0, 401):
            raise
        return Outcome(f"{name}: could not remove {lapse.blocker.key}: {error}", failed=True)
    try:
        leave_event(client, name, lapse.event)
    except ClusterError as error:
        return Outcome(f"{name}: removed {what}, but left no Event: {error}", True, True)
    return Outcome(f"{name}: removed {what}", removed=True)


@click.command("expire")
@flags.policies
@flags.cluster
@flags.audit_only
@click.option("--dry-run", is_flag=True, help="Only say what would be removed.")
def command(
    policies: Path | None,
    kubeconfig: Path | None,
    context: str | None,
    namespace: str | None,
    own_namespace: str | None,
    webhook_configuration: str | None,
    audit_only: bool,
    dry_run: bool,
) -> None:
    """Remove eviction blockers from pods that have run longer than expireAfter.

    It goes by the installed policies, unless given others. What the webhook's selectors leave out
    is never changed.
    """
    client = connect(kubeconfig, context)
    found = find_enforcement(client, policies, own_namespace, webhook_configuration)
    if found.standing is Standing.UNKNOWN and not (policies and (found.registration or dry_run)):
        right = "get podkeel's policy ConfigMap, or --policies"
        right = right if found.registration else "list mutatingwebhookconfigurations"
        raise PodkeelError(f"cannot tell what may be changed; that needs the right to {right}")
    if found.standing is Standing.NOT_INSTALLED and (webhook_configuration or not policies):
        say("no podkeel webhook is registered, so there is nothing to do; helm upgrade restores it")
        return
    if found.registration and found.registration.has_own_conditions:
        say("under webhook.matchConditions, only pods that podkeel changed can lose a blocker")
    engine = Engine(
        found.policies,
        own_namespace=found.own_namespace,
        audit_only=audit_only or found.is_switched_off,
    )
    if not expiry.has_expiry(engine):
        say("no policy sets expireAfter, so there is nothing to do")
        return
    inventory = Inventory(client, namespace)
    removed, has_failed = 0, False
    for outcome in expire(inventory, engine, found.registration, dry_run):
        click.echo(printable(outcome.message), err=outcome.failed)
        removed += outcome.removed or outcome.would_remove
        has_failed = has_failed or outcome.failed
    click.echo(f"{count(removed, 'blocker')} {'would be removed' if dry_run else 'removed'}")
    sys.exit(2 if has_failed else 0)
