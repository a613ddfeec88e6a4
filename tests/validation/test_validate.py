import json
from textwrap import dedent

import pytest

from recorder.errors import BadInput
from recorder.starter import starter_files, write_files
from recorder.validation.validate import validate

MORE_TOOLS = """

import itertools, uuid
_ticks = itertools.count()

def touch(state, id: str):
    get_ticket(state, id)["seen_at"] = next(_ticks)

def close_and_stamp(state, id: str):
    get_ticket(state, id).update(status="closed", seen_at=next(_ticks))

def random_order(state):
    state["orders"].append({"id": uuid.uuid4().hex, "kind": "gift"})
"""
CLOSE = {"tool": "set_status", "args": {"id": "T-1", "status": "closed"}}
ORDER = {"tool": "create_order", "args": {"customer": "C-1", "kind": "sale"}}
LOOK = {"tool": "get_ticket", "args": {"id": "T-1"}}
STAMP = {"tool": "close_and_stamp", "args": {"id": "T-1"}}
CLOSED = {"/tickets/T-1/status": "closed"}


@pytest.fixture
def checked(tmp_path):
    """Validates a suite of one task on the starter's tools and state."""
    write_files(tmp_path, starter_files())
    with (tmp_path / "tools.py").open("a") as tools:
        tools.write(MORE_TOOLS)

    def checked(suite=None, **task):
        whole = {
            "environment": {"kind": "python", "tools": "tools.py", "state": "state.json"},
            "keys": {"/tickets": "id", "/orders": "id"},
            "tools": {"get_ticket": {"effect": "read"}},
            "tasks": [{"id": "a", "prompt": "Go.", **task}],
        }
        (tmp_path / "suite.yaml").write_text(json.dumps(whole | (suite or {}), indent=1))
        return validate(tmp_path / "suite.yaml")

    return checked


@pytest.mark.parametrize(
    "task",
    [
        {"expect": CLOSED, "reference": [CLOSE]},
        {"expect": {}},
        {"reference": [LOOK]},
        {"expect": {}, "says": ["no"], "reference": [{"say": "No."}]},
        {"reference": [CLOSE], "allow": ["/tickets/T-1/notes/*"], "ignore": ["/**/notes"]},
        {"reference": [CLOSE], "faults": [{"tool": "set_status", "kind": "error"}]},
        {"reference": [CLOSE], "any_of": [{"name": "a", "expect": CLOSED}, {"name": "b", "expect": {}}]},
        {"any_of": [{"name": "one", "reference": [ORDER]}, {"name": "two", "reference": [ORDER, ORDER]}]},
        {"reference": [STAMP], "ignore": ["/**/seen_at"]},
        {"reference": [{"tool": "random_order"}, CLOSE], "generated": ["/orders"]},
    ],
)
async def test_a_sound_task_has_no_findings(checked, task):
    assert (await checked(**task)).findings == []


BAD_CALL = {"tool": "set_status", "args": {"id": "T-9", "status": "closed"}}
GOOD = {"reference": [CLOSE]}
OPEN = {"/tickets/T-1/status": "open"}


@pytest.mark.parametrize(
    ("suite", "task", "kind", "text"),
    [
        (
            {},
            {**GOOD, "expect": {"/tickets/T-1/status": "on_hold"}},
            "reference_fails",
            'is "closed", not "on_hold"',
        ),
        ({}, {**GOOD, "says": ["done"]}, "reference_fails", 'never says "done"'),
        ({}, {"reference": [CLOSE, ORDER], "forbid": ["/tickets"]}, "reference_fails", "forbidden"),
        (
            {},
            {"any_of": [{"name": "a", **GOOD}, {"name": "b", "expect": {"/orders": {"$count": 3}}, **GOOD}]},
            "reference_fails",
            "/orders",
        ),
        ({}, {"reference": [CLOSE, BAD_CALL]}, "reference_error", "there is no ticket T-9"),
        ({}, {"reference": [{"tool": "set_staus"}]}, "unknown_tool", "did you mean 'set_status'"),
        (
            {},
            {**GOOD, "faults": [{"tool": "create_ordr", "kind": "error"}]},
            "unknown_tool",
            "'create_order'",
        ),
        ({"tools": {"get_tiket": {"effect": "read"}}}, GOOD, "unknown_tool", "'get_ticket'"),
        ({"tools": {"set_status": {"effect": "read"}}}, GOOD, "read_writes", "/tickets/T-1/status"),
        ({}, {"expect": OPEN}, "noop_passes", "holds from the start"),
        ({}, {**GOOD, "allow": ["/tickets/T-1"]}, "noop_passes", "covers all"),
        ({}, {"reference": [STAMP]}, "varies", "/tickets/T-1/seen_at"),
        ({}, {"reference": [{"tool": "random_order"}]}, "varies", "/orders/"),
        ({}, {**GOOD, "forbid": ["/ordrs/**"]}, "unknown_path", "did you mean 'orders'"),
        ({}, {**GOOD, "allow": ["/tickets/T-11/notes"]}, "unknown_path", "'T-11'"),
        ({"ignore": ["/**/subjet"]}, GOOD, "unknown_path", "did you mean 'subject'"),
        (
            {},
            {**GOOD, "expect": {**CLOSED, "/tickets/T-1/notse": {"$absent": True}}},
            "unknown_path",
            "'notes'",
        ),
        ({"keys": {"/tickets": "id", "/orders": "kind"}}, GOOD, "bad_key", "sale is repeated"),
        ({"keys": {"/tickets": "id", "/orders": "idd"}}, GOOD, "bad_key", "has no idd"),
    ],
)
async def test_an_error_is_found_and_no_other(checked, suite, task, kind, text):
    validation = await checked(suite, **task)
    [error] = [finding for finding in validation.findings if finding.level == "error"]
    assert (error.kind, validation.passes()) == (kind, False)
    assert text in error.text


@pytest.mark.parametrize(
    ("task", "holes"),
    [
        ({"expect": CLOSED, "reference": [CLOSE, ORDER]}, ["leaving out call 2 (create_order)"]),
        (
            {"expect": {"/orders": {"$contains": {"id": "O-3"}}}, "reference": [ORDER]},
            ["making call 1 (create_order) twice"],
        ),
        ({"expect": CLOSED, "allow": ["/tickets"], **GOOD}, ['making call 1 (set_status) with id "T-2" too']),
        (
            {"ignore": ["/**/status"], "reference": [ORDER, CLOSE]},
            ["leaving out call 2 (set_status)"]
            + [f'making call 2 (set_status) with id "T-2" {how}' for how in ("instead", "too")],
        ),
    ],
)
async def test_a_mutant_that_passes_is_a_hole(checked, task, holes):
    validation = await checked(**task)
    assert [(found.kind, found.text) for found in validation.findings] == [
        ("hole", f"{hole} still passes") for hole in holes
    ]
    assert validation.tasks[0].mutants - validation.tasks[0].caught == len(holes)
    assert validation.passes() and not validation.passes(strict=True)


async def test_paths_that_vary_are_named_even_when_ignored(checked):
    validation = await checked(reference=[STAMP], ignore=["/**/seen_at"])
    assert validation.tasks[0].varies == ["/tickets/T-1/seen_at"]


@pytest.mark.parametrize(
    ("task", "kind"),
    [
        ({"expect": CLOSED}, "unproven"),
        ({**GOOD, "rubric": ["It is polite."]}, "unproven"),
        ({"expect": OPEN, "reference": [LOOK]}, "noop_passes"),
    ],
)
async def test_what_is_doubtful_is_a_warning(checked, task, kind):
    assert [(found.level, found.kind) for found in (await checked(**task)).findings] == [("warning", kind)]


async def test_python_checks_are_proved_too(checked, tmp_path):
    (tmp_path / "checks.py").write_text("def lax(final):\n    return True\ndef broken(final):\n    1 / 0\n")
    assert [f.kind for f in (await checked(checks=["checks.py:lax"])).findings] == ["noop_passes"]
    [fault] = (await checked(checks=["checks.py:broken"], **GOOD)).findings
    assert fault.kind == "fault" and "ZeroDivisionError" in fault.text


async def test_a_dirty_reset_names_what_was_left(checked, monkeypatch):
    monkeypatch.setattr("recorder.environments.python.live_state.LiveState.reset", lambda mirror, **_: None)
    [found] = (await checked(**GOOD)).findings
    assert found.kind == "dirty_reset" and "/tickets/T-1/status" in found.text


async def test_a_finding_has_its_line_and_a_task_can_be_picked(tmp_path):
    write_files(tmp_path, starter_files())
    text = """\
        environment: {kind: python, tools: tools.py, state: state.json}
        tasks:
          - {id: fine, prompt: Go., expect: {}}
          - id: typo
            prompt: Go.
            expect: {}
            forbid:
              - /orders
              - /tikets
    """
    (file := tmp_path / "suite.yaml").write_text(dedent(text))
    assert [(found.task, found.line) for found in (await validate(file)).findings] == [("typo", 9)]
    assert (await validate(file, ["fine"])).findings == []
    with pytest.raises(BadInput, match="did you mean 'typo'"):
        await validate(file, ["typ"])


async def test_a_pattern_for_a_field_that_may_yet_appear_anywhere_is_only_a_warning(checked):
    [found] = (await checked({"ignore": ["/**/etag"]}, **GOOD)).findings
    assert (found.kind, found.level) == ("unknown_path", "warning")
