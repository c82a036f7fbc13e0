"""What podkeel knows about the cluster stays current."""

from tests.harness.control_plane import warnings_of
from tests.harness.manifests import (
    BLOCKER,
    example,
    pod,
    policy,
    priority_class,
    review,
    workload,
)
from tests.harness.programs import eventually
from tests.harness.proxy import Proxy
from tests.harness.server import Server
from webhook.background import Background
from webhook.cluster import tracker
from webhook.cluster.client import Client
from webhook.kube.objects import HOSTNAME, ZONE

OPTED_IN = {"podkeel.dev/mode": "enforce"}


def spread_keys(cluster, namespace, **options):
    spec = cluster.create(pod(**options), namespace, dry_run=True)["spec"]
    return [each["topologyKey"] for each in spec.get("topologySpreadConstraints", ())]


def test_nodes_that_lack_the_zone_are_followed(scene, cluster):
    namespace = scene.namespace()
    scene.nodes("a", labels={"pool": "zoned"})
    scene.nodes("-", taints=[{"key": "starting", "effect": "NoSchedule"}])
    assert spread_keys(cluster, namespace) == [ZONE, HOSTNAME]
    assert spread_keys(cluster, namespace, tolerations=[{"operator": "Exists"}]) == []

    [bare] = scene.nodes("-")
    assert spread_keys(cluster, namespace) == []
    assert scene.server.metric("podkeel_pods_skipped_total", reason="node-without-zone") > 0
    assert spread_keys(cluster, namespace, nodeSelector={"pool": "zoned"}) == [ZONE, HOSTNAME]
    cluster.patch(f"/api/v1/nodes/{bare}", {"metadata": {"labels": {ZONE: "b"}}})
    eventually(lambda: spread_keys(cluster, namespace) == [ZONE, HOSTNAME])


def test_a_reload_that_names_another_topology_key_follows_it(scene, cluster):
    namespace = scene.namespace()
    [node] = scene.nodes("a")
    scene.server.use_policies([policy(rules={"zoneSpread": {"topologyKey": "rack"}})])
    assert spread_keys(cluster, namespace) == []
    cluster.patch(f"/api/v1/nodes/{node}", {"metadata": {"labels": {"rack": "1"}}})
    eventually(lambda: spread_keys(cluster, namespace) == ["rack", HOSTNAME, ZONE])


def test_only_a_current_status_counts_as_an_autoscaler(scene, cluster):
    scene.autoscaler()
    long_ago = {"cluster-autoscaler.kubernetes.io/last-updated": "2020-01-04 09:30:00.1 +0100 CET"}
    path = "/api/v1/namespaces/kube-system/configmaps/cluster-autoscaler-status"
    cluster.patch(path, {"metadata": {"annotations": long_ago}})
    eventually(lambda: scene.server.metric("podkeel_autoscalers") == 0)


def test_a_missing_class_leaves_the_placeholder_unchanged(scene, cluster):
    scene.server.use_policies([policy(rules={"placeholderPriority": {"className": "spare"}})])
    namespace, placeholder = scene.namespace(), pod(labels={"podkeel.dev/placeholder": "true"})
    response = cluster.submit(placeholder, namespace, dry_run=True)
    assert response.json()["spec"]["terminationGracePeriodSeconds"] == 30
    assert "priority class spare does not exist" in warnings_of(response)[0]

    scene.cluster_wide(priority_class("spare", -5))
    eventually(
        lambda: cluster.create(placeholder, namespace, dry_run=True)["spec"]["priority"] == -5
    )


def test_rollouts_are_judged(scene, cluster):
    namespace = scene.namespace()
    rollout = workload(annotations=BLOCKER, nodeSelector=None) | {
        "apiVersion": "argoproj.io/v1alpha1",
        "kind": "Rollout",
    }
    assert cluster.submit(rollout, namespace).status_code == 403
    rollout["spec"] = {"workloadRef": {"kind": "Deployment", "name": "web"}}
    cluster.create(rollout, namespace, dry_run=True)


def test_a_namespace_created_a_moment_ago_is_judged_by_its_labels(scene, cluster):
    scene.server.use_policies(example("opt-in"))
    for _ in range(20):
        assert spread_keys(cluster, scene.namespace(OPTED_IN)) == [ZONE, HOSTNAME]


def is_patched(server, namespace):
    return "patch" in server.review("/mutate", review(pod(), namespace=namespace))


def test_facts_survive_lost_watches_and_a_restart(api_server, tmp_path):
    cluster = api_server
    with Proxy(lambda: [("127.0.0.1", cluster.port)]) as link:
        kubeconfig = cluster.write_kubeconfig(
            "linked", cluster.token, url=f"https://127.0.0.1:{link.port}"
        )
        early = cluster.add_namespace(OPTED_IN)
        link.stall()
        with Server(
            tmp_path / "s", "--kubeconfig", kubeconfig, policies=example("opt-in"), wait=False
        ) as server:
            eventually(lambda: server.log())
            assert server.probes.get("/healthz").is_success
            assert server.probes.get("/readyz").status_code == 503
            assert server.http.post("/mutate", json=review(pod())).status_code == 503
            link.resume()
            eventually(server.is_ready)

            # While open connections hang, a new namespace is read live.
            link.stall_open_connections()
            late = cluster.add_namespace(OPTED_IN)
            eventually(
                lambda: server.http.post("/mutate", json=review(pod(), namespace=late)).is_success
            )
            assert is_patched(server, late)

            # With the API server silent, known namespaces are served and unknown ones get an error.
            link.stall()
            assert is_patched(server, early)
            assert (
                server.http.post("/mutate", json=review(pod(), namespace="unseen")).status_code
                == 503
            )

            # A restart forgets old versions, so resuming a watch from before it is a 410.
            cluster.patch(
                f"/api/v1/namespaces/{early}", {"metadata": {"labels": {"podkeel.dev/mode": None}}}
            )
            cluster.kill("kube-apiserver")
            link.resume()
            link.drop_connections()
            eventually(lambda: server.metric("podkeel_cluster_facts_current") == 0)
            assert server.is_ready()
            cluster.start_api_server()
            eventually(lambda: not is_patched(server, early))
            cluster.patch(f"/api/v1/namespaces/{early}", {"metadata": {"labels": OPTED_IN}})
            eventually(lambda: is_patched(server, early))


def test_an_autoscaler_that_comes_and_goes_between_two_polls_is_noticed(
    scene, cluster, monkeypatch
):
    monkeypatch.setattr(tracker, "_DISCOVERY_SECONDS", 3600)
    changes, client = [], Client.connect(cluster.kubeconfig)
    with Background() as background:
        watched = tracker.Tracker(background, client, ("podkeel", "x"), lambda: changes.append(1))
        eventually(watched.is_ready)
        changes.clear()
        scene.autoscaler()
        cluster.api.delete(f"/api/v1/namespaces/kube-system/configmaps/{tracker.AUTOSCALER_STATUS}")
        eventually(lambda: len(changes) >= 2, 15)
