"""One MCP session. It uses the SDK's `ClientSession`, since its `Client` may send a call again."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, TypeVar

from mcp import ClientSession, types
from mcp.shared.exceptions import ConnectionClosedError, MCPError

from providers.protocol import ToolSpec
from recorder.environments.mcp.transport import Transport
from recorder.environments.processes import despite_cancels
from recorder.environments.protocol import OutcomeUnknown, ToolResult
from recorder.environments.system.driver import Driver
from recorder.environments.system.http_client import too_large
from recorder.environments.system.sources.server import Blocks
from recorder.errors import TrialFault, describe
from recorder.limits import TOOL_RESULT_BYTES
from recorder.state.codec import Json, check, parse, to_text
from recorder.suite.errors import did_you_mean

T = TypeVar("T")
_CLOSE_SECONDS = 5
_MOST_TOOL_PAGES = 1000

# Without a handler the SDK prints tracebacks that quote raw messages, secrets included.
for _logger in ("mcp", "client"):
    logging.getLogger(_logger).addHandler(logging.NullHandler())


class Connection(Driver):
    _session: ClientSession

    def __init__(self, transport: Transport, timeout: float, for_agent: Callable[[str], bool]) -> None:
        self._transport, self._timeout, self._for_agent = transport, timeout, for_agent
        self.tools = []
        self.listed: list[str] = []
        """The names of all the server's tools, ours included."""
        self.may_change_tools = False
        self._tools_changed = False

    async def begin(self, session: ClientSession) -> None:
        self._session = session
        try:
            await self._request(self._handshake, self._timeout)
        except (MCPError, OutcomeUnknown) as error:
            raise TrialFault(f"{self._transport.name} did not start a session: {error}") from None
        offered = session.server_capabilities and session.server_capabilities.tools
        self.instructions = session.instructions or ""
        self.may_change_tools = bool(offered and offered.list_changed)

    async def on_message(self, message: object) -> None:
        self._tools_changed |= isinstance(message, types.ToolListChangedNotification)

    async def call(self, tool: str, args: dict[str, Json], timeout: float) -> ToolResult:
        try:
            to_text(args).encode()
        except UnicodeEncodeError:
            return ToolResult(error=f"Invalid arguments for {tool}. They hold half of a surrogate pair.")
        try:
            result = await self._request(lambda: self._session.call_tool(tool, args), timeout)
        except MCPError as refusal:
            return ToolResult(error=str(refusal) or f"MCP error {refusal.code}")
        # The notice may come after the result, or on a stream that this protocol version does not open.
        self._tools_changed |= self.may_change_tools
        text = text_of(result)
        if len(text) > TOOL_RESULT_BYTES:
            raise TrialFault(f"{tool}: {too_large(TOOL_RESULT_BYTES)}")
        return ToolResult(error=text or "The tool failed.") if result.is_error else ToolResult(text)

    async def ask(self, tool: str, args: dict[str, Json], as_text: bool) -> Json:
        hint = "" if tool in self.listed else did_you_mean(tool, self.listed)
        try:
            result = await self._request(lambda: self._session.call_tool(tool, args), self._timeout)
        except (MCPError, OutcomeUnknown) as error:
            raise TrialFault(f"the tool {tool} failed: {error}{hint}") from None
        if result.is_error:
            raise TrialFault(f"the tool {tool} failed: {text_of(result)}{hint}")
        try:
            return text_of(result) if as_text else data_of(result)
        except ValueError as error:
            cause = f"the tool {tool} did not give JSON ({error}; `as: text` keeps text)"
            raise TrialFault(f"{cause}: {text_of(result)}") from None

    async def check(self) -> None:
        await self._transport.explain(None)
        if self._tools_changed:
            self._tools_changed = False
            try:
                await self._request(self._list_tools, self._timeout)
            except (MCPError, OutcomeUnknown) as error:
                raise TrialFault(f"{self._transport.name} did not list its tools again: {error}") from None

    async def _handshake(self) -> None:
        # The handshake goes first: an older server may hang or exit on a request that it does not know.
        try:
            await self._session.initialize()
        except ConnectionClosedError:
            raise
        except MCPError:
            await self._session.discover()
        await self._list_tools()

    async def _list_tools(self) -> None:
        tools: dict[str, ToolSpec] = {}
        page = await self._session.list_tools()
        for _ in range(_MOST_TOOL_PAGES):
            tools |= {t.name: ToolSpec(t.name, t.description or "", t.input_schema) for t in page.tools}
            if not page.next_cursor:
                self.listed = list(tools)
                self.tools = [tool for name, tool in tools.items() if self._for_agent(name)]
                return
            page = await self._session.list_tools(
                params=types.PaginatedRequestParams(cursor=page.next_cursor)
            )
        raise ValueError(f"its tools take more than the limit of {_MOST_TOOL_PAGES} pages")

    async def _request(self, send: Callable[[], Awaitable[T]], timeout: float) -> T:
        """An `MCPError` that comes out of here is the server's own refusal."""
        self._transport.begin_request()
        try:
            async with asyncio.timeout(timeout):
                return await send()
        except Exception as error:
            await self._transport.explain(error)
            if isinstance(error, TimeoutError):
                raise OutcomeUnknown(f"no reply within {timeout:g} s") from None
            if isinstance(error, MCPError) and error.code not in (types.PARSE_ERROR, types.INVALID_REQUEST):
                raise
            raise TrialFault(
                f"{self._transport.name} gave an answer that cannot be used: {describe(error)}"
            ) from None


@contextlib.asynccontextmanager
async def connected(
    transport: Transport, timeout: float, for_agent: Callable[[str], bool]
) -> AsyncIterator[Connection]:
    """The SDK's cancel scopes must close in the reverse of their order, so each gets a task of its own."""
    opened: asyncio.Future[ClientSession] = asyncio.get_running_loop().create_future()
    connection, leave = Connection(transport, timeout, for_agent), asyncio.Event()

    async def hold() -> None:
        async with (
            transport.streams() as streams,
            ClientSession(
                *streams, message_handler=connection.on_message, validate_tool_results=False
            ) as session,
        ):
            opened.set_result(session)
            await leave.wait()

    async def close() -> None:
        leave.set()
        await asyncio.wait([holder], timeout=_CLOSE_SECONDS)
        if holder.cancel():
            await asyncio.wait([holder], timeout=_CLOSE_SECONDS)

    holder = asyncio.create_task(hold())
    holder.add_done_callback(lambda done: done.cancelled() or done.exception())
    try:
        either: list[asyncio.Future[Any]] = [opened, holder]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if not opened.done():
            raise TrialFault(describe(holder.exception() or ConnectionError()))
        await connection.begin(opened.result())
        yield connection
    finally:
        await despite_cancels(close())


def text_of(result: types.CallToolResult) -> str:
    if not result.content and result.structured_content is not None:
        return to_text(result.structured_content)
    return "\n".join(map(_block_text, result.content))


def data_of(result: types.CallToolResult) -> Json:
    """Raises ValueError if it holds no JSON."""
    structured = result.structured_content
    if structured is None:
        return Blocks(parse(_block_text(block)) for block in result.content)
    check(structured)
    if not _is_wrapped(result):
        return structured
    value = structured["result"]
    return parse(value) if isinstance(value, str) else value


def _is_wrapped(result: types.CallToolResult) -> bool:
    """The Python SDK puts what is not an object under `result`, though not in the text beside it."""
    structured = result.structured_content
    if not isinstance(structured, dict) or list(structured) != ["result"]:
        return False
    if not result.content:
        return structured["result"] in ([], None)
    try:
        return bool(parse(text_of(result)) != structured)
    except ValueError:
        return True


def _block_text(block: types.ContentBlock) -> str:
    if isinstance(block, types.TextContent):
        return block.text
    if isinstance(block, types.EmbeddedResource):
        resource = block.resource
        return resource.text if isinstance(resource, types.TextResourceContents) else f"[{resource.uri}]"
    if isinstance(block, types.ResourceLink):
        return f"[{block.name}: {block.uri}]"
    return f"[{block.mime_type}, not shown]"
