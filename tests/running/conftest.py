import os

import pytest

from tests.running.shop import Shop


@pytest.fixture
def shop(cli, tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("OPENAI_", "ANTHROPIC_"))]:
        monkeypatch.delenv(name)
    return Shop(cli, tmp_path)
