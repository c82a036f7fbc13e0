import pytest

from tests.e2e.scene import Scene
from tests.harness.control_plane import ControlPlane
from tests.harness.manifests import policy, priority_class
from tests.harness.programs import provide_control_plane
from tests.harness.server import Server


@pytest.fixture(scope="package")
def cluster(need, tmp_path_factory):
    need(provide_control_plane)
    with ControlPlane(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.create(priority_class(preemptionPolicy="Never"))
        yield cluster


@pytest.fixture(scope="package")
def server(cluster):
    flags = ("--kubeconfig", cluster.kubeconfig, "--own-namespace", "podkeel")
    with Server(cluster.home / "podkeel", *flags, policies=[policy()]) as server:
        server.register(cluster)
        yield server


@pytest.fixture
def scene(cluster, server):
    """No nodes, no pods, and all four rules enforced."""
    server.use_policies([policy()])
    scene = Scene(cluster, server)
    yield scene
    scene.clear()
