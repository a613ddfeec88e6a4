"""Reading other people's requests and replies."""

import json
import subprocess
import sys

import pytest

from providers.failures import Failure
from providers.protocol import ToolCall
from recorder.messages.entries import Result
from recorder.messages.wire import ReplyParser, api_of, read_request
from tests.model_server import Answer, Call, _event
from tests.providers import wire_replies


def parsed(api, content):
    parser = ReplyParser(api)
    data = b"".join(map(_event, content)) if isinstance(content, list) else json.dumps(content).encode()
    for start in range(0, len(data), 7):
        parser.feed(data[start : start + 7])
    return parser, parser.reply()


async def test_a_request_and_its_reply_read_the_same_in_each_api(chat_with, api, stream):
    answer = Answer("Looking.", [Call("get", {"id": "T-1"}, "a"), Call("get", {"id": "T-2"}, "b")])
    chat = chat_with(api, [answer, Answer("Done.")], stream=stream)
    for _ in range(2):
        await chat.next()
    request = read_request(api, json.dumps(chat.sent.body).encode())
    assert (request.model, request.system) == ("m", "Be brief.")
    assert [tool.name for tool in request.tools] == ["get", "docs_create"]
    assert [(said.role, said.text, getattr(said, "call_id", "")) for said in request.messages] == [
        ("user", "Hello", ""),
        ("assistant", "Looking.", ""),
        ("tool", "result 1", "a"),
        ("tool", "result 2", "b"),
    ]
    parser, reply = parsed(api, wire_replies.reply(chat.sent, answer))
    for message in (reply.message, request.messages[1]):
        calls = [(call.id, json.loads(call.arguments)) for call in message.calls]
        assert calls == [("a", {"id": "T-1"}), ("b", {"id": "T-2"})]
    assert parser.calling is stream and not parser.hosted


def test_responses_items_of_other_kinds_are_calls_of_the_client_or_of_the_server():
    shell = {"type": "shell_call", "call_id": "a", "action": {"commands": ["ls"]}}
    custom = {"type": "custom_tool_call", "call_id": "b", "name": "sql", "input": "SELECT 1"}
    remote = {"type": "mcp_call", "id": "c", "name": "refund", "arguments": "{}", "error": "No such order."}
    parser, reply = parsed("responses", {"id": "resp_1", "output": [remote, shell, custom]})
    calls = (ToolCall("a", "shell", '{"commands":["ls"]}'), ToolCall("b", "sql", '{"input":"SELECT 1"}'))
    failed = Result("c", "", "No such order.")
    assert (reply.message.calls, parser.hosted, parser.results) == (
        calls,
        [ToolCall("c", "refund", "{}")],
        [failed],
    )
    output = {
        "type": "custom_tool_call_output",
        "call_id": "b",
        "output": [{"type": "input_text", "text": "1"}],
    }
    request = read_request("responses", json.dumps({"previous_response_id": parser.id, "input": [output]}))
    assert (request.previous, request.messages) == ("resp_1", [Result("b", "1")])


def test_a_call_that_anthropic_ran_has_its_result():
    use = {"type": "mcp_tool_use", "id": "a", "name": "refund", "input": {"order": 1}}
    result = {"type": "mcp_tool_result", "tool_use_id": "a", "content": [{"type": "text", "text": "ok"}]}
    parser, reply = parsed("anthropic", {"content": [use, result], "stop_reason": "end_turn"})
    assert (parser.hosted, parser.results) == ([ToolCall("a", "refund", '{"order":1}')], [Result("a", "ok")])
    assert not reply.message.calls


def test_a_background_response_has_no_reply_until_it_is_fetched():
    assert parsed("responses", {"id": "resp_1", "status": "queued", "output": []})[1] is None
    asked = [
        ("GET", "responses/resp_1"),
        ("POST", "responses/resp_1/cancel"),
        ("POST", "v1/messages/batches"),
    ]
    assert [api_of(*each) for each in asked] == ["responses", None, None]


@pytest.mark.parametrize("body", [b"", b"[]", b"{}", b'{"messages": [3]}'])
def test_a_request_of_another_shape_is_a_failure(body):
    with pytest.raises(Failure, match="not in the API's format"):
        read_request("openai", body)


@pytest.mark.parametrize("label", ["text/event-stream", "text/plain"])
@pytest.mark.parametrize("opening", [b"id: 1\n", b"retry: 500\n\n", b"\xef\xbb\xbf", b": hello\r\n\r\n"])
def test_a_stream_may_open_with_any_field(opening, label):
    parser = ReplyParser("openai", label)
    event = {"choices": [{"delta": {"content": "Hi."}, "finish_reason": "stop"}]}
    for byte in opening + _event(event):
        parser.feed(bytes([byte]))
    assert parser.reply().message.text == "Hi."


def test_no_sdk_is_imported():
    source = "import sys, recorder.messages.wire; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", source], capture_output=True, text=True, check=True)
    assert not {"openai", "anthropic"} & set(modules.stdout.split())
