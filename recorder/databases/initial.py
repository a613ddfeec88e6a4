"""The first read of a database, which settles how much of it a run keeps."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import TypeAlias

from recorder.databases import Keep
from recorder.databases.catalog import Catalog, Table
from recorder.databases.state import Reader, tables_of
from recorder.databases.tracking import Contents, Mask
from recorder.errors import BadInput
from recorder.limits import MIB, STATE_BYTES
from recorder.state.codec import Json, digest, dumps
from recorder.state.keys import key_text
from recorder.state.rows import Baseline, Rows
from recorder.state.tables import Pages
from recorder.state.values import ABSENT

Reopen: TypeAlias = Callable[[Table], AbstractContextManager[Catalog]]
PAGED_ABOVE_ROWS = 5000
"""A smaller database is held as plain JSON."""


class TooLarge(BadInput):
    def __init__(self, what: str, advice: str) -> None:
        super().__init__(f"{what} over the limit of {STATE_BYTES // MIB} MiB; {advice}")


def read_template(
    catalog: Catalog, wanted: Sequence[str] | None, keep: Keep, reopen: Reopen, report: Callable[[str], None]
) -> Contents:
    """Of our own copy, which stays as it is, so that `reopen` can look up a row at any time."""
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
    return Contents(tables, {table.name: values[table.name] for table in tables}, catalog.definitions())


def read_shared(
    catalog: Catalog, wanted: Sequence[str] | None, keep: Keep, reader: Reader, mask: Mask | None
) -> Contents:
    """Of a database that goes on changing, so all its rows stay in memory even if few are stored."""
    tables = tables_of(catalog, wanted)
    values = {name: mask(value) if mask else value for name, value in reader.read(catalog, tables).items()}
    if keep == "touched" or len(dumps(values)) > STATE_BYTES:
        if keep == "all":
            raise TooLarge("the state is", "use `keep: touched`, or name fewer `tables`")
        for name, rows in values.items():
            if isinstance(rows, dict):
                values[name] = Rows(Baseline(name, digest(dumps(rows)), len(rows), _InMemory(rows)))
    return Contents(tables, values, catalog.definitions())


def _paged(
    catalog: Catalog, counts: dict[Table, int], room: int, report: Callable[[str], None]
) -> list[Baseline] | None:
    """None as soon as it is plain that the rows are too many."""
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
