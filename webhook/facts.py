"""What the rules know about the cluster. The defaults are what is assumed without one."""

from dataclasses import dataclass, field

import msgspec

from webhook.nodes import NodeSet
from webhook.objects import Fields, Labels, Metadata

CURRENT_MINOR_VERSION = 36


class PriorityClass(Fields):
    metadata: Metadata = msgspec.field(default_factory=Metadata)
    value: int = 0
    global_default: bool = False


@dataclass(slots=True)
class Facts:
    minor_version: int = CURRENT_MINOR_VERSION
    has_karpenter: bool = False
    namespaces: dict[str, Labels] = field(default_factory=dict)
    priority_classes: dict[str, PriorityClass] = field(default_factory=dict)
    assume_classes_exist: bool = True
    # By topology key. None for a key whose nodes are still being listed.
    nodes_lacking: dict[str, NodeSet | None] = field(default_factory=dict)
