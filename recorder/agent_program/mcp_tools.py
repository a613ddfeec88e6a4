"""A trial's tools over MCP. One server answers for all trials, each request for the turn in its scope."""

import json
from collections.abc import Sequence
from typing import Any, Protocol

import mcp_types as types
from mcp.server import Server, ServerRequestContext
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

from providers.json_text import storable, well_formed
from providers.protocol import ToolSpec
from recorder.events import Returned
from recorder.limits import TOOL_RESULT_BYTES
from recorder.running.desk import TurnOver

SCOPE_KEY = "trialscope.tools"


class Tools(Protocol):
    tools: Sequence[ToolSpec]

    async def call(self, tool: str, arguments: str) -> Returned: ...


def mcp_manager() -> StreamableHTTPSessionManager:
    """Stateless, so that a client has no stream to resume and no call is sent twice."""
    server: Server[Any] = Server("trialscope", on_list_tools=_list_tools, on_call_tool=_call_tool)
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
