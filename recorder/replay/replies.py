"""Turns a model's HTTP response into what a recording keeps, and that back into a response.

A stream splits a text anywhere, even inside an id or a key. So the pieces of each text are joined into its
first event, where the text can be masked and rewritten like any other.
"""

import asyncio
import base64
from collections.abc import AsyncIterator, Hashable, Iterator
from contextlib import suppress
from typing import NamedTuple

import httpx2

from providers.endpoint import LAST_EVENTS
from recorder.records.recordings import StoredReply
from recorder.state.codec import Json, dumps, parse

EVENT_STREAM = "text/event-stream"
REPLAYED = "trialscope.replayed"
"""An extension of a response that no model gave, and that so cost nothing."""
_LONGEST_SILENCE = 30.0
_CHAT_TEXTS = ("content", "reasoning_content", "reasoning", "refusal")
_BLOCK_TEXTS = ("text", "partial_json", "thinking")
_PART_FIELDS = ("type", "item_id", "output_index", "content_index", "summary_index")
_COUNTERS = ("sequence_number", "obfuscation", "created", "usageMetadata")
"""These differ from each event of a stream to the next, and say nothing that the last one does not."""


class _Piece(NamedTuple):
    """A piece of a streamed text, which is `holder[name]`."""

    text: Hashable
    """Tells the text from the others of its stream."""
    holder: dict[str, Json]
    name: str
    begins: bool = False


def stored_reply(status: int, content_type: str, body: bytes) -> StoredReply:
    try:
        text = body.decode("utf-8-sig")
    except UnicodeDecodeError:
        if EVENT_STREAM not in content_type:
            return StoredReply(base64.b64encode(body).decode(), "base64", status, content_type)
        text = body.decode("utf-8-sig", "replace")
    with suppress(ValueError):
        document = parse(text)
        if isinstance(document, list):  # Gemini streams a list, unless it is asked for events.
            document = [data for _, data in _joined([["", each] for each in document])]
        return StoredReply(document, "json", status, content_type)
    if events := _events(text):
        return StoredReply(_joined(events), "events", status, content_type)
    return StoredReply(text, "text", status, content_type)


def has_last_event(reply: StoredReply) -> bool:
    """Whether a stream said that it was over. A client may then hang up without waiting for more."""
    if reply.form != "events" or not reply.body:
        return False
    data = reply.body[-1][1]
    return data == "[DONE]" or (isinstance(data, dict) and data.get("type") in LAST_EVENTS)


def response_of(reply: StoredReply, sent: httpx2.Request) -> httpx2.Response:
    headers = {"content-type": reply.content_type} | ({"retry-after-ms": "1"} if reply.status >= 400 else {})
    return httpx2.Response(
        reply.status, headers=headers, content=_chunks(reply), request=sent, extensions={REPLAYED: True}
    )


def body_bytes(reply: StoredReply) -> bytes:
    """Raises `ValueError` or `TypeError` if the body is not of its form."""
    if reply.form == "json":
        return dumps(reply.body).lstrip()
    if reply.form == "events":
        return b"".join(_event_bytes(name, data) for name, data in reply.body)
    return (
        base64.b64decode(reply.body) if reply.form == "base64" else str.encode(reply.body, errors="replace")
    )


async def _chunks(reply: StoredReply) -> AsyncIterator[bytes]:
    yield body_bytes(reply)
    await end_as_recorded(reply)


async def end_as_recorded(reply: StoredReply) -> None:
    """Raises `httpx2.ReadError` unless the reply was whole. An agent that hung up may do so again."""
    if reply.ending == "abandoned":
        await asyncio.sleep(_LONGEST_SILENCE)
    if reply.ending != "whole":
        raise httpx2.ReadError("the recorded reply ends here")


def _event_bytes(name: str, data: Json) -> bytes:
    lines = data.encode(errors="replace").split(b"\n") if isinstance(data, str) else [dumps(data).lstrip()]
    named = b"event: %s\n" % str.encode(name, errors="replace") if name else b""
    return named + b"".join(b"data: %s\n" % line for line in lines) + b"\n"


def _events(text: str) -> list[list[Json]]:
    response = httpx2.Response(
        200, headers={"content-type": EVENT_STREAM}, text=text + "\n\n", request=httpx2.Request("GET", "/")
    )
    events: list[list[Json]] = []
    for event in httpx2.EventSource(response, None):
        data: Json = event.data
        with suppress(ValueError):
            data = parse(data) if data.startswith("{") else data
        if data != "":
            events.append(["" if event.event == "message" else event.event, data])
    return events


def _joined(events: list[list[Json]]) -> list[list[Json]]:
    """Moves each text into its first event, and drops the events that then only repeat the one before."""
    texts: dict[Hashable, list[str]] = {}
    firsts: list[tuple[_Piece, list[str]]] = []
    kept, last_blank = [], None
    for event in events:
        pieces: list[_Piece] = []
        with suppress(AttributeError, TypeError):  # An event of another shape is kept as it is.
            pieces = [each for each in _pieces(event[1]) if isinstance(each.holder.get(each.name), str)]
        begun = len(firsts)
        for piece in pieces:
            if piece.begins or piece.text not in texts:
                firsts.append((piece, texts.setdefault(piece.text, []) if not piece.begins else []))
                texts[piece.text] = firsts[-1][1]
            texts[piece.text].append(piece.holder[piece.name])
            piece.holder[piece.name] = ""
        blank = dumps({k: v for k, v in event[1].items() if k not in _COUNTERS}) if pieces else None
        if blank is None or blank != last_blank or len(firsts) > begun:
            kept.append(event)
        last_blank = blank
    for piece, parts in firsts:
        piece.holder[piece.name] = "".join(parts)
    return kept


def _pieces(event: dict[str, Json]) -> Iterator[_Piece]:
    kind = str(event.get("type"))
    if kind == "content_block_delta":
        yield from (_Piece((str(event.get("index")), name), event["delta"], name) for name in _BLOCK_TEXTS)
    elif kind.endswith(".delta") and not kind.endswith("audio.delta"):
        yield _Piece(tuple(str(event.get(name)) for name in _PART_FIELDS), event, "delta")
    for choice in event.get("choices") or ():
        place, delta = str(choice.get("index")), choice.get("delta") or {}
        yield _Piece((place, "text"), choice, "text")
        yield from (_Piece((place, name), delta, name) for name in _CHAT_TEXTS)
        for call in (*(delta.get("tool_calls") or ()), {"function": delta.get("function_call")}):
            function = call.get("function") or {}
            # Some servers give all calls one index, and each whole in one piece.
            whole = bool(function.get("name")) and str(function.get("arguments")).lstrip().startswith("{")
            yield _Piece((place, "call", str(call.get("index"))), function, "arguments", begins=whole)
    for candidate in event.get("candidates") or ():
        for part in (candidate.get("content") or {}).get("parts") or ():
            yield _Piece((str(candidate.get("index")), bool(part.get("thought"))), part, "text")
