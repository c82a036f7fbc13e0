"""Which nodes a pod may land on, by the scheduler's rules for selectors, affinity and taints."""

from collections.abc import Iterable

import msgspec

from webhook.objects import Fields, Metadata, NodeSelectorTerm, Spec, Toleration
from webhook.selectors import holds

# Node rules larger than this are not evaluated, so that no pod can make a request slow.
_LARGEST_QUESTION_BYTES = 8192
_REMEMBERED_ANSWERS = 512


class Taint(Fields):
    key: str = ""
    value: str = ""
    effect: str = ""


class NodeSpec(Fields):
    taints: list[Taint] = []
    unschedulable: bool = False


class Node(Fields):
    metadata: Metadata
    spec: NodeSpec = msgspec.field(default_factory=NodeSpec)


_CORDON = Taint("node.kubernetes.io/unschedulable", "", "NoSchedule")


def _tolerates(toleration: Toleration, taint: Taint) -> bool:
    return (
        toleration.effect in ("", taint.effect)
        and toleration.key in ("", taint.key)
        # Exists passes; so do numeric operators, as "may land" is the cautious answer.
        and (toleration.operator not in ("", "Equal") or toleration.value == taint.value)
    )


def _term_selects(term: NodeSelectorTerm, node: Metadata) -> bool:
    return (
        bool(term.match_expressions or term.match_fields)
        and all(holds(requirement, node.labels) for requirement in term.match_expressions)
        and all(holds(field, {"metadata.name": node.name}) for field in term.match_fields)
    )


def _may_land(spec: Spec, node: Node) -> bool:
    if not spec.node_selector.items() <= node.metadata.labels.items():
        return False
    for taint in [*node.spec.taints, _CORDON] if node.spec.unschedulable else node.spec.taints:
        repels = taint.effect != "PreferNoSchedule"
        if repels and not any(_tolerates(toleration, taint) for toleration in spec.tolerations):
            return False
    terms = spec.required_node_terms
    return not terms or any(_term_selects(term, node.metadata) for term in terms)


class NodeSet:
    """Nodes that never change; a changed cluster gets a new set."""

    def __init__(self, nodes: Iterable[Node] = ()) -> None:
        self._nodes = tuple(nodes)
        self._answers: dict[bytes, bool] = {}

    def may_host(self, spec: Spec) -> bool:
        if not self._nodes:
            return False
        question = msgspec.json.encode(
            (spec.node_selector, spec.tolerations, spec.required_node_terms)
        )
        if len(question) > _LARGEST_QUESTION_BYTES:
            return True
        answer = self._answers.get(question)
        if answer is None:
            if len(self._answers) >= _REMEMBERED_ANSWERS:
                self._answers.clear()
            answer = self._answers[question] = any(_may_land(spec, node) for node in self._nodes)
        return answer
