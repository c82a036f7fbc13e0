"""The client, the mirror and background tasks, against a server that answers from a script."""

import json
import ssl
import subprocess
import sys
import threading
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address
from queue import SimpleQueue
from urllib.parse import parse_qsl, urlsplit

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.harness.programs import eventually
from webhook.background import Background
from webhook.cluster import client as client_module
from webhook.cluster.client import Client, ClusterError
from webhook.cluster.inventory import Inventory
from webhook.cluster.mirror import ByName, Mirror, Named
from webhook.errors import PodkeelError
from webhook.kube.objects import Object

BUSY = (429, {"message": "busy"}, {"Retry-After": "1"})


class Scripted(BaseHTTPRequestHandler):
    def answer(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.queries.append(dict(parse_qsl(urlsplit(self.path).query)))
        self.server.tokens.append(self.headers["Authorization"])
        status, body, *headers = self.server.answers.get()
        self.send_response(status)
        for name, value in dict(*headers).items():
            self.send_header(name, value)
        self.end_headers()
        for line in body if isinstance(body, list) else [body]:
            self.wfile.write(json.dumps(line).encode() + b"\n")

    do_GET = do_POST = answer

    def log_message(self, *_):
        pass


class Api(ThreadingHTTPServer):
    def __init__(self, home):
        super().__init__(("127.0.0.1", 0), Scripted)
        self.home, self.answers, self.queries, self.tokens = home, SimpleQueue(), [], []

    def will(self, *answers):
        for each in answers:
            self.answers.put(each)

    def client(self, scheme="http", user=None, **cluster):
        cluster["server"] = f"{scheme}://127.0.0.1:{self.server_port}"
        config = {
            "current-context": "a",
            "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
            "clusters": [{"name": "a", "cluster": cluster}],
            "users": [{"name": "a", "user": user or {"token": "secret"}}],
        }
        (self.home / "config").write_text(json.dumps(config))
        return Client.connect(self.home / "config")


@pytest.fixture
def api(tmp_path):
    with Api(tmp_path) as api:
        threading.Thread(target=api.serve_forever, args=(0.01,), daemon=True).start()
        yield api
        api.will(*[(200, [])] * 3)
        api.shutdown()


@pytest.fixture
def pauses(monkeypatch):
    taken = []
    monkeypatch.setattr(client_module.time, "sleep", taken.append)
    return taken


def item(name, version="1", **fields):
    return {"metadata": {"name": name, "resourceVersion": version}, **fields}


def page(*items, version="1", token=""):
    return 200, {"metadata": {"resourceVersion": version, "continue": token}, "items": items}


def events(*pairs):
    return 200, [{"type": kind, "object": each} for kind, each in pairs]


def names(pages):
    return [each.metadata.name for page in pages for each in page.items]


def test_pages_go_on_after_a_failure_and_an_expired_token(api, pauses):
    expired = (410, {"metadata": {"continue": "newer"}})
    api.will(page(item("a"), token="old"), (500, {}), expired, page(item("b")))
    assert names(api.client().pages("/things", Named)) == ["a", "b"]
    assert [query.get("continue") for query in api.queries] == [None, "old", "old", "newer"]


def test_an_inventory_reads_one_page_ahead_and_reports_its_failure(api):
    api.will(page(item("a"), token="1"), page(item("b"), token="2"), (403, {}))
    items = Inventory(api.client(), None).items("/things", Named)
    assert next(items).metadata.name == "a"
    eventually(lambda: len(api.queries) == 2, 5)
    assert next(items).metadata.name == "b"
    with pytest.raises(ClusterError, match="403"):
        next(items)


def test_an_odd_object_does_not_fail_its_list(api, caplog):
    odd = item("odd", spec={"volumes": "x", "replicas": 2, "tolerations": [None], "template": []})
    api.will(page(item("a"), odd, "junk", item("b", spec=None)))
    [found] = api.client().pages("/things", Object)
    assert names([found]) == ["a", "odd", "b"]
    assert found.items[1].spec.replicas == 2
    assert "leaving out an object of /things" in caplog.text


def test_retry_after_is_honoured_for_reads_and_writes(api, pauses):
    api.will(BUSY, (503, {}, {"Retry-After": "3"}), (200, item("a")), BUSY, (201, {"done": 1}))
    assert api.client().get("/things/a", Named).metadata.name == "a"
    assert api.client().write("POST", "/things", {}) == {"done": 1}
    assert pauses == [1, 3, 1]


@pytest.mark.parametrize("answers", [[(429, {}, {"Retry-After": "600"})], [BUSY] * 11])
def test_a_server_that_stays_busy_is_left_in_peace(api, pauses, answers):
    api.will(*answers, page())
    with pytest.raises(ClusterError, match="429"):
        list(api.client().pages("/things", Named))
    assert len(api.queries) == len(answers)


def test_no_credential_is_sent_without_tls(api):
    api.will((404, {}))
    assert api.client().get("/things/a", Named) is None
    assert api.tokens == [None]


def test_an_older_clusters_ca_is_accepted(api, tmp_path):
    """It lacks the extensions that strict checks, Python's default, ask for."""
    keys = [ec.generate_private_key(ec.SECP256R1()) for _ in range(2)]
    address = x509.IPAddress(ip_address("127.0.0.1"))
    extensions = [x509.BasicConstraints(True, None), x509.SubjectAlternativeName([address])]
    subjects = [x509.Name.from_rfc4514_string(f"CN={name}") for name in ("ca", "server")]
    for name, subject, key, extension in zip(
        ("ca", "leaf"), subjects, keys, extensions, strict=True
    ):
        dates = datetime(2020, 1, 1), datetime(2120, 1, 1)
        builder = x509.CertificateBuilder(subjects[0], subject, key.public_key(), 1, *dates)
        certificate = builder.add_extension(extension, False).sign(keys[0], hashes.SHA256())
        (tmp_path / name).write_bytes(certificate.public_bytes(serialization.Encoding.PEM))
    form = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    (tmp_path / "key").write_bytes(keys[1].private_bytes(serialization.Encoding.PEM, *form))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "leaf", tmp_path / "key")
    api.socket = context.wrap_socket(api.socket, server_side=True)
    api.will((404, {}))
    oidc = {"auth-provider": {"name": "oidc", "config": {"id-token": "a.b.c"}}}
    assert api.client("https", oidc, **{"certificate-authority": "ca"}).get("/a", Named) is None
    assert api.tokens == ["Bearer a.b.c"]


def test_a_mirror_follows_events_and_lists_again_after_a_gap(api):
    seen = []
    store = ByName(lambda new, _: new.metadata.resource_version, lambda all: seen.append(dict(all)))
    api.will(
        page(item("a"), item("b")),
        events(("MODIFIED", item("a", "2")), ("DELETED", item("b", "3"))),
        events(("ADDED", item("c", "4", spec={"volumes": 1})), ("BOOKMARK", item("", "9"))),
        events(("ERROR", {"code": 410})),
        page(item("d", "10"), version="11"),
    )
    with Background() as background:
        mirror = Mirror(background, api.client(), "/things", Object, store)
        eventually(lambda: len(api.queries) == 6)
        assert mirror.is_current and not background.failing()
        api.will((403, {"message": "no"}))
        eventually(background.failing)
        assert mirror.has_listed and not mirror.is_current
    assert seen == [
        {"a": "1", "b": "1"},
        {"a": "2", "b": "1"},
        {"a": "2"},
        {"a": "2", "c": "4"},
        {"d": "10"},
    ]
    versions = [query.get("resourceVersion") for query in api.queries[:6]]
    assert versions == [None, "1", "3", "9", None, "11"]


def test_a_task_is_retried_logged_once_woken_and_stopped(caplog):
    rounds, failing = [], []

    def work():
        rounds.append(None)
        failing.append(background.failing())
        if len(rounds) < 3:
            raise PodkeelError("it is away")

    with Background() as background:
        task = background.every(3600, "work", work)
        eventually(lambda: len(rounds) == 3 and not background.failing())
        task.wake()
        eventually(lambda: len(rounds) == 4)
    eventually(lambda: all(thread.name != "work" for thread in threading.enumerate()))
    assert failing == [[], ["work"], ["work"], []]
    logged = [each.message for each in caplog.records if each.threadName == "work"]
    assert logged == ["cannot work: it is away"]


def test_the_server_loads_no_library_for_oidc_or_exec_streams():
    code = "import sys, webhook.commands.serve; print(sys.get_lazy_imports(), *sys.modules)"
    mode, *loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "kubernetes.config" in loaded
    assert not {"oauthlib", "requests", "websocket"} & set(loaded)
    assert mode == "normal"
