"""Fixtures that tests of every part use."""

import gc
import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings

from recorder.inputs import secrets
from tests.command_line import CommandLine

pytest_plugins = ["tests.postgres"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")

# A shell's background job ignores SIGINT, and so would each process that a test stops with it.
signal.signal(signal.SIGINT, signal.default_int_handler)

# The tests start hundreds of processes, and each would compile all that it imports.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

SHARED = Path(__file__).resolve().parents[2] / "shared"


def pytest_collection_finish():
    """All that was imported lives to the end, so the collector need not scan it again after each test."""
    gc.freeze()


@pytest.fixture(autouse=True)
def no_secrets_of_other_tests():
    secrets.forget()


@pytest.fixture(scope="session")
def shared_data():
    if not (SHARED / "data").is_dir():
        pytest.skip("needs the peers' logs in ../shared/data, which are not part of this project")
    return SHARED / "data"


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """The command line, in this process, in an empty folder that holds its store."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TRIALSCOPE_STORE", str(tmp_path / "trialscope.db"))
    monkeypatch.setenv("TRIALSCOPE_REVIEWER", "tester")
    return CommandLine(capsys)


@pytest.fixture(params=["sqlite", "postgresql"])
def store_location(request, tmp_path):
    """Where no store is yet, on each database."""
    return (
        str(tmp_path / "trialscope.db")
        if request.param == "sqlite"
        else request.getfixturevalue("postgres_url")
    )
