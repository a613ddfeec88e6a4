"""A database as state: `/TABLE/PRIMARY_KEY/COLUMN`, or a sorted list of rows where there is no key."""

import json
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection

from recorder.environments.sql.catalog import Catalog, Table
from recorder.environments.sql.postgres_catalog import PostgresCatalog
from recorder.environments.sql.sqlite_catalog import SqliteCatalog
from recorder.errors import BadInput, TrialFault
from recorder.state.codec import Json
from recorder.state.keys import key_text

_CATALOGS: dict[str, type[Catalog]] = {"sqlite": SqliteCatalog, "postgresql": PostgresCatalog}


def read_tables(connection: Connection, tables: Sequence[str] | None) -> Json:
    """The state of these tables and views, or of every table. It writes nothing.

    Raises `TrialFault` if one of them does not exist. The errors of SQLAlchemy and the driver pass through.
    """
    reader = Reader(tables)
    state = reader.read(connection)
    if cause := reader.unknown_tables():
        raise TrialFault(cause)
    return state


@dataclass(frozen=True, slots=True)
class _Reading:
    table: Table
    rows: list[Any]
    records: dict[Any, tuple[str | None, dict[str, Json]]]
    """For each row as the driver gave it, its key and its columns."""
    value: Json


class Reader:
    """Reads through one connection again and again. Its states share the tables and rows that are equal."""

    def __init__(self, tables: Sequence[str] | None) -> None:
        self._wanted = tables
        self._existing: list[Table] = []
        self._readings: dict[str, _Reading] = {}
        self._version: Hashable = None
        self._state: Json = None

    def branch(self) -> "Reader":
        """A reader for a copy of this database, which need not convert the same rows again."""
        reader = Reader(self._wanted)
        reader._readings = self._readings
        return reader

    def read(self, connection: Connection) -> Json:
        """`connection` itself must not have written since the last read."""
        if connection.dialect.name not in _CATALOGS:
            raise BadInput(f"state can be read from SQLite and PostgreSQL, not {connection.dialect.name}")
        catalog = _CATALOGS[connection.dialect.name](connection)
        version = catalog.version()
        if version != self._version:
            self._existing = catalog.tables()
            tables = self._chosen()
            self._readings = {
                table.name: _read(catalog, table, rows, self._readings.get(table.name))
                for table, rows in zip(tables, catalog.rows(tables), strict=True)
            }
            self._state = {name: reading.value for name, reading in self._readings.items()}
            self._version = version
        return self._state

    def unknown_tables(self) -> str | None:
        """Says which table the last read was asked for and did not find."""
        if not (unknown := [name for name in self._wanted or () if not self._find(name)]):
            return None
        known = ", ".join(table.name for table in self._existing if table.by_default)
        return f"the database has no table {unknown[0]!r}; it has {known or 'none'}"

    def _chosen(self) -> list[Table]:
        if self._wanted is None:
            return [table for table in self._existing if table.by_default]
        return list(dict.fromkeys(filter(None, map(self._find, self._wanted))))

    def _find(self, name: str) -> Table | None:
        for spelling in (str, str.lower):
            for table in self._existing:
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

    def entry(row: Any) -> tuple[str | None, dict[str, Json]]:
        record = convert(row)
        parts = [record[column] for column in table.key]
        return key_text(parts) if parts and None not in parts else None, record

    entries = [known.get(row) or entry(row) for row in rows]
    value: Json = dict(entries)
    # SQLite lets a primary key be null, or be 1 in one row and '1' in another. No row may hide a second.
    if not table.key or None in value or len(value) < len(entries):
        value = sorted((record for _, record in entries), key=_rank)
    return _Reading(table, rows, dict(zip(rows, entries, strict=True)), value)


def _rank(record: dict[str, Json]) -> list[tuple[int, Json]]:
    """By content alone, so that the same rows give the same list in whatever order they were written."""
    return [_rank_of(value) for value in record.values()]


def _rank_of(value: Json) -> tuple[int, Json]:
    if type(value) in (int, float):
        return 1, value
    if type(value) is str:
        return 2, value
    return (0, 0) if value is None else (3, json.dumps(value, sort_keys=True))
