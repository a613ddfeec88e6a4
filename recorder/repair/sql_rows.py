"""SQL that puts rows of a state back into a database."""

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
from recorder.databases.dialects import catalog_of, transaction
from recorder.state.codec import Json, to_text
from recorder.state.columns import JSON_NULL
from recorder.state.values import ABSENT

_MOMENT = re.compile(r"(\d{4}-\d\d-\d\d)T(\d\d:.*)")


class _Details(NamedTuple):
    table: Table
    computed: set[str]
    parents: dict[str, str]
    """For each column that is a foreign key, the table whose primary key it holds."""


class Schema:
    def __init__(self, url: str, suite_file: Path) -> None:
        """Reads it at once. Raises `TrialFault`."""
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

    def statements(self, wanted: Mapping[str, Mapping[str, Json] | list[Json]]) -> Iterator[str]:
        """`wanted` has each table's rows by key, ABSENT where one must go. A list is a whole table."""
        order = [name for name in self._parents_first() if name in wanted]
        for name in order:
            details, rows = self._tables[name], wanted[name]
            if isinstance(rows, list):
                yield f"DELETE FROM {self._name(details.table)}"
            for row in (
                rows if isinstance(rows, list) else (row for row in rows.values() if row is not ABSENT)
            ):
                yield from self._upsert(details, row)
        for name in reversed(order):
            table, rows = self._tables[name].table, wanted[name]
            for key in () if isinstance(rows, list) else (key for key, row in rows.items() if row is ABSENT):
                parts = [key] if len(table.key) == 1 else map(unquote, key.split(","))
                tests = (
                    f"{quoted(column)} = {_text(part)}" for column, part in zip(table.key, parts, strict=True)
                )
                yield f"DELETE FROM {self._name(table)} WHERE {' AND '.join(tests)}"

    def _upsert(self, details: _Details, row: dict[str, Json]) -> Iterator[str]:
        table, name = details.table, self._name(details.table)
        types = {
            column: kind for column, kind in table.columns if column in row and column not in details.computed
        }
        columns = ", ".join(map(quoted, types))
        if self._is_sqlite:
            values = (
                f"VALUES ({', '.join(_sqlite_value(row[column], kind) for column, kind in types.items())})"
            )
        else:  # the server reads each column from JSON as it wrote it, whatever its type
            record = {
                c: _as_hex(row[c]) if kind.startswith("byteaout") else row[c] for c, kind in types.items()
            }
            source = f"json_populate_record(NULL::{name}, {_text(to_text(record))})"
            selected = ", ".join("'null'" if row[c] == JSON_NULL else quoted(c) for c in types)
            values = f"OVERRIDING SYSTEM VALUE SELECT {selected} FROM {source}"
        changes = ", ".join(f"{quoted(c)} = excluded.{quoted(c)}" for c in types if c not in table.key)
        action = f"UPDATE SET {changes}" if changes else "NOTHING"
        conflict = f" ON CONFLICT ({', '.join(map(quoted, table.key))}) DO {action}" if table.key else ""
        yield f"INSERT INTO {name} ({columns}) {values}{conflict}"
        if not self._is_sqlite and len(table.key) == 1 and type(key := row[table.key[0]]) is int:
            sequence = f"pg_get_serial_sequence({_text(name)}, {_text(table.key[0])})"
            later = f"{key} > coalesce(pg_sequence_last_value(s::regclass), 0)"
            yield f"SELECT setval(s, {key}) FROM {sequence} s WHERE {later}"  # or a new row gets this key

    def _name(self, table: Table) -> str:
        return quoted(table.local_name) if table.name == table.local_name else table.sql

    def _parents_first(self) -> list[str]:
        graph = {name: set(each.parents.values()) - {name} for name, each in self._tables.items()}
        try:
            return list(TopologicalSorter(graph).static_order())
        except CycleError:  # such keys are deferred, or no row could have been written
            return list(graph)


def _sqlite_value(value: Json, declared: str) -> str:
    if value is None:
        return "NULL"
    if value == JSON_NULL:
        return "'null'"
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
