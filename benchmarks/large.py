"""A real control plane that fills up to Kubernetes' limits of 5,000 nodes and 150,000 pods."""

import base64
import json
import uuid
from itertools import islice, pairwise

import httpx

from benchmarks import workloads
from tests.harness.programs import eventually
from tests.harness.scene import Scene
from webhook.kube.marks import SOFTENED

NODES, NAMESPACES, REPLICAS = 5000, 500, 5
SIZES = (37_500, 75_000, 150_000)
_MODEL, _APP = "model-name", "model-app"


class LargeCluster:
    """Copies of one typical Deployment with hard anti-affinity, as podkeel left it."""

    def __init__(self, cluster, server):
        self._cluster = cluster
        scene = Scene(cluster, server)
        scene.autoscaler()
        scene.nodes("aabbcc")
        scene.controller()
        manifest = workloads.deployment(0)
        manifest = json.loads(
            json.dumps(manifest).replace(manifest["spec"]["selector"]["matchLabels"]["app"], _APP)
        )
        manifest["metadata"]["name"], manifest["spec"]["replicas"] = _MODEL, REPLICAS
        deployed = scene.deploy(manifest, scene.namespace()).ready().ordered()
        self._pods = deployed.pods()
        self._stored_pods = [self._read("pods", each) for each in self._pods]
        self._stored_deployment = self._read("deployments", cluster.get(deployed.path))
        self._zones = dict(scene.zones)
        scene.clear()
        Scene(cluster, server).autoscaler()

        # They would only compete for the cores, and delete pods whose owners do not exist.
        server.process.kill()
        cluster.kill("kube-controller-manager")
        cluster.kill("kube-scheduler")
        cluster.kubelet.stop()
        for kind in ("mutating", "validating"):
            cluster.api.delete(f"/apis/admissionregistration.k8s.io/v1/{kind}webhookconfigurations")
        self._namespaces = [cluster.add_namespace() for _ in range(NAMESPACES)]
        nodes = (workloads.node(number, "abc"[number % 3]) for number in range(NODES))
        workloads.create_all(cluster, ((each, None) for each in nodes))

    def namespace_of(self, number):
        return self._namespaces[number % NAMESPACES]

    def growing(self):
        """Yields the number of pods before and after each step."""
        cluster = self._cluster
        for first, last in pairwise((0, *SIZES)):
            # Straight into etcd, since the API would take ten times as long.
            cluster.kill("kube-apiserver")
            self._store(self._copies(range(first // REPLICAS, last // REPLICAS)))
            cluster.start_api_server()
            # Answered once the API server's own cache is full.
            cached = "/api/v1/namespaces/default/pods?resourceVersion=0"
            eventually(lambda cached=cached: cluster.api.get(cached).is_success, 300, pause=1)
            yield first, last

    def _copies(self, numbers):
        metadata = self._pods[0]["metadata"]
        revision = metadata["labels"]["pod-template-hash"]
        for number in numbers:
            namespace, name = self.namespace_of(number), f"web-{number:06}"
            shared = {
                _MODEL: name,
                _APP: f"app-{number:05}",
                metadata["namespace"]: namespace,
                revision: f"{number:x}".rjust(len(revision), "h"),
                metadata["labels"][SOFTENED]: f"f{number:011x}",
            }
            deployment = _filled(self._stored_deployment, shared)
            yield f"/registry/deployments/{namespace}/{name}", deployment
            for index, (pod, stored) in enumerate(zip(self._pods, self._stored_pods, strict=True)):
                node, serial = pod["spec"]["nodeName"], number * REPLICAS + index
                host = serial % (NODES // 3) * 3 + "abc".index(self._zones[node])
                own = {
                    pod["metadata"]["uid"]: str(uuid.UUID(int=serial)),
                    node: workloads.node_name(host),
                }
                key = f"/registry/pods/{namespace}/".encode()
                key += _filled(pod["metadata"]["name"].encode(), shared)
                yield key.decode(), _filled(stored, own | shared)

    def _etcd(self):
        return httpx.Client(base_url=self._cluster.etcd_url, trust_env=False, timeout=60)

    def _read(self, plural, resource):
        """The protobuf that the API server stored."""
        key = "/registry/{}/{namespace}/{name}".format(plural, **resource["metadata"])
        with self._etcd() as etcd:
            found = etcd.post("/v3/kv/range", json={"key": _encoded(key.encode())}).json()
        return base64.b64decode(found["kvs"][0]["value"])

    def _store(self, entries):
        with self._etcd() as etcd:
            while batch := list(islice(entries, 100)):
                puts = [
                    {"requestPut": {"key": _encoded(key.encode()), "value": _encoded(value)}}
                    for key, value in batch
                ]
                etcd.post("/v3/kv/txn", json={"success": puts}).raise_for_status()


def _encoded(value):
    return base64.b64encode(value).decode()


def _filled(stored, replacements):
    for old, new in replacements.items():
        # Protobuf stores each field's length.
        assert len(old) == len(new), (old, new)
        stored = stored.replace(old.encode(), new.encode())
    return stored
