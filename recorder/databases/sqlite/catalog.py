"""Reads SQLite, where a declared type is only a hint: a value that does not fit it is kept as stored."""

import base64
import math
import re
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from datetime import datetime
from itertools import islice
from types import SimpleNamespace
from typing import Any

from recorder.databases.catalog import PAGE_ROWS, Catalog, Definition, Record, Table, quoted
from recorder.databases.sqlite.file import DatabaseFile
from recorder.databases.values import parse_exactly, plain
from recorder.state.codec import Json, check

_SPACED_MOMENT = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d(:\d\d(\.\d{1,6})?)?(Z|[+-]\d\d(:?\d\d)?)?")
_WHOLE_SECONDS = re.compile(r"(\d\d:\d\d:\d\d)\.0+")
_PLAIN_MOMENT = r"\d{4}-\d\d-\d\d(?:[ T]\d\d:\d\d:\d\d(?:\.(?!0{6})\d{6})?)?"
_PLAIN_MOMENTS = re.compile(f"(?:{_PLAIN_MOMENT}\n)*+", re.ASCII)
_DAY_OR_SECOND = re.compile(r"\d{4}-\d\d-\d\d|\d\d:\d\d:\d\d")
_QUOTED_WORD = re.compile(r'"(\w+)"')
_HIDDEN_COLUMN = 1
_KINDS = {"table": "tables", "index": "indexes", "view": "views", "trigger": "triggers"}


class SqliteCatalog(Catalog):
    def tables(self) -> list[Table]:
        shadows = self.shadow_tables()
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

    def definitions(self) -> list[Definition]:
        listing = self.query("SELECT type, name, tbl_name, sql FROM main.sqlite_master WHERE sql NOT NULL")
        hidden = self.shadow_tables()
        return [
            # Renaming a table and back puts its name in quotes, and changes nothing else.
            Definition(_KINDS[kind], name, table, " ".join(_QUOTED_WORD.sub(r"\1", sql).split()))
            for kind, name, table, sql in listing
            if not name.startswith("sqlite_") and table not in hidden
        ]

    def shadow_tables(self) -> set[str]:
        """The names of the tables in which virtual tables keep their data."""
        return {row.name for row in self._pragma("PRAGMA main.table_list") if row.type == "shadow"}

    def rows(self, tables: Sequence[Table]) -> list[list[Any]]:
        self.driver.execute("SAVEPOINT trialscope_reading")
        try:
            return [self.query(_select(table)) for table in tables]
        finally:
            if self.driver.in_transaction:
                self.driver.execute("RELEASE trialscope_reading")

    def converter(self, table: Table) -> Callable[[Any], Record]:
        names = [name for name, _ in table.columns]
        hinted = [(name, read) for name, declared in table.columns if (read := _reader_for(declared))]

        def convert(row: tuple[Any, ...]) -> Record:
            record: Record = dict(zip(names, map(plain, row), strict=True))
            for name, read in hinted:
                record[name] = read(record[name])
            return record

        return convert

    def pages(self, table: Table) -> Iterator[list[Sequence[Json]]]:
        readers = [_reader_for(declared) for _, declared in table.columns]
        for rows in self._batches(_select(table)):
            yield list(map(_converted, zip(*rows, strict=True), readers))

    def candidates(self, table: Table, parts: Sequence[str]) -> list[Any]:
        declared = dict(table.columns)
        conditions, values = [], list[object]()
        for column, part in zip(table.key, parts, strict=True):
            read, name = _reader_for(declared[column]), quoted(column)
            if read is _moment and (start := _DAY_OR_SECOND.match(part)):
                conditions.append(f"{name} BETWEEN ? AND ?")
                values += [start[0], start[0] + "~"]
            elif read is not _json and "\\x" not in part:  # else too many spellings read alike
                spellings = _spellings(part)
                conditions.append(f"{name} IN ({', '.join('?' * len(spellings))})")
                values += spellings
        return self.query(f"SELECT * FROM {table.sql} WHERE {' AND '.join(conditions) or 1}", *values)

    def digest(self, table: Table) -> str:
        [(_, _, file), *_] = self.query("PRAGMA database_list")
        with closing(DatabaseFile(file)) as pages:
            return pages.digest(self._root_page(table), repr(table.columns))

    def has_regular_keys(self, table: Table) -> bool:
        """A key may be null, or be 1 in one row and '1' in another, unless it is the rowid."""
        indexes = self._pragma(f"PRAGMA main.index_list({quoted(table.local_name)})")
        if not table.key or not any(index.origin == "pk" for index in indexes):
            return bool(table.key) and self._root_page(table) > 0
        types = " || ".join(f"typeof({quoted(column)})" for column in table.key)
        found = self.query(f"SELECT DISTINCT {types} FROM {table.sql} LIMIT 2")
        return len(found) < 2 and not any("null" in kinds for (kinds,) in found)

    def query(self, sql: str, *values: object) -> list[Any]:
        return [row for rows in self._batches(sql, values) for row in rows]

    def _batches(self, sql: str, values: Sequence[object] = ()) -> Iterator[list[Any]]:
        """Text that is not UTF-8 is rare and slow to allow for, so the query starts again on meeting some."""
        done, text_factory = 0, self.driver.text_factory
        try:
            cursor = self.driver.execute(sql, values)
            while rows := cursor.fetchmany(PAGE_ROWS):
                done += len(rows)
                yield rows
        except sqlite3.OperationalError as error:
            if "decode" not in str(error):
                raise
            self.driver.text_factory = lambda data: data.decode(errors="backslashreplace")
            rest = islice(self.driver.execute(sql, values), done, None)
            while rows := list(islice(rest, PAGE_ROWS)):
                yield rows
        finally:
            self.driver.text_factory = text_factory

    def _root_page(self, table: Table) -> int:
        """The number of a table's first page, which is 0 for a view or a virtual table."""
        query = "SELECT max(rootpage) FROM main.sqlite_master WHERE name = ?"
        return int(self.query(query, table.local_name)[0][0])

    def _pragma(self, pragma: str) -> list[Any]:
        cursor = self.driver.cursor()
        cursor.row_factory = _named
        try:
            return list(cursor.execute(pragma))
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_ERROR:
                raise
            return []


def _named(cursor: sqlite3.Cursor, row: tuple[Any, ...]) -> SimpleNamespace:
    return SimpleNamespace(
        **{column[0]: value for column, value in zip(cursor.description, row, strict=True)}
    )


def _select(table: Table) -> str:
    # Bytewise, since a column's own collation may exist only in the user's application.
    order = ", ".join(f"{quoted(column)} COLLATE BINARY" for column in table.key)
    return f"SELECT * FROM {table.sql}" + (f" ORDER BY {order}" if order else "")


def _spellings(text: str) -> list[object]:
    """The stored values that stand in a key as this text."""
    found: list[object] = [text.encode(errors="replace").decode()]
    with suppress(ValueError):
        found.append(float(text))
        if abs(whole := int(text)) < 2**63:
            found.append(whole)
    with suppress(ValueError):
        found.append(base64.b64decode(text, validate=True))
    return found + ([text == "true"] if text in ("true", "false") else [])


def _converted(column: Sequence[Any], read: Callable[[Json], Json] | None) -> Sequence[Json]:
    """Convert a whole column as `converter` would. Most columns need no look at each value."""
    types = set(map(type, column))
    if bytes in types or (float in types and (math.inf in column or -math.inf in column)):
        column = list(map(plain, column))
    if read is _moment and types == {str} and _PLAIN_MOMENTS.fullmatch(lines := "\n".join(column) + "\n"):
        with suppress(ValueError):
            list(map(datetime.fromisoformat, column))  # a day that does not exist is kept as it is
            return lines.replace(" ", "T").split()
    if read is _boolean and types == {int} and set(column) <= {0, 1}:
        return list(map(bool, column))
    return list(map(read, column)) if read else column


def _reader_for(declared: str) -> Callable[[Json], Json] | None:
    readers = {"BOOL": _boolean, "JSON": _json, "DATE": _moment, "TIME": _moment}
    return next((read for word, read in readers.items() if word in declared), None)


def _boolean(value: Json) -> Json:
    return bool(value) if value in (0, 1) else value


def _json(value: Json) -> Json:
    if isinstance(value, str):
        with suppress(ValueError):
            parsed = parse_exactly(value)
            check(parsed, ("table", "key", "column"))
            return parsed
    return value


def _moment(value: Json) -> Json:
    if not isinstance(value, str):
        return value
    if _SPACED_MOMENT.fullmatch(value):
        with suppress(ValueError):
            return datetime.fromisoformat(value).isoformat()
    return whole[1] if (whole := _WHOLE_SECONDS.fullmatch(value)) else value
