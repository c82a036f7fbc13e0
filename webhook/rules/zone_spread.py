"""Spreads each revision of a workload evenly over zones, wherever that can do no harm."""

from typing import Annotated, Any, ClassVar, Literal, Self

import msgspec
from pydantic import (
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from webhook.decision import Action
from webhook.nodes import NodeSet
from webhook.objects import HOSTNAME, ZONE, Json, NodeSelectorTerm, Selecting, Spec
from webhook.rules.base import HARD, SOFT, Draft, Outcome, ReplicaRule, skipped, spread_constraint
from webhook.schema import Count, LabelKey, field_error
from webhook.selectors import pinned_keys, selects, with_labels

# The scheduler's own hostname skew, which any constraint on the pod turns off.
_SCHEDULER_NODE_SKEW = 3
_OLD_ZONE = "failure-domain.beta.kubernetes.io/zone"
_NO_NODES = NodeSet()


def _one_message(given: Any, handler: ValidatorFunctionWrapHandler) -> Any:
    try:
        return handler(given)
    except ValidationError:
        raise ValueError("must be auto, none or a number from 1") from None


class ZoneSpread(ReplicaRule):
    """Adds a zone spread constraint, or makes the author's hold through rollouts."""

    name: ClassVar[str] = "zoneSpread"

    max_skew: Count = 1
    topology_key: LabelKey = ZONE
    when_unsatisfiable: Literal["ScheduleAnyway", "DoNotSchedule"] = "ScheduleAnyway"
    min_domains: Count | None = None
    node_skew: Annotated[Literal["auto", "none"] | Count, WrapValidator(_one_message)] = Field(
        "auto", description="Skew of the soft hostname constraint; auto is 3, or none on Karpenter."
    )
    per_revision: bool = Field(True, description="Make authors' constraints count by revision.")
    include_preferred_node_affinity: bool = False

    @model_validator(mode="after")
    def _check_min_domains(self) -> Self:
        if self.min_domains and self.when_unsatisfiable != HARD:
            raise field_error(("minDomains",), f"needs whenUnsatisfiable: {HARD}")
        return self

    def apply(self, draft: Draft) -> list[Outcome]:
        node_skew = self.node_skew
        if node_skew != "auto":
            draft.spreads_over_nodes = node_skew != "none"
        if reason := self.reason_to_leave(draft):
            return skipped(reason)
        key, spec = self.topology_key, draft.pod.spec
        constraints = spec.topology_spread_constraints
        if constraints and any(constraint.get("topologyKey") == key for constraint in constraints):
            return self._follow_author(draft)
        if reason := self._reason_not_to_add(spec) or self._unlabelled_nodes(draft):
            return skipped(reason)
        selector = draft.pod.replica_selector()
        if selector is None:
            return skipped("the pod has no label that its replicas share")

        constraint = self._soft_constraint(selector)
        is_hard = self.when_unsatisfiable == HARD and not self._is_tied_down(spec)
        if is_hard:
            constraint["whenUnsatisfiable"] = HARD
            if self.min_domains:
                constraint["minDomains"] = self.min_domains
        draft.patch.new_constraints.append(constraint)
        message = f"add a {'hard' if is_hard else 'soft'} spread over {key}"
        skew = node_skew if isinstance(node_skew, int) else _SCHEDULER_NODE_SKEW
        if not constraints and key != HOSTNAME and draft.spread_over_nodes(skew, selector):
            message += " and a soft one over nodes"
        return [(Action.PATCH, message)]

    def _soft_constraint(self, selector: Json) -> Json:
        constraint = spread_constraint(self.topology_key, self.max_skew, selector)
        constraint["nodeTaintsPolicy"] = "Honor"
        return constraint

    def _follow_author(self, draft: Draft) -> list[Outcome]:
        pod, key = draft.pod, self.topology_key
        written = pod.spec.topology_spread_constraints
        authors = {
            index: msgspec.convert(constraint, Selecting)
            for index, constraint in enumerate(written)
            if constraint.get("topologyKey") == key
        }
        warnings: list[Outcome] = []
        if not all(_counts_own_pods(each, draft) for each in authors.values()):
            problem = f"a spread constraint on {key} does not select the workload's own pods"
            warnings = [(Action.WARN, f"{problem}, so it does not spread them")]

        # Only one soft constraint per key is valid, so where there is one, it is the one to narrow.
        index = min(authors, key=lambda index: authors[index].when_unsatisfiable != SOFT)
        author = authors[index]
        if not _counts_own_pods(author, draft):
            return warnings
        if reason := self._reason_not_to_narrow(draft, author):
            return warnings + skipped(f"the pod has its own constraint on {key}, {reason}")
        selector = with_labels(written[index]["labelSelector"], pod.revision)
        if author.when_unsatisfiable == SOFT:
            draft.patch.set_constraint_selector(index, selector)
            return [*warnings, (Action.PATCH, f"narrow the soft spread over {key} to one revision")]
        if reason := self._reason_not_to_add(pod.spec):
            return skipped(reason)
        # Narrowing a hard constraint would deadlock a rollout once a zone is full.
        constraint = self._soft_constraint(selector)
        if author.match_label_keys:
            constraint["matchLabelKeys"] = author.match_label_keys
        draft.patch.new_constraints.append(constraint)
        return [(Action.PATCH, f"add a soft per-revision spread over {key} beside the hard one")]

    def _reason_not_to_narrow(self, draft: Draft, author: Selecting) -> str | None:
        revision = draft.pod.revision
        if not revision:
            return "and no revision to narrow it to"
        pinned = pinned_keys(author)
        if revision.keys() <= pinned:
            return "which already counts one revision"
        if draft.pod.open_labels(pinned):
            return "which also counts other workloads"
        return None if self.per_revision else "and perRevision is off"

    def _reason_not_to_add(self, spec: Spec) -> str | None:
        affinity = spec.node_affinity
        if (spec.node_selector or affinity) and self._is_pinned(spec):
            return f"the pod is pinned to one value of {self.topology_key}"
        if affinity and affinity.preferred and not self.include_preferred_node_affinity:
            return "a spread would outvote the pod's preferred node affinity"
        return None

    def _unlabelled_nodes(self, draft: Draft) -> str | None:
        nodes = draft.facts.nodes_lacking.get(self.topology_key, _NO_NODES)
        if nodes is None:
            return f"it is not yet known which nodes have {self.topology_key}"
        if nodes.may_host(draft.pod.spec):
            return f"the pod may land on a node that has no {self.topology_key} label"
        return None

    def _is_pinned(self, spec: Spec) -> bool:
        keys = (ZONE, _OLD_ZONE) if self.topology_key == ZONE else (self.topology_key,)
        if any(key in spec.node_selector for key in keys):
            return True
        domains = {_only_value(term, keys) for term in spec.required_node_terms}
        return len(domains) == 1 and None not in domains

    def _is_tied_down(self, spec: Spec) -> bool:
        """Whether a disk or another pod decides the zone, which a hard constraint could forbid."""
        companions = spec.affinity.pod_affinity if spec.affinity else None
        return spec.has_volume_claims or any(
            term.get("topologyKey") in (self.topology_key, HOSTNAME)
            for term in (companions.required if companions else ())
        )


def _counts_own_pods(constraint: Selecting, draft: Draft) -> bool:
    # The scheduler counts no pod for an empty selector.
    selector, labels = constraint.label_selector, draft.pod.labels
    is_empty = not (selector and (selector.match_labels or selector.match_expressions))
    if is_empty and labels.keys().isdisjoint(constraint.match_label_keys):
        return False
    return selects(constraint, labels)


def _only_value(term: NodeSelectorTerm, keys: tuple[str, ...]) -> str | None:
    for requirement in term.match_expressions:
        is_one_value = requirement.operator == "In" and len(set(requirement.values)) == 1
        if is_one_value and requirement.key in keys:
            return requirement.values[0]
    return None
