"""The chart's selectors and conditions call podkeel whenever it could act, and seldom otherwise."""

import json
from contextlib import contextmanager

import pytest

from tests.harness.control_plane import warnings_of
from tests.harness.kubelet import pod_path
from tests.harness.manifests import (
    BLOCKER,
    DO_NOT_DISRUPT,
    SAFE_TO_EVICT,
    apart,
    custom_resource,
    job,
    pod,
    policy,
    workload,
)
from tests.harness.programs import eventually
from tests.harness.release import CHART, NAMESPACE
from webhook.kube.blockers import TOOLS

EVICTION = {
    "extraTools": [tool for tool in TOOLS if tool not in ("cluster-autoscaler", "karpenter")],
    "extraKeys": [{"key": "example.com/keep"}, {"key": "pinned", "section": "labels"}],
    "expireAfter": "168h",
}
POLICIES = [
    policy(
        "placement",
        rules={"zoneSpread": {}, "softAntiAffinity": None},
        match={"namespaces": ["team-*"]},
    ),
    policy(
        "eviction",
        rules={"evictionAnnotations": EVICTION, "disruptionBudgets": {}},
        match={"namespaces": ["team-*", "ops"]},
    ),
]
KEYS = [
    (each.section, each.key, (each.values or ["x"])[0]) for tool in TOOLS.values() for each in tool
]
KEYS += [("annotations", "example.com/keep", ""), ("labels", "pinned", "yes")]


@pytest.fixture(scope="module")
def installed(new_release):
    with new_release() as release:
        release.cluster.define(custom_resource("openreports.io", "Report", "v1alpha1"))
        release.cluster.define(custom_resource("argoproj.io", "Rollout", "v1alpha1"))
        release.apply(
            policies=POLICIES,
            webhook={"failurePolicy": "Fail"},
            scan={"enabled": True},
            controller={"enabled": False},
        )
        release.wait_until_patching(release.cluster.add_namespace(name="team-a"))
        yield release


@contextmanager
def calls(release, mutate, validate):
    before = release.calls("mutate"), release.calls("validate")
    yield
    assert (release.calls("mutate") - before[0], release.calls("validate") - before[1]) == (
        mutate,
        validate,
    )


def test_an_ordinary_pod_makes_one_call_in_its_life(installed):
    cluster, manifest = installed.cluster, pod("ordinary")
    manifest["metadata"]["finalizers"] = ["example.com/hold"]
    with calls(installed, mutate=1, validate=0):
        path = pod_path(cluster.create(manifest, "team-a"))
        eventually(lambda: cluster.get(path)["status"]["phase"] == "Running")
        cluster.patch(path, {"metadata": {"labels": {"more": "yes"}}})
        cluster.api.delete(path)
        cluster.patch(path, {"metadata": {"finalizers": None}})


def test_a_deployment_is_judged_once_and_scaling_not_at_all(installed):
    cluster, path = installed.cluster, "/apis/apps/v1/namespaces/team-a/deployments/scaled"
    with calls(installed, mutate=2, validate=1):
        cluster.create(workload(name="scaled", replicas=1), "team-a")
        cluster.patch(path, {"spec": {"replicas": 2}})
        eventually(lambda: cluster.get(path)["status"].get("readyReplicas") == 2)


def test_namespaces_that_no_policy_reaches_make_no_call(installed):
    with calls(installed, mutate=0, validate=0):
        installed.cluster.create(
            pod(annotations=BLOCKER), installed.cluster.add_namespace(name="teams")
        )
    assert (
        installed.cluster.submit(
            pod(annotations=BLOCKER), installed.cluster.add_namespace(name="ops")
        ).status_code
        == 403
    )


@pytest.mark.parametrize(("section", "key", "value"), KEYS)
def test_every_key_that_a_policy_names_is_caught(installed, section, key, value):
    cluster = installed.cluster
    change = {"spec" if section == "nodeSelector" else "metadata": {section: {key: value}}}
    blocked = pod()
    for part, fields in change.items():
        blocked[part] |= fields
    assert cluster.submit(blocked, "team-a").status_code == 403

    namespace = cluster.add_namespace(name=f"team-{KEYS.index((section, key, value))}")
    gated = pod_path(cluster.create(pod(schedulingGates=[{"name": "wait"}]), namespace))
    assert cluster.patch(gated, change, check=False).status_code == 403
    if section != "nodeSelector":
        assert cluster.patch(f"{gated}/status", change, check=False).status_code == 403
    cluster.create(workload(replicas=0), namespace)
    deployment = f"/apis/apps/v1/namespaces/{namespace}/deployments/web"
    assert cluster.patch(deployment, {"spec": {"template": change}}, check=False).status_code == 403


@pytest.mark.parametrize(
    "kind", ["StatefulSet", "ReplicaSet", "DaemonSet", "ReplicationController", "Rollout"]
)
def test_every_workload_kind_is_caught(installed, kind):
    manifest = workload(kind, annotations={DO_NOT_DISRUPT: "true"})
    if kind == "ReplicationController":
        manifest["apiVersion"], manifest["spec"]["selector"] = "v1", {"app": "web"}
    if kind == "Rollout":
        manifest["apiVersion"] = "argoproj.io/v1alpha1"
    assert installed.cluster.submit(manifest, "team-a").status_code == 403


def test_a_key_put_on_the_workload_itself_draws_its_warning(installed):
    cluster = installed.cluster
    cluster.create(workload(name="misplaced", replicas=0), "team-a")
    path = "/apis/apps/v1/namespaces/team-a/deployments/misplaced"
    assert (
        "protects nothing"
        in warnings_of(cluster.patch(path, {"metadata": {"annotations": BLOCKER}}))[0]
    )


@pytest.mark.parametrize("kind", ["Pod", "Deployment"])
@pytest.mark.parametrize("annotations", [None, {DO_NOT_DISRUPT: "false"}])
def test_a_new_owner_is_judged_only_beside_a_key(installed, kind, annotations):
    cluster, name = installed.cluster, f"owned-{len(annotations or ())}"
    if kind == "Pod":
        path = pod_path(cluster.create(pod(name, annotations=annotations), "team-a"))
    else:
        cluster.create(workload(name=name, replicas=0, annotations=annotations), "team-a")
        path = f"/apis/apps/v1/namespaces/team-a/deployments/{name}"
    owner = {"apiVersion": "example.com/v1", "kind": "Database", "name": "db", "uid": "1"}
    with calls(installed, mutate=0, validate=1 if annotations else 0):
        cluster.patch(f"{path}?dryRun=All", {"metadata": {"ownerReferences": [owner]}})


def test_a_key_in_a_rollouts_strategy_is_caught(installed):
    manifest = workload("Rollout", name="canary") | {"apiVersion": "argoproj.io/v1alpha1"}
    installed.cluster.create(manifest, "team-a")
    path = "/apis/argoproj.io/v1alpha1/namespaces/team-a/rollouts/canary"
    change = {"spec": {"strategy": {"canary": {"canaryMetadata": {"annotations": BLOCKER}}}}}
    assert installed.cluster.patch(path, change, check=False).status_code == 403


def test_a_budget_is_judged_when_its_terms_change(installed):
    cluster = installed.cluster
    budget = {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "web"}}
    terms = {"selector": {"matchLabels": {"app": "web"}}, "maxUnavailable": 1}
    path = "/apis/policy/v1/namespaces/team-a/poddisruptionbudgets/web"
    with calls(installed, mutate=0, validate=1):
        cluster.create(budget | {"spec": terms}, "team-a")
        eventually(lambda: cluster.get(path)["status"].get("observedGeneration"))
        cluster.patch(path, {"metadata": {"labels": {"more": "yes"}}})
    # Not counted: the API server tries a refused patch again if its cached copy was behind.
    assert cluster.patch(path, {"spec": {"maxUnavailable": 0}}, check=False).status_code == 403


@pytest.mark.parametrize("side", ["false", "true"])
def test_a_changed_bare_pod_can_be_applied_again(installed, side):
    manifest = pod(f"again-{side}", affinity=apart({"app": f"again-{side}"}))
    for _ in range(2):
        installed.cluster.run(
            "kubectl", "apply", f"--server-side={side}", "-n", "team-a", "-f-", stdin=manifest
        )


@pytest.mark.parametrize(
    ("account", "request_", "is_allowed"),
    [
        ("podkeel", "get secrets/podkeel-certificates -n podkeel", True),
        ("podkeel", "get secrets/other -n podkeel", False),
        ("podkeel", "create secrets -n podkeel", False),
        ("podkeel", "list secrets -A", False),
        ("podkeel", "patch pods -A", False),
        ("podkeel", "list pods -A", False),
        ("podkeel", "patch mutatingwebhookconfigurations/podkeel", True),
        ("podkeel", "patch mutatingwebhookconfigurations/other", False),
        ("podkeel", "watch leases/podkeel-controller -n podkeel", True),
        ("podkeel", "update leases/podkeel-controller -n podkeel", False),
        ("podkeel", "watch configmaps/cluster-autoscaler-status -n kube-system", True),
        ("podkeel", "list configmaps -n kube-system", False),
        ("podkeel", "get rollouts.argoproj.io -A", True),
        ("podkeel-preflight", "get deployments/podkeel -n podkeel", False),
        ("podkeel-scan", "patch pods -A", False),
        ("podkeel-expire", "delete pods -A", False),
    ],
)
def test_least_privilege(installed, account, request_, is_allowed):
    user = f"--as=system:serviceaccount:{NAMESPACE}:{account}"
    answer = installed.cluster.run("kubectl", "auth", "can-i", user, *request_.split(), check=False)
    assert answer.stdout.strip() == ("yes" if is_allowed else "no")


def run_cron_job(release, name):
    cluster = release.cluster
    cluster.run(
        "kubectl", "-n", NAMESPACE, "create", "job", f"{name}-now", f"--from=cronjob/podkeel-{name}"
    )
    status = f"/apis/batch/v1/namespaces/{NAMESPACE}/jobs/{name}-now"
    eventually(lambda: {"succeeded", "failed"} & cluster.get(status)["status"].keys())
    outputs = [
        each.output()
        for each in release.runtime.containers.values()
        if name in each.pod["metadata"]["name"]
    ]
    assert cluster.get(status)["status"].get("succeeded") == 1, outputs
    return outputs[0]


def test_the_expire_cron_job_ends_protection(installed):
    cluster = installed.cluster
    namespace = cluster.add_namespace(name="team-jobs")
    cluster.create(job(annotations=BLOCKER), namespace)
    [running] = eventually(
        lambda: [p for p in cluster.pods(namespace) if p["status"]["phase"] == "Running"]
    )
    cluster.patch(f"{pod_path(running)}/status", {"status": {"startTime": "2020-01-01T00:00:00Z"}})
    run_cron_job(installed, "expire")
    assert SAFE_TO_EVICT not in json.dumps(
        cluster.get(pod_path(running))["metadata"].get("annotations")
    )


def test_the_scan_cron_job_publishes_reports(installed):
    stale = {"apiVersion": "openreports.io/v1alpha1", "kind": "Report"}
    stale["metadata"] = {"name": "podkeel", "labels": {"app.kubernetes.io/managed-by": "podkeel"}}
    installed.cluster.create(stale, "default")
    assert "Not seen" not in run_cron_job(installed, "scan")
    reports = installed.cluster.get("/apis/openreports.io/v1alpha1/reports")["items"]
    namespaces = {report["metadata"]["namespace"] for report in reports}
    assert NAMESPACE in namespaces
    assert "default" not in namespaces


def test_every_option_makes_objects_that_the_api_server_accepts(installed):
    options = [
        "autoscaling.enabled=true",
        "networkPolicy.enabled=true",
        "dashboard.enabled=true",
        "hostNetwork=true",
        "port=10260",
        "auditOnly=true",
        "webhook.annotations.a=b",
        "webhook.namespaceSelector.matchLabels.a=b",
        "webhook.objectSelector.matchLabels.a=b",
        "podLabels.a=b",
        "nodeSelector.a=b",
    ]
    rendered = installed.helm("template", "other", CHART, "--set", ",".join(options)).stdout
    created = installed.cluster.run(
        "kubectl", "apply", "--dry-run=server", "--validate=strict", "-f-", stdin=rendered
    )
    assert "horizontalpodautoscaler.autoscaling/other-podkeel created" in created.stdout
