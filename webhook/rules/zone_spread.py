"""zoneSpread: spreads each revision of a workload evenly over zones, wherever that does no harm.

Reads: the pod's labels, node rules, preferences, priority and own constraints; the nodes; whether
an autoscaler and the controller run.
Changes: adds constraints and the zone wait label; narrows the author's soft constraint to one
revision; adds a preferred term where a soft constraint is taken or too weak.
Leaves alone: pods that are pinned to a zone, prefer somewhere, or may land on a node without one.
"""

import math
from typing import Annotated, Any, ClassVar, Literal, Self

import msgspec
from pydantic import (
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from webhook.files.models import Count, LabelKey, field_error
from webhook.kube.marks import APPLIED
from webhook.kube.nodes import ENOUGH_DOMAINS, Domains, is_pinned, named_domains
from webhook.kube.objects import HARD, HOSTNAME, SOFT, ZONE, Json, Selecting, Spec
from webhook.kube.selectors import pinned_keys, selects, with_labels
from webhook.kube.workload import Workload
from webhook.rules import spreading
from webhook.rules.contract import (
    ANTI_AFFINITY,
    CONSTRAINTS,
    Draft,
    Effect,
    Outcome,
    Outcomes,
    Spread,
    skipped,
)
from webhook.rules.replicas import ReplicaRule

NODE_WITHOUT_ZONE = "node-without-zone"


def _one_message(given: Any, handler: ValidatorFunctionWrapHandler) -> Any:
    try:
        return handler(given)
    except ValidationError:
        raise ValueError("must be auto, none or a number from 1") from None


class _Wish(msgspec.Struct):
    pod_affinity_term: Selecting = msgspec.field(default_factory=Selecting, name="podAffinityTerm")


class ZoneSpread(ReplicaRule):
    """Adds a zone spread constraint, or makes the author's hold through rollouts."""

    name: ClassVar[str] = "zoneSpread"
    changes: ClassVar[tuple[str, ...]] = (CONSTRAINTS, ANTI_AFFINITY)

    max_skew: Count = 1
    topology_key: LabelKey = ZONE
    when_unsatisfiable: Literal["Auto", "Wait", "ScheduleAnyway", "DoNotSchedule"] = Field(
        "Auto", description="Auto is Wait where an autoscaler runs, and ScheduleAnyway elsewhere."
    )
    min_domains: Count | None = Field(None, description="Also opens zones that have no node yet.")
    node_skew: Annotated[Literal["auto", "none"] | Count, WrapValidator(_one_message)] = Field(
        "auto", description="Skew of the soft hostname constraint; auto is 3, or 5 on Karpenter."
    )
    per_revision: bool = Field(True, description="Make authors' constraints count by revision.")
    include_preferred_node_affinity: bool = False
    scale_down_order: bool = Field(True, description="Make scale-downs end even.")

    @model_validator(mode="after")
    def _check_min_domains(self) -> Self:
        if self.min_domains and self.when_unsatisfiable == SOFT:
            raise field_error(("minDomains",), f"needs whenUnsatisfiable: Auto, Wait or {HARD}")
        return self

    def mutate(self, draft: Draft) -> Outcomes:
        if reason := self.reason_to_leave(draft):
            return skipped(reason)
        key, pod = self.topology_key, draft.workload
        zones = draft.facts.domains(pod.spec, key)
        if draft.constraints and draft.has_constraint(key):
            return self._follow_author(draft, zones)
        if obstacle := self._obstacle(pod, zones):
            return obstacle
        selector = pod.replica_selector() or {}
        hard = self._hard(draft, zones, self.max_skew)
        node_skew = self._node_skew(draft)
        is_weaker = not draft.constraints and (node_skew or math.inf) > spreading.BUILT_IN_NODE_SKEW
        if is_weaker and hard is None and zones.present == 1 and key != HOSTNAME:
            return skipped(f"its nodes share one {key}, so the scheduler's own spread does better")

        if hard is None or hard.waits_for:
            draft.spreads.append(Spread(key, self.max_skew, selector))
        if hard:
            draft.spreads.append(hard)
        message = f"add a {_firmness(hard)} spread over {key}"
        if not draft.constraints and key != HOSTNAME:
            draft.spreads.append(Spread(HOSTNAME, node_skew, selector))
            message += " and a soft one over nodes" if node_skew else ""
        if zones.are_small_and_unequal and self._may_back_with_a_term(draft, zones):
            # The scheduler adds up the constraints' scores, so an empty node in a large zone can
            # beat the emptier zone. A lone term scores in full, whatever its weight.
            spreading.keep_apart(draft, key, selector, weight=1)
            message += ", and prefer the emptiest zone, as the zones differ in size"
        return (Outcome(Effect.PATCH, message),)

    def spreads(self, draft: Draft) -> bool:
        """Whether this rule wants the workload even, by its constraint or by the author's."""
        pod = draft.workload
        is_changed = self.name in pod.annotations.get(APPLIED, "")
        if not (self.per_revision or is_changed) and draft.has_constraint(self.topology_key):
            return False
        zones = draft.facts.domains(pod.spec, self.topology_key)
        return not (self.reason_to_leave(draft) or self._obstacle(pod, zones))

    def own_skews(self, pod: Workload) -> list[int]:
        """Of the pod's constraints that spread it over this rule's key."""
        written = (msgspec.convert(c, Selecting) for c in pod.spec.topology_spread_constraints)
        key = self.topology_key
        return [c.max_skew for c in written if c.topology_key == key and counts_own_pods(c, pod)]

    def allowed_skew(self, pod: Workload) -> int:
        """An author may ask for less evenness than the policy."""
        return max(self.max_skew, min(self.own_skews(pod), default=1))

    def waits(self, draft: Draft) -> bool:
        when = self.when_unsatisfiable
        return when == "Wait" or (when == "Auto" and draft.facts.autoscalers(draft.now) > 0)

    def wanted_domains(self, spec: Spec, zones: Domains) -> int:
        """Over how many zones the workload should run."""
        ready = len(zones.ready)
        if not self.min_domains:
            return min(ready, ENOUGH_DOMAINS)
        named = named_domains(spec, self.topology_key)
        wanted = min(self.min_domains, len(named)) if named else self.min_domains
        return max(wanted - len(zones.down), min(wanted, ready))

    def _node_skew(self, draft: Draft) -> int | None:
        if self.node_skew == "auto":
            return spreading.node_skew(draft.facts)
        return None if self.node_skew == "none" else self.node_skew

    def _may_back_with_a_term(self, draft: Draft, zones: Domains) -> bool:
        """Only on a fixed cluster, and only where the term could outvote nobody's wish."""
        pod = draft.workload
        affinity, nodes = pod.spec.affinity, pod.spec.node_affinity
        has_terms = affinity and (affinity.pod_affinity or affinity.pod_anti_affinity)
        return (
            (self.when_unsatisfiable, self.max_skew, self.node_skew) == ("Auto", 1, "auto")
            and not (self.waits(draft) or draft.constraints or pod.is_bare)
            and not (has_terms or (nodes and nodes.preferred) or zones.has_avoided)
        )

    def _obstacle(self, pod: Workload, zones: Domains) -> Outcomes:
        """Why the pod must not be pushed over zones; empty if it may."""
        key, spec = self.topology_key, pod.spec
        if is_pinned(spec, key):
            return skipped(f"the pod is pinned to one value of {key}")
        if preference := self._preference(pod):
            return skipped(f"a spread would outvote the pod's {preference}")
        if zones.is_lacking:
            return skipped(f"the pod may land on a node that has no {key} label", NODE_WITHOUT_ZONE)
        if pod.replica_selector() is None:
            return skipped("the pod has no label that its replicas share")
        return ()

    def _preference(self, pod: Workload) -> str | None:
        affinity = pod.spec.affinity
        if affinity is None:
            return None
        nodes = affinity.node_affinity
        if nodes and nodes.preferred and not self.include_preferred_node_affinity:
            return "preferred node affinity"
        if affinity.pod_affinity and affinity.pod_affinity.preferred:
            return "preferred pod affinity"
        for wish in affinity.pod_anti_affinity.preferred if affinity.pod_anti_affinity else ():
            term = msgspec.convert(wish, _Wish).pod_affinity_term
            # A term between its own replicas wants what a spread wants.
            if term.label_selector and not selects(term, pod.labels):
                return "wish to keep away from another workload"
        return None

    def _hard(self, draft: Draft, zones: Domains, skew: int) -> Spread | None:
        when, facts, pod = self.when_unsatisfiable, draft.facts, draft.workload
        if (
            not (when == HARD or self.waits(draft))
            or zones.may_lack
            or self._is_tied_down(pod.spec)
        ):
            return None
        selector, wanted = pod.replica_selector() or {}, self.wanted_domains(pod.spec, zones)
        if when == HARD:
            return Spread(
                self.topology_key, skew, selector, HARD, wanted if self.min_domains else 1
            )
        if when == "Auto" and (
            facts.may_preempt_ordinary_pods(pod.spec) or facts.is_filler(pod.spec)
        ):
            return None
        # Only the controller ends a wait.
        if draft.now > facts.controller_until or wanted < 2:
            return None
        return Spread(self.topology_key, skew, selector, HARD, wanted, self.name)

    def _is_tied_down(self, spec: Spec) -> bool:
        """Whether a disk or another pod decides the zone, which a hard constraint could forbid."""
        companions = spec.affinity.pod_affinity if spec.affinity else None
        return spec.has_volume_claims or bool(companions and companions.required)

    def _follow_author(self, draft: Draft, zones: Domains) -> Outcomes:
        pod, key = draft.workload, self.topology_key
        authors = {
            index: msgspec.convert(constraint, Selecting)
            for index, constraint in enumerate(draft.constraints)
            if constraint.get("topologyKey") == key
        }
        outcomes = []
        if not all(counts_own_pods(each, pod) for each in authors.values()):
            problem = f"a spread constraint on {key} does not select the workload's own pods"
            outcomes.append(Outcome(Effect.WARN, f"{problem}, so it does not spread them"))
        # Only one soft constraint per key is valid, so where there is one, it is the one to narrow.
        index = min(authors, key=lambda index: authors[index].when_unsatisfiable != SOFT)
        author = authors[index]
        if not counts_own_pods(author, pod):
            return outcomes
        if not self.per_revision:
            return [
                *outcomes,
                *skipped(f"the pod has its own constraint on {key}, and perRevision is off"),
            ]

        may_add = not self._obstacle(pod, zones)
        hard = None
        if may_add and not draft.has_constraint(key, HARD):
            hard = self._hard(draft, zones, max(author.max_skew, 1))
        if hard:
            draft.spreads.append(hard)
            message = f"add a {_firmness(hard)} spread over {key} beside the soft one"
            outcomes.append(Outcome(Effect.PATCH, message))
        may_add = may_add and not hard
        return [*outcomes, self._count_one_revision(draft, zones, index, author, may_add)]

    def _count_one_revision(
        self, draft: Draft, zones: Domains, index: int, author: Selecting, may_add: bool
    ) -> Outcome:
        pod, key = draft.workload, self.topology_key
        pinned, is_soft = pinned_keys(author), author.when_unsatisfiable == SOFT

        def left(why: str) -> Outcome:
            return Outcome(Effect.SKIP, f"the pod has its own constraint on {key}, {why}")

        if not pod.revision:
            return left("and no revision to narrow it to")
        if pod.revision.keys() <= pinned:
            return left("which already counts one revision")
        if pod.open_labels(pinned):
            # The one soft constraint is taken, and narrowing it would lose the author's count.
            may_add = may_add and is_soft and not (pod.is_bare or draft.has_constraint(key, HARD))
            is_risky = draft.facts.has_karpenter or zones.has_avoided
            selector = pod.replica_selector() or {}
            if may_add and not is_risky and spreading.keep_apart(draft, key, selector, 100):
                return Outcome(Effect.PATCH, f"prefer each revision's replicas apart over {key}")
            return left("which also counts other workloads")
        narrowed: Json = pod.narrowed(draft.constraints[index], pinned)["labelSelector"]
        if is_soft and (preference := self._preference(pod)):
            return left(f"which would outvote its {preference} if it counted one revision")
        if is_soft:
            draft.patch.set_constraint_selector(index, narrowed)
            return Outcome(Effect.PATCH, f"narrow the soft spread over {key} to one revision")
        if not may_add:
            return left("and a soft one beside it could do harm")
        # Narrowing a hard constraint would deadlock a rollout once a zone is full.
        keyed = {name: pod.labels[name] for name in author.match_label_keys if name in pod.labels}
        draft.spreads.append(Spread(key, self.max_skew, with_labels(narrowed, keyed)))
        return Outcome(
            Effect.PATCH, f"add a soft per-revision spread over {key} beside the hard one"
        )


def _firmness(hard: Spread | None) -> str:
    return "soft" if hard is None else "waiting" if hard.waits_for else "hard"


def counts_own_pods(constraint: Selecting, pod: Workload) -> bool:
    # The scheduler counts no pod for an empty selector.
    selector = constraint.label_selector
    is_empty = not (selector and (selector.match_labels or selector.match_expressions))
    if is_empty and pod.labels.keys().isdisjoint(constraint.match_label_keys):
        return False
    return selects(constraint, pod.labels)
