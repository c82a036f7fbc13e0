"""No review takes a replica past the chart's memory limit, and none gets past the eviction ban."""

import json
from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest
import yaml
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests import generated
from tests.deciding import answer, engine_for, patch_of
from tests.harness.manifests import BLOCKER, apart, pod, policy, replica, review, workload
from tests.harness.programs import ROOT, memory_mib
from tests.harness.server import Server
from webhook.kube import raw
from webhook.kube.objects import PREFERRED, REQUIRED

VALUES = yaml.safe_load((ROOT / "charts/podkeel/values.yaml").read_text())
# What the facts of a large cluster add is kept free.
ROOM_MIB = int(VALUES["resources"]["limits"]["memory"].removesuffix("Mi")) - 48
GKE = "cloud.google.com/extended-duration-pods"
MANY = "MANY"
LISTS = {
    "preferred terms": {"affinity": {"podAntiAffinity": {PREFERRED: [MANY]}}},
    "required terms": {"affinity": {"podAntiAffinity": {REQUIRED: [MANY]}}},
    "node terms": {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [MANY]}}}},
    "constraints": {"topologySpreadConstraints": [MANY]},
    "tolerations": {"tolerations": [MANY]},
    "containers": {"initContainers": [MANY]},
    "volumes": {"volumes": [MANY]},
    "nulls": {"volumes": None, "unknown": [MANY]},
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    policies = [policy("a"), policy("b", "audit", {"softAntiAffinity": {"terms": "all"}})]
    with Server(tmp_path_factory.mktemp("server"), policies=policies) as server:
        yield server


def filled(request, count=3_000_000, item="{}"):
    return json.dumps(request).replace(f'"{MANY}"', ",".join([item] * count))


def rollout(**options):
    return workload(**options) | {"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout"}


def send(server, path, body):
    response = server.http.post(path, content=body)
    assert memory_mib(server.process) < ROOM_MIB
    return response.raise_for_status().json()["response"]


def is_stripped(response):
    return any("safe-to-evict" in step["path"] for step in patch_of(response))


@pytest.mark.parametrize("name", LISTS)
def test_millions_of_empty_items(server, name):
    created = send(server, "/mutate", filled(review(replica(annotations=BLOCKER, **LISTS[name]))))
    assert is_stripped(created)
    assert "placed as written" in created["warnings"][0]
    update = review(workload(annotations=BLOCKER), "UPDATE", workload(**LISTS[name]))
    assert not send(server, "/validate", filled(update))["allowed"]


def test_the_owner_that_counts_is_found_among_many(server):
    manifest = replica(annotations=BLOCKER)
    manifest["metadata"]["ownerReferences"].insert(0, MANY)
    other = '{"apiVersion":"v1","kind":"a","name":"{\\"","uid":"a"}'
    for count, item in ((3_000_000, "{}"), (100_000, other)):
        assert is_stripped(send(server, "/mutate", filled(review(manifest), count, item)))


@pytest.mark.parametrize("make", [pod, rollout])
def test_the_most_labels_that_can_be_stored(server, make):
    old, new = make(), make(annotations=BLOCKER, volumes=None)
    for each in (old, new):
        labels = {f"{n:x}": "" for n in range(235_000)} | {"odd": None}
        each.get("spec").get("template", each)["metadata"]["labels"] = labels
    assert not send(server, "/validate", json.dumps(review(new, "UPDATE", old)))["allowed"]


def test_labels_are_not_copied_for_each_of_many_terms(server):
    terms = [{"topologyKey": f"k{n}", "labelSelector": {}} for n in range(700)]
    manifest = replica(annotations=BLOCKER, affinity={"podAntiAffinity": {REQUIRED: terms}})
    manifest["metadata"]["labels"]["pod-template-hash"] = "x" * 200_000
    assert is_stripped(send(server, "/mutate", json.dumps(review(manifest))))


@pytest.mark.parametrize(
    "metadata",
    [
        lambda: {"labels": {f"{n:x}": "ab" for n in range(2_000_000)}},
        lambda: {"name": "\N{ROCKET}" + "x" * 39 * 2**20},
        lambda: {"ownerReferences": [{"name": "\N{ROCKET}" + "x" * 39 * 2**20}]},
    ],
)
def test_what_no_api_server_stores_is_refused(server, metadata):
    response = server.http.post("/validate", json=review(pod() | {"metadata": metadata()}))
    assert response.status_code == 413
    assert memory_mib(server.process) < ROOM_MIB


def test_many_at_once_are_judged_or_told_to_retry(server):
    body = filled(review(pod(annotations=BLOCKER, **LISTS["preferred terms"])), 800_000).encode()
    with ThreadPoolExecutor(40) as pool:
        responses = list(pool.map(lambda _: server.http.post("/validate", content=body), range(40)))
    judged = [each.json()["response"] for each in responses if each.status_code != 429]
    assert judged and not any(each["allowed"] for each in judged)
    assert memory_mib(server.process) < ROOM_MIB


def test_a_blocker_is_found_among_many_node_terms():
    requirement = {"key": GKE, "operator": "In", "values": ["", "X"]}
    terms = {"nodeSelectorTerms": [MANY, {"matchExpressions": [requirement]}]}
    engine = engine_for(policy(rules={"evictionAnnotations": {"extraTools": ["gke"]}}))
    body = filled(review(pod(affinity={"nodeAffinity": {REQUIRED: terms}})), 200_000).encode()
    assert GKE in answer(engine, body, mutating=False)["status"]["message"]


@pytest.mark.parametrize(
    "spec",
    [
        {"volumes": "many"},
        {"volumes": [None, 1, {"name": []}], "priority": 1.5},
        {"affinity": apart({"app": 1})},
        {
            "topologySpreadConstraints": [
                {"topologyKey": "topology.kubernetes.io/zone", "maxSkew": ""}
            ]
        },
    ],
)
def test_a_rollout_with_wrong_types_is_still_judged(spec):
    assert not answer(engine_for(), review(rollout(annotations=BLOCKER, **spec)), False)["allowed"]


@pytest.mark.parametrize("stack", ["1024", "8192", "unlimited"])
def test_nesting_has_the_same_limit_on_any_stack(tmp_path, stack):
    launcher = ("sh", "-c", f'ulimit -S -s {stack}; exec "$@"', "-")
    request = review(rollout(annotations=BLOCKER, volumes=None, unknown=MANY))
    stored, absurd = (filled(request, 1, "[" * n + "]" * n) for n in (9990, 10_000_000))
    with Server(tmp_path, policies=[policy()], launcher=launcher) as server:
        assert not send(server, "/validate", stored)["allowed"]
        assert "nested too deeply" in server.http.post("/validate", content=absurd).text
        assert memory_mib(server.process) < ROOM_MIB


@settings(max_examples=60)
@given(generated.pods(), st.booleans())
def test_the_guards_judge_an_outline_as_they_judge_the_whole(manifest, mutating):
    engine = engine_for(policy(rules={"evictionAnnotations": {"extraTools": ["gke", "cast-ai"]}}))
    whole = answer(engine, review(manifest), mutating)
    assert answer(engine, review(manifest | {"padding": "x" * 2**21}), mutating) == whole


@given(st.text(), st.integers(0, 5))
def test_text_is_never_counted_as_values(text, items):
    written = json.dumps([text, *[0] * items]).encode()
    assert [raw.has_more_values(written, items + n) for n in (1, 2)] == [True, False]


_TRICKY = st.sampled_from(["]", "[", '"', "\\", ',"managedFields":[', ']},"spec":', "a,"])
_KEYS = st.sampled_from(["managedFields", "spec", "labels"]) | _TRICKY
_NESTED = st.recursive(
    _TRICKY,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(_KEYS, inner, max_size=3),
    max_leaves=6,
)


def _without_the_key(value):
    if isinstance(value, dict):
        return {k: _without_the_key(v) for k, v in value.items() if k != "managedFields"}
    return [_without_the_key(each) for each in value] if isinstance(value, list) else value


@settings(max_examples=500)
@given(_NESTED, _NESTED, _NESTED)
@example("a,", {"labels": {"labels": []}, "spec": "a,"}, "a,")
def test_cutting_managed_fields_takes_nothing_else(before, inside, after):
    written = {
        "userInfo": {"name": "", "managedFields": before},
        "metadata": {"labels": before, "managedFields": [inside]},
        "spec": {"labels": [after]},
        "old": {"metadata": {"labels": after, "managedFields": []}, "spec": after},
    }
    for sent in (written, written | {"userInfo": {}}):
        cut = raw.without_managed_fields(msgspec.json.encode(sent))
        assert _without_the_key(json.loads(cut)) == _without_the_key(sent)


def test_a_real_pods_managed_fields_are_cut():
    fields = [{"manager": "kube-controller-manager", "fieldsV1": {'k:{"name":"app"}': {}}}]
    sent = {"metadata": {"name": "web", "managedFields": fields}, "spec": {}}
    cut = raw.without_managed_fields(msgspec.json.encode(sent))
    assert json.loads(cut) == {"metadata": {"name": "web", "managedFields": []}, "spec": {}}
