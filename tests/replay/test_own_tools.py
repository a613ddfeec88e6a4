"""Replays of an agent program that runs its own tools."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.agents.desk import APIS, HOLD, LOOK, MAIL, steps
from tests.model_server import Answer, ByTurn, Call, Fault
from tests.replay.conftest import MAILED, mailing_model

HOLDS = ByTurn([Answer(calls=[LOOK]), Answer(calls=[HOLD]), Answer("It is on hold.")])
NEW_STATUS = "TOOLS['get_ticket'] = lambda ticket: {'status': 'new'}\nprint(Chat().run())"


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", APIS)
def test_a_reply_gets_the_id_that_the_system_now_generates(studio, api, stream):
    studio.desk.write(expect=MAILED)
    recorded = studio.record(mailing_model, f"print(Chat({api!r}, {stream}).run())", "--price", "1,1")
    replayed = studio.replay("--price", "1,1")
    assert (recorded["verdict"], replayed["verdict"], replayed["diverged"]) == ("pass", "pass", None)
    old, new = (trial["steps"][1]["args"]["draft"] for trial in (recorded, replayed))
    assert old != new and f"Sending {new}." in [message["text"] for message in replayed["messages"]]
    report = studio.report
    assert (report["replay_of"], report["cost"], report["input_tokens"]) == ("recorded", None, None)
    assert report["requests"] == {"replayed": 3, "sent": 0}


def test_a_changed_result_is_an_error_that_shows_both_requests(studio):
    studio.record(HOLDS)
    studio.agent(NEW_STATUS)
    trial = studio.replay(code=1)
    assert (trial["verdict"], trial["discrepancies"], len(trial["steps"])) == ("error", [], 1)
    found = trial["diverged"]
    assert (found["request"], found["recorded"], found["now"]) == (
        2,
        '{"status": "open"}',
        '{"status": "new"}',
    )
    assert found["where"].startswith("the result of get_ticket")
    for printed in (studio.ran.err, studio.cli("show", trial["id"]).out):
        lines = printed.splitlines()
        at = next(at for at, line in enumerate(lines) if '"open"}' in line and '"new"}' in line)
        assert [lines[at][i] for i, mark in enumerate(lines[at + 1]) if mark == "^"] == ["o", "n"]
    studio.cli("regrade", trial["run"], code=None)
    assert [(t["verdict"], t["diverged"]) for t in studio.cli.json("trials", trial["run"])] == [
        ("error", found)
    ]


@pytest.mark.parametrize(
    ("source", "number", "where"),
    [
        ("print(Chat(system='Be brief.').run())", 1, "the system prompt"),
        ("c = Chat(); c.fields['tools'] = [{'function': {'name': 'x'}}]; c.run()", 1, "the tools"),
        ("c = Chat(); c.fields['model'] = 'other'; c.run()", 1, "the field model"),
        ("c = Chat(); c.run(); print(c.go_on('Sure?'))", 4, "one request more"),
        ("c = Chat(); c.answer(c.ask()); c.answer(c.ask()); print('Done.')", 3, "one request fewer"),
        ("del TOOLS['set_status']; Chat().run()", 3, "one request fewer"),
    ],
)
def test_a_stale_recording_neither_passes_nor_blames_the_agent(studio, source, number, where):
    studio.record(HOLDS)
    studio.agent(source)
    trial = studio.replay(code=1)
    assert (trial["verdict"], trial["diverged"]["request"]) == ("error", number)
    assert trial["diverged"]["where"].startswith(where)


def test_a_bug_in_a_tool_fails_and_a_forbidden_change_outlasts_a_divergence(studio):
    studio.desk.write(forbid=["/desk/T-2.json"])
    studio.record(HOLDS)
    studio.agent("TOOLS['set_status'] = lambda ticket, status: 'ok'\nprint(Chat().run())")
    assert [found["kind"] for found in studio.replay()["discrepancies"]] == ["missing"]
    studio.agent("TOOLS['set_status'] = lambda ticket, status: set_status('T-2', status) * 2\nChat().run()")
    trial = studio.replay()
    assert ([found["kind"] for found in trial["discrepancies"]], trial["diverged"]["request"]) == (
        ["forbidden"],
        3,
    )


def test_live_pays_only_from_the_request_that_changed_and_is_a_fresh_recording(studio):
    studio.record(HOLDS)
    studio.agent(NEW_STATUS)
    trial = studio.replay("--live", "--name", "fresh", model=HOLDS)
    assert (trial["verdict"], trial["diverged"]["request"], len(studio.server.requests)) == ("pass", 2, 2)
    assert (studio.report["requests"], studio.report["input_tokens"]) == ({"replayed": 1, "sent": 2}, 200)
    assert "1 request replayed, 2 sent" in studio.cli("report", "fresh").out
    assert studio.replay(source="fresh")["verdict"] == "pass"


def test_live_gives_the_model_the_history_behind_a_replayed_response_id(studio):
    source = """
        chat = Chat("responses")
        while calls := chat.ask():
            chat.messages, chat.fields["previous_response_id"] = [], chat.reply_id
            chat.answer(calls)
            del chat.messages[: len(calls)]
    """
    studio.record(list(HOLDS.answers), source)
    assert studio.replay()["verdict"] == "pass"
    studio.agent(source.replace("chat = ", "TOOLS.update(get_ticket=lambda ticket: 0); chat = "))
    assert studio.replay("--live", model=HOLDS.answers[1:])["verdict"] == "pass"
    first = studio.server.requests[0]
    assert "previous_response_id" not in first.body
    assert [kind for kind, _ in first.entries] == ["user", "call", "result"]


def test_sub_agents_embeddings_and_a_retry_are_replayed_in_any_order(studio, monkeypatch):
    def model(asked):
        if asked.prompt == "T-1 is late.":
            errands = [Call("delegate", {"task": task}) for task in ("Hold it.", "Mail her.")]
            return failures.pop() if failures else ByTurn([Answer(calls=errands), Answer("Done.")])(asked)
        return ByTurn([Answer(calls=[HOLD if asked.prompt == "Hold it." else MAIL]), Answer("Did.")])(asked)

    failures = [Fault(500)]
    source = """
        from contextlib import suppress
        with suppress(OSError):
            fetch(f"{OPENAI}/embeddings", {"input": os.environ.get("SEARCH", "late")})
        chat = Chat()
        with suppress(OSError):
            chat.ask()
        calls = chat.ask()
        order = calls[::-1] if "BACKWARDS" in os.environ else calls
        results = {key: delegate(**args) for key, _, args in order}
        chat.answer(calls, [results[key] for key, _, _ in calls])
        chat.messages[-2:] = chat.messages[-2:][:: 1 if order is calls else -1]
        print(chat.run())
    """
    studio.desk.write(allow=["/desk/mail-1.txt"])
    assert studio.record(model, source)["verdict"] == "pass"
    monkeypatch.setenv("BACKWARDS", "1")
    trial = studio.replay()
    assert trial["verdict"] == "pass"
    assert [tool for tool, paths in steps(trial) if paths] == ["send_mail", "set_status"]
    assert studio.report["requests"] == {"replayed": 8, "sent": 0}
    monkeypatch.setenv("SEARCH", "lost")
    assert studio.replay(code=1)["diverged"]["where"] == "the field input (/input)"


def test_an_export_replays_elsewhere_and_holds_no_key(studio, monkeypatch):
    key = "live-9f8e7d6c5b4a39281706"
    monkeypatch.setenv("CARRIER_API_KEY", key)
    source = """
        KEY = os.environ["CARRIER_API_KEY"]
        TOOLS["get_ticket"] = lambda ticket: f"track it with {KEY}"
        TOOLS["track"] = lambda key: set_status("T-1", "on_hold" if key == KEY else "lost")
        print(Chat(stream=True).run())
    """
    studio.record([Answer(calls=[LOOK]), Answer(calls=[Call("track", {"key": key})]), Answer(key)], source)
    studio.cli("export", "recorded", "--format", "jsonl", "-o", "recording.jsonl")
    written = Path("recording.jsonl").read_text()
    assert key[:10] not in written and key[-10:] not in written
    monkeypatch.setenv("CARRIER_API_KEY", "dummy-0a1b2c3d4e5f")
    monkeypatch.setenv("TRIALSCOPE_STORE", "elsewhere.db")
    assert studio.replay(source="recording.jsonl")["verdict"] == "pass"
    assert [run["replay_of"] for run in studio.cli.json("runs")] == ["recorded"]


def test_a_recording_starts_no_program_and_a_damaged_or_foreign_file_is_refused(studio):
    studio.record(HOLDS)
    studio.cli("export", "recorded", "--format", "jsonl", "-o", "good.jsonl")
    good = Path("good.jsonl").read_text()
    assert (
        "name the agent with --agent" in studio.cli("run", "suite.yaml", "--replay", "good.jsonl", code=2).err
    )
    files = {
        "is cut off": good[: good.rindex('"recording"') + 200],
        "line 6: request 2 of the recording": good.replace('"base":0', '"base":7'),
        "reply 1 of the recording is damaged": good.replace('"reply":{', '"reply":{"form":"base64",', 1),
        "'steps' cannot be": good.replace('"steps":1}', '"steps":"one"}'),
        "is not a recording": json.dumps([{"role": "user", "content": "Hello"}]),
        "holds 2 runs": good * 2,
        "of the suite 'other'": good.replace('"late"', '"early"').replace(
            '"suite":"desk"', '"suite":"other"'
        ),
    }
    for cause, text in files.items():
        Path("bad.jsonl").write_text(text)
        ran = studio.cli("run", "suite.yaml", "--agent", studio.command, "--replay", "bad.jsonl", code=2)
        assert "bad.jsonl" in ran.err and cause in ran.err
    assert "no such file" in studio.cli("run", "suite.yaml", "--replay", "gone.jsonl", code=2).err
    assert len(studio.cli.json("runs")) == 1


def test_resume_needs_neither_the_source_nor_a_model(studio):
    studio.record(HOLDS, "print(Chat().run())", "--repeats", 2)
    studio.agent(NEW_STATUS)
    studio.replay("--name", "again", code=1)
    assert studio.report["diverged"] == studio.report["repeats"] == 2
    studio.cli("delete", "recorded", "--yes")
    studio.agent("print(Chat().run())")
    report = studio.cli.json("resume", "again")
    assert (report["passed"], report["diverged"], report["requests"]["replayed"]) == (2, 0, 6)


def test_text_that_the_suite_ignores_may_differ(studio):
    studio.record(HOLDS)
    studio.agent(NEW_STATUS)
    studio.desk.write({"replay": {"ignore": ['"status": "\\w+"}']}})
    assert studio.replay()["verdict"] == "pass"
    studio.desk.write({"replay": {"ignore": ["("]}})
    assert "suite.yaml: line" in studio.cli("validate", "suite.yaml", code=2).err


def test_a_databases_keys_and_times_are_followed_in_a_replay_and_a_fork(studio, monkeypatch):
    with closing(sqlite3.connect("shop.db")) as db:
        db.execute(
            "CREATE TABLE refunds (id INTEGER PRIMARY KEY, amount, sent, at DEFAULT CURRENT_TIMESTAMP)"
        )
    environment = {"kind": "observed", "database": "sqlite:///shop.db"}
    studio.desk.write(
        {"environment": environment}, expect={"/refunds": {"$added": [{"amount": 7, "sent": 7}]}}
    )
    source = """
        import sqlite3
        db = sqlite3.connect(os.environ["TRIAL_DB_PATH"], isolation_level=None)
        db.row_factory = lambda cursor, row: dict(zip((each[0] for each in cursor.description), row))
        new = "INSERT INTO refunds (id, amount) VALUES (?, ?) RETURNING *"
        TOOLS["refund"] = lambda amount: db.execute(new, [os.environ["NEXT"], amount]).fetchall()
        sent = "UPDATE refunds SET sent = :amount WHERE id = :id"
        TOOLS["send"] = lambda **args: db.execute(sent, args).rowcount
        print(Chat("anthropic").run())
    """
    calls = Call("refund", {"amount": 7}), Call("send", {"id": 7, "amount": 7})
    monkeypatch.setenv("NEXT", "7")
    recorded = studio.record([*(Answer(calls=[call]) for call in calls), Answer("Sent.")], source)
    monkeypatch.setenv("NEXT", "8")
    for trial in (
        studio.replay(),
        studio.trial_of("fork", recorded["id"], "--step", 2, "--model", "scripted/noop"),
    ):
        assert (trial["verdict"], trial["steps"][1]["args"]) == ("pass", {"id": 8, "amount": 7})
