"""A running server, over the SDK's streamable HTTP transport."""

import contextlib
from collections.abc import AsyncIterator, Callable
from typing import Any

import httpx2
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError
from mcp.types import INVALID_PARAMS

from recorder.environments.mcp.settings import McpConfig
from recorder.environments.mcp.transport import Transport
from recorder.environments.protocol import OutcomeUnknown
from recorder.environments.system.http_client import LOOPBACK, address, checked_headers, has_gone, too_large
from recorder.errors import TrialFault, describe
from recorder.limits import STATE_BYTES


class StreamableTransport(Transport):
    def __init__(self, config: McpConfig) -> None:
        self._url = address(str(config.url))
        self._headers = checked_headers(config.all_headers())
        self.name = f"the MCP server at {self._url.copy_with(userinfo=b'', query=None)}"
        self._broken: str | None = None
        self._status: int | None = None
        self._endpoint_found = False
        self._moves: set[str] = set()

    @contextlib.asynccontextmanager
    async def streams(self) -> AsyncIterator[tuple[Any, Any]]:
        client = httpx2.AsyncClient(
            # Uncompressed, so that what is counted is what is held.
            headers=self._headers | {"Accept-Encoding": "identity"},
            timeout=None,
            trust_env=self._url.host not in LOOPBACK,
            # A kept connection that the server is just closing would leave a call's outcome unknown.
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=0),
            event_hooks={"response": [self._inspect]},
        )
        streams = streamable_http_client(
            str(self._url), http_client=client, max_sse_event_size=None, keep_open_on_network_error=True
        )
        async with client, streams as (incoming, outgoing):
            yield incoming, outgoing

    def begin_request(self) -> None:
        self._status = None

    async def explain(self, error: BaseException | None) -> None:
        if self._broken:
            raise TrialFault(f"{self.name} {self._broken}")
        if isinstance(error, ConnectionClosedError):
            cause = describe(error.__cause__ or error)
            if isinstance(error.__cause__, httpx2.ConnectError | httpx2.ProxyError) and self._status is None:
                raise TrialFault(f"{self.name} cannot be reached ({cause})")
            if await has_gone(str(self._url)):
                raise TrialFault(f"{self.name} went down before it answered")
            raise OutcomeUnknown(f"the connection was lost ({cause})")
        if isinstance(error, MCPError) and self._status is not None:
            if self._status in (502, 504):
                raise OutcomeUnknown(f"a gateway lost the reply (HTTP {self._status})")
            if self._status >= 300 and error.code != INVALID_PARAMS:
                raise TrialFault(f"{self.name} gave HTTP {self._status}: {error}")

    async def _inspect(self, response: httpx2.Response) -> None:
        if response.request.method == "POST":
            self._status = response.status_code
            if response.has_redirect_location:
                # The SDK posts again. That is safe only where the endpoint itself has moved, as to `/mcp/`.
                if not self._endpoint_found:
                    self._moves.add(response.headers["location"])
                elif response.headers["location"] not in self._moves:
                    self._break("redirected a call, which is never sent twice")
            self._endpoint_found |= response.is_success
        if response.headers.get("content-encoding", "identity") != "identity":
            self._break("compressed its reply though asked not to")
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        response.stream = _Bounded(response.stream, self._break)

    def _break(self, cause: str) -> None:
        self._broken = cause
        raise httpx2.ReadError(cause)


class _Bounded(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream, refuse: Callable[[str], None]) -> None:
        self._stream, self._refuse = stream, refuse

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            size += len(chunk)
            if size > STATE_BYTES:
                self._refuse(f"sent too much: {too_large(STATE_BYTES)}")
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()
