"""Where pods run through a day under the real autoscalers, without podkeel and with it.

Each scenario has its own control plane and process. They mostly wait, so several run at once.
"""

import os
import re
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from benchmarks import real_autoscalers
from benchmarks.real_autoscalers import NAMES, ZONES
from tests.harness.control_plane import ControlPlane
from tests.harness.manifests import apart, pod, policy, priority_class, spread, workload
from tests.harness.programs import eventually, provide_control_plane
from tests.harness.scene import Scene
from tests.harness.server import Server
from webhook.kube.objects import ZONE, seconds_of

THREE_ZONES = {"zoneSpread": {"minDomains": 3}, "softAntiAffinity": {}}
DEFAULTS = {"zoneSpread": {}, "softAntiAffinity": {}}
SERVICES = [f"service-{number}" for number in range(8)]
# Karpenter takes up to half a minute to decide on a consolidation.
QUIET_SECONDS = {"cluster-autoscaler": 20, "karpenter": 40}


class Trial:
    def __init__(self, stack, autoscaler, rules, most=None):
        """With no rules, there is no webhook and no controller."""
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.cluster = cluster = stack.enter_context(ControlPlane(home))
        self.quiet = QUIET_SECONDS[autoscaler]
        self.scene = Scene(cluster, None)
        self.namespace = cluster.add_namespace()
        self.peak = 0
        stack.enter_context(real_autoscalers.running(autoscaler, cluster, most))
        if rules:
            cluster.create(priority_class(preemptionPolicy="Never"))
            flags = ("--kubeconfig", cluster.kubeconfig, "--own-namespace", "podkeel")
            server = Server(home / "podkeel", *flags, policies=[policy(rules=rules)])
            self.scene.server = stack.enter_context(server)
            server.register(cluster)
            self.controller = stack.enter_context(self.scene.controller())

    def deploy(self, name, replicas=3, **options):
        manifest = workload(name=name, replicas=replicas, cpu="400m", **options)
        return self.scene.deploy(manifest, self.namespace)

    def keep_a_node_in(self, zones):
        namespace = self.cluster.add_namespace()
        for zone in zones:
            self.cluster.create(pod(zone, cpu="1m", nodeSelector={ZONE: zone}), namespace)
        self.settle()
        return namespace

    def settle(self):
        """Returns the number of nodes at rest."""
        self.peak = max(self.peak, real_autoscalers.settle(self.cluster, self.quiet))
        nodes = real_autoscalers.nodes(self.cluster)
        self.scene.zones = {n["metadata"]["name"]: n["metadata"]["labels"][ZONE] for n in nodes}
        return len(nodes)


def zones_of(service):
    return [*service.per_zone(), 0, 0, 0][:3]


def is_uneven(service):
    return max(zones_of(service)) - min(zones_of(service)) > 1


def shapes(services):
    return " ".join("/".join(map(str, zones_of(each))) for each in services)


def seconds_to_running(services):
    return {
        each["metadata"]["uid"]: seconds_of(each["status"]["startTime"])
        - seconds_of(each["metadata"]["creationTimestamp"])
        for service in services
        for each in service.pods()
        if "startTime" in each["status"]
    }


def day(trial, starts_with=(), options=lambda name: {}):
    """Eight services are deployed with 3 replicas, scaled to 6-13, scaled back and rolled."""
    keepers = starts_with and trial.keep_a_node_in(starts_with)
    services = [trial.deploy(name, **options(name)) for name in SERVICES]
    if keepers:
        for each in services:
            each.settled()
        trial.scene.empty(keepers)
    steps = (
        lambda number, service: None,
        lambda number, service: service.scale(6 + number),
        lambda number, service: service.scale(3),
        lambda number, service: service.roll(),
    )
    uneven, in_one_zone, nodes, waits = 0, 0, [], {}
    for step in steps:
        for number, service in enumerate(services):
            step(number, service)
        nodes.append(trial.settle())
        assert not any(each.pending() for each in services)
        uneven += sum(map(is_uneven, services))
        in_one_zone += sum(len(each.per_zone()) == 1 for each in services)
        waits |= seconds_to_running(services)
    return (
        f"{uneven} of 32 uneven, {in_one_zone} in one zone; "
        f"nodes at rest {nodes}, at most {trial.peak}; to Running: "
        f"median {statistics.median(waits.values()):.0f} s, longest {max(waits.values()):.0f} s"
    )


def default_day(trial):
    return day(trial, ZONES)


def hand_written_day(trial):
    def hard_spread(name):
        counting = {"minDomains": 3, "matchLabelKeys": ["pod-template-hash"]}
        return {"topologySpreadConstraints": [spread({"app": name}) | counting]}

    return day(trial, options=hard_spread)


def one_per_node(trial):
    services = [trial.deploy(f"s{n}", affinity=apart({"app": f"s{n}"})) for n in range(4)]
    nodes = trial.settle()
    return (
        f"{sum(each.per_node() != [1, 1, 1] for each in services)} of 4 share a node; {nodes} nodes"
    )


def capped_zone(trial):
    services = [trial.deploy(name) for name in SERVICES]
    trial.settle()
    for number, service in enumerate(services):
        service.scale(6 + number)
    nodes = trial.settle()
    others = [
        [s.nodes().count(n) for n, z in trial.scene.zones.items() if z == zone]
        for s in services
        for zone in ZONES[:2]
    ]
    apart_by = [abs(sum(a) - sum(b)) for a, b in zip(others[::2], others[1::2], strict=True)]
    return (
        f"{sum(each.pending() for each in services)} Pending, {nodes} nodes; {shapes(services)}; "
        f"the other two zones are uneven in {sum(each > 1 for each in apart_by)} of 8; "
        f"longest to Running {max(seconds_to_running(services).values()):.0f} s"
    )


def node_skew(trial):
    """How replicas spread over nodes that are there, and how many nodes a large service buys."""
    fixed = [trial.cluster.add_node(zone) for zone in ZONES * 2]
    for node in fixed[:3]:
        trial.scene.fill(node, "2")
    time.sleep(1)
    per_node = [
        trial.scene.deploy(workload(name=f"w{n}", replicas=n), trial.namespace).ready().per_node()
        for n in (9, 18)
    ]
    trial.scene.empty(trial.namespace)
    trial.cluster.api.delete("/api/v1/nodes")
    trial.keep_a_node_in(ZONES)
    trial.scene.deploy(workload(replicas=90, cpu="200m"), trial.namespace)
    at_rest = trial.settle()
    bought = f"90 small ones buy {trial.peak} nodes, {at_rest} at rest"
    return f"9 and 18 replicas on six nodes: {per_node}; {bought}"


def rebalance(trial):
    """Workloads that were spread over two zones, before the policy asked for three."""
    trial.scene.server.use_policies([policy(rules={"zoneSpread": {}})])
    trial.keep_a_node_in(ZONES[:2])
    services = [trial.deploy(f"service-{size}", size) for size in (3, 6, 9)]
    trial.settle()
    before = shapes(services)
    trial.scene.server.use_policies([policy(rules={**THREE_ZONES, "rebalance": {"after": "5s"}})])
    eventually(lambda: not any(map(is_uneven, services)), 400, pause=2)
    trial.settle()

    def picture():
        return {
            *(each["metadata"]["uid"] for each in real_autoscalers.nodes(trial.cluster)),
            *(each["metadata"]["uid"] for service in services for each in service.pods()),
        }

    moves, seen, changed = trial.controller.moves("moved"), picture(), set()
    for _ in range(120):
        time.sleep(5)
        changed |= seen ^ picture()
    return (
        f"{before} became {shapes(services)} in {moves:.0f} evictions; "
        f"in ten quiet minutes {len(changed)} nodes or pods came or went"
    )


# The steps, the rules, and the most nodes of some zones.
SCENARIOS = {
    "rebalance": (rebalance, DEFAULTS, None),
    "day, no webhook": (day, None, None),
    "day, minDomains 3": (day, THREE_ZONES, None),
    "day, no webhook, hard constraints by hand": (hand_written_day, None, None),
    "day from a node in each zone, no webhook": (default_day, None, None),
    "day from a node in each zone, defaults": (default_day, DEFAULTS, None),
    "hard anti-affinity, no webhook": (one_per_node, None, None),
    "hard anti-affinity, defaults": (one_per_node, DEFAULTS, None),
    "a zone capped at one node": (capped_zone, THREE_ZONES, {ZONES[2]: 1}),
    "nodeSkew, no webhook": (node_skew, None, None),
    **{
        f"nodeSkew {skew}": (node_skew, {"zoneSpread": {"nodeSkew": skew}}, None)
        for skew in ("none", 3, 5, 10, 20)
    },
}


def run(_home):
    """ONLY=PATTERN picks scenarios by the start of their line."""

    def report(autoscaler, name):
        with real_autoscalers.isolated(__name__, autoscaler, name) as process:
            result = process.communicate()[0].strip()
        print(f"{autoscaler}, {name}: {result or 'failed'}", flush=True)
        assert process.returncode == 0

    chosen = [
        (autoscaler, name)
        for name in SCENARIOS
        for autoscaler in NAMES
        if (autoscaler == "karpenter" or "nodeSkew" not in name)
        and re.search(os.environ.get("ONLY", ""), f"{autoscaler}, {name}")
    ]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda pair: report(*pair), chosen))


if __name__ == "__main__":
    provide_control_plane()
    steps, rules, most = SCENARIOS[sys.argv[2]]
    with ExitStack() as stack:
        print(steps(Trial(stack, sys.argv[1], rules, most)))
