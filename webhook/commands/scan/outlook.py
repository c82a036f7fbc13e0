"""Where a workload may run, and what would spread it. It promises only what podkeel will do."""

from enum import Enum

import msgspec

from webhook.commands.survey import Survey
from webhook.engine.scope import Scope
from webhook.kube.blockers import local_volumes
from webhook.kube.durations import format_duration
from webhook.kube.nodes import is_pinned
from webhook.kube.objects import HOSTNAME, ZONE
from webhook.kube.workload import Maker, Workload
from webhook.rules.contract import Draft
from webhook.rules.eviction_annotations import EvictionAnnotations
from webhook.rules.rebalance import Rebalance
from webhook.rules.zone_spread import ZoneSpread

_RESTARTABLE = ("Deployment", "StatefulSet", "DaemonSet")
_DEFAULT_SPREAD = ZoneSpread.model_validate({})


class Then(Enum):
    """The command that a piece of advice ends with."""

    NOTHING = "nothing"
    RESTART = "restart"
    EXPLAIN = "explain"


class Advice(msgspec.Struct, gc=False, frozen=True):
    words: str
    then: Then = Then.NOTHING
    # rebalance passes over pods that never got their constraint.
    needs_admitted_pods: bool = False

    def for_workload(self, namespace: str, kind: str, name: str) -> tuple[str, str]:
        """The whole fix, and the command in it."""
        target, command = f"{kind.lower()}/{name}", ""
        if self.then is Then.EXPLAIN:
            command = f"podkeel explain -n {namespace} {target}"
        elif self.then is Then.RESTART and kind in _RESTARTABLE:
            command = f"kubectl -n {namespace} rollout restart {target}"
        return f"{self.words}: {command}" if command else f"{self.words}.", command


def replacing(first: str = "") -> Advice:
    return Advice(f"{first}, then replace its pods" if first else "Replace its pods", Then.RESTART)


class Outlook(msgspec.Struct, gc=False, frozen=True):
    # Meant to keep serving: not a Job, DaemonSet or placeholder.
    is_service: bool = False
    # None where nodes could not be seen.
    usable_zones: tuple[str, ...] | None = None
    # By how much its zones may differ; None if it asks for something other than an even spread.
    skew: int | None = 1
    # Whether podkeel spreads it, or would if it enforced.
    is_spread: bool = False
    for_zones: Advice = Advice("")
    for_nodes: Advice = Advice("")
    # Whether expireAfter would reach its pods.
    may_expire: bool = False


def outlook_of(workload: Workload, survey: Survey) -> Outlook:
    engine, spec, nodes = survey.engine_for(workload), workload.spec, survey.facts.nodes
    scope = engine.scope(workload)
    draft = engine.draft(scope)
    rule = scope.rule(ZoneSpread, audited=True)
    rule = rule if rule and rule.topology_key == ZONE else None
    is_even = (rule or _DEFAULT_SPREAD).spreads(draft)
    is_spread = is_even and rule is not None
    usable = nodes.domains(spec, ZONE).ready if nodes else None

    for_zones = for_nodes = _to_spread(scope, survey) if is_spread else _left_alone(draft, is_even)
    if is_pinned(spec, ZONE) or (usable is not None and len(usable) < 2):
        for_zones = Advice(
            "It may use one zone only: add suitable nodes in others, or widen its node rules"
        )
    if nodes and len(nodes.domains(spec, HOSTNAME).ready) == 1:
        for_nodes = Advice("It may use one node only: add suitable nodes, or widen its node rules")
    is_node_bound = workload.kind == "DaemonSet" or bool(spec.node_name)
    guard = scope.rule(EvictionAnnotations)
    return Outlook(
        not (workload.finishes or is_node_bound or draft.is_placeholder),
        usable and tuple(sorted(usable)),
        (rule or _DEFAULT_SPREAD).allowed_skew(workload) if is_even else None,
        is_spread,
        for_zones,
        for_nodes,
        guard is not None and workload.maker is not Maker.OPERATOR,
    )


def _left_alone(draft: Draft, is_even: bool) -> Advice:
    if not is_even:
        return Advice("podkeel does not spread it. See why", Then.EXPLAIN)
    if draft.has_constraint(ZONE):
        return Advice("It has a spread constraint of its own, so replace its pods", Then.RESTART)
    return Advice("No policy spreads it: give it a topology spread constraint of its own")


def _to_spread(scope: Scope, survey: Survey) -> Advice:
    workload = scope.workload
    if workload.spec.has_volume_claims:
        return Advice("Its volumes keep each replica in its zone: to move one, give it a new claim")
    if scope.rule(ZoneSpread) is None:
        return replacing(survey.enforcement.step_to_enforce)
    if (
        workload.kind not in ("Deployment", "Rollout")
        or workload.spec.host_network
        or local_volumes(workload)
    ):
        # rebalance would not move it.
        return replacing()
    rebalance = scope.rule(Rebalance)
    if rebalance is None:
        words = "Add the rule rebalance, so that the controller moves replicas, or replace its pods"
        if not survey.facts.autoscalers(survey.now):
            words = f"First see that each zone has room and enough nodes for it. {words}"
        return Advice(words, Then.RESTART, True)
    if survey.now > survey.facts.controller_until:
        return Advice("Start podkeel's controller, or replace its pods", Then.RESTART, True)
    after = format_duration(rebalance.after)
    return Advice(
        f"rebalance moves what it safely can after {after}. See what holds it up",
        Then.EXPLAIN,
        True,
    )
