"""The main screens, as text. UPDATE_SNAPSHOTS=1 writes them anew."""

import os
import re
from pathlib import Path

import pytest

from inspector.messages import Tell
from tests.inspector.driver import inspecting

SCREENS = {
    "run": [],
    "trial": ["enter", "w"],
    "calls": ["c"],
    "queue": ["escape", "escape", "Q", "down"],
    "disputes": ["g"],
    "escalations": ["G", "e", "enter", "I"],
    "runs": ["escape", "escape", "r"],
    "help": ["escape", "question_mark"],
}


@pytest.fixture
def timeless(samples, cli, tmp_path):
    """The helpdesk run without its durations, whose widths would move the text."""
    cli("export", "helpdesk", "--format", "jsonl", "-o", "run.jsonl", "--store", samples)
    log = tmp_path / "run.jsonl"
    log.write_text(re.sub(r'"seconds": ?[\d.e-]+', '"seconds":null', log.read_text("utf-8")), "utf-8")
    cli("import", log)
    return tmp_path / "trialscope.db"


def masked(user):
    text = re.sub(r"\d\d:\d\d", "hh:mm", re.sub(r"\d{4}-\d\d-\d\d", "YYYY-MM-DD", user.screen))
    return "".join(line.rstrip() + "\n" for line in re.sub(r"\b[0-9a-f]{12}\b", "#" * 12, text).split("\n"))


@pytest.mark.parametrize("size", [(80, 24), (160, 48)], ids=["80x24", "160x48"])
async def test_the_main_screens(timeless, size):
    async with inspecting(timeless, size=size) as user:
        for name, keys in SCREENS.items():
            file = Path(__file__).with_name("snapshots") / "{}-{}x{}.txt".format(name, *size)
            await user.press(*keys)
            user.app.post_message(Tell(""))
            if os.environ.get("UPDATE_SNAPSHOTS"):
                await user.pilot.pause(1)
                file.write_text(masked(user), "utf-8")
            expected = file.read_text("utf-8")
            await user.waits_until(lambda text=expected: masked(user) == text, f"differs from {file.name}")
