"""A write waits for the store's lock, in a way that Ctrl-C can cut short."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from sqlalchemy import Connection
from sqlalchemy.exc import OperationalError

from recorder.store import engines

_SLICE_MILLISECONDS = 100
_GRACE_SECONDS = 0.5
"""Enough for the last writes of a run that only takes turns with other writers."""


class LockWaits:
    def __init__(self) -> None:
        self._giving_up_at = float("inf")
        self._on_a_server: set[Any] = set()

    def stop(self) -> None:
        """Writes that wait now fail in a moment, and later ones hardly wait."""
        if self._giving_up_at == float("inf"):
            self._giving_up_at = time.monotonic() + _GRACE_SECONDS
            timer = threading.Timer(_GRACE_SECONDS, self._cancel_statements)
            timer.daemon = True
            timer.start()

    @contextmanager
    def writing(self, connection: Connection) -> Iterator[None]:
        driver: Any = connection.connection.driver_connection
        if isinstance(driver, sqlite3.Connection):
            self._begin(connection, driver)
        else:
            self._on_a_server.add(driver)
            if time.monotonic() >= self._giving_up_at:
                connection.exec_driver_sql(f"SET LOCAL lock_timeout = {_SLICE_MILLISECONDS}")
        try:
            yield
        finally:
            self._on_a_server.discard(driver)

    def _begin(self, connection: Connection, driver: sqlite3.Connection) -> None:
        """Nothing can interrupt SQLite's own wait, so it is given a slice at a time."""
        deadline = time.monotonic() + engines.LOCK_WAIT_SECONDS
        driver.execute(f"PRAGMA busy_timeout={_SLICE_MILLISECONDS}")
        try:
            while True:
                try:
                    connection.exec_driver_sql("BEGIN IMMEDIATE")
                    return
                except OperationalError as error:
                    if "locked" not in str(error.orig) or time.monotonic() >= min(
                        deadline, self._giving_up_at
                    ):
                        raise
        finally:
            with suppress(sqlite3.ProgrammingError):  # after Ctrl-C, SQLAlchemy has closed it
                driver.execute(f"PRAGMA busy_timeout={round(engines.LOCK_WAIT_SECONDS * 1000)}")

    def _cancel_statements(self) -> None:
        for driver in list(self._on_a_server):
            with suppress(Exception):  # its write has just ended, or the server has gone
                driver.cancel_safe(timeout=1)
