"""Copies of a SQLite file, in a temporary folder that is locked while its owner lives."""

import os
import re
import shutil
import sqlite3
import tempfile
from array import array
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Engine, NullPool, create_engine, event

from recorder.databases.copies import Copies, Room
from recorder.databases.scripts import Script, sqlite_statements
from recorder.databases.sqlite.capture import LogCapture, SqliteCapture, is_too_large_to_compare, parents_in
from recorder.databases.sqlite.catalog import SqliteCatalog, connect_to_read
from recorder.databases.sqlite.log import is_in_wal_mode, put_in_wal_mode
from recorder.databases.sqlite.snapshots import FileSnapshot, LiveFiles, back_up
from recorder.errors import BadInput

_PREFIX = "trialscope-copies-"
_UNSAFE_IN_URL = re.compile(r"[^\w.-]", re.ASCII)
_SNAPSHOTS_AT_ONCE = 3
_STEPS_BETWEEN_CHECKS = 100_000
_ESCAPE = re.compile(r"\\(?:\\|u?([0-9a-fA-F]{4})|\+([0-9a-fA-F]{6})|U([0-9a-fA-F]{8}))")
_OUTAGES = (
    "SQLITE_IOERR",
    "SQLITE_FULL",
    "SQLITE_CORRUPT",
    "SQLITE_NOTADB",
    "SQLITE_CANTOPEN",
    "SQLITE_NOMEM",
)


class SqliteCopies(Copies):
    def __init__(self, original: URL, owner: str | None = None) -> None:
        super().__init__(original, owner)
        self._folder = Path(tempfile.gettempdir(), _PREFIX + self.owner)
        self._enforces_keys = original.query.get("foreign_keys") != "off"
        self._parents: dict[str, array[int]] = {}
        self._lock: sqlite3.Connection | None = None

    def claim(self) -> None:
        if self._lock is None:
            self._folder.mkdir(mode=0o700)
            # SQLite's own lock works on every platform, and ends with the process.
            self._lock = sqlite3.connect(self._folder / "lock", check_same_thread=False)
            self._lock.executescript("PRAGMA locking_mode = EXCLUSIVE; PRAGMA user_version = 1")
        for folder in self._folder.parent.glob(_PREFIX + "?" * len(self.owner)):
            if _is_orphan(folder):
                shutil.rmtree(folder, ignore_errors=True)

    def copy_original(self) -> str:
        name = self._new_name()
        with closing(_connect(name)) as copy:
            if self.original.database:
                _back_up(Path(self.original.database), copy)
        return name

    def copy(self, template: str) -> str:
        return shutil.copyfile(template, self._new_name())

    def original_stamp(self) -> object:
        stamp = []
        for suffix in ("", "-wal") if self.original.database else ():
            with suppress(FileNotFoundError):
                # A reader makes an empty log, which is no change.
                if (stat := os.stat(f"{self.original.database}{suffix}")).st_size:
                    stamp.append((stat.st_ino, stat.st_size, stat.st_mtime_ns))
        return stamp

    def url(self, name: str) -> str:
        return f"sqlite:///{name}"

    def make_template(self, name: str) -> None:
        with closing(_connect(name)) as driver:
            driver.executescript("PRAGMA wal_checkpoint(TRUNCATE)")

    @contextmanager
    def reading(self, template: str) -> Iterator[SqliteCatalog]:
        with closing(connect_to_read(template, "immutable=1")) as driver:
            yield SqliteCatalog(driver)

    def follow(self, name: str, template: str) -> SqliteCapture:
        start = FileSnapshot(template)
        if template not in self._parents:
            self._parents[template] = parents_in(start)
        if not is_too_large_to_compare(os.path.getsize(name)):
            return SqliteCapture(LiveFiles(name), start, self._parents[template], self._folder)
        put_in_wal_mode(name)
        return LogCapture(name, start, self._parents[template], self._folder)

    def room(self) -> Room:
        files = (Path(f"{self.original.database}{end}") for end in ("", "-wal"))
        size = sum(file.stat().st_size for file in files if self.original.database and file.is_file())
        per_trial = 1 if is_too_large_to_compare(size) else 1 + _SNAPSHOTS_AT_ONCE
        return Room(str(self._folder.parent), shutil.disk_usage(self._folder.parent).free, size, per_trial)

    def run(self, name: str, script: Script) -> None:
        with closing(_connect(name)) as driver:
            offset = 0
            if sqlite3.sqlite_version_info < (3, 50):
                driver.create_function("unistr", 1, _unistr, deterministic=True)
            try:
                # A dump fills an empty database table by table, whatever refers to what.
                if self._enforces_keys and driver.execute("SELECT 1 FROM sqlite_master").fetchall():
                    driver.execute("PRAGMA foreign_keys = ON")
                for statement in sqlite_statements(script.text):
                    offset = statement.offset
                    driver.execute(statement.sql).fetchall()
                driver.commit()
            except (sqlite3.Error, ValueError) as error:
                if self.is_outage(error):
                    raise
                raise script.mistake(str(error), offset) from None

    def engine(self, name: str, revoked: Callable[[], bool]) -> Engine:
        def connect() -> sqlite3.Connection:
            driver = _connect(f"{Path(name).as_uri()}?mode=rw")
            driver.execute(f"PRAGMA foreign_keys = {self._enforces_keys}")
            driver.set_progress_handler(revoked, _STEPS_BETWEEN_CHECKS)
            # A tool may run SQL that the agent wrote, and ATTACH would reach the original.
            driver.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
            return driver

        engine = create_engine(URL.create("sqlite", database=name), creator=connect, poolclass=NullPool)
        # The driver's own transactions leave out DDL and savepoints.
        event.listen(engine, "begin", lambda db: db.exec_driver_sql("BEGIN"))
        return engine

    def interrupt(self, name: str, drivers: Sequence[Any]) -> None:
        """Their progress handlers do it."""

    def is_outage(self, error: BaseException) -> bool:
        return str(getattr(error, "sqlite_errorname", "")).startswith(_OUTAGES)

    def remove(self, name: str) -> None:
        shutil.rmtree(Path(name).parent, ignore_errors=True)

    def remove_all(self) -> None:
        if self._lock:
            self._lock.close()
            self._lock = None
        shutil.rmtree(self._folder, ignore_errors=True)

    def _new_name(self) -> str:
        """Each copy has a folder of its own, since an application may keep further files beside it."""
        folder = self._folder / str(next(self._numbers))
        folder.mkdir()
        return str(folder / _UNSAFE_IN_URL.sub("_", Path(self.original.database or "database.db").name))


def _connect(name: str) -> sqlite3.Connection:
    driver = sqlite3.connect(name, uri=True, isolation_level=None, check_same_thread=False)
    driver.execute("PRAGMA synchronous = OFF")
    return driver


def _unistr(text: str | None) -> str | None:
    """Newer versions of SQLite have this function, and their `.dump` writes control characters with it."""
    return text and _ESCAPE.sub(lambda m: chr(int(m[m.lastindex], 16)) if m.lastindex else "\\", text)


def _back_up(file: Path, copy: sqlite3.Connection) -> None:
    if not file.is_file():
        raise BadInput("there is no such database; to start from an empty one, use `url: sqlite://`", file)
    try:
        changed_at = file.stat().st_mtime_ns
        # Even a read-only connection would leave -wal and -shm files beside an idle database in WAL mode.
        if _is_idle_wal(file):
            back_up(f"{file.as_uri()}?immutable=1", copy)
            if file.stat().st_mtime_ns == changed_at:
                return
        back_up(f"{file.as_uri()}?mode=ro", copy)
    except (sqlite3.Error, OSError) as error:
        raise BadInput(f"cannot be copied: {error}", file) from None


def _is_idle_wal(file: Path) -> bool:
    if Path(f"{file}-wal").exists():
        return False
    with file.open("rb") as stream:
        return is_in_wal_mode(stream.read(100))


def _is_orphan(folder: Path) -> bool:
    lock = folder / "lock"
    with suppress(OSError, sqlite3.Error):
        if lock.stat().st_size:  # while it is empty, its owner has yet to lock it
            with closing(sqlite3.connect(f"{lock.as_uri()}?mode=ro", uri=True, timeout=0)) as probe:
                probe.execute("PRAGMA user_version")
            return True
    return False
