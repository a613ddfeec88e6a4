"""Change capture: keeping the state up to date by asking a database which rows have changed."""

from abc import ABC, abstractmethod
from bisect import bisect_left, insort
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

from recorder.databases.catalog import Catalog, Position, Record, Table
from recorder.databases.state import Contents, Mask, Reader, chosen, rank
from recorder.errors import TrialFault
from recorder.limits import MIB, STATE_BYTES
from recorder.records.coverage import BlindSpot
from recorder.state.codec import Json, dumps
from recorder.state.keys import SCHEMA
from recorder.state.patches import LARGE
from recorder.state.rows import Rows, baseline_of, key_order
from recorder.state.values import ABSENT, same

Changed: TypeAlias = Literal["nothing", "rows", "schema"]
_SchemaChanges: TypeAlias = dict[tuple[str, str], tuple[str | None, str | None]]
"""For the kind and name of each object, its definition as it was and as it is now."""
MOST_ROWS_CHANGED = 2_000_000


class CapturedRows(NamedTuple):
    """The rows that a table lost and gained. An edited row is in both lists."""

    removed: list[Record]
    added: list[Record]


class Capture(ABC):
    """Follows one database, whichever connection or process writes to it. Every method blocks."""

    catalog: Catalog
    """Reads the database as of the last `advance`, or later."""
    in_use: AbstractContextManager[object] = nullcontext()
    """Hold this from `advance` until the last read that follows it."""

    @abstractmethod
    def advance(self) -> Changed:
        """What may have been committed since the last call. Unless nothing, ask about every table next."""

    @abstractmethod
    def changes_in(self, table: Table) -> CapturedRows | None:
        """What the last `advance` changed in a table. None on any doubt: the table is then read whole."""

    def undo(self) -> bool:
        """Put the copy back as it was made. False if that is not certain, and it must then be removed."""
        return False

    def resume(self, at: Path | None = None) -> bool:
        """Start to follow a copy, new or put back, for a trial. False if it can no longer be trusted.

        A copy that is a file is first moved to `at`.
        """
        return False

    def blind_spots(self) -> list[BlindSpot]:
        """The ways in which following the database may have disturbed its application."""
        return []

    @abstractmethod
    def close(self) -> None: ...


class FullRead(Capture):
    """Has every table read again. Nothing may be installed in a database that is not our copy."""

    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog

    def advance(self) -> Changed:
        return "schema"

    def changes_in(self, table: Table) -> None:
        return None

    def close(self) -> None:
        pass


class Tracker:
    """Holds one trial's state of a database, and applies captured changes to it."""

    def __init__(
        self,
        start: Contents,
        wanted: Sequence[str] | None,
        mask: Mask | None = None,
        reader: Reader | None = None,
    ) -> None:
        """`mask` is applied to each row that is read from here on."""
        self.contents, self._wanted, self._mask = start, wanted, mask or (lambda value: value)
        self._state: Json = start.values
        self._reader = reader or Reader()
        self._first: Contents | None = None
        self._first_positions: dict[str, Position] = {}
        self._redefined: _SchemaChanges = {}
        self._schema_changes: _SchemaChanges = {}
        self._grown = 0
        self._interrupted = False
        self.changed = False
        """Whether any read after the first has found a change."""

    def begin(self, catalog: Catalog) -> None:
        """Fix the schema from which `/$schema` tells the differences. The first `read` does so by itself."""
        if self._first is None:
            self._first, self._first_positions = self.contents, catalog.positions()

    def read(self, capture: Capture) -> Json:
        if self._interrupted and not isinstance(capture, FullRead):
            raise TrialFault("an earlier read of the database failed, so some changes may have been lost")
        self._interrupted = True
        with capture.in_use:
            if (changed := capture.advance()) != "nothing":
                self._update(capture, changed == "schema")
            self.begin(capture.catalog)
        self._interrupted = False
        return self._state

    def _update(self, capture: Capture, schema_changed: bool) -> None:
        before, schema_before = self.contents, self._schema_changes
        self.contents = self._next(capture, schema_changed)
        if self._first:
            if schema_changed:
                self._redefined = self._differences(self._first, self.contents)
            self._schema_changes = self._rewound(capture.catalog) | self._redefined
        if self.contents.values is not before.values or self._schema_changes != schema_before:
            schema: dict[str, Json] = {}
            for (kind, name), (was, now) in sorted(self._schema_changes.items()):
                schema.setdefault(kind, {})[name] = {"was": was, "now": now}
            self._state = self.contents.values | {SCHEMA: schema} if schema else self.contents.values
            self.changed = self._first is not None

    def _next(self, capture: Capture, schema_changed: bool) -> Contents:
        last = now = self.contents
        if schema_changed:
            tables = chosen(capture.catalog.tables(), self._wanted)
            now = replace(last, tables=tables, definitions=capture.catalog.definitions())
        values = {}
        for table in now.tables:
            changes = capture.changes_in(table)
            known = changes is not None and (not schema_changed or table in last.tables)
            values[table.name] = self._changed(table, last.values[table.name], changes) if known else None
        doubted = [table for table in now.tables if values[table.name] is None]
        for name, value in self._reader.read(capture.catalog, doubted).items():
            values[name] = self._replaced(name, last.values.get(name), self._mask(value))
        for name, value in last.values.items():
            if baseline_of(value) is not None and not isinstance(values.get(name), Rows):
                _refuse_too_many(name, len(value))
        unchanged = values.keys() == last.values.keys() and all(values[n] is last.values[n] for n in values)
        return now if unchanged else replace(now, values=values)

    def _changed(self, table: Table, value: Json, changes: CapturedRows | None) -> Json:
        """A table's value with these changes made, or None if it has to be read whole after all."""
        if changes is None or not (changes.removed or changes.added):
            return value
        _refuse_too_many(table.name, max(map(len, changes)))
        removed, added = map(self._mask, changes)
        self._grown += len(dumps(added)) - len(dumps(removed))
        _refuse_too_large(self._grown)
        if isinstance(value, list):
            return (
                None if table.key or len(removed) + len(added) > LARGE else _with_items(value, removed, added)
            )
        old, new = ({table.key_of(record): record for record in records} for records in (removed, added))
        if None in new or len(new) < len(added):
            return None
        return _with_rows(
            value, {k: (old.get(k, ABSENT), new.get(k, ABSENT)) for k in old | new if k is not None}
        )

    def _replaced(self, name: str, old: Json, new: Json) -> Json:
        if old is new:
            return old
        if not (isinstance(old, Rows) and isinstance(new, dict)):
            _refuse_too_large(len(dumps(new)))
            return old if type(old) is type(new) and same(old, new) else new
        added = dict(new)
        edits = {key: (row, now) for key, row in old.items() if not same(row, now := added.pop(key, ABSENT))}
        edits |= {key: (ABSENT, row) for key, row in added.items()}
        _refuse_too_many(name, len(edits))
        return _with_rows(old, edits) if edits else old

    def _differences(self, first: Contents, now: Contents) -> _SchemaChanges:
        named = {table.name for table in (*first.tables, *now.tables)}
        old, new = (
            {(d.kind, d.name): d for d in each.definitions if self._wanted is None or d.table in named}
            for each in (first, now)
        )
        found: _SchemaChanges = {}
        for key, definition in (old | new).items():
            was, text = (each[key].text if key in each else None for each in (old, new))
            whole = definition.part_of
            if was != text and (whole is None or (whole in old and whole in new)):
                found[key] = was, text
        return found

    def _rewound(self, catalog: Catalog) -> _SchemaChanges:
        """The sequences that would give a value again. One that only advances has not changed."""
        found: _SchemaChanges = {}
        for name, now in catalog.positions().items() if self._first_positions else ():
            was = self._first_positions.get(name, now)
            if (
                (now.following - was.following) * now.step < 0
                and ("tables", name) not in self._redefined  # SQLite rebuilds a table to alter it
                and (self._wanted is None or now.table in self.contents.values)
            ):
                found["sequences", name] = f"NEXT {was.following}", f"NEXT {now.following}"
        return found


def _with_rows(table: dict[str, Json], edits: dict[str, tuple[Json, Json]]) -> dict[str, Json]:
    rows = Rows(table) if type(table) is dict and len(table) > LARGE else table.copy()
    for key in sorted(edits, key=key_order):
        was, now = edits[key]
        if isinstance(rows, Rows):
            rows.note(key, was)
        if now is not ABSENT:
            rows[key] = now
        elif key in rows:
            del rows[key]
    return rows


def _with_items(table: list[Json], removed: list[Json], added: list[Json]) -> list[Json] | None:
    items = table.copy()
    for record in removed:
        place = bisect_left(items, rank(record), key=rank)
        if place == len(items) or not same(items[place], record):
            return None
        del items[place]
    for record in added:
        insort(items, record, key=rank)
    return items


def _refuse_too_many(table: str, count: int) -> None:
    if count > MOST_ROWS_CHANGED:
        raise TrialFault(
            f"{count:,} rows of {table} changed, which is over the limit of {MOST_ROWS_CHANGED:,}"
        )


def _refuse_too_large(size: int) -> None:
    if size > STATE_BYTES:
        raise TrialFault(f"the state is over the limit of {STATE_BYTES // MIB} MiB; name fewer `tables`")
