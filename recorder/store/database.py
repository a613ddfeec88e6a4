"""Opens a store and hands out its transactions."""

import copy
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from sqlalchemy import URL, Connection, Engine, Table, create_engine, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError

from recorder.errors import NoStore, StoreError, StoreFailure
from recorder.store import schema
from recorder.store.blobs import BlobCache
from recorder.store.location import SQLITE_MARK, store_location

LOCK_WAIT_SECONDS = 30.0
_SQLITE_MAGIC = b"SQLite format 3\x00"


class Store:
    """Safe to share between threads. Nothing is created unless `create` is set."""

    def __init__(self, location: str | Path | None = None, *, create: bool = False) -> None:
        url = _url_of(store_location(location))
        self.file = Path(url.database or "") if url.get_backend_name() == "sqlite" else None
        self.location = str(self.file or url.render_as_string(hide_password=False))
        """Opens the same store from any folder. It may hold a password, so show `name` instead."""
        self.name = _shown(self.file) if self.file else url.set(query={}).render_as_string()
        self.blobs = BlobCache()
        self._guard: Callable[[Connection], None] | None = None
        self._engine = self._sqlite(self.file, create) if self.file else self._postgres(url)
        try:
            self._prepare(create)
        except BaseException as error:
            self.close()
            raise StoreError(str(error)) if isinstance(error, StoreFailure) else error from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._engine.dispose()

    def guarded(self, guard: Callable[[Connection], None]) -> Self:
        """The same store, where `guard` comes first in each write, and may raise."""
        view = copy.copy(self)
        view._guard = guard
        return view

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """One consistent view. Keep it short: an open reader stops SQLite from trimming its log."""
        with self.connected("read") as connection:
            snapshot = "BEGIN" if self.file else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"
            connection.exec_driver_sql(snapshot)
            yield connection

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """All or nothing."""
        with self.connected("written") as connection:
            if self.file:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            if self._guard:
                if not self.file:  # a recorder that freezes in mid-write must not keep its locks
                    connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '20s'")
                self._guard(connection)
            yield connection
            connection.commit()

    @contextmanager
    def connected(self, verb: str) -> Iterator[Connection]:
        try:
            with self._engine.connect() as connection:
                yield connection
        except DBAPIError as error:
            cause = " ".join(str(error.orig).split())
            raise StoreFailure(f"{self.name}: the store cannot be {verb}: {cause}") from error

    def insert_new(self, connection: Connection, table: Table, rows: Sequence[dict[str, Any]]) -> None:
        """Insert the rows whose keys are not there yet."""
        if self.file:
            statement: Any = table.insert().prefix_with("OR IGNORE")
        else:
            from sqlalchemy.dialects.postgresql import insert

            statement = insert(table).on_conflict_do_nothing()
        if rows:
            connection.execute(statement, rows)

    def _prepare(self, create: bool) -> None:
        with self.reading() as connection:
            found = schema.version_of(connection, self.name)
        if found is None and not create:
            raise NoStore(self.name)
        if found is None and self.file:
            self._start_logging()
        if found != schema.VERSION:
            with self.writing() as connection:
                schema.bring_up_to_date(connection, self.name)

    def _start_logging(self) -> None:
        # SQLite does not wait for its lock here, and two first runs may start together.
        deadline = time.monotonic() + LOCK_WAIT_SECONDS
        while True:
            try:
                with self.connected("created") as connection:
                    connection.exec_driver_sql("PRAGMA auto_vacuum=INCREMENTAL")  # only before the log
                    connection.exec_driver_sql(f"PRAGMA application_id={int.from_bytes(SQLITE_MARK)}")
                    connection.exec_driver_sql("PRAGMA journal_mode=WAL")
                return
            except StoreFailure as error:
                if "locked" not in str(error) or time.monotonic() > deadline:
                    raise
                time.sleep(0.02)

    def _sqlite(self, file: Path, create: bool) -> Engine:
        try:
            if create:
                file.parent.mkdir(parents=True, exist_ok=True)
            # SQLite takes a file of one byte for an empty database. Larger files are left to it, since
            # closing a file here would drop the locks that this process holds on it.
            if file.is_dir() or 0 < file.stat().st_size < len(_SQLITE_MAGIC):
                raise StoreError(f"{self.name}: this is not a trialscope store")
        except FileNotFoundError:
            if not create:
                raise NoStore(self.name) from None
        except OSError as error:
            raise StoreError(f"{self.name}: the store cannot be opened: {error.strerror}") from None

        def connect() -> sqlite3.Connection:
            connection = sqlite3.connect(
                file, timeout=LOCK_WAIT_SECONDS, isolation_level=None, check_same_thread=False
            )
            try:
                connection.execute("PRAGMA synchronous=NORMAL")
            except sqlite3.DatabaseError as error:
                connection.close()
                if error.sqlite_errorname == "SQLITE_NOTADB":
                    raise StoreError(f"{self.name}: this is not a trialscope store") from None
                raise
            connection.execute("PRAGMA journal_size_limit=16777216")
            return connection

        return create_engine(URL.create("sqlite", database=str(file)), creator=connect, max_overflow=-1)

    def _postgres(self, url: URL) -> Engine:
        try:
            return create_engine(url, pool_pre_ping=True, connect_args={"connect_timeout": 10})
        except ImportError:
            raise StoreError("a PostgreSQL store needs: pip install 'trialscope[postgres]'") from None


def _url_of(location: str) -> URL:
    if "://" not in location:
        return URL.create("sqlite", database=str(Path(location).expanduser().absolute()))
    try:
        url = make_url(location)
    except (ArgumentError, ValueError):
        raise StoreError("the store's URL cannot be read; write postgresql://USER@HOST/DATABASE") from None
    backend = url.drivername.partition("+")[0].lower()
    if backend == "sqlite" and url.database and url.database != ":memory:":
        return _url_of(url.database)
    if backend in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    raise StoreError(f"a store is a file or a postgresql:// URL, not {backend}://")


def _shown(file: Path) -> str:
    return str(file.relative_to(Path.cwd()) if file.is_relative_to(Path.cwd()) else file)
