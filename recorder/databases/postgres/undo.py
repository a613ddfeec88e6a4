"""Writes back what a trial changed in a large PostgreSQL copy, which is quicker than copying it again."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Self

import psycopg

from recorder.databases.catalog import quoted
from recorder.databases.postgres.catalog import FORMATS, PostgresCatalog, literal, removed_and_added
from recorder.databases.postgres.definitions import OUR_TRIGGER, USERS_RELATIONS, WRITERS

_MOST_UNDONE = 100_000
# A small database is copied in a moment, and an undone row may come back in another place in its table.
UNDO_ABOVE_BYTES = 16 * 1024 * 1024
_AS_SENT = "; ".join(f"SET LOCAL {setting}" for setting in FORMATS)
_EVERY_CATALOG = """
SELECT relname FROM pg_class WHERE relnamespace = 'pg_catalog'::regnamespace AND relkind = 'r'
AND NOT relisshared AND relname !~ '^pg_(statistic|namespace$)' AND has_table_privilege(oid, 'SELECT')
"""
_OTHER_STAMPS = """
(SELECT string_agg(xmin::text, ' ' ORDER BY oid) FROM pg_namespace WHERE nspname !~ '^pg_'),
(SELECT xmin::text FROM pg_database WHERE datname = current_database()),
(SELECT string_agg(s.xmin::text, ' ') FROM pg_db_role_setting s JOIN pg_database d ON d.oid = setdatabase
 WHERE datname = current_database())
"""
_CAN_UNDO = f"""
SELECT pg_database_size(current_database()) > %s AND NOT EXISTS (SELECT FROM pg_largeobject_metadata)
AND NOT EXISTS (SELECT FROM {USERS_RELATIONS}
    WHERE relkind = 'r' AND has_table_privilege(c.oid, 'INSERT, UPDATE, DELETE')
    AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND tgname = '{OUR_TRIGGER}'))
"""
_SEQUENCES = f"SELECT c.oid, format('%I.%I', nspname, relname) FROM {USERS_RELATIONS} WHERE relkind = 'S'"
_OTHERS = """
SELECT pg_terminate_backend(pid) FROM pg_stat_activity
WHERE datname = current_database() AND pid <> pg_backend_pid() AND backend_type = 'client backend'
"""
_COLUMNS = """
SELECT attname, attidentity = 'a', EXISTS (
    SELECT FROM pg_constraint WHERE conrelid = attrelid AND contype = 'p' AND attnum = ANY(conkey))
FROM pg_attribute WHERE attrelid = %s AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
"""
_USERS_TRIGGERS = f"""
SELECT format('ALTER TABLE ONLY %s', tgrelid::regclass), quote_ident(tgname) FROM pg_trigger
WHERE NOT tgisinternal AND tgenabled = 'O' AND tgname <> '{OUR_TRIGGER}'
"""


class Undo:
    def __init__(self, catalog: PostgresCatalog) -> None:
        self._catalog, self._driver = catalog, catalog.driver
        self._sequences, self._as_made = self._read_sequences(), self._read_every_catalog()

    @classmethod
    def if_possible(cls, catalog: PostgresCatalog) -> Self | None:
        """The undoing of a new copy, or None unless we would see every write to it."""
        with suppress(psycopg.errors.InsufficientPrivilege):
            if catalog.query(_CAN_UNDO, UNDO_ABOVE_BYTES)[0][0]:
                return cls(catalog)
        return None

    def end_other_sessions(self) -> None:
        while self._catalog.query(_OTHERS):
            self._driver.execute("SELECT pg_sleep(0.002)")

    def write_back(self, rows: Mapping[int, Counter[str]], names: Mapping[int, str]) -> bool:
        """Undo `rows`, keyed by table oid. False after a change to the catalogs, or a very large one."""
        changed = {oid: counts for oid, counts in rows.items() if any(counts.values())}
        if self._read_every_catalog() != self._as_made or sum(map(len, changed.values())) > _MOST_UNDONE:
            return False
        if not changed.keys() <= names.keys():
            return False
        self._write([step for oid in changed for step in self._undoing(oid, names[oid], changed[oid])])
        return True

    def _read_sequences(self) -> str:
        """The statement that puts every sequence back to where it now stands."""
        reads = [
            f"SELECT {oid}, last_value, is_called FROM {name}"
            for oid, name in self._catalog.query(_SEQUENCES)
        ]
        found = self._catalog.query(" UNION ALL ".join(reads)) if reads else []
        return ";".join(f"SELECT setval({oid}, {value}, {called})" for oid, value, called in found)

    def _read_every_catalog(self) -> list[Any]:
        stamps = (f"({WRITERS} pg_catalog.{name})" for (name,) in sorted(self._catalog.query(_EVERY_CATALOG)))
        return self._catalog.query(f"SELECT {', '.join(stamps)}, {_OTHER_STAMPS}")

    def _write(self, steps: list[str]) -> None:
        """Run the steps with the user's triggers off, as one statement that checks foreign keys last."""
        with self._driver.transaction():
            triggers = self._catalog.query(_USERS_TRIGGERS) if steps else []
            with suppress(psycopg.errors.InsufficientPrivilege), self._driver.transaction():
                self._driver.execute("SET LOCAL session_replication_role = replica")
                triggers = []
            for table, trigger in triggers:
                self._driver.execute(f"{table} DISABLE TRIGGER {trigger}")
            if steps:
                named = ", ".join(f"step{number} AS ({step})" for number, step in enumerate(steps))
                self._driver.execute(f"{_AS_SENT}; WITH {named} SELECT; SET CONSTRAINTS ALL IMMEDIATE")
            for table, trigger in triggers:
                self._driver.execute(f"{table} ENABLE TRIGGER {trigger}")
            self._driver.execute(self._sequences or "SELECT")
        if triggers:
            self._as_made = self._read_every_catalog()

    def _undoing(self, oid: int, table: str, rows: Counter[str]) -> list[str]:
        columns = [
            (quoted(name), fixed, is_key) for name, fixed, is_key in self._catalog.query(_COLUMNS, oid)
        ]
        removed, added = (f"{literal(texts)}::text[]" for texts in removed_and_added(rows))
        was, now = f"unnest({removed}::{table}[]) was", f"unnest({added}::{table}[]) now"
        names = ", ".join(name for name, _, _ in columns)
        insert = f"INSERT INTO {table} ({names}) OVERRIDING SYSTEM VALUE SELECT {names} FROM {was}"
        if not (key := [name for name, _, is_key in columns if is_key]):
            numbered = f"SELECT ctid, text, row_number() OVER (PARTITION BY text) FROM ONLY {table} t"
            surplus = f"SELECT text, row_number() OVER (PARTITION BY text) FROM unnest({added}) text"
            found = f"{numbered}, CAST(ROW(t.*) AS text) text WHERE text = ANY({added})"
            places = f"SELECT ctid FROM ({found}) a JOIN ({surplus}) b USING (text, row_number)"
            return [insert, f"DELETE FROM ONLY {table} WHERE ctid = ANY(ARRAY({places}))"]

        def alike(one: str, other: str) -> str:
            return " AND ".join(f"{one}.{name} = {other}.{name}" for name in key)

        settings = ", ".join(f"{name} = was.{name}" for name, fixed, _ in columns if not fixed)
        return [
            f"{insert} WHERE NOT EXISTS (SELECT FROM {now} WHERE {alike('was', 'now')})",
            *(
                [f"UPDATE ONLY {table} t SET {settings} FROM {was} WHERE {alike('t', 'was')}"]
                if settings
                else []
            ),
            f"DELETE FROM ONLY {table} t USING {now} WHERE {alike('t', 'now')}"
            f" AND NOT EXISTS (SELECT FROM {was} WHERE {alike('was', 'now')})",
        ]
