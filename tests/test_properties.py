"""What must hold for every pod and every policy."""

import json
import re

import jsonpatch
import msgspec
from hypothesis import given, settings
from hypothesis import strategies as st

from tests import generated
from tests.deciding import answer, engine_for, patch_of
from tests.harness.manifests import pod, policy, review
from webhook.files.match import Match
from webhook.files.parsing import parse
from webhook.files.writing import yaml_lines
from webhook.kube.facts import Facts
from webhook.kube.objects import PREFERRED, REQUIRED, Object, Selecting
from webhook.kube.selectors import selects
from webhook.kube.workload import Workload
from webhook.policy.index import MatchIndex

OWNED_PATHS = re.compile(
    r"/metadata/annotations(/(podkeel\.dev~1(applied|removed)|.*safe-to-evict|.*do-not-disrupt))?"
    r"|/metadata/labels(/podkeel\.dev~1(softened|apart|zone-wait|node-wait))?"
    r"|/spec/affinity(/podAntiAffinity)?"
    r"|/spec/topologySpreadConstraints(/-|/[0-9]+/labelSelector)?"
    r"|/spec/affinity/podAntiAffinity/(required|preferred)\w+(/-)?"
    r"|/spec/(priorityClassName|priority|preemptionPolicy|terminationGracePeriodSeconds)"
)
versions = st.builds(Facts, st.sampled_from([34, 36]), has_karpenter=st.booleans())


def mutated(engine, manifest):
    patch = patch_of(answer(engine, review(manifest)))
    return patch, jsonpatch.apply_patch(manifest, patch)


def required_terms(manifest):
    return manifest["spec"].get("affinity", {}).get("podAntiAffinity", {}).get(REQUIRED, [])


@settings(max_examples=600)
@given(generated.pods(), generated.policies, versions)
def test_the_patch_applies_stays_on_its_paths_and_is_final(manifest, chosen, facts):
    engine = engine_for(chosen, facts=facts)
    patch, result = mutated(engine, manifest)
    assert [op for op in patch if not OWNED_PATHS.fullmatch(op["path"])] == []
    assert mutated(engine, result)[0] == []
    constraints = result["spec"].get("topologySpreadConstraints", [])
    pairs = {(each["topologyKey"], each["whenUnsatisfiable"]) for each in constraints}
    assert len(pairs) == len(constraints)
    # Each added constraint counts the pod itself, or it would spread nothing.
    for added in constraints[len(manifest["spec"].get("topologySpreadConstraints", ())) :]:
        assert selects(msgspec.convert(added, Selecting), result["metadata"]["labels"])


@settings(max_examples=200)
@given(generated.pods(), generated.rules, st.booleans())
def test_audit_withholds_exactly_what_enforce_does(manifest, rules, by_switch):
    enforcing = engine_for(policy(rules=rules))
    mode = "enforce" if by_switch else "audit"
    auditing = engine_for(policy(mode=mode, rules=rules), audit_only=by_switch)
    response = answer(auditing, review(manifest))
    assert response["allowed"] and "patch" not in response
    withheld = json.loads(response.get("auditAnnotations", {}).get("withheld-patch", "[]"))
    patch, result = mutated(enforcing, manifest)
    assert withheld == patch

    verdict = answer(auditing, review(manifest), mutating=False)
    would_deny = any("would deny" in warning for warning in verdict.get("warnings", ()))
    assert verdict["allowed"]
    assert would_deny != answer(enforcing, review(result), mutating=False)["allowed"]


@settings(max_examples=400)
@given(generated.pods(), generated.labels, st.sampled_from(["default", "other"]), versions)
def test_by_default_a_pod_is_kept_from_exactly_the_other_pods_that_it_was(
    manifest, other, namespace, facts
):
    own = manifest["metadata"].get("labels", {})

    def keys_that_repel(candidate):
        keys = set()
        for written in required_terms(candidate):
            term = msgspec.convert(written, Selecting)
            spaces = {"kubernetes.io/metadata.name": namespace}
            in_scope = namespace in (
                term.namespaces or ([] if term.namespace_selector else ["default"])
            )
            in_scope = in_scope or selects(
                Selecting(label_selector=term.namespace_selector), spaces
            )
            same = all(other.get(key) == own[key] for key in term.match_label_keys if key in own)
            if in_scope and same and selects(term, other):
                keys.add(term.topology_key)
        return keys

    before, after = (
        keys_that_repel(manifest),
        keys_that_repel(mutated(engine_for(facts=facts), manifest)[1]),
    )
    assert after == before


def test_fields_that_podkeel_does_not_know_survive():
    selector = {"matchLabels": {"app": "web"}, "future": 1}
    term = {"topologyKey": "rack", "labelSelector": selector, "future": {"a": [None]}}
    manifest = pod(affinity={"podAntiAffinity": {REQUIRED: [term], "future": 2}}, future=3)
    spec = mutated(engine_for(), manifest)[1]["spec"]
    assert spec["future"] == 3
    terms = spec["affinity"]["podAntiAffinity"]
    assert (terms["future"], terms[PREFERRED]) == (2, [{"weight": 100, "podAffinityTerm": term}])
    [kept] = terms[REQUIRED]
    assert (kept["future"], kept["labelSelector"]["future"]) == (term["future"], 1)


names = st.text("ab.-", min_size=1, max_size=3)
globs = st.lists(st.text("ab.-*?", min_size=1, max_size=3), min_size=1, max_size=2)
selectors = generated.some({"matchLabels": generated.labels})
matches = generated.some(
    names=globs, namespaces=globs, podSelector=selectors, namespaceSelector=selectors
)


@settings(max_examples=300)
@given(st.lists(matches, min_size=4, max_size=8), names, names, generated.labels, generated.labels)
def test_the_index_hides_no_match(written, name, namespace, labels, namespace_labels):
    every = [Match.model_validate(each) for each in written]
    workload = Workload(
        "Pod", msgspec.convert(pod(name, labels), Object), namespace, namespace_labels
    )
    candidates = MatchIndex([(match, position) for position, match in enumerate(every)]).candidates(
        workload
    )
    assert candidates == sorted(candidates)
    assert {n for n, match in enumerate(every) if not match.mismatch(workload)} <= set(candidates)


json_values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**31), 2**31)
    | st.text()
    | st.sampled_from(["true", "1", "~", "y", "1e3", "0o17"]),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3)
    ),
    max_leaves=8,
)


@given(json_values)
def test_a_diffs_yaml_reads_back_as_the_value(value):
    [document] = parse("diff", "\n".join(yaml_lines({"key": value})), strict=False)
    assert document.data == {"key": value}
