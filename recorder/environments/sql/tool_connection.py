"""The tools' connection to one copy: a transaction for each call, until it is revoked."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from sqlalchemy import Connection, event
from sqlalchemy.engine import ExceptionContext

from recorder.databases.copies import Copies, cause_of, driver_error
from recorder.environments.protocol import OutcomeUnknown, ToolResult
from recorder.environments.python.functions import failure_of
from recorder.errors import TrialFault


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
