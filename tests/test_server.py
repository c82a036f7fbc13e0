"""`podkeel serve` as a process, with no cluster."""

import json
import os
import signal
import socket
import ssl
import struct
import subprocess
from contextlib import ExitStack, closing
from http.client import HTTPSConnection
from unittest.mock import Mock

import httpx
import pytest

from tests.deciding import engine_for, patch_of
from tests.harness.containers import write_as_kubelet
from tests.harness.manifests import BLOCKER, example, pod, policy, replica, review, workload
from tests.harness.programs import eventually, free_port, memory_mib
from tests.harness.server import CAPPED, PODKEEL, Server, trusting, write_certificate
from webhook.background import Background
from webhook.process.http import http_server, listen
from webhook.server.admission import Admission
from webhook.server.app import admission_app


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server"), launcher=CAPPED) as server:
        yield server


def connect(server, context=None):
    raw = socket.create_connection(("127.0.0.1", server.port), timeout=30)
    with raw:
        return (context or trusting(server.ca)).wrap_socket(raw, server_hostname="127.0.0.1")


def test_a_patch_follows_the_contract(server):
    body = server.http.post("/mutate?timeout=10s", json=review(replica())).json()
    response = body.pop("response")
    assert body == {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}
    assert patch_of(response)
    assert response | {"patch": None} == {
        "uid": "uid-1",
        "allowed": True,
        "patchType": "JSONPatch",
        "patch": None,
    }


def test_the_skips_that_raise_an_alert_are_counted_from_zero(server):
    series = 'podkeel_pods_skipped_total{reason="node-without-zone",rule="zoneSpread"} 0.0'
    assert series in server.probes.get("/metrics").text


def test_a_middleware_sees_every_admission():
    app, seen = admission_app(Admission(engine_for()), Mock(), lambda: True), []

    @app.middleware("http")
    async def remember(request, call_next):
        seen.append(request.url.path)
        return await call_next(request)

    with Background() as background, listen("127.0.0.1", 0) as sock:
        listener = http_server(app)
        task = background.every(60, "serve", lambda: listener.run([sock]))
        url = f"http://127.0.0.1:{sock.getsockname()[1]}"
        with httpx.Client(base_url=url, trust_env=False) as http:
            patched = http.post("/mutate", json=review(replica())).json()
            denied = http.post("/validate", json=review(pod(annotations=BLOCKER))).json()
        listener.should_exit = True
        task.stop(wait=20)
    assert patch_of(patched["response"]) and not denied["response"]["allowed"]
    assert seen == ["/mutate", "/validate"]


def test_a_failed_request_counts_in_the_latency_histogram(server):
    def counts():
        return [
            server.metric("podkeel_request_duration_seconds_count", webhook="mutate"),
            server.metric("podkeel_requests_total", webhook="mutate", result="error"),
        ]

    before = counts()
    assert server.http.post("/mutate", content=b"{").status_code == 400
    assert counts() == [each + 1 for each in before]


def test_a_denial_is_a_403_inside_a_200(server):
    response = server.review("/validate", review(workload(annotations=BLOCKER)))
    assert (response["allowed"], response["status"]["code"]) == (False, 403)
    assert "patch" not in response


@pytest.mark.parametrize("path", ["/mutate", "/validate"])
@pytest.mark.parametrize(
    "request_",
    [
        review(pod(annotations=BLOCKER), "DELETE", pod(annotations=BLOCKER), object=None),
        review(pod(annotations=BLOCKER), "CONNECT"),
        review(pod(annotations=BLOCKER), "UPDATE", pod(annotations=BLOCKER)),
        review(pod(annotations=BLOCKER), "UPDATE", pod(), subResource="ephemeralcontainers"),
        review(workload(annotations=BLOCKER), "UPDATE", workload(), subResource="status"),
        review(workload()),
        review(workload(annotations=BLOCKER) | {"apiVersion": "example.com/v1"}),
        review(
            {
                "apiVersion": "example.com/v1",
                "kind": "Thing",
                "spec": {"template": 1, "affinity": []},
            }
        ),
    ],
)
def test_what_is_not_its_business_is_admitted_untouched(server, path, request_):
    assert server.review(path, request_) == {"uid": "uid-1", "allowed": True}


def test_a_decision_is_logged_and_counted_without_the_pods_secrets(server):
    manifest = pod("logged", annotations={"note": "hunter2"})
    manifest["spec"]["containers"][0]["env"] = [{"name": "PASSWORD", "value": "hunter2"}]
    before = server.metric("podkeel_findings_total", rule="zoneSpread", action="patch")
    server.review("/mutate", review(manifest))
    server.http.post("/mutate", json=review(manifest | {"spec": {"priority": "hunter2"}}))
    eventually(lambda: any("spec.priority" in line["message"] for line in server.log()))
    [line] = [line for line in server.log() if line.get("name") == "logged"]
    assert (line["namespace"], line["findings"][0]["action"]) == ("default", "patch")
    assert "hunter2" not in json.dumps(server.log())
    assert server.metric("podkeel_findings_total", rule="zoneSpread", action="patch") == before + 1


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "truncated"),
        (b"{}", "missing required field"),
        (json.dumps(review(pod())).replace("k8s.io/v1", "k8s.io/v1beta1").encode(), "apiVersion"),
        (b'{"x":' + b"[" * 5_000_000, "nested too deeply"),
    ],
    ids=["empty", "no request", "old version", "nested"],
)
def test_a_review_that_cannot_be_read_gets_an_http_error(server, body, cause):
    response = server.http.post("/validate", content=body)
    assert response.status_code == 400
    assert cause in response.json()["detail"]


def test_the_largest_review_is_judged_and_a_larger_one_refused_unread(server):
    manifest = pod(annotations=BLOCKER, padding="x" * (39 * 2**20))
    assert server.review("/validate", review(manifest))["allowed"] is False
    with connect(server) as connection:
        connection.sendall(
            b"POST /mutate HTTP/1.1\r\nHost: a\r\nContent-Length: 99999999999\r\n\r\n{"
        )
        assert connection.recv(1000).startswith(b"HTTP/1.1 413")


def test_many_large_bodies_at_once_are_told_to_retry(server):
    head = b"POST /mutate HTTP/1.1\r\nHost: a\r\nContent-Length: 40000000\r\n\r\n"
    with connect(server) as first, connect(server) as second, connect(server) as third:
        for connection in (first, second):
            connection.sendall(head + b" " * (32 * 2**20 - 500_000))
        # Both have been read once they fill their mappings.
        eventually(lambda: memory_mib(server.process, "RssShmem") > 63)
        third.sendall(head + b" " * 140_000)
        assert b"retry-after: 1" in third.recv(1000)
        assert "patch" in server.review("/mutate", review(pod()))
    eventually(
        lambda: "patch" in server.http.post("/mutate", json=review(pod(padding="x" * 10**6))).text
    )


def test_a_connection_that_was_reset_keeps_no_memory(tmp_path):
    body = json.dumps(review(pod(padding="x" * 120_000)))
    with Server(tmp_path) as server:
        before = memory_mib(server.process)
        for _ in range(150):
            caller = HTTPSConnection("127.0.0.1", server.port, context=trusting(server.ca))
            with closing(caller):
                caller.request("POST", "/mutate", body)
                assert caller.getresponse().read()
                caller.sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        assert memory_mib(server.process) < before + 10


@pytest.mark.parametrize(
    ("query", "headers", "status"),
    [
        (b"", b"X: " + b"x" * 70_000, b"400"),
        (b"", b"X: " + b"x" * 66_000 + b"\r\n\r\n", b"400"),
        (b"", b"X-0001: abcdefghij\r\n" * 3400 + b"\r\n", b"400"),
        (b"q" * 33_000, b"X: " + b"x" * 33_000 + b"\r\n\r\n", b"400"),
        (b"", b"X: " + b"x" * 65_000 + b"\r\n\r\n", b"200"),
    ],
    ids=["endless", "one", "many", "with a query", "within the limit"],
)
def test_headers_are_limited(server, query, headers, status):
    body = json.dumps(review(pod(padding="x" * 1000))).encode()
    start = b"POST /mutate?%s HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n" % (query, len(body))
    with connect(server) as connection:
        connection.sendall(start + headers + body)
        assert connection.recv(1000).startswith(b"HTTP/1.1 " + status)


def test_slow_senders_are_cut_off_and_idle_connections_are_not(server):
    starts = (
        b"\r\n",
        b"POST /mutate HTTP/1.1\r\nHost: a\r\nX:",
        b"POST /mutate HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\n{",
    )
    with ExitStack() as stack:
        idle = stack.enter_context(
            closing(HTTPSConnection("127.0.0.1", server.port, context=trusting(server.ca)))
        )
        idle.request("POST", "/mutate", json.dumps(review(pod(padding="x" * 10**6))))
        idle.getresponse().read()
        slow = [stack.enter_context(connect(server)) for _ in starts]
        for connection, start in zip(slow, starts, strict=True):
            connection.sendall(start)
        assert [connection.recv(100) for connection in slow] == [b""] * 3
        idle.request("POST", "/mutate", json.dumps(review(pod())))
        assert idle.getresponse().status == 200


def test_a_stalled_log_reader_stalls_no_admission(tmp_path):
    many = [policy(f"{'p' * 200}{number}", "audit") for number in range(100)]
    with Server(tmp_path, policies=many, stdout=subprocess.PIPE) as server, server.process.stdout:
        for _ in range(200):
            assert server.review("/validate", review(pod(annotations=BLOCKER)))["allowed"]
        assert server.metric("podkeel_log_lines_dropped_total") > 0
        server.process.terminate()
        assert server.process.wait(20) == 0


def test_a_mounted_config_map_reloads_and_a_bad_edit_changes_nothing(tmp_path):
    folder = tmp_path / "mounted"
    write_as_kubelet(folder, {"a.yaml": example("audit")})
    with Server(tmp_path, "--policies", folder) as server:

        def is_patched():
            return "patch" in server.review("/mutate", review(pod()))

        assert not is_patched()
        write_as_kubelet(folder, {"b.yaml": example("enforce")})
        eventually(is_patched)

        for number, files in enumerate([{"b.yaml": example("audit"), "c.yaml": "mode: ["}, {}], 1):
            write_as_kubelet(folder, files)
            eventually(
                lambda n=number: server.metric("podkeel_policy_reloads_total", result="failed") == n
            )
            assert is_patched()
            assert server.metric("podkeel_policy_files_valid") == 0
        assert any(
            "c.yaml:" in line["message"] for line in server.log() if line["level"] == "error"
        )

        write_as_kubelet(folder, {"a.yaml": example("audit")})
        eventually(lambda: server.metric("podkeel_policy_files_valid") == 1)
        assert not is_patched()


def test_a_new_pair_is_served_and_a_mismatched_one_is_not(tmp_path):
    with Server(tmp_path) as server:
        new_ca = write_certificate(tmp_path / "new")
        (tmp_path / "new/tls.crt").replace(tmp_path / "tls/tls.crt")
        eventually(
            lambda: any("not the unencrypted key" in line["message"] for line in server.log())
        )
        assert server.review("/mutate", review(pod()))["allowed"]

        (tmp_path / "new/tls.key").replace(tmp_path / "tls/tls.key")
        eventually(lambda: sum("serving a cert" in line["message"] for line in server.log()) == 2)
        connect(server, trusting(new_ca)).close()
        assert server.review("/mutate", review(pod()))["allowed"]
        with pytest.raises(ssl.SSLCertVerificationError):
            connect(server)


def test_shutdown_serves_on_while_it_moves_connections_away(tmp_path):
    with Server(tmp_path, "--drain-seconds=2") as server:
        assert "connection" not in server.http.post("/mutate", json=review(pod())).headers
        server.process.send_signal(signal.SIGTERM)
        eventually(lambda: not server.is_ready())
        eventually(
            lambda: (
                server.http.post("/mutate", json=review(pod()))
                .raise_for_status()
                .headers.get("connection")
                == "close"
            )
        )
        assert server.process.wait(20) == 0


def test_with_no_flags_it_prints_a_curl_line_that_shows_a_patch():
    variables = {"PODKEEL_PORT": str(free_port()), "PODKEEL_METRICS_PORT": "0"}
    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*PODKEEL, "serve"], env=os.environ | variables, **options) as process:
        try:
            notice, _, curl = (process.stderr.readline() for _ in range(3))
            shown = subprocess.run(
                curl, shell=True, capture_output=True, text=True, env=os.environ | {"NO_PROXY": "*"}
            )
        finally:
            process.terminate()
    assert "built-in policy" in notice
    assert json.loads(shown.stdout)[0]["path"] == "/spec/topologySpreadConstraints"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--policies", "."], "holds no policy"),
        (["--policies", "missing.yaml"], "missing.yaml: No such file"),
        (["--cert-dir", "."], "tls.crt: No such file"),
        (["--kubeconfig", "missing"], "no kubeconfig at missing"),
        (["--cert-secret", "a"], "needs --kubeconfig"),
        (["--cert-lifetime", "90d"], r'--cert-lifetime: "90d" is not a duration'),
    ],
)
def test_a_bad_start_is_a_clear_exit(tmp_path, flags, cause):
    # Kubernetes sets such variables in every pod beside a Service named podkeel.
    variables = {"PODKEEL_METRICS_PORT": "0", "PODKEEL_PORT": "tcp://127.0.0.1:443"}
    result = subprocess.run(
        [*PODKEEL, "serve", *flags],
        cwd=tmp_path,
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert result.returncode == 2
    assert cause in result.stderr
    assert "Traceback" not in result.stderr
