"""One workload's pods at one moment, with the policies that apply to them. No I/O."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from webhook.cluster.registration import Registration
from webhook.controller.replicas import Key, Replica
from webhook.engine.deciding import Engine
from webhook.engine.scope import Scope
from webhook.kube.nodes import NodeSet
from webhook.kube.workload import Workload
from webhook.rules.contract import Draft
from webhook.rules.zone_spread import ZoneSpread


class Group:
    def __init__(
        self,
        key: Key,
        replicas: list[Replica],
        engine: Engine,
        now: float,
        registration: Registration | None = None,
    ) -> None:
        """A registration narrows the policies to what its selectors reach."""
        self.key = key
        self.namespace, self.kind, self.name = key
        self.engine = engine
        self.now = now
        self.nodes = engine.facts.nodes or NodeSet()
        self.replicas = replicas
        # The scheduler and the ReplicaSet both pass over pods that are on their way out.
        self.running = [each for each in replicas if each.node and not each.is_terminating]
        self.pending = [each for each in replicas if not (each.node or each.is_terminating)]
        self._registration = registration
        self._pods: dict[bytes, Workload] = {}
        self._scopes: dict[bytes, Scope] = {}

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}"

    def pod(self, replica: Replica) -> Workload:
        if replica.template not in self._pods:
            labels = self.engine.facts.namespaces.get(self.namespace, {})
            self._pods[replica.template] = Workload(
                "Pod", replica.decoded(), self.namespace, labels
            )
        return self._pods[replica.template]

    def scope(self, replica: Replica) -> Scope:
        if replica.template not in self._scopes:
            pod, registration = self.pod(replica), self._registration
            # Unknown labels could make an excluded namespace look included.
            is_reached = self.namespace in self.engine.facts.namespaces and (
                registration is None or registration.lets_change(pod)
            )
            scope = self.engine.scope(pod) if is_reached else Scope(pod, self.now)
            self._scopes[replica.template] = scope
        return self._scopes[replica.template]

    def draft(self, replica: Replica) -> Draft:
        return self.engine.draft(self.scope(replica))

    def zone_spread(self, replica: Replica, *, audited: bool = False) -> ZoneSpread | None:
        """The rule, if it wants this pod's workload even."""
        rule = self.scope(replica).rule(ZoneSpread, audited=audited)
        return rule if rule and rule.spreads(self.draft(replica)) else None

    def revisions(self) -> list[list[Replica]]:
        """The running pods of each ReplicaSet."""
        by_owner = defaultdict(list)
        for replica in self.running:
            by_owner[replica.owner].append(replica)
        return list(by_owner.values())

    def per_domain(self, replicas: Iterable[Replica], key: str) -> Counter[str | None]:
        """None stands for nodes without the key."""
        return Counter(self.nodes.domain_of(each.node, key) for each in replicas)


def newest(replicas: Iterable[Replica]) -> Replica:
    """It shows best what the workload's next pod would be."""
    return max(replicas, key=lambda each: (each.created, each.name))
