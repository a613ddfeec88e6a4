"""A database as state: `/TABLE/PRIMARY_KEY/COLUMN`, or a sorted list of rows where there is no key.

The first read also settles how much of the database a run keeps.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, TypeAlias

from recorder.databases import Keep
from recorder.databases.catalog import Catalog, Definition, Record, Table
from recorder.errors import BadInput, TrialFault
from recorder.limits import MIB, STATE_BYTES
from recorder.state.codec import Json, digest, dumps
from recorder.state.keys import key_text
from recorder.state.rows import Baseline, Rows
from recorder.state.tables import Pages
from recorder.state.values import ABSENT

Mask: TypeAlias = Callable[[Json], Json]
MOST_ROWS_READ = 5_000_000
Reopen: TypeAlias = Callable[[Table], AbstractContextManager[Catalog]]
PAGED_ABOVE_ROWS = 5000
"""A smaller database is held as plain JSON."""


@dataclass(frozen=True, slots=True)
class Contents:
    """A database at one moment."""

    tables: list[Table]
    values: dict[str, Json]
    definitions: list[Definition]
    types: dict[str, str]
    """The types that the columns had at the first read."""


def chosen(existing: Sequence[Table], wanted: Sequence[str] | None) -> list[Table]:
    """The tables that make up the state."""
    if wanted is None:
        return [table for table in existing if table.by_default]
    return list(dict.fromkeys(filter(None, (_find(existing, name) for name in wanted))))


class UnknownTable(TrialFault):
    pass


def tables_of(catalog: Catalog, wanted: Sequence[str] | None) -> list[Table]:
    """The tables that make up the state. Raises `UnknownTable` if a wanted one does not exist."""
    existing = catalog.tables()
    for name in wanted or ():
        if not _find(existing, name):
            known = ", ".join(table.name for table in existing if table.by_default)
            raise UnknownTable(f"the database has no table {name!r}; it has {known or 'none'}")
    return chosen(existing, wanted)


@dataclass(frozen=True, slots=True)
class _Reading:
    table: Table
    rows: list[Any]
    records: dict[Any, tuple[str | None, Record]]
    """For each row as the driver gave it, its key and its columns."""
    value: Json


class Reader:
    """Reads whole tables again and again. What it gives shares the tables and rows that are equal."""

    def __init__(self) -> None:
        self._readings: dict[str, _Reading] = {}

    def read(self, catalog: Catalog, tables: Sequence[Table]) -> dict[str, Json]:
        """The value of each table, all read at one moment."""
        for table, count in catalog.counts([table for table in tables if table.is_stored]).items():
            if count > MOST_ROWS_READ:
                raise TrialFault(
                    f"{table.name} has to be read whole, and its {count:,} rows are over the limit of "
                    f"{MOST_ROWS_READ:,}; leave it out of `tables`"
                )
        for table, rows in zip(tables, catalog.rows(tables) if tables else (), strict=True):
            self._readings[table.name] = _read(catalog, table, rows, self._readings.get(table.name))
        return {table.name: self._readings[table.name].value for table in tables}


def _find(existing: Sequence[Table], name: str) -> Table | None:
    for spelling in (str, str.lower):
        for table in existing:
            if spelling(name) in (spelling(table.name), spelling(f"{table.schema}.{table.local_name}")):
                return table
    return None


def _read(catalog: Catalog, table: Table, rows: list[Any], last: _Reading | None) -> _Reading:
    known = {}
    if last and last.table == table:
        if last.rows == rows:
            return last
        known = last.records
    convert = catalog.converter(table)
    entries = [known.get(row) or (table.key_of(record := convert(row)), record) for row in rows]
    value: Json = dict(entries)
    # SQLite lets a primary key be null, or be 1 in one row and '1' in another. No row may hide a second.
    if not table.key or None in value or len(value) < len(entries):
        value = sorted((record for _, record in entries), key=rank)
    return _Reading(table, rows, dict(zip(rows, entries, strict=True)), value)


def rank(record: Record) -> list[tuple[int, Json]]:
    """A sort key from content alone, so that the same rows give the same list however they were written."""
    return [_rank_of(value) for value in record.values()]


def _rank_of(value: Json) -> tuple[int, Json]:
    if type(value) in (int, float):
        return 1, value
    if type(value) is str:
        return 2, value
    return (0, 0) if value is None else (3, json.dumps(value, sort_keys=True))


class TooLarge(BadInput):
    def __init__(self, what: str, advice: str) -> None:
        super().__init__(f"{what} over the limit of {STATE_BYTES // MIB} MiB; {advice}")


def read_template(
    catalog: Catalog, wanted: Sequence[str] | None, keep: Keep, reopen: Reopen, report: Callable[[str], None]
) -> Contents:
    """Read our own template. It never changes, so `reopen` can look up a row in it at any time."""
    tables = tables_of(catalog, wanted)
    counts = catalog.counts([table for table in tables if catalog.has_regular_keys(table)])
    if keep != "touched" and sum(counts.values()) <= PAGED_ABOVE_ROWS:
        counts = {}
    values = Reader().read(catalog, [table for table in tables if table not in counts])
    if (room := STATE_BYTES - len(dumps(values))) < 0:
        if counts or keep == "touched":
            raise TooLarge("the tables with no primary key are", "leave some out of `tables`")
        if keep is None:
            return read_template(catalog, wanted, "touched", reopen, report)
    baselines = None if keep == "touched" or room < 0 else _paged(catalog, counts, room, report)
    if baselines is None:
        if keep == "all":
            raise TooLarge("the state is", "use `keep: touched`, or name fewer `tables`")
        baselines = []
        for table, count in counts.items():
            report(f"checking the {count:,} rows of {table.name}")
            baselines.append(Baseline(table.name, catalog.digest(table), count, _InDatabase(table, reopen)))
    values |= {base.name: Rows(base) for base in baselines}
    in_order = {table.name: values[table.name] for table in tables}
    return Contents(tables, in_order, catalog.definitions(), catalog.types(tables))


def read_shared(
    catalog: Catalog, wanted: Sequence[str] | None, keep: Keep, reader: Reader, mask: Mask | None
) -> Contents:
    """Read a database that goes on changing. All its rows stay in memory, even if few are stored."""
    tables = tables_of(catalog, wanted)
    values = {name: mask(value) if mask else value for name, value in reader.read(catalog, tables).items()}
    if keep == "touched" or len(dumps(values)) > STATE_BYTES:
        if keep == "all":
            raise TooLarge("the state is", "use `keep: touched`, or name fewer `tables`")
        for name, rows in values.items():
            if isinstance(rows, dict):
                values[name] = Rows(Baseline(name, digest(dumps(rows)), len(rows), _InMemory(rows)))
    return Contents(tables, values, catalog.definitions(), catalog.types(tables))


def _paged(
    catalog: Catalog, counts: dict[Table, int], room: int, report: Callable[[str], None]
) -> list[Baseline] | None:
    """Read tables into compressed pages. Gives None as soon as it is plain that they exceed `room`."""
    baselines = []
    for table, count in counts.items():
        pages, done, size = Pages([name for name, _ in table.columns]), 0, 0
        for columns in catalog.pages(table):
            size += pages.add(_keys(table, columns), columns)
            done += len(columns[0])
            if size > room or size / done * count > 2 * room:
                return None
            report(f"reading {table.name}, {done:,} of {count:,} rows")
        room -= size
        baselines.append(base := Baseline(table.name, pages.digest(), done, pages))
        base.stored_whole = True
    return baselines


def _keys(table: Table, columns: list[Sequence[Json]]) -> Sequence[str]:
    names = [name for name, _ in table.columns]
    parts = [columns[names.index(name)] for name in table.key]
    types = {kind for part in parts for kind in set(map(type, part))}
    if types == {int} and len(parts) == 1:
        return dumps(parts[0]).decode().strip(" []").split(",")  # several times as fast as `str` on each
    if types == {int}:
        return list(map(",".join, zip(*(map(str, part) for part in parts), strict=True)))
    return parts[0] if types == {str} and len(parts) == 1 else list(map(key_text, zip(*parts, strict=True)))


class _InDatabase:
    def __init__(self, table: Table, reopen: Reopen) -> None:
        self._table, self._reopen = table, reopen

    def row(self, key: str) -> Json:
        with self._reopen(self._table) as catalog:
            return next(iter(catalog.find(self._table, key)), ABSENT)

    def rows(self) -> Iterator[tuple[str, Json]]:
        names = [name for name, _ in self._table.columns]
        with self._reopen(self._table) as catalog:
            for columns in catalog.pages(self._table):
                for key, *row in zip(_keys(self._table, columns), *columns, strict=True):
                    yield key, dict(zip(names, row, strict=True))


class _InMemory:
    def __init__(self, rows: dict[str, Json]) -> None:
        self._rows = rows

    def row(self, key: str) -> Json:
        return self._rows.get(key, ABSENT)

    def rows(self) -> Iterator[tuple[str, Json]]:
        return iter(self._rows.items())
