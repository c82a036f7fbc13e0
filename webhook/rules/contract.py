"""What every rule is given, and what it returns.

A rule does no I/O, knows no mode, and does not see other rules. It edits `draft.patch`, but only
asks for spread constraints, since those are shared: `spreading.py` settles them.
"""

from collections.abc import Sequence
from enum import Enum, StrEnum
from typing import ClassVar

import msgspec

from webhook.files.match import Match
from webhook.files.models import Model
from webhook.kube.facts import Facts
from webhook.kube.neighbours import Neighbours
from webhook.kube.objects import SOFT, Json, Object
from webhook.kube.patch import PodPatch
from webhook.kube.workload import GROUPS, Workload

# The spec fields that rules change, as `Rule.changes` names them.
CONSTRAINTS = "topologySpreadConstraints"
ANTI_AFFINITY = "affinity.podAntiAffinity"


class Effect(StrEnum):
    # The rule has edited the patch.
    PATCH = "patch"
    # The key is to be taken off the pod, unless another policy denies it.
    STRIP = "strip"
    DENY = "deny"
    WARN = "warn"
    SKIP = "skip"


class Outcome(msgspec.Struct, gc=False):
    effect: Effect
    message: str
    # The label or annotation that this is about, and which of the two it is.
    key: str = ""
    section: str = ""
    # For a skip that operators should hear of: its name in the metrics.
    reason: str = ""


Outcomes = Sequence[Outcome]


def skipped(why: str, reason: str = "") -> Outcomes:
    return (Outcome(Effect.SKIP, why, reason=reason),)


class Spread(msgspec.Struct, gc=False):
    """A wish for a spread constraint."""

    key: str
    # None: no constraint on this key, not even in place of the scheduler's own.
    skew: int | None
    selector: Json
    when: str = SOFT
    min_domains: int = 1
    # For a hard constraint that the controller may release: the rule whose patience applies.
    waits_for: str = ""


class Question(Enum):
    """What only a live read can tell. It is made once a rule has asked, which is seldom."""

    OWNER = "owner"
    HISTORY = "history"


class Evidence(msgspec.Struct, gc=False):
    """What the caller knows beyond the object itself."""

    # For an update: the object as it is stored.
    before: Workload | None = None
    # Whether Kubernetes' own controllers sent the request.
    is_from_control_plane: bool = False
    neighbours: Neighbours | None = None
    # OWNER: the topmost built-in workload above the object.
    owner: Workload | None = None
    # HISTORY: the pod templates that the workload could be rolled back to.
    history: Sequence[Object] = ()


class Draft(msgspec.Struct, gc=False):
    """One object on its way through the rules."""

    workload: Workload
    facts: Facts
    now: float
    evidence: Evidence
    is_placeholder: bool
    patch: PodPatch
    # The spread constraints that the pod comes with.
    constraints: list[Json]
    spreads: list[Spread] = []
    questions: list[Question] = []

    def ask(self, question: Question) -> Evidence:
        """If the answer is not in yet, the caller gets it and decides again."""
        self.questions.append(question)
        return self.evidence

    def has_constraint(self, key: str, when: str | None = None) -> bool:
        return any(
            each.get("topologyKey") == key and when in (None, each.get("whenUnsatisfiable"))
            for each in self.constraints
        )


class Rule(Model):
    """Subclasses' fields are the rule's options, and their docstring goes into the schema."""

    name: ClassVar[str]
    # Whether the built-in policy and the chart's default policy name it.
    is_default: ClassVar[bool] = True
    # A guard holds for every policy that names it, and only an exemption lifts it. Of any other
    # rule, the first policy's wins, and authors may opt out.
    is_guard: ClassVar[bool] = False
    # The kinds that it judges, with their API groups.
    kinds: ClassVar[dict[str, str]] = GROUPS
    # The pod's spec fields that it may change, which a re-applied bare pod gets back.
    changes: ClassVar[tuple[str, ...]] = ()

    def concerns(self, workload: Workload) -> bool:
        """False passes the turn to the next policy that names the rule."""
        return True

    def placeholders(self) -> Match | None:
        """Pods that count as placeholders, though they lack the label."""
        return None

    def mutate(self, draft: Draft) -> Outcomes:
        """Edit a new pod, or say why not. For a workload: its future pods."""
        return ()

    def judge(self, draft: Draft) -> Outcomes:
        """Judge an object as it is about to be stored."""
        return ()
