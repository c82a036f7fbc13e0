"""How promptly the controller acts, how much it writes, and what a large cluster costs it."""

import random
import statistics
import time

import psutil

from benchmarks.large import NODES, REPLICAS, LargeCluster
from tests.e2e.test_waiting import refuse
from tests.harness.control_plane import ControlPlane
from tests.harness.controller import Controller
from tests.harness.kubelet import pod_path
from tests.harness.manifests import pod, policy, workload
from tests.harness.programs import eventually, memory_mib
from tests.harness.scene import Scene
from tests.harness.server import Server
from webhook.kube.marks import DELETION_COST

PATIENCE_SECONDS = 4
POLICY = policy(
    rules={
        "zoneSpread": {"patience": f"{PATIENCE_SECONDS}s"},
        "softAntiAffinity": {},
        "evictionAnnotations": {"expireAfter": "168h"},
        "rebalance": {},
    }
)


def seconds_until(condition, since=None):
    since = since or time.monotonic()
    eventually(condition, 300, pause=0.02)
    return time.monotonic() - since


def summary(times):
    return f"median {statistics.median(times):.2f} s, longest {max(times):.2f} s"


def small_cluster(scene):
    scene.nodes("aabbcc")
    controller, chance = scene.controller(), random.Random(0)
    web, created = scene.deploy(workload(cpu="10m"), scene.namespace()).ready(), 3
    for _ in range(10):
        most = chance.randint(9, 24)
        created += most - 3 + 2
        web.scale(most).ready().ordered()
        web.lose(chance.sample(web.pods(), 2)).ready().ordered().scale(3).ready()
    print(f"writes per pod created: {controller.writes() / created:.2f}")

    for node in list(scene.zones)[4:]:
        scene.fill(node, "4")
    refusals, overshoots = [], []
    for _ in range(5):
        web = scene.deploy(workload(), scene.namespace()).settled()
        refuse(web)
        refusals.append(seconds_until(lambda web=web: not web.pending()))
        namespace, began = scene.namespace(), time.monotonic()
        web = scene.deploy(workload(), namespace).settled()
        overshoots.append(
            seconds_until(lambda web=web: not web.pending(), began) - PATIENCE_SECONDS
        )
    print(f"from a refusal to the binding: {summary(refusals)}")
    print(f"from the end of patience to the binding: {summary(overshoots)}")

    standby, began = scene.controller(is_active=False), time.monotonic()
    web = scene.deploy(workload(), scene.namespace()).settled()
    scene.stop(controller)
    late = seconds_until(lambda: not web.pending(), began) - PATIENCE_SECONDS
    scene.stop(standby)
    unnoticed = seconds_until(lambda: not scene.new_pods_wait(web.namespace))
    print(f"the active replica is killed: a pod runs {late:.1f} s late")
    print(f"both are killed: new pods stop waiting after {unnoticed:.1f} s", flush=True)
    scene.clear()


def seconds_to_order(cluster, namespace, number):
    """Bind one more replica beside one of a workload's, and wait for its cost."""
    model = cluster.pods(namespace, f"app=app-{number:05}")[0]
    node, kept = model["spec"].pop("nodeName"), ("labels", "ownerReferences", "generateName")
    manifest = {**pod(), **model, "metadata": {key: model["metadata"][key] for key in kept}}
    stored = cluster.create(manifest, namespace)
    binding = {"metadata": {"name": stored["metadata"]["name"]}, "target": {"name": node}}
    cluster.api.post(f"{pod_path(stored)}/binding", json=binding).raise_for_status()
    return seconds_until(
        lambda: DELETION_COST in cluster.get(pod_path(stored))["metadata"].get("annotations", {})
    )


def large_cluster(cluster, server):
    large = LargeCluster(cluster, server)
    scene = Scene(cluster, server)
    for first, last in large.growing():
        began = time.monotonic()
        controller = Controller(cluster, server.policy_file, wait=False)
        scene.controllers.append(controller)
        eventually(lambda c=controller: c.is_ready() and c.is_active(), 300, pause=0.5)
        active = time.monotonic() - began
        time.sleep(1)
        through = seconds_until(
            lambda c=controller: time.sleep(0.5) or not c.metric("podkeel_controller_backlog"),
            began,
        )
        assert controller.metric("podkeel_watched_objects", collection="nodes") == NODES
        busy = psutil.Process(controller.process.pid).cpu_percent(10)
        quiet_writes = controller.writes()
        numbers = range(first // REPLICAS, first // REPLICAS + 10)
        times = [seconds_to_order(cluster, large.namespace_of(n), n) for n in numbers]
        print(
            f"{last} pods: active in {active:.1f} s, through all in {through:.1f} s, "
            f"{memory_mib(controller.process):.0f} MiB; when quiet {quiet_writes:.0f} writes and "
            f"{busy:.0f}% of a core; from a binding to its cost: {summary(times)}",
            flush=True,
        )
        scene.stop(controller)
        cluster.api.delete("/apis/coordination.k8s.io/v1/namespaces/podkeel/leases")


def run(home):
    with (
        ControlPlane(home) as cluster,
        Server(home / "podkeel", "--kubeconfig", cluster.kubeconfig, policies=[POLICY]) as server,
    ):
        server.register(cluster)
        scene = Scene(cluster, server)
        scene.autoscaler()
        small_cluster(scene)
        large_cluster(cluster, server)
