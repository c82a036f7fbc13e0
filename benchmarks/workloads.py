"""Many different pods, and the reviews that a real API server would send for them."""

import json
import random
import re
import uuid
from concurrent.futures import ThreadPoolExecutor

from tests.harness.manifests import apart, review
from webhook.kube.marks import SOFTENED

WORDS = ("api", "cart", "search", "ledger", "mail", "auth", "edge", "feed", "stock", "tax")
# Containers, and variables in each.
TYPICAL, LARGE = (1, 10), (8, 60)


def replica(number, shape=TYPICAL, is_hard=True):
    """A Deployment's pod. Each number is another workload."""
    chance = random.Random(number)
    name, revision = f"{chance.choice(WORDS)}-{number}", f"{chance.getrandbits(40):010x}"
    own = chance.choice(
        [
            {"app": name},
            {"app": name, "component": chance.choice(WORDS)},
            {f"app.kubernetes.io/{key}": name for key in ("name", "instance", "component")},
        ]
    )
    extra = {f"example.com/{word}": word for word in chance.sample(WORDS, chance.randint(0, 3))}
    containers = [
        {
            "name": f"c{index}",
            "image": f"example.com/{name}:{index}",
            "ports": [{"containerPort": 8080 + index}],
            "env": [
                {"name": f"VAR_{n}", "value": f"{chance.getrandbits(120):x}"}
                for n in range(shape[1])
            ],
            "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}},
            "readinessProbe": {"httpGet": {"path": "/", "port": 8080}},
        }
        for index in range(shape[0])
    ]
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": f"{name}-{revision}"}
    metadata = {
        "generateName": f"{name}-{revision}-",
        "labels": {**own, **extra, "pod-template-hash": revision},
        "ownerReferences": [{**owner, "uid": str(uuid.UUID(int=number)), "controller": True}],
    }
    if chance.random() < 0.5:
        metadata["annotations"] = {"prometheus.io/scrape": "true"}
    spec = {"containers": containers, **({"affinity": apart(own)} if is_hard else {})}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def deployment(number, **options):
    pod = replica(number, **options)
    labels = {k: v for k, v in pod["metadata"]["labels"].items() if k != "pod-template-hash"}
    template = {"metadata": {"labels": labels}, "spec": pod["spec"]}
    spec = {"replicas": 3, "selector": {"matchLabels": labels}, "template": template}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": f"w{number}"},
        "spec": spec,
    }


def completed(cluster, manifests):
    """With the API server's defaults and managedFields, less what it adds after admission."""
    namespace, objects = cluster.add_namespace(), []
    for manifest in manifests:
        found = cluster.create(manifest, namespace, dry_run=True)
        for late in ("uid", "creationTimestamp", "generation", "namespace"):
            found["metadata"].pop(late, None)
        objects.append(found | {"status": {}})
    return objects


def what_was_done(pod):
    """A patched pod's placement and marks, less the value that stands for its workload."""
    metadata, spec = pod["metadata"], pod["spec"]
    parts = [metadata["labels"], metadata["annotations"], spec.get("affinity")]
    text = json.dumps([*parts, spec["topologySpreadConstraints"]], sort_keys=True)
    own = metadata["labels"].get(SOFTENED, "")
    return re.sub(rf'(softened": "|"values": \["|Affinity\.){own}', r"\1", text)


def write_reviews(path, objects, namespaces=("default",)):
    """One a line, and at least one for each object and each namespace."""
    user = {"username": "system:serviceaccount:kube-system:replicaset-controller"}
    lines = [
        json.dumps(
            review(
                objects[n % len(objects)],
                namespace=namespaces[n % len(namespaces)],
                uid=str(uuid.UUID(int=n)),
                userInfo=user,
            ),
            separators=(",", ":"),
        )
        for n in range(max(len(objects), len(namespaces)))
    ]
    path.write_text("\n".join(lines))
    return path


def create_all(cluster, resources):
    """`resources` are pairs of an object and its namespace."""
    with ThreadPoolExecutor(4) as pool:
        for _ in pool.map(lambda pair: cluster.create(*pair) and None, resources):
            pass


def node_name(number):
    return f"node-{number:08}"


def node(number, zone):
    labels = {"kubernetes.io/hostname": node_name(number), "kubernetes.io/os": "linux"}
    labels |= {f"example.com/{word}": f"{word}-{number % 7}" for word in WORDS}
    labels |= {"topology.kubernetes.io/zone": zone} if zone else {}
    images = [
        {"names": [f"example.com/{word}@sha256:{'0' * 64}"], "sizeBytes": 1} for word in WORDS * 3
    ]
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": node_name(number), "labels": labels},
        "spec": {} if zone else {"taints": [{"key": "on-premises", "effect": "NoSchedule"}]},
        "status": {"allocatable": {"cpu": "8", "memory": "32Gi"}, "images": images},
    }
