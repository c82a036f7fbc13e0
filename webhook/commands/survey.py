"""Reads once what the webhook watches, and keeps a list of what it was not permitted to see."""

import time
from collections.abc import Generator
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from functools import cached_property

from webhook.cluster import paths
from webhook.cluster.client import ClusterError
from webhook.cluster.inventory import Inventory
from webhook.cluster.lease import Lease, alive_until
from webhook.cluster.mirror import Named
from webhook.cluster.tracker import AUTOSCALER_STATUS, autoscaler_until, discover
from webhook.commands.installed import Enforcement, Standing
from webhook.engine.deciding import Engine
from webhook.kube.facts import Facts, PriorityClass
from webhook.kube.marks import MODE
from webhook.kube.workload import Workload
from webhook.policy.loader import PolicySet

STATUS_OF_AUTOSCALER = "cluster-autoscaler's status"


class Survey:
    def __init__(self, inventory: Inventory, enforcement: Enforcement, **switches: bool) -> None:
        """`switches` are the engine's."""
        self.inventory = inventory
        self.enforcement = enforcement
        self.facts = Facts()
        self.now = time.time()
        # The consequence of each refusal, by what was refused.
        self.refused: dict[str, str] = {}
        if enforcement.standing is Standing.UNKNOWN:
            self.refused["the installed policies"] = "nothing is known to be enforced"
        self.engine = Engine(
            enforcement.policies,
            self.facts,
            enforcement.own_namespace,
            audit_only=enforcement.is_switched_off or not enforcement.is_live,
            fixed_time=self.now,
            **switches,
        )
        self._idle = replace(self.engine, policies=PolicySet([]))

    @property
    def unseen(self) -> list[str]:
        return [f"{what} (not permitted): {effect}" for what, effect in self.refused.items()]

    @cached_property
    def engine_without_waits(self) -> Engine:
        """As on a day without a controller. Read the facts first."""
        return replace(self.engine, facts=replace(self.facts, controller_until=0))

    @contextmanager
    def optional(self, what: str, consequence: str) -> Generator[None]:
        try:
            yield
        except ClusterError as error:
            if error.status != 403:
                raise
            self.refused[what] = consequence

    def read_facts(self) -> None:
        """All but namespaces and nodes."""
        client, facts = self.inventory.client, self.facts
        discover(client, facts)
        with self.optional("priority classes", "the placeholder class is assumed to exist"):
            classes = self.inventory.items(paths.PRIORITY_CLASSES, PriorityClass)
            facts.priority_classes = {each.metadata.name: each for each in classes}
            facts.assume_classes_exist = False
        with self.optional(STATUS_OF_AUTOSCALER, "it is assumed not to run"):
            path = paths.api_path("v1", "configmaps", "kube-system", AUTOSCALER_STATUS)
            if status := client.get(path, Named):
                facts.cluster_autoscaler_until = autoscaler_until(status)
        if registration := self.enforcement.registration:
            with self.optional("the controller's Lease", "it is assumed to run"):
                name = f"{registration.metadata.name}-controller"
                lease = client.get(paths.leases(self.enforcement.own_namespace, name), Lease)
                facts.controller_until = alive_until(lease, self.now) if lease else 0

    def is_left_out(self, workload: Workload) -> bool:
        """Whether the operator's selectors keep it from podkeel, even if its namespace opts in."""
        registration = self.enforcement.registration
        # The selectors also follow the installed policies, so they say nothing of other ones.
        if registration is None or not self.enforcement.is_live or registration.reaches(workload):
            return False
        opted_in = copy(workload)
        opted_in.namespace_labels = {MODE: "enforce", **workload.namespace_labels}
        return not registration.reaches(opted_in)

    def engine_for(self, workload: Workload) -> Engine:
        return self._idle if self.is_left_out(workload) else self.engine
