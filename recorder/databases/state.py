"""A database as state: `/TABLE/PRIMARY_KEY/COLUMN`, or a sorted list of rows where there is no key."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection

from recorder.databases.catalog import Catalog, Record, Table
from recorder.databases.postgres.catalog import PostgresCatalog
from recorder.databases.sqlite.catalog import SqliteCatalog
from recorder.errors import BadInput, TrialFault
from recorder.state.codec import Json

_CATALOGS: dict[str, type[Catalog]] = {"sqlite": SqliteCatalog, "postgresql": PostgresCatalog}
MOST_ROWS_READ = 5_000_000


def read_tables(connection: Connection, tables: Sequence[str] | None) -> Json:
    """The state of these tables and views, or of every table. It writes nothing.

    Raises `TrialFault` if one of them does not exist. The errors of SQLAlchemy and the driver pass through.
    """
    catalog = catalog_of(connection)
    return Reader().read(catalog, tables_of(catalog, tables))


def catalog_of(connection: Connection) -> Catalog:
    if connection.dialect.name not in _CATALOGS:
        raise BadInput(f"state can be read from SQLite and PostgreSQL, not {connection.dialect.name}")
    return _CATALOGS[connection.dialect.name](connection.connection.driver_connection)


def chosen(existing: Sequence[Table], wanted: Sequence[str] | None) -> list[Table]:
    """The tables that make up the state."""
    if wanted is None:
        return [table for table in existing if table.by_default]
    return list(dict.fromkeys(filter(None, (_find(existing, name) for name in wanted))))


class UnknownTable(TrialFault):
    pass


def tables_of(catalog: Catalog, wanted: Sequence[str] | None) -> list[Table]:
    """Like `chosen`, but each that is wanted must exist."""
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
        """All from one moment."""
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
    """By content alone, so that the same rows give the same list in whatever order they were written."""
    return [_rank_of(value) for value in record.values()]


def _rank_of(value: Json) -> tuple[int, Json]:
    if type(value) in (int, float):
        return 1, value
    if type(value) is str:
        return 2, value
    return (0, 0) if value is None else (3, json.dumps(value, sort_keys=True))
