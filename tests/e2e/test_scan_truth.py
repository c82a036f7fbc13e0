"""A scan says what is so, and advises only what will work. Pods are placed by hand here."""

import json

import pytest

from tests.harness.control_plane import ControlPlane, path_of
from tests.harness.installed import install
from tests.harness.manifests import (
    BLOCKER,
    DO_NOT_DISRUPT,
    SAFE_TO_EVICT,
    budget,
    custom_resource,
    pod,
    policy,
    priority_class,
    replica,
    spread,
    workload,
)
from tests.harness.placed import place, run_deployment
from tests.harness.programs import provide_control_plane
from tests.harness.server import podkeel
from webhook.kube.blockers import SAFE_VOLUMES
from webhook.kube.marks import APPLIED

ADMITTED = {APPLIED: "zoneSpread"}
DISK = [{"name": "cache", "emptyDir": {}}]
KARPENTER = {"karpenter.sh/nodepool": "default"}
RULES = policy()["spec"]["rules"]


@pytest.fixture(scope="module")
def quiet(need, tmp_path_factory):
    need(provide_control_plane)
    with ControlPlane(tmp_path_factory.mktemp("quiet"), controllers=False) as cluster:
        cluster.zones = {zone: [cluster.add_node(zone) for _ in range(2)] for zone in "abc"}
        cluster.add_node("d", taints=[{"key": "gpu", "effect": "NoSchedule"}])
        yield cluster


@pytest.fixture
def namespace(quiet):
    return quiet.add_namespace()


def scan(cluster, *flags):
    result = podkeel("scan", "-o", "json", *flags, env=cluster.env)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def findings(cluster, namespace, *flags):
    return {
        each["name"]: {finding["rule"]: finding for finding in each["findings"]}
        for each in scan(cluster, "-n", namespace, *flags)["workloads"]
    }


def test_only_zones_that_a_workload_may_use_count(quiet, namespace):
    run_deployment(quiet, namespace, "even", "aabbcc", annotations=ADMITTED)
    run_deployment(
        quiet,
        namespace,
        "gpu",
        "aabbcc",
        annotations=ADMITTED,
        tolerations=[{"operator": "Exists"}],
    )
    with install(quiet, [policy()]):
        found = findings(quiet, namespace)
    assert found["even"] == {}
    assert found["gpu"]["unevenZones"]["message"] == "replicas are spread 2/2/2/0 over zones"
    assert "rebalance" in found["gpu"]["unevenZones"]["fix"]


def test_a_workload_is_uneven_only_past_the_skew_that_the_controller_allows(quiet, namespace):
    own = [spread({"app": "web"}, "ScheduleAnyway")]
    run_deployment(quiet, namespace, "web", "aaabc", topologySpreadConstraints=own)
    found = []
    for skew in (1, 2):
        with install(quiet, [policy(rules={"zoneSpread": {"maxSkew": skew}})]):
            found.append("unevenZones" in findings(quiet, namespace)["web"])
    assert found == [True, False]


def test_surviving_a_zone_means_keeping_the_budget(quiet, namespace):
    for name, zones in (("lopsided", "abb"), ("even", "abc"), ("free", "abb")):
        run_deployment(quiet, namespace, name, zones)
    for name in ("lopsided", "even"):
        quiet.create(budget(name, minAvailable=2), namespace)
    found = {each["name"]: each for each in scan(quiet, "-n", namespace)["workloads"]}
    survival = {name: each["survivesZoneLoss"] for name, each in found.items()}
    assert survival == {"lopsided": False, "even": True, "free": True}
    worst = found["lopsided"]["findings"][0]
    assert worst["message"] == "losing b leaves 1 pod; budget lopsided asks for 2"


def test_without_podkeel_it_is_a_preview_and_says_so_once(quiet, namespace):
    for name in ("web", "api"):
        run_deployment(quiet, namespace, name, "abc")
    shown = podkeel("scan", "-n", namespace, env=quiet.env).stdout
    assert shown.count("podkeel is not installed") == shown.count("Install podkeel") == 1
    assert "0 high, 0 medium, 0 low" in shown and "was down" not in shown


def test_the_installed_policy_decides_with_its_exemptions_selectors_and_switch(
    quiet, namespace, tmp_path
):
    for name in ("missed", "exempt", "left-out"):
        run_deployment(quiet, namespace, name, "aa")
    exemption = {"match": {"names": ["exempt"]}, "rules": ["zoneSpread"], "reason": "Latency"}
    policies = [policy(exemptions=[exemption])]
    others = {"matchExpressions": [{"key": "app", "operator": "NotIn", "values": ["left-out"]}]}
    same, other = tmp_path / "same.json", tmp_path / "other.json"
    same.write_text(json.dumps(policies[0]))
    other.write_text(json.dumps(policy()))
    with install(quiet, policies, objectSelector=others):
        run_deployment(quiet, "podkeel", "own", "aa")
        found = findings(quiet, namespace)
        assert findings(quiet, namespace, "--policies", same) == found
        previewed = findings(quiet, namespace, "--policies", other)
        found |= findings(quiet, "podkeel")
    assert "rollout restart deployment/missed" in found["missed"]["missedAdmission"]["fix"]
    for name in ("exempt", "left-out", "own"):
        assert list(found[name]) == ["zoneLoss"]
        assert found[name]["zoneLoss"]["fix"].startswith("No policy spreads it")
    assert previewed["exempt"]["zoneSpread"]["action"] == "would-patch"
    with install(quiet, policies, audit_only=True):
        found = findings(quiet, namespace)["missed"]
    assert "missedAdmission" not in found and "auditOnly off" in found["zoneLoss"]["fix"]


def test_a_pod_that_lacks_only_a_wait_did_not_miss_admission(quiet, namespace):
    own = {
        "maxSkew": 1,
        "topologyKey": "topology.kubernetes.io/zone",
        "whenUnsatisfiable": "ScheduleAnyway",
    }
    own |= {"labelSelector": {"matchLabels": {"app": "own", "pod-template-hash": "5d9f"}}}
    run_deployment(quiet, namespace, "own", "abc", topologySpreadConstraints=[own])
    run_deployment(quiet, namespace, "earlier", "abc", annotations=ADMITTED)
    with install(
        quiet, [policy(rules={"zoneSpread": {"whenUnsatisfiable": "Wait"}})], has_controller=True
    ):
        assert not any("missedAdmission" in each for each in findings(quiet, namespace).values())


def test_an_operators_pods_are_not_said_to_lack_a_strip(quiet, namespace):
    owner = {"apiVersion": "example.com/v1", "kind": "Database", "name": "db", "uid": "1"}
    for name, owners in (("operated", [owner]), ("plain", [])):
        run_deployment(quiet, namespace, name, "abc", owners, annotations=BLOCKER | ADMITTED)
    with install(quiet, [policy()]):
        found = findings(quiet, namespace)
    assert ["missedAdmission" in found[name] for name in ("operated", "plain")] == [False, True]


def test_budgets_are_judged_when_a_policy_names_the_rule(quiet, namespace):
    run_deployment(quiet, namespace, "web", "abc")
    quiet.create(budget("web", minAvailable=3), namespace)
    quiet.create(budget("never", maxUnavailable=0), namespace)
    quiet.create(budget("fine", maxUnavailable=1), namespace)
    assert scan(quiet, "-n", namespace)["budgets"] == []
    with install(quiet, [policy(rules={"disruptionBudgets": {}})]):
        found = scan(quiet, "-n", namespace)["budgets"]
    assert {each["name"]: each["findings"][0]["action"] for each in found} == {
        "never": "deny",
        "web": "warn",
    }


HOLDING = {
    "disk": ({"volumes": DISK}, "localStorage", None),
    "memory": ({"volumes": [{"name": "m", "emptyDir": {"medium": "Memory"}}]}, None, None),
    "declared": ({"volumes": DISK, "annotations": {SAFE_VOLUMES: "cache"}}, None, None),
    "safe": ({"volumes": DISK, "annotations": {SAFE_TO_EVICT: "true"}}, None, None),
    "slow": ({"terminationGracePeriodSeconds": 3600}, None, None),
    "unsafe": ({"annotations": BLOCKER}, "blocker", None),
    "expendable": ({"annotations": BLOCKER, "priorityClassName": "expendable"}, None, None),
    "undisturbed": ({"annotations": {DO_NOT_DISRUPT: "true"}}, None, "blocker"),
    "twice": ({}, "overlappingBudgets", "overlappingBudgets"),
}


def test_each_node_is_held_as_its_own_autoscaler_sees_it(quiet, namespace):
    quiet.create(priority_class("expendable", -11))
    nodes = [quiet.add_node("a"), quiet.add_node("a", KARPENTER)]
    for name in ("one", "two"):
        made = quiet.create(budget(name, {"app": "twice"}, maxUnavailable=1), namespace)
        quiet.patch(
            f"{path_of(made, namespace)}/{name}/status", {"status": {"disruptionsAllowed": 1}}
        )
    pods = [replica(name, **options) for name, (options, _, _) in HOLDING.items()]
    pods += [pod("bare"), pod("custom", owner=("example.com/v1", "Database", "db"))]
    for node in nodes:
        for each in pods:
            place(quiet, namespace, each, node)
        place(quiet, "kube-system", replica("dns"), node)
        protection = {"cluster-autoscaler.kubernetes.io/scale-down-disabled": "true"}
        quiet.patch(f"/api/v1/nodes/{node}", {"metadata": {"annotations": protection}})

    def held():
        report = scan(quiet)
        by_name = {each["name"]: each for each in report["heldNodes"]}
        return report["basis"][1], *(
            {p["name"].split("-")[0]: p["cause"] for p in by_name[node]["pods"]}
            | ({"node": holds[0]["cause"]} if (holds := by_name[node]["holds"]) else {})
            for node in nodes
        )

    basis, by_default, by_karpenter = held()
    assert "assuming cluster-autoscaler with its default flags" in basis
    assert by_karpenter == {name: cause for name, (_, _, cause) in HOLDING.items() if cause}
    assert by_default == {name: cause for name, (_, cause, _) in HOLDING.items() if cause} | {
        "bare": "barePod",
        "custom": "operatorPod",
        "dns": "systemPod",
        "node": "nodeAnnotation",
    }

    program = workload(name="aws-cluster-autoscaler")
    lenient = [
        f"--skip-nodes-with-{what}=false"
        for what in ("local-storage", "system-pods", "custom-controller-pods")
    ]
    program["spec"]["template"]["spec"]["containers"][0] |= {
        "image": "example.com/cluster-autoscaler:v1.34.0",
        "args": [*lenient, "--expendable-pods-priority-cutoff", "-20"],
    }
    quiet.create(program, "kube-system")
    basis, by_flags, _ = held()
    assert "kube-system/aws-cluster-autoscaler" in basis
    assert by_flags.keys() == {"unsafe", "expendable", "twice", "bare", "node"}
    assert scan(quiet, "-n", namespace)["basis"][1] == basis


def test_a_holders_size_counts_sidecars(quiet, namespace):
    sidecar = {
        "name": "mesh",
        "image": "m",
        "restartPolicy": "Always",
        "resources": {"requests": {"cpu": "400m"}},
    }
    place(quiet, namespace, pod(initContainers=[sidecar]), quiet.zones["a"][0])
    [node] = scan(quiet, "-n", namespace)["heldNodes"]
    assert node["pods"][0]["cpu"] == 0.5


def test_no_stored_value_stops_a_command(quiet, namespace, tmp_path):
    node = quiet.add_node("a")
    quiet.patch(
        f"/api/v1/nodes/{node}/status",
        {"status": {"allocatable": {"cpu": "9e400", "memory": "1e-400"}}},
    )
    for cpu in ("1e400", "9223372036854775807Ei", "1e-400"):
        path = place(quiet, namespace, pod(annotations=BLOCKER, cpu=cpu), node)
        quiet.patch(f"{path}/status", {"status": {"startTime": "0000-06-01T00:00:00Z"}})
    quiet.create(budget(minAvailable="0000000000000000000000099%"), namespace)
    quiet.define(custom_resource("argoproj.io", "Rollout", "v1alpha1"))
    odd_term = workload(
        topologySpreadConstraints=[{"topologyKey": "topology.kubernetes.io/zone", "maxSkew": "x"}]
    )
    for number, spec in enumerate(({"replicas": "three"}, {"template": []}, odd_term["spec"])):
        header = {"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout"}
        quiet.create({**header, "metadata": {"name": f"odd-{number}"}, "spec": spec}, namespace)
    (tmp_path / "policy.json").write_text(
        json.dumps(policy(rules=RULES | {"evictionAnnotations": {"expireAfter": "1h"}}))
    )
    for command in (
        ["scan"],
        ["scan", "-o", "json"],
        ["scan", "-o", "html"],
        ["expire", "--dry-run"],
    ):
        result = podkeel(
            *command, "-n", namespace, "--policies", tmp_path / "policy.json", env=quiet.env
        )
        assert (result.returncode, "web-" in result.stdout) == (0, True), result.stderr
    odd_pod = f"pod/{path.rpartition('/')[2]}"
    for what, code in ((odd_pod, 0), ("rollout/odd-0", 0), ("rollout/odd-2", 2)):
        result = podkeel("explain", what, "-n", namespace, env=quiet.env)
        assert (result.returncode, "is not valid" in result.stderr) == (code, bool(code))
