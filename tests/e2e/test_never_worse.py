"""Each exception in the rules, run beside the same workload without podkeel."""

import pytest

from tests.harness.manifests import (
    apart,
    pod,
    policy,
    priority_class,
    spread,
    workload,
)
from tests.harness.programs import eventually
from webhook.kube.objects import HOSTNAME, PREFERRED, ZONE

WEB = {"app": "web"}


def both_ways(scene, manifest, measure, prepare=None):
    """`measure` without podkeel and with it, on the same nodes, one after the other."""
    results = []
    for baseline in (True, False):
        namespace = scene.namespace(baseline=baseline)
        if prepare:
            prepare(namespace)
        results.append(measure(scene.deploy(manifest, namespace).settled()))
        eventually(lambda n=namespace: scene.empty(n) or not scene.cluster.pods(n))
    return results


def crowding(deployed):
    return deployed.per_node()[0]


def pending(deployed):
    return deployed.pending()


def test_the_zone_spread_does_not_crowd_the_emptier_nodes(scene):
    for node in scene.nodes("aaabbbccc")[::3] + list(scene.zones)[1::3]:
        scene.fill(node, "2")
    without, with_podkeel = both_ways(scene, workload(replicas=18), crowding)
    assert with_podkeel <= without


@pytest.mark.parametrize("kind", ["Deployment", "ReplicaSet", "StatefulSet"])
def test_an_empty_node_in_the_larger_zone_does_not_outweigh_the_emptier_zone(scene, kind):
    for node, cpu in zip(scene.nodes("acc"), "203", strict=True):
        scene.fill(node, cpu)
    assert scene.deploy(workload(kind, replicas=4), scene.namespace()).settled().per_zone() == [
        2,
        2,
    ]


@pytest.mark.parametrize("constraints", [[], [spread(WEB, "ScheduleAnyway")]])
def test_a_node_that_comes_to_prefer_no_pods_gets_no_more(scene, constraints):
    [avoided] = scene.nodes("a")
    scene.nodes("bb")
    labels = {**WEB, "component": "api"}
    manifest = workload(replicas=4, labels=labels, topologySpreadConstraints=constraints)
    web = scene.deploy(manifest, scene.namespace()).ready()
    assert "podAntiAffinity" in web.pods()[0]["spec"]["affinity"]
    taints = [{"key": "old", "effect": "PreferNoSchedule"}]
    scene.cluster.patch(f"/api/v1/nodes/{avoided}", {"spec": {"taints": taints}})
    scene.sync()
    assert web.lose(web.on(avoided)).scale(8).ready().on(avoided) == []


def test_a_term_between_replicas_does_not_repel_a_workload_with_like_labels(scene):
    scene.nodes("abb")
    wish = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["b"]}]}
    worker = workload(
        "StatefulSet",
        name="worker",
        replicas=6,
        labels={**WEB, "component": "worker"},
        affinity={"nodeAffinity": {PREFERRED: [{"weight": 100, "preference": wish}]}},
    )

    def add_web(namespace):
        assert scene.deploy(workload("StatefulSet"), namespace).settled().per_node() == [1, 1, 1]

    assert both_ways(scene, worker, lambda each: each.per_zone(), add_web) == [[6], [6]]


@pytest.mark.parametrize(("zones", "options"), [("abbbbb", {}), ("aabbbb", {"nodeSkew": 1})])
def test_replicas_do_not_pile_up_in_a_much_smaller_zone(scene, zones, options):
    scene.server.use_policies([policy(rules={"zoneSpread": options})])
    scene.nodes(zones)
    without, with_podkeel = both_ways(scene, workload(replicas=6), crowding)
    assert with_podkeel <= without


def test_the_authors_soft_spread_does_not_come_to_outvote_their_preference(scene):
    nodes = scene.nodes("ac")
    for node in nodes:
        scene.fill(node, "2")
    term = {"topologyKey": ZONE, "labelSelector": {"matchLabels": {"app": "db"}}}
    manifest = workload(
        affinity={"podAntiAffinity": {PREFERRED: [{"weight": 100, "podAffinityTerm": term}]}},
        topologySpreadConstraints=[spread(WEB, "ScheduleAnyway")],
    )
    without, with_podkeel = both_ways(
        scene,
        manifest,
        lambda web: len(web.ready().roll().ready().on(nodes[0])),
        lambda namespace: scene.cluster.create(
            pod("db", {"app": "db"}, cpu="0", nodeName=nodes[0]), namespace
        ),
    )
    assert with_podkeel <= without


@pytest.mark.parametrize("zones", ["------", "abc---"])
def test_nodes_without_a_zone_keep_the_schedulers_own_spread(scene, zones):
    for node in scene.nodes(zones)[1:]:
        scene.fill(node, "1")
    without, with_podkeel = both_ways(scene, workload(replicas=6), crowding)
    assert with_podkeel <= without


def test_a_zone_of_tainted_nodes_leaves_nothing_pending_under_a_hard_spread(scene):
    scene.server.use_policies(
        [policy(rules={"zoneSpread": {"whenUnsatisfiable": "DoNotSchedule"}})]
    )
    scene.nodes("ab")
    scene.nodes("c", taints=[{"key": "gpu", "effect": "NoSchedule"}])
    assert both_ways(scene, workload(replicas=6), pending) == [0, 0]


def test_a_full_zone_leaves_nothing_pending(scene):
    scene.fill(scene.nodes("abc")[0], "4")
    assert both_ways(scene, workload(replicas=6), pending) == [0, 0]


def test_a_workload_pinned_to_one_zone_spreads_as_before(scene):
    scene.fill(scene.nodes("aaab")[0], "2")
    without, with_podkeel = both_ways(
        scene, workload(replicas=6, nodeSelector={ZONE: "a"}), crowding
    )
    assert with_podkeel <= without


def test_a_preferred_node_affinity_still_wins(scene):
    [cheap] = scene.nodes("a", labels={"spot": "true"})
    scene.nodes("bc")
    wish = {"matchExpressions": [{"key": "spot", "operator": "Exists"}]}
    manifest = workload(
        affinity={"nodeAffinity": {PREFERRED: [{"weight": 100, "preference": wish}]}}
    )
    without, with_podkeel = both_ways(scene, manifest, lambda web: web.nodes().count(cheap))
    assert with_podkeel >= without > 1


def test_a_rollout_under_the_authors_hard_spread_survives_a_full_zone(scene):
    scene.fill(scene.nodes("abc")[0], "3.25")
    manifest = workload(cpu="500m", topologySpreadConstraints=[spread(WEB)])
    assert both_ways(scene, manifest, lambda web: len(web.ready().roll().ready().nodes())) == [3, 3]


def test_the_authors_soft_spread_ends_rollouts_even(scene):
    scene.fill(scene.nodes("abcc")[0], "3")
    manifest = workload(topologySpreadConstraints=[spread(WEB, "ScheduleAnyway")])
    without, with_podkeel = both_ways(
        scene, manifest, lambda web: max(web.roll().ready().per_zone()[0] for _ in range(12))
    )
    assert with_podkeel == 1 < without


def test_softened_replicas_do_not_stack_on_zones_of_unequal_size(scene):
    scene.fill(scene.nodes("abcccc")[2], "2")
    manifest = workload(
        replicas=6, affinity=apart(WEB), strategy={"maxSurge": 0, "maxUnavailable": 1}
    )
    results = both_ways(
        scene, manifest, lambda web: max(crowding(web.roll().ready()) for _ in range(3))
    )
    assert results == [1, 1]


@pytest.mark.parametrize("term", [{"app": "cache"}, {"tier": "heavy"}], ids=["other", "wider"])
def test_isolation_from_other_workloads_stays(scene, term):
    scene.server.use_policies([policy(rules={"softAntiAffinity": {"patience": "1s"}})])
    scene.controller()
    nodes = scene.nodes("abc")

    def add_neighbour(namespace):
        labels = {"app": "cache", "tier": "heavy"}
        cache = workload(name="cache", replicas=1, labels=labels, nodeSelector={HOSTNAME: nodes[0]})
        scene.deploy(cache, namespace).ready()

    manifest = workload(replicas=4, labels={**WEB, "tier": "heavy"}, affinity=apart(term))
    namespace = scene.namespace()
    add_neighbour(namespace)
    assert nodes[0] not in scene.deploy(manifest, namespace).ready().nodes()


@pytest.mark.parametrize(
    "options",
    [
        {"kind": "StatefulSet"},
        {"hostNetwork": True},
        {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]},
    ],
    ids=["quorum", "ports", "disks"],
)
def test_terms_that_protect_something_stay_hard(scene, cluster, options):
    scene.nodes("abc")

    def add_claim(namespace):
        size, modes = {"storage": "1Gi"}, ["ReadWriteMany"]
        volume = {"capacity": size, "accessModes": modes, "hostPath": {"path": "/data"}}
        claim = {"resources": {"requests": size}, "accessModes": modes, "volumeName": namespace}
        header = {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": namespace}}
        scene.cluster_wide({**header, "spec": volume})
        header = {**header, "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}}
        cluster.create({**header, "spec": claim}, namespace)
        path = f"/api/v1/namespaces/{namespace}/persistentvolumeclaims/data"
        eventually(lambda: cluster.get(path)["status"]["phase"] == "Bound")

    manifest = workload(replicas=4, affinity=apart(WEB), **options)
    results = both_ways(scene, manifest, lambda web: (web.per_node(), web.pending()), add_claim)
    assert results == [([1, 1, 1], 1)] * 2


def test_a_stateful_set_is_spread_across_its_revisions(scene):
    scene.fill(scene.nodes("abcc")[0], "3")
    without, with_podkeel = both_ways(
        scene, workload("StatefulSet"), lambda db: db.ready().roll().ready().per_zone()[0]
    )
    assert with_podkeel == 1 < without


def unevenly_loaded(scene, zones):
    """One node empty, and the others half full."""
    nodes = scene.nodes(zones)
    for node in nodes[1:]:
        scene.fill(node, "2")
    return nodes


@pytest.mark.parametrize("label", ["member", "version", "helm.sh/chart", "pod-index"])
def test_workloads_that_are_one_group_of_replicas_stay_apart(scene, label):
    unevenly_loaded(scene, "abc")
    namespace, group = scene.namespace(), {"app": "quorum"}
    members = [
        scene.deploy(
            workload(name=name, replicas=1, labels={**group, label: name}, affinity=apart(group)),
            namespace,
        ).settled()
        for name in "abcd"
    ]
    assert len({node for each in members for node in each.nodes()}) == 3
    assert members[3].pending() == 1


def test_a_surge_pod_does_not_land_on_its_predecessors_host_path(scene):
    unevenly_loaded(scene, "abc")
    manifest = workload(
        replicas=1, affinity=apart(WEB), volumes=[{"name": "v", "hostPath": {"path": "/v"}}]
    )
    manifest["spec"]["template"]["spec"]["containers"][0]["volumeMounts"] = [
        {"name": "v", "mountPath": "/v"}
    ]
    results = both_ways(
        scene, manifest, lambda web: web.ready().nodes() != web.roll().ready().nodes()
    )
    assert results == [True, True]


def test_pods_that_are_meant_to_stay_pending_do(scene):
    scene.nodes("abc")
    scene.cluster_wide(priority_class("spare", -1))
    manifest = workload(replicas=5, affinity=apart(WEB), priorityClassName="spare")
    assert both_ways(scene, manifest, pending) == [2, 2]


@pytest.mark.parametrize("kind", ["podAffinity", "podAntiAffinity"])
def test_a_preference_about_another_workload_still_wins(scene, cluster, kind):
    nodes = scene.nodes("aabbcc")
    for node in nodes[:2] if kind == "podAffinity" else nodes[2:]:
        scene.fill(node, "2")
    term = {"topologyKey": ZONE, "labelSelector": {"matchLabels": {"app": "db"}}}
    manifest = workload(
        replicas=6, affinity={kind: {PREFERRED: [{"weight": 100, "podAffinityTerm": term}]}}
    )
    results = both_ways(
        scene,
        manifest,
        lambda web: sum(node in nodes[:2] for node in web.nodes()),
        lambda namespace: cluster.create(pod("db", nodeName=nodes[0]), namespace),
    )
    assert results == ([6, 6] if kind == "podAffinity" else [0, 0])


def test_the_preferred_anti_affinity_of_public_charts_still_gets_its_spread(scene):
    for node in scene.nodes("aaabc")[3:]:
        scene.fill(node, "2")
    term = {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": WEB}}
    manifest = workload(
        affinity={"podAntiAffinity": {PREFERRED: [{"weight": 1, "podAffinityTerm": term}]}}
    )
    without, with_podkeel = both_ways(scene, manifest, lambda web: web.per_zone()[0])
    assert with_podkeel == 1 < without


def test_one_zone_under_karpenter_keeps_the_schedulers_own_spread(scene, cluster, karpenter):
    karpenter(True)
    unevenly_loaded(scene, "aaa")
    without, with_podkeel = both_ways(scene, workload(replicas=6), lambda web: web.per_node())
    assert with_podkeel == without == [4, 1, 1]


def test_a_pool_that_is_empty_at_admission_keeps_the_schedulers_own_spread(scene):
    scene.nodes("-")
    manifest = workload(replicas=6, nodeSelector={"pool": "later"})
    twins = [
        scene.deploy(manifest, scene.namespace(baseline=each)).settled() for each in (True, False)
    ]
    assert all(
        "topologySpreadConstraints" not in each["spec"] for web in twins for each in web.pods()
    )


def test_softening_keeps_the_zone_spread_where_some_nodes_have_no_zone(scene):
    for node in scene.nodes("aaabc-")[3:]:
        scene.fill(node, "1")
    without, with_podkeel = both_ways(
        scene, workload(affinity=apart(WEB)), lambda web: web.per_zone()[0]
    )
    assert with_podkeel <= without


def test_the_first_rollout_after_install_does_not_stall(scene):
    scene.nodes("abc")
    namespace = scene.namespace(baseline=True)
    strategy = {"maxSurge": 1, "maxUnavailable": 1}
    manifest = workload(labels={**WEB, "component": "api"}, affinity=apart(WEB), strategy=strategy)
    web = scene.deploy(manifest, namespace).ready()
    scene.install_podkeel(namespace)
    assert web.roll().ready().per_node() == [1, 1, 1]


def test_a_constraint_that_counts_a_whole_release_still_ends_rollouts_even(scene):
    unevenly_loaded(scene, "aabbcc")
    release = {"app.kubernetes.io/instance": "edge"}
    labels = {
        **release,
        "app.kubernetes.io/name": "ingress",
        "app.kubernetes.io/component": "controller",
    }
    own = spread(release, "ScheduleAnyway")
    strategy = {"maxSurge": 1, "maxUnavailable": 1}
    manifest = workload(
        labels=labels, affinity=apart(labels), topologySpreadConstraints=[own], strategy=strategy
    )
    web = scene.deploy(manifest, scene.namespace()).ready()
    assert [web.roll().ready().per_zone() for _ in range(15)] == [[1, 1, 1]] * 15
    assert own in web.pods()[0]["spec"]["topologySpreadConstraints"]
    assert web.scale(6).ready().roll().ready().per_node() == [1] * 6
