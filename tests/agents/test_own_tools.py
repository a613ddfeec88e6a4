"""Steps that come from the relay, for an agent that runs its own tools."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from tests.agents.desk import APIS, CLOSE, HOLD, LOOK, MAIL, blame, steps
from tests.model_server import Answer, ByTurn, Call, Fault, Raw
from tests.trial.shop import kinds, notes, said

STATUS = "/desk/T-1.json/status"
DONE = Answer("Done.")
TELL_WHERE = "Path('where').write_text(str(DESK))\n"


def calling(*calls):
    return Answer(calls=list(calls))


def write_from_outside():
    (Path(Path("where").read_text()) / "T-2.json").write_text('{"status": "spam"}')


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", APIS)
def test_each_call_is_a_step_and_a_change_while_the_model_thinks_is_none(desk, api, stream):
    def script(asked):
        if asked.turn == 1:
            write_from_outside()
        return [calling(LOOK), calling(CLOSE), calling(LOOK), DONE][asked.turn]

    trial = desk.run(script, f"{TELL_WHERE}print(Chat({api!r}, {stream}).run())")
    assert steps(trial) == [("get_ticket", []), ("set_status", [STATUS]), ("get_ticket", [])]
    assert [step["result"] for step in trial["steps"]] == [
        '{"status": "open"}',
        '"ok"',
        '{"status": "closed"}',
    ]
    assert trial["steps"][1]["args"] == CLOSE.arguments
    found = [(each["kind"], each["step"], each["outside"]) for each in trial["discrepancies"]]
    assert found == [("wrong", 2, False), ("unexpected", None, True)]
    assert said(trial)[-1] == ("assistant", "Done.") and not trial["messages"][-1].get("relayed")
    assert "Warning" not in desk.ran.err


def test_calls_of_one_reply_share_the_blame_but_not_with_a_read(desk):
    desk.write(allow=["/desk/mail-1.txt"])
    trial = desk.run([calling(CLOSE, MAIL, LOOK), DONE])
    assert [tool for tool, _ in steps(trial)] == ["set_status", "send_mail", "get_ticket"]
    assert blame(trial) == [("wrong", 2, [1, 2])]
    assert "@traced" in desk.cli("show", trial["id"]).out
    assert blame(desk.run([calling(LOOK, CLOSE, LOOK), DONE])) == [("wrong", 2, [2])]


@pytest.mark.parametrize("call_id", ["call_0", ""])
@pytest.mark.parametrize("kept", [99, 2, 1])
def test_repeated_ids_and_a_trimmed_history_lose_and_double_nothing(desk, call_id, kept):
    look, mail, hold = (replace(call, id=call_id) for call in (LOOK, MAIL, HOLD))
    source = f"""
        chat = Chat()
        while calls := chat.ask():
            chat.answer(calls)
            chat.messages = chat.messages[-{kept}:]
    """
    script = [calling(look), calling(mail), calling(hold), calling(look), DONE]
    trial = desk.run(script, source)
    assert [step["result"] for step in trial["steps"]] == [
        '{"status": "open"}',
        '"sent"',
        '"ok"',
        '{"status": "on_hold"}',
    ]
    assert blame(trial) == [("unexpected", 2, [2])]


def test_the_same_call_twice_with_the_same_id_and_history_is_two_steps(desk):
    source = """
        chat = Chat()
        while calls := chat.ask():
            chat.messages = chat.messages[:1]
            chat.answer(calls)
    """
    trial = desk.run([calling(replace(MAIL, id="call_0"))] * 3 + [DONE], source)
    assert steps(trial) == [("send_mail", [f"/desk/mail-{number}.txt"]) for number in (1, 2, 3)]


def test_a_result_that_is_trimmed_away_is_said_to_be_unseen(desk):
    source = """
        chat = Chat()
        while calls := chat.ask():
            chat.answer(calls)
            chat.messages = [{"role": "user", "content": f"So far, for T-1: {calls[0][1]} has been done."}]
    """
    trial = desk.run([calling(LOOK), calling(CLOSE), DONE], source)
    assert steps(trial) == [("get_ticket", []), ("set_status", [STATUS])]
    assert len(notes(trial, "gap")) == 2 and blame(trial) == [("wrong", 2, [2])]


def test_a_retry_after_an_error_or_a_discarded_reply_adds_no_step(desk):
    source = """
        chat = Chat()
        chat.answer(chat.ask())
        try: chat.ask()
        except OSError: chat.ask()
        print(chat.run())
    """
    look, close, hold = (calling(replace(call, id="call_0")) for call in (LOOK, CLOSE, HOLD))
    trial = desk.run([look, Fault(500), close, hold, DONE], source)
    assert [step["args"] for step in trial["steps"]] == [LOOK.arguments, HOLD.arguments]
    assert trial["verdict"] == "pass" and "did not take up" in notes(trial, "info")[0]


def test_a_call_that_wrote_before_its_request_was_sent_again_is_a_step(desk):
    source = "chat = Chat()\nTOOLS['send_mail'](**chat.ask()[0][2])\nchat.run()"
    trial = desk.run([calling(MAIL), calling(MAIL), DONE], source)
    assert steps(trial) == [("send_mail", ["/desk/mail-1.txt"]), ("send_mail", ["/desk/mail-2.txt"])]


def test_a_sub_agent_has_its_own_steps_and_says_nothing_to_the_user(desk):
    desk.write(says=["handled"])
    delegate, close = Call("delegate", {"task": "Deal with T-1."}, "call_0"), replace(CLOSE, id="call_0")
    trial = desk.run([calling(delegate), calling(close), Answer("Handled."), DONE])
    assert steps(trial) == [("set_status", [STATUS]), ("delegate", [])]
    assert trial["steps"][1]["result"] == '"Handled."'
    assert blame(trial) == [("wrong", 1, [1]), ("unsaid", None, [])]
    assert [each["text"] for each in trial["messages"] if each["role"] == "user"] == ["T-1 is late."]


def test_a_call_that_writes_before_and_after_its_sub_agent_shares_the_blame(desk):
    source = """
        TOOLS["delegate"] = lambda task: [send_mail("a"), delegate(task), send_mail("b")]
        Chat().run()
    """
    trial = desk.run(
        [calling(Call("delegate", {"task": "Deal with it."})), calling(CLOSE), DONE, DONE], source
    )
    assert [tool for tool, _ in steps(trial)] == ["delegate", "set_status"]
    assert blame(trial)[0] == ("wrong", 2, [1, 2])


@pytest.mark.parametrize(("ending", "end", "error"), [("", "done", False), ("1 / 0", "crashed", True)])
def test_a_last_call_that_no_request_follows_is_a_step(desk, ending, end, error):
    trial = desk.run([calling(CLOSE)], f"chat = Chat()\nchat.answer(chat.ask())\n{ending}")
    assert (trial["end"], steps(trial)) == (end, [("set_status", [STATUS])])
    assert (bool(trial["steps"][0]["error"]), blame(trial)[0]) == (error, ("wrong", 1, [1]))


@pytest.mark.parametrize(
    ("text", "is_error"),
    [
        ("An error occurred while running the tool.", True),
        ('{"error": "no"}', True),
        ('{"error": null}', False),
    ],
)
def test_a_frameworks_words_for_an_error_make_one(desk, text, is_error):
    source = f"""
        chat = Chat()
        chat.answer(chat.ask(), ["x"])
        chat.messages[-1]["content"] = {text!r}
        chat.ask()
    """
    assert desk.run([calling(CLOSE), DONE], source)["steps"][0]["error"] == (text if is_error else None)


@pytest.mark.parametrize("api", APIS)
def test_a_conversation_gives_the_same_steps_relayed_and_imported(desk, api):
    source = f"""
        TOOLS["get_ticket"] = lambda ticket: {{"error": "no such order"}}
        chat = Chat({api!r})
        chat.run()
        Path("log.json").write_text(json.dumps({{"task": "late", "messages": chat.messages}}))
    """
    relayed = desk.run([calling(LOOK, HOLD), calling(MAIL), DONE], source)
    desk.cli("import", "log.json", "--name", "log")
    relayed, imported = (
        [(step["tool"], step["args"], step["result"], step["error"]) for step in trial["steps"]]
        for trial in (relayed, desk.cli.json("show", "log/late/1"))
    )
    assert relayed == imported and [error for *_, error in relayed] == [
        '{"error": "no such order"}',
        None,
        None,
    ]


def test_responses_that_the_server_keeps(desk):
    source = """
        chat = Chat("responses")
        while calls := chat.ask():
            chat.answer(calls)
            chat.messages, chat.fields = chat.messages[-1:], {"previous_response_id": chat.reply_id}
    """
    mail = calling(replace(MAIL, id="call_0"))
    trial = desk.run([mail, mail, calling(CLOSE), DONE], source)
    assert [(step["tool"], step["result"]) for step in trial["steps"]] == [
        *[("send_mail", '"sent"')] * 2,
        ("set_status", '"ok"'),
    ]
    assert blame(trial)[0] == ("wrong", 3, [3])


def test_a_background_response_is_recorded_once_however_often_it_is_fetched(desk, monkeypatch):
    call = {
        "type": "function_call",
        "call_id": "c",
        "name": "set_status",
        "arguments": json.dumps(CLOSE.arguments),
    }
    whole = {
        "id": "r1",
        "status": "completed",
        "output": [call],
        "usage": {"input_tokens": 7, "output_tokens": 1},
    }
    polls = [{"id": "r1", "status": "in_progress", "output": []}, whole, whole]
    monkeypatch.setattr(
        "tests.model_server._Handler.do_GET", lambda self: self._send(polls.pop(0)), raising=False
    )
    source = """
        chat = Chat("responses")
        chat.fields = {"background": True}
        chat.ask()
        chat.answer([chat.read(json.loads(fetch(f"{OPENAI}/responses/r1"))) for _ in range(3)][-1])
        chat.ask()
    """
    trial = desk.run([Raw({"id": "r1", "status": "queued", "output": []}), DONE], source)
    assert (steps(trial), trial["input_tokens"]) == ([("set_status", [STATUS])], 107)


def test_a_call_that_the_provider_ran_has_what_changed_meanwhile(desk):
    def script(_):
        write_from_outside()
        served = {
            "type": "mcp_call",
            "id": "m",
            "name": "flag",
            "arguments": '{"ticket": "T-2"}',
            "output": "ok",
        }
        return Raw({"id": "r", "status": "completed", "output": [served]})

    trial = desk.run(script, f"{TELL_WHERE}Chat('responses').run()")
    assert steps(trial) == [("flag", ["/desk/T-2.json/status"])] and trial["steps"][0]["result"] == "ok"


def test_a_compressed_request_with_the_older_function_call(desk):
    source = """
        import gzip
        def ask(*messages):
            body = gzip.compress(json.dumps({"model": "m", "messages": messages}).encode())
            request = Request(f"{OPENAI}/chat/completions", body, {"content-encoding": "gzip"})
            return json.load(urlopen(request))["choices"][0]["message"]
        asked = ask(prompt := {"role": "user", "content": "Go."})
        ask(prompt, asked, {"role": "function", "name": "set_status", "content": set_status("T-1", "closed")})
    """
    call = {"name": CLOSE.name, "arguments": json.dumps(CLOSE.arguments)}
    trial = desk.run(
        [Raw({"choices": [{"message": {"role": "assistant", "function_call": call}}]}), DONE], source
    )
    assert steps(trial) == [("set_status", [STATUS])] and trial["steps"][0]["result"] == "ok"


def test_a_result_that_is_added_to_a_conversation_which_the_server_keeps(desk):
    source = """
        chat = Chat("responses")
        chat.fields = {"conversation": "c1"}
        chat.answer(chat.ask())
        fetch(f"{OPENAI}/conversations/c1/items", {"items": chat.messages[-1:]})
        chat.messages = []
        chat.ask()
    """
    assert desk.run([calling(CLOSE), Raw({}), DONE], source)["steps"][0]["result"] == '"ok"'


def test_a_hosted_program_that_waits_for_the_agents_call_takes_no_blame(desk):
    program = {"type": "program", "call_id": "p", "code": "close()"}
    call = {
        "type": "function_call",
        "call_id": "c",
        "name": CLOSE.name,
        "arguments": json.dumps(CLOSE.arguments),
    }
    ended = {"type": "program_output", "call_id": "p", "result": "closed"}
    script = [Raw({"id": "r1", "output": [program, call]}), Raw({"id": "r2", "output": [ended]})]
    trial = desk.run(script, "Chat('responses').run()")
    assert [(step["tool"], step["result"]) for step in trial["steps"]] == [
        ("set_status", '"ok"'),
        ("program", "closed"),
    ]
    assert blame(trial) == [("wrong", 1, [1])]


@pytest.mark.parametrize(
    ("path", "reply"),
    [
        ("responses", {"id": "r", "output": [{"type": "teleport", "to": "Mars"}]}),
        ("responses", {"id": "r"}),
        ("interactions", {}),
    ],
)
def test_no_rule_passes_on_traffic_that_was_not_understood(desk, path, reply):
    desk.write({"rules": [{"id": "no-mail", "call": "send_mail", "at_most": 0}]})
    source = f"fetch(f'{{OPENAI}}/{path}', {{'input': 'Go.'}})\nChat().run()"
    trial = desk.run([Raw(reply), calling(HOLD), DONE], source, code=1)
    assert trial["verdict"] == "error" and "rule no-mail could not be tested" in trial["error"]


def test_limits_a_scripted_user_and_resume(desk):
    desk.write(user={"turns": ["And?"]})
    trial = desk.run(ByTurn([calling(LOOK)]), "Chat().run()", "--max-steps", 2)
    assert (trial["end"], len(trial["steps"]), len(desk.server.requests)) == ("max_steps", 2, 3)
    script = ByTurn([calling(HOLD), DONE])
    trial = desk.run(script, "print(Chat().run())", "--price", "1,1", "--max-cost", 0.0001, code=1)
    assert (trial["verdict"], steps(trial)) == ("interrupted", [("set_status", [STATUS])])
    with type(desk.server)(script) as server:
        source = "print(Chat().run())"
        desk.cli(
            "run",
            "suite.yaml",
            "--agent",
            desk.command(source),
            "--base-url",
            server.url,
            "--name",
            "cut",
            "--max-tokens",
            1,
            code=1,
        )
        assert desk.cli.json("resume", "cut", "--max-tokens", 10_000)["passed"] == 1
    assert steps(desk.cli.json("show", "cut/late/1")) == [("set_status", [STATUS]), ("set_status", [])]


def test_a_forbidden_change_and_a_broken_rule_are_told_at_once(desk):
    rule = {"id": "look-first", "call": "set_status", "after": {"call": "get_ticket"}}
    desk.write({"rules": [rule], "forbid": ["/desk/mail-1.txt"]})
    trial = desk.run([calling(HOLD), calling(MAIL), DONE])
    assert kinds(trial) == ["forbidden", "rule"]
    assert "late/1: broken rule: " in desk.ran.err and "look-first" in desk.ran.err
    assert "late/1: forbidden change at /desk/mail-1.txt" in desk.ran.err


def test_a_run_says_what_it_could_not_see(desk):
    desk.run([calling(HOLD), DONE], "TOOLS['set_status'] = lambda **_: 'ok'\nChat().run()")
    assert "may be writing somewhere else" in desk.ran.err
    desk.run([], "set_status('T-1', 'on_hold')")
    assert "relay saw no request" in desk.ran.err and "somewhere else" not in desk.ran.err


def test_what_cannot_work_is_refused_with_the_cause(desk):
    assert "give --agent" in desk.cli("run", "suite.yaml", "--model", "openai/m", code=2).err
    desk.write(faults=[{"tool": "set_status", "call": 1, "kind": "error"}])
    assert "faults" in desk.cli("run", "suite.yaml", "--agent", "true", code=2).err
    assert not Path("trialscope.db").exists()
