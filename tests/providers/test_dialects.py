"""What only one API has, and the ways in which compatible servers depart from it."""

import json

import pytest

from providers.protocol import Message, Prices, ProviderError
from tests.model_server import Answer, Call, Fault, Raw

DONE = Answer("Done.")
MARK = {"type": "ephemeral"}


def chunks(*deltas):
    events = [{"choices": [{"delta": delta}]} for delta in deltas]
    return [*events, {"choices": [{"delta": {}, "finish_reason": "stop"}]}, "[DONE]"]


def piece(name=None, arguments=None, **fields):
    return {"tool_calls": [{"function": {"name": name, "arguments": arguments}, **fields}]}


@pytest.mark.parametrize(
    "deltas",
    [
        [piece("get", '{"a":1}'), piece("get", '{"a":2}')],
        [piece("get", {"a": 1}, index=0), piece("get", {"a": 2}, index=0)],
        [piece("get", '{"a"', id="x"), piece("get", ":1}", id="x"), piece("get", '{"a":2}', id="y")],
        [
            piece("get", '{"a"', index=0),
            piece("ge", index=1),
            piece(None, ":1}", index=0),
            piece("t", '{"a":2}', index=1),
        ],
    ],
    ids=["no index", "objects under one index", "name repeated", "interleaved"],
)
async def test_streamed_calls_are_told_apart(chat_with, deltas):
    reply = await chat_with("openai", [Raw(chunks(*deltas))]).next()
    calls = [(call.name, call.arguments) for call in reply.message.calls]
    assert calls == [("get", '{"a":1}'), ("get", '{"a":2}')]
    assert reply.usage is None


async def test_signatures_go_back_and_unknown_fields_do_not(chat_with):
    signed = {"google": {"thought_signature": "abc"}}
    detail = {"type": "reasoning.text", "index": 0}
    deltas = [
        {"reasoning_details": [{**detail, "text": "Look "}], "novelty": 1},
        {"reasoning_details": [{**detail, "text": "first", "signature": "s"}]},
        piece("get", "{}", id="functions.get:0", extra_content=signed),
    ]
    chat = chat_with("openai", [Raw(chunks(*deltas)), DONE])
    await chat.next(), await chat.next()
    resent = chat.sent.body["messages"][2]
    assert resent["reasoning_details"] == [{**detail, "text": "Look first", "signature": "s"}]
    call = resent["tool_calls"][0]
    assert (call["id"], call["extra_content"]) == ("functions.get:0", signed)
    assert "novelty" not in resent


async def test_a_character_split_between_events_is_joined(chat_with):
    reply = await chat_with("openai", [Raw(chunks({"content": "\ud83d"}, {"content": "\ude42"}))]).next()
    assert reply.message.text == "🙂"


async def test_a_refusal_is_shown(chat_with):
    reply = await chat_with("openai", [Raw(chunks({"refusal": "I can"}, {"refusal": "not."}))]).next()
    assert (reply.stop, reply.message.text) == ("refused", "I cannot.")


async def test_a_server_may_ignore_stream_or_mislabel_one(chat_with):
    whole = {"choices": [{"message": {"content": "Hi"}}]}
    lines = "".join(f"data: {json.dumps(event)}\r\n\r\n" for event in chunks({"content": "Hi"})[:-1])
    chat = chat_with("openai", [Raw(whole), Raw(lines.encode())], retries=0)
    assert [(await chat.next()).message.text for _ in range(2)] == ["Hi", "Hi"]


async def test_a_server_may_keep_a_finished_stream_open(chat_with, api):
    chat = chat_with(api, [Answer("Hi", cut="never_closed")], retries=0, timeout=20)
    assert (await chat.next()).message.text == "Hi"


@pytest.mark.parametrize(("api", "field"), [("openai", "stream_options"), ("responses", "include")])
async def test_a_field_of_ours_that_the_server_refuses_is_left_out(chat_with, api, field):
    chat = chat_with(api, [Fault(400, f"Unknown parameter: '{field}'."), DONE, DONE], retries=0)
    await chat.next(), await chat.next()
    assert [field in asked.body for asked in chat.server.requests] == [True, False, False]


@pytest.mark.parametrize(("api", "reason"), [("openai", "error"), ("anthropic", "schema_enforcement_failed")])
async def test_a_reply_that_the_server_gave_up_on_is_not_the_agents(chat_with, api, reason):
    with pytest.raises(ProviderError, match=reason):
        await chat_with(api, [Answer("Half", stop=reason)], retries=0).next()


async def test_a_response_at_its_limit_is_truncated_whatever_its_status(chat_with):
    answers = [Answer("Hi", output_tokens=count) for count in (47, 48)]
    chat = chat_with("responses", answers, options={"max_output_tokens": 48})
    assert [(await chat.next()).stop for _ in answers] == ["done", "truncated"]


async def test_a_failed_response_is_retried(chat_with):
    failed = {"type": "response.failed", "response": {"error": {"code": "server_error", "message": "Oops"}}}
    assert (await chat_with("responses", [Raw([failed]), DONE]).next()).message.text == "Done."


async def test_reasoning_that_the_server_did_not_keep_is_not_referred_to(chat_with):
    call = {"type": "function_call", "id": "fc_1", "call_id": "c", "name": "get", "arguments": "{}"}
    output = [{"type": "reasoning", "id": "rs_1", "summary": []}, {"type": "novelty", "x": 1}, call]
    chat = chat_with("responses", [Raw({"output": output}), DONE])
    await chat.next(), await chat.next()
    del call["id"]
    assert chat.sent.body["input"][1:3] == output[1:]


async def test_anthropic_caches_the_shared_prefix_and_the_conversation(chat_with):
    chat = chat_with("anthropic", [Answer(calls=[Call("get")])] * 6)
    for _ in range(6):
        await chat.next()
    body = chat.sent.body
    assert body["system"][-1]["cache_control"] == body["messages"][-1]["content"][-1]["cache_control"] == MARK
    assert json.dumps(body).count("cache_control") == 2


async def test_anthropic_is_told_which_results_are_errors(chat_with):
    chat = chat_with("anthropic", [Answer(calls=[Call("get", id="a")]), DONE])
    await chat.next()
    chat.messages[-1] = Message("tool", "No such ticket", call_id="a", is_error=True)
    await chat.next()
    assert chat.sent.body["messages"][-1]["content"][0]["is_error"] is True


async def test_a_paused_turn_is_continued_and_counts_as_one_reply(chat_with):
    blocks = [
        {"type": "redacted_thinking", "data": "opaque"},
        {"type": "text", "text": "Searching. "},
        {"type": "server_tool_use", "id": "srv_1", "name": "web_search", "input": {"query": "q"}},
    ]
    usage = {"input_tokens": 5, "cache_creation_input_tokens": 1000, "output_tokens": 1}
    paused = Raw({"content": blocks, "stop_reason": "pause_turn", "usage": usage})
    chat = chat_with("anthropic", [paused, DONE, DONE], prices=Prices(1, 1, cache_write=2))
    reply = await chat.next()
    assert chat.sent.body["messages"][-1] == {"role": "assistant", "content": blocks}
    assert (reply.message.text, reply.usage.input_tokens) == ("Searching. Done.", 1105)
    assert reply.usage.cost == pytest.approx((105 + 2000 + 11) / 1e6)
    await chat.next()
    assert chat.sent.body["messages"][1]["content"] == [*blocks, {"type": "text", "text": "Done."}]


async def test_a_turn_that_pauses_for_ever_is_an_error(chat_with):
    with pytest.raises(ProviderError, match="paused one turn more than"):
        await chat_with("anthropic", lambda _: Answer("…", stop="pause_turn")).next()
