"""Captures the changes to a SQLite copy from its write-ahead log, with nothing installed in it.

We keep a read transaction open from the start, so SQLite cannot move the log into the file. The log then
holds every page that any connection has written, and deleting it undoes the trial, sequences and schema
included. The pages say which rows to look at. SQLite itself reads those, before and after.
"""

import os
import re
import sqlite3
import sys
from array import array
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import closing, suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from recorder.databases.capture import Capture, CapturedRows, Changed
from recorder.databases.catalog import Table, quoted
from recorder.databases.sqlite.catalog import SqliteCatalog
from recorder.databases.sqlite.file import DatabaseFile, RowCell, Trees, first_columns
from recorder.errors import TrialFault

UNWRITTEN = 1_000_000_000 * 10**9
"""A new copy gets this as its time of modification, so that a write shows however coarse the clock."""
_LOG_HEADER, _FRAME_HEADER, _INDEX_HEADER = 32, 24, 48
_SCHEMA_ROOT = 1
_TRIES = 1000
_AT_ONCE = 500
# A trigger may have the name of a table.
_LISTING = "SELECT iif(type = 'trigger', char(0), '') || name, rootpage, sql FROM main.sqlite_master"
_OWN_CONTENT = re.compile(r"\bUSING\s+(fts\d|rtree)(?!.*\bcontent\s*=)", re.IGNORECASE | re.DOTALL)


def connect_to_read(file: str, option: str = "mode=ro") -> sqlite3.Connection:
    """A connection that never moves the log into the file, not even as the last one to close."""
    uri = f"{Path(file).as_uri()}?{option}"
    return sqlite3.connect(uri, uri=True, isolation_level=None, check_same_thread=False)


def parents_in(template: str) -> "array[int]":
    with closing(connect_to_read(template, "immutable=1")) as db, closing(DatabaseFile(template)) as file:
        roots = db.execute("SELECT rootpage FROM sqlite_master WHERE type = 'table' AND rootpage")
        return file.parents([_SCHEMA_ROOT, *(root for (root,) in roots)])


class SqliteCapture(Capture):
    catalog: SqliteCatalog

    def __init__(self, file: str, template: str, parents: "array[int]") -> None:
        """`file` is a new copy of `template`. It may be moved, while it is not followed, by setting it."""
        self.file = file
        self._template, self._first_parents = template, parents
        self._open: list[Any] = []

    def resume(self) -> bool:
        stat = os.stat(self.file)
        self._identity, self._lost = (stat.st_ino, stat.st_size, UNWRITTEN), False
        self._anchor, self._old, self.catalog = (self._connect() for _ in range(3))
        self._anchor.driver.execute("BEGIN")
        self._listing = self._old_listing = _listing(self._anchor)
        self._pages = DatabaseFile(self._template)
        # Closing a file drops this process's locks on it, so these two are closed after the connections.
        self._index, self._log = (open(self.file + end, "rb", buffering=0) for end in ("-shm", "-wal"))  # noqa: SIM115
        self._open += [self._pages, self._index, self._log]
        self._trees = Trees(self._first_parents)
        self._frames: dict[int, int] = {}
        self._new_frames: dict[int, int] = {}
        self._committed = self._begin(self.catalog)
        return self._committed == 0 and self._is_unwritten()

    def advance(self) -> Changed:
        if self._lost or not self._is_unwritten():
            # The file was replaced or written behind our back, so the log no longer tells the whole story.
            self.close()
            self._lost, self.catalog = True, self._connect()
            return "schema"
        if self._last_commit() == self._committed:
            return "nothing"
        self._old, self.catalog = self.catalog, self._old
        seen, self._committed = self._committed, self._begin(self.catalog)
        if self._committed < seen:
            self._lost = True
            return self.advance()
        self._frames |= self._new_frames
        self._new_frames = {
            int.from_bytes(os.pread(self._log.fileno(), 4, self._offset(frame))): frame
            for frame in range(seen, self._committed)
        }
        self._trees.advance(self._new_frames)
        self._old_listing = self._listing
        if self._trees.is_affected(_SCHEMA_ROOT):
            self._listing = _listing(self.catalog)
        if self._listing == self._old_listing:
            return "rows"
        self._trees.adopt(_SCHEMA_ROOT, self._read_new)
        return "schema"

    def changes_in(self, table: Table) -> CapturedRows | None:
        if self._lost:
            return None
        root, sql = self._listing[table.local_name]
        old_root, old_sql = self._old_listing.get(table.local_name, (0, None))
        if not root:
            return None if sql != old_sql else self._changes_in_virtual(table, sql)
        if sql != old_sql:
            self._trees.adopt(root, self._read_new)
            return None
        if root == old_root and not self._trees.is_affected(root):
            return CapturedRows([], [])
        cells = self._trees.changed_cells(old_root, self._read_old, root, self._read_new)
        try:
            was, now = (self._rows_in(catalog, table, cells) for catalog in (self._old, self.catalog))
        except ValueError:
            return None
        convert = self.catalog.converter(table)
        changes = CapturedRows(*([*map(convert, _rows_not_in(a, b))] for a, b in ((was, now), (now, was))))
        return None if self._repeats_a_key(table, changes) else changes

    def undo(self) -> bool:
        self.close()
        if self._lost:
            return False
        for end in ("-wal", "-shm"):
            Path(self.file + end).unlink(missing_ok=True)
        # Any other connection that is still open could yet write the deleted log into the file.
        with suppress(sqlite3.Error):
            with closing(
                sqlite3.connect(f"{Path(self.file).as_uri()}?mode=rw", uri=True, timeout=0)
            ) as alone:
                alone.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; ROLLBACK")
            return self._is_unwritten()
        return False

    def close(self) -> None:
        while self._open:
            self._open.pop(0).close()

    def _connect(self) -> SqliteCatalog:
        self._open.append(driver := connect_to_read(self.file))
        return SqliteCatalog(driver)

    def _is_unwritten(self) -> bool:
        with suppress(FileNotFoundError):
            stat = os.stat(self.file)
            log_is_there = not self._open or os.fstat(self._log.fileno()).st_nlink
            return (stat.st_ino, stat.st_size, stat.st_mtime_ns) == self._identity and bool(log_is_there)
        return False

    def _last_commit(self) -> int | None:
        """How many frames of the log are committed. The index holds its header twice, to show a torn read."""
        headers = os.pread(self._index.fileno(), 2 * _INDEX_HEADER, 0)
        whole = headers[:_INDEX_HEADER] == headers[_INDEX_HEADER:]
        return int.from_bytes(headers[16:20], sys.byteorder) if whole else None

    def _begin(self, catalog: SqliteCatalog) -> int:
        """Start a new read transaction, and return the frame at which it stands."""
        for _ in range(_TRIES):
            before = self._last_commit()
            catalog.driver.executescript("BEGIN; PRAGMA schema_version")
            if before is not None and before == self._last_commit():
                return before
        raise TrialFault("the database is written without a pause, so its state cannot be read")

    def _offset(self, frame: int) -> int:
        return _LOG_HEADER + frame * (_FRAME_HEADER + self._pages.page_size)

    def _read_old(self, number: int) -> bytes:
        return self._read_from(self._frames, number)

    def _read_new(self, number: int) -> bytes:
        return self._read_from(self._new_frames if number in self._new_frames else self._frames, number)

    def _read_from(self, frames: Mapping[int, int], number: int) -> bytes:
        if number not in frames:
            return self._pages.read(number)
        return os.pread(self._log.fileno(), self._pages.usable, self._offset(frames[number]) + _FRAME_HEADER)

    def _rows_in(self, catalog: SqliteCatalog, table: Table, cells: set[RowCell]) -> list[Any]:
        """Raises ValueError if the rows of these cells cannot be asked for."""
        select = f"SELECT * FROM {table.sql} WHERE "
        if rowids := sorted({cell.rowid for cell in cells if cell.rowid is not None}):
            [name, *_] = sorted({"rowid", "_rowid_", "oid"} - {name.lower() for name, _ in table.columns})
            batches = (rowids[start : start + _AT_ONCE] for start in range(0, len(rowids), _AT_ONCE))
            found = (
                catalog.query(f"{select}{name} IN ({','.join('?' * len(ids))})", *ids) for ids in batches
            )
            return list(chain.from_iterable(found))
        key_in = partial(first_columns, count=len(table.key), encoding=self._pages.encoding)
        select += " AND ".join(f"{quoted(column)} = ?" for column in table.key)
        keys = {key_in(cell.payload) for cell in cells}
        # Under NOCASE two keys may find one row.
        return list({repr(row): row for key in keys for row in catalog.query(select, *key)}.values())

    def _repeats_a_key(self, table: Table, changes: CapturedRows) -> bool:
        """SQLite tells 1 from '1', and a path does not."""
        if [dict(table.columns)[column] for column in table.key] in ([], ["INTEGER"]):
            return False
        known = set(map(table.key_of, changes.removed))
        keys = (table.key_of(record) for record in changes.added)
        return any(len(self.catalog.find(table, key)) > 1 for key in keys if key and key not in known)

    def _changes_in_virtual(self, table: Table, sql: str) -> CapturedRows | None:
        """A view or a virtual table has no pages, but a search index has tables of its own to watch."""
        if table.kind == "view" or not _OWN_CONTENT.search(sql):
            return None
        changed = False
        for name, (root, _) in self._listing.items():
            if name in (
                f"{table.local_name}_content",
                f"{table.local_name}_node",
                f"{table.local_name}_rowid",
            ):
                old_root = self._old_listing.get(name, (0,))[0]
                if root != old_root or self._trees.is_affected(root):
                    self._trees.adopt(root, self._read_new)
                    changed = True
        return None if changed else CapturedRows([], [])


def _listing(catalog: SqliteCatalog) -> dict[str, tuple[int, str]]:
    return {name: (root, sql) for name, root, sql in catalog.query(_LISTING)}


def _rows_not_in(rows: list[Any], others: list[Any]) -> Iterable[Any]:
    """The rows that `others` lacks, counting repeats. By `repr`, since Python holds 1 == 1.0."""
    spare = Counter(map(repr, others))
    for row in rows:
        spare[text := repr(row)] -= 1
        if spare[text] < 0:
            yield row
