"""Reads the cluster once, in pages, and builds the report."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime

import msgspec

from webhook.cluster import paths
from webhook.cluster.client import ClusterError
from webhook.cluster.inventory import Inventory, Pod
from webhook.cluster.mirror import Named, named
from webhook.commands.installed import Enforcement
from webhook.commands.scan.autoscalers import Autoscalers, Program
from webhook.commands.scan.budgets import Budgets, StoredBudget
from webhook.commands.scan.fleet import Fleet
from webhook.commands.scan.judging import BudgetJudge, lacks_changes, outline
from webhook.commands.scan.outlook import Outlook, outlook_of
from webhook.commands.scan.report import NO_ZONE, SEVERITIES, Report, WorkloadReport
from webhook.commands.scan.tally import Key, Tally
from webhook.commands.survey import Survey
from webhook.engine.decision import Finding
from webhook.kube.lenient import decode_stored
from webhook.kube.marks import APPLIED, SKIP
from webhook.kube.nodes import Node
from webhook.kube.objects import NAMESPACE_NAME, Fields, Labels, Metadata, Object
from webhook.kube.workload import GROUPS, Maker, Workload, template_of
from webhook.rules.contract import Evidence
from webhook.rules.eviction_annotations import EvictionAnnotations

OTHER_NAMESPACES = "other namespaces"


class Scan:
    def __init__(self, inventory: Inventory, enforcement: Enforcement) -> None:
        self._inventory = inventory
        self.survey = Survey(inventory, enforcement, audit_unlabelled=True)
        self._sees_namespaces = False
        self._fleet = Fleet(self.survey)
        self._budgets = Budgets()
        self._budget_judge = BudgetJudge(self.survey)
        self._tallies: dict[Key, Tally] = {}
        # Thousands of workloads get the same few findings and the same outlook.
        self._shared_findings: dict[bytes, tuple[Finding, ...]] = {}
        self._shared_outlooks: dict[Outlook, Outlook] = {}
        self._last_judged: tuple[object, bool] = (None, False)
        guards = enforcement.policies.rules(EvictionAnnotations)
        self._judged_annotations = {APPLIED, SKIP}.union(*(each.keys for each in guards))
        self._pods = 0

    def run(self) -> Report:
        inventory, survey = self._inventory, self.survey
        self._choose_scope()
        with survey.optional("namespace labels", "opt-in namespaces count as unlabelled"):
            survey.facts.namespaces = inventory.namespaces()
            self._sees_namespaces = True
        with survey.optional("nodes", "zones and node sizes are unknown"):
            self._fleet.read(inventory.items(paths.NODES, Node))
        survey.read_facts()
        with survey.optional("PodDisruptionBudgets", "nodes that they hold are missing"):
            self._budgets = Budgets(self._read_budgets())
        for kind in GROUPS:
            if kind != "Pod" and (kind != "Rollout" or self._serves_rollouts()):
                with survey.optional(f"{kind}s", "they are judged by their pods alone"):
                    self._read_templates(kind)
        has_status = survey.now < survey.facts.cluster_autoscaler_until
        self._fleet.assign(Autoscalers(self._programs(), has_status, survey.facts.has_karpenter))
        for pod in inventory.unfinished_pods():
            self._count(pod)
        return self._report()

    def _choose_scope(self) -> None:
        inventory, client = self._inventory, self._inventory.client
        if inventory.namespace is None:
            with self.survey.optional(OTHER_NAMESPACES, f"only {client.namespace} was read"):
                next(client.pages(paths.workload_path("Pod", None), Fields, {"limit": 1}))
                return
            inventory.namespace = client.namespace

    def _serves_rollouts(self) -> bool:
        class Served(Fields):
            resources: list[Metadata] = []

        served = self._inventory.client.get("/apis/argoproj.io/v1alpha1", Served)
        return served is not None and any(each.name == "rollouts" for each in served.resources)

    def _programs(self) -> list[Program]:
        """The Deployments that may be cluster-autoscaler's."""
        inventory = self._inventory
        found: list[Program] = []
        known = [(key.namespace, key.name) for key in self._tallies if key.kind == "Deployment"]
        try:
            if inventory.namespace:
                listed = inventory.items(paths.workload_path("Deployment", None), Named)
                known = [(each.metadata.namespace, each.metadata.name) for each in listed]
            for namespace, name in known:
                if "autoscaler" in name:
                    path = paths.workload_path("Deployment", namespace)
                    found += inventory.items(path, Program, named(name))
        except ClusterError as error:
            if error.status != 403:
                raise
        # Any team can name a Deployment so, but not in kube-system.
        return sorted(found, key=lambda each: each.metadata.namespace != "kube-system")

    def _workload(self, kind: str, resource: Object) -> Workload:
        namespace = sys.intern(resource.metadata.namespace)
        return Workload(kind, resource, namespace, self._namespace_labels(namespace))

    def _namespace_labels(self, name: str) -> Labels:
        known = self.survey.facts.namespaces
        if name not in known:
            is_new = self._sees_namespaces
            known[name] = (
                self._inventory.labels_of_new_namespace(name) if is_new else {NAMESPACE_NAME: name}
            )
        return known[name]

    def _read_budgets(self) -> Iterator[StoredBudget]:
        path = paths.api_path("policy/v1", "poddisruptionbudgets", self._inventory.namespace)
        for raw in self._inventory.items(path, msgspec.Raw):
            if self._budget_judge.is_wanted:
                budget = self._workload(BudgetJudge.KIND, msgspec.json.decode(raw, type=Object))
                self._budget_judge.add(budget)
            yield msgspec.json.decode(raw, type=StoredBudget)

    def _read_templates(self, kind: str) -> None:
        path = paths.workload_path(kind, self._inventory.namespace)
        for raw in self._inventory.items(path, msgspec.Raw):
            # A Rollout may hold anything, or borrow its template. It is then judged by its pods.
            with suppress(msgspec.ValidationError):
                workload = self._workload(kind, decode_stored(raw, Object))
                if workload.maker is not Maker.CONTROLLER and template_of(kind, workload.resource):
                    self._tally(Key(workload.namespace, kind, workload.name), workload)

    def _tally(self, key: Key, workload: Workload) -> Tally:
        findings = tuple(self.survey.engine_for(workload).admit(workload).findings)
        outlook = outlook_of(workload, self.survey)
        is_operated = workload.maker is Maker.OPERATOR and not workload.is_pod
        if self._budget_judge.is_wanted and self._budgets.of(workload):
            self._budget_judge.add(workload)
        tally = self._tallies[key] = Tally(
            self._shared_outlooks.setdefault(outlook, outlook),
            self._shared_findings.setdefault(msgspec.json.encode(findings), findings),
            outline(workload) if is_operated else None,
        )
        return tally

    def _count(self, pod: Pod) -> None:
        self._pods += 1
        workload = self._workload("Pod", pod.as_sent())
        key = Key(workload.namespace, "CronJob", workload.names[-1])
        if len(workload.names) == 1 or key not in self._tallies:
            key = Key(workload.namespace, sys.intern(workload.kind), workload.name)
        if pod.is_mirror:
            self._tallies.setdefault(key, Tally())
        tally = self._tallies.get(key) or self._tally(key, workload)
        if not pod.is_mirror:
            tally.unchanged += self._lacks_changes(workload, tally)

        budgets = self._budgets.of(workload)
        zone = self._fleet.place(pod, workload, key, budgets, tally.outlook.may_expire)
        tally.add(pod, zone, budgets)

    def _lacks_changes(self, pod: Workload, tally: Tally) -> bool:
        # Pods come sorted by name, so replicas follow each other.
        likeness = (
            pod.resource.metadata.owner_references,
            pod.labels,
            # Others, such as the deletion cost, differ for each replica.
            [pod.annotations.get(key) for key in self._judged_annotations],
            pod.namespace,
        )
        if pod.maker is not Maker.CONTROLLER or likeness != self._last_judged[0]:
            evidence = Evidence(owner=tally.operated)
            self._last_judged = likeness, lacks_changes(self.survey, pod, evidence)
        return self._last_judged[1]

    def _report(self) -> Report:
        survey, fleet = self.survey, self._fleet
        zones = fleet.zones()
        has_one_zone = len(zones.keys() - {NO_ZONE}) == 1
        held, workloads = fleet.held_nodes(), []
        while self._tallies:
            key, tally = self._tallies.popitem()
            workloads.append(tally.report(key, survey.enforcement.step_to_enforce, has_one_zone))
        workloads.sort(key=_worst_first)
        return Report(
            datetime.fromtimestamp(survey.now, UTC),
            self._inventory.namespace,
            not survey.enforcement.is_live,
            [survey.enforcement.notice, fleet.autoscalers.notice],
            self._pods,
            dict(sorted(zones.items())),
            survey.unseen,
            list(fleet.problems()),
            sum(node.cpu or 0 for node in held),
            sum(node.memory or 0 for node in held),
            held,
            self._budget_judge.faulty(),
            workloads,
        )


def _worst_first(workload: WorkloadReport) -> tuple[int, int, str, str, str]:
    rank = SEVERITIES.index(workload.severity) if workload.severity else len(SEVERITIES)
    return rank, -workload.replicas, workload.namespace, workload.name, workload.kind
