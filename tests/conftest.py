"""Fixtures that tests of every part use."""

from pathlib import Path

import pytest
from hypothesis import settings

pytest_plugins = ["tests.postgres"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared_data():
    if not (SHARED / "data").is_dir():
        pytest.skip("needs the peers' logs in ../shared/data, which are not part of this project")
    return SHARED / "data"
