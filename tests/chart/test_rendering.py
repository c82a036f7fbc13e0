"""What the chart renders, with no cluster."""

import json
import runpy
import shutil
import subprocess
from typing import ClassVar

import pytest
import yaml

from tests.harness.manifests import policy
from tests.harness.programs import ROOT, provide_helm
from tests.harness.release import CHART
from webhook import rules
from webhook.policy import loader
from webhook.rules.contract import Rule

EVERYTHING = {
    "rules": {"evictionAnnotations": {"expireAfter": "168h"}},
    "certificates": {"source": "cert-manager"},
    "placeholders": {"zones": ["a", "b"], "seconds": 18000},
    **{part: {"enabled": True} for part in ("scan", "autoscaling", "networkPolicy")},
    **{
        part: {"enabled": True, "labels": {"team": "x"}}
        for part in ("serviceMonitor", "alerts", "dashboard")
    },
}


@pytest.fixture
def helm(need):
    need(provide_helm)

    def template(values, chart=CHART):
        command = [
            "helm",
            "template",
            "podkeel",
            chart,
            "-n",
            "podkeel",
            "--kube-version=1.34.0",
            "-f-",
        ]
        return subprocess.run(command, input=json.dumps(values), capture_output=True, text=True)

    return template


@pytest.fixture
def render(helm):
    return lambda **values: by_name(helm(values))


def by_name(result):
    assert result.returncode == 0, result.stderr
    return {(o["kind"], o["metadata"]["name"]): o for o in yaml.safe_load_all(result.stdout) if o}


def policies_of(objects):
    return loader.from_texts("chart", objects["ConfigMap", "podkeel-policies"]["data"]).policies


def first_webhook(objects):
    return objects["MutatingWebhookConfiguration", "podkeel"]["webhooks"][0]


def namespace_terms(objects):
    terms = first_webhook(objects)["namespaceSelector"]["matchExpressions"]
    return {
        (term["key"].rpartition("/")[2], term["operator"]): term.get("values") for term in terms
    }


def test_it_renders_the_same_every_time(helm):
    assert len({helm(EVERYTHING).stdout for _ in range(3)} - {""}) == 1


def test_the_defaults(render):
    objects = render()
    [default] = policies_of(objects)
    assert (default.spec.mode, len(default.spec.rules.names)) == ("opt-in", 4)
    webhook = first_webhook(objects)
    assert (webhook["failurePolicy"], webhook["timeoutSeconds"]) == ("Ignore", 3)
    assert "caBundle" not in webhook["clientConfig"]
    assert not [kind for kind, _ in objects if kind == "CronJob"]


def test_no_role_has_a_wildcard(render):
    roles = [o for (kind, _), o in render(**EVERYTHING).items() if kind.endswith("Role")]
    assert len(roles) >= 3
    assert "*" not in json.dumps(roles)


def test_the_optional_objects(render):
    objects = render(**EVERYTHING)
    assert objects["ServiceMonitor", "podkeel"]["metadata"]["labels"]["team"] == "x"
    assert "fail_open_count" in json.dumps(objects["PrometheusRule", "podkeel"]["spec"])
    assert json.loads(objects["ConfigMap", "podkeel-dashboard"]["data"]["podkeel.json"])["panels"]
    leaf = objects["Certificate", "podkeel"]["spec"]
    assert leaf["dnsNames"] == ["podkeel.podkeel.svc"]
    assert {"name": "tls", "secret": {"secretName": leaf["secretName"]}} in objects[
        "Deployment", "podkeel"
    ]["spec"]["template"]["spec"]["volumes"]


@pytest.mark.parametrize("off", [False, None])
def test_a_rule_can_be_turned_off(render, off):
    [default] = policies_of(render(rules={"softAntiAffinity": off, "zoneSpread": {"maxSkew": 2}}))
    assert default.spec.rules.names == ["zoneSpread", "placeholderPriority", "evictionAnnotations"]
    assert default.spec.rules.zone_spread.max_skew == 2


def test_every_example_policy_can_be_given_in_values(render):
    examples = [
        json.loads(json.dumps(yaml.safe_load(f.read_text())))
        for f in (ROOT / "policies").glob("*.yaml")
    ]
    assert policies_of(render(policies=examples)) == loader.load(ROOT / "policies").policies


def test_a_narrowing_holds_only_if_every_policy_has_it(render):
    selector = {"matchLabels": {"tier": "prod"}}
    match = {"namespaces": ["a"], "excludeNamespaces": ["x"], "namespaceSelector": selector}
    narrow, wide = (
        policy("narrow", "opt-in", match=match),
        policy("wide", "opt-in", unlabelled="audit"),
    )
    system = ["kube-system", "kube-public", "kube-node-lease", "podkeel"]
    assert namespace_terms(render(policies=[narrow])) == {
        ("metadata.name", "NotIn"): [*system, "x"],
        ("metadata.name", "In"): ["a"],
        ("mode", "Exists"): None,
        ("tier", "In"): ["prod"],
    }
    for both in ([narrow, wide], [wide, narrow]):
        assert namespace_terms(render(policies=both)) == {("metadata.name", "NotIn"): system}


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"mode": "on"}, "mode"),
        ({"replica": 3}, "replica"),
        ({"rules": {"zoneSpred": {}}}, "zoneSpred"),
        ({"rules": {"evictionAnnotations": {"expireAfter": "7d"}}}, "expireAfter"),
        ({"policies": [policy("Bad Name")]}, "name"),
        (policy(), "--set-file policies=FILE"),
        ({"exemptions": [{"match": {}, "rules": ["zoneSpread"], "reason": "x"}]}, "match"),
        ({"hostNetwork": True}, "the kubelet's"),
        ({"certificates": {"source": "secret"}}, "certificates.source=secret needs"),
    ],
)
def test_bad_values_are_refused_before_they_reach_a_cluster(helm, values, cause):
    result = helm(values)
    assert result.returncode == 1
    assert cause in result.stderr


def test_the_generated_files_are_current():
    for path, text in runpy.run_path(ROOT / "charts" / "generate.py")["files"]().items():
        assert path.read_text() == text, "run: make schema"


def test_a_new_rule_that_judges_pods_is_sent_every_new_pod(helm, monkeypatch, tmp_path):
    class NewRule(Rule):
        name: ClassVar[str] = "newRule"

        def judge(self, draft):
            return ()

    def new_pods(**chosen):
        objects = by_name(helm({"rules": chosen}, chart))
        webhooks = objects["ValidatingWebhookConfiguration", "podkeel"]["webhooks"]
        return next(each for each in webhooks if each["name"] == "new-pods.podkeel.dev")

    monkeypatch.setattr(rules, "RULES", (*rules.RULES, NewRule))
    files = runpy.run_path(ROOT / "charts" / "generate.py")["files"]()
    chart = shutil.copytree(CHART, tmp_path / "podkeel", ignore=lambda *_: ["values.schema.json"])
    (chart / "files/generated.json").write_text(files[CHART / "files/generated.json"])
    assert "matchConditions" in new_pods()
    assert "matchConditions" not in new_pods(newRule={})
    assert "matchConditions" not in new_pods(newRule={}, evictionAnnotations=False)


def judged_resources(objects):
    webhooks = objects["ValidatingWebhookConfiguration", "podkeel"]["webhooks"] or []
    return {name for each in webhooks for rule in each["rules"] for name in rule["resources"]}


def test_only_kinds_that_a_rule_judges_are_sent(render):
    assert {"pods", "rollouts"} <= judged_resources(render())
    assert "poddisruptionbudgets" not in judged_resources(render())
    rules = {"disruptionBudgets": {}, "evictionAnnotations": False}
    assert judged_resources(render(policies=[policy(rules=rules)])) == {"poddisruptionbudgets"}


def test_the_cron_job_and_soft_spread_stand_in_for_the_controller(render):
    for is_enabled in (True, False):
        objects = render(rules=EVERYTHING["rules"], controller={"enabled": is_enabled})
        assert (("CronJob", "podkeel-expire") in objects) != is_enabled
        spec = objects["Deployment", "podkeel"]["spec"]["template"]["spec"]
        # Helm 3 cannot patch a list that has a key twice.
        zones, nodes = spec["topologySpreadConstraints"]
        assert zones["topologyKey"] != nodes["topologyKey"]
        assert (nodes["whenUnsatisfiable"] == "DoNotSchedule") == is_enabled


def test_a_release_with_no_controller_values_gets_the_defaults(render):
    assert render(controller=None) == render()


AWKWARD = """%YAML 1.1
---
# Words that Helm would read as booleans and numbers.
apiVersion: podkeel.dev/v1
kind: Policy
metadata: {name: "first", annotations: {note: "é <b> {{ x }}, 5, no"}}
spec:
  mode: enforce
  match: &match
    namespaces: [no, 007, 1e3]
    namespaceSelector:
      matchLabels: {y: on}
  rules:
    zoneSpread:
    evictionAnnotations: False
--- # The second.
{"apiVersion": "podkeel.dev/v1", "kind": "Policy", "metadata": {"name": "second"},
 "spec": {"mode": "audit", "rules": {"disruptionBudgets": {}, "evictionAnnotations":false},
  "match": {"namespaces": ["b"], "namespaceSelector": {"matchLabels": {"y": "on"}}}}}
"""


def test_a_policy_file_is_stored_as_it_is_and_read_as_podkeel_reads_it(render):
    objects = render(policies=AWKWARD)
    assert objects["ConfigMap", "podkeel-policies"]["data"] == {"file_1.yaml": AWKWARD}
    terms = namespace_terms(objects)
    assert (terms["metadata.name", "In"], terms["y", "In"]) == (["no", "007", "1e3", "b"], ["on"])
    assert "pods" not in judged_resources(objects)


def test_helm_reads_every_example_file_as_podkeel_does(render):
    texts = [file.read_text() for file in (ROOT / "policies").glob("*.yaml")]
    objects = render(policies=[AWKWARD, *texts])
    helms = objects["ConfigMap", "podkeel-preflight"]["data"]["as-helm-reads-them"]
    assert loader.from_texts("", {"": helms}).policies == policies_of(objects)


def damaged(node, junk):
    """Each copy of the data that has one value replaced."""
    yield junk
    if isinstance(node, dict):
        for key, value in node.items():
            yield from (node | {key: each} for each in damaged(value, junk))
    elif isinstance(node, list):
        yield from ([each] for each in damaged(node[0], junk))


@pytest.mark.parametrize("junk", [None, "x", 5, ["x"], {"x": "y"}])
def test_a_bad_policy_file_gets_as_far_as_the_preflight_check(render, junk):
    terms = {"matchLabels": {"a": "b"}, "matchExpressions": [{"key": "a", "operator": "Exists"}]}
    match = {"namespaces": ["a*"], "excludeNamespaces": ["b"], "namespaceSelector": terms}
    rule = {"extraTools": ["gke"], "ignoreTools": ["karpenter"], "extraKeys": [{"key": "a"}]}
    whole = policy(rules={"evictionAnnotations": rule}, match=match, unlabelled="audit")
    texts = [json.dumps(each) for each in damaged(whole, junk)]
    assert ("Job", "podkeel-preflight") in render(policies=[*texts, "a: [", "\t"])


def test_false_turns_a_rule_off_in_a_subchart(need, tmp_path):
    need(provide_helm)
    shutil.copytree(CHART, tmp_path / "charts" / "podkeel")
    (tmp_path / "Chart.yaml").write_text("{apiVersion: v2, name: platform, version: 1.0.0}")
    (tmp_path / "values.yaml").write_text("podkeel: {rules: {zoneSpread: false}}")
    command = ["helm", "template", "podkeel", tmp_path, "--kube-version=1.34.0"]
    command += ["--set=podkeel.rules.softAntiAffinity=false"]
    [default] = policies_of(by_name(subprocess.run(command, capture_output=True, text=True)))
    assert default.spec.rules.names == ["placeholderPriority", "evictionAnnotations"]


def test_what_aks_no_longer_excludes_the_chart_does(render):
    annotated = render(webhook={"annotations": {"admissions.enforcer/disabled": "true"}})
    assert namespace_terms(annotated)["managedby", "NotIn"] == ["aks"]
    assert ("managedby", "NotIn") not in namespace_terms(render())
