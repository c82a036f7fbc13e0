"""Runs podkeel's own pods as the kubelet would: their arguments, environment, volumes and token.

Each is a real process on an address of its own, under a read-only root made by bubblewrap.
"""

import base64
import itertools
import os
import shutil
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import httpx
import psutil

from tests.harness.kubelet import ended_status, finish_deletion, pod_path, running_status
from tests.harness.logs import LogServer
from tests.harness.programs import ROOT
from tests.harness.server import PODKEEL, read_metric

_addresses = (f"127.{os.getpid() % 64 + 128}.{n // 250}.{n % 250 + 1}" for n in itertools.count())
_HOST_FOLDERS = ("/usr", "/bin", "/lib", "/lib64", "/etc", sys.base_prefix, sys.prefix, str(ROOT))


class Runtime:
    """Set as a Kubelet's runtime."""

    def __init__(self, cluster):
        self._cluster = cluster
        self.containers = {}
        # While true, pods are accepted but never started.
        self.is_down = False
        # Images that run another program than this checkout's, as its folder.
        self.images = {}
        self._logs = LogServer(cluster, self)
        cluster.kubelet.runtime = self

    def __call__(self, pod):
        if not pod["spec"]["containers"][0]["image"].startswith("podkeel:"):
            return False
        uid = pod["metadata"]["uid"]
        if uid not in self.containers:
            self._logs.announce(pod["spec"]["nodeName"])
            self.containers[uid] = Container(self._cluster, self, pod)
        return True

    def of(self, component):
        """Every container that the component has had."""
        return [each for each in list(self.containers.values()) if each.component == component]

    def servers(self, component="webhook"):
        return [each for each in self.of(component) if each.is_ready]

    def endpoints(self):
        return [(each.address, each.ports["https"]) for each in self.servers()]

    def metrics(self, name, component="webhook", **labels):
        pages = [each.probe("/metrics").text for each in self.servers(component)]
        return [read_metric(page, name, **labels) for page in pages]

    def kill_all(self):
        self.is_down = True
        for container in list(self.containers.values()):
            container.signal(signal.SIGKILL)

    def close(self):
        self.kill_all()
        for container in list(self.containers.values()):
            container.closed.set()
            container.join()
        self._logs.close()


class Container(threading.Thread):
    def __init__(self, cluster, runtime, pod):
        super().__init__(daemon=True)
        self._cluster, self._runtime, self.pod = cluster, runtime, pod
        [self._spec] = pod["spec"]["containers"]
        self.component = pod["metadata"]["labels"]["app.kubernetes.io/component"]
        self.home = cluster.home / pod["metadata"]["uid"]
        self.address = next(_addresses)
        self.ports = {port["name"]: port["containerPort"] for port in self._spec.get("ports", ())}
        self.process = None
        self.is_ready = False
        self.closed = threading.Event()
        self._volumes = {}
        self._token = None
        self._http = httpx.Client(trust_env=False, verify=False)
        self.start()

    def run(self):
        with self._http:
            is_stopping = False
            while not self.closed.wait(0.2):
                current = self._cluster.get(pod_path(self.pod))
                is_deleted = current is None or "deletionTimestamp" in current["metadata"]
                is_running = self.process and self.process.poll() is None
                if is_deleted and not is_running:
                    finish_deletion(self._cluster, current or self.pod, self._exit_code())
                    break
                if is_deleted and not is_stopping:
                    # A real Service keeps sending to a stopping pod for a moment, too.
                    is_stopping = True
                    self.signal(signal.SIGTERM)
                elif not is_deleted and self._fill_volumes() and not is_running:
                    if self.process and self.pod["spec"]["restartPolicy"] == "Never":
                        self._report(ended_status(self.pod, self._exit_code()))
                        break
                    if not self._runtime.is_down:
                        self._launch()
                self._check_readiness()
        self.is_ready = False
        if self.process:
            self.signal(signal.SIGKILL)
            self.process.wait()

    def _exit_code(self):
        return abs(self.process.returncode) if self.process else 137

    def python(self):
        """bubblewrap stays as the parent, and passes no signal on."""
        return psutil.Process(self.process.pid).children()[0]

    def signal(self, number):
        if self.process and self.process.poll() is None:
            try:
                self.python().send_signal(number)
            except psutil.Error, IndexError:
                self.process.kill()

    def output(self):
        return (self.home / "output").read_text()

    def probe(self, path):
        return self._http.get(f"http://{self.address}:{self.ports['metrics']}{path}")

    def _check_readiness(self):
        is_ready = False
        if "readinessProbe" in self._spec:
            with suppress(httpx.TransportError):
                is_ready = self.probe(self._spec["readinessProbe"]["httpGet"]["path"]).is_success
        if is_ready != self.is_ready:
            self.is_ready = is_ready
            self._report(running_status(is_ready))

    def _report(self, status):
        self._cluster.patch(f"{pod_path(self.pod)}/status", {"status": status}, check=False)

    def _launch(self):
        environment = {
            "KUBERNETES_SERVICE_HOST": "127.0.0.1",
            "KUBERNETES_SERVICE_PORT": str(self._cluster.port),
        }
        fields = {f"metadata.{key}": value for key, value in self.pod["metadata"].items()}
        fields |= {"status.podIP": self.address, "spec.nodeName": self.pod["spec"]["nodeName"]}
        for variable in self._spec.get("env", ()):
            field = variable.get("valueFrom", {}).get("fieldRef", {}).get("fieldPath")
            environment[variable["name"]] = fields[field] if field else variable["value"]
        command = ["bwrap", "--die-with-parent", "--proc", "/proc", "--dev", "/dev"]
        for mount in self._spec["volumeMounts"]:
            bind = "--ro-bind" if mount.get("readOnly") else "--bind"
            command += [bind, self.home / mount["name"], mount["mountPath"]]
        other = self._runtime.images.get(self._spec["image"])
        for folder in filter(os.path.exists, (*_HOST_FOLDERS, other or "")):
            command += ["--ro-bind", folder, folder]
        assert self._spec["securityContext"]["readOnlyRootFilesystem"]
        command += [
            "--remount-ro",
            "/",
            "--chdir",
            "/",
            *([f"{other}/.venv/bin/podkeel"] if other else PODKEEL),
        ]
        command += self._spec["args"]
        command[0] = shutil.which("bwrap")
        with (self.home / "output").open("ab") as output:
            self.process = subprocess.Popen(command, env=environment, stdout=output, stderr=output)

    def _fill_volumes(self):
        """Returns false while a volume's source is missing."""
        for volume in self.pod["spec"]["volumes"]:
            files = self._files_of(volume)
            if files is None:
                return False
            if self._volumes.get(volume["name"]) != files:
                self._volumes[volume["name"]] = files
                write_as_kubelet(self.home / volume["name"], files)
        return True

    def _files_of(self, volume):
        namespace = self.pod["metadata"]["namespace"]
        if "emptyDir" in volume:
            return {}
        if "configMap" in volume:
            found = self._cluster.get(
                f"/api/v1/namespaces/{namespace}/configmaps/{volume['configMap']['name']}"
            )
            return found and found["data"]
        if "secret" in volume:
            found = self._cluster.get(
                f"/api/v1/namespaces/{namespace}/secrets/{volume['secret']['secretName']}"
            )
            if not found and volume["secret"].get("optional"):
                return {}
            return found and {
                key: base64.b64decode(value).decode() for key, value in found["data"].items()
            }
        self._token = self._token or self._cluster.token_for(
            namespace, self.pod["spec"]["serviceAccountName"]
        )
        return {
            "token": self._token,
            "namespace": namespace,
            "ca.crt": self._cluster.ca_file.read_text(),
        }


def write_as_kubelet(folder: Path, files):
    """Each file is a link through `..data`, which one rename points at a new version."""
    version = folder / f"..{os.urandom(4).hex()}"
    version.mkdir(parents=True)
    for name, text in files.items():
        (version / name).write_text(text)
    (folder / "..next").symlink_to(version.name)
    (folder / "..next").replace(folder / "..data")
    for name in files:
        with suppress(FileExistsError):
            (folder / name).symlink_to(f"..data/{name}")
    for entry in folder.iterdir():
        if not entry.exists():
            entry.unlink()
