"""One request through an SDK's client.

The SDK supplies credentials, headers and connections. Bodies go in and out as plain JSON through its public
`post`: `create` spends most of its time transforming the request and building models of the reply.
"""

import asyncio
import json
import ssl
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, Protocol

import anyio
import httpx2

from providers.access import Access
from providers.failures import Failure, Unreachable, Unreadable
from providers.json_text import Document
from providers.protocol import ModelSettings

_CONNECTION_ERRORS = (httpx2.RequestError, ssl.SSLError, anyio.EndOfStream)
_LONGEST_CONNECT = 10.0
_DRAIN_SECONDS = 0.25
_EVENT_STREAM = "text/event-stream"
STREAM_OPENINGS = ("data:", "event:", "id:", "retry:", ":")
PINGS = ("ping", "keepalive")
LAST_EVENTS = ("message_stop", "response.completed", "response.incomplete", "response.failed")
_LARGEST_EVENT = 64 * 2**20  # the last event of a Responses stream holds the whole reply


class Assembler(Protocol):
    """Builds from a stream's events the document that the same request gives without streaming."""

    text: str

    def add(self, event: Document) -> None: ...

    def finished(self) -> Document | None:
        """None unless the server has said why the reply ended: a cut stream can end with no error."""


def client_options(settings: ModelSettings, access: Access) -> dict[str, Any]:
    """The SDKs' own retries are off, as they would bypass the throttle and miss cut streams."""
    timeout = httpx2.Timeout(settings.timeout, connect=min(settings.timeout, _LONGEST_CONNECT))
    return {"max_retries": 0, "timeout": timeout, "default_query": access.query}


@contextmanager
def reading_reply(what: str = "reply") -> Iterator[None]:
    """A reply of the wrong shape is the server's failure."""
    try:
        yield
    except (LookupError, TypeError, AttributeError, ValueError, OverflowError, RecursionError) as error:
        raise Unreadable(f"the {what} is not in the API's format ({type(error).__name__}: {error})") from None


@dataclass(frozen=True, slots=True)
class Endpoint:
    client: Any
    """`AsyncOpenAI` or `AsyncAnthropic`. They have one interface, but no common base."""
    sdk_error: type[Exception]
    path: str
    access: Access

    @property
    def host(self) -> str:
        return str(self.client.base_url.netloc.decode())

    async def post(self, body: bytes, assembler: Assembler, on_event: Callable[[], None]) -> Document:
        """`on_event` follows each part of a stream that `assembler` is given."""
        try:
            response: httpx2.Response = await self.client.post(
                self.path, cast_to=httpx2.Response, content=body, stream=True
            )
            try:
                # Some servers ignore `stream`, and some mislabel a stream, so the reply itself decides.
                if _EVENT_STREAM not in response.headers.get("content-type", "").lower():
                    text = (await response.aread()).decode("utf-8-sig", "replace")
                    if not text.lstrip().startswith(STREAM_OPENINGS):
                        return parse_document(text)
                response.headers["content-type"] = _EVENT_STREAM
                return await _read_stream(response, assembler, on_event)
            finally:
                await response.aclose()
        except (self.sdk_error, *_CONNECTION_ERRORS) as error:
            raise _as_failure(error) from None


async def _read_stream(
    response: httpx2.Response, assembler: Assembler, on_event: Callable[[], None]
) -> Document:
    events = aiter(httpx2.EventSource(response, _LARGEST_EVENT))
    async for sent in events:
        if not (data := sent.data.strip()):
            continue
        if data == "[DONE]":
            break
        event = parse_document(data)
        with reading_reply():
            assembler.add(event)
        if event.get("type") not in PINGS:
            on_event()
        if event.get("type") in LAST_EVENTS:
            break
    await _drain(events)
    with reading_reply():
        document = assembler.finished()
    if document is None:
        raise Failure("the stream ended before the reply did")
    return document


async def _drain(events: AsyncIterator[object]) -> None:
    """Only a connection that was read to its end is used again. No fault here spoils the reply."""
    with suppress(TimeoutError, *_CONNECTION_ERRORS):
        async with asyncio.timeout(_DRAIN_SECONDS):
            async for _ in events:
                pass


def parse_document(text: str) -> Document:
    # Not orjson, which refuses lone surrogates and rounds large integers.
    try:
        document = json.loads(text)
    except (ValueError, RecursionError):
        document = None
    if not isinstance(document, dict):
        raise Failure(f"the reply is not a JSON object: {text}")
    if document.get("error") or document.get("type") == "error":
        raise Failure(document)
    return document


def _as_failure(error: Exception) -> Failure:
    response = getattr(error, "response", None)
    if isinstance(response, httpx2.Response):
        body = getattr(error, "body", None)
        return Failure(body or response.reason_phrase, response.status_code, response.headers)
    cause = error.__cause__ or error
    if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout):
        return Unreachable(f"cannot connect; is the server running there? ({str(cause) or 'timed out'})")
    if isinstance(error, httpx2.TimeoutException) or isinstance(cause, httpx2.TimeoutException):
        return Failure("no answer within the timeout")
    return Failure(f"the connection failed ({str(cause) or type(cause).__name__})")
