"""Passes a program's model requests on, unchanged and only once, and reads what goes by.

While it holds a request, or a reply that asks for calls, the program waits. That is when the state is read.
"""

import asyncio
import contextlib
import time
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Protocol

import httpx2
from starlette.requests import Request
from starlette.types import Send

from providers.failures import Failure, Unreadable
from providers.json_text import well_formed
from providers.outages import Exchange, Outages
from providers.protocol import ToolCall
from recorder.agents.relay.client import Relay, headers_sent_back, onward
from recorder.agents.relay.server import Refusal, body_of
from recorder.agents.relay.upstreams import Routes
from recorder.inputs import secrets
from recorder.limits import MIB
from recorder.messages.entries import Result
from recorder.messages.wire import (
    Api,
    RelayedRequest,
    ReplyParser,
    api_of,
    body_sent,
    conversation_added_to,
    is_unknown_api,
    read_request,
)
from recorder.records.coverage import BlindSpot
from recorder.records.events import Said
from recorder.replay.replies import REPLAYED
from recorder.state.codec import parse

_LARGEST_REQUEST = 256 * MIB
"""This is well past what a model service takes, so that the service is the one to refuse."""
_SHOW_SECONDS = 0.1
_MOST_WAITING = 1000
_KEY_HEADERS = ("authorization", "x-api-key", "api-key", "x-goog-api-key")
_WEBSOCKET = BlindSpot(
    "the agent asked for a websocket connection to its model, which the relay does not pass on",
    "turn off its SDK's websocket mode, so that it sends its requests over HTTP",
    "ending",
)


class RelayedReply(NamedTuple):
    message: Said
    id: str | None
    hosted: Sequence[ToolCall]
    """The calls that the provider runs itself."""
    results: Sequence[Result]
    unread: Sequence[str]
    """What may be a call and was not understood."""
    is_compaction: bool


class ReplySource(Protocol):
    """Where replies come from: the real service, a script or a recording."""

    async def send(self, sent: httpx2.Request, route: str) -> httpx2.Response:
        """Answers any relayed request. `route` is the service and the path, as in `openai/embeddings`."""


class ReplySink(Protocol):
    """Hears the reply to one request."""

    def stream(self, text: str) -> None: ...

    async def on_reply(self, reply: RelayedReply) -> None:
        """The program gets no call of the reply before this returns. It may raise `Refusal`."""

    def on_unread(self, cause: str) -> None:
        """The reply is passed on, though it may hold a call that was not understood."""


class RelayListener(Protocol):
    @property
    def outages(self) -> Outages: ...

    def listening(
        self, request: RelayedRequest | None, headers: Mapping[str, str]
    ) -> AbstractAsyncContextManager[ReplySink | None]:
        """The request is passed on inside this. It is None if it could not be read."""

    def on_unrelayed(self, spot: BlindSpot) -> None:
        """The program has asked for something that the relay refuses."""


class _Awaited(NamedTuple):
    api: Api
    sink: ReplySink
    since: float


class Traffic:
    """The model requests of one trial, or of one watched agent."""

    def __init__(self, relay: Relay, url: str, listener: RelayListener) -> None:
        """`url` is where the program reaches it."""
        self.requests = 0
        self.routes = Routes(url, relay.base_url, relayed=relay.enabled)
        self.source: ReplySource = relay
        self._relay, self._listener = relay, listener
        self._open: set[asyncio.Task[None]] = set()
        self._in_background: OrderedDict[str, _Awaited] = OrderedDict()
        self._added: OrderedDict[str, list[Said | Result]] = OrderedDict()
        """Items that were added to a conversation which the server keeps, and that no reply has followed."""
        self._shown_at = 0.0

    async def forward(self, name: str, path: str, request: Request, send: Send) -> None:
        if (upstream := self.routes.upstreams.get(name)) is None or ".." in path.split("/"):
            raise Refusal(404, "There is nothing at this address.")
        for key in (*map(request.headers.get, _KEY_HEADERS), request.query_params.get("key")):
            secrets.learn((key or "").removeprefix("Bearer "))
        self.requests += 1
        if request.headers.get("upgrade", "").lower() == "websocket":
            self._listener.on_unrelayed(_WEBSOCKET)
            raise Refusal(
                426, "The relay does not pass on websocket connections."
            )  # some clients then use HTTP
        method, path = request.method, upstream.whole_path(path)
        sent, api = (
            onward(upstream, path, request, await body_of(request, _LARGEST_REQUEST)),
            api_of(method, path),
        )
        pass_on = partial(self._pass_on, sent, f"{upstream.service}/{path}", request, send)
        if method != "POST" or not (api or is_unknown_api(method, path)):
            if (conversation := conversation_added_to(method, path)) and (added := _read("responses", sent)):
                self._added.setdefault(conversation, []).extend(added.messages)
                _forget_oldest(self._added)
            await pass_on(self._in_background.get(_last_segment(path)) if api else None)
            return
        if asked := _read(api, sent) if api else None:
            asked.messages[:0] = self._added.pop(asked.conversation or "", [])
        async with self._listener.listening(asked, request.headers) as sink:
            if sink and not api:
                sink.on_unread(
                    f"the agent asks its model through /{path}, an API that the relay does not read"
                )
            if self._relay.throttle:
                with self._listener.outages.held_back():
                    await self._relay.throttle()
            await pass_on(_Awaited(api, sink, time.monotonic()) if api and sink else None)

    async def _pass_on(
        self, sent: httpx2.Request, route: str, request: Request, send: Send, awaited: _Awaited | None
    ) -> None:
        """Returns when the program has the whole answer, or hangs up."""
        exchange = asyncio.create_task(self._exchange(sent, route, awaited, send))
        hung_up = asyncio.ensure_future(request.receive())
        self._open.add(exchange)
        try:
            await asyncio.wait([exchange, hung_up], return_when=asyncio.FIRST_COMPLETED)
        finally:
            self._open.discard(exchange)
            hung_up.cancel()
            exchange.cancel()
        if exchange.done() and not exchange.cancelled():
            exchange.result()

    def stop(self) -> None:
        for exchange in self._open:
            exchange.cancel()

    async def _exchange(self, sent: httpx2.Request, route: str, awaited: _Awaited | None, send: Send) -> None:
        aside = "" if awaited else f"{sent.method} /{route.partition('/')[2]}"
        with self._listener.outages.watching(sent.url.netloc.decode(), aside) as exchange:
            try:
                response = await self.source.send(sent, route)
                if response.is_error:  # read first: a program may exit as soon as it has the status
                    exchange.failed(Failure(_explanation(await response.aread()), response.status_code))
            except httpx2.RequestError as error:
                exchange.failed(failure := _broken(error))
                raise Refusal(
                    502, f"The relay got no answer: {secrets.masked_error(failure.message)}"
                ) from None
            response.request = sent
            async with contextlib.aclosing(response):
                await self._pass_back(response, awaited if response.is_success else None, exchange, send)

    async def _pass_back(
        self, response: httpx2.Response, awaited: _Awaited | None, exchange: Exchange, send: Send
    ) -> None:
        reply = _HeldReply(response, send)
        parser = ReplyParser(awaited.api, response.headers.get("content-type", "")) if awaited else None
        try:
            async for chunk in response.aiter_bytes():
                reply.hold(chunk)
                if parser and awaited and not exchange.settled:
                    await self._read_reply(parser, awaited, exchange, chunk, response)
                if (
                    exchange.settled
                    or not parser
                    or not (parser.calling if parser.streamed else parser.progress)
                ):
                    await reply.release()
            if parser and awaited and not exchange.settled:
                await self._read_reply(parser, awaited, exchange, None, response)
            elif not exchange.settled:
                exchange.answered()
            await reply.release(last=True)
        except httpx2.RequestError as error:
            if not exchange.settled:
                exchange.failed(_broken(error))
            await reply.release()  # with the body unfinished, the program's connection is cut as ours was
        except Refusal:
            if not reply.begun:
                raise

    async def _read_reply(
        self,
        parser: ReplyParser,
        awaited: _Awaited,
        exchange: Exchange,
        chunk: bytes | None,
        response: httpx2.Response,
    ) -> None:
        """With no chunk, the body has ended."""
        progress, sent = parser.progress, response.request
        try:
            parser.feed(chunk or b"")
            reply = parser.reply() if (whole := chunk is None or parser.complete) else None
        except Failure as failure:
            exchange.failed(failure)
            if isinstance(failure, Unreadable):
                awaited.sink.on_unread(failure.message)
            return
        now = time.monotonic()
        if parser.progress > progress:
            exchange.heard()
        if not whole:
            if now - self._shown_at > _SHOW_SECONDS and (text := parser.text):
                self._shown_at = now
                awaited.sink.stream(well_formed(secrets.masked_so_far(text)))
            return
        exchange.answered()
        if reply is None:
            self._in_background[parser.id or ""] = awaited
            _forget_oldest(self._in_background)
            return
        first = self._in_background.pop(_last_segment(sent.url.path), None)  # a poll may come again
        if first or sent.method == "POST":
            reply = replace(reply, usage=None) if response.extensions.get(REPLAYED) else reply
            said = self._relay.said(reply, now - awaited.since)
            await awaited.sink.on_reply(
                RelayedReply(
                    said, parser.id, parser.hosted, parser.results, parser.unread, parser.is_compaction
                )
            )


class _HeldReply:
    """Holds a reply back, its status included, so that a refusal can take its place."""

    def __init__(self, response: httpx2.Response, send: Send) -> None:
        self.begun = False
        self._response, self._send, self._held = response, send, bytearray()

    def hold(self, chunk: bytes) -> None:
        self._held += chunk

    async def release(self, last: bool = False) -> None:
        if not self.begun:
            self.begun = True
            headers = headers_sent_back(self._response)
            await self._send(
                {"type": "http.response.start", "status": self._response.status_code, "headers": headers}
            )
        body, self._held = bytes(self._held), bytearray()
        await self._send({"type": "http.response.body", "body": body, "more_body": not last})


def _read(api: Api, sent: httpx2.Request) -> RelayedRequest | None:
    try:
        return read_request(api, body_sent(sent))
    except Failure:
        return None


def _forget_oldest(waiting: OrderedDict[str, Any]) -> None:
    if len(waiting) > _MOST_WAITING:
        waiting.popitem(last=False)


def _last_segment(path: str) -> str:
    return path.rstrip("/").rpartition("/")[2]


def _explanation(body: bytes) -> object:
    try:
        return parse(body)
    except ValueError:
        return body.decode(errors="replace")


def _broken(error: httpx2.RequestError) -> Failure:
    return Failure(f"the connection failed ({str(error) or type(error).__name__})")
