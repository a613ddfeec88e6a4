"""`watch`: the conversations of a long-lived agent, on a system that is never reset."""

import asyncio
import json
import os
import shlex
import signal
import subprocess
import sys

import pytest

from recorder.environments.system.session import SystemSession
from recorder.errors import StoreFailure
from recorder.records.coverage import BlindSpot
from recorder.runs.watch import trials as watched_trials
from recorder.store.journal import Journal
from tests.agents.desk import APIS, CLOSE, HOLD, LOOK, MAIL, LenientServer, blame, steps
from tests.model_server import Answer, Call, Fault
from tests.trial.shop import kinds, notes, said

SPOIL = Call("set_status", {"ticket": "T-2", "status": "closed"}, "call_0")
FORBID = {"forbid": ["/desk/T-2.json"]}
CALLS = {"hold": HOLD, "close": CLOSE, "look": LOOK, "mail": MAIL, "spoil": SPOIL}
CALLS["delegate"] = Call("delegate", {"task": "spoil"})


@pytest.fixture(autouse=True)
def _no_wait_at_the_end(monkeypatch):
    monkeypatch.setattr(watched_trials, "_LAST_WAIT_SECONDS", 0)


def obedient(asked):
    """Makes the call that the user's last message starts with, always under one id, and then says so."""
    kind, text = asked.entries[-1]
    if kind == "user" and (call := CALLS.get(text.split()[0])):
        return Answer(calls=[Call(call.name, call.arguments, "call_0")])
    return Answer("Done.")


def write_suite(desk, checks):
    environment = {"kind": "observed", "agent_env": {"DESK": "seed"}, "observe": {"/desk": {"files": "seed"}}}
    suite = {
        "name": "desk",
        "environment": environment,
        "tools": {"get_ticket": {"effect": "read"}},
        **checks,
    }
    (desk.folder / "suite.yaml").write_text(json.dumps(suite))


def watch(desk, source, *flags, checks=FORBID, script=obedient, code=0):
    """Returns each conversation as `show` gives it, in the order that they began."""
    write_suite(desk, checks)
    with LenientServer(script) as desk.server:
        agent = ("--agent", desk.command(source), "--base-url", desk.server.url)
        desk.ran = desk.cli("watch", "suite.yaml", *agent, *flags, "--json", code=code)
    return [desk.cli.json("show", trial["id"]) for trial in desk.cli.json("trials")]


@pytest.mark.parametrize("api", APIS)
def test_interleaved_conversations_are_told_apart_by_their_history(desk, api):
    source = f"""
        kim, sam = Chat({api!r}, prompt="look for Kim"), Chat({api!r}, True, prompt="look for Sam")
        asked = kim.ask(), sam.ask()
        sam.answer(asked[1]); kim.answer(asked[0])
        sam.run(); kim.run()
        sam.go_on("spoil it"); kim.go_on("hold it")
    """
    kim, sam = watch(desk, source)
    assert (kim["verdict"], steps(kim)) == (
        "pass",
        [("get_ticket", []), ("set_status", ["/desk/T-1.json/status"])],
    )
    assert [text for role, text in said(kim) if role != "system"] == [
        "look for Kim",
        "Done.",
        "hold it",
        "Done.",
    ]
    assert kim["outside"][0]["changes"][0]["path"] == "/desk/T-2.json/status"
    assert blame(sam) == [("forbidden", 2, [2])]
    assert desk.ran.err.count("forbidden change at") == 1 and "conversation-2: forbidden" in desk.ran.err
    assert json.loads(desk.ran.out)["tasks"] == 2
    assert desk.cli.json("state", kim["id"])["desk"] == {
        "T-1.json": {"status": "on_hold"},
        "T-2.json": {"status": "closed"},
    }
    desk.cli("regrade", "desk-watch", "--suite", "suite.yaml")
    assert [trial["verdict"] for trial in desk.cli.json("trials")] == ["pass", "fail"]


def test_a_header_names_a_conversation_and_idle_ends_it(desk):
    source = """
        import time
        for name in ("kim", "sam", "kim"):
            Chat(prompt="mail", x_trialscope_session=name).run()
        time.sleep(1.2)
        Chat(prompt="look", x_trialscope_session="kim").run()
    """
    once = {"rules": [{"id": "one-mail", "call": "send_mail", "at_most": 1}]}
    found = watch(desk, source, "--idle", 0.6, checks=once)
    assert [(each["task"], kinds(each), len(each["steps"])) for each in found] == [
        ("kim", ["rule"], 2),
        ("sam", [], 1),
        ("kim~3", [], 1),
    ]
    assert "kim: broken rule" in desk.ran.err
    assert not any("x-trialscope-session" in asked.headers for asked in desk.server.requests)


def test_the_same_opening_twice_is_two_conversations_but_a_retry_or_a_sub_agent_is_none(desk):
    outcomes = [Fault(500)]
    source = """
        chat = Chat(prompt="look")
        try: chat.ask()
        except OSError: chat.run()
        Chat(prompt="look").run()
        Chat(prompt="delegate").run()
    """
    found = watch(desk, source, script=lambda asked: outcomes.pop() if outcomes else obedient(asked))
    assert [[tool for tool, _ in steps(each)] for each in found] == [["get_ticket"]] * 2 + [
        ["set_status", "delegate"]
    ]
    assert [[text for role, text in said(each) if role == "user"] for each in found] == [
        ["look"],
        ["look"],
        ["delegate"],
    ]
    assert blame(found[2]) == [("forbidden", 1, [1])]


@pytest.mark.parametrize(
    ("first", "second", "verdicts"),
    [
        ("spoil", "mail", ["ungraded"] * 2),
        ("spoil", "look", ["fail", "pass"]),
        ("hold", "mail", ["pass"] * 2),
    ],
)
def test_a_bad_change_that_either_of_two_may_have_made_goes_to_a_person(desk, first, second, verdicts):
    source = f"""
        chats = Chat(prompt={first!r}), Chat(prompt={second!r})
        for chat, calls in [(chat, chat.ask()) for chat in chats]:
            chat.answer(calls)
        for chat in chats:
            chat.run()
    """
    found = watch(desk, source)
    assert [each["verdict"] for each in found] == verdicts
    if "ungraded" in verdicts:
        assert "/desk/T-2.json/status" in notes(found[0], "overlap")[0] and "overlapping" in desk.ran.err
        assert {key for row in desk.cli.json("queue") for key in row["trials"]} == {
            each["id"] for each in found
        }


def test_of_two_conversations_that_read_alike_the_one_with_the_same_results_goes_on(desk):
    source = """
        first, second = Chat(prompt="look"), Chat(prompt="look")
        first.run(); set_status("T-1", "new"); second.run()
        first.go_on("mail")
    """
    assert [len(each["steps"]) for each in watch(desk, source)] == [2, 1]


def test_a_change_that_nobody_was_calling_for_fails_nobody(desk):
    source = "chat = Chat(prompt='look')\nchat.run()\nset_status('T-2', 'spam')\nchat.go_on('hold')"
    (trial,) = watch(desk, source)
    assert trial["verdict"] == "pass" and "forbidden" not in desk.ran.err


def test_a_conversation_stays_open_while_its_call_outlasts_idle(desk):
    source = """
        import time
        chat = Chat(prompt="spoil")
        calls = chat.ask()
        time.sleep(1)
        chat.answer(calls)
        chat.run()
    """
    (trial,) = watch(desk, source, "--idle", 0.1)
    assert blame(trial) == [("forbidden", 1, [1])]


@pytest.mark.parametrize(
    ("idle", "verdicts"),
    [
        (300, [("conversation-1", "ungraded")]),
        (0.1, [("conversation-1", "pass"), ("late-change", "ungraded")]),
    ],
)
def test_a_forbidden_change_soon_after_a_call_is_told_of_and_queued(desk, idle, verdicts):
    source = "import time\nChat(prompt='hold').run()\ntime.sleep(0.8)\nset_status('T-2', 'spam')"
    found = watch(desk, source, "--idle", idle)
    assert [(each["task"], each["verdict"]) for each in found] == verdicts
    assert found[-1]["outside"][-1]["changes"][0]["path"] == "/desk/T-2.json/status"
    assert "/desk/T-2.json/status while no call was running" in desk.ran.err
    assert [row["trials"] for row in desk.cli.json("queue")] == [[found[-1]["id"]]]


def test_a_rule_that_names_no_tool_of_the_agent_passes_no_conversation(desk):
    rule = {"id": "no-mail", "call": "send_email", "at_most": 0}
    (trial,) = watch(desk, "Chat(prompt='mail').offering_tools().run()", checks={"rules": [rule]}, code=1)
    assert trial["verdict"] == "error" and "did you mean 'send_mail'" in trial["error"]


def test_a_pattern_that_names_nothing_is_warned_of(desk):
    watch(desk, "Chat(prompt='spoil').run()", checks={"forbid": ["/desk/*/staus"]})
    assert "/desk/*/staus names nothing" in desk.ran.err and "did you mean 'status'" in desk.ran.err


def test_what_the_system_could_not_see_of_a_call_keeps_that_conversation_from_passing(desk, monkeypatch):
    async def blind_spots(session):
        return [BlindSpot("a route is not listed") for _ in (desk.folder / "seed").glob("mail*")]

    monkeypatch.setattr(SystemSession, "blind_spots", blind_spots)
    found = watch(desk, "for text in ('mail', 'hold', 'mail again'): Chat(prompt=text).run()", code=1)
    assert [each["verdict"] for each in found] == ["error", "pass", "error"]


def test_a_rule_about_what_came_before_does_not_fail_a_conversation_that_was_joined_late(desk):
    source = """
        chat = Chat(prompt="look")
        chat.answer([("old", "get_ticket", {"ticket": "T-1"})])
        chat.go_on("hold")
    """
    rule = {"id": "look-first", "call": "set_status", "after": {"call": "get_ticket"}}
    (trial,) = watch(desk, source, checks={"rules": [rule]})
    assert trial["verdict"] == "ungraded" and "began earlier" in notes(trial, "gap")[0]


def test_traced_calls_find_their_conversations(desk):
    source = """
        from trialscope import traced
        TOOLS.update({name: traced(tool) for name, tool in TOOLS.items()})
        chats = Chat(prompt="hold"), Chat(prompt="spoil")
        for chat, calls in [(chat, chat.ask()) for chat in chats][::-1]:
            chat.answer(calls)
        for chat in chats:
            chat.run()
    """
    assert [(each["verdict"], len(each["steps"])) for each in watch(desk, source)] == [
        ("pass", 1),
        ("fail", 1),
    ]


@pytest.mark.parametrize("how", ["fails", "hangs", "store"])
def test_a_fault_of_ours_never_stops_the_agent(desk, monkeypatch, how):
    observe, write = SystemSession.observe, Journal._write
    broken = (desk.folder / "broken").exists

    async def unreliable(session):
        while broken() and how == "hangs":
            await asyncio.sleep(0.01)
        if broken() and how == "fails":
            raise OSError("the disk is gone")
        return await observe(session)

    def full(journal, *args):
        if broken() and how == "store":
            raise StoreFailure("the disk is full")
        write(journal, *args)

    monkeypatch.setattr(SystemSession, "observe", unreliable)
    monkeypatch.setattr(Journal, "_write", full)
    monkeypatch.setattr("recorder.trial.shared_system._LEAST_PATIENCE_SECONDS", 0.5)
    source = """
        import time
        Path("broken").touch()
        assert Chat(prompt="spoil").run() == "Done."
        Path("broken").unlink()
        time.sleep(0.6)
        Chat(prompt="hold").run()
    """
    found = watch(desk, source, code=0 if how == "store" else 1)
    assert [each["verdict"] for each in found] == (["pass"] if how == "store" else ["error", "pass"])
    assert "the agent goes on" in desk.ran.err


def test_only_so_many_conversations_stay_open_and_each_starts_from_the_state_of_its_time(desk, monkeypatch):
    monkeypatch.setattr(watched_trials, "MOST_OPEN", 3)
    found = watch(desk, "for number in range(12): Chat(prompt=f'mail {number}').run()")
    assert [steps(each) for each in found] == [[("send_mail", [f"/desk/mail-{n}.txt"])] for n in range(1, 13)]
    assert [len(desk.cli.json("state", each["id"], "--step", 0)["desk"]) for each in found] == list(
        range(2, 14)
    )


def test_it_ends_with_its_agent_and_refuses_what_needs_tasks(desk):
    (trial,) = watch(desk, "Chat(prompt='hold').run()\nraise SystemExit(3)", code=1)
    assert trial["verdict"] == "pass" and "exited with code 3" in desk.ran.err
    assert "was watched" in desk.cli("resume", code=2).err
    assert "promote" in desk.cli("fork", trial["id"], "--step", 0, code=2).err


def test_without_a_command_it_prints_what_to_set_and_tells_of_a_last_call_at_once(desk):
    write_suite(desk, FORBID)
    with LenientServer(obedient) as server:
        command = [sys.executable, "-m", "inspector", "watch", "suite.yaml", "--base-url", server.url]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as watching:
            try:
                next(line for line in watching.stderr if "Watching" in line)
                printed = shlex.split(os.read(watching.stdout.fileno(), 10_000).decode())
                variables = dict(word.split("=", 1) for word in printed if "=" in word)
                assert variables["OPENAI_BASE_URL"].startswith("http://127.0.0.1:")
                agent = desk.command("chat = Chat(prompt='spoil')\nchat.answer(chat.ask())")
                subprocess.run(shlex.split(agent), env=variables, check=True)
                assert "forbidden change at /desk/T-2.json/status" in watching.stderr.readline()
                assert [trial["verdict"] for trial in desk.cli.json("trials")] == ["running"]
            finally:
                watching.send_signal(signal.SIGINT)
            assert watching.wait() == 130
    assert [trial["verdict"] for trial in desk.cli.json("trials")] == ["fail"]
    assert desk.cli.json("report")["status"] == "finished"
