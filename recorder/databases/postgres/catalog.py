"""Reads PostgreSQL. The server writes each row as JSON, so no type is beyond the driver."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta, timezone
from typing import Any
from zoneinfo import ZoneInfo

from recorder.databases.catalog import (
    PAGE_ROWS,
    Catalog,
    Definition,
    Position,
    Record,
    Table,
    quoted,
)
from recorder.databases.postgres.definitions import DEFINITIONS, RELATION_NAME, SEQUENCES
from recorder.databases.values import binary, parse_exactly
from recorder.errors import TrialFault
from recorder.state.codec import Json, digest, loads, to_text
from recorder.state.columns import JSON_NULL, ColumnType

FORMATS = (
    "DateStyle = ISO",
    "IntervalStyle = iso_8601",
    "TimeZone = UTC0",
    "extra_float_digits = 1",
    "bytea_output = hex",
)
"""The settings under which our trigger writes a row as text."""
# A column's "type" is the function that prints it, which a domain shares with its base type.
_TABLES = f"""
SELECT {RELATION_NAME},
       n.nspname, c.relname, c.relkind::text,
       ARRAY(SELECT ARRAY[a.attname::text, coalesce(element.typoutput, t.typoutput)::text
                                           || CASE WHEN element.oid IS NULL THEN '' ELSE '[]' END]
             FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid
             LEFT JOIN pg_type element ON element.oid = t.typelem AND t.typcategory = 'A'
             WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum),
       ARRAY(SELECT a.attname::text
             FROM pg_constraint k, unnest(k.conkey) WITH ORDINALITY AS part(number, place), pg_attribute a
             WHERE k.conrelid = c.oid AND k.contype = 'p' AND a.attrelid = c.oid AND a.attnum = part.number
             ORDER BY part.place),
       c.relkind IN ('r', 'p') AND NOT c.relispartition AND NOT EXISTS (
           SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e')
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND n.nspname !~ '^(pg_|information_schema$)'
ORDER BY 1
"""
# With `row_security` off, a policy that would hide rows from this role is an error instead.
_SETTINGS = """
SELECT set_config('TimeZone', 'UTC0', true), set_config('IntervalStyle', 'iso_8601', true),
       set_config('DateStyle', 'ISO', true), set_config('bytea_output', 'hex', true),
       set_config('extra_float_digits', '1', true), set_config('row_security', 'off', true),
       set_config('statement_timeout', '0', true), set_config('jit', 'off', true)
"""
_BETWEEN_ROWS = "\x01"  # JSON never holds a raw control character
_WITHOUT_FRACTIONS = (
    *("int2out", "int4out", "int8out", "boolout", "textout", "varcharout", "bpcharout"),
    *("date_out", "uuid_out", "enum_out", "timestamp_out", "timestamptz_out"),
)
"""A quick parser reads the JSON of these types exactly."""
_NO_FRACTION = re.compile(r"\.00+\b")
_LONG_NUMBER = re.compile(r"[\d.]{16}")  # a float holds any shorter one exactly
_CASTS = {"cash_out": "::numeric", "cash_out[]": "::numeric[]"}
_UNSEARCHABLE = re.compile(r"\[\]$|^(bytea|jsonb_|record_|cash_|reg)")
_TYPES: dict[str, ColumnType] = {
    **dict.fromkeys(("timestamp_out", "timestamptz_out", "date_out"), "timestamp"),
    **dict.fromkeys(("time_out", "timetz_out"), "time"),
    **dict.fromkeys(("numeric_out", "cash_out"), "decimal"),
    **dict.fromkeys(("json_out", "jsonb_out"), "json"),
    **dict.fromkeys(("inet_out", "cidr_out"), "address"),
    "interval_out": "interval",
    "boolout": "boolean",
    "uuid_out": "uuid",
    "bpcharout": "padded",
    "citextout": "caseless",
}
_ZONE = """
SELECT reset_val, extract(epoch FROM (now() AT TIME ZONE reset_val) - (now() AT TIME ZONE 'UTC'))::int
FROM pg_settings WHERE name = 'TimeZone'
"""
_READABLE_SEQUENCES = f"""
SELECT name, coalesce(owner, ''), seqincrement, sql FROM ({SEQUENCES}) s
WHERE NOT seqcycle AND has_sequence_privilege(seqrelid, 'SELECT') AND has_schema_privilege(schema, 'USAGE')
"""


class HiddenRows(TrialFault):
    """The role may not read all of a table, so a change to the rest would go unseen."""


class PostgresCatalog(Catalog):
    _sequences: list[Any] | None = None

    def tables(self) -> list[Table]:
        return [
            Table(name, schema, local_name, kind, tuple(map(tuple, columns)), tuple(key), by_default)
            for name, schema, local_name, kind, columns, key, by_default in self.query(_TABLES)
        ]

    def definitions(self) -> list[Definition]:
        self._sequences = None
        found = self.query(DEFINITIONS)
        return [
            Definition(kind, name, table, text, whole and tuple(whole))
            for kind, name, table, text, whole in found
            if text is not None
        ]

    def positions(self) -> dict[str, Position]:
        from psycopg.errors import UndefinedTable

        if self._sequences is None:
            self._sequences = self.query(_READABLE_SEQUENCES)
        reads = ", ".join(
            f"(SELECT last_value + is_called::int * {step}::numeric FROM {sql})"
            for _, _, step, sql in self._sequences
        )
        try:
            [(values,)] = self.query(f"SELECT ARRAY[{reads}]") if reads else [([],)]
        except UndefinedTable:  # it was dropped just now
            self._sequences = None
            return self.positions()
        listed = zip(self._sequences, values, strict=True)
        return {name: Position(table, int(value), step) for (name, table, step, _), value in listed}

    def compared_as(self, declared: str) -> ColumnType | None:
        return _TYPES.get(declared.removesuffix("[]").rpartition(".")[2])

    def zone(self) -> str:
        [(name, offset)] = self.query(_ZONE)
        with suppress(KeyError, ValueError, OSError):
            return ZoneInfo(name).key
        return datetime.now(timezone(timedelta(seconds=offset))).strftime("%z")

    def rows(self, tables: Sequence[Table]) -> list[list[Any]]:
        selects = ", ".join(_select(table, table.own_rows) for table in tables)
        texts = self._value(f"ARRAY[{selects}]::text[]")
        return [text.split(_BETWEEN_ROWS) if text else [] for text in texts]

    def rows_from_text(self, table: Table, row_type: str, texts: Sequence[str]) -> list[Any]:
        """Rows as in `rows`, from the text that the server wrote for them."""
        return self._rows_of(table, f"unnest({literal(list(texts))}::text[]::{row_type}[])") if texts else []

    def converter(self, table: Table) -> Callable[[Any], Record]:
        binaries = [name for name, printer in table.columns if printer.startswith("byteaout")]

        def convert(row: str) -> Record:
            record: Record = parse_exactly(row)
            for name in binaries:
                record[name] = _from_hex(record[name])
            return record

        return convert

    def pages(self, table: Table) -> Iterator[list[Sequence[Json]]]:
        """The server writes each column of a page as one JSON list, so the driver makes no row."""
        columns = ", ".join(f"json_agg({_as_in_state(*column)})::text" for column in table.columns)
        key, printers = ", ".join(map(quoted, table.key)), [printer for _, printer in table.columns]

        def read(after: str | None) -> Any:
            last = f"unnest(ARRAY[{literal(after)}]::{table.sql}[])"
            later = f"WHERE ({key}) > (SELECT {key} FROM {last})" if after else ""
            return self.query(
                f"WITH page AS (SELECT * FROM {table.own_rows} t {later} {_order(table)} LIMIT {PAGE_ROWS})"
                f" SELECT (SELECT ROW(t.*)::text FROM (SELECT * FROM page OFFSET {PAGE_ROWS - 1}) t),"
                f" {columns} FROM page"
            )[0]

        with self._reading(), ThreadPoolExecutor(1) as ahead:
            page: Future[Any] | None = ahead.submit(read, None)
            while page:
                last_row, *texts = page.result()
                page = ahead.submit(read, last_row) if last_row else None  # the server works while we convert
                if texts[0]:
                    yield list(map(_converted, texts, printers))

    def candidates(self, table: Table, parts: Sequence[str]) -> list[Any]:
        from psycopg import DataError

        printers = dict(table.columns)
        try:
            conditions = [
                f"{quoted(column)} = {literal(part)}"
                for column, part in zip(table.key, parts, strict=True)
                if not _UNSEARCHABLE.search(printers[column])
            ]
            return self._rows_of(table, f"{table.own_rows} WHERE {' AND '.join(conditions) or 'true'}")
        except (DataError, UnicodeError):  # no value of the column's type is written that way
            return []

    def digest(self, table: Table) -> str:
        with self._reading():
            found = self.query(f"SELECT sum(hashtextextended(ROW(t.*)::text, 0)) FROM {table.own_rows} t")
        return digest(repr((table.columns, found)).encode())

    def counts(self, tables: Sequence[Table]) -> dict[Table, int]:
        selects = ", ".join(f"(SELECT count(*) FROM {table.own_rows})" for table in tables)
        return dict(zip(tables, self._value(f"ARRAY[{selects}]::bigint[]") if tables else (), strict=True))

    def _rows_of(self, table: Table, source: str) -> list[Any]:
        text = self._value(_select(table, source))
        return text.split(_BETWEEN_ROWS) if text else []

    def _value(self, expression: str) -> Any:
        """One message to the server, which makes it one transaction even in autocommit mode."""
        with _all_rows_seen():
            cursor = self.driver.execute(f"{_SETTINGS}; SELECT {expression}", prepare=False)
        cursor.nextset()
        return cursor.fetchone()[0]

    @contextmanager
    def _reading(self) -> Iterator[None]:
        with _all_rows_seen(), self.driver.transaction():
            self.driver.execute(_SETTINGS)
            yield


@contextmanager
def _all_rows_seen() -> Iterator[None]:
    from psycopg.errors import InsufficientPrivilege

    try:
        yield
    except InsufficientPrivilege as error:
        advice = "connect as a role that may read it all (BYPASSRLS), or leave it out of `tables`"
        raise HiddenRows(f"not every row can be seen: {error.diag.message_primary}; {advice}") from None


def lock_timeout(seconds: float) -> str:
    """The statement after which a read gives up on a lock, such as that of an uncommitted ALTER TABLE."""
    return f"SET lock_timeout = {min(max(1, round(seconds * 1000)), 2**31 - 1)}"


def literal(value: object) -> str:
    from psycopg.sql import quote  # the driver is optional

    return quote(value)


def removed_and_added(rows: Counter[str]) -> tuple[list[str], list[str]]:
    """The rows with a negative count, and those with a positive one."""
    return list((-rows).elements()), list(rows.elements())


def _select(table: Table, source: str) -> str:
    columns = ", ".join(f"{_as_in_state(name, printer)} AS {quoted(name)}" for name, printer in table.columns)
    return (
        f"(SELECT string_agg(to_json(t.*)::text, chr({ord(_BETWEEN_ROWS)}) {_order(table)})"
        f" FROM (SELECT {columns} FROM {source}) t)"
    )


def _as_in_state(name: str, printer: str) -> str:
    column = quoted(name)
    if printer in ("json_out", "jsonb_out"):
        is_null = f"{printer.removesuffix('_out')}_typeof({column}) = 'null'"
        return f"CASE WHEN {is_null} THEN '{to_text(JSON_NULL)}' ELSE {column} END"
    return column + _CASTS.get(printer, "")


def _order(table: Table) -> str:
    return "ORDER BY " + ", ".join(f"t.{quoted(column)}" for column in table.key) if table.key else ""


def _converted(listed: str, printer: str) -> Sequence[Json]:
    if printer == "numeric_out" and not _LONG_NUMBER.search(listed):
        return list(loads(_NO_FRACTION.sub("", listed)))
    values: list[Json] = loads(listed) if printer in _WITHOUT_FRACTIONS else parse_exactly(listed)
    return list(map(_from_hex, values)) if printer.startswith("byteaout") else values


def _from_hex(value: Json) -> Json:
    if isinstance(value, list):
        return [_from_hex(item) for item in value]
    return None if value is None else binary(bytes.fromhex(value.removeprefix("\\x")))
