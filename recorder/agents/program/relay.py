"""`--relay`: passes a program's model requests on unchanged and only once, and records the replies."""

import asyncio
import contextlib
import time
from dataclasses import dataclass
from typing import Protocol, cast

import httpx2
from starlette.requests import Request
from starlette.types import Send

from providers.access import NO_KEY, Access
from providers.api_provider import ApiProvider
from providers.failures import Failure
from providers.json_text import well_formed
from providers.protocol import ModelSettings, Reply, Throttle, ToolCall
from providers.registry import create_provider
from providers.reply_parser import ReplyParser
from providers.usage import priced
from recorder.agents.program.outages import Outages, RelayedRequest
from recorder.agents.program.server import Refusal, body_of
from recorder.inputs.api_keys import Masks
from recorder.records.events import Said
from recorder.records.settings import RunSettings
from recorder.state.codec import parse

_OF_ONE_HOP = {b"connection", b"keep-alive", b"transfer-encoding", b"content-length", b"upgrade", b"te"}
_NOT_SENT_ON = _OF_ONE_HOP | {b"host", b"accept-encoding", b"expect"}
_NOT_SENT_BACK = _OF_ONE_HOP | {b"content-encoding"}
_CONNECT_SECONDS = 10.0
_SHOW_SECONDS = 0.1


@dataclass(frozen=True, slots=True)
class Upstream:
    hosted: str
    url_variables: tuple[str, ...]
    """The SDK's own, and then the one that LiteLLM and LangChain read."""
    key_variables: tuple[str, ...]
    apis: dict[str, str]
    """The paths whose replies are recorded, each with the prefix of the provider that reads them."""
    version: str = ""
    """What the SDK adds to its base URL itself."""

    def access(self, base_url: str | None) -> Access:
        return Access.find(base_url, self.url_variables[0], *self.key_variables)

    def address(self, base_url: str | None) -> str:
        return (self.access(base_url).base_url or self.hosted).rstrip("/").removesuffix(self.version)

    def variables(self, address: str, base_url: str | None) -> dict[str, str]:
        """What points an SDK at `address`."""
        access = self.access(base_url)
        stand_in = {access.key_variable: NO_KEY} if base_url and not access.key else {}
        return dict.fromkeys(self.url_variables, address) | stand_in


UPSTREAMS = {
    "openai": Upstream(
        "https://api.openai.com/v1",
        ("OPENAI_BASE_URL", "OPENAI_API_BASE"),
        ("OPENAI_API_KEY",),
        {"chat/completions": "openai", "responses": "responses"},
    ),
    "anthropic": Upstream(
        "https://api.anthropic.com",
        ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE"),
        ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
        {"v1/messages": "anthropic"},
        version="/v1",
    ),
}


class RelaySink(Protocol):
    def stream(self, text: str) -> None: ...

    async def before_request(self) -> None: ...

    def on_reply(self, message: Said) -> None: ...


class Relay:
    """What all trials of a run share."""

    def __init__(self, settings: RunSettings, masks: Masks, throttle: Throttle | None) -> None:
        self.addresses = {name: upstream.address(settings.base_url) for name, upstream in UPSTREAMS.items()}
        self.masks, self.throttle = masks, throttle
        self.client = httpx2.AsyncClient(
            timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),  # the program has its own timeout
            limits=httpx2.Limits(max_connections=None),
        )
        self._prices = settings.model_settings().prices
        self._readers: dict[str, ApiProvider] = {}
        self._loading = asyncio.Lock()

    async def parser(self, api: str) -> ReplyParser:
        async with self._loading:
            if api not in self._readers:
                # It sends nothing, but needs an address. Importing its SDK would stall every trial.
                unused = ModelSettings("http://127.0.0.1")
                reader = await asyncio.to_thread(create_provider, f"{api}/relayed", unused)
                self._readers[api] = cast(ApiProvider, reader)
        return self._readers[api].reply_parser()

    def said(self, reply: Reply, seconds: float) -> Said:
        message, usage = reply.message, priced(reply.usage, self._prices)
        text, reasoning = self.clean(message.text), self.clean(message.reasoning)
        calls = tuple(ToolCall(*map(self.clean, (c.id, c.name, c.arguments))) for c in message.calls)
        return Said("assistant", text, reasoning, calls, None, usage, round(seconds, 3), relayed=True)

    def clean(self, text: str) -> str:
        return self.masks.in_output(well_formed(text))

    async def aclose(self) -> None:
        await self.client.aclose()
        for reader in self._readers.values():
            await reader.aclose()


class Traffic:
    """The requests of one turn."""

    def __init__(self, relay: Relay, sink: RelaySink) -> None:
        self.outages = Outages(relay.masks)
        self.requests = 0
        self._relay, self._sink = relay, sink
        self._open: set[asyncio.Task[None]] = set()
        self._shown_at = 0.0

    async def forward(self, name: str, path: str, request: Request, send: Send) -> None:
        if name not in UPSTREAMS or ".." in path.split("/"):
            raise Refusal(404, "There is nothing at this address.")
        for header in ("authorization", "x-api-key", "api-key"):
            self._relay.masks.learn(request.headers.get(header, "").removeprefix("Bearer "))
        body = await body_of(request)
        api = UPSTREAMS[name].apis.get(path) if request.method == "POST" else None
        self.requests += 1
        if api:
            await self._sink.before_request()
        url = httpx2.URL(self._relay.addresses[name])
        query = b"&".join(filter(None, (url.query, request.scope["query_string"])))
        url = url.copy_with(path=f"{url.path.rstrip('/')}/{path}", query=query or None)
        headers = [(key, value) for key, value in request.headers.raw if key not in _NOT_SENT_ON]
        sent = self._relay.client.build_request(request.method, url, headers=headers, content=body)
        exchange = asyncio.create_task(self._exchange(sent, api, send))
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

    async def _exchange(self, sent: httpx2.Request, api: str | None, send: Send) -> None:
        parser = await self._relay.parser(api) if api else None
        if api and self._relay.throttle:
            await self._relay.throttle()
        with self.outages.watching(sent.url.netloc.decode(), of_a_model=bool(api)) as watch:
            try:
                response = await self._relay.client.send(sent, stream=True)
                if response.is_error:  # read first: a program may exit as soon as it has the status
                    watch.failed(Failure(_explanation(await response.aread()), response.status_code))
            except httpx2.RequestError as error:
                watch.failed(failure := _broken(error))
                raise Refusal(502, f"The relay got no answer: {self._relay.clean(failure.message)}") from None
            async with contextlib.aclosing(response):
                await self._pass_back(response, parser if response.is_success else None, watch, send)

    async def _pass_back(
        self, response: httpx2.Response, parser: ReplyParser | None, watch: RelayedRequest, send: Send
    ) -> None:
        headers = [pair for pair in response.headers.raw if pair[0].lower() not in _NOT_SENT_BACK]
        await send({"type": "http.response.start", "status": response.status_code, "headers": headers})
        try:
            async for chunk in response.aiter_bytes():
                if parser and not watch.settled:  # first, so that a message is recorded before its calls
                    self._parse(parser, watch, chunk)
                await send({"type": "http.response.body", "body": chunk, "more_body": True})
        except httpx2.RequestError as error:
            if not watch.settled:
                watch.failed(_broken(error))
            return  # with the body unfinished, the program's connection is cut as ours was
        if parser and not watch.settled:
            self._parse(parser, watch, b"", last=True)
        elif not watch.settled:
            watch.answered()
        await send({"type": "http.response.body"})

    def _parse(self, parser: ReplyParser, watch: RelayedRequest, chunk: bytes, *, last: bool = False) -> None:
        try:
            parser.feed(chunk)
            reply = parser.reply() if last or parser.complete else None
        except Failure as failure:
            watch.failed(failure)
            return
        now = time.monotonic()
        if reply:
            watch.answered()
            self._sink.on_reply(self._relay.said(reply, now - watch.started))
        elif parser.text and now - self._shown_at > _SHOW_SECONDS:
            self._shown_at = now
            self._sink.stream(self._relay.clean(parser.text.rpartition(" ")[0]))  # never half a key


def _explanation(body: bytes) -> object:
    try:
        return parse(body)
    except ValueError:
        return body.decode(errors="replace")


def _broken(error: httpx2.RequestError) -> Failure:
    return Failure(f"the connection failed ({str(error) or type(error).__name__})")
