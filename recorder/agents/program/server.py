"""Serves each trial's tools on loopback, over HTTP and MCP. A path starts with the trial's secret."""

import asyncio
import contextlib
import hmac
import json
import secrets
import socket
from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import mcp_types as types
import uvicorn
from mcp.server import Server as McpServer
from mcp.server import ServerRequestContext
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from providers.json_text import storable, well_formed
from providers.protocol import ToolSpec
from recorder.agents.call_queue import TurnOver
from recorder.errors import TrialFault
from recorder.limits import MIB, TOOL_RESULT_BYTES
from recorder.records.events import Returned

SCOPE_KEY = "trialscope.tools"


class Tools(Protocol):
    tools: Sequence[ToolSpec]

    async def call(self, tool: str, arguments: str) -> Returned: ...


def mcp_manager() -> StreamableHTTPSessionManager:
    """Stateless, so that a client has no stream to resume and no call is sent twice."""
    server: McpServer[Any] = McpServer("trialscope", on_list_tools=_list_tools, on_call_tool=_call_tool)
    return StreamableHTTPSessionManager(
        server, json_response=True, stateless=True, max_request_body_size=TOOL_RESULT_BYTES
    )


async def _list_tools(context: ServerRequestContext[Any], _params: object) -> types.ListToolsResult:
    listed = [
        types.Tool(
            name=tool.name,
            description=well_formed(tool.description),
            input_schema=storable({"type": "object", "properties": {}, **tool.parameters}),
        )
        for tool in _tools_of(context).tools
    ]
    return types.ListToolsResult(tools=listed)


async def _call_tool(
    context: ServerRequestContext[Any], params: types.CallToolRequestParams
) -> types.CallToolResult:
    try:
        returned = await _tools_of(context).call(params.name, json.dumps(params.arguments or {}))
        text, failed = returned.text, returned.error is not None
    except TurnOver:
        text, failed = "The trial is over.", True
    return types.CallToolResult(content=[types.TextContent(text=well_formed(text))], is_error=failed)


def _tools_of(context: ServerRequestContext[Any]) -> Tools:
    assert context.request is not None
    tools: Tools = context.request.scope[SCOPE_KEY]
    return tools


class Refusal(Exception):
    def __init__(self, status: int, text: str) -> None:
        self.response: Response = JSONResponse({"error": text}, status)


class AgentServer:
    def __init__(self) -> None:
        self.mcp = mcp_manager()
        self._turns: dict[str, ASGIApp] = {}
        self._salt = secrets.token_bytes(32)
        self._serving: asyncio.Task[None] | None = None
        self._ready, self._closing = asyncio.Event(), asyncio.Event()
        self._port: int | None = None

    async def url_for(self, trial: str) -> str:
        """Starts the server if need be."""
        self._serving = self._serving or asyncio.create_task(self._serve())
        await self._ready.wait()
        if self._port is None:
            raise TrialFault(f"the agent's tools cannot be served: {self._serving.exception()}")
        return f"http://127.0.0.1:{self._port}/{self.secret_of(trial)}"

    def secret_of(self, trial: str) -> str:
        return hmac.new(self._salt, trial.encode(), "sha256").hexdigest()[:32]

    @contextlib.contextmanager
    def answering(self, trial: str, app: ASGIApp) -> Iterator[None]:
        self._turns[self.secret_of(trial)] = app
        try:
            yield
        finally:
            del self._turns[self.secret_of(trial)]

    async def aclose(self) -> None:
        self._closing.set()
        if self._serving:
            await asyncio.wait([self._serving])

    async def _serve(self) -> None:
        config = uvicorn.Config(
            self._route,
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_config=None,
            log_level="critical",  # its log would hold the secrets
            access_log=False,
            proxy_headers=False,
            timeout_keep_alive=3600,  # closing an idle connection can race with the agent's next call
            timeout_graceful_shutdown=1,
        )
        server = uvicorn.Server(config)
        try:
            # Not `serve`, which would take over Ctrl-C.
            config.load()
            server.lifespan = config.lifespan_class(config)
            async with self.mcp.run():
                listener = socket.socket(proto=socket.IPPROTO_TCP)  # or asyncio leaves Nagle's delay on
                listener.bind(("127.0.0.1", 0))
                await server.startup([listener])
                self._port = listener.getsockname()[1]
                self._ready.set()
                try:
                    await self._closing.wait()
                finally:
                    await server.shutdown([listener])
        finally:
            self._ready.set()

    async def _route(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            if (app := self._turns.get(scope["path"][1:].partition("/")[0])) is None:
                raise Refusal(404, "No running trial has this address.")
            await app(scope, receive, send)
        except Refusal as refusal:
            await refusal.response(scope, receive, send)


async def body_of(request: Request) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > TOOL_RESULT_BYTES:
            raise Refusal(413, f"A request may hold at most {TOOL_RESULT_BYTES // MIB} MiB.")
    return bytes(body)
