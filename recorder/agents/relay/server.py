"""The loopback server that agent programs talk to. A path starts with the secret of its trial."""

import asyncio
import contextlib
import hmac
import json
import secrets
import socket
from collections.abc import Iterator
from typing import TYPE_CHECKING

import uvicorn
from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from recorder.agents.relay.reported import BadReport, CallReport
from recorder.environments.loopback import web_server_settings
from recorder.errors import TrialFault
from recorder.limits import MIB, TOOL_RESULT_BYTES
from recorder.state.codec import Json, parse

if TYPE_CHECKING:
    from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

SCOPE_KEY = "trialscope.tools"
"""Under this key a request to the MCP server carries its trial's tools."""


class Refusal(Exception):
    def __init__(self, status: int, text: str) -> None:
        self.response: Response = JSONResponse({"error": text}, status)


class AgentServer:
    def __init__(self) -> None:
        self.mcp: StreamableHTTPSessionManager | None = None
        self._apps: dict[str, ASGIApp] = {}
        self._salt = secrets.token_bytes(32)
        self._serving: asyncio.Task[None] | None = None
        self._ready, self._closing = asyncio.Event(), asyncio.Event()
        self._port: int | None = None

    async def start(self, mcp: "StreamableHTTPSessionManager | None" = None) -> None:
        self.mcp = mcp
        self._serving = asyncio.create_task(self._serve())
        await self._ready.wait()
        if self._port is None:
            raise TrialFault(f"the agent's server cannot be started: {self._serving.exception()}")

    def url_for(self, trial: str) -> str:
        return f"http://127.0.0.1:{self._port}/{self.secret_of(trial)}"

    def secret_of(self, trial: str) -> str:
        return hmac.new(self._salt, trial.encode(), "sha256").hexdigest()[:32]

    @contextlib.contextmanager
    def answering(self, trial: str, app: ASGIApp) -> Iterator[None]:
        self._apps[self.secret_of(trial)] = app
        try:
            yield
        finally:
            del self._apps[self.secret_of(trial)]

    async def aclose(self) -> None:
        self._closing.set()
        if self._serving:
            await asyncio.wait([self._serving])

    async def _serve(self) -> None:
        config = web_server_settings(self._route)
        server = uvicorn.Server(config)
        try:
            # Not `serve`, which would take over Ctrl-C.
            server.lifespan = config.lifespan_class(config)
            async with self.mcp.run() if self.mcp else contextlib.nullcontext():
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
            self._check_origin(Headers(scope=scope))
            if (app := self._apps.get(scope["path"][1:].partition("/")[0])) is None:
                raise Refusal(404, "No running trial has this address.")
            await app(scope, receive, send)
        except BadReport as error:
            await Refusal(400, str(error)).response(scope, receive, send)
        except Refusal as refusal:
            await refusal.response(scope, receive, send)

    def _check_origin(self, headers: Headers) -> None:
        """A web page must not reach a trial, even one that has learnt its secret."""
        ours = [f"{name}:{self._port}" for name in ("127.0.0.1", "localhost")]
        if headers.get("host", ours[0]).lower() not in ours:
            raise Refusal(403, f"The Host must be {ours[0]}.")
        if headers.get("origin", f"http://{ours[0]}").lower() not in [f"http://{host}" for host in ours]:
            raise Refusal(403, "A request from a web page is refused.")


def route_of(scope: Scope) -> tuple[str, str]:
    """The segment that follows the secret, and the rest of the path."""
    route, _, rest = scope["path"][1:].partition("/")[2].partition("/")
    return route, rest


def json_response(answer: Json) -> Response:
    return Response(json.dumps(answer), media_type="application/json")


async def body_of(request: Request, most: int = TOOL_RESULT_BYTES) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > most:
            raise Refusal(413, f"A request may hold at most {most // MIB} MiB.")
    return bytes(body)


async def report_of(request: Request, call_id: str) -> CallReport:
    if request.method != "POST":
        raise Refusal(405, "POST the start of a call to this address, and its end to /ID.")
    try:
        return CallReport.read(call_id, parse((await body_of(request)).decode("utf-8-sig", "replace")))
    except ValueError as error:
        raise BadReport(f"The body is not valid JSON: {error}") from None
