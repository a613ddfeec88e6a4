"""Reads the requests that someone else sends to a model, and the replies as their bytes pass by.

Names, ids and arguments stay as they are on the wire. No SDK is imported.
"""

import json
import re
from codecs import BOM_UTF8
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias

import orjson

from providers import anthropic_messages, openai_chat, openai_responses
from providers.anthropic_stream import AnthropicAssembler
from providers.endpoint import LAST_EVENTS, PINGS, STREAM_OPENINGS, Assembler, parse_document, reading_reply
from providers.failures import Failure
from providers.json_text import Document, storable
from providers.openai_chat_stream import ChatAssembler
from providers.protocol import Reply, ToolCall, ToolSpec
from providers.reasoning import joined, reasoning_apart, split_reasoning
from recorder.messages.entries import Result
from recorder.messages.reader import entries_in, is_call, is_hosted, plain_text, reads_as_an_error, tool_specs
from recorder.records.events import Noted, Said
from recorder.state.codec import Json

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


@dataclass(slots=True)
class RelayedRequest:
    model: str = ""
    system: str = ""
    """The instructions, with every `system` and `developer` message."""
    messages: list[Said | Result] = field(default_factory=list)
    tools: list[ToolSpec] = field(default_factory=list)
    previous: str | None = None
    """The id of the reply that `messages` follow, where the server keeps what came before."""
    conversation: str | None = None
    """The id of a conversation that the server keeps."""


def api_of(method: str, path: str) -> Api | None:
    """The API whose reply a request asks for, if any. A GET fetches one that was made in the background."""
    route = f"{method} {path.strip('/')}"
    return next((api for api, pattern in _ROUTES.items() if pattern.fullmatch(route)), None)


def read_request(api: Api, body: bytes) -> RelayedRequest:
    """Raises `Failure` for a body that is not in the API's format."""
    with reading_reply("request"):
        sent = _parse_request(body)
        tools = tool_specs(sent.get("tools") or sent.get("functions") or ())
        request = RelayedRequest(str(sent.get("model") or ""), tools=tools)
        request.system = plain_text(sent.get("instructions") or sent.get("system"))
        request.previous = sent.get("previous_response_id")
        conversation = sent.get("conversation")
        request.conversation = conversation["id"] if isinstance(conversation, dict) else conversation
        items = sent["messages"] if api != "responses" else sent.get("input") or []
        items = [{"role": "user", "content": items}] if isinstance(items, str) else items
        for entry in entries_in(items, reads_as_an_error):
            if isinstance(entry, Said) and entry.role == "system":
                request.system = joined(request.system, entry.text)
            elif not isinstance(entry, Noted):
                _append(request.messages, entry, merging=api == "responses")
        return request


class ReplyParser:
    """`feed` and `reply` raise `Failure` for an error event, or a reply that is cut off or malformed."""

    def __init__(self, api: Api, content_type: str = "") -> None:
        self.streamed = "event-stream" in content_type.lower()
        self.complete = False
        """Whether a stream's last event has passed."""
        self.calling = False
        """Whether a stream has shown the start of a tool call."""
        self.progress = 0
        """Grows with each part of the reply. A keep-alive ping is none."""
        self.id: str | None = None
        self.hosted: list[ToolCall] = []
        """The calls that the provider runs itself."""
        self.results: list[Result] = []
        """The results of such calls. `reply` sets these two, and `id`."""
        make_assembler, self._read = _READERS[api]
        self._assembler = make_assembler()
        self._unread = bytearray()
        self._data: list[bytes] = []
        self._begun = False

    @property
    def text(self) -> str:
        return split_reasoning(self._assembler.text)[0]

    def feed(self, chunk: bytes) -> None:
        self._unread += chunk
        if not self._begun:  # some servers mislabel a stream, or a whole reply
            opening = self._unread[:100].decode("utf-8-sig", "replace").lstrip()
            self._begun = opening.startswith(("{", *STREAM_OPENINGS))
            self.streamed = not opening.startswith("{") if self._begun else self.streamed
        if not self.streamed:
            self.progress += bool(chunk.strip())
        elif b"\n" in chunk:
            *lines, self._unread = self._unread.split(b"\n")
            for line in lines:
                self._add_line(bytes(line).removeprefix(BOM_UTF8).strip())

    def reply(self) -> Reply | None:
        """Returns None for a response that is still being made in the background."""
        if self.streamed:
            self.feed(b"\n\n")
        with reading_reply():
            whole = self._unread.decode("utf-8-sig", "replace")
            document = self._assembler.finished() if self.streamed else parse_document(whole)
            if document is None:
                raise Failure("the stream ended before the reply did")
            self.id = document.get("id")
            if document.get("status") in ("queued", "in_progress", "cancelled"):
                return None
            reply = self._read(document)
            own = self._sort_calls(storable(document))
        message = replace(reply.message, calls=own, native=None)
        return replace(reply, message=reasoning_apart(message))

    def _sort_calls(self, document: Document) -> tuple[ToolCall, ...]:
        """Keeps the provider's calls and their results, and returns the calls that the agent must make."""
        if "choices" in document:
            parts, messages = [], [{**document["choices"][0]["message"], "role": "assistant"}]
        elif "output" in document:
            parts = messages = document["output"]
        else:
            parts, messages = document["content"], [{**document, "role": "assistant"}]
        entries = list(entries_in(messages, reads_as_an_error))
        self.results = [entry for entry in entries if isinstance(entry, Result)]
        hosted = {
            part.get("call_id") or part.get("id") for part in parts if is_call(part) and is_hosted(part)
        }
        hosted |= {result.call_id for result in self.results}
        calls = [call for entry in entries if isinstance(entry, Said) for call in entry.calls]
        self.hosted = [call for call in calls if call.id in hosted]
        return tuple(call for call in calls if call.id not in hosted)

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
        return is_call(part) and not is_hosted(part)
    return any((choice.get("delta") or {}).get("tool_calls") for choice in event.get("choices") or ())


def _parse_request(body: bytes) -> Json:
    try:
        return orjson.loads(body)
    except orjson.JSONDecodeError:  # it may hold a lone surrogate, or NaN
        return storable(json.loads(body))


def _append(messages: list[Said | Result], message: Said | Result, *, merging: bool) -> None:
    """In Responses one reply is several items."""
    match messages[-1:], message:
        case [Said(role="assistant") as last], Said(role="assistant") as new if merging:
            messages[-1] = replace(last, text=joined(last.text, new.text), calls=last.calls + new.calls)
        case _:
            messages.append(message)
