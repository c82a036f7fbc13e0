"""The rules, and the one list of them."""

from functools import cached_property
from typing import Any, Literal, get_args

from pydantic import model_validator

from webhook.rules.base import PlacementRule
from webhook.rules.eviction_annotations import EvictionAnnotations
from webhook.rules.placeholder_priority import PlaceholderPriority
from webhook.rules.soft_anti_affinity import SoftAntiAffinity
from webhook.rules.zone_spread import ZoneSpread
from webhook.schema import Model, field_error

RuleName = Literal["zoneSpread", "softAntiAffinity", "placeholderPriority", "evictionAnnotations"]
RULE_NAMES: tuple[str, ...] = get_args(RuleName)
# In the order they run: softening tightens the hostname constraint that the spread adds.
PLACEMENT_RULES = (ZoneSpread.name, SoftAntiAffinity.name, PlaceholderPriority.name)


class Rules(Model):
    """A rule that is named is on; {} or nothing means its defaults."""

    zone_spread: ZoneSpread | None = None
    soft_anti_affinity: SoftAntiAffinity | None = None
    placeholder_priority: PlaceholderPriority | None = None
    eviction_annotations: EvictionAnnotations | None = None

    # Runs before Model's check, which refuses a key without a value.
    @model_validator(mode="before")
    @classmethod
    def _named_means_on(cls, given: Any) -> Any:
        if not given:
            raise ValueError(f"names no rule; choose from {', '.join(RULE_NAMES)}")
        if not isinstance(given, dict):
            return given
        for name, options in given.items():
            if name in RULE_NAMES and not isinstance(options, dict | None):
                raise field_error(
                    (name,), "must be {} or a mapping of options; remove the key to turn it off"
                )
        return {name: {} if options is None else options for name, options in given.items()}

    @cached_property
    def placement(self) -> dict[str, PlacementRule]:
        rules = (self.zone_spread, self.soft_anti_affinity, self.placeholder_priority)
        return {rule.name: rule for rule in rules if rule}

    @cached_property
    def names(self) -> list[str]:
        return [*self.placement, *([EvictionAnnotations.name] if self.eviction_annotations else [])]
