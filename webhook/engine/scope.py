"""Which rules apply to a workload, and how firmly: match, modes, exemptions and opting out."""

import time
from dataclasses import dataclass, field

import msgspec

from webhook.engine.decision import Action, Finding
from webhook.files.match import Match
from webhook.kube.facts import Facts
from webhook.kube.marks import MODE, PLACEHOLDER, SKIP, SYSTEM_NAMESPACES
from webhook.kube.outline import Outline
from webhook.kube.workload import Workload
from webhook.policy.format import Exemption, Policy
from webhook.policy.loader import PolicySet
from webhook.rules import RULE_NAMES, RULES
from webhook.rules.contract import Effect, Outcome, Rule
from webhook.text import quoted, suggestion

_SKIPPABLE = [rule.name for rule in RULES if not rule.is_guard]
# Each effect's action when enforced, and when audited.
_ACTIONS = {
    Effect.PATCH: (Action.PATCH, Action.WOULD_PATCH),
    Effect.STRIP: (Action.PATCH, Action.WOULD_PATCH),
    Effect.DENY: (Action.DENY, Action.WOULD_DENY),
    Effect.WARN: (Action.WARN, Action.WARN),
    Effect.SKIP: (Action.SKIP, Action.SKIP),
}


class Binding(msgspec.Struct, gc=False):
    """One policy's rule, as it applies to the workload at hand."""

    policy: str
    rule: Rule
    enforcing: bool
    placeholders: Match | None

    def finding(self, outcome: Outcome) -> Finding:
        action = _ACTIONS[outcome.effect][not self.enforcing]
        return Finding(self.policy, self.rule.name, action, outcome.message, outcome.key)


class Scope(msgspec.Struct, gc=False):
    workload: Workload
    now: float
    # Each matching policy's name, and whether it enforces.
    policies: dict[str, bool] = {}
    enforced: list[Binding] = []
    # What would be enforced if the auditing policies enforced too. Empty if none audits.
    audited: list[Binding] = []
    # Warnings about the scope itself and, when explaining, why each other rule does not apply.
    notes: list[Finding] = []

    def bindings(self) -> list[Binding]:
        """Enforcing ones first."""
        return self.enforced + [each for each in self.audited if not each.enforcing]

    def rule[Wanted: Rule](
        self, rule_type: type[Wanted], *, audited: bool = False
    ) -> Wanted | None:
        """The rule in force or, with `audited`, also one that is only audited."""
        for binding in self.bindings() if audited else self.enforced:
            if binding.rule.name == rule_type.name and isinstance(binding.rule, rule_type):
                return binding.rule
        return None

    def is_placeholder(self, bindings: list[Binding]) -> bool:
        for binding in bindings:
            if binding.placeholders and not binding.placeholders.mismatch(self.workload):
                return True
        return self.workload.labels.get(PLACEHOLDER) == "true"


@dataclass(frozen=True, slots=True)
class Reach:
    """The policies, the cluster, and the switches that hold over all policies."""

    policies: PolicySet
    facts: Facts = field(default_factory=Facts)
    own_namespace: str | None = None
    audit_only: bool = False
    # Audit the namespaces that have not opted in, to show what opting in would do.
    audit_unlabelled: bool = False
    # Also report each rule that did nothing, and why.
    explain: bool = False
    fixed_time: float | None = None
    # Each policy's bindings, by its name, the kind, and whether it enforces.
    _bindings: dict[tuple[str, str, bool], list[Binding]] = field(default_factory=dict, init=False)

    def scope(self, workload: Workload) -> Scope:
        scope = Scope(workload, self.fixed_time or time.time())
        if workload.namespace in SYSTEM_NAMESPACES or workload.namespace == self.own_namespace:
            self._skip(scope, "", "", f"podkeel never touches namespace {workload.namespace}")
            return scope
        bindings: list[Binding] = []
        opted_out = _opted_out(workload)
        # Explaining says why each policy does not match, so it cannot use the index.
        policies = self.policies
        for policy in policies.policies if self.explain else policies.index.candidates(workload):
            name, spec = policy.metadata.name, policy.spec
            if field_name := spec.match.mismatch(workload):
                self._skip(scope, name, "", f"match.{field_name} leaves this workload out")
            elif mode := self._mode(policy, scope):
                enforcing = scope.policies[name] = mode == "enforce" and not self.audit_only
                exempted = spec.exempted(workload, scope.now) if spec.exemptions else {}
                found = self._bind(policy, workload.object_kind, enforcing)
                bindings += (
                    self._lift(found, exempted, opted_out, scope)
                    if exempted or opted_out
                    else found
                )
        if opted_out and scope.policies:
            scope.notes += _unknown_skips(opted_out, next(iter(scope.policies)))
        if isinstance(workload.resource, Outline):
            bindings = _guards_only(bindings, scope)
        if False in scope.policies.values():
            scope.audited = self._winners(bindings, scope)
            bindings = [each for each in bindings if each.enforcing]
        scope.enforced = self._winners(bindings, scope)
        return scope

    def _mode(self, policy: Policy, scope: Scope) -> str | None:
        if policy.spec.mode != "opt-in":
            return policy.spec.mode
        label, name = scope.workload.namespace_labels.get(MODE), policy.metadata.name
        if label in ("enforce", "audit"):
            return label
        if label is not None:
            problem = f"namespace label {MODE} is {quoted(label)}, not enforce or audit"
            scope.notes.append(Finding(name, "", Action.WARN, f"{problem}; it counts as audit"))
        elif policy.spec.unlabelled == "ignore" and not self.audit_unlabelled:
            self._skip(scope, name, "", f"the namespace has no {MODE} label")
            return None
        return "audit"

    def _bind(self, policy: Policy, kind: str, enforcing: bool) -> list[Binding]:
        key = (policy.metadata.name, kind, enforcing)
        if key not in self._bindings:
            rules = policy.spec.rules.by_name.values()
            self._bindings[key] = [
                Binding(key[0], each, enforcing, each.placeholders())
                for each in rules
                if kind in each.kinds
            ]
        return self._bindings[key]

    def _lift(
        self,
        bindings: list[Binding],
        exempted: dict[str, Exemption],
        opted_out: set[str],
        scope: Scope,
    ) -> list[Binding]:
        """Those that no exemption or opting out lifts."""
        kept = []
        for binding in bindings:
            name = binding.rule.name
            if name in exempted:
                self._skip(scope, binding.policy, name, f"exempt: {exempted[name].reason}")
            elif name in opted_out and not binding.rule.is_guard:
                self._skip(scope, binding.policy, name, f"the pod opts out by {SKIP}")
            else:
                kept.append(binding)
        return kept

    def _winners(self, bindings: list[Binding], scope: Scope) -> list[Binding]:
        """Every guard, and of each other rule the first that concerns the workload."""
        if len(scope.policies) < 2:
            return bindings
        rivals: dict[str, list[Binding]] = {name: [] for name in RULE_NAMES}
        for binding in bindings:
            rivals[binding.rule.name].append(binding)
        winners = []
        for name, group in rivals.items():
            if len(group) < 2 or group[0].rule.is_guard:
                winners += group
                continue
            winner = next((each for each in group if each.rule.concerns(scope.workload)), group[0])
            winners.append(winner)
            # An enforcing policy is never shadowed by an auditing one.
            is_audit = not all(each.enforcing for each in bindings)
            for loser in group:
                if loser is not winner and loser.enforcing != is_audit:
                    self._skip(scope, loser.policy, name, f"shadowed by policy {winner.policy}")
        return winners

    def _skip(self, scope: Scope, policy: str, rule: str, reason: str) -> None:
        if self.explain:
            scope.notes.append(Finding(policy, rule, Action.SKIP, reason))


def _guards_only(bindings: list[Binding], scope: Scope) -> list[Binding]:
    if other := next((each for each in bindings if not each.rule.is_guard), None):
        message = "the pod is too large or irregular to change, so it is placed as written"
        scope.notes.append(Finding(other.policy, "", Action.WARN, message))
    return [each for each in bindings if each.rule.is_guard]


def _opted_out(workload: Workload) -> set[str]:
    written = workload.annotations.get(SKIP)
    return {name.strip() for name in written.split(",")} - {""} if written else set()


def _unknown_skips(names: set[str], policy: str) -> list[Finding]:
    unknown = names.difference(_SKIPPABLE)
    if not unknown:
        return []
    name = min(unknown)
    why = "; only an exemption lifts it" if name in RULE_NAMES else suggestion(name, _SKIPPABLE)
    return [Finding(policy, "", Action.WARN, f"{SKIP} cannot skip {quoted(name)}{why}")]
