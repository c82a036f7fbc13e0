import os

import pytest
from hypothesis import HealthCheck, settings

from tests.harness.programs import MissingProgramError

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
