"""Copies of a SQLite database at one moment, taken with no lock that its application could meet.

The file is copied together with its journal or write-ahead log. SQLite then recovers our copy as it would
after a crash, which keeps what was committed and drops the rest.
"""

import os
import sqlite3
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Self

from recorder.databases.sqlite.catalog import SqliteCatalog, connect_to_read
from recorder.databases.sqlite.file import CHUNK_BYTES, DatabaseFile

_JOURNALS = ("-journal", "-wal")
_JOURNAL_HEADER = 32
"""So many bytes hold a random number, which changes whenever a journal or log starts again."""
_WAIT_SECONDS = 5.0
_RETRY_SECONDS = 0.005
_COARSEST_CLOCK_NS = 2 * 10**9


class LiveFiles:
    """The files of a database that is in use.

    Closing a file drops every lock that this process has on it, those of the suite's Python tools too. So
    each file stays open until it is replaced or the trial ends. An open file holds no lock.
    """

    def __init__(self, path: str) -> None:
        self.path = path
        self._open: dict[str, int] = {}

    def descriptor(self, suffix: str = "") -> int | None:
        """The descriptor of the file that now has this name, or None if there is no such file."""
        try:
            known = self._open.get(suffix)
            if known is None or not os.path.samestat(os.fstat(known), os.stat(self.path + suffix)):
                self._open[suffix] = os.open(self.path + suffix, os.O_RDONLY)
                if known is not None:
                    os.close(known)
        except FileNotFoundError:
            return None
        return self._open[suffix]

    def read(self, suffix: str, size: int, at: int = 0) -> bytes:
        return b"" if (file := self.descriptor(suffix)) is None else os.pread(file, size, at)

    def settled_stamp(self) -> object:
        """A value that any later write changes. None after a recent write, as the clock may not tick."""
        began, files = time.time_ns(), map(self.descriptor, ("", *_JOURNALS))
        stats = [os.fstat(file) for file in files if file is not None]
        if any(began - stat.st_ctime_ns < _COARSEST_CLOCK_NS for stat in stats):
            return None
        return [(stat.st_ino, stat.st_size, stat.st_ctime_ns) for stat in stats]

    def journal_headers(self) -> list[bytes]:
        return [self.read(suffix, _JOURNAL_HEADER) for suffix in _JOURNALS]

    def close(self) -> None:
        while self._open:
            os.close(self._open.popitem()[1])


class FileSnapshot:
    """A database file that nothing writes any more. It can still be read after it is deleted."""

    def __init__(self, file: str) -> None:
        self.catalog, self.pages = SqliteCatalog(connect_to_read(file, "immutable=1")), DatabaseFile(file)
        try:
            self.catalog.query("PRAGMA schema_version")
        except sqlite3.Error:
            self.close()
            raise

    @classmethod
    def of(cls, live: LiveFiles, folder: Path | None) -> Self:
        """What is committed now. A file that has been deleted is a database with no tables."""
        deadline = time.monotonic() + _WAIT_SECONDS
        while time.monotonic() < deadline:
            # A file that is damaged may be one that the application is still copying into place.
            with _new_file(folder) as file, suppress(sqlite3.DatabaseError):
                if _copy_committed(live, file):
                    return cls(file)
            time.sleep(_RETRY_SECONDS)
        # It is written without a pause, so we wait our turn as any other reader would.
        with _new_file(folder) as file:
            with closing(sqlite3.connect(file)) as copy:
                back_up(f"{Path(live.path).as_uri()}?mode=ro", copy)
            return cls(file)

    @classmethod
    def of_file(cls, live: LiveFiles, folder: Path | None) -> Self:
        """The file without its log, while a lock of ours keeps it from being written."""
        with _new_file(folder) as file:
            _copy(live.descriptor(), file)
            return cls(file)

    def with_pages(self, pages: Mapping[int, bytes], folder: Path | None) -> "FileSnapshot":
        """A new snapshot, in which these pages are written over this one's."""
        with _new_file(folder) as file:
            _copy(self.pages.descriptor, file)
            with open(file, "r+b") as stream:
                for number, page in pages.items():
                    os.pwrite(stream.fileno(), page, (number - 1) * len(page))
                if 1 in pages:  # its header counts the pages
                    stream.truncate(int.from_bytes(pages[1][28:32]) * len(pages[1]))
            return FileSnapshot(file)

    def is_same_as(self, live: LiveFiles) -> bool:
        file = live.descriptor()
        return file is not None and not any(live.journal_headers()) and _are_same(file, self.pages.descriptor)

    def close(self) -> None:
        self.catalog.driver.close()
        self.pages.close()


def back_up(uri: str, copy: sqlite3.Connection) -> None:
    with closing(sqlite3.connect(uri, uri=True, isolation_level=None)) as original:
        # Take the read lock first, since `backup` would wait for it without end.
        original.execute("BEGIN")
        original.execute("PRAGMA schema_version").fetchall()
        original.backup(copy)


@contextmanager
def _new_file(folder: Path | None) -> Iterator[str]:
    descriptor, file = tempfile.mkstemp(prefix="trialscope-snapshot-", dir=folder)
    os.close(descriptor)
    try:
        yield file
    finally:
        for suffix in ("", *_JOURNALS):
            Path(file + suffix).unlink(missing_ok=True)


def _copy_committed(live: LiveFiles, file: str) -> bool:
    """False if a writer got in the way, so that the copy may mix two moments."""
    headers, database = live.journal_headers(), live.descriptor()
    _copy(database, file)
    journals = [live.descriptor(suffix) for suffix in _JOURNALS]
    for suffix, journal in zip(_JOURNALS, journals, strict=True):
        _copy(journal, file + suffix)
    # Whatever a checkpoint wrote into the file meanwhile is in our copy of the log as well.
    if database is not None and not headers[1]:
        with open(file, "rb") as copied:
            if not _are_same(database, copied.fileno()):
                return False
    if live.journal_headers() != headers or live.descriptor() != database:
        return False
    if any(journal is not None for journal in journals) or not os.path.getsize(file):
        with closing(sqlite3.connect(file)) as db:
            db.executescript("PRAGMA locking_mode = EXCLUSIVE; PRAGMA synchronous = OFF")
            if db.execute("PRAGMA page_count").fetchall() == [(0,)]:
                db.execute("VACUUM")  # it gives an empty database its first page
    return True


def _copy(descriptor: int | None, target: str) -> None:
    if descriptor is not None:
        with open(target, "ab") as stream:
            while chunk := os.pread(descriptor, CHUNK_BYTES, stream.tell()):
                stream.write(chunk)


def _are_same(one: int, other: int) -> bool:
    size = max(os.fstat(one).st_size, os.fstat(other).st_size)
    starts = range(0, size, CHUNK_BYTES)
    return all(os.pread(one, CHUNK_BYTES, at) == os.pread(other, CHUNK_BYTES, at) for at in starts)
