"""The eviction rule never stops what is already running."""

import pytest

from tests.harness.control_plane import warnings_of
from tests.harness.kubelet import pod_path
from tests.harness.manifests import BLOCKER, DO_NOT_DISRUPT, SAFE_TO_EVICT, pod, policy, workload
from tests.harness.programs import eventually


def annotate(deployed, annotations):
    changes = {"spec": {"template": {"metadata": {"annotations": annotations}}}}
    return deployed.cluster.patch(deployed.path, changes, check=False)


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet"])
def test_an_old_offender_can_scale_roll_roll_back_and_replace_pods(scene, cluster, kind):
    scene.nodes("abc")
    namespace = scene.namespace(baseline=True)
    web = scene.deploy(workload(kind, annotations=BLOCKER), namespace).ready()
    scene.install_podkeel(namespace)

    cluster.run("kubectl", "scale", "-n", namespace, f"{kind}/web", "--replicas=4")
    web.ready().scale(5).ready()
    cluster.run(
        "kubectl",
        "delete",
        "pod",
        "-n",
        namespace,
        web.pods()[0]["metadata"]["name"],
        "--wait=false",
    )
    for each in web.ready().roll().ready().pods():
        assert SAFE_TO_EVICT not in each["metadata"]["annotations"]
        assert each["metadata"]["annotations"]["podkeel.dev/removed"] == SAFE_TO_EVICT

    assert annotate(web, {SAFE_TO_EVICT: None}).is_success
    web.ready()
    undone = cluster.run("kubectl", "rollout", "undo", "-n", namespace, f"{kind}/web")
    assert "retained revision" in undone.stderr
    assert (
        cluster.get(web.path)["spec"]["template"]["metadata"]["annotations"][SAFE_TO_EVICT]
        == "false"
    )
    web.ready()

    assert annotate(web, {DO_NOT_DISRUPT: "true"}).status_code == 403
    assert annotate(web, {SAFE_TO_EVICT: "on-completion"}).status_code == 403


def test_another_workloads_history_does_not_excuse_a_blocker(scene):
    namespace = scene.namespace(baseline=True)
    scene.deploy(
        workload(name="old", labels={"app": "web", "age": "old"}, annotations=BLOCKER), namespace
    )
    scene.install_podkeel(namespace)
    assert annotate(scene.deploy(workload(), namespace), BLOCKER).status_code == 403


def test_a_pod_with_a_blocker_can_lose_its_finalizer(scene, cluster):
    namespace = scene.namespace(baseline=True)
    manifest = pod("held", annotations=BLOCKER)
    manifest["metadata"]["finalizers"] = ["example.com/hold"]
    path = pod_path(cluster.create(manifest, namespace))
    scene.install_podkeel(namespace)
    cluster.api.delete(path).raise_for_status()
    cluster.patch(path, {"metadata": {"finalizers": None}})
    assert cluster.get(path) is None


@pytest.mark.parametrize("route", ["", "/status"])
def test_a_blocker_cannot_be_added_to_a_running_pod(scene, cluster, route):
    scene.nodes("a")
    [running] = scene.deploy(workload(replicas=1), scene.namespace()).ready().pods()
    response = cluster.patch(
        pod_path(running) + route, {"metadata": {"annotations": BLOCKER}}, check=False
    )
    assert response.status_code == 403


def test_a_label_that_the_owner_selects_on_is_not_removed(scene, cluster):
    scene.server.use_policies(
        [policy(rules={"zoneSpread": {}, "evictionAnnotations": {"extraTools": ["spot-ocean"]}})]
    )
    scene.nodes("a")
    namespace = scene.namespace(baseline=True)
    manifest = workload(
        replicas=1, labels={"app": "web", "spotinst.io/restrict-scale-down": "true"}
    )
    web = scene.deploy(manifest, namespace).ready()
    scene.install_podkeel(namespace)
    web.scale(3).ready()
    assert len(cluster.pods(namespace)) == 3
    assert cluster.submit(manifest, scene.namespace()).status_code == 403


def test_a_blocker_that_cannot_be_removed_is_counted(scene, cluster, server):
    rules = {"evictionAnnotations": {"extraTools": ["gke"]}}
    server.use_policies([policy("late", rules=rules)])
    selector = {"cloud.google.com/extended-duration-pods": "1"}
    owned = pod(owner=("apps/v1", "ReplicaSet", "web"), nodeSelector=selector)
    response = cluster.submit(owned, scene.namespace(), dry_run=True)
    assert response.is_success
    assert "extended-duration-pods" in warnings_of(response)[0]
    eventually(lambda: server.metric("podkeel_findings_total", policy="late", action="warn"))


def test_only_a_node_can_send_a_mirror_pod(scene, cluster):
    [node] = scene.nodes("a")
    namespace = scene.namespace()
    mirror = pod(annotations={"kubernetes.io/config.mirror": "1", **BLOCKER}, nodeName=node)
    assert cluster.submit(mirror, namespace, dry_run=True).status_code == 403
    as_node = (f"--as=system:node:{node}", "--as-group=system:masters")
    cluster.run("kubectl", *as_node, "create", "-n", namespace, "-f-", stdin=mirror)
