"""Offers a trial's tools over MCP. The SDK is slow to import, so only a run with tools loads this."""

import json
from collections.abc import Sequence
from typing import Any, Protocol

import mcp_types as types
from mcp.server import Server as McpServer
from mcp.server import ServerRequestContext
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

from providers.json_text import storable, well_formed
from providers.protocol import ToolSpec
from recorder.agents.call_queue import TurnOver
from recorder.agents.program.server import SCOPE_KEY
from recorder.limits import TOOL_RESULT_BYTES
from recorder.records.events import Returned


class Tools(Protocol):
    @property
    def tools(self) -> Sequence[ToolSpec]: ...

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
