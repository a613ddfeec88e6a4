"""Reads SQLite, where a declared type is only a hint: a value that does not fit it is kept as stored."""

import base64
import math
import re
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from datetime import datetime
from functools import cache, partial
from itertools import islice
from operator import itemgetter
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from recorder.databases.catalog import (
    PAGE_ROWS,
    Catalog,
    Definition,
    Position,
    Record,
    Table,
    quoted,
)
from recorder.databases.sqlite.file import DatabaseFile
from recorder.databases.values import parse_exactly, plain
from recorder.state.codec import Json, check, dumps
from recorder.state.columns import JSON_NULL, ColumnType

_SPACED_MOMENT = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d(:\d\d(\.\d{1,6})?)?(Z|[+-]\d\d(:?\d\d)?)?")
_WHOLE_SECONDS = re.compile(r"(\d\d:\d\d:\d\d)\.0+")
_PLAIN_MOMENT = r"\d{4}-\d\d-\d\d(?:[ T]\d\d:\d\d:\d\d(?:\.(?!0{6})\d{6})?)?"
_PLAIN_MOMENTS = re.compile(f"(?:{_PLAIN_MOMENT}\n)*+", re.ASCII)
_DAY_OR_SECOND = re.compile(r"\d{4}-\d\d-\d\d|\d\d:\d\d:\d\d")
_QUOTED_WORD = re.compile(r'"(\w+)"')
_COLLATION = re.compile(r"""\bCOLLATE\s*(?:["'`\[]([^"'`\]]+)|([\w$]+))""", re.IGNORECASE)
_BUILT_IN_COLLATIONS = ("BINARY", "NOCASE", "RTRIM")
_HIDDEN_COLUMN, _COMPUTED_WHEN_READ = 1, 2
_DECIMAL = re.compile(r"NUMERIC|DECIMAL|NUMBER|MONEY|CURRENCY|^DEC\b")
_SCALE = re.compile(r",\s*(\d{1,2})\s*\)")
_LEAST_PLACES = 4
_MANY_PLACES = re.compile(rb"\.\d{%d}\d|e" % _LEAST_PLACES)
_DIGITS_OF_NOISE = 13
"""A number with fewer significant digits was written as it is, and is not the rounding error of a sum."""
_TYPES: list[tuple[re.Pattern[str], ColumnType]] = [
    (_DECIMAL, "decimal"),
    (re.compile("BOOL"), "boolean"),
    (re.compile("JSON"), "json"),
    (re.compile("DATE|TIMESTAMP"), "timestamp"),
    (re.compile("TIME"), "time"),
    (re.compile("UUID|GUID|UNIQUEIDENTIFIER"), "uuid"),
]
_KINDS = {"table": "tables", "index": "indexes", "view": "views", "trigger": "triggers"}


def connect_to_read(file: str, option: str = "mode=ro", timeout: float = 5) -> sqlite3.Connection:
    """By default, a connection that never moves the log into the file, not even as the last to close."""
    uri = f"{Path(file).as_uri()}?{option}"
    return sqlite3.connect(uri, timeout, uri=True, isolation_level=None, check_same_thread=False)


class SqliteCatalog(Catalog):
    def tables(self) -> list[Table]:
        shadows = self.shadow_tables()
        found = []
        listing = "SELECT name, type FROM main.sqlite_master WHERE type IN ('table', 'view') ORDER BY name"
        for name, kind in self.query(listing):
            by_default = kind == "table" and not name.startswith("sqlite_") and name not in shadows
            # A view of a dropped table, or a virtual table whose module is not loaded, has no columns.
            described = self._pragma(f"PRAGMA main.table_xinfo({quoted(name)})")
            if columns := [column for column in described if self._can_read(name, column)]:
                key = tuple(column.name for column in sorted(columns, key=lambda c: c.pk) if column.pk)
                typed = tuple((column.name, column.type.upper()) for column in columns)
                found.append(Table(name, "main", name, kind, typed, key, by_default))
        return found

    def positions(self) -> dict[str, Position]:
        if not self.query("SELECT 1 FROM main.sqlite_master WHERE name = 'sqlite_sequence'"):
            return {}
        counted = self.query(
            "SELECT name, coalesce(CAST(seq AS int), 0) + 1 FROM main.sqlite_master"
            " LEFT JOIN main.sqlite_sequence USING (name) WHERE type = 'table'"
        )
        return {name: Position(name, following) for name, following in counted}

    def compared_as(self, declared: str) -> ColumnType | None:
        return next((kind for pattern, kind in _TYPES if pattern.search(declared)), None)

    def zone(self) -> str:
        """SQLite has no server, so the zone is that of this machine."""
        return datetime.now().astimezone().strftime("%z")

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
        """The tables in which virtual tables keep their data, where we can read the virtual table itself."""
        listed = self._pragma("PRAGMA main.table_list")
        readable = {row.name for row in listed if row.type == "virtual" and row.ncol}
        return {
            row.name for row in listed if row.type == "shadow" and row.name.rpartition("_")[0] in readable
        }

    def has_own_collation(self, table: Table) -> bool:
        """Whether only the application knows the order of a table's key, so that we must not search by it."""
        indexes = self._pragma(f"PRAGMA main.index_list({quoted(table.local_name)})")
        keys = (
            self._pragma(f"PRAGMA main.index_xinfo({quoted(i.name)})") for i in indexes if i.origin == "pk"
        )
        return any(column.coll.upper() not in _BUILT_IN_COLLATIONS for key in keys for column in key)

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
            yield list(map(_converted, _columns_of(rows), readers))

    def candidates(self, table: Table, parts: Sequence[str]) -> list[Any]:
        declared = dict(table.columns)
        conditions, values = [], list[object]()
        bytewise = " COLLATE BINARY" if self.has_own_collation(table) else ""
        for column, part in zip(table.key, parts, strict=True):
            read, name = _reader_for(declared[column]), quoted(column) + bytewise
            if read is _moment and (start := _DAY_OR_SECOND.match(part)):
                conditions.append(f"{name} BETWEEN ? AND ?")
                values += [start[0], start[0] + "~"]
            elif (
                read in (None, _boolean, _moment) and "\\x" not in part
            ):  # else too many spellings read alike
                spellings = _spellings(part)
                conditions.append(f"{name} IN ({', '.join('?' * len(spellings))})")
                values += spellings
        return self.query(f"{select_from(table)} WHERE {' AND '.join(conditions) or 1}", *values)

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
            cursor = self._execute(sql, values)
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

    def _execute(self, sql: str, values: Sequence[object] = ()) -> Any:
        """SQLite will not even scan a table whose collation it lacks, so those get a stand-in."""
        try:
            return self.driver.execute(sql, values)
        except sqlite3.OperationalError as error:
            if not re.search("no query solution|no such collation", str(error)):
                raise
        for (text,) in self.query("SELECT sql FROM main.sqlite_master WHERE sql NOT NULL"):
            for name in map("".join, _COLLATION.findall(text)):
                if name.upper() not in _BUILT_IN_COLLATIONS:
                    self.driver.create_collation(name, lambda a, b: (a > b) - (a < b))
        self.driver.execute("PRAGMA writable_schema = RESET")  # or it remembers that the table is unusable
        return self.driver.execute(sql, values)

    def _can_read(self, table: str, column: Any) -> bool:
        """False for a hidden column, and for one that the application's own function computes when read."""
        if column.hidden == _COMPUTED_WHEN_READ:
            try:
                self._execute(f"SELECT t.{quoted(column.name)} FROM main.{quoted(table)} t LIMIT 0")
            except sqlite3.OperationalError as error:
                if "function" not in str(error):
                    raise
                return False
        return bool(column.hidden != _HIDDEN_COLUMN)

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


def select_from(table: Table) -> str:
    return f"SELECT {', '.join(quoted(name) for name, _ in table.columns)} FROM {table.sql}"


def _select(table: Table) -> str:
    # Bytewise, since a column's own collation may exist only in the user's application.
    order = ", ".join(f"{quoted(column)} COLLATE BINARY" for column in table.key)
    return select_from(table) + (f" ORDER BY {order}" if order else "")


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


def _columns_of(rows: Sequence[Sequence[Any]]) -> list[list[Any]]:
    """Unlike `zip(*rows)`, this makes no object for each row, which would keep the garbage collector busy."""
    return [list(map(itemgetter(place), rows)) for place in range(len(rows[0]))]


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
    if isinstance(read, partial) and not _MANY_PLACES.search(dumps(column)):
        return column  # decimals with no rounding error
    return list(map(read, column)) if read else column


@cache
def _reader_for(declared: str) -> Callable[[Json], Json] | None:
    if _DECIMAL.search(declared):
        scale = _SCALE.search(declared)
        return partial(_decimal, max(int(scale[1]) if scale else 0, _LEAST_PLACES))
    readers = {"BOOL": _boolean, "JSON": _json, "DATE": _moment, "TIME": _moment}
    return next((read for word, read in readers.items() if word in declared), None)


def _decimal(places: int, value: Json) -> Json:
    """SQLite keeps a decimal as a binary float, so 1.98 + 0.99 is 2.9699999999999998. This reads 2.97."""
    if type(value) is not float or (nearest := round(value, places)) == value:
        return value
    digits = repr(abs(value)).partition("e")[0].replace(".", "").strip("0")
    if len(digits) >= _DIGITS_OF_NOISE and abs(nearest - value) <= 10.0 ** -(places + 3):
        return nearest + 0.0  # never -0.0
    return float(f"{value:.15g}")


def _boolean(value: Json) -> Json:
    return bool(value) if value in (0, 1) else value


def _json(value: Json) -> Json:
    if isinstance(value, str):
        with suppress(ValueError):
            parsed = parse_exactly(value)
            check(parsed, ("table", "key", "column"))
            return dict(JSON_NULL) if parsed is None else parsed
    return value


def _moment(value: Json) -> Json:
    if not isinstance(value, str):
        return value
    if _SPACED_MOMENT.fullmatch(value):
        with suppress(ValueError):
            return datetime.fromisoformat(value).isoformat()
    return whole[1] if (whole := _WHOLE_SECONDS.fullmatch(value)) else value
