"""Offers a trial's tools over MCP. The SDK is slow to import, so only a run with tools loads this."""

import json
from typing import Any, Protocol

import mcp_types as types
from mcp.server import Server as McpServer
from mcp.server import ServerRequestContext
from mcp.server.context import CallNext, HandlerResult
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.datastructures import Headers
from starlette.types import Message, Receive, Scope, Send

from providers.json_text import storable, well_formed
from recorder.agents.call_queue import TurnOver
from recorder.agents.relay.server import SCOPE_KEY
from recorder.limits import TOOL_RESULT_BYTES
from recorder.records.events import Returned
from recorder.trial.live import LiveTrial

_TOOLS_CHANGED = b'data: {"jsonrpc":"2.0","method":"notifications/tools/list_changed"}\n\n'


class Tools(Protocol):
    @property
    def trial(self) -> LiveTrial: ...

    async def call(self, tool: str, arguments: str) -> Returned: ...


def mcp_manager() -> StreamableHTTPSessionManager:
    """Stateless, so that a client has no stream to resume and no call is sent twice."""
    server: McpServer[Any] = McpServer("trialscope", on_list_tools=_list_tools, on_call_tool=_call_tool)
    server.middleware.append(_with_instructions)
    return _Manager(server, json_response=True, stateless=True, max_request_body_size=TOOL_RESULT_BYTES)


class _Manager(StreamableHTTPSessionManager):
    async def handle_request(self, scope: Scope, receive: Receive, send: Send) -> None:
        """If a call changed the tools, its answer becomes a stream, with the notice of that first."""
        trial: LiveTrial = scope[SCOPE_KEY].trial
        before, prefix = trial.tools, b""

        async def send_with_notice(message: Message) -> None:
            nonlocal prefix
            if message["type"] == "http.response.start":
                takes_stream = "text/event-stream" in Headers(scope=scope).get("accept", "")
                is_json = "json" in Headers(raw=message.get("headers", [])).get("content-type", "")
                if takes_stream and is_json and message["status"] == 200 and trial.tools != before:
                    prefix = _TOOLS_CHANGED + b"data: "
                    message = {**message, "headers": [(b"content-type", b"text/event-stream")]}
            elif prefix:
                message = {**message, "body": prefix + message["body"] + b"\n\n"}
            await send(message)

        await super().handle_request(scope, receive, send_with_notice)


async def _with_instructions(ctx: ServerRequestContext[Any], call_next: CallNext) -> HandlerResult:
    result = await call_next(ctx)
    if ctx.method in ("initialize", "server/discover") and isinstance(result, dict):
        if ctx.method == "initialize":  # the newer protocol would have the client open a stream for it
            result["capabilities"]["tools"] = {"listChanged": True}
        if instructions := _tools_of(ctx).trial.instructions:
            result["instructions"] = well_formed(instructions)
    return result


async def _list_tools(context: ServerRequestContext[Any], _params: object) -> types.ListToolsResult:
    listed = [
        types.Tool(
            name=tool.name,
            description=well_formed(tool.description),
            input_schema=storable({"type": "object", "properties": {}, **tool.parameters}),
        )
        for tool in _tools_of(context).trial.tools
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
