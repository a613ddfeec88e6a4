"""Runs side by side, and tasks that may be at fault."""

import asyncio
import json

import pytest

from tests.inspector.driver import inspecting

TOOLS = "def put(state, value: int):\n    state['value'] = value\n"
SOLVED = {"one": "ab", "two": "a", "three": "ab", "four": "ab", "five": "b"}


@pytest.fixture
def five_runs(cli, tmp_path):
    """No run solves task c."""
    (tmp_path / "tools.py").write_text(TOOLS)
    tags = {"a": "easy", "b": "easy", "c": "hard"}
    tasks = [
        {"id": id, "prompt": "Put 1.", "tags": [tag], "expect": {"/value": 1}} for id, tag in tags.items()
    ]
    environment = {"kind": "python", "tools": "tools.py", "state": {"value": 0}}
    (tmp_path / "suite.yaml").write_text(
        json.dumps({"name": "s", "environment": environment, "tasks": tasks})
    )
    for run, solved in SOLVED.items():
        script = {id: [{"tool": "put", "args": {"value": 1 if id in solved else 2}}] for id in tags}
        (tmp_path / "script.json").write_text(json.dumps(script))
        cli("run", "suite.yaml", "--model", "scripted/script.json", "--name", run, "--repeats", 2)
    return tmp_path / "trialscope.db"


async def test_tasks_and_tags_by_runs_lead_to_a_trial_and_back(five_runs):
    async with inspecting(five_runs, size=(80, 24)) as user:
        await user.sees("c ✗ ✗ 0/2 †")
        await user.types("G", "enter")
        await user.sees("† The task may be at fault")
        await user.types("escape", "C", "enter")
        await user.sees(
            "5 runs side by side", "‹ two three four five", "33.3% 66.7% 66.7% 33.3%", "p50 / p95"
        )
        await user.sees("a broken ‹ ✓ 2/2 ✓ 2/2 ✓ 2/2 ✗ 0/2")
        await user.types("b", "left", "left", "left", "left")
        await user.sees("run one two three four ›", "easy ✓ 4/4 ± 2/4 ✓ 4/4 ✓ 4/4 ›")
        await user.types("right", "enter")
        await user.sees("two › b #1", "✗ FAIL")
        await user.types("escape", "escape", "r", "+", "down", "down", "+", "C")
        await user.sees(
            "2 runs side by side", "run two five", "a broken ✓ 2/2", "b fixed ✗ 0/2", "1 broken, 1 fixed"
        )


async def test_lists_sort_and_numbers_in_names_sort_by_value(cli, tmp_path):
    def first_row(among):
        return min(among, key=lambda name: user.screen.index(f" {name} "))

    (tmp_path / "tools.py").write_text(TOOLS)
    tasks = [{"id": id, "prompt": "Put 1.", "expect": {"/value": 1}} for id in ("t22", "t19", "t3")]
    environment = {"kind": "python", "tools": "tools.py", "state": {"value": 0}}
    (tmp_path / "suite.yaml").write_text(json.dumps({"environment": environment, "tasks": tasks}))
    for name in ("r9", "r10"):
        await asyncio.to_thread(cli, "run", "suite.yaml", "--model", "scripted/noop", "--name", name)
    async with inspecting(tmp_path / "trialscope.db", size=(80, 24)) as user:
        assert first_row(["t22", "t19", "t3"]) == "t22"
        await user.types("s")
        await user.sees("Sorted by name")
        assert first_row(["t22", "t19", "t3"]) == "t3"
        await user.types("r", "s")
        await user.waits_until(lambda: [run.name for run in user.app.screen.runs.items] == ["r9", "r10"])
