"""How much room a pod takes, as the scheduler adds it up."""

from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal

import msgspec
from kubernetes.utils import parse_quantity

from webhook.kube.objects import Container, Fields, Labels, Spec


class _Resources(Fields):
    requests: Labels = {}


class _Port(Fields):
    host_port: int = 0


class SizedContainer(Container):
    resources: _Resources = msgspec.field(default_factory=_Resources)
    restart_policy: str = ""
    ports: list[_Port] = []


class SizedSpec(Spec):
    containers: Sequence[SizedContainer] = ()
    init_containers: Sequence[SizedContainer] = ()
    resources: _Resources | None = None
    overhead: Labels = {}
    resource_claims: list[Fields] = []


def amount(quantity: str) -> Decimal:
    """0 for one that is too large or too odd to be meant."""
    try:
        number: Decimal = parse_quantity(quantity)
    except ValueError, ArithmeticError:
        return Decimal(0)
    return number if number.is_finite() and number.adjusted() < 19 else Decimal(0)


def requests_of(spec: SizedSpec) -> dict[str, Decimal]:
    """Sidecars run beside the containers, and beside each init container that starts later."""
    running: dict[str, Decimal] = defaultdict(Decimal)
    peak: dict[str, Decimal] = defaultdict(Decimal)
    for container in spec.init_containers:
        for name, quantity in container.resources.requests.items():
            peak[name] = max(peak[name], running[name] + amount(quantity))
            if container.restart_policy == "Always":
                running[name] += amount(quantity)
    for container in spec.containers:
        for name, quantity in container.resources.requests.items():
            running[name] += amount(quantity)
    total = {name: max(running[name], peak[name]) for name in running}
    for name, quantity in spec.resources.requests.items() if spec.resources else ():
        total[name] = amount(quantity)
    for name, quantity in spec.overhead.items():
        total[name] = total.get(name, Decimal(0)) + amount(quantity)
    return total
