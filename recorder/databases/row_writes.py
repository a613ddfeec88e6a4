"""SQL that puts rows, as a state holds them, into a database."""

import base64
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from sqlalchemy import inspect

from recorder.databases.catalog import Table, quoted
from recorder.databases.dialects import catalog_of, run_sql, transaction
from recorder.errors import TrialFault
from recorder.state.codec import Json, to_text
from recorder.state.columns import JSON_NULL
from recorder.state.paths import parse_path
from recorder.state.values import text_of

_SMALL_NUMBER = re.compile("[0-9]{1,18}")
_MOMENT = re.compile(r"(\d{4}-\d\d-\d\d)T(\d\d:.*)")


class _Details(NamedTuple):
    table: Table
    computed: set[str]
    parents: dict[str, str]
    """For each column that is a foreign key, the table whose primary key it holds."""


class Schema:
    def __init__(self, url: str, suite_file: Path) -> None:
        """Reads the database's tables and foreign keys at once. Raises `TrialFault`."""
        self._tables: dict[str, _Details] = {}
        with transaction(url, suite_file) as db:
            self._is_sqlite, inspector = db.dialect.name == "sqlite", inspect(db)
            tables = [table for table in catalog_of(db).tables() if table.by_default]
            for table in tables:
                where = table.local_name, table.schema
                computed = {
                    column["name"] for column in inspector.get_columns(*where) if column.get("computed")
                }
                parents = {
                    link["constrained_columns"][0]: parent.name
                    for link in inspector.get_foreign_keys(*where)
                    for parent in tables
                    if (parent.local_name, [*parent.key])
                    == (link["referred_table"], link["referred_columns"])
                    and link["referred_schema"] in (None, parent.schema)
                    and len(parent.key) == 1
                }
                self._tables[table.name] = _Details(table, computed, parents)

    def foreign_keys(self) -> dict[tuple[str, str], str]:
        return {
            (name, column): to for name, each in self._tables.items() for column, to in each.parents.items()
        }

    def statements(self, rows: Mapping[str, Json]) -> Iterator[str]:
        """`rows` maps `/TABLE/KEY` to a row or null, and `/TABLE` to the rows of a table without keys."""
        by_table: dict[str, list[tuple[str | None, Json]]] = {name: [] for name in self._parents_first()}
        for pointer, value in rows.items():
            try:
                name, *rest = parse_path(pointer) or ("",)
            except ValueError as error:
                raise TrialFault(str(error)) from None
            if name not in by_table:
                raise TrialFault(f"{pointer} names no table of the database")
            is_row = len(rest) == 1 and self._tables[name].table.key and isinstance(value, dict | None)
            if not is_row and (
                rest or not isinstance(value, list) or not all(isinstance(v, dict) for v in value)
            ):
                raise TrialFault(
                    f"{pointer} must be /TABLE/KEY with a row or null, or /TABLE with a list of rows"
                )
            by_table[name].append((rest[0] if rest else None, value))
        for name, entries in by_table.items():
            details = self._tables[name]
            for key, value in entries:
                if key is None:
                    yield f"DELETE FROM {self._name(details.table)}"
                    yield from (each for row in value for each in self._put(details, row))
                elif value is not None:
                    yield from self._put(details, _key_columns(details.table, key) | value)
        for name, entries in reversed(by_table.items()):
            table = self._tables[name].table
            for key in (key for key, value in entries if key is not None and value is None):
                yield f"DELETE FROM {self._name(table)} WHERE {self._is_row(table, _key_columns(table, key))}"

    def _put(self, details: _Details, row: dict[str, Json]) -> Iterator[str]:
        """A row that is there keeps the columns that are not given."""
        table, name = details.table, self._name(details.table)
        for column in row.keys() - dict(table.columns).keys():
            raise TrialFault(f"the table {table.name} has no column {column!r}")
        values = {c: self._value(table, c, row[c]) for c in row if c not in details.computed}
        own_keys = "" if self._is_sqlite else " OVERRIDING SYSTEM VALUE"
        columns = ", ".join(map(quoted, values))
        insert = f"INSERT INTO {name} ({columns}){own_keys} SELECT {', '.join(values.values())}"
        if not table.key or not row.keys() >= set(table.key):
            yield insert
            return
        is_row = self._is_row(table, row)
        if changes := ", ".join(
            f"{quoted(c)} = {value}" for c, value in values.items() if c not in table.key
        ):
            yield f"UPDATE {name} SET {changes} WHERE {is_row}"
        yield f"{insert} WHERE NOT EXISTS (SELECT 1 FROM {name} WHERE {is_row})"
        if (
            not self._is_sqlite
            and len(table.key) == 1
            and _SMALL_NUMBER.fullmatch(key := text_of(row[table.key[0]]))
        ):
            sequence = f"pg_get_serial_sequence({_text(name)}, {_text(table.key[0])})"
            later = f"{key} > coalesce(pg_sequence_last_value(s::regclass), 0)"
            # Otherwise a new row would get this key.
            yield f"SELECT setval(s, {key}) FROM {sequence} s WHERE {later}"

    def _is_row(self, table: Table, row: dict[str, Json]) -> str:
        return " AND ".join(
            f"{quoted(column)} = {self._value(table, column, row[column])}" for column in table.key
        )

    def _value(self, table: Table, column: str, value: Json) -> str:
        kind = dict(table.columns)[column]
        if value is None:
            return "NULL"
        if value == JSON_NULL:
            return "'null'"
        if self._is_sqlite:
            return _sqlite_value(value, kind)
        value = _as_hex(value) if kind.startswith("byteaout") else value
        if "json" not in kind and not isinstance(value, dict | list):
            return _text(text_of(value))
        # The server reads an array, a composite or JSON as it wrote it.
        record = f"json_populate_record(NULL::{self._name(table)}, {_text(to_text({column: value}))})"
        return f"({record}).{quoted(column)}"

    def _name(self, table: Table) -> str:
        return quoted(table.local_name) if table.name == table.local_name else table.sql

    def _parents_first(self) -> list[str]:
        graph = {name: set(each.parents.values()) - {name} for name, each in self._tables.items()}
        try:
            return list(TopologicalSorter(graph).static_order())
        except CycleError:  # such keys are deferred, or no row could have been written
            return list(graph)


def put_rows(rows: Mapping[str, Json], url: str, suite_file: Path) -> None:
    """Runs a `rows` step, in one transaction. Raises `TrialFault`."""
    run_sql(list(Schema(url, suite_file).statements(rows)), url, suite_file)


def _key_columns(table: Table, key: str) -> dict[str, Json]:
    parts = [key] if len(table.key) == 1 else [unquote(part) for part in key.split(",")]
    if len(parts) != len(table.key):
        raise TrialFault(f"a key of the table {table.name} has {len(table.key)} parts, unlike {key!r}")
    return dict(zip(table.key, parts, strict=True))


def _sqlite_value(value: Json, declared: str) -> str:
    if "JSON" in declared or isinstance(value, dict | list):
        return _text(to_text(value))
    if not isinstance(value, str):
        return to_text(int(value) if isinstance(value, bool) else value)
    if "BLOB" in declared:
        with suppress(ValueError):
            return f"X'{base64.b64decode(value, validate=True).hex()}'"
    if ("DATE" in declared or "TIME" in declared) and (moment := _MOMENT.fullmatch(value)):
        return _text(f"{moment[1]} {moment[2]}")  # as SQLite itself writes a time
    return _text(value)


def _as_hex(value: Json) -> Json:
    if isinstance(value, list):
        return [_as_hex(item) for item in value]
    return None if value is None else f"\\x{base64.b64decode(value).hex()}"


def _text(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
