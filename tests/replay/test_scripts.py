"""A script plays the model of an agent that runs its own tools."""

import json
import sys

import pytest

from providers.protocol import Message, ToolCall
from recorder.messages.wire import ReplyParser
from recorder.replay.replies import body_bytes
from recorder.replay.wire_forms import wire_reply
from tests.agents.desk import APIS, CLOSE, steps
from tests.model_server import Answer

REFERENCE = [
    {"tool": "get_ticket", "args": {"ticket": "T-1"}},
    {"tool": "set_status", "args": {"ticket": "T-1", "status": "on_hold"}},
    {"say": "It is on hold."},
]


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("api", APIS)
def test_the_sdks_read_a_scripted_reply_as_the_relay_does(api, streamed):
    import anthropic
    import httpx2
    import openai

    message = Message("assistant", "On it.", calls=(ToolCall("script_0_0", "hold", '{"ticket": "T-1"}'),))
    reply = wire_reply(api, message, 1, streamed=streamed)
    parser = ReplyParser(api, reply.content_type)
    parser.feed(body_bytes(reply))
    read = parser.reply().message
    assert (read.text, read.calls[0].name, json.loads(read.calls[0].arguments)) == (
        "On it.",
        "hold",
        {"ticket": "T-1"},
    )

    answer = httpx2.Response(200, headers={"content-type": reply.content_type}, content=body_bytes(reply))
    http = httpx2.Client(transport=httpx2.MockTransport(lambda _: answer))
    options = {"api_key": "none", "http_client": http, "_strict_response_validation": True}
    asked = {"model": "m", "messages": [{"role": "user", "content": "Hold it."}]}
    if api == "anthropic":
        resource, asked, final = anthropic.Anthropic(**options).messages, asked | {"max_tokens": 9}, "message"
    elif api == "openai":
        resource, final = openai.OpenAI(**options).chat.completions, "completion"
    else:
        resource, asked, final = openai.OpenAI(**options).responses, {"model": "m", "input": "Hi"}, "response"
    if streamed:
        with resource.stream(**asked) as stream:
            whole = getattr(stream, f"get_final_{final}")()
    else:
        whole = resource.create(**asked)
    assert "On it." in str(whole) and "T-1" in str(whole)


def test_a_script_drives_the_agents_own_tools_and_the_run_says_so(studio):
    studio.desk.write(reference=REFERENCE, says=["on hold"])
    studio.agent("assert os.environ['OPENAI_API_KEY']\nprint(Chat('responses', True).run())")
    trial = studio.run("--model", "scripted/reference", "--name", "recorded")
    assert (trial["verdict"], trial["model"]) == ("pass", "scripted/reference")
    assert steps(trial) == [("get_ticket", []), ("set_status", ["/desk/T-1.json/status"])]
    assert studio.run("--model", "scripted/noop")["verdict"] == "fail"
    replayed = studio.replay()
    assert (replayed["verdict"], replayed["model"]) == ("pass", "scripted/reference")


def test_a_reference_that_the_agent_runs_gives_the_expected_state(studio):
    studio.desk.write(expect=None, reference=REFERENCE)
    trial = studio.record([Answer(calls=[CLOSE]), Answer("Closed.")])
    assert [(found["kind"], found["expected"]) for found in trial["discrepancies"]] == [("wrong", "on_hold")]
    assert len(studio.server.requests) == 2


def test_each_say_ends_a_turn_and_a_request_that_no_script_can_answer_is_an_error(studio):
    studio.desk.write(reference=[{"say": "Shall I?"}, *REFERENCE], user={"turns": ["Yes."]})
    studio.agent("print(Chat().run())")
    trial = studio.run("--model", "scripted/reference")
    spoken = [
        message["text"] for message in trial["messages"] if message["role"] != "system" and message["text"]
    ]
    assert (trial["verdict"], spoken) == ("pass", ["T-1 is late.", "Shall I?", "Yes.", "It is on hold."])
    studio.agent("fetch(f'{OPENAI}/embeddings', {'input': 'late'})")
    assert "openai/embeddings" in studio.run("--model", "scripted/noop", code=1)["error"]


def test_validate_proves_a_task_through_the_suites_agent(studio):
    studio.agent("print(Chat('anthropic').run())")
    studio.desk.write({"agent": studio.command}, reference=REFERENCE)
    proved = studio.cli.json("validate", "suite.yaml")
    assert proved["findings"] == [] and proved["tasks"][0]["caught"] > 0
    wrong = [{"tool": "set_status", "args": {"ticket": "T-1", "status": "closed"}}]
    studio.desk.write(reference=wrong)
    assert [each["kind"] for each in studio.cli.json("validate", "suite.yaml")["findings"]] == ["unproven"]
    failed = studio.cli.json("validate", "suite.yaml", "--agent", studio.command, code=1)
    assert [each["kind"] for each in failed["findings"]] == ["reference_fails"]
    unrelayed = studio.cli("validate", "suite.yaml", "--agent", f"{sys.executable} -S -c pass", code=1)
    assert "reached the relay" in unrelayed.out


def test_why_tries_calls_through_the_runs_own_agent(studio):
    studio.desk.write(reference=REFERENCE)
    source = """
        TOOLS["set_status"] = lambda ticket, status: (
            "Error: closed" if get_ticket(ticket)["status"] == "closed" else set_status(ticket, status)
        )
        print(Chat().run())
    """
    trial = studio.record([Answer(calls=[CLOSE]), Answer("Closed.")], source)
    evidence = studio.cli.json("why", trial["id"], "--suite", "suite.yaml")["evidence"]
    assert [each["step"] for each in evidence if "tried afresh" in each["text"]] == [1]


def test_validate_tries_tasks_side_by_side(studio):
    studio.agent("""
        import time
        Path(os.environ["TRIALSCOPE_PROMPT"]).touch()
        while not (Path("one").exists() and Path("two").exists()):
            time.sleep(0.01)
    """)
    tasks = [{"id": name, "prompt": name, "expect": {}} for name in ("one", "two")]
    studio.desk.write({"agent": studio.command, "tasks": tasks})
    assert [each["task"] for each in studio.cli.json("validate", "suite.yaml")["tasks"]] == ["one", "two"]
