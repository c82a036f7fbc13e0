"""What podkeel concluded about one object."""

from enum import StrEnum

import msgspec

from webhook.kube.objects import Json
from webhook.rules.contract import Question


class Action(StrEnum):
    """A rule's effect under a mode, as users see it."""

    PATCH = "patch"
    DENY = "deny"
    WARN = "warn"
    SKIP = "skip"
    WOULD_PATCH = "would-patch"
    WOULD_DENY = "would-deny"


class Finding(msgspec.Struct, gc=False, omit_defaults=True):
    policy: str
    rule: str
    action: Action
    message: str
    # The annotation or label that this is about, if any.
    key: str = ""

    @property
    def summary(self) -> str:
        if not self.policy:
            return self.message
        source = f"policy {self.policy}, {self.rule}" if self.rule else f"policy {self.policy}"
        return f"{source}: {self.message}"


class Decision(msgspec.Struct, gc=False):
    findings: list[Finding] = []
    patch: list[Json] = []
    # The whole patch that the pod would get if the auditing policies enforced too.
    withheld_patch: list[Json] = []
    # What rules asked, and for each whether an enforcing policy did.
    questions: dict[Question, bool] = {}
    # The rule and reason of each skip that the metrics count.
    skips: list[tuple[str, str]] = []

    @property
    def allowed(self) -> bool:
        return Action.DENY not in [finding.action for finding in self.findings]
