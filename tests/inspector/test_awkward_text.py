"""Whatever was recorded stays text, on every screen and at every size."""

import json
import random

import pytest
from rich.cells import cell_len

from inspector.actions import MOVES, actions_of
from inspector.drawing.lines import cut_in_middle, plain
from inspector.drawing.marks import symptom_spans
from recorder.judging.symptoms import Signature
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
        assert user.app.screen.panes.event.count() < 100  # of some 70,000 lines
        for keys in (
            "e",
            "enter L",
            "escape x",
            "escape O",
            "escape 4 4 4 4",
            "c",
            "escape escape Q",
            "I",
            "escape escape r",
        ):
            await user.press(*keys.split())
            assert_clean(user)


@pytest.mark.parametrize(("seed", "size"), [(1, (80, 24)), (2, (30, 8))])
async def test_no_sequence_of_keys_breaks_a_screen(awkward, seed, size, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    chance = random.Random(seed)
    async with inspecting(awkward, size=size) as user:
        for _ in range(30):
            actions = actions_of(getattr(user.app.screen, "PLACE", ""))
            keys = [each.keys.split(",")[0] for each in actions if each.keys not in ("", "q", "colon,ctrl+p")]
            keys += [each.key.split(",")[0] for each in MOVES]
            await user.press(chance.choice(keys + ["enter", "escape"] * 5))
            assert user.app.is_running
            assert_clean(user)


async def test_the_palette_finds_real_matches_and_runs_a_command_once(store, cli):
    async with inspecting(store) as user:
        await user.types(":", "agent_error", "enter", "u")
        await user.sees("Took back 1 label")
        assert len(user.elsewhere(cli.json, "labels", "--history")) == 2
        await user.types(":", "sort")
        await user.sees("▌Sort the list another way s", gone=["Escalate"])
        await user.types("ilege", "enter")
        await user.sees("Nothing here holds those words")


async def test_a_screen_that_has_closed_closes_no_other(store):
    async with inspecting(store) as user:
        for key in ("Q", "L", "question_mark", "C", "enter", "colon"):
            await user.press(key)
            opened = user.app.screen
            await user.press("escape")
            assert opened is not user.app.screen
            opened.dismiss()
            await user.sees("Failures by why")


async def test_the_filter_explains_itself(store):
    async with inspecting(store, size=(80, 24)) as user:
        await user.press("slash")
        await user.sees(
            "verdict:fail", "tool:NAME", "task:ID", "path:/orders/*", "label:agent_error", "is:silent"
        )


@pytest.mark.parametrize("name", ["suite.py:test_case_012", "漢字" * 9 + "012"])
def test_a_long_name_keeps_its_end(name):
    for width in range(6, 20):
        assert cell_len(cut_in_middle(name, width)) == width
        assert cut_in_middle(name, width).endswith("012")


def test_a_cut_pattern_keeps_a_name():
    assert plain(symptom_spans(Signature("missing", "/users/*/cards/*"), 12)) == "missing …/cards/*"
    assert plain(symptom_spans(Signature("missing", "/reservations/*"), 12)) == "missing /reservations/*"
