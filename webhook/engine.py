"""Policies + workload + cluster facts -> decision. The only module that knows modes."""

import time
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from webhook.decision import Action, Decision, Finding
from webhook.facts import Facts
from webhook.objects import Json, Object
from webhook.patch import PodPatch
from webhook.policy.format import Exemption, Policy
from webhook.policy.loader import PolicySet
from webhook.rules import PLACEMENT_RULES, Rules, reapply
from webhook.rules.base import Draft
from webhook.rules.blockers import Blocker
from webhook.rules.eviction_annotations import Change, EvictionAnnotations, Verdict, is_removable
from webhook.rules.placeholder_priority import is_labelled_placeholder
from webhook.text import quoted, suggestion
from webhook.workload import Maker, Workload

MODE_LABEL = "podkeel.dev/mode"
SKIP_ANNOTATION = "podkeel.dev/skip"
_SYSTEM_NAMESPACES = frozenset(("kube-system", "kube-public", "kube-node-lease"))

_EVICTION = EvictionAnnotations.name
_WITHHELD = {Action.PATCH: Action.WOULD_PATCH, Action.DENY: Action.WOULD_DENY}


class _Active(msgspec.Struct, gc=False):
    """A policy that matches the workload at hand."""

    name: str
    rules: Rules
    enforcing: bool
    exempted: dict[str, Exemption]

    def finding(self, rule: str, action: Action, message: str, key: str = "") -> Finding:
        if not self.enforcing:
            action = _WITHHELD.get(action, action)
        return Finding(self.name, rule, action, message, key)


class Lapse(NamedTuple):
    policy: str
    blocker: Blocker
    enforcing: bool
    removable: bool


@dataclass(frozen=True, slots=True)
class Engine:
    policies: PolicySet
    facts: Facts = field(default_factory=Facts)
    own_namespace: str | None = None
    audit_only: bool = False
    # Audit the namespaces that have not opted in, to show what opting in would do.
    audit_unlabelled: bool = False
    # Also report each rule that did nothing, and why.
    explain: bool = False
    fixed_time: float | None = None

    def mutate(self, pod: Workload) -> Decision:
        """What a new pod gets. For a workload: what its pods would get."""
        decision = Decision()
        active = self._active(pod, decision.findings)
        if not active:
            return decision
        enforcing = [policy for policy in active if policy.enforcing]
        if enforcing:
            decision.patch = self._plan(pod, enforcing, decision.findings)
        if len(enforcing) < len(active):
            # Planned apart, so that an auditing policy cannot affect an enforcing one.
            findings: list[Finding] = []
            patch = self._plan(pod, active, findings)
            auditing = {policy.name for policy in active if not policy.enforcing}
            decision.findings += [finding for finding in findings if finding.policy in auditing]
            if patch != decision.patch:
                decision.withheld_patch = patch
        return decision

    def restore(self, pod: Workload, stored: Object) -> Decision:
        """What an update to a bare pod gets: the values that podkeel gave it at creation."""
        if pod.maker is not Maker.USER:
            return Decision()
        patch = PodPatch(pod)
        restored = reapply.restore(pod, stored, patch)
        enforcing = (
            [policy for policy in self._active(pod, []) if policy.enforcing] if restored else []
        )
        if not enforcing:
            return Decision()
        findings = [enforcing[0].finding(rule, *outcome) for rule, outcome in restored.items()]
        return Decision(findings, patch.operations([]))

    def validate(self, workload: Workload, change: Change | None = None) -> Decision:
        """Whether an object may be stored, once mutation is over."""
        decision = Decision()
        if not workload.is_pod:
            if workload.maker is Maker.CONTROLLER:
                return decision
            # Warnings on a controller's pods reach nobody, so the workload's author gets them.
            preview = self.mutate(workload)
            decision.findings = [f for f in preview.findings if f.action is not Action.PATCH]
            decision.withheld_patch = preview.withheld_patch
        for policy, verdict in self._verdicts(workload, change):
            if verdict.action is not Action.PATCH:
                decision.findings.append(policy.finding(_EVICTION, *verdict))
            elif policy.enforcing:
                message = f"{verdict.key} is still on the pod and holds its node"
                decision.findings.append(
                    policy.finding(_EVICTION, Action.WARN, message, verdict.key)
                )
        return decision

    def admit(self, workload: Workload) -> Decision:
        """Both steps for a new object, as the API server would take them."""
        if not workload.is_pod and workload.maker is Maker.CONTROLLER:
            reason = f"this {workload.kind} is judged through the workload that owns it"
            return Decision([Finding("", "", Action.SKIP, reason)] if self.explain else [])
        decision = self.mutate(workload)
        decision.findings += [
            policy.finding(_EVICTION, *verdict)
            for policy, verdict in self._verdicts(workload, None)
            if verdict.action is not Action.PATCH
        ]
        return decision

    def lapses(self, pod: Workload) -> list[Lapse]:
        """The blockers whose time is up."""
        return [
            Lapse(policy.name, blocker, policy.enforcing, is_removable(blocker, pod))
            for policy in self._active(pod, [])
            if (rule := policy.rules.eviction_annotations) and _EVICTION not in policy.exempted
            for blocker in rule.lapsed(pod, self._now())
        ]

    def is_placeholder(self, pod: Workload) -> bool:
        return _is_placeholder(pod, self._active(pod, []))

    def _now(self) -> float:
        return self.fixed_time or time.time()

    def _active(self, workload: Workload, findings: list[Finding]) -> list[_Active]:
        if workload.namespace in _SYSTEM_NAMESPACES or workload.namespace == self.own_namespace:
            self._skip(findings, "", "", f"podkeel never touches namespace {workload.namespace}")
            return []
        active = []
        # Explaining says why each policy does not match, so it cannot use the index.
        policies = self.policies
        for policy in policies.policies if self.explain else policies.index.candidates(workload):
            name, spec = policy.metadata.name, policy.spec
            if field_name := spec.match.mismatch(workload):
                self._skip(findings, name, "", f"match.{field_name} leaves this workload out")
            elif mode := self._mode(policy, workload, findings):
                exempted = spec.exempted(workload, self._now()) if spec.exemptions else {}
                enforcing = mode == "enforce" and not self.audit_only
                active.append(_Active(name, spec.rules, enforcing, exempted))
        return active

    def _mode(self, policy: Policy, workload: Workload, findings: list[Finding]) -> str | None:
        if policy.spec.mode != "opt-in":
            return policy.spec.mode
        label, name = workload.namespace_labels.get(MODE_LABEL), policy.metadata.name
        if label in ("enforce", "audit"):
            return label
        if label is not None:
            problem = f"namespace label {MODE_LABEL} is {quoted(label)}, not enforce or audit"
            findings.append(Finding(name, "", Action.WARN, f"{problem}; it counts as audit"))
        elif policy.spec.unlabelled == "ignore" and not self.audit_unlabelled:
            self._skip(findings, name, "", f"the namespace has no {MODE_LABEL} label")
            return None
        return "audit"

    def _skip(self, findings: list[Finding], policy: str, rule: str, reason: str) -> None:
        if self.explain:
            findings.append(Finding(policy, rule, Action.SKIP, reason))

    def _plan(self, pod: Workload, policies: list[_Active], findings: list[Finding]) -> list[Json]:
        """The patch that these policies make together."""
        draft = Draft(pod, self.facts, _is_placeholder(pod, policies))
        written = pod.annotations.get(SKIP_ANNOTATION)
        opted_out = _opted_out(written, policies[0], findings) if written else ()
        applied = []
        for rule in PLACEMENT_RULES:
            winner = self._winner(rule, policies, findings)
            if winner is None:
                continue
            if rule in opted_out:
                self._skip(findings, winner.name, rule, f"the pod opts out by {SKIP_ANNOTATION}")
                continue
            for action, message in winner.rules.placement[rule].apply(draft):
                if action is Action.PATCH:
                    applied.append(rule)
                elif action is Action.SKIP and not self.explain:
                    continue
                findings.append(winner.finding(rule, action, message))
        if self._has_strippable_key(pod) and self._strip(draft, policies, findings):
            applied.append(_EVICTION)
        return draft.patch.operations(applied)

    def _winner(
        self, rule: str, policies: list[_Active], findings: list[Finding]
    ) -> _Active | None:
        winner = None
        for policy in policies:
            if rule not in policy.rules.placement:
                continue
            if exemption := policy.exempted.get(rule):
                self._skip(findings, policy.name, rule, f"exempt: {exemption.reason}")
            elif winner:
                self._skip(findings, policy.name, rule, f"shadowed by policy {winner.name}")
            elif self.explain:
                winner = policy
            else:
                return policy
        return winner

    def _strip(self, draft: Draft, policies: list[_Active], findings: list[Finding]) -> bool:
        pod, stripped = draft.pod, False
        for policy, verdict in self._judge(pod if pod.is_pod else pod.as_pods(), policies, None):
            if verdict.action is Action.PATCH:
                stripped = True
                draft.patch.remove_metadata_key(verdict.key)
                findings.append(policy.finding(_EVICTION, *verdict))
        return stripped

    def _has_strippable_key(self, pod: Workload) -> bool:
        for blocker in self.policies.blockers:
            if blocker.key in pod.annotations or blocker.key in pod.labels:
                # A user's own workload is denied instead, so it never has pods to strip.
                return pod.maker is not Maker.USER
        return False

    def _verdicts(self, workload: Workload, change: Change | None) -> list[tuple[_Active, Verdict]]:
        verdicts = self._judge(workload, self._active(workload, []), change)
        return [pair for pair in verdicts if self.explain or pair[1].action is not Action.SKIP]

    def _judge(
        self, workload: Workload, policies: list[_Active], change: Change | None
    ) -> list[tuple[_Active, Verdict]]:
        verdicts = []
        for policy in policies:
            rule = policy.rules.eviction_annotations
            if rule is None:
                continue
            exemption = policy.exempted.get(_EVICTION)
            found = [] if exemption else list(rule.judge(workload, change, self._now()))
            if not found and self.explain:
                reason = f"exempt: {exemption.reason}" if exemption else "the pod has no blocker"
                found = [Verdict(Action.SKIP, reason, "")]
            verdicts += [(policy, verdict) for verdict in found]
        # Removing a key that another policy denies would overrule that denial.
        denied = {v.key for policy, v in verdicts if v.action is Action.DENY and policy.enforcing}
        return [(p, v) for p, v in verdicts if v.action is not Action.PATCH or v.key not in denied]


def _is_placeholder(pod: Workload, policies: list[_Active]) -> bool:
    for policy in policies:
        if (rule := policy.rules.placeholder_priority) and rule.selects(pod):
            return True
    return is_labelled_placeholder(pod)


def _opted_out(written: str, reporter: _Active, findings: list[Finding]) -> set[str]:
    names = {name.strip() for name in written.split(",")} - {""}
    if unknown := names.difference(PLACEMENT_RULES):
        name = min(unknown)
        why = (
            "; only an exemption lifts it"
            if name == _EVICTION
            else suggestion(name, PLACEMENT_RULES)
        )
        message = f"{SKIP_ANNOTATION} cannot skip {quoted(name)}{why}"
        findings.append(reporter.finding("", Action.WARN, message))
    return names
