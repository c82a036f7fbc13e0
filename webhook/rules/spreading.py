"""Settles the rules' wishes for spread constraints into one valid list.

Kubernetes allows one hard and one soft constraint for each key, and any constraint at all turns
off the scheduler's built-in spread, which therefore has to be written out.
"""

from webhook.kube.facts import Facts
from webhook.kube.marks import APART, APPLIED, WAITS, wait_label
from webhook.kube.nodes import is_pinned
from webhook.kube.objects import HARD, HOSTNAME, SOFT, ZONE, Json
from webhook.kube.selectors import with_labels
from webhook.rules.contract import Draft, Effect, Outcome, Spread

BUILT_IN_NODE_SKEW = 3
_BUILT_IN_ZONE_SKEW = 5
_BUILT_IN = {(ZONE, SOFT), (HOSTNAME, SOFT)}
# Karpenter buys a node for every `skew` replicas. docs/performance.md has the trade.
_KARPENTER_NODE_SKEW = 5
_GIVES_WAY = (
    "a hard spread over {} leaves no room for the waiting one, "
    "and its maxSkew or minDomains lets more replicas run together"
)


def node_skew(facts: Facts) -> int:
    return _KARPENTER_NODE_SKEW if facts.has_karpenter else BUILT_IN_NODE_SKEW


def keep_apart(draft: Draft, key: str, selector: Json, weight: int) -> bool:
    """Spread by a preferred term, where a soft constraint is taken or would do harm."""
    # A running pod's term repels every new pod that it selects, so it selects only its like.
    own = {APART: draft.workload.fingerprint()}
    term = {"topologyKey": key, "labelSelector": with_labels(selector, own)}
    wish = {"weight": weight, "podAffinityTerm": term}
    existing = draft.workload.spec.anti_affinity
    if existing and wish in existing.preferred:
        return False
    draft.patch.new_wishes.append(wish)
    draft.patch.new_labels |= own
    return True


def yield_to_later_webhooks(draft: Draft) -> bool:
    """On a second call, withdraw each constraint that another webhook has since added too."""
    constraints = draft.constraints
    if len(constraints) < 2 or APPLIED not in draft.workload.annotations:
        return False
    slots: dict[str, list[int]] = {}
    for index, each in enumerate(constraints):
        slot = f"{each.get('topologyKey')} {each.get('whenUnsatisfiable')}"
        slots.setdefault(slot, []).append(index)
    withdrawn = [
        min(indexes, key=lambda index: not _looks_like_ours(constraints[index], draft))
        for indexes in slots.values()
        if len(indexes) == 2
    ]
    for index in sorted(withdrawn, reverse=True):
        draft.patch.remove_constraint(index)
    gone = set(withdrawn)
    draft.constraints = [each for index, each in enumerate(constraints) if index not in gone]
    return bool(withdrawn)


def _looks_like_ours(constraint: Json, draft: Draft) -> bool:
    selector = constraint.get("labelSelector")
    return selector == draft.workload.replica_selector() or any(w in str(selector) for w in WAITS)


def settle(draft: Draft) -> dict[str, Outcome]:
    """Returns a warning for each rule whose wait lost to a looser constraint."""
    chosen: dict[tuple[str, str], Spread] = {}
    for wish in draft.spreads:
        slot = wish.key, wish.when
        chosen[slot] = _tighter(chosen[slot], wish) if slot in chosen else wish
    spreads = list(chosen.values())
    if draft.constraints:
        spreads = [each for each in spreads if not draft.has_constraint(each.key, each.when)]
    elif spreads and not chosen.keys() >= _BUILT_IN:
        spreads += _built_in(draft, {wish.key for wish in spreads}, spreads[0].selector)
    draft.patch.new_constraints += [_constraint(each, draft) for each in spreads if each.skew]
    return {
        wish.waits_for: Outcome(Effect.WARN, _GIVES_WAY.format(wish.key))
        for wish in draft.spreads
        if wish.waits_for and _is_looser(chosen[wish.key, wish.when], wish, draft)
    }


def _is_looser(kept: Spread, wish: Spread, draft: Draft) -> bool:
    # Only an autoscaler opens the domains that minDomains asks for.
    return (kept.skew or 0) > (wish.skew or 0) or (
        kept.min_domains < wish.min_domains and draft.facts.autoscalers(draft.now) > 0
    )


def _tighter(first: Spread, second: Spread) -> Spread:
    if not (first.skew and second.skew):
        return first if first.skew else second
    if first.when == SOFT:
        return first if first.skew < second.skew else second
    if bool(first.waits_for) != bool(second.waits_for):
        # What is asked only for a while must not become permanent.
        return second if first.waits_for else first
    winner = first if first.skew < second.skew else second
    winner.min_domains = max(first.min_domains, second.min_domains)
    return winner


def _built_in(draft: Draft, covered: set[str], selector: Json) -> list[Spread]:
    spec, missing = draft.workload.spec, []
    if ZONE not in covered and not is_pinned(spec, ZONE):
        zones = draft.facts.domains(spec, ZONE)
        if not zones.is_lacking:
            missing.append(Spread(ZONE, _BUILT_IN_ZONE_SKEW, selector))
        elif zones.ready:
            # Unlike the built-in spread, a constraint scores a node without a zone as worst.
            keep_apart(draft, ZONE, selector, weight=50)
    if HOSTNAME not in covered:
        missing.append(Spread(HOSTNAME, node_skew(draft.facts), selector))
    return missing


def _constraint(spread: Spread, draft: Draft) -> Json:
    key, when, selector = spread.key, spread.when, spread.selector
    if spread.waits_for:
        # The value is the workload's own, so no pod that the release does not see is counted.
        label, own = wait_label(key), f"{spread.waits_for}.{draft.workload.fingerprint()}"
        selector = with_labels(selector, {label: draft.patch.new_labels.setdefault(label, own)})
    constraint = {
        "maxSkew": spread.skew,
        "topologyKey": key,
        "whenUnsatisfiable": when,
        "labelSelector": selector,
    }
    if key != HOSTNAME or when == HARD:
        constraint["nodeTaintsPolicy"] = "Honor"
    if spread.min_domains > 1:
        constraint["minDomains"] = spread.min_domains
    return constraint
