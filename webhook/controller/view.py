"""All that the controller sees, kept current: policies, facts, pods and refusals."""

import dataclasses
import time

from webhook.background import Background
from webhook.cluster import paths
from webhook.cluster.client import Client
from webhook.cluster.inventory import Pod
from webhook.cluster.mirror import ByName, Mirror, named
from webhook.cluster.registration import REGISTRATIONS, Registration
from webhook.cluster.tracker import Tracker
from webhook.controller.group import Group
from webhook.controller.queue import Queue, Urgency
from webhook.controller.refusals import Refusals
from webhook.controller.replicas import Key, Replica
from webhook.controller.settings import Settings
from webhook.controller.store import PodStore
from webhook.engine.deciding import Engine
from webhook.kube.blockers import TOOLS, Blocker
from webhook.policy.loader import PolicySet
from webhook.process.reload import follow_policies
from webhook.rules.eviction_annotations import EvictionAnnotations

# Replicas are bound in bursts, and numbering a burst at once takes fewer writes.
_SETTLE_SECONDS = 0.3


def blockers_of(policies: PolicySet) -> list[Blocker]:
    """Every tool's, and the policies' own."""
    own = (*rule.blockers for rule in policies.rules(EvictionAnnotations))
    return list(dict.fromkeys([*(*tool for tool in TOOLS.values()), *own]))


class View:
    def __init__(
        self, background: Background, client: Client, settings: Settings, namespace: str
    ) -> None:
        self.queue = Queue()
        self.pods = PodStore(self._pod_changed)
        # Set when something changes that any workload could depend on.
        self.has_new_policies = self.has_new_facts = False
        self._mirrors: list[Mirror[Pod] | Mirror[Registration]] = []
        self._needs_registration = settings.webhook_configuration is not None
        self._registration: Registration | None = None
        self.tracker = Tracker(background, client, (namespace, settings.lease), self._facts_changed)
        self._engine = Engine(PolicySet([]), self.tracker.facts, namespace, settings.audit_only)
        follow_policies(background, settings.policies, self._use)
        self.refusals = Refusals(background, client, self._refused)
        self._mirrors.append(
            Mirror(background, client, paths.workload_path("Pod", None), Pod, self.pods)
        )
        if name := settings.webhook_configuration:
            store: ByName[Registration, Registration] = ByName(lambda new, _: new, self._registered)
            self._mirrors.append(
                Mirror(background, client, REGISTRATIONS, Registration, store, named(name))
            )

    def is_ready(self) -> bool:
        return self.tracker.is_ready() and all(each.has_listed for each in self._mirrors)

    def is_current(self) -> bool:
        return self.tracker.is_current() and all(each.is_current for each in self._mirrors)

    def sees_pods(self) -> bool:
        return not self._mirrors[0].task.problem

    @property
    def engine(self) -> Engine:
        registration = self._registration
        # Breaking the glass deletes the registration.
        is_off = self._needs_registration and (registration is None or registration.is_audit_only)
        return dataclasses.replace(self._engine, audit_only=True) if is_off else self._engine

    def group(self, key: Key) -> Group:
        return Group(key, self.pods.replicas(key), self.engine, time.time(), self._registration)

    def _use(self, policies: PolicySet) -> None:
        keys = frozenset(each.key for each in blockers_of(policies))
        has_new_keys = not keys <= self.pods.blocker_keys
        self.pods.blocker_keys = keys
        for mirror in self._mirrors[:1] if has_new_keys else ():
            mirror.list_again()
        self._engine = dataclasses.replace(self._engine, policies=policies)
        self.has_new_policies = True

    def _registered(self, found: dict[str, Registration]) -> None:
        self._registration = next(iter(found.values()), None)
        self.has_new_policies = True

    def _facts_changed(self) -> None:
        self.has_new_facts = True

    def _pod_changed(self, key: Key, replica: Replica) -> None:
        if replica.is_unschedulable:
            self.queue.add(key, Urgency.WAITING)
        elif self._mirrors and self._mirrors[0].is_current:
            self.queue.add(key, Urgency.FRESH, _SETTLE_SECONDS)
        else:
            self.queue.add(key, Urgency.BACKLOG)

    def _refused(self, uid: str) -> None:
        if key := self.pods.key_of(uid):
            self.queue.add(key, Urgency.WAITING)
