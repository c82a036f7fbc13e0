"""Time added to a Pod create through the API server, beside MutatingAdmissionPolicy."""

import base64
import json
import random
import ssl
import statistics
import time
from http.client import HTTPSConnection
from pathlib import Path

import yaml

from benchmarks import workloads
from tests.harness.control_plane import ControlPlane
from tests.harness.manifests import example
from tests.harness.programs import eventually, provide_helm
from tests.harness.release import CHART
from tests.harness.server import Server

GATES = [
    "--feature-gates=MutatingAdmissionPolicy=true",
    "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
]
CONTENDERS = {
    "nothing": {},
    "policy": {"contender": "policy"},
    "podkeel": {"podkeel.dev/mode": "enforce"},
}


def register_as_the_chart_does(cluster, server):
    rendered = cluster.run(
        "helm",
        "template",
        "podkeel",
        CHART,
        "-s",
        "templates/webhooks.yaml",
        "--kube-version=1.34.0",
    )
    for configuration in yaml.safe_load_all(rendered.stdout):
        for webhook in configuration["webhooks"]:
            url = server.url + webhook["clientConfig"]["service"]["path"]
            webhook["clientConfig"] = {"url": url, "caBundle": base64.b64encode(server.ca).decode()}
        cluster.create(configuration)


def run(home):
    provide_helm()
    with (
        ControlPlane(home, GATES, controllers=False) as cluster,
        Server(
            home / "podkeel", "--kubeconfig", cluster.kubeconfig, policies=example("opt-in")
        ) as server,
    ):
        register_as_the_chart_does(cluster, server)
        cluster.run(
            "kubectl",
            "create",
            "-f",
            Path(__file__).parent / "peers/mutating-admission-policy.yaml",
        )
        namespaces = {name: cluster.add_namespace(labels) for name, labels in CONTENDERS.items()}
        for name in ("policy", "podkeel"):
            eventually(
                lambda n=name: (
                    "podAffinityTerm"
                    in cluster.submit(workloads.replica(0), namespaces[n], dry_run=True).text
                )
            )

        # http.client adds less noise of its own than httpx.
        api = HTTPSConnection(
            "127.0.0.1", cluster.port, context=ssl.create_default_context(cafile=cluster.ca_file)
        )
        headers = {"Authorization": f"Bearer {cluster.token}", "Content-Type": "application/json"}
        for label, shape, is_hard, pods in (
            ("typical pod", workloads.TYPICAL, True, 2000),
            ("the same without anti-affinity", workloads.TYPICAL, False, 2000),
            ("large pod", workloads.LARGE, True, 200),
        ):
            times = {name: [] for name in namespaces}
            for number in range(pods):
                body = json.dumps(workloads.replica(number, shape, is_hard)).encode()
                for name in random.Random(number).sample(list(namespaces), 3):
                    started = time.perf_counter()
                    api.request(
                        "POST", f"/api/v1/namespaces/{namespaces[name]}/pods", body, headers
                    )
                    answer = api.getresponse().read()
                    times[name].append((time.perf_counter() - started) * 1000)
                    is_spread = b"ScheduleAnyway" in answer
                    assert is_spread == (name != "nothing"), answer[:500]
                    assert (b"podAffinityTerm" in answer) == (is_spread and is_hard)
            nothing, *others = map(statistics.median, times.values())
            policy, podkeel = (each - nothing for each in others)
            print(
                f"{label}: create takes {nothing:.2f} ms; MutatingAdmissionPolicy adds "
                f"{policy:.2f} ms, podkeel {podkeel:.2f} ms ({podkeel / policy:.2f}x)"
            )
        assert server.metric("podkeel_requests_total", webhook="validate") == 0
