"""One trial's calls to Python tools, on its own copy of the database."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from sqlalchemy import Connection, event
from sqlalchemy.engine import ExceptionContext

from recorder.databases.blocking import CLEAN_UP_SECONDS, explained, wait_for
from recorder.databases.copies import Copies, cause_of, driver_error
from recorder.databases.private import DatabaseCopy
from recorder.databases.values import plain
from recorder.environments.protocol import OutcomeUnknown, ToolResult
from recorder.environments.python.functions import FunctionTool, failure_of, result_of
from recorder.environments.system.driver import Driver
from recorder.errors import TrialFault
from recorder.state.codec import Json
from recorder.threads import ToolLoop, ToolThread

_UNWIND_SECONDS = 1.0


class ToolConnection:
    def __init__(self, copies: Copies, name: str) -> None:
        self.revoked = False
        """Once set, from any thread, nothing more is run or committed through it."""
        self._copies, self._name = copies, name
        self._engine = copies.engine(name, lambda: self.revoked)
        self._db: Connection | None = None
        self._drivers: set[Any] = set()
        self._outage: BaseException | None = None
        # On the engine, so that they also hold for connections that a tool opens itself.
        for moment in ("do_connect", "before_cursor_execute", "commit"):
            event.listen(self._engine, moment, self._refuse_if_revoked)
        event.listen(self._engine, "connect", lambda driver, _: self._drivers.add(driver))
        event.listen(self._engine, "close", lambda driver, _: self._drivers.discard(driver))
        event.listen(self._engine, "handle_error", self._note_outage)

    def transact(self, work: Callable[[Connection], ToolResult]) -> ToolResult:
        """Commit if `work` returns. If it raises, roll back and give the error that the agent should read."""
        self._refuse_if_revoked()
        if self._db is None or self._db.closed:
            self._db = self._engine.connect()
        try:
            result = work(self._db)
            self._db.commit()
        except BaseException as error:
            # A new connection is the one sure rollback: SQLite keeps a transaction whose COMMIT has failed.
            self.close()
            if isinstance(error, TrialFault | OutcomeUnknown):
                raise
            if self._copies.is_outage(error):  # from the driver's own connection, which has no listener
                self._outage = self._outage or error
            result = failure_of(driver_error(error))
        if self._outage:  # even if the tool caught it
            raise TrialFault(f"the database failed: {cause_of(self._outage)}")
        return result

    def interrupt(self) -> None:
        self._copies.interrupt(self._name, list(self._drivers))

    def close(self) -> None:
        if self._db:
            with suppress(Exception):
                self._db.invalidate()
            self._db.close()

    def _refuse_if_revoked(self, *_: object) -> None:
        if self.revoked:
            raise RuntimeError("this call was cut off, and may no longer use the database")

    def _note_outage(self, context: ExceptionContext) -> None:
        if context.is_disconnect or self._copies.is_outage(context.original_exception):
            self._outage = self._outage or context.original_exception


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
