"""One trial on its own copy. The state is read through a second connection, so it is what was committed."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial

from sqlalchemy import Connection

from recorder.environments.protocol import OutcomeUnknown, Session, ToolResult
from recorder.environments.python.functions import FunctionTool, result_of
from recorder.environments.sql.blocking import CLEAN_UP_SECONDS, READ_SECONDS, explained, wait_for, wait_on
from recorder.environments.sql.copies import Copies
from recorder.environments.sql.state import Reader
from recorder.environments.sql.tool_connection import ToolConnection
from recorder.environments.sql.values import plain
from recorder.environments.threads import ToolLoop, ToolThread
from recorder.errors import TrialFault
from recorder.inputs.secrets import Redactor
from recorder.limits import MIB, STATE_BYTES
from recorder.state.codec import Json, dumps

_UNWIND_SECONDS = 1.0


class SqlSession(Session):
    def __init__(
        self,
        copies: Copies,
        name: str,
        functions: Mapping[str, FunctionTool],
        reader: Reader,
        redact: Redactor,
    ) -> None:
        self.tools = [function.spec for function in functions.values()]
        self._copies, self._name, self._functions, self._reader = copies, name, functions, reader
        self._redact = redact
        self._tools_db = ToolConnection(copies, name)
        self._closed = False
        self._reading_db: Connection | None = None
        self._raw: Json = None
        self._state: Json = None
        self._tool_thread, self._own_thread = ToolThread(), ToolThread()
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

        with explained(self._redact):
            try:
                result = await self._tool_thread.run(partial(self._tools_db.transact, work), timeout)
            except OutcomeUnknown as silence:
                raise OutcomeUnknown(str(silence), still_running=not await self._cut_off()) from None
        return ToolResult(self._redact(result.value), self._redact(result.error))

    async def observe(self) -> Json:
        with explained(self._redact):
            return await wait_on(self._own_thread, self._read, READ_SECONDS)

    async def close(self) -> None:
        """Remove the copy. What cannot be removed now is tried again when the run ends."""
        self._closed = self._tools_db.revoked = True
        idle = not self._tool_thread.stuck, not self._own_thread.stuck
        for worker in (self._tool_thread, self._own_thread, self._loop):
            worker.close()
        with suppress(Exception):
            await wait_for(partial(self._remove, *idle), CLEAN_UP_SECONDS)

    async def _cut_off(self) -> bool:
        """Take the database from the call that is running. True if the call then ends."""
        revoked, self._tools_db = self._tools_db, ToolConnection(self._copies, self._name)
        revoked.revoked = True
        await wait_on(self._own_thread, revoked.interrupt, CLEAN_UP_SECONDS)
        with suppress(OutcomeUnknown):
            await self._tool_thread.run(revoked.close, _UNWIND_SECONDS)
        return not self._tool_thread.stuck

    def _read(self) -> Json:
        if self._reading_db is None:
            self._reading_db = self._copies.engine(self._name, lambda: self._closed).connect()
        with self._reading_db.begin():
            raw = self._reader.read(self._reading_db)
        if raw is not self._raw:
            if len(dumps(raw)) > STATE_BYTES:
                raise TrialFault(
                    f"the state is over the limit of {STATE_BYTES // MIB} MiB; name fewer `tables`"
                )
            self._raw, self._state = raw, self._redact(raw)
        return self._state

    def _remove(self, tools_idle: bool, reader_idle: bool) -> None:
        # A connection that another thread may still be using is left to the garbage collector.
        try:
            if tools_idle:
                self._tools_db.close()
            if reader_idle and self._reading_db:
                self._reading_db.close()
        finally:
            self._copies.remove(self._name)
