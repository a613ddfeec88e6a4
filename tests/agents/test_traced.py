"""Calls that the agent reports itself: with `@traced`, or over plain HTTP."""

import asyncio
import inspect
import json
import subprocess
import sys
from pathlib import Path

import pytest

import recorder
import trialscope
from recorder.agents.relay import reported
from tests.agents.desk import CLOSE, LOOK, MAIL, blame, steps
from tests.model_server import Answer, Call
from tests.trial.shop import notes
from trialscope import traced

STATUS = "/desk/T-1.json/status"
DONE = Answer("Done.")
TRACE_ALL = """
        from trialscope import traced
        TOOLS.update({name: traced(tool) for name, tool in TOOLS.items()})
"""


def test_outside_a_recording_it_is_the_same_function():
    def refund(ticket: str, *, amount: float = 1.0) -> str:
        """Pay back."""
        return f"{ticket} {amount}"

    async def later(ticket: str):
        return ticket

    assert inspect.signature(traced(refund)) == inspect.signature(refund)
    assert (traced(refund).__doc__, traced(name="pay")(refund)("T", amount=2)) == ("Pay back.", "T 2")
    assert inspect.iscoroutinefunction(traced(later)) and asyncio.run(traced(later)("T")) == "T"
    with pytest.raises(TypeError, match="below the other decorators"):
        traced(object())


def test_it_imports_only_the_standard_library_beside_modules_with_our_names(tmp_path):
    for name in ("providers", "recorder"):
        (tmp_path / f"{name}.py").write_text("")
    program = """
import sys
before = set(sys.modules)
import trialscope
assert trialscope.traced(lambda: 1)() == 1
print(*{name.partition(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
try: trialscope.record
except ImportError as error: print(error)
"""
    ran = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert ran.stdout.splitlines()[0] == "trialscope" and "no module of your own" in ran.stdout
    assert all(getattr(trialscope, name) is getattr(recorder, name) for name in recorder.__all__)


def test_calls_that_the_relay_sees_too_are_one_step_each_with_their_own_changes(desk):
    source = """
        from concurrent.futures import ThreadPoolExecutor
        chat = Chat()
        calls = chat.ask()
        set_status("T-2", "spam")
        results = ThreadPoolExecutor(3).map(lambda call: TOOLS[call[1]](**call[2]), calls[::-1])
        chat.answer(calls, list(results)[::-1])
        chat.run()
    """
    trial = desk.run([Answer(calls=[CLOSE, MAIL, LOOK]), DONE], TRACE_ALL + source)
    assert dict(steps(trial)) == {"set_status": [STATUS], "send_mail": ["/desk/mail-1.txt"], "get_ticket": []}
    assert len(trial["steps"]) == 3 and not notes(trial, "info") + notes(trial, "gap")
    found = {each["path"]: (each["tool"], len(each["steps"])) for each in trial["discrepancies"]}
    assert found == {
        STATUS: ("set_status", 1),
        "/desk/mail-1.txt": ("send_mail", 1),
        "/desk/T-2.json/status": (None, 0),
    }


def test_async_calls_take_turns_and_keep_their_errors_and_arguments(desk):
    source = """
        import asyncio, datetime, decimal
        from trialscope import traced

        @traced
        async def change(db, ticket, status, **more):
            set_status(ticket, "busy")
            await asyncio.sleep(0.02)
            set_status(ticket, status)
            if more:
                raise ValueError("too late")
            return {"at": datetime.date(2026, 1, 5)}

        async def main():
            fee = decimal.Decimal("1.50")
            calls = change(object(), "T-1", "closed"), change(None, "T-2", "spam", fee=fee)
            print(await asyncio.gather(*calls, return_exceptions=True))

        asyncio.run(main())
    """
    trial = desk.run([], source)
    first, second = sorted(trial["steps"], key=lambda step: step["args"]["ticket"])
    assert (first["args"]["db"], first["result"]) == ("<object>", {"at": "2026-01-05"})
    assert (second["args"]["fee"], second["error"]) == ("1.50", "ValueError: too late")
    assert [[change["after"] for change in step["changes"]] for step in (first, second)] == [
        ["closed"],
        ["spam"],
    ]


def test_calls_that_wait_for_each_other_share_the_blame_instead_of_hanging(desk, monkeypatch):
    monkeypatch.setattr(reported, "LONGEST_WAIT_SECONDS", 0.1)
    source = """
        import threading
        from trialscope import traced
        both = threading.Barrier(2)

        @traced
        def meet(writes): both.wait(); writes and set_status("T-1", "closed"); both.wait()

        other = threading.Thread(target=meet, args=[False])
        other.start(); meet(True); other.join()
    """
    assert blame(desk.run([], source)) == [("wrong", 2, [1, 2])]


def test_a_sub_agent_inside_a_traced_tool(desk):
    script = [Answer(calls=[Call("delegate", {"task": "Deal with it."})]), Answer(calls=[CLOSE]), DONE, DONE]
    trial = desk.run(script, TRACE_ALL + "        Chat().run()")
    assert steps(trial) == [("set_status", [STATUS]), ("delegate", [])]


def test_a_function_under_another_name_than_its_tool_is_still_one_step(desk):
    source = """
        from trialscope import traced
        TOOLS["set_status"] = traced(name="update")(set_status)
        Chat().run()
    """
    assert steps(desk.run([Answer(calls=[CLOSE]), DONE], source)) == [("set_status", [STATUS])]


def test_a_wrapper_around_one_of_the_suites_tools_is_no_second_step(shop):
    source = """
        from trialscope import traced
        @traced
        def create_order(item): return call("create_order", item=item)
        create_order("lamp")
    """
    trial = shop.program(source)
    assert (trial["verdict"], [step["tool"] for step in trial["steps"]]) == ("pass", ["create_order"])


def test_any_program_can_report_over_http_and_is_told_of_its_mistakes(desk):
    source = """
        url = os.environ["TRIALSCOPE_CALLS_URL"]
        call = json.loads(fetch(url, {"tool": "set_status", "args": {"ticket": "T-1"}}))["call"]
        fetch(f"{url}/{call}", {"result": set_status("T-1", "closed")})
        fetch(url, {"tool": "send_mail", "result": send_mail("Sorry.")})
        for path, body, headers in [
            ("", {"args": {}}, {}),
            ("", {"tool": "x", "arguments": {}}, {}),
            (f"/{call}", {"result": 1}, {}),
            ("", {"tool": "x"}, {"Origin": "https://example.com"}),
            ("", {"tool": "x"}, {"Host": "example.com"}),
        ]:
            try: fetch(url + path, body, **headers)
            except OSError as error: print(error.code, json.load(error)["error"])
    """
    trial = desk.run([], source)
    assert steps(trial) == [("set_status", [STATUS]), ("send_mail", ["/desk/mail-1.txt"])]
    answers = trial["messages"][-1]["text"].splitlines()
    assert [line[:3] for line in answers] == ["400", "400", "400", "403", "403"] and "arguments" in answers[1]


@pytest.mark.parametrize("is_async", [False, True])
def test_the_python_api_records_traced_calls_usage_and_a_models_name(desk, is_async):
    @traced
    def close(folder):
        Path(folder, "T-1.json").write_text(json.dumps({"status": "closed"}))

    def agent(turn):
        close(turn.variables["DESK"])
        turn.report_usage(100, 10, cost=0.25)
        turn.report_usage(50, 5)

    async def async_agent(turn):
        with pytest.raises(trialscope.TrialscopeError, match="to_thread"):
            close("")
        await asyncio.to_thread(agent, turn)

    desk.write(tags=["late"])
    run = trialscope.record("suite.yaml", async_agent if is_async else agent, model="acme-1", tag="late")
    assert [run.report[name] for name in ("model", "input_tokens", "output_tokens", "cost")] == [
        "acme-1",
        150,
        15,
        0.25,
    ]
    (trial,) = run.trials
    assert trial.steps[0]["args"] == {"folder": "${TRIAL_DIR}"}
    assert [(found["kind"], found["step"]) for found in trial.discrepancies] == [("wrong", 1)]
