import asyncio
import contextlib
import re
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import recorder
from recorder import TrialFault, TrialscopeError, read_run, record, record_async
from tests.model_server import Answer
from tests.trial.shop import ORDER

MANUAL = Path(__file__).resolve().parents[2] / "docs" / "python-api.md"


def orders_a_lamp(turn):
    return f"Ordered {turn.call('create_order', {'item': 'lamp'}).result['id']}."


def test_a_function_is_recorded_and_nothing_is_kept(shop):
    run = record("suite.yaml", orders_a_lamp, repeats=2)
    run.assert_passed()
    assert (run.report["passed"], run.report["model"]) == (2, "python/orders_a_lamp")
    trial = run.trials[1]
    assert (trial.task, trial.repeat, trial.verdict, trial.end) == ("lamp", 2, "pass", "done")
    assert trial.messages[-1]["text"] == "Ordered O-1." and trial.steps[0]["tool"] == "create_order"
    assert (trial.state(0)["orders"], trial.state()["orders"]) == ({}, {"O-1": {"item": "lamp"}})
    assert not (shop.folder / "trialscope.db").exists()


async def test_an_async_agent_runs_on_the_callers_loop(shop):
    shop.write(user={"turns": ["Thanks."]})
    loop, seen = asyncio.get_running_loop(), []

    class Agent:
        async def __call__(self, turn):
            seen.append((turn.prompt, len(turn.messages), asyncio.get_running_loop() is loop))
            if len(turn.messages) == 1:
                return (await turn.call_async("create_order", '{"item": "lamp"}')).text
            return None

    (await record_async(shop.folder, Agent())).assert_passed()
    assert seen == [("One lamp, please.", 1, True), ("Thanks.", 3, True)]
    with pytest.raises(TrialscopeError, match="record_async"):
        record("suite.yaml", orders_a_lamp)


def test_a_failure_names_the_field_the_call_and_the_claim(shop):
    def careless(turn):
        orders_a_lamp(turn)
        turn.call("set_owner", {"name": "lee"})
        return "All done!\x1b[2J"

    with pytest.raises(AssertionError) as failed:
        record("suite.yaml", careless).assert_passed()
    assert str(failed.value).splitlines() == [
        "1 of 1 trials did not pass",
        "lamp/1: fail",
        '  unexpected /owner: was "kim", now "lee", expected "kim" (step 2, set_owner)',
        "  why: The agent made a change that the task does not call for",
        '    step 2: the task does not call for set_owner {"name": "lee"}',
        "    message 1: (thin) the agent then said: “All done!\\x1b[2J”",
        "    message 0: (thin) the user had said: “One lamp, please.”",
        "    step 2: /owner was changed, which is not expected",
        '  step 1: create_order {"item": "lamp"} -> {"id": "O-1"}',
        '  step 2: set_owner {"name": "lee"} -> null',
        '  last reply: "All done!\\u001b[2J"',
    ]


@pytest.mark.parametrize(
    ("error", "verdict", "end"),
    [
        (KeyError("x"), "fail", "crashed"),
        (SystemExit(2), "fail", "crashed"),
        (TrialFault("down"), "error", "error"),
    ],
)
def test_an_exception_is_a_crash_unless_it_is_a_fault(shop, error, verdict, end):
    def raises(turn):
        raise error

    [trial] = record("suite.yaml", raises).trials
    assert (trial.verdict, trial.end) == (verdict, end)
    with pytest.raises(AssertionError, match="down" if verdict == "error" else "(?s)raised.*in raises"):
        trial.assert_passed()


def test_an_agent_that_swallows_errors_is_still_unwound_when_its_trial_ends(shop):
    unwound = threading.Semaphore(0)

    def stubborn(turn):
        try:
            while True:
                with contextlib.suppress(Exception):
                    turn.call("list_orders")
        finally:
            unwound.release()

    async def stubborn_async(turn):
        try:
            while True:
                with contextlib.suppress(Exception):
                    await turn.call_async("list_orders")
        finally:
            unwound.release()

    for agent in (stubborn, stubborn_async):
        assert record("suite.yaml", agent, max_steps=2).trials[0].end == "max_steps"
        assert unwound.acquire(timeout=30)
    assert len(shop.sent) == 4


def test_an_agent_that_hangs_times_out_and_can_call_no_more(shop):
    go_on, over = threading.Event(), threading.Event()

    def late(turn):
        go_on.wait(60)
        try:
            orders_a_lamp(turn)
        finally:
            over.set()

    assert record("suite.yaml", late, timeout=0.1).trials[0].end == "timeout"
    go_on.set()
    assert over.wait(30) and shop.sent == []


def test_what_the_agent_does_to_its_values_does_not_change_the_record(shop):
    def meddles(turn):
        args = {"item": "lamp"}
        turn.call("create_order", args).result["id"] = args["item"] = "changed"
        assert turn.call("nope").error and turn.tools[1]["parameters"].pop("required") == ["item"]

    run = record("suite.yaml", meddles, repeats=2)
    run.assert_passed()
    assert (run.trials[0].steps[0]["args"], run.trials[0].steps[0]["result"]) == (
        ORDER["args"],
        {"id": "O-1"},
    )


def test_a_stored_run_reads_the_same_here_and_on_the_command_line(shop, store_location):
    record("suite.yaml", orders_a_lamp, task="lamp", store=store_location, name="mine")
    run = read_run("mine", store=store_location)
    assert run.report == shop.cli.json("report", "--store", store_location)
    assert run.trials[0].steps == shop.cli.json("show", run.trials[0].id, "--store", store_location)["steps"]
    assert "Python API" in shop.cli("fork", "mine/lamp/1", "--step", 0, "--store", store_location, code=2).err


def test_a_run_with_trials_that_were_never_made_has_not_passed(shop):
    shop.write(expect={})
    shop.model([Answer("No.")], "--repeats", 3, "--concurrency", 1, "--max-tokens", 1, code=1)
    with pytest.raises(AssertionError, match="2 were never made"):
        read_run().assert_passed()


async def blocks(turn):
    turn.call("list_orders")


@pytest.mark.parametrize(
    ("agent", "options", "cause"),
    [
        (orders_a_lamp, {"task": "lmap"}, "did you mean"),
        (orders_a_lamp, {"repeats": 0}, "repeats"),
        (orders_a_lamp, {"timeout": float("nan")}, "timeout"),
        (orders_a_lamp, {"user_model": "nope/x"}, "Unknown model"),
        ("openai/x", {}, "must be a function"),
        (lambda turn: 3, {}, "as text"),
        (blocks, {}, "call_async"),
    ],
)
def test_a_mistake_raises_and_says_what_to_change(shop, agent, options, cause):
    with pytest.raises(TrialscopeError, match=cause):
        record("suite.yaml", agent, **options)


def test_reading_creates_no_store(shop):
    with pytest.raises(TrialscopeError, match="no store"):
        read_run()
    assert not (shop.folder / "trialscope.db").exists()


def test_importing_the_package_loads_nothing_else():
    code = "import sys; before = set(sys.modules); import recorder; print(*set(sys.modules) - before)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["recorder"]


def test_the_manual_names_all_that_is_public_and_its_examples_run(cli):
    text = MANUAL.read_text()
    cli("init")
    names = {}
    for example in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(example, names)
        for test in [name for name in names if name.startswith("test_")]:
            names.pop(test)()
    turns = []
    run = record("suite.yaml", turns.append)
    public = {name for thing in (run, run.trials[0], turns[0]) for name in dir(thing) if name[0] != "_"}
    assert [name for name in (*recorder.__all__, *public) if not re.search(f"`{name}\\b", text)] == []
