"""Reading other people's requests and replies."""

import json
import subprocess
import sys

import pytest
from anthropic.types.beta import BetaMessage
from openai.types.responses import CompactedResponse, ResponseOutputItem
from pydantic import TypeAdapter

from providers.failures import Failure
from providers.protocol import ToolCall, Usage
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


def test_hosted_calls_with_ids_are_not_the_agents_and_keep_their_results():
    def item(kind, call_id, **fields):
        written = {"type": kind, "id": f"{kind}_1", "call_id": call_id, "status": "completed", **fields}
        TypeAdapter(ResponseOutputItem).validate_python(written)
        return written

    container = {"type": "container_reference", "container_id": "k"}
    ran = [{"stdout": "", "stderr": "no such file", "outcome": {"type": "exit", "exit_code": 2}}]
    found = [{"type": "function", "name": "refund", "parameters": {}, "strict": False}]
    output = [
        item("clock_call", "a"),
        item("clock_call_output", "a", output="noon"),
        item("shell_call", "b", action={"commands": ["ls x"]}, environment=container),
        item("shell_call_output", "b", output=ran),
        item("tool_search_call", None, arguments={"q": "money"}, execution="server"),
        item("tool_search_output", None, tools=found, execution="server"),
        item("program", "c", code="refund()", fingerprint="f"),
        item("function_call", "d", name="refund", arguments="{}"),
    ]
    parser, reply = parsed("responses", {"id": "r", "output": output})
    assert [call.name for call in parser.hosted] == ["clock", "shell", "tool_search", "program"]
    assert [(each.call_id, each.value, bool(each.error)) for each in parser.results] == [
        ("a", "noon", False),
        ("b", ran, True),
        ("", ["refund"], False),
    ]
    assert [call.id for call in reply.message.calls] == ["d"] and not parser.unread
    answer = item("tool_search_output", "e", tools=found, execution="client")
    request = read_request("responses", json.dumps({"input": [answer]}))
    assert (request.messages, request.tools[0].name) == ([Result("e", ["refund"])], "refund")


def test_failed_code_is_an_error_and_compaction_counts():
    ran = {
        "type": "code_execution_result",
        "content": [],
        "return_code": 1,
        "stdout": "",
        "stderr": "KeyError",
    }
    tokens = {"input_tokens": 900, "output_tokens": 50}
    compaction = {
        "type": "compaction",
        "cache_creation_input_tokens": 0,
        "cache_read_input_tokens": 0,
        **tokens,
    }
    message = {
        "id": "m",
        "type": "message",
        "role": "assistant",
        "model": "m",
        "stop_reason": "end_turn",
        "content": [
            {"type": "compaction", "content": "So far."},
            {"type": "server_tool_use", "id": "a", "name": "code_execution", "input": {"code": "{}[1]"}},
            {"type": "code_execution_tool_result", "tool_use_id": "a", "content": ran},
        ],
        "usage": {"input_tokens": 10, "output_tokens": 5, "iterations": [compaction]},
    }
    BetaMessage.model_validate(message)
    parser, reply = parsed("anthropic", message)
    assert "KeyError" in parser.results[0].error and reply.usage == Usage(910, 55)
    details = {
        "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 0},
    }
    old_call = {"type": "function_call", "call_id": "a", "name": "refund", "arguments": "{}"}
    compacted = {
        "id": "c",
        "created_at": 0,
        "object": "response.compaction",
        "output": [old_call],
        "usage": {**tokens, **details, "total_tokens": 950},
    }
    CompactedResponse.model_validate(compacted)
    _, reply = parsed(api_of("POST", "responses/compact"), compacted)
    assert (reply.usage, reply.message.calls) == (Usage(900, 50), ())


def test_the_older_function_call_in_a_stream():
    deltas = [
        {"function_call": {"name": "get", "arguments": '{"id"'}},
        {"function_call": {"arguments": ": 1}"}},
    ]
    events = [{"choices": [{"delta": delta}]} for delta in deltas]
    parser, reply = parsed(
        "openai", [*events, {"choices": [{"delta": {}, "finish_reason": "function_call"}]}]
    )
    assert parser.calling and reply.message.calls == (ToolCall("", "get", '{"id": 1}'),)


@pytest.mark.parametrize("form", ["events", "list", "whole"])
def test_a_reply_of_gemini(form):
    parts = [
        {"text": "Hm.", "thought": True},
        {"executableCode": {"language": "PYTHON", "code": "1 / 0"}},
        {"codeExecutionResult": {"outcome": "OUTCOME_FAILED", "output": "ZeroDivisionError"}},
        {"text": "Look"},
        {"text": "ing."},
        {"thoughtSignature": "c2ln", "functionCall": {"name": "get", "args": {"id": 1}}},
    ]
    groups = [parts] if form == "whole" else [[part] for part in parts]
    events = [{"candidates": [{"content": {"role": "model", "parts": group}}]} for group in groups]
    events[-1]["candidates"][0]["finishReason"] = "STOP"
    events[-1]["usageMetadata"] = {"promptTokenCount": 9, "candidatesTokenCount": 2, "thoughtsTokenCount": 1}
    parser = ReplyParser(api_of("POST", "v1beta/models/m:streamGenerateContent"))
    parser.feed(
        b"".join(map(_event, events))
        if form == "events"
        else json.dumps(events if form == "list" else events[0]).encode()
    )
    reply = parser.reply()
    assert (reply.message.text, reply.message.reasoning, reply.usage) == (
        "Looking.",
        "Hm.",
        Usage(9, 3, reasoning_tokens=1),
    )
    assert reply.message.calls == (ToolCall("", "get", '{"id":1}'),) and not parser.unread
    assert (parser.hosted[0].name, parser.results[0].error) == ("code_execution", "ZeroDivisionError")


def test_a_request_of_gemini():
    responses = [{"result": "ok"}, {"result": "Error: no such order"}, {"error": "no"}]
    results = [{"functionResponse": {"name": "get", "response": each}} for each in responses]
    sent = {
        "systemInstruction": {"parts": [{"text": "Be brief."}]},
        "tools": [{"functionDeclarations": [{"name": "get", "parametersJsonSchema": {"type": "object"}}]}],
        "contents": [{"parts": [{"text": "Hello"}]}, {"role": "user", "parts": results}],
    }
    request = read_request("gemini", json.dumps(sent))
    assert (request.prompt, request.tools[0].parameters) == ("Be brief.\nHello", {"type": "object"})
    assert [each.error is not None for each in request.messages[1:]] == [False, True, True]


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
