"""Whatever is recorded can be exported and imported. What could not be gets its limit's message."""

import json
from pathlib import Path

import pytest

from recorder.inputs import bounds
from recorder.limits import NESTING, TASK_ID_CHARACTERS

TOOLS = """
def _nested(levels):
    return {"a": _nested(levels - 1)} if levels else 1

def deep(state, size: int):
    state["x"] = _nested(size - 1)

def deep_result(state, size: int):
    return _nested(size)

def long(state, size: int):
    state["x"] = "x" * size

def fail(state, size: int):
    raise ValueError("x" * size)
"""


def record(cli, tool, size, task="t", calls=1, code=None):
    Path("tools.py").write_text(TOOLS)
    environment = {"kind": "python", "tools": "tools.py"}
    tasks = [{"id": task, "prompt": "Go.", "expect": {}}]
    Path("suite.yaml").write_text(json.dumps({"environment": environment, "tasks": tasks}))
    Path("script.json").write_text(json.dumps({task: [{"tool": tool, "args": {"size": size}}] * calls}))
    return cli("run", "suite.yaml", "--model", "scripted/script.json", code=code)


@pytest.mark.parametrize(
    ("tool", "size", "cause"),
    [
        ("deep", NESTING, None),
        ("deep", NESTING + 1, "limit of 100 levels"),
        ("deep", 400, "limit of 100 levels"),
        ("deep_result", NESTING, None),
        ("deep_result", NESTING + 1, "limit of 100 levels"),
        ("long", 33 * 2**20, "the text at /x is over the limit of 32 MiB"),
        ("fail", 33 * 2**20, "the result of fail is over the limit of 32 MiB"),
    ],
)
def test_a_trial_is_within_the_limits_or_an_error_and_its_export_opens(cli, tool, size, cause):
    record(cli, tool, size, task="t" * TASK_ID_CHARACTERS)
    cli("export", "--format", "jsonl", "-o", "run.jsonl")
    cli("import", "run.jsonl", "--store", "other.db")
    (trial,) = cli.json("trials", "--store", "other.db")
    assert (trial["verdict"] == "error" and cause in trial["error"]) if cause else trial["error"] is None
    assert Path("run.jsonl").stat().st_size < 2**20


def test_a_trial_cannot_grow_past_what_an_import_takes(cli, monkeypatch):
    monkeypatch.setattr(bounds, "TRIAL_BYTES", 2**20)
    record(cli, "fail", 400_000, calls=3, code=1)
    assert cli.json("trials")[0]["error"] == "what the trial recorded is over the limit of 1 MiB"


def test_a_task_id_that_no_import_would_take_is_refused(cli):
    assert "limit of 500 characters" in record(cli, "deep", 1, task="t" * 501, code=2).err
