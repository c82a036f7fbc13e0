"""Where the real scheduler puts pods, without podkeel and with it."""

from tests.harness.control_plane import ControlPlane
from tests.harness.manifests import apart, spread, workload
from tests.harness.scene import Scene
from tests.harness.server import Server

WEB = {"app": "web"}
SURGE = {"maxSurge": 1, "maxUnavailable": 1}


def uneven_rollouts(web):
    return sum(web.roll().ready().per_zone() != [1, 1, 1] for _ in range(30))


def stacked_rollouts(web):
    return sum(web.roll().ready().per_node()[0] > 1 for _ in range(15))


def placed(web):
    return f"{'/'.join(map(str, web.per_node()))}, {web.pending()} Pending"


# The nodes' zones, the CPUs already taken of each node's 4, the workload, and what to count.
CASES = {
    "uneven rollouts of 30, no constraint": ("abcc", "3", workload(), uneven_rollouts),
    "uneven rollouts of 30, the author's hard constraint": (
        "abcc",
        "3",
        workload(topologySpreadConstraints=[spread(WEB)]),
        uneven_rollouts,
    ),
    "uneven rollouts of 30, the author's soft constraint": (
        "abcc",
        "3",
        workload(topologySpreadConstraints=[spread(WEB, "ScheduleAnyway")]),
        uneven_rollouts,
    ),
    "stacked rollouts of 15, hard anti-affinity": (
        "abc",
        "3",
        workload(affinity=apart(WEB), strategy=SURGE),
        stacked_rollouts,
    ),
    "6 replicas with hard anti-affinity on 3 nodes": (
        "abc",
        "",
        workload(replicas=6, affinity=apart(WEB)),
        placed,
    ),
    "18 replicas on 9 nodes, 6 of them half full": (
        "abcabcabc",
        "222222",
        workload(replicas=18),
        placed,
    ),
    "6 replicas on 6 nodes without zones": ("------", "11111", workload(replicas=6), placed),
}


def run(home):
    with (
        ControlPlane(home) as cluster,
        Server(home / "podkeel", "--kubeconfig", cluster.kubeconfig) as server,
    ):
        server.register(cluster)
        for name, (zones, taken, manifest, measure) in CASES.items():
            results = []
            for baseline in (True, False):
                scene = Scene(cluster, server)
                for node, cpu in zip(scene.nodes(zones), taken, strict=False):
                    scene.fill(node, cpu)
                results.append(
                    measure(scene.deploy(manifest, scene.namespace(baseline=baseline)).settled())
                )
                scene.clear()
            print(f"{name}: without {results[0]}; with {results[1]}", flush=True)
