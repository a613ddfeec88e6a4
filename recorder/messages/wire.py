"""Reads the requests that someone else sends to a model, and the replies as their bytes pass by.

Names, ids and arguments stay as they are on the wire. No SDK is imported.
"""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias

from providers import anthropic_messages, openai_chat, openai_responses
from providers.anthropic_stream import AnthropicAssembler
from providers.endpoint import LAST_EVENTS, PINGS, Assembler, parse_document, reading_reply
from providers.failures import Failure
from providers.json_text import Document, as_written, well_formed
from providers.openai_chat_stream import ChatAssembler
from providers.protocol import Message, Reply, ToolCall, ToolSpec
from providers.reasoning import joined, reasoning_apart, split_reasoning

Api: TypeAlias = Literal["openai", "responses", "anthropic"]

_ROUTES: dict[Api, re.Pattern[str]] = {
    "openai": re.compile(r"POST (.*/)?chat/completions"),
    "responses": re.compile(r"POST (.*/)?responses|GET (.*/)?responses/[^/]+"),
    "anthropic": re.compile(r"POST (.*/)?v1/messages"),
}
_READERS: dict[Api, tuple[Callable[[], Assembler], Callable[[Document], Reply]]] = {
    "openai": (ChatAssembler, openai_chat.read_reply),
    "responses": (openai_responses.ResponsesAssembler, openai_responses.read_reply),
    "anthropic": (AnthropicAssembler, anthropic_messages.read_reply),
}
_STREAM_OPENINGS = (b"data:", b"event:", b":")
_SYSTEM_ROLES = ("system", "developer")
_ARGUMENT_FIELDS = ("arguments", "action", "actions", "operation")
_NOT_ARGUMENTS = {"type", "id", "call_id", "status", "result", "results", "output", "outputs", "error"}


@dataclass(slots=True)
class RelayedRequest:
    model: str = ""
    system: str = ""
    """With every `system` and `developer` message."""
    messages: list[Message] = field(default_factory=list)
    tools: list[ToolSpec] = field(default_factory=list)
    previous: str | None = None
    """The id of the reply that `messages` follow, where the server keeps what came before."""
    conversation: str | None = None
    """The id of a conversation that the server keeps."""


def api_of(method: str, path: str) -> Api | None:
    """Whose reply this asks for, if any. A GET fetches a response that was made in the background."""
    route = f"{method} {path.strip('/')}"
    return next((api for api, pattern in _ROUTES.items() if pattern.fullmatch(route)), None)


def read_request(api: Api, body: bytes) -> RelayedRequest:
    """Raises `Failure` for a body that is not in the API's format."""
    with reading_reply("request"):
        sent = json.loads(body)
        request = RelayedRequest(str(sent.get("model") or ""), tools=list(_tools(sent.get("tools"))))
        request.system = _text(sent.get("instructions") or sent.get("system"))
        request.previous = sent.get("previous_response_id")
        conversation = sent.get("conversation")
        request.conversation = conversation["id"] if isinstance(conversation, dict) else conversation
        items = sent["messages"] if api != "responses" else sent.get("input") or []
        for item in [{"role": "user", "content": items}] if isinstance(items, str) else items:
            if item.get("role") in _SYSTEM_ROLES:
                request.system = joined(request.system, _text(item.get("content")))
            else:
                for message in _messages(item) if "role" in item else _responses_item(item):
                    _append(request.messages, message, merging=api == "responses")
        return request


class ReplyParser:
    """`feed` and `reply` raise `Failure` for an error event, or a reply that is cut off or malformed."""

    def __init__(self, api: Api) -> None:
        self.complete = False
        """Whether a stream's last event has passed."""
        self.calling = False
        """Whether a stream has shown the start of a tool call."""
        self.progress = 0
        """Grows with each part of the reply. A keep-alive ping is none."""
        self.id: str | None = None
        self.served: list[tuple[ToolCall, Message]] = []
        """The calls that the provider ran itself, each with its result. `reply` sets these two."""
        make_assembler, self._read = _READERS[api]
        self._assembler = make_assembler()
        self._unread = bytearray()
        self._data: list[bytes] = []
        self._streamed = False

    @property
    def text(self) -> str:
        return split_reasoning(self._assembler.text)[0]

    def feed(self, chunk: bytes) -> None:
        self._unread += chunk
        self._streamed = self._streamed or self._unread[:100].lstrip().startswith(_STREAM_OPENINGS)
        if not self._streamed:
            self.progress += bool(chunk.strip())
        elif b"\n" in chunk:
            *lines, self._unread = self._unread.split(b"\n")
            for line in lines:
                self._add_line(bytes(line).strip())

    def reply(self) -> Reply | None:
        """None for a response that is still being made in the background."""
        if self._streamed:
            self.feed(b"\n\n")
        with reading_reply():
            whole = self._unread.decode("utf-8-sig", "replace")
            document = self._assembler.finished() if self._streamed else parse_document(whole)
            if document is None:
                raise Failure("the stream ended before the reply did")
            self.id = document.get("id")
            if document.get("status") in ("queued", "in_progress", "cancelled"):
                return None
            reply = self._read(document)
            items = document.get("output") or document.get("content") or []
            self.served = list(_served(items))
            own = [_call(item) for item in items if _is_clients_call(item)] if "output" in document else None
        message = replace(reply.message, calls=tuple(own or reply.message.calls), native=None)
        return replace(reply, message=reasoning_apart(message))

    def _add_line(self, line: bytes) -> None:
        if line.startswith(b"data:"):
            self._data.append(line[5:])
        elif not line:
            data, self._data = b"\n".join(self._data).decode(errors="replace").strip(), []
            if data == "[DONE]":
                self.complete = True
            elif data and not self.complete:
                event = parse_document(data)
                with reading_reply():
                    self._assembler.add(event)
                    self.calling = self.calling or _starts_a_call(event)
                self.progress += event.get("type") not in PINGS
                self.complete = event.get("type") in LAST_EVENTS


def _starts_a_call(event: Document) -> bool:
    if part := event.get("item") or event.get("content_block"):
        return part.get("type") == "tool_use" or _is_clients_call(part)
    return any((choice.get("delta") or {}).get("tool_calls") for choice in event.get("choices") or ())


def _tools(described: list[Document] | None) -> Iterator[ToolSpec]:
    for tool in described or ():
        if tool.get("type") == "namespace":
            yield from _tools(tool.get("tools"))
            continue
        own = tool.get("function") or tool.get("custom") or tool
        schema = own.get("parameters") or own.get("input_schema") or {}
        yield ToolSpec(str(own.get("name") or tool.get("type")), own.get("description") or "", schema)


def _messages(said: Document) -> Iterator[Message]:
    """One message of any of the APIs. Anthropic's hold calls and results among their blocks."""
    role, content = said["role"], said.get("content")
    if role in ("tool", "function"):
        yield Message("tool", _text(content), call_id=said.get("tool_call_id") or "")
        return
    blocks = [block for block in content if isinstance(block, dict)] if isinstance(content, list) else []
    results = [block for block in blocks if block.get("type") == "tool_result"]
    for block in results:
        failed = bool(block.get("is_error"))
        yield Message("tool", _text(block.get("content")), call_id=block["tool_use_id"], is_error=failed)
    if role == "assistant":
        calls = [openai_chat.read_call(call) for call in said.get("tool_calls") or ()]
        calls += [_call(block) for block in blocks if block.get("type") == "tool_use"]
        yield reasoning_apart(Message("assistant", _text(content or said.get("refusal")), calls=tuple(calls)))
    elif (text := _text(content)) or not results:
        yield Message("user", text)


def _responses_item(item: Document) -> Iterator[Message]:
    if _is_clients_call(item):
        yield Message("assistant", calls=(_call(item),))
    elif str(item.get("type")).endswith("_call_output"):
        call_id, failed = item.get("call_id") or item.get("id") or "", item.get("status") == "failed"
        yield Message("tool", _text(item.get("output")), call_id=call_id, is_error=failed)


def _append(messages: list[Message], message: Message, *, merging: bool) -> None:
    """In Responses one reply is several items."""
    if merging and messages and messages[-1].role == message.role == "assistant":
        last = messages.pop()
        text = "\n\n".join(filter(None, (last.text, message.text)))
        message = replace(last, text=text, calls=last.calls + message.calls)
    messages.append(message)


def _is_clients_call(item: Document) -> bool:
    """Only a call that the client must answer has a `call_id`."""
    return str(item.get("type")).endswith("_call") and "call_id" in item and item.get("execution") != "server"


def _call(item: Document) -> ToolCall:
    """A built-in tool is named by its type. Free text for a custom tool becomes the argument `input`."""
    arguments = next(
        (item[name] for name in (*_ARGUMENT_FIELDS, "input") if item.get(name) is not None), None
    )
    if item["type"] == "custom_tool_call":
        arguments = {"input": arguments}
    elif arguments is None and "name" not in item:
        arguments = {name: value for name, value in item.items() if name not in _NOT_ARGUMENTS}
    name = item.get("name") or item["type"].removesuffix("_call")
    return ToolCall(str(item.get("call_id") or item.get("id") or ""), str(name), as_written(arguments))


def _served(items: list[Document]) -> Iterator[tuple[ToolCall, Message]]:
    results = {item["tool_use_id"]: item for item in items if "tool_use_id" in item}
    for item in items:
        kind = item["type"]
        if kind.endswith("_tool_use") or (kind.endswith("_call") and not _is_clients_call(item)):
            call = _call(item)
            result = results.get(call.id, item)
            given = (result.get(name) for name in ("error", "content", "output", "outputs", "results"))
            value = next(filter(None, given), "")
            failed = result.get("is_error") or result.get("error") or result.get("status") == "failed"
            failed = failed or (isinstance(value, dict) and str(value.get("type")).endswith("_error"))
            yield call, Message("tool", _text(value), call_id=call.id, is_error=bool(failed))


def _text(content: Any) -> str:
    """Of content in any of the APIs' shapes. A picture or a file is only named."""
    if isinstance(content, list):
        return "\n".join(filter(None, map(_part_text, content)))
    return well_formed(as_written(content))


def _part_text(part: Any) -> str:
    kind = part.get("type") if isinstance(part, dict) else None
    if kind in ("text", "input_text", "output_text", "refusal"):
        return well_formed(part.get("text") or part.get("refusal") or "")
    if isinstance(kind, str) and kind.endswith(("tool_use", "tool_result", "thinking")):
        return ""
    if isinstance(kind, str) and re.search("image|audio|video|file|document", kind):
        return f"[{kind}]"
    return _text(part)
