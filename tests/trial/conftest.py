import asyncio
import os

import pytest

from recorder.trial.live import LiveTrial
from tests.trial.shop import Shop


@pytest.fixture
def shop(cli, tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("OPENAI_", "ANTHROPIC_"))]:
        monkeypatch.delenv(name)
    return Shop(cli, tmp_path)


@pytest.fixture
def timeout_when(monkeypatch):
    """Gives flags for a trial whose time runs out once a condition holds, however slow the machine."""
    checkpoint = LiveTrial.checkpoint

    def flags(holds):
        def poll(trial):
            loop = asyncio.get_running_loop()
            if not holds():
                loop.call_later(0.01, poll, trial)
            elif not trial.deadline.expired():
                trial.deadline.reschedule(loop.time())

        async def watched(trial):
            monkeypatch.setattr(LiveTrial, "checkpoint", checkpoint)
            poll(trial)

        monkeypatch.setattr(LiveTrial, "checkpoint", watched)
        return "--timeout", 100

    return flags
