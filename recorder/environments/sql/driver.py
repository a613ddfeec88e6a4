"""One trial's calls to Python tools, on its own copy of the database."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial

from sqlalchemy import Connection

from recorder.databases.blocking import CLEAN_UP_SECONDS, explained, wait_for
from recorder.databases.copies import Copies
from recorder.databases.private import DatabaseCopy
from recorder.databases.values import plain
from recorder.environments.protocol import OutcomeUnknown, ToolResult
from recorder.environments.python.functions import FunctionTool, result_of
from recorder.environments.sql.tool_connection import ToolConnection
from recorder.environments.system.driver import Driver
from recorder.state.codec import Json
from recorder.threads import ToolLoop, ToolThread

_UNWIND_SECONDS = 1.0


class SqlDriver(Driver):
    def __init__(self, copies: Copies, copy: DatabaseCopy, functions: Mapping[str, FunctionTool]) -> None:
        self.tools = [function.spec for function in functions.values()]
        self._copies, self._copy, self._functions = copies, copy, functions
        self._tools_db = ToolConnection(copies, copy.name)
        self._tool_thread = ToolThread()
        # The trial's own, since an async tool blocks its loop whenever it uses `db`.
        self._loop = ToolLoop()

    async def call(self, tool: str, args: dict[str, Json], timeout: float) -> ToolResult:
        function = self._functions[tool]
        arguments = function.bind(args)
        if isinstance(arguments, ToolResult):
            return arguments

        def work(db: Connection) -> ToolResult:
            call = partial(function.function, db, **arguments)
            return result_of(tool, plain(self._loop.wait_for(call, timeout) if function.is_async else call()))

        with explained():
            try:
                return await self._tool_thread.run(partial(self._tools_db.transact, work), timeout)
            except OutcomeUnknown as silence:
                raise OutcomeUnknown(str(silence), still_running=not await self._cut_off()) from None

    async def aclose(self) -> None:
        self._tools_db.revoked = True
        # A connection that a hung tool may still be using is left to the garbage collector.
        if self._tool_thread.stuck:
            self._copy.reusable = False
        else:
            with suppress(Exception):
                await self._tool_thread.run(self._tools_db.close, CLEAN_UP_SECONDS)
        self._tool_thread.close()
        self._loop.close()

    async def _cut_off(self) -> bool:
        """Take the database from the call that is running. True if the call then ends."""
        revoked, self._tools_db = self._tools_db, ToolConnection(self._copies, self._copy.name)
        revoked.revoked = True
        await wait_for(revoked.interrupt, CLEAN_UP_SECONDS)
        with suppress(OutcomeUnknown):
            await self._tool_thread.run(revoked.close, _UNWIND_SECONDS)
        return not self._tool_thread.stuck
