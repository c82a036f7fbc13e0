"""`podkeel test`, and through it the rule cases."""

import json

import pytest

from tests.harness.manifests import BLOCKER, pod
from tests.harness.programs import ROOT
from tests.harness.server import podkeel
from webhook.commands import policy_tests

TRIALS = [
    trial
    for file in sorted((ROOT / "tests/cases").iterdir())
    for trial in policy_tests.read_trials(file)
]


@pytest.mark.parametrize("trial", TRIALS, ids=lambda trial: trial.name)
def test_rule_case(trial):
    assert "\n".join(policy_tests.differences(trial)) == ""


def run(tmp_path, **case):
    suite = {
        "apiVersion": "podkeel.dev/v1",
        "kind": "PolicyTest",
        "cases": [{"name": "mine", "input": pod(), **case}],
    }
    (tmp_path / "test.json").write_text(json.dumps(suite, indent=2))
    return podkeel("test", tmp_path)


def test_the_example_passes():
    result = podkeel("test", ROOT / "examples")
    assert (result.returncode, result.stdout) == (0, "2 passed, 0 failed\n")


@pytest.mark.parametrize(
    ("expect", "lines"),
    [
        (
            {"allowed": False},
            ["-allowed: false", "+allowed: true", "+  message: the pod has no blocker"],
        ),
        ({"changed": False}, ["-changed: false", "+changed: true"]),
        ({"findings": []}, ["+- action: patch"]),
        (
            {"pod": {"spec": {"priorityClassName": "low"}}},
            ["-    priorityClassName: low", "+    priorityClassName: null"],
        ),
        ({"pod": {"spec": {"topologySpreadConstraints": None}}}, ["+      maxSkew: 3"]),
    ],
)
def test_a_failure_shows_a_diff(tmp_path, expect, lines):
    result = run(tmp_path, expect=expect)
    assert result.returncode == 1
    assert result.stdout.startswith("FAIL mine")
    assert set(lines) <= set(result.stdout.splitlines()), result.stdout


def test_an_input_can_be_a_file(tmp_path):
    (tmp_path / "pod.json").write_text(json.dumps(pod(annotations=BLOCKER)))
    assert run(tmp_path, input="pod.json", expect={"allowed": False}).returncode == 0


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        ({"expect": {"alowed": False}}, 'did you mean "allowed"'),
        ({"expect": {}, "input": [pod(), pod()]}, "must hold one workload"),
        (
            {"expect": {}, "policy": {"mode": "enforce", "rules": {"zone": {}}}},
            "spec.rules.zone: unknown key",
        ),
    ],
)
def test_a_bad_test_file_is_not_a_pass(tmp_path, case, cause):
    result = run(tmp_path, **case)
    assert result.returncode == 2
    assert cause in result.stderr


def test_a_folder_without_tests_is_not_a_pass(tmp_path):
    assert podkeel("test", tmp_path).returncode == 2
