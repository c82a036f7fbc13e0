"""`podkeel explain`, on pods that the real webhook admitted and the real scheduler placed."""

import json
import time
from datetime import datetime

import pytest

from tests.harness.installed import install
from tests.harness.kubelet import pod_path
from tests.harness.manifests import budget, job, pod, policy, workload
from tests.harness.programs import eventually
from tests.harness.server import podkeel
from webhook.cluster.client import Client
from webhook.commands.explain.nodes import nodes_for
from webhook.kube.marks import DELETION_COST, RELEASED, ZONE_WAIT
from webhook.kube.objects import ZONE, Spec, timestamp_of

WAITING = policy(rules={"zoneSpread": {"whenUnsatisfiable": "Wait", "patience": "10m"}})


def explain(cluster, namespace, what, *flags):
    result = podkeel("explain", what, "-n", namespace, *flags, env=cluster.env)
    assert result.returncode == 0, result.stderr
    if "json" in flags:
        return json.loads(result.stdout)
    assert len(result.stdout.splitlines()) <= 24
    return result.stdout


@pytest.fixture
def waiting(scene, cluster):
    """Three replicas, of which one waits for zone c, which is full."""
    scene.server.use_policies([WAITING])
    scene.fill(scene.nodes("abc")[2], "4")
    namespace = scene.namespace()
    with install(cluster, [WAITING], has_controller=True):
        leases = "/apis/coordination.k8s.io/v1/namespaces/podkeel/leases"
        lease = cluster.get(f"{leases}/keel-controller") | {
            "metadata": {"name": "podkeel-controller"}
        }
        cluster.create(lease, "podkeel")
        eventually(
            lambda: (
                ZONE_WAIT in cluster.create(pod(), namespace, dry_run=True)["metadata"]["labels"]
            )
        )
        yield scene.deploy(workload(), namespace).settled()
        cluster.api.delete(f"{leases}/podkeel-controller")


def test_a_pending_pod_says_what_it_waits_for_and_until_when(waiting, cluster):
    namespace = waiting.namespace
    [pending] = [each for each in waiting.pods() if "nodeName" not in each["spec"]]
    name = pending["metadata"]["name"]
    found = explain(cluster, namespace, f"pod/{name}", "-o", "json")
    assert (found["kind"], found["name"], found["policies"]) == (
        "Deployment",
        "web",
        {"default": "enforce"},
    )
    assert (found["zones"], found["applied"]) == ({"a": 1, "b": 1, "c": 0}, {"zoneSpread": 3})
    [wait] = found["pending"][0]["waits"]
    created = datetime.fromisoformat(pending["metadata"]["creationTimestamp"])
    assert wait["waitsFor"] == "room in c"
    assert (datetime.fromisoformat(wait["until"]) - created).total_seconds() == 600
    shown = explain(cluster, namespace, "deploy/web")
    assert "add a waiting spread" in shown and "Insufficient cpu" in shown

    cluster.run(
        "kubectl",
        "-n",
        namespace,
        "create",
        "rolebinding",
        "view",
        "--clusterrole=view",
        f"--serviceaccount={namespace}:default",
    )
    limited = cluster.write_kubeconfig("team", cluster.token_for(namespace, "default"), namespace)
    shown = explain(cluster, namespace, "deployment/web", "--kubeconfig", limited)
    for part in (
        "3 of 3 got zoneSpread",
        "waits for a zone with fewer",
        "by the policy assumed",
        "Not seen    the installed policies",
    ):
        assert part in shown

    cluster.api.delete("/apis/coordination.k8s.io/v1/namespaces/podkeel/leases/keel-controller")
    assert "Start podkeel's controller" in explain(cluster, namespace, "deployment/web")

    stamp = {RELEASED[ZONE_WAIT]: f"refused {timestamp_of(time.time())}"}
    cluster.patch(
        pod_path(pending), {"metadata": {"labels": {ZONE_WAIT: None}, "annotations": stamp}}
    )
    waiting.ready()
    assert "the autoscaler will add no node for it" in explain(cluster, namespace, "deploy/web")


def test_an_uneven_workload_is_told_who_goes_first_and_what_will_even_it(scene, cluster):
    scene.nodes("ab")
    web = scene.deploy(workload(replicas=4), scene.namespace()).ready()
    scene.nodes("c")
    with install(cluster, [policy()], has_controller=True):
        shown = explain(cluster, web.namespace, "Deployment.apps/web")
    for part in (
        "a=2  b=2  c=0",
        "spread 2/2/0",
        "no order is set",
        "has room",
        "Add the rule rebalance",
    ):
        assert part in shown

    first = web.pods()[2]
    cluster.patch(pod_path(first), {"metadata": {"annotations": {DELETION_COST: "-5"}}})
    with install(cluster, [policy(rules={"zoneSpread": {}, "rebalance": {}})], has_controller=True):
        found = explain(cluster, web.namespace, "deployments/web", "-o", "json")
        explain(cluster, web.namespace, "deployments/web")
    assert found["rebalance"].startswith("after 10m of 2/2/0, it makes room")
    survivors = {each["metadata"]["name"] for each in web.scale(3).ready().pods()}
    assert survivors == {each["pod"] for each in found["scaleDown"][1:]}


def test_each_kind_and_each_reason_to_do_nothing(scene, cluster):
    exemption = {"match": {"names": ["db"]}, "rules": ["zoneSpread"], "reason": "Latency"}
    policies = [policy(exemptions=[exemption])]
    scene.server.use_policies(policies)
    scene.nodes("ab")
    namespace = scene.namespace()
    scene.deploy(workload("StatefulSet", "db", 2), namespace).ready()
    scene.deploy(workload(name="hidden", replicas=1), namespace).ready()
    for each in (pod("bare"), pod("member", owner=("example.com/v1", "Cluster", "pg")), job()):
        cluster.create(each, namespace)
    eventually(lambda: len(cluster.pods(namespace)) == 6)
    others = {"matchExpressions": [{"key": "app", "operator": "NotIn", "values": ["hidden"]}]}
    with install(cluster, policies, objectSelector=others):
        for what, parts in {
            "sts/db": ("exempt: Latency", "db-1 (", "the highest ordinal goes first"),
            "deploy/hidden": ("objectSelector leaves it out",),
            "pod/bare": ("zoneSpread: applied when the pod was admitted",),
            "cluster/pg": ("Cluster is not among the rule's kinds",),
            "job/batch": ("Job is not among the rule's kinds",),
        }.items():
            shown = explain(cluster, namespace, what)
            assert all(part in shown for part in parts)
    for what, cause in {
        "web": "name the kind too",
        "deploy/typo": 'there is no Deployment "typo"',
        "deploymnet/hidden": 'did you mean "Deployment"?',
    }.items():
        result = podkeel("explain", what, "-n", namespace, env=cluster.env)
        assert (result.returncode, cause in result.stderr) == (2, True)


def test_a_sample_of_many_nodes_finds_every_usable_zone(api_server, monkeypatch):
    monkeypatch.setattr("webhook.commands.explain.nodes._SAMPLE", 5)
    repelling = [{"key": "gpu", "effect": "NoSchedule"}]
    names = [api_server.add_node(zone) for zone in "a" * 12 + "b" * 12]
    for zone in "c" * 8 + "d" * 8:
        api_server.add_node(zone, taints=repelling)
    api_server.add_node("c")
    in_use = {max(names[:12])}
    nodes = nodes_for(Client.connect(api_server.kubeconfig), Spec(), ZONE, in_use, time.time())
    assert sorted(nodes.domains(Spec(), ZONE).ready) == ["a", "b", "c"]
    assert in_use <= nodes.hosts.keys() and len(nodes.hosts) < 35


def test_it_owns_up_to_a_hard_spread(scene, cluster):
    hard = policy(rules={"zoneSpread": {"whenUnsatisfiable": "DoNotSchedule", "minDomains": 3}})
    scene.server.use_policies([hard])
    scene.nodes("ab")
    web = scene.deploy(workload(), scene.namespace()).settled()
    with install(cluster, [hard]):
        assert "never gives way" in explain(cluster, web.namespace, "deployment/web")


def test_a_pod_that_fits_nowhere_is_not_told_to_wait(waiting, scene, cluster):
    scene.deploy(workload(name="big", cpu="9"), waiting.namespace).settled()
    assert "not holding it back" in explain(cluster, waiting.namespace, "deployment/big")


def test_it_holds_the_loss_of_a_zone_to_the_budget_as_scan_does(scene, cluster):
    scene.nodes("ab")
    web = scene.deploy(workload(), scene.namespace()).ready()
    cluster.create(budget(minAvailable=2), web.namespace)
    assert "budget web asks for 2" in explain(cluster, web.namespace, "deployment/web")
