"""Whatever was recorded stays text, on every screen and at every size."""

import json
import random

import pytest
from rich.cells import cell_len

from inspector.actions import actions_of
from tests.inspector.driver import inspecting

NASTY = "[b +[/x][@click=app.quit]go[/] \x1b]52;c;aGk=\x07\x1b[2J 漢字👩‍🚀\u202e\t\x00"
TOOLS = f"""
def write(state, key: str):
    state["notes"][key] = {NASTY!r}
    return {NASTY!r} + "word " * 1_000_000
"""


@pytest.fixture
def awkward(cli, tmp_path):
    (tmp_path / "tools.py").write_text(TOOLS, "utf-8")
    environment = {"kind": "python", "tools": "tools.py", "state": {"notes": {}}}
    task = {"id": "[/]漢", "prompt": NASTY, "expect": {}}
    script = {task["id"]: [{"tool": "write", "args": {"key": NASTY}}, {"tool": "[/b]"}, {"say": NASTY}]}
    for name, content in (
        ("suite", {"name": "[/i]", "environment": environment, "tasks": [task]}),
        ("s", script),
    ):
        (tmp_path / f"{name}.yaml").write_text(json.dumps(content, ensure_ascii=False), "utf-8")
    cli("run", "suite.yaml", "--model", "scripted/s.yaml", "--repeats", 2)
    return tmp_path / "trialscope.db"


def assert_clean(user):
    assert not {"\x1b", "\x07", "\x00", "\u202e"} & set(user.screen)
    assert {cell_len(line) for line in user.lines} == {user.app.size.width}


async def test_markup_escapes_wide_letters_and_a_5_mb_result(awkward):
    async with inspecting(awkward) as user:
        await user.press("enter")
        await user.sees("[b +[/x][@click=app.quit]go[/] ␛]52;c;aGk=␇␛[2J 漢字", "word word")
        assert user.app.screen.event.count() < 100  # of some 70,000 lines
        for keys in ("e", "L", "escape H", "escape 4", "c", "escape escape Q", "escape r"):
            await user.press(*keys.split())
            assert_clean(user)


@pytest.mark.parametrize(("seed", "size"), [(1, (80, 24)), (2, (30, 8))])
async def test_no_sequence_of_keys_breaks_a_screen(awkward, seed, size, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    chance = random.Random(seed)
    async with inspecting(awkward, size=size) as user:
        for _ in range(30):
            actions = actions_of(getattr(user.app.screen, "PLACE", ""), "pane")
            keys = [each.keys.split(",")[0] for each in actions if each.name not in ("app.quit", "fork")]
            await user.press(chance.choice(keys + ["enter", "escape"] * 5))
            assert user.app.is_running
            assert_clean(user)
