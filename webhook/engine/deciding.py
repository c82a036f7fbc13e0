"""Runs the rules in scope, and turns their outcomes into a decision."""

from webhook.engine import reapply
from webhook.engine.decision import Action, Decision, Finding
from webhook.engine.scope import Binding, Reach, Scope
from webhook.kube.marks import APPLIED
from webhook.kube.objects import Json, Object
from webhook.kube.patch import PodPatch
from webhook.kube.workload import GROUPS, Maker, Workload
from webhook.rules import RULES, spreading
from webhook.rules.contract import Draft, Effect, Evidence, Outcome

NO_EVIDENCE = Evidence()
_ABOUT_KEYS = frozenset((Effect.STRIP, Effect.DENY))


class Engine(Reach):
    __slots__ = ()

    def mutate(self, pod: Workload, evidence: Evidence = NO_EVIDENCE) -> Decision:
        """What a new pod gets. For a workload: what its pods would get."""
        return self._mutate(self.scope(pod), evidence)

    def validate(self, workload: Workload, evidence: Evidence = NO_EVIDENCE) -> Decision:
        """Whether an object may be stored, once mutation is over."""
        if _is_judged_through_owner(workload):
            return Decision()
        scope, decision = self.scope(workload), Decision()
        if not workload.is_pod:
            # Warnings on a controller's pods reach nobody, so the workload's author gets them.
            preview = self._mutate(scope, evidence)
            decision.findings = [f for f in preview.findings if f.action is not Action.PATCH]
            decision.withheld_patch = preview.withheld_patch
        for binding, outcome in self._validate(scope, evidence, decision):
            if binding.enforcing:
                message = f"{outcome.key} is still on the pod and holds its node"
                decision.findings.append(
                    binding.finding(Outcome(Effect.WARN, message, outcome.key))
                )
        return decision

    def admit(self, workload: Workload, evidence: Evidence = NO_EVIDENCE) -> Decision:
        """Both steps for a new object, as the API server would take them."""
        if _is_judged_through_owner(workload):
            reason = f"this {workload.kind} is judged through the workload that owns it"
            return Decision([Finding("", "", Action.SKIP, reason)] if self.explain else [])
        scope = self.scope(workload)
        decision = self._mutate(scope, evidence)
        self._validate(scope, evidence, decision)
        return decision

    def restore(self, pod: Workload, stored: Object) -> Decision:
        """What an update to a bare pod gets: the values that podkeel gave it at creation."""
        applied = stored.metadata.annotations.get(APPLIED, "").split(",") if pod.is_bare else ()
        fields = {field: r.name for r in RULES if r.name in applied for field in r.changes}
        patch = PodPatch(pod)
        restored = reapply.restore(pod, stored.spec, fields, patch)
        policies = self.scope(pod).policies if restored else {}
        policy = next((name for name, enforcing in policies.items() if enforcing), None)
        if policy is None:
            return Decision()
        message = "keep the stored values of fields that cannot be updated"
        rules = dict.fromkeys(fields[field] for field in restored)
        findings = [Finding(policy, rule, Action.PATCH, message) for rule in rules]
        return Decision(findings, patch.operations([]))

    def draft(
        self, scope: Scope, evidence: Evidence = NO_EVIDENCE, bindings: list[Binding] | None = None
    ) -> Draft:
        """What a rule is given. `bindings` are those that run together; all by default."""
        is_placeholder = scope.is_placeholder(scope.bindings() if bindings is None else bindings)
        pod = scope.workload
        constraints = pod.spec.topology_spread_constraints
        return Draft(
            pod, self.facts, scope.now, evidence, is_placeholder, PodPatch(pod), constraints
        )

    def _mutate(self, scope: Scope, evidence: Evidence) -> Decision:
        decision = Decision(scope.notes)
        if scope.workload.object_kind not in GROUPS:
            return decision
        if scope.enforced:
            decision.patch = self._plan(scope, evidence, decision, enforcing=True)
        if scope.audited:
            # Planned apart, so that an auditing policy cannot affect an enforcing one.
            patch = self._plan(scope, evidence, decision, enforcing=False)
            if patch != decision.patch:
                decision.withheld_patch = patch
        return decision

    def _plan(
        self, scope: Scope, evidence: Evidence, decision: Decision, enforcing: bool
    ) -> list[Json]:
        """The patch that these rules make together. Reports those in the mode given."""
        bindings = scope.enforced if enforcing else scope.audited
        draft = self.draft(scope, evidence, bindings)
        if spreading.yield_to_later_webhooks(draft):
            message = "withdraw a spread constraint that a later webhook added too"
            action = Action.PATCH if enforcing else Action.WOULD_PATCH
            decision.findings.append(Finding(bindings[0].policy, "", action, message))
        applied, about_keys = [], []
        for binding in bindings:
            for outcome in binding.rule.mutate(draft):
                if outcome.effect in _ABOUT_KEYS:
                    about_keys.append((binding, outcome))
                    continue
                if outcome.effect is Effect.PATCH:
                    applied.append(binding.rule.name)
                if binding.enforcing == enforcing:
                    self._report(binding, outcome, decision)
        # Validation reports a denial. Here it only keeps a strip from overruling it.
        denied = (
            {each.key for _, each in about_keys if each.effect is Effect.DENY} if about_keys else ()
        )
        for binding, outcome in about_keys:
            if outcome.key not in denied:
                draft.patch.strip(outcome.section, outcome.key)
                applied.append(binding.rule.name)
                if binding.enforcing == enforcing:
                    self._report(binding, outcome, decision)
        _note_questions(draft, enforcing, decision)
        warnings = spreading.settle(draft)
        for binding in bindings if warnings else ():
            # Either plan may be the first to find it, as an audited rule can be the cause.
            warning = warnings.get(binding.rule.name)
            if warning and binding.finding(warning) not in decision.findings:
                self._report(binding, warning, decision)
        return draft.patch.operations(applied)

    def _validate(
        self, scope: Scope, evidence: Evidence, decision: Decision
    ) -> list[tuple[Binding, Outcome]]:
        """Returns the keys that mutation is to strip."""
        bindings, strips = scope.bindings(), []
        draft = self.draft(scope, evidence, bindings)
        for binding in bindings:
            for outcome in binding.rule.judge(draft):
                if outcome.effect is Effect.STRIP:
                    strips.append((binding, outcome))
                else:
                    self._report(binding, outcome, decision)
            _note_questions(draft, binding.enforcing, decision)
        denied = {f.key for f in decision.findings if f.action is Action.DENY} if strips else ()
        return [(binding, outcome) for binding, outcome in strips if outcome.key not in denied]

    def _report(self, binding: Binding, outcome: Outcome, decision: Decision) -> None:
        if outcome.reason:
            decision.skips.append((binding.rule.name, outcome.reason))
        if self.explain or outcome.effect is not Effect.SKIP:
            decision.findings.append(binding.finding(outcome))


def _is_judged_through_owner(workload: Workload) -> bool:
    return not workload.is_pod and workload.maker is Maker.CONTROLLER


def _note_questions(draft: Draft, enforcing: bool, decision: Decision) -> None:
    while draft.questions:
        question = draft.questions.pop()
        decision.questions[question] = enforcing or decision.questions.get(question, False)
