"""Reads the pages that were written to a large SQLite copy from its write-ahead log.

We keep a read transaction open, so SQLite cannot move the log into the file. The log then holds every page
that any connection has written, and deleting it undoes the trial, sequences and schema included.
"""

import os
import sqlite3
import sys
import threading
from contextlib import closing, suppress
from pathlib import Path
from typing import Self

from recorder.databases.sqlite.catalog import SqliteCatalog, connect_to_read
from recorder.databases.sqlite.file import DatabaseFile
from recorder.databases.sqlite.snapshots import LiveFiles
from recorder.errors import TrialFault
from recorder.limits import MIB

UNWRITTEN = 1_000_000_000 * 10**9
"""A followed file gets this as its time of modification, so that a write shows however coarse the clock."""
MOST_LOG_BYTES = 8 * MIB
_LOG_HEADER, _FRAME_HEADER, _INDEX_HEADER = 32, 24, 48
_WAL_MODE, _MODE_AT = b"\2\2", 18
_TRIES = 1000
_CHECK_SECONDS = 0.02


def put_in_wal_mode(file: str) -> None:
    """Switch a file that nothing has open, as SQLite's own pragma would."""
    with open(file, "r+b") as stream:
        os.pwrite(stream.fileno(), _WAL_MODE, _MODE_AT)


def is_in_wal_mode(header: bytes) -> bool:
    return header[_MODE_AT : _MODE_AT + 2] == _WAL_MODE


class LogReader:
    """Follows the log until it has grown too long. It then lets go, so that SQLite can empty it."""

    def __init__(self, live: LiveFiles, in_use: "threading.RLock") -> None:
        """`in_use` is held by whoever calls a method or reads through `old` or `now`."""
        self._live, self._in_use = live, in_use
        self._anchor, self.old, self.now = (SqliteCatalog(connect_to_read(live.path)) for _ in range(3))
        self.pages: dict[int, bytes] = {}
        """The pages that had been written when `old` began."""
        self.new_pages: dict[int, bytes] = {}
        """The pages written between `old` and `now`."""
        self.replaced = self.misapplied = False
        """Whether the file was replaced, and whether a log that we had kept was then laid over it."""
        self._released = threading.Event()
        self._start = self._commit = self._begin(self._anchor)
        self._page_size: int = self._anchor.query("PRAGMA page_size")[0][0]
        self._log = live.descriptor("-wal")
        os.utime(live.path, ns=(UNWRITTEN, UNWRITTEN))
        self._identity = self._identify()

    @classmethod
    def start(cls, live: LiveFiles, in_use: "threading.RLock") -> Self | None:
        """None unless the file itself holds all that is committed, which it then does until we let go."""
        if not is_in_wal_mode(live.read("", _INDEX_HEADER)):
            return None
        reader = None
        with suppress(sqlite3.OperationalError), closing(connect_to_read(live.path, "mode=rw", 0)) as db:
            [(_, frames, moved)] = db.execute("PRAGMA wal_checkpoint(PASSIVE)")
            reader = cls(live, in_use)
            if frames == moved == reader._start[1] and reader._begin(reader.now) == reader._start:
                threading.Thread(target=reader._guard, name="trialscope-log", daemon=True).start()
                return reader
        if reader:
            reader.release()
        return None

    def holds(self) -> bool:
        """Whether the log still tells all that changed. If not, our locks are released."""
        if not self._released.is_set():
            frames = (self._last_commit() or self._commit)[1]
            if self._identify() != self._identity:
                self.replaced, self.misapplied = True, frames > 0 or self._commit != self._start
            if self.replaced or (self._last_commit() != self._start and self._is_too_long(frames)):
                self.release()
        return not self._released.is_set()

    def advance(self) -> bool:
        """Move `old` and `now` on to the last commit. False if there has been none since."""
        if self._last_commit() == self._commit:
            return False
        self.old, self.now = self.now, self.old
        (salt, seen), self._commit = self._commit, self._begin(self.now)
        self.pages |= self.new_pages
        self.new_pages, size = {}, _FRAME_HEADER + self._page_size
        assert self._log is not None
        # With a new salt, the log has started again from its first frame.
        for frame in range(seen if salt == self._commit[0] else 0, self._commit[1]):
            data = os.pread(self._log, size, _LOG_HEADER + frame * size)
            self.new_pages[int.from_bytes(data[:4])] = data[_FRAME_HEADER:]
        return True

    def read_old(self, base: DatabaseFile, number: int) -> bytes:
        return self.pages[number][: base.usable] if number in self.pages else base.read(number)

    def read_new(self, base: DatabaseFile, number: int) -> bytes:
        pages = self.new_pages
        return pages[number][: base.usable] if number in pages else self.read_old(base, number)

    def release(self) -> None:
        self._released.set()
        for catalog in (self._anchor, self.old, self.now):
            catalog.driver.close()

    def undo(self) -> bool:
        """Delete the log, once it is released. False if the file may not be as it was."""
        for suffix in ("-wal", "-shm"):
            Path(self._live.path + suffix).unlink(missing_ok=True)
        # Any other connection that is still open could yet write the deleted log into the file.
        with suppress(sqlite3.Error):
            with closing(connect_to_read(self._live.path, "mode=rw", 0)) as alone:
                alone.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; ROLLBACK")
            return self._identify()[0] == self._identity[0]
        return False

    def _guard(self) -> None:
        """One call may commit thousands of times, so the log is checked between reads too."""
        while not self._released.wait(_CHECK_SECONDS):
            with self._in_use:
                self.holds()

    def _is_too_long(self, frames: int) -> bool:
        return frames * self._page_size > MOST_LOG_BYTES

    def _identify(self) -> list[tuple[int, ...] | None]:
        """What stays the same for the file, and for its log, as long as only SQLite writes to them."""
        found: list[tuple[int, ...] | None] = [None, None]
        with suppress(FileNotFoundError):
            stat = os.stat(self._live.path)
            found[0] = stat.st_ino, stat.st_size, stat.st_mtime_ns
            found[1] = (os.stat(f"{self._live.path}-wal").st_ino,)
        return found

    def _last_commit(self) -> tuple[bytes, int] | None:
        """The log's salt and its number of committed frames. None if the index was read in mid-write."""
        headers = self._live.read("-shm", 2 * _INDEX_HEADER)
        if not headers or headers[:_INDEX_HEADER] != headers[_INDEX_HEADER:]:
            return None
        return headers[32:40], int.from_bytes(headers[16:20], sys.byteorder)

    def _begin(self, catalog: SqliteCatalog) -> tuple[bytes, int]:
        """Start a new read transaction, and return the commit at which it stands."""
        for _ in range(_TRIES):
            before = self._last_commit()
            catalog.driver.executescript("BEGIN; PRAGMA schema_version")
            if before is not None and before == self._last_commit():
                return before
        raise TrialFault("the database is written without a pause, so its state cannot be read")
