"""Damaged input gets an answer or a clear refusal: no crash, and no patch that will not apply."""

import json
from contextlib import suppress

import jsonpatch
import msgspec
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from tests import generated
from tests.deciding import answer, engine_for, patch_of
from tests.harness.manifests import (
    DO_NOT_DISRUPT,
    SAFE_TO_EVICT,
    apart,
    example,
    policy,
    replica,
    review,
)
from tests.harness.programs import ROOT
from webhook.commands.check import run as check
from webhook.commands.manifests import Manifests
from webhook.errors import PodkeelError
from webhook.files.parsing import parse
from webhook.kube.durations import parse_duration
from webhook.policy import loader

ENGINE = engine_for()
RULES_WITHOUT_EXCUSES = {
    "zoneSpread": {},
    "softAntiAffinity": {},
    "evictionAnnotations": {"allowFinishing": False},
}
YAML_PIECES = [
    *"{}[]:,-&*!|>'\"#?%@\t\n \0\ufeff",
    "<<: ",
    "---\n",
    "!!int ",
    "&a ",
    "*a",
    "0x",
    "1e9",
    "null",
]


@st.composite
def edited(draw, text):
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(text)))
        text = (
            text[:start]
            + draw(st.sampled_from(YAML_PIECES))
            + text[start + draw(st.integers(0, 5)) :]
        )
    return text


def test_a_damaged_pod():
    stored = replica(
        annotations={"podkeel.dev/applied": "zoneSpread,softAntiAffinity"}, affinity=apart({})
    )
    responses = []

    @settings(max_examples=700)
    @given(
        generated.pods().flatmap(generated.damaged),
        st.sampled_from(["CREATE", "UPDATE"]),
        st.booleans(),
    )
    def attempt(manifest, operation, mutating):
        request = review(replica(), operation, stored, object=manifest)
        with suppress(PodkeelError, msgspec.ValidationError):
            responses.append(answer(ENGINE, request, mutating))
            assert responses[-1]["uid"] == "uid-1"
            jsonpatch.apply_patch(manifest, patch_of(responses[-1]))

    attempt()
    # Much damage is to fields that podkeel does not read.
    assert len(responses) > 100
    assert any("patch" in each for each in responses)


def test_a_damaged_review():
    responses = []

    @settings(max_examples=300)
    @given(edited(json.dumps(review(replica()))).map(str.encode) | st.binary())
    def attempt(body):
        with suppress(PodkeelError):
            responses.append(answer(ENGINE, body))
            assert responses[-1]["allowed"]

    attempt()
    assert any("patch" in each for each in responses)


@settings(max_examples=300)
@given(generated.pods().flatmap(generated.damaged))
def test_a_rollout_is_judged_whatever_its_template_holds(template):
    roles = {"canary": {"canaryMetadata": {"annotations": {SAFE_TO_EVICT: "false"}}}}
    spec = {"template": template, "strategy": roles}
    manifest = {"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout", "spec": spec}
    engine = engine_for(policy(rules=RULES_WITHOUT_EXCUSES))
    assert not answer(engine, review(manifest | {"metadata": {"name": "web"}}), False)["allowed"]


def test_a_damaged_policy():
    loaded = []

    @settings(max_examples=400)
    @given(
        edited(example("long-jobs"))
        | generated.damaged(yaml.safe_load(example("long-jobs"))).map(yaml.safe_dump)
        | generated.policies.flatmap(generated.damaged).map(yaml.safe_dump)
    )
    def attempt(text):
        try:
            loaded.append(loader.from_texts("policies", {"policies": text}).policies)
        except PodkeelError as error:
            assert str(error).startswith("policies")

    attempt()
    assert len(loaded) > 10 and all(loaded)


def test_a_damaged_manifest():
    results = []

    @settings(max_examples=400)
    @given(
        edited((ROOT / "examples/shop.yaml").read_text())
        | generated.pods().flatmap(generated.damaged).map(yaml.safe_dump)
    )
    def attempt(text):
        manifests = Manifests()
        for document in parse("file", text, strict=False):
            manifests.add(document)
        results.extend(check.decide(manifests, ENGINE.policies, check.Assumptions("default", {})))
        assert all(error.line for error in manifests.errors)

    attempt()
    assert len(results) > 100


@given(st.text("0123456789.+-hmsunµ d") | st.text())
def test_any_duration(text):
    seconds = parse_duration(text)
    assert seconds is None or abs(seconds) <= 2**63 / 1e9


@given(st.integers(0, 10**5), st.integers(0, 10**5), st.integers(0, 999))
def test_durations_add_up(hours, minutes, milliseconds):
    assert parse_duration(f"{hours}h{minutes}m.{milliseconds:03}s") == pytest.approx(
        hours * 3600 + minutes * 60 + milliseconds / 1000
    )


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        *[
            ("1.5h", 5400),
            ("2h30m", 9000),
            ("+5m", 300),
            ("-5m", -300),
            ("0", 0),
            ("1.s", 1),
            ("5µs", 5e-6),
        ],
        *[("0.1ns", 0), ("0" * 5000 + "1s", 1), ("2562047h", 2562047 * 3600)],
        *[
            (bad, None)
            for bad in (
                "",
                "+",
                "1d",
                "300",
                "1H",
                ".s",
                " 1h",
                "1h\n",
                "1..2s",
                "2562048h",
                "\u0661h",
            )
        ],
    ],
    ids=lambda value: repr(value)[:12],
)
def test_durations_are_read_as_go_reads_them(text, seconds):
    assert parse_duration(text) == seconds


hostile = st.text() | st.builds(
    lambda text, times: text * times, st.text(max_size=3), st.integers(0, 30_000)
)


@given(hostile, st.integers(1, 60), st.sampled_from(["enforce", "audit"]), st.booleans())
def test_warnings_stay_within_the_api_servers_limits(text, policies, mode, mutating):
    annotations = {
        SAFE_TO_EVICT: text,
        DO_NOT_DISRUPT: "true",
        "podkeel.dev/skip": text,
        "odd": text,
    }
    manifest = replica(annotations=annotations, affinity=apart({"app": "web"}, key=text))
    manifest["metadata"]["ownerReferences"][0]["name"] = text
    rules = {
        "softAntiAffinity": {},
        "evictionAnnotations": {"extraKeys": [{"key": "odd"}], "controllerPods": "deny"},
    }
    engine = engine_for(*(policy(f"p{number}", mode, rules) for number in range(policies)))
    response = answer(engine, review(manifest), mutating)
    warnings = response.get("warnings", [])
    assert all(warning.isprintable() and 0 < len(warning) <= 256 for warning in warnings)
    assert sum(map(len, warnings)) <= 2048
    assert len(response.get("status", {}).get("message", "")) <= 2048
    assert set(response.get("auditAnnotations", ())) <= {"findings", "withheld-patch"}
    assert all(len(value) <= 64 * 1024 for value in response.get("auditAnnotations", {}).values())
