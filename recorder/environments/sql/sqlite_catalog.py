"""Reads SQLite, where a declared type is only a hint: a value that does not fit it is kept as stored."""

import contextlib
import re
import sqlite3
from collections.abc import Callable, Hashable, Sequence
from datetime import datetime
from types import SimpleNamespace
from typing import Any, cast

from recorder.environments.sql.catalog import Catalog, Table, quoted
from recorder.environments.sql.values import parse_exactly, plain
from recorder.state.codec import Json, check

_SPACED_MOMENT = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d(:\d\d(\.\d{1,6})?)?(Z|[+-]\d\d(:?\d\d)?)?")
_WHOLE_SECONDS = re.compile(r"(\d\d:\d\d:\d\d)\.0+")
_HIDDEN_COLUMN = 1


class SqliteCatalog(Catalog):
    def version(self) -> Hashable:
        return tuple(self.query("PRAGMA data_version")[0])

    def tables(self) -> list[Table]:
        shadows = {row.name for row in self._pragma("PRAGMA main.table_list") if row.type == "shadow"}
        found = []
        listing = "SELECT name, type FROM main.sqlite_master WHERE type IN ('table', 'view') ORDER BY name"
        for name, kind in self.query(listing):
            by_default = kind == "table" and not name.startswith("sqlite_") and name not in shadows
            # A view of a dropped table, or a virtual table whose module is not loaded, has no columns.
            described = self._pragma(f"PRAGMA main.table_xinfo({quoted(name)})")
            if columns := [column for column in described if column.hidden != _HIDDEN_COLUMN]:
                key = tuple(column.name for column in sorted(columns, key=lambda c: c.pk) if column.pk)
                typed = tuple((column.name, column.type.upper()) for column in columns)
                found.append(Table(name, "main", name, kind, typed, key, by_default))
        return found

    def rows(self, tables: Sequence[Table]) -> list[list[Any]]:
        driver = self._driver
        text_factory = driver.text_factory
        driver.execute("SAVEPOINT trialscope_reading")
        try:
            try:
                return [driver.execute(_select(table)).fetchall() for table in tables]
            except sqlite3.OperationalError as error:
                if "decode" not in str(error):
                    raise
                driver.text_factory = lambda data: data.decode(errors="backslashreplace")
                return [driver.execute(_select(table)).fetchall() for table in tables]
        finally:
            driver.text_factory = text_factory
            if driver.in_transaction:
                driver.execute("RELEASE trialscope_reading")

    def converter(self, table: Table) -> Callable[[Any], dict[str, Json]]:
        names = [name for name, _ in table.columns]
        hinted = [(name, read) for name, declared in table.columns if (read := _reader_for(declared))]

        def convert(row: tuple[Any, ...]) -> dict[str, Json]:
            record = dict(zip(names, map(plain, row), strict=True))
            for name, read in hinted:
                record[name] = read(record[name])
            return record

        return convert

    def _pragma(self, pragma: str) -> list[Any]:
        cursor = self._driver.cursor()
        cursor.row_factory = _named
        try:
            return cursor.execute(pragma).fetchall()
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_ERROR:
                raise
            return []

    @property
    def _driver(self) -> sqlite3.Connection:
        return cast(sqlite3.Connection, self.connection.connection.driver_connection)


def _named(cursor: sqlite3.Cursor, row: tuple[Any, ...]) -> SimpleNamespace:
    return SimpleNamespace(
        **{column[0]: value for column, value in zip(cursor.description, row, strict=True)}
    )


def _select(table: Table) -> str:
    # Bytewise, since a column's own collation may exist only in the user's application.
    order = ", ".join(f"{quoted(column)} COLLATE BINARY" for column in table.key)
    return f"SELECT * FROM {table.sql}" + (f" ORDER BY {order}" if order else "")


def _reader_for(declared: str) -> Callable[[Json], Json] | None:
    readers = {"BOOL": _boolean, "JSON": _json, "DATE": _moment, "TIME": _moment}
    return next((read for word, read in readers.items() if word in declared), None)


def _boolean(value: Json) -> Json:
    return bool(value) if value in (0, 1) else value


def _json(value: Json) -> Json:
    if isinstance(value, str):
        with contextlib.suppress(ValueError):
            parsed = parse_exactly(value)
            check(parsed, ("table", "key", "column"))
            return parsed
    return value


def _moment(value: Json) -> Json:
    if not isinstance(value, str):
        return value
    if _SPACED_MOMENT.fullmatch(value):
        with contextlib.suppress(ValueError):
            return datetime.fromisoformat(value).isoformat()
    return whole[1] if (whole := _WHOLE_SECONDS.fullmatch(value)) else value
