"""`podkeel check`, run as a user runs it."""

import json
import os

import pytest
import yaml

from tests.harness.manifests import BLOCKER, budget, custom_resource, pod, policy, workload
from tests.harness.programs import ROOT
from tests.harness.server import podkeel

SHOP = (ROOT / "examples/shop.yaml").read_text()
OBJECTS = list(yaml.safe_load_all(SHOP))
FULL_WIDTH = "".join(chr(ord(letter) + 0xFEE0) for letter in "Deployment")
OPT_IN = ROOT / "policies/opt-in.yaml"


def check(stdin, *flags):
    result = podkeel("check", "-", "-o", "json", *flags, stdin=stdin)
    return result.returncode, json.loads(result.stdout)


def essence(report):
    return [
        (r["name"], r["allowed"], sorted(json.dumps(op, sort_keys=True) for op in r["patch"]))
        for r in report["results"]
    ]


@pytest.fixture(scope="module")
def clean():
    return essence(check(SHOP)[1])


def test_text_shows_the_diff_and_the_denial():
    result = podkeel("check", "examples/shop.yaml", cwd=ROOT)
    assert result.returncode == 1
    assert "built-in policy" in result.stderr
    for part in (
        "deny        examples/shop.yaml:36: policy built-in, evictionAnnotations",
        "-   requiredDuringSchedulingIgnoredDuringExecution:",
        "+   topologySpreadConstraints:",
        "2 workloads: 2 patched, 1 denied",
    ):
        assert part in result.stdout
    assert "\x1b" not in result.stdout


def text_of(manifests, *flags):
    return podkeel("check", "-", *flags, stdin=yaml.safe_dump_all(manifests)).stdout


def test_why_rules_did_nothing_is_shown_on_request():
    manifests = [*OBJECTS, workload("DaemonSet", "agent")]
    short, long = text_of(manifests), text_of(manifests, "-v")
    assert "skip" not in short and "agent" not in short
    assert short.endswith("1 left alone (-v says why)\n")
    assert "the pod is not a placeholder" in long and "tied to their nodes" in long


def test_quiet_shows_denials_and_softened_terms_but_no_patch():
    shown = text_of([*OBJECTS, workload(name="plain")], "-q")
    assert "deny " in shown and "make 1 required anti-affinity term preferred" in shown
    assert not any(part in shown for part in ("topologySpread", "zoneSpread", "plain"))


def test_with_an_autoscaler_pods_wait_for_a_zone():
    def firmness(*flags):
        [result] = check(json.dumps(workload()), *flags)[1]["results"]
        return "DoNotSchedule" in json.dumps(result["patch"])

    assert (firmness(), firmness("--autoscaler"), firmness("--karpenter")) == (False, True, True)


def test_a_policy_test_can_assume_an_autoscaler(tmp_path):
    def case(autoscaler, message):
        expect = {"findings": [{"action": "patch", "message": message}]}
        return {"name": message, "autoscaler": autoscaler, "input": workload(), "expect": expect}

    header = {"apiVersion": "podkeel.dev/v1", "kind": "PolicyTest", "policies": [policy()]}
    cases = [case(True, "a waiting spread"), case(False, "a soft spread")]
    (tmp_path / "test.json").write_text(json.dumps({**header, "cases": cases}))
    result = podkeel("test", tmp_path / "test.json")
    assert result.returncode == 0, result.stdout + result.stderr


def test_braces_in_a_text_value_are_not_taken_for_a_template():
    vault = """\
apiVersion: v1
kind: Pod
metadata:
  name: web
  annotations:
    vault.hashicorp.com/agent-inject-template-db: |
      {{ with secret "db" }}{{ .Data.password }}{{ end }}
"""
    assert check(vault)[0] == 0
    [error] = check(vault + "   labels: {}\n")[1]["errors"]
    assert (error["line"], error["message"].partition(":")[0]) == (8, "not valid YAML")


def test_kinds_with_pod_templates_that_it_cannot_judge_are_named():
    service = {**workload(), "apiVersion": "serving.knative.dev/v1", "kind": "Service"}
    definition = custom_resource("example.com", "Thing")
    definition["spec"]["versions"][0]["schema"]["properties"] = {"containers": {"type": "array"}}
    manifests = [service, definition, {**service, "spec": {"ports": []}}]
    assert text_of(manifests, "-q").splitlines()[:-1] == [
        "not judged: Service.serving.knative.dev holds a pod template (<stdin>:1)"
    ]
    code, report = check(yaml.safe_dump_all(manifests))
    assert (code, len(report["unjudged"])) == (0, 1)


def test_budgets_are_judged_beside_their_workloads_once_a_policy_names_the_rule(tmp_path):
    manifests = [workload(), budget(minAvailable=3), budget("db", maxUnavailable=0)]
    assert "Budget" not in text_of(manifests)
    (tmp_path / "policy.json").write_text(json.dumps(policy(rules={"disruptionBudgets": {}})))
    shown = text_of(manifests, "--policies", tmp_path / "policy.json")
    for part in (
        "PodDisruptionBudget default/db",
        "deny        policy default, disruptionBudgets: maxUnavailable: 0 allows no disruption",
        "warn        policy default, disruptionBudgets: minAvailable: 3 of 3 replicas",
        "1 workload and 2 budgets: 0 patched, 1 denied",
    ):
        assert part in shown


def test_a_running_pod_is_sent_to_explain():
    running = pod(nodeName="node-1")
    running["metadata"] |= {"uid": "1", "namespace": "shop"}
    assert (
        "podkeel explain -n shop pod/web" in podkeel("check", "-", stdin=json.dumps(running)).stderr
    )


def test_colour_is_podkeels_own_and_secrets_stay_out():
    manifest = pod("evil\x1b[2J", labels={"app": "\x1b]0;x\x07"}, annotations={"token": "hunter2"})
    shown = podkeel(
        "check", "-", stdin=json.dumps(manifest), env=os.environ | {"FORCE_COLOR": "1"}
    ).stdout
    assert "\x1b[32m+" in shown
    assert not any(part in shown for part in ("\x1b[2J", "\x1b]", "hunter2"))


@pytest.mark.parametrize(
    "saved",
    [
        SHOP.replace("\n", "\r\n").encode("utf-8-sig"),
        SHOP.replace("\n", "\r\n").encode("utf-16"),
        f"%YAML 1.1\n---\n---\n# nothing\n---\n{SHOP}\n...\n---\n",
        SHOP.replace(
            "    spec:\n",
            "      creationTimestamp: null\n    spec:\n      volumes:\n      nodeSelector: ~\n",
        ),
        SHOP.replace("matchLabels: {app: checkout}", "matchLabels: &l {app: checkout}").replace(
            "labels: {app: checkout}", "labels: {<<: *l}"
        ),
        yaml.safe_dump_all(
            [
                custom_resource("example.com", "Thing"),
                *OBJECTS,
                {"apiVersion": "example.com/v1", "kind": "Job", "spec": 1},
            ]
        ),
        json.dumps({"apiVersion": "v1", "kind": "List", "items": OBJECTS}, indent="\t"),
        json.dumps(
            {
                "apiVersion": "apps/v1",
                "kind": "DeploymentList",
                "items": [{"metadata": o["metadata"], "spec": o["spec"]} for o in OBJECTS],
            }
        ),
        "\n".join(json.dumps(each | {"note": "\N{ROCKET}"}) for each in OBJECTS),
    ],
    ids=[
        "BOM",
        "UTF-16",
        "empty documents",
        "nulls",
        "anchors",
        "CRDs",
        "List",
        "typed list",
        "JSON stream",
    ],
)
def test_files_as_people_save_them_give_the_same_result(clean, saved):
    code, report = check(saved)
    assert (code, essence(report)) == (1, clean)


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        (
            SHOP.replace('"false"', "false"),
            36,
            "safe-to-evict is unquoted, so YAML reads the boolean false",
        ),
        (SHOP.replace('"false"', "n"), 36, "the boolean false"),
        (
            SHOP.replace("name: checkout\nspec", "name: {{ .Release.Name }}\nspec"),
            27,
            "unrendered template",
        ),
        (
            SHOP.replace("name: checkout\nspec", "name: a-{{ .Values.name }}\nspec"),
            27,
            "unrendered template",
        ),
        (SHOP.replace("  replicas: 2", "  {{- if .Values.x }}"), 29, "unrendered template"),
        (SHOP.replace("replicas: 2", "image: {{ .Values.a }}:{{ .Values.b }}"), 29, "unrendered"),
        (SHOP.replace("replicas: 2", "args: [--port={{ .Values.port }}]"), 29, "unrendered"),
        (SHOP.replace("replicas: 2", "labels: {app: a-{{ .Values.a }}}"), 29, "unrendered"),
        (SHOP.replace("---\n", "---\n{{/*\nLicence\nof: it\n*/}}\n"), 24, "unrendered"),
        (SHOP.replace("  replicas: 2", "\treplicas: 2"), 29, "indent with spaces"),
        # Vault's and Prometheus's templates are text, and not the cause.
        (SHOP.replace("replicas: 2", "a: |\n    {{- end }}\n\tb: c"), 31, "indent with spaces"),
        (SHOP.replace("replicas: 2", "a: |\n    b\n\tc={{ .c }}"), 31, "indent with spaces"),
        (SHOP.replace("replicas: 2", "a: b={{ .b }}\n\tc: d"), 30, "indent with spaces"),
        (SHOP.replace("replicas: 2", "a: b\n    c={{ .c }}\n  d: e: f"), 31, "not valid YAML"),
        (SHOP.replace("replicas: 2", "a: Error: {{ $labels.pod }}"), 29, "not valid YAML"),
        (SHOP.replace("replicas: 2", "[a]: b={{ .b }}"), 29, "a key must be text"),
        (SHOP + "      hostNetwork: [1]\n", 41, "spec.template.spec.hostNetwork: Expected bool"),
        (
            SHOP.replace("---\napiVersion: apps/v1", "---\napiVersion: v1"),
            25,
            "Deployment is in API group apps",
        ),
        (SHOP.replace("-\napiVersion: apps/", "-\napiVersion: app/"), 25, "Deployment is in API"),
        ("Deploymnet".join(SHOP.rsplit("Deployment", 1)), 25, "serves Deploymnet"),
        (SHOP.replace("  replicas: 2", "  replicas:\xa02"), 29, "no-break space"),
        (SHOP.replace("  name: checkout\nspec", "\xa0\xa0name: checkout\nspec"), 27, "no-break"),
        (FULL_WIDTH.join(SHOP.rsplit("Deployment", 1)), 25, "fullwidth latin capital letter d"),
        (
            SHOP.replace("-\napiVersion: apps/", "-\napiVersion: apps\uff0f"),
            24,
            "fullwidth solidus",
        ),
        (SHOP + "```\n", 41, "Markdown fence"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_bad_document_is_explained_and_hides_no_other(text, line, cause):
    code, report = check(text)
    [error] = report["errors"]
    assert (code, error["line"]) == (2, line)
    assert cause in error["message"]
    assert [result["name"] for result in report["results"]] == ["ingress"]


@pytest.mark.parametrize("command", [["check", "-"], ["scan"], ["serve"], ["controller"]])
def test_a_second_policies_flag_does_not_replace_the_first(command):
    result = podkeel(*command, "--policies=missing.yaml", "--policies=other.yaml", stdin=SHOP)
    assert result.returncode == 2
    assert "put the files in one folder" in result.stderr


def test_the_policies_flag_keeps_a_commands_default():
    assert "/config/policies" in podkeel("preflight").stderr


def test_the_policies_variable_is_one_path_whatever_it_holds(tmp_path, monkeypatch):
    file = tmp_path / "a: b.yaml"
    file.write_text(yaml.safe_dump(policy(mode="audit")))
    monkeypatch.setenv("PODKEEL_POLICIES", str(file))
    assert check(SHOP)[0] == 0
    assert check(SHOP, "--policies", ROOT / "policies/enforce.yaml")[0] == 1


def test_no_input_is_an_error_and_not_a_pass():
    assert check("")[0] == 2


def test_folders_are_searched_and_a_missing_file_hides_nothing(tmp_path):
    (tmp_path / "deep").mkdir()
    (tmp_path / "deep/shop.yml").write_text(SHOP)
    (tmp_path / "values.yaml").write_text("replicas: 3\n")
    assert podkeel("check", tmp_path).returncode == 1
    result = podkeel("check", tmp_path / "missing.yaml", tmp_path / "values.yaml", tmp_path)
    assert result.returncode == 2
    assert "No such file" in result.stderr and "needs apiVersion and kind" in result.stderr
    assert "1 denied" in result.stdout


@pytest.mark.parametrize("command", ["check", "test"])
def test_a_folder_that_cannot_be_entered_is_an_error(tmp_path, command):
    (tmp_path / "team/app").mkdir(parents=True)
    (tmp_path / "pod.json").write_text(json.dumps(pod()))
    (tmp_path / "team").chmod(0o644)
    without_privilege = ("setpriv", "--bounding-set=-all", "--inh-caps=-all")
    result = podkeel(command, tmp_path, launcher=() if os.geteuid() else without_privilege)
    (tmp_path / "team").chmod(0o755)
    assert result.returncode == 2
    assert "team/app: Permission denied" in result.stderr


@pytest.mark.parametrize("output", ["json", "sarif"])
def test_a_file_name_that_is_not_utf_8_is_reported_with_escapes(tmp_path, output):
    (tmp_path / os.fsdecode(b"caf\xe9.yaml")).write_text(SHOP)
    result = podkeel("check", tmp_path, "-o", output)
    assert result.returncode == 1
    assert "xe9.yaml" in str(json.loads(result.stdout))


def test_namespace_labels_come_from_flags_or_from_the_input():
    blocked = json.dumps(workload(annotations=BLOCKER))
    metadata = {"name": "shop", "labels": {"podkeel.dev/mode": "enforce"}}
    with_namespace = blocked + json.dumps(
        {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}
    )
    code, report = check(blocked, "--policies", OPT_IN)
    assert (code, report["results"][0]["findings"][0]["message"]) == (
        0,
        "the namespace has no podkeel.dev/mode label",
    )
    assert check(blocked, "--policies", OPT_IN, "-l", "podkeel.dev/mode=enforce")[0] == 1
    assert check(with_namespace, "--policies", OPT_IN, "-n", "shop")[0] == 1
    assert check(with_namespace, "--policies", OPT_IN)[0] == 0
    code, report = check(
        with_namespace, "--policies", OPT_IN, "-n", "shop", "-l", "podkeel.dev/mode=audit"
    )
    assert (code, report["results"][0]["patch"]) == (0, [])
    assert report["results"][0]["withheldPatch"]


def test_sarif_points_at_the_blocker():
    [run] = json.loads(podkeel("check", "examples/shop.yaml", "-o", "sarif", cwd=ROOT).stdout)[
        "runs"
    ]
    [denial] = [result for result in run["results"] if result["level"] == "error"]
    place = {"artifactLocation": {"uri": "examples/shop.yaml"}, "region": {"startLine": 36}}
    assert denial["locations"] == [{"physicalLocation": place}]
    assert {r["ruleId"] for r in run["results"]} <= {
        rule["id"] for rule in run["tool"]["driver"]["rules"]
    }


def test_the_pre_commit_hooks_command_passes_over_other_yaml(tmp_path):
    [hook] = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    (tmp_path / "ci.yaml").write_text("on: push\n")
    command = hook["entry"].split()[1:]
    assert podkeel(*command, tmp_path / "ci.yaml").returncode == 0
    result = podkeel(*command, tmp_path / "ci.yaml", ROOT / "examples/shop.yaml")
    assert result.returncode == 1
    assert "deny " in result.stdout and "each pod gets" not in result.stdout
