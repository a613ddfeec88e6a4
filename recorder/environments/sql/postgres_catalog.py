"""Reads PostgreSQL. The server writes each row as JSON, so no type is beyond the driver."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from recorder.environments.sql.catalog import Catalog, Table, quoted
from recorder.environments.sql.values import binary, parse_exactly
from recorder.state.codec import Json

# A column's "type" is the function that prints it, which a domain shares with its base type.
_TABLES = """
SELECT CASE WHEN pg_table_is_visible(c.oid) THEN c.relname::text ELSE n.nspname || '.' || c.relname END,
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
# In the same statement as the rows, so that it also holds on a connection in autocommit mode.
_FORMATS = """
WITH formats AS MATERIALIZED (
    SELECT set_config('TimeZone', 'UTC0', true), set_config('IntervalStyle', 'iso_8601', true),
           set_config('DateStyle', 'ISO', true), set_config('bytea_output', 'hex', true),
           set_config('extra_float_digits', '1', true))
"""
_BETWEEN_ROWS = "\x01"  # JSON never holds a raw control character


class PostgresCatalog(Catalog):
    def version(self) -> Hashable:
        return tuple(self.query("SELECT pg_current_snapshot()::text")[0])

    def tables(self) -> list[Table]:
        return [
            Table(name, schema, local_name, kind, tuple(map(tuple, columns)), tuple(key), by_default)
            for name, schema, local_name, kind, columns, key, by_default in self.query(_TABLES)
        ]

    def rows(self, tables: Sequence[Table]) -> list[list[Any]]:
        selects = ", ".join(map(_select, tables))
        [(texts,)] = self.query(f"{_FORMATS} SELECT ARRAY[{selects}]::text[] FROM formats")
        return [text.split(_BETWEEN_ROWS) if text else [] for text in texts]

    def converter(self, table: Table) -> Callable[[Any], dict[str, Json]]:
        binaries = [name for name, printer in table.columns if printer.startswith("byteaout")]

        def convert(row: str) -> dict[str, Json]:
            record: dict[str, Json] = parse_exactly(row)
            for name in binaries:
                record[name] = _from_hex(record[name])
            return record

        return convert


def _select(table: Table) -> str:
    casts = {"cash_out": "::numeric", "cash_out[]": "::numeric[]"}
    columns = ", ".join(quoted(name) + casts.get(printer, "") for name, printer in table.columns)
    order = "ORDER BY " + ", ".join(f"t.{quoted(column)}" for column in table.key) if table.key else ""
    only = "ONLY" if table.kind == "r" else ""  # a table that inherits from it is read under its own name
    return (
        f"(SELECT string_agg(to_json(t.*)::text, chr({ord(_BETWEEN_ROWS)}) {order})"
        f" FROM (SELECT {columns} FROM {only} {table.sql}) t)"
    )


def _from_hex(value: Json) -> Json:
    if isinstance(value, list):
        return [_from_hex(item) for item in value]
    return None if value is None else binary(bytes.fromhex(value.removeprefix("\\x")))
