"""Captures the changes to a SQLite database, with nothing installed in it.

The pages that differ say which rows to look at, and SQLite itself reads those rows, before and after. The
pages are found by comparing two snapshots of the file, or for a large copy from its write-ahead log.
"""

import os
import re
import shutil
import threading
from array import array
from collections import Counter
from collections.abc import Iterable
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from recorder.databases.capture import Capture, CapturedRows, Changed
from recorder.databases.catalog import Table, quoted
from recorder.databases.sqlite.catalog import SqliteCatalog, select_from
from recorder.databases.sqlite.file import Read, RowCell, Trees, first_columns
from recorder.databases.sqlite.log import LogReader
from recorder.databases.sqlite.snapshots import FileSnapshot, LiveFiles
from recorder.errors import BadInput
from recorder.limits import MIB
from recorder.records.coverage import BlindSpot, Unseen

COMPARE_VARIABLE = "TRIALSCOPE_SQLITE_COMPARE_MIB"
_COMPARE_MIB = 8
_SCHEMA_ROOT = 1
_AT_ONCE = 500
# A trigger may have the name of a table.
_LISTING = "SELECT iif(type = 'trigger', char(0), '') || name, rootpage, sql FROM main.sqlite_master"
_OWN_CONTENT = re.compile(r"\bUSING\s+(fts\d|rtree)(?!.*\bcontent\s*=)", re.IGNORECASE | re.DOTALL)


def is_too_large_to_compare(size: int) -> bool:
    written = os.environ.get(COMPARE_VARIABLE) or str(_COMPARE_MIB)
    if not written.isdecimal():
        raise BadInput(f"{COMPARE_VARIABLE} must be a whole number of MiB, not {written!r}")
    return size > int(written) * MIB


def parents_in(snapshot: FileSnapshot) -> "array[int]":
    roots = snapshot.catalog.query("SELECT rootpage FROM sqlite_master WHERE type = 'table' AND rootpage")
    return snapshot.pages.parents([_SCHEMA_ROOT, *(root for (root,) in roots)])


class _Moment(NamedTuple):
    """A database at one moment, as rows and as pages."""

    catalog: SqliteCatalog
    read: Read


class SqliteCapture(Capture):
    """Compares the file with a snapshot of it. The application meets no lock and no file of ours."""

    catalog: SqliteCatalog

    def __init__(
        self, live: LiveFiles, start: FileSnapshot, parents: "array[int]", folder: Path | None = None
    ) -> None:
        """`live` holds what `start` does, and this closes both. Later snapshots are made in `folder`."""
        self._live, self._snapshot, self._folder = live, start, folder
        self._first_parents = parents
        self._earlier: FileSnapshot | None = None
        self._stamp: object = None
        self._begin_at(_Moment(start.catalog, start.pages.read))

    def resume(self, at: Path | None = None) -> bool:
        if at:
            at.parent.mkdir(parents=True, exist_ok=True)
            self._live.path = shutil.move(self._live.path, str(at))
        return True

    def advance(self) -> Changed:
        stamp = self._live.settled_stamp()
        if (stamp and stamp == self._stamp) or self._snapshot.is_same_as(self._live):
            self._stamp = stamp
            return "nothing"
        changed = self._compare_with(FileSnapshot.of(self._live, self._folder))
        self._stamp = stamp
        return changed

    def changes_in(self, table: Table) -> CapturedRows | None:
        root, sql = self._listing[table.local_name]
        old_root, old_sql = self._old_listing.get(table.local_name, (0, None))
        if not root:
            changes = self._changes_in_virtual(table, sql)
            return changes if sql == old_sql else None
        if sql == old_sql and root == old_root and not self._trees.is_affected(root):
            return CapturedRows([], [])
        if sql != old_sql:
            self._trees.adopt(root, self._now.read)
            return None
        cells = self._trees.changed_cells(old_root, self._old.read, root, self._now.read)
        try:
            was, now = (self._rows_in(moment.catalog, table, cells) for moment in (self._old, self._now))
        except ValueError:
            return None
        convert = self.catalog.converter(table)
        changes = CapturedRows(*([*map(convert, _rows_not_in(a, b))] for a, b in ((was, now), (now, was))))
        return None if self._repeats_a_key(table, changes) else changes

    def close(self) -> None:
        for snapshot in filter(None, (self._earlier, self._snapshot)):
            snapshot.close()
        self._live.close()

    def _begin_at(self, moment: _Moment) -> None:
        self._old = self._now = moment
        self.catalog, self._trees = moment.catalog, Trees(self._first_parents)
        self._listing = self._old_listing = _listing(moment.catalog)

    def _replace_snapshot(self, new: FileSnapshot) -> FileSnapshot:
        """Returns the one that was the newest. It stays open until the next call."""
        if self._earlier:
            self._earlier.close()
        self._earlier, self._snapshot = self._snapshot, new
        return self._earlier

    def _compare_with(self, new: FileSnapshot) -> Changed:
        old = self._replace_snapshot(new)
        was, now = (_Moment(each.catalog, each.pages.read) for each in (old, new))
        if old.pages.layout == new.pages.layout:
            return self._move(was, now, new.pages.pages_unlike(old.pages))
        # With another page size or encoding, no page can be compared, so every table counts as new.
        self._listing, self._trees = {}, Trees(array("I"))
        self._move(was, now, [_SCHEMA_ROOT])
        return "schema"

    def _move(self, old: _Moment, now: _Moment, written: Iterable[int]) -> Changed:
        self._old, self._now, self.catalog = old, now, now.catalog
        self._trees.advance(written)
        self._old_listing = self._listing
        if self._trees.is_affected(_SCHEMA_ROOT):
            self._listing = _listing(now.catalog)
            self._trees.adopt(_SCHEMA_ROOT, now.read)
        return "rows" if self._listing == self._old_listing else "schema"

    def _rows_in(self, catalog: SqliteCatalog, table: Table, cells: set[RowCell]) -> list[Any]:
        """Raises ValueError if the rows of these cells cannot be asked for."""
        select = f"{select_from(table)} WHERE "
        if rowids := sorted({cell.rowid for cell in cells if cell.rowid is not None}):
            [name, *_] = sorted({"rowid", "_rowid_", "oid"} - {name.lower() for name, _ in table.columns})
            batches = (rowids[start : start + _AT_ONCE] for start in range(0, len(rowids), _AT_ONCE))
            found = (
                catalog.query(f"{select}{name} IN ({','.join('?' * len(ids))})", *ids) for ids in batches
            )
            return list(chain.from_iterable(found))
        if cells and catalog.has_own_collation(table):
            raise ValueError("only the application knows the order of the keys")
        key_in = partial(first_columns, count=len(table.key), encoding=self._snapshot.pages.encoding)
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
                    self._trees.adopt(root, self._now.read)
                    changed = True
        return None if changed else CapturedRows([], [])


class LogCapture(SqliteCapture):
    """For a copy that is too large to compare at each step. It reads the log whenever it can."""

    def __init__(self, file: str, start: FileSnapshot, parents: "array[int]", folder: Path) -> None:
        """`file` is in WAL mode, and alone in its folder."""
        super().__init__(LiveFiles(file), start, parents, folder)
        self.in_use = self._lock = threading.RLock()
        self._home, self._template = Path(file), start
        self._log: LogReader | None = None
        self._may_hold = True
        size = -(-os.path.getsize(file) // MIB)
        self._remedy = f"set {COMPARE_VARIABLE}={2 * size}, which is slower but holds nothing open"

    def resume(self, at: Path | None = None) -> bool:
        super().resume(at)
        if not self._hold():
            return False
        assert self._log
        self._begin_at(_Moment(self._log.now, self._snapshot.pages.read))
        return True

    def advance(self) -> Changed:
        if log := self._log:
            if log.holds():
                if not log.advance():
                    return "nothing"
                base = self._snapshot.pages
                old = _Moment(log.old, partial(log.read_old, base))
                return self._move(old, _Moment(log.now, partial(log.read_new, base)), log.new_pages)
            if log.misapplied:
                cause = "the SQLite file was replaced while we kept its log open, which spoils the new file"
                raise Unseen(BlindSpot(cause, self._remedy))
            self._log, self._may_hold = None, not log.replaced
            self._replace_snapshot(self._snapshot.with_pages(log.pages | log.new_pages, self._folder))
        if not (self._may_hold and self._hold()):
            return super().advance()
        return self._compare_with(FileSnapshot.of_file(self._live, self._folder))

    def blind_spots(self) -> list[BlindSpot]:
        cause = "the application found its SQLite file locked, and we keep a file of this size open"
        return [BlindSpot(cause, self._remedy, "ending", symptom="database is locked")]

    def undo(self) -> bool:
        with self.in_use:
            if not (self._snapshot is self._template and self._log and self._log.holds()):
                return False
            self._log.release()
            self._live.close()
            if not self._log.undo():
                return False
        self._live.path = shutil.move(self._live.path, str(self._home))
        for left in set(self._home.parent.iterdir()) - {self._home}:
            shutil.rmtree(left) if left.is_dir() and not left.is_symlink() else left.unlink()
        return True

    def close(self) -> None:
        with self.in_use:
            if self._log:
                self._log.release()
            super().close()

    def _hold(self) -> bool:
        self._log = LogReader.start(self._live, self._lock)
        return self._log is not None


def _listing(catalog: SqliteCatalog) -> dict[str, tuple[int, str]]:
    return {name: (root, sql) for name, root, sql in catalog.query(_LISTING)}


def _rows_not_in(rows: list[Any], others: list[Any]) -> Iterable[Any]:
    """The rows that `others` lacks, counting repeats. By `repr`, since Python holds 1 == 1.0."""
    spare = Counter(map(repr, others))
    for row in rows:
        spare[text := repr(row)] -= 1
        if spare[text] < 0:
            yield row
