"""Reads the requests that someone else sends to a model, and the replies as their bytes pass by.

Names, ids and arguments stay as they are on the wire. No SDK is imported.
"""

import json
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import chain, repeat, takewhile
from typing import Literal, TypeAlias

import httpx2
import orjson

from providers import anthropic_messages, gemini, openai_chat, openai_responses
from providers.anthropic_stream import AnthropicAssembler
from providers.endpoint import LAST_EVENTS, PINGS, STREAM_OPENINGS, Assembler, parse_document, reading_reply
from providers.failures import Failure
from providers.json_text import Document, encode, storable
from providers.openai_chat_stream import ChatAssembler
from providers.protocol import Reply, ToolCall, ToolSpec
from providers.reasoning import joined, reasoning_apart, split_reasoning
from recorder.inputs.fields import first
from recorder.messages.entries import Entry, Result
from recorder.messages.reader import entries_in, is_call, is_hosted, plain_text, reads_as_an_error, tool_specs
from recorder.messages.written import tools_in_prompt
from recorder.records.events import Noted, Said
from recorder.state.codec import Json

Api: TypeAlias = Literal["openai", "responses", "anthropic", "gemini"]

_ROUTES: dict[Api, re.Pattern[str]] = {
    "openai": re.compile(r"POST (.*/)?completions"),
    "responses": re.compile(r"POST (.*/)?responses(/compact)?|GET (.*/)?responses/[^/]+"),
    "anthropic": re.compile(r"POST (.*/)?v1/messages"),
    "gemini": re.compile(r"POST .*:(generateContent|streamGenerateContent)"),
}
_OTHER_APIS = re.compile(r"POST (.*/)?(interactions|threads/(.*/)?runs)")
_CONVERSATION_ITEMS = re.compile(r"POST (?:.*/)?conversations/([^/]+)/items")
_LARGEST_KEPT = 4096
_READERS: dict[Api, tuple[Callable[[], Assembler], Callable[[Document], Reply]]] = {
    "openai": (ChatAssembler, openai_chat.read_reply),
    "responses": (openai_responses.ResponsesAssembler, openai_responses.read_reply),
    "anthropic": (AnthropicAssembler, anthropic_messages.read_reply),
    "gemini": (gemini.GeminiAssembler, gemini.read_reply),
}


@dataclass(slots=True)
class RelayedRequest:
    model: str = ""
    system: str = ""
    """The instructions, with every `system` and `developer` message."""
    messages: list[Said | Result] = field(default_factory=list)
    tools: list[ToolSpec] = field(default_factory=list)
    described: list[ToolSpec] = field(default_factory=list)
    """The tools that the prompt describes, in a request that offers none through the API."""
    previous: str | None = None
    """The id of the reply that `messages` follow, where the server keeps what came before."""
    conversation: str | None = None
    """The id of a conversation that the server keeps."""

    @property
    def prompt(self) -> str:
        """All that the model is told in words, where an agent may describe its tools."""
        return "\n".join([self.system, *(each.text for each in self.messages if each.role == "user")])

    def newest_from_user(self) -> list[str]:
        """The texts of the user's messages with which the history ends."""
        newest = takewhile(lambda message: message.role == "user", reversed(self.messages))
        return [message.text for message in newest][::-1]


def api_of(method: str, path: str) -> Api | None:
    """The API whose reply a request asks for, if any. A GET fetches one that was made in the background."""
    route = f"{method} {path.strip('/')}"
    return next((api for api, pattern in _ROUTES.items() if pattern.fullmatch(route)), None)


def is_unknown_api(method: str, path: str) -> bool:
    """Whether a request asks a model for a reply, in a form that is not read."""
    return not api_of(method, path) and bool(_OTHER_APIS.fullmatch(f"{method} {path.strip('/')}"))


def conversation_added_to(method: str, path: str) -> str | None:
    """The conversation to which a request adds items, such as results, without asking for a reply."""
    found = _CONVERSATION_ITEMS.fullmatch(f"{method} {path.strip('/')}")
    return found[1] if found else None


def body_sent(sent: httpx2.Request) -> bytes:
    """A request's body, with its `content-encoding` undone where that is possible."""
    with suppress(httpx2.DecodingError):
        if encoding := sent.headers.get("content-encoding"):
            return httpx2.Response(200, headers={"content-encoding": encoding}, content=sent.content).content
    return sent.content


def read_request(api: Api, body: bytes) -> RelayedRequest:
    """Raises `Failure` for a body that is not in the API's format."""
    with reading_reply("request"):
        sent = _parse_request(body)
        request = RelayedRequest(str(sent.get("model") or ""), previous=sent.get("previous_response_id"))
        conversation = sent.get("conversation")
        request.conversation = conversation["id"] if isinstance(conversation, dict) else conversation
        system = first(sent, "instructions", "system", "systemInstruction", "system_instruction")
        request.system = plain_text(system["parts"] if isinstance(system, dict) else system)
        if api == "responses":
            items = first(sent, "input", "items") or []
        elif api == "openai" and "prompt" in sent:
            items = plain_text(sent["prompt"])
        else:
            items = sent["contents" if api == "gemini" else "messages"]
        items = [{"role": "user", "content": items}] if isinstance(items, str) else items
        found_later = (tool for item in items if "tools" in item for tool in item["tools"])
        request.tools = tool_specs([*(first(sent, "tools", "functions") or ()), *found_later])
        for entry in chain.from_iterable(map(_entries_of, items)):
            if isinstance(entry, Said) and entry.role == "system":
                request.system = joined(request.system, entry.text)
            elif not isinstance(entry, Noted):
                _append(request.messages, entry, merging=api in ("responses", "gemini"))
        request.described = [] if request.tools else tools_in_prompt(request.prompt)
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
        """The results of such calls."""
        self.unread: list[str] = []
        """What may be a call and was not understood."""
        self.is_compaction = False
        """Whether the server only shortened the history. `reply` sets these four, and `id`."""
        self._api = api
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
            self._begun = opening.startswith(("{", "[", *STREAM_OPENINGS))
            self.streamed = not opening.startswith(("{", "[")) if self._begun else self.streamed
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
            document = self._document()
            if document is None:
                raise Failure("the stream ended before the reply did")
            self.id = document.get("id") or document.get("responseId")
            if document.get("status") in ("queued", "in_progress", "cancelled"):
                return None
            if document.get("object") == "response.compaction":  # its output only repeats the history
                self.is_compaction, document = True, {**document, "output": []}
            reply = self._read(document)
            own = self._sort_calls(storable(document))
        message = replace(reply.message, calls=own, native=None)
        return replace(reply, message=reasoning_apart(message))

    def _document(self) -> Document | None:
        if not self.streamed:
            whole = self._unread.decode("utf-8-sig", "replace")
            if self._api != "gemini" or not whole.lstrip().startswith("["):
                return parse_document(whole)
            for event in json.loads(whole):  # without `alt=sse`, Gemini streams one list
                self._assembler.add(parse_document(json.dumps(event)))
        return self._assembler.finished()

    def _sort_calls(self, document: Document) -> tuple[ToolCall, ...]:
        """Keeps the provider's calls and their results, and returns the calls that the agent must make."""
        if self._api == "openai":
            parts, messages = [], [{**openai_chat.said_in(document["choices"][0]), "role": "assistant"}]
        elif self._api == "gemini":
            parts = gemini.parts_of(document)
            messages = [{"role": "assistant", "parts": parts}]
        elif self._api == "responses":
            parts = messages = document["output"]
        else:
            parts, messages = document["content"], [{"role": "assistant", "content": document["content"]}]
        entries = list(entries_in(messages, reads_as_an_error))
        self.results = [entry for entry in entries if isinstance(entry, Result)]
        self.unread = [entry.text for entry in entries if isinstance(entry, Noted) and entry.kind == "unread"]
        calls = [call for entry in entries if isinstance(entry, Said) for call in entry.calls]
        answered = {result.call_id for result in self.results} - {""}
        # Ids may be missing, so the calls are paired with their parts by their order.
        by_kind = chain((is_hosted(part) for part in parts if is_call(part)), repeat(False))
        own: list[ToolCall] = []
        for call, hosted in zip(calls, by_kind, strict=False):
            (self.hosted if hosted or call.id in answered else own).append(call)
        return tuple(own)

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
    deltas = (choice.get("delta") or {} for choice in event.get("choices") or ())
    in_chat = any(delta.get("tool_calls") or delta.get("function_call") for delta in deltas)
    return in_chat or any("functionCall" in part for part in gemini.parts_of(event))


def _parse_request(body: bytes) -> Json:
    try:
        return orjson.loads(body)
    except orjson.JSONDecodeError:  # it may hold a lone surrogate, or NaN
        return storable(json.loads(body))


def _entries_of(item: Json) -> Iterable[Entry]:
    """Each request repeats the history, so a message that is small enough to keep is read only once."""
    written = encode(item)
    return _kept_entries(written) if len(written) < _LARGEST_KEPT else entries_in([item], reads_as_an_error)


@lru_cache(maxsize=2048)
def _kept_entries(item: bytes) -> tuple[Entry, ...]:
    return tuple(entries_in([orjson.loads(item)], reads_as_an_error))


def _append(messages: list[Said | Result], message: Said | Result, *, merging: bool) -> None:
    """In Responses one reply is several items, and a streamed reply of Gemini may be too."""
    match messages[-1:], message:
        case [Said(role="assistant") as last], Said(role="assistant") as new if merging:
            messages[-1] = replace(last, text=joined(last.text, new.text), calls=last.calls + new.calls)
        case _:
            messages.append(message)
