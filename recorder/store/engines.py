"""Connections to a SQLite file or a PostgreSQL server, and how a write waits for the store's lock."""

import os
import re
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Boolean, Connection, Engine, LargeBinary, NullPool, create_engine, event, make_url
from sqlalchemy.dialects import sqlite
from sqlalchemy.exc import ArgumentError, OperationalError
from sqlalchemy.sql.dml import UpdateBase

from recorder.errors import NoStore, StoreError
from recorder.state.codec import Json
from recorder.store import schema
from recorder.store.tables import VERSION_TABLE

LOCK_WAIT_SECONDS = 30.0
# A server that was set up with no locale would otherwise hand back bytes for text.
_POSTGRES_OPTIONS = {"connect_timeout": 10, "client_encoding": "utf8"}
_SQLITE_MAGIC = b"SQLite format 3\x00"
_MEANT_AS_URL = re.compile(r"^postgres(ql)?(\+\w+)?:|://|(^|\s)password=", re.IGNORECASE)
_URL_FORM = "the store's URL cannot be read; write postgresql://USER:PASSWORD@HOST/DATABASE, with %40 for @"
_SLICE_MILLISECONDS = 100
_GRACE_SECONDS = 0.5
"""Time enough for the last writes of a run that only takes turns with other writers."""


def url_of(location: str) -> URL:
    """No error quotes the location, since a password may stand anywhere in a mistyped URL."""
    if not _MEANT_AS_URL.search(location):
        return URL.create("sqlite", database=os.path.abspath(os.path.expanduser(location)))
    try:
        url = make_url(location)
    except (ArgumentError, ValueError):
        raise StoreError(_URL_FORM) from None
    backend = url.drivername.partition("+")[0].lower()
    if backend == "sqlite" and url.database and url.database != ":memory:":
        return url_of(url.database)
    if backend not in ("postgres", "postgresql"):
        raise StoreError(f"a store is a file or a postgresql:// URL, not {backend}://")
    if location.count("@") > 1 and "@" not in (url.username or ""):
        raise StoreError(_URL_FORM)
    return url.set(drivername="postgresql+psycopg")


def postgres_engine(url: URL) -> Engine:
    try:
        engine = create_engine(url, pool_pre_ping=True, pool_timeout=None, connect_args=_POSTGRES_OPTIONS)
    except ImportError:
        raise StoreError("a PostgreSQL store needs: pip install 'trialscope[postgres]'") from None

    @event.listens_for(engine, "connect")
    def limit_waiting(connection: Any, _record: object) -> None:
        connection.execute(f"SET lock_timeout = {round(LOCK_WAIT_SECONDS * 1000)}")
        connection.commit()

    return engine


def is_read_only(file: Path) -> bool:
    real = file.resolve()
    return real.exists() and not (os.access(real, os.W_OK) and os.access(real.parent, os.W_OK))


def sqlite_engine(file: Path, name: str, create: bool, *, read_only: bool = False) -> Engine:
    try:
        if create:
            file.parent.mkdir(parents=True, exist_ok=True)
        # SQLite takes a file of one byte for an empty database. Larger files are left to it, since
        # closing a file here would drop the locks that this process holds on it.
        if 0 < file.stat().st_size < len(_SQLITE_MAGIC) or not file.is_file():
            raise schema.not_a_store(name)
    except FileNotFoundError:
        if not create:
            raise NoStore(name) from None
    except OSError as error:
        raise StoreError(f"{name}: the store cannot be opened: {error.strerror}") from None
    real = file.resolve()
    log = real.with_name(real.name + "-wal")
    read_only = read_only or is_read_only(real)
    if log.exists():
        _check_read_only(real, name)

    def connect() -> sqlite3.Connection:
        # A reader needs to create the log's index, unless it is told that the file will not change.
        mode = "mode=rwc" if not read_only else "mode=ro" if log.exists() else "mode=ro&immutable=1"
        connection = _connect(real, mode)
        try:
            connection.execute("PRAGMA synchronous=NORMAL")
        except sqlite3.DatabaseError as error:
            connection.close()
            if error.sqlite_errorname == "SQLITE_NOTADB":
                raise schema.not_a_store(name) from None
            raise
        connection.execute("PRAGMA journal_size_limit=16777216")
        return connection

    pooling: dict[str, Any] = {"poolclass": NullPool} if read_only else {"max_overflow": -1}
    return create_engine(URL.create("sqlite", database=str(file)), creator=connect, **pooling)


def _connect(file: Path, mode: str) -> sqlite3.Connection:
    return sqlite3.connect(
        f"{file.as_uri()}?{mode}", LOCK_WAIT_SECONDS, isolation_level=None, check_same_thread=False, uri=True
    )


def _check_read_only(file: Path, name: str) -> None:
    """Closing a connection that can write would fold a crashed program's log into its database."""
    with suppress(sqlite3.Error), closing(_connect(file, "mode=ro")) as connection:
        present = {table for (table,) in connection.execute("SELECT name FROM sqlite_master")}
        if VERSION_TABLE in present:
            for (found,) in connection.execute(f"SELECT version_num FROM {VERSION_TABLE}").fetchall():
                schema.refuse_newer(str(found), name)
        elif present:
            raise schema.not_a_store(name)


class LockWaits:
    """Makes a write wait for the store's lock in a way that Ctrl-C can cut short."""

    def __init__(self) -> None:
        self._giving_up_at = float("inf")
        self._postgres_writers: set[Any] = set()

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
            self._postgres_writers.add(driver)
            if time.monotonic() >= self._giving_up_at:
                connection.exec_driver_sql(f"SET LOCAL lock_timeout = {_SLICE_MILLISECONDS}")
        try:
            yield
        finally:
            self._postgres_writers.discard(driver)

    def _begin(self, connection: Connection, driver: sqlite3.Connection) -> None:
        """Nothing can interrupt SQLite's own wait, so it is given a slice at a time."""
        deadline = time.monotonic() + LOCK_WAIT_SECONDS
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
                driver.execute(f"PRAGMA busy_timeout={round(LOCK_WAIT_SECONDS * 1000)}")

    def _cancel_statements(self) -> None:
        for driver in list(self._postgres_writers):
            with suppress(Exception):  # its write has just ended, or the server has gone
                driver.cancel_safe(timeout=1)


def execute_many(connection: Connection, statement: UpdateBase, rows: Sequence[dict[str, Json]]) -> None:
    """Runs a statement for each row. SQLAlchemy takes longer over a row than SQLite takes to store it."""
    if connection.dialect.name != "sqlite":
        connection.execute(statement, rows)
        return
    sql, converters = _compiled_for_sqlite(statement, tuple(rows[0]))
    for name, convert in converters:
        for row in rows:
            row[name] = convert(row[name])
    connection.exec_driver_sql(sql, rows)


@cache
def _compiled_for_sqlite(
    statement: UpdateBase, names: tuple[str, ...]
) -> tuple[str, list[tuple[str, Callable[[Json], Json]]]]:
    """A statement's SQL, and a converter for each parameter that the driver cannot take as it is."""
    dialect = sqlite.dialect(paramstyle="named")
    compiled = statement.compile(dialect=dialect, column_keys=list(names))
    types = ((name, compiled.binds[name].type.dialect_impl(dialect)) for name in names)
    converted = ((name, each) for name, each in types if not isinstance(each, Boolean | LargeBinary))
    return str(compiled), [
        (name, convert) for name, each in converted if (convert := each.bind_processor(dialect))
    ]
