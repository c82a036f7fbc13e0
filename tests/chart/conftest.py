from contextlib import contextmanager

import pytest

from tests.harness.control_plane import ControlPlane
from tests.harness.programs import provide_control_plane, provide_helm, provide_sandbox
from tests.harness.release import Release


@pytest.fixture(scope="session")
def new_release(need, tmp_path_factory):
    """Makes a cluster of three zones, with nothing installed yet."""

    @contextmanager
    def start(flags=()):
        for provider in (provide_control_plane, provide_helm, provide_sandbox):
            need(provider)
        with (
            ControlPlane(tmp_path_factory.mktemp("chart"), flags) as cluster,
            Release(cluster) as release,
        ):
            for zone in "abc":
                cluster.add_node(zone)
            yield release

    return start


@pytest.fixture
def release(new_release):
    with new_release() as release:
        yield release
