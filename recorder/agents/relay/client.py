"""The relay's side towards the real model services: its connections, and the requests that it sends on."""

import codecs
import ssl
from functools import lru_cache

import anyio
import httpx2
from starlette.requests import Request

from providers.json_text import well_formed
from providers.protocol import Reply, Throttle, ToolCall
from providers.usage import priced
from recorder.agents.relay.upstreams import NetworkSettings, Upstream, check_base_url
from recorder.records.events import Said
from recorder.records.settings import RunSettings

SESSION_HEADER = "x-trialscope-session"
_OF_ONE_HOP = {b"connection", b"keep-alive", b"transfer-encoding", b"content-length", b"upgrade", b"te"}
_NOT_SENT_ON = _OF_ONE_HOP | {b"host", b"accept-encoding", b"expect", SESSION_HEADER.encode()}
_NOT_SENT_BACK = _OF_ONE_HOP | {b"content-encoding"}
_CONNECT_SECONDS = 10.0
_CONNECTION = "trialscope.connection"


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


def onward(upstream: Upstream, path: str, request: Request, body: bytes) -> httpx2.Request:
    """A program's request as it goes to the real service."""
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


def headers_sent_back(response: httpx2.Response) -> list[tuple[bytes, bytes]]:
    return [pair for pair in response.headers.raw if pair[0].lower() not in _NOT_SENT_BACK]
