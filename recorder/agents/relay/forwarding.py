"""Passes a program's model requests on, unchanged and only once, and reads what goes by.

While it holds a request, or a reply that asks for calls, the program waits. That is when the state is read.
"""

import asyncio
import codecs
import contextlib
import ssl
import time
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, NamedTuple, Protocol

import anyio
import httpx2
from starlette.requests import Request
from starlette.types import Send

from providers.failures import Failure, Unreadable
from providers.json_text import well_formed
from providers.outages import Exchange, Outages
from providers.protocol import Reply, Throttle, ToolCall
from providers.usage import priced
from recorder.agents.relay.server import Refusal, body_of
from recorder.agents.relay.upstreams import NetworkSettings, Routes, Upstream, check_base_url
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
from recorder.records.settings import RunSettings
from recorder.replay.replies import REPLAYED
from recorder.state.codec import parse

SESSION_HEADER = "x-trialscope-session"
_OF_ONE_HOP = {b"connection", b"keep-alive", b"transfer-encoding", b"content-length", b"upgrade", b"te"}
_NOT_SENT_ON = _OF_ONE_HOP | {b"host", b"accept-encoding", b"expect", SESSION_HEADER.encode()}
_NOT_SENT_BACK = _OF_ONE_HOP | {b"content-encoding"}
_LARGEST_REQUEST = 256 * MIB
"""This is well past what a model service takes, so that the service is the one to refuse."""
_CONNECT_SECONDS = 10.0
_SHOW_SECONDS = 0.1
_MOST_WAITING = 1000
_KEY_HEADERS = ("authorization", "x-api-key", "api-key", "x-goog-api-key")
_CONNECTION = "trialscope.connection"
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


class Relay:
    """What all trials of a run share. As a source of replies, it asks the real service."""

    def __init__(self, settings: RunSettings, throttle: Throttle | None = None) -> None:
        check_base_url(settings.base_url)
        self.enabled, self.base_url, self.throttle = settings.relay, settings.base_url, throttle
        self._clients: dict[NetworkSettings | None, httpx2.AsyncClient] = {None: _client_for(None)}
        self._prices = settings.model_settings().prices

    async def send(self, sent: httpx2.Request, route: str) -> httpx2.Response:
        if (connection := sent.extensions.get(_CONNECTION)) not in self._clients:
            self._clients[connection] = _client_for(connection)
        return await self._clients[connection].send(sent, stream=True)

    async def start(self) -> None:
        """Loads what the first request would load, on a trial's clock."""
        await anyio.sleep(0)
        codecs.lookup("idna")

    def said(self, reply: Reply, seconds: float) -> Said:
        message, usage = reply.message, priced(reply.usage, self._prices)
        text, reasoning = well_formed(message.text), well_formed(message.reasoning)
        calls = tuple(ToolCall(*map(well_formed, (c.id, c.name, c.arguments))) for c in message.calls)
        return Said("assistant", text, reasoning, calls, None, usage, round(seconds, 3), relayed=True)

    async def aclose(self) -> None:
        for client in self._clients.values():
            await client.aclose()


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
            _onward(upstream, path, request, await body_of(request, _LARGEST_REQUEST)),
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
            headers = [pair for pair in self._response.headers.raw if pair[0].lower() not in _NOT_SENT_BACK]
            await self._send(
                {"type": "http.response.start", "status": self._response.status_code, "headers": headers}
            )
        body, self._held = bytes(self._held), bytearray()
        await self._send({"type": "http.response.body", "body": body, "more_body": not last})


def _client_for(connection: NetworkSettings | None) -> httpx2.AsyncClient:
    """Connects through the program's own proxy and trusts its own certificates, where they are not ours."""
    timeout = httpx2.Timeout(None, connect=_CONNECT_SECONDS)  # the program has its own timeout
    limits = httpx2.Limits(max_connections=None)
    if connection is None:
        return httpx2.AsyncClient(timeout=timeout, limits=limits)
    try:
        verify = (
            ssl.create_default_context(cafile=connection.certificates) if connection.certificates else True
        )
        transport = httpx2.AsyncHTTPTransport(verify, proxy=connection.proxy, limits=limits)
    except (OSError, ValueError, ImportError, httpx2.InvalidURL) as error:
        raise httpx2.ConnectError(f"the agent's proxy or SSL_CERT_FILE cannot be used: {error}") from None
    return httpx2.AsyncClient(timeout=timeout, transport=transport)


def _onward(upstream: Upstream, path: str, request: Request, body: bytes) -> httpx2.Request:
    url = _onward_url(upstream.address, path, request.scope["query_string"])
    headers = [(key, value) for key, value in request.headers.raw if key not in _NOT_SENT_ON]
    # A client's `build_request` would add the cookies of other trials' replies.
    extensions = {_CONNECTION: upstream.connection}
    return httpx2.Request(request.method, url, headers=headers, content=body, extensions=extensions)


@lru_cache(maxsize=16)
def _onward_url(address: str, path: str, query: bytes) -> httpx2.URL:
    """The program's own query wins over that of the address."""
    url, given = httpx2.URL(address), httpx2.QueryParams(query)
    ours = str(httpx2.QueryParams([pair for pair in url.params.multi_items() if pair[0] not in given]))
    whole = b"&".join(filter(None, (ours.encode(), query)))
    return url.copy_with(path=f"{url.path.rstrip('/')}/{path}", query=whole or None)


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
