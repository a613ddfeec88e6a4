"""Commits to SQLite without leaving the event loop.

Every call to a tool that writes waits for a commit, and a commit is quicker than waking a thread. This
never waits for a lock or a sync: whatever would is left to the writer's thread.
"""

from collections.abc import Callable
from contextlib import ExitStack, suppress

from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError

from recorder.errors import StoreFailure
from recorder.store.database import Store

# Only the thread's connection folds the log into the database, so it must get a turn now and then.
_IN_A_ROW = 100


class QuickWriter:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._cleanup = ExitStack()
        self._connection: Connection | None = None
        self._commits = 0

    def attempt(self, write: Callable[[Connection], None]) -> bool:
        """False if nothing was written. `write` must start with a statement that writes."""
        self._commits += 1
        if self._commits % _IN_A_ROW == 0:
            return False
        try:
            connection = self._connection or self._connect()
            try:
                write(connection)
                connection.commit()
            except BaseException:
                connection.rollback()
                raise
        except (DBAPIError, StoreFailure):
            return False
        return True

    def close(self) -> None:
        with suppress(StoreFailure):
            self._cleanup.close()

    def _connect(self) -> Connection:
        connection = self._cleanup.enter_context(self._store.connected("written"))
        driver = connection.connection.driver_connection
        connection.detach()  # its settings must not reach the pool
        connection.exec_driver_sql("PRAGMA busy_timeout=0")
        connection.exec_driver_sql("PRAGMA wal_autocheckpoint=0")
        assert driver is not None
        driver.isolation_level = "IMMEDIATE"
        self._connection = connection
        return connection
