"""disruptionBudgets: refuses PodDisruptionBudgets that would hold nodes for ever.

Reads: the budget's limits and owner; in `check`, the workloads and budgets beside it.
Changes: nothing. Denies a new or changed budget that can never allow a disruption.
Leaves alone: a budget whose limits an update does not touch; an operator's only draws a warning.
"""

import re
from collections.abc import Iterator
from typing import ClassVar

from webhook.kube.objects import Spec
from webhook.kube.workload import Maker, Workload
from webhook.rules.contract import Draft, Effect, Outcome, Outcomes, Rule, skipped
from webhook.text import count, quoted

_HARM = "so its pods' nodes can never be drained"


class DisruptionBudgets(Rule):
    """Denies budgets that never allow a disruption."""

    name: ClassVar[str] = "disruptionBudgets"
    is_default: ClassVar[bool] = False
    is_guard: ClassVar[bool] = True
    kinds: ClassVar[dict[str, str]] = {"PodDisruptionBudget": "policy"}

    def judge(self, draft: Draft) -> Outcomes:
        budget, before = draft.workload, draft.evidence.before
        if budget.selector is None:
            return skipped("the budget selects no pod")
        limit = _blocking_limit(budget.resource.spec)
        if limit is None:
            return list(_doubts(draft)) or skipped("the budget can allow a disruption")
        problem = f"{limit} allows no disruption, {_HARM}"
        is_operators = all(each.maker is Maker.OPERATOR for each in (budget, before or budget))
        is_unchanged = before is not None and _terms(before) == _terms(budget)
        if is_operators or is_unchanged:
            return (Outcome(Effect.WARN, problem),)
        advice = "Use maxUnavailable: 1, or ask for an exemption from the policy"
        return (Outcome(Effect.DENY, f"{problem}. {advice}"),)


def _terms(budget: Workload) -> object:
    spec = budget.resource.spec
    return spec.min_available, spec.max_unavailable, budget.selector


def _percent(value: int | str | None) -> int | None:
    found = re.fullmatch(r"0*([0-9]{1,3})%", value) if isinstance(value, str) else None
    return int(found[1]) if found else None


def _blocking_limit(spec: Spec) -> str | None:
    if 0 in (spec.max_unavailable, _percent(spec.max_unavailable)):
        return "maxUnavailable: 0" if spec.max_unavailable == 0 else "maxUnavailable: 0%"
    return "minAvailable: 100%" if _percent(spec.min_available) == 100 else None


def _doubts(draft: Draft) -> Iterator[Outcome]:
    budget, neighbours = draft.workload, draft.evidence.neighbours
    if neighbours is None:
        return
    selected = neighbours.selected_by(budget)
    counts = [1 if each.is_pod else each.resource.spec.replicas for each in selected]
    # Without a count, an HPA may set it.
    replicas = 0 if None in counts else sum(filter(None, counts))
    least, percent = (
        budget.resource.spec.min_available,
        _percent(budget.resource.spec.min_available),
    )
    # The controller rounds a percentage up.
    needed = least if isinstance(least, int) else -(-(percent or 0) * replicas // 100)
    if 0 < replicas <= needed:
        problem = f"minAvailable: {least} of {count(replicas, 'replica')} allows no disruption"
        yield Outcome(Effect.WARN, f"{problem}; add a replica, or use maxUnavailable: 1")
    rivals = (*neighbours.selecting(each) for each in selected or [budget])
    if other := next((each for each in rivals if each.name != budget.name), None):
        problem = f"budget {quoted(other.name)} selects the same pods"
        yield Outcome(Effect.WARN, f"{problem}, and a pod under two budgets cannot be evicted")
