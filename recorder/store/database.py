"""Opens a store, hands out its transactions, and keeps the large values that were read last."""

import copy
import tempfile
import threading
import time
from collections import OrderedDict, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from sqlalchemy import Connection, Table, select
from sqlalchemy.exc import DBAPIError

from recorder.errors import NoStore, StoreError, StoreFailure
from recorder.inputs import secrets
from recorder.inputs.secrets import masked_json
from recorder.state.codec import Json, digest, dumps
from recorder.state.tables import with_pages_changed
from recorder.store import engines, schema
from recorder.store.engines import LockWaits
from recorder.store.location import SQLITE_MARK, store_location
from recorder.store.packing import compress, unpack
from recorder.store.tables import VERSION, blobs

_CACHED_BLOBS = 16


class Store:
    """An open store, which threads may share. Nothing is created unless `create` is set."""

    def __init__(self, location: str | Path | None = None, *, create: bool = False) -> None:
        url = engines.url_of(store_location(location))
        secrets.read_environment()
        secrets.learn_url(url.render_as_string(hide_password=False), "store")
        self.file = Path(url.database or "") if url.get_backend_name() == "sqlite" else None
        self.location = str(self.file or url.render_as_string(hide_password=False))
        """Opens the same store from any folder. It may hold a password, so show `name` instead."""
        self.name = _shown(self.file) if self.file else url.set(query={}).render_as_string()
        self.blobs = BlobCache()
        self._lock_waits = LockWaits()
        self._guard: Callable[[Connection], None] | None = None
        self._scratch: tempfile.TemporaryDirectory[str] | None = None
        self._engine = (
            engines.sqlite_engine(self.file, self.name, create) if self.file else engines.postgres_engine(url)
        )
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
        if self._scratch:
            self._scratch.cleanup()

    def stop_waiting(self) -> None:
        """After Ctrl-C: from now on a write fails rather than wait for a lock that another holds."""
        self._lock_waits.stop()

    @property
    def is_guarded(self) -> bool:
        return self._guard is not None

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
        """A transaction that writes. It commits when the block ends without an error."""
        with self.connected("written") as connection, self._lock_waits.writing(connection):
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
            self._enable_wal()
        if found == VERSION:
            return
        if self.file and engines.is_read_only(self.file):
            self._read_upgraded_copy()
        else:
            with self.writing() as connection:
                schema.bring_up_to_date(connection, self.name)

    def _read_upgraded_copy(self) -> None:
        """The copy refuses writes as the store itself does, or a label would vanish with it."""
        self._scratch = tempfile.TemporaryDirectory(prefix="trialscope-")
        upgraded = Path(self._scratch.name, "store.db")
        with self.connected("read") as connection:
            connection.exec_driver_sql("VACUUM INTO ?", (str(upgraded),))
        self._engine.dispose()
        self._engine = engines.sqlite_engine(upgraded, self.name, create=False)
        with self.writing() as connection:
            schema.bring_up_to_date(connection, self.name)
        self._engine.dispose()
        self._engine = engines.sqlite_engine(upgraded, self.name, create=False, read_only=True)

    def _enable_wal(self) -> None:
        # SQLite does not wait for its lock here, and two first runs may start together.
        deadline = time.monotonic() + engines.LOCK_WAIT_SECONDS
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


def _shown(file: Path) -> str:
    return str(file.relative_to(Path.cwd()) if file.is_relative_to(Path.cwd()) else file)


class BlobCache:
    """A blob is a large value that tasks share, such as an initial state. It is stored under its digest.

    The last few are kept here, so that trials share one copy of a state and it is hashed once.
    """

    def __init__(self) -> None:
        self._values: OrderedDict[str, Json] = OrderedDict()
        self._written: deque[tuple[Json, str]] = deque(maxlen=_CACHED_BLOBS)
        self._lock = threading.Lock()

    def get(self, connection: Connection, key: str) -> Json:
        with self._lock:
            if key not in self._values:
                data = connection.scalar(select(blobs.c.data).where(blobs.c.digest == key))
                if data is None:
                    raise StoreError(f"the store lacks the record {key}")
                self._values[key] = unpack(data)
            return self._keep(key, self._values[key])

    def row_for(self, connection: Connection, value: Json) -> tuple[str, list[dict[str, Json]]]:
        """A value's digest, and the row to insert if it is not stored yet."""
        with self._lock:
            data = None
            known = (*self._written, *((each, key) for key, each in self._values.items()))
            if (key := next((key for each, key in known if each is value), None)) is None:
                key = digest(data := _masked(value))
            # The value moves to the end, or a state that many tasks share would be hashed again.
            others = (pair for pair in self._written if pair[0] is not value)
            self._written = deque([*others, (value, key)], maxlen=_CACHED_BLOBS)
        if connection.scalar(select(blobs.c.digest).where(blobs.c.digest == key)):
            return key, []
        return key, [{"digest": key, "data": compress(data or _masked(value))}]

    def _keep(self, key: str, value: Json) -> Json:
        self._values[key] = value
        self._values.move_to_end(key)
        while len(self._values) > _CACHED_BLOBS:
            self._values.popitem(last=False)
        return value


def _masked(value: Json) -> bytes:
    return masked_json(dumps(with_pages_changed(value, masked_json)))
