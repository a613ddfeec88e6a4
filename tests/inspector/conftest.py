import asyncio
import shutil

import pytest

from inspector.cli.commands.demo import settings_of
from recorder.runs.recording import record_run


@pytest.fixture(autouse=True)
def plain_terminal(monkeypatch):
    for name in ("NO_COLOR", "COLORFGBG", "TRIALSCOPE_THEME"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="session")
def samples(tmp_path_factory):
    """A store that no test writes to. Its newest run is helpdesk."""
    file = tmp_path_factory.mktemp("samples") / "samples.db"
    for suite in ("shop", "helpdesk"):
        asyncio.run(record_run(file, settings_of(suite)))
    return file


@pytest.fixture
def store(samples, tmp_path):
    """A copy, where the `cli` fixture looks for its store."""
    return shutil.copy(samples, tmp_path / "trialscope.db")
