"""What every provider must do, streamed or not."""

import asyncio
import json

import orjson
import pytest

from providers.protocol import Message, Prices, Request, ToolCall, ToolSpec, Usage
from tests.model_server import Answer, ByTurn, Call
from tests.providers.conftest import APIS
from tests.providers.wire_replies import SIGNATURE

DONE = Answer("Done.")


async def test_parallel_calls_keep_their_order_and_each_gets_its_result(chat_with, api, stream):
    calls = [Call("get", {"id": "T-1"}, "a"), Call("get", {"id": "é 🙂"}, "b")]
    chat = chat_with(api, [Answer("Looking.", calls), DONE], stream=stream)
    first, second = await chat.next(), await chat.next()
    assert [(call.id, call.name, json.loads(call.arguments)) for call in first.message.calls] == [
        (call.id, call.name, call.arguments) for call in calls
    ]
    assert (first.message.text, first.stop, first.message.native) == ("Looking.", "done", None)
    assert second.message == Message("assistant", "Done.")
    assert [kind for kind, _ in chat.sent.entries[:4]] == ["user", "assistant", "call", "call"]
    assert chat.sent.entries[4:] == [("result", "result 1"), ("result", "result 2")]
    assert chat.sent.body["stream"] is stream
    assert "Be brief." in json.dumps(chat.sent.body)
    assert chat.server.requests[0].port == chat.sent.port, "the connection is used again"


async def test_text_is_shown_as_it_streams(chat_with, api):
    shown = []
    await chat_with(api, [Answer("abcd", reasoning="hidden")]).next(on_text=shown.append)
    assert shown == ["ab", "abcd"]


async def test_reasoning_goes_back_intact_after_being_stored(chat_with, api, stream):
    chat = chat_with(api, [Answer("", [Call("get", id="a")], "Look first."), DONE], stream=stream)
    said = (await chat.next()).message
    assert said.reasoning == "Look first."
    chat.messages[1] = Message("assistant", calls=said.calls, native=orjson.loads(orjson.dumps(said.native)))
    await chat.next()
    body = chat.sent.body
    if api == "openai":
        assert body["messages"][2]["reasoning_content"] == "Look first."
        assert not body["messages"][2].keys() & {"annotations", "refusal"}
    elif api == "responses":
        summary = [{"type": "summary_text", "text": "Look first."}]
        thought = {"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": SIGNATURE}
        assert (body["input"][1], body["input"][2]["id"], body["store"]) == (thought, "fc_a", False)
    else:
        thought = {"type": "thinking", "thinking": "Look first.", "signature": SIGNATURE}
        assert body["messages"][1]["content"][0] == thought


@pytest.mark.parametrize("successor", APIS)
async def test_another_model_goes_on_without_the_first_ones_reasoning(chat_with, api, successor):
    first = chat_with(api, [Answer("Looking.", [Call("docs.create")], "private thought")])
    await first.next()
    second = chat_with(successor, [DONE], model="other")
    await second.next(messages=first.messages)
    assert [kind for kind, _ in second.sent.entries] == ["user", "assistant", "call", "result"]
    assert "private thought" not in json.dumps(second.sent.body)


@pytest.mark.parametrize("stop", ["truncated", "refused"])
async def test_an_unfinished_reply_says_why(chat_with, api, stream, stop):
    reply = await chat_with(api, [Answer("I", stop=stop)], stream=stream).next()
    assert (reply.stop, reply.message.text) == (stop, "I")


@pytest.mark.parametrize(
    ("api", "reason", "stop"),
    [
        ("openai", "stop", "done"),
        ("openai", "tool_calls", "done"),
        ("openai", "eos_token", "done"),
        ("anthropic", "end_turn", "done"),
        ("anthropic", "tool_use", "done"),
        ("anthropic", "stop_sequence", "done"),
        ("anthropic", "model_context_window_exceeded", "truncated"),
    ],
)
async def test_the_content_decides_whatever_the_stop_reason(chat_with, api, stream, reason, stop):
    chat = chat_with(api, [Answer("", [Call("get")], stop=reason), Answer("Hi", stop=reason)], stream=stream)
    replies = [await chat.next(), await chat.next()]
    assert [(reply.stop, len(reply.message.calls)) for reply in replies] == [(stop, 1), (stop, 0)]


async def test_usage_counts_the_cache_as_input_and_is_priced(chat_with, api, stream):
    answer = Answer("Hi", reasoning="a b c", input_tokens=1000, cached_tokens=800, output_tokens=50)
    reply = await chat_with(api, [answer], stream=stream, prices=Prices(2, 10, cached=0.5)).next()
    assert reply.usage == Usage(1000, 50, 800, 0, 3, pytest.approx((200 * 2 + 800 * 0.5 + 50 * 10) / 1e6))


async def test_broken_arguments_are_kept_and_the_next_request_is_valid(chat_with, api):
    written = ['{"a":', "", "[1]", '{"a": NaN}']
    chat = chat_with(api, [Answer(calls=[Call("get", text) for text in written]), DONE])
    calls = (await chat.next()).message.calls
    assert [call.arguments or "{}" for call in calls] == [text or "{}" for text in written]
    await chat.next()
    resent = [json.loads(text) for kind, text in chat.sent.entries if kind == "call"]
    assert resent[:3] == [{"invalid_json": '{"a":'}, {}, {"invalid_json": "[1]"}]


async def test_repeated_and_absent_call_ids_are_made_unique(chat_with, api, stream):
    answer = Answer(calls=[Call("get", {"id": str(n)}, id) for n, id in enumerate(["x", "x", "", ""])])
    chat = chat_with(api, [answer, answer, DONE], stream=stream)
    calls = (await chat.next()).message.calls + (await chat.next()).message.calls
    await chat.next()
    assert len({call.id for call in calls} - {""}) == 8
    results = [text for kind, text in chat.sent.entries if kind == "result"]
    assert results == [f"result {n}" for n in (1, 2, 3, 4)] * 2


async def test_a_tool_whose_name_the_api_refuses_is_called_under_its_own(chat_with, api):
    names = ["docs.create", "docs_create", "docs/create", "查找", "x" * 70, "x" * 71]
    tools = [ToolSpec(name, "", {}) for name in names]

    def call_all(asked):
        offered = [tool.get("function", tool)["name"] for tool in asked.body["tools"]]
        return Answer(calls=[Call(name) for name in [*offered, "made.up"]])

    chat = chat_with(api, call_all)
    for _ in range(2):
        assert [call.name for call in (await chat.next(tools=tools)).message.calls] == [*names, "made.up"]


async def test_lone_surrogates_are_replaced_in_both_directions(chat_with, api, stream):
    answer = Answer("a\ud83d", [Call("get", '{"id": "\ud83d"}')], "b\udc00")
    chat = chat_with(api, [answer, DONE], stream=stream)
    chat.messages = [Message("user", "c\ud800")]
    said = (await chat.next()).message
    assert (said.text, said.reasoning, chat.sent.prompt) == ("a\ufffd", "b\ufffd", "c\ufffd")
    assert json.loads(said.calls[0].arguments) == {"id": "\ufffd"}
    assert "b\ufffd" in orjson.dumps(said.native).decode()
    assert (await chat.next()).message.text == "Done."


async def test_an_imported_conversation_is_repaired(chat_with, api):
    calls = (ToolCall("same.id", "get", "{}"),) * 3
    messages = [
        Message("assistant", "Welcome!"),
        Message("user", " "),
        Message("assistant"),
        Message("assistant", calls=calls),
        Message("tool", "first", call_id="same.id"),
        Message("user", "Hurry."),
        Message("tool", "", call_id="same.id"),
        Message("tool", "stray", call_id="other"),
        Message("assistant", "Done?"),
    ]
    chat = chat_with(api, [DONE])
    await chat.next(messages=messages, system="", tools=[])
    results = [text for kind, text in chat.sent.entries if kind == "result"]
    assert results == ["first", "(empty)", "No result was recorded for this call."]
    assert chat.sent.entries[-1] == ("user", "Continue.")


async def test_options_join_the_request_and_null_removes_a_field(chat_with, api):
    options = {"temperature": 0.2, "stream_options": None, "tools": [{"type": "web_search"}]}
    chat = chat_with(api, [DONE], model="org/name", options=options)
    await chat.next(task="secret-task")
    body = chat.sent.body
    assert (body["model"], body["temperature"], len(body["tools"])) == ("org/name", 0.2, 3)
    assert "stream_options" not in body
    assert "secret-task" not in json.dumps(body)


async def test_one_provider_serves_many_conversations_at_once(chat_with, api):
    chat = chat_with(api, lambda asked: Answer(asked.prompt, delay=0.01))
    prompts = [f"trial {n}" for n in range(16)]
    requests = [Request("", [Message("user", prompt)]) for prompt in prompts]
    replies = await asyncio.gather(*map(chat.provider.complete, requests))
    assert [reply.message.text for reply in replies] == prompts


async def test_a_cancelled_request_leaves_the_provider_usable(chat_with, api):
    chat = chat_with(api, ByTurn([Answer("late", delay=60), DONE]))
    waiting = asyncio.create_task(chat.next())
    while not chat.server.requests:
        await asyncio.sleep(0.005)
    waiting.cancel()
    with pytest.raises(asyncio.CancelledError):
        await waiting
    later = [*chat.messages, Message("assistant", "Hi"), Message("user", "Again")]
    assert (await chat.next(messages=later)).message.text == "Done."
