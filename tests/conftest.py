import os
from datetime import UTC, datetime

import pytest
from hypothesis import HealthCheck, settings

from tests.harness.programs import MissingProgramError
from webhook.tls.issuing import new_authority

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def need():
    """Skips a test whose programs cannot be had; in CI that is a failure."""

    def provide(provider, *arguments):
        try:
            provider(*arguments)
        except MissingProgramError as missing:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(str(missing))

    return provide


@pytest.fixture
def client_certificate(tmp_path):
    """The files of a self-signed client certificate: as its own CA, as itself, and its key."""
    now = datetime.now(UTC)
    pem = new_authority(now, 86400).pem()
    (tmp_path / "client.crt").write_bytes(pem.chain)
    (tmp_path / "client.key").write_bytes(pem.key)
    return tmp_path / "client.crt", tmp_path / "client.crt", tmp_path / "client.key"
