"""Captures the changes to a PostgreSQL copy with a trigger that sends each row, before and after, by NOTIFY.

Notifications arrive only once their transaction has committed, and need no table that an agent could meet.
What fires no row trigger (TRUNCATE, ALTER, a trigger turned off) shows in the system catalogs instead.
"""

import secrets
import time
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import psycopg

from recorder.databases.capture import Capture, CapturedRows, Changed
from recorder.databases.catalog import Table
from recorder.databases.postgres.catalog import FORMATS, PostgresCatalog, removed_and_added
from recorder.databases.postgres.definitions import OUR_TRIGGER, USERS_RELATIONS, WRITERS, schema_stamp
from recorder.databases.postgres.undo import Undo
from recorder.errors import TrialFault

_WAIT_SECONDS = 60
# A notification holds 8,000 bytes, so a long row goes in parts. Equal ones would be merged, hence the uuid.
_SEND = """
IF TG_OP <> '{unless}' THEN
    rest := {row}::text;
    IF octet_length(rest) > 7800 THEN
        bytes := convert_to(rest, 'UTF8');
        FOR start IN 1..length(bytes) BY 3900 LOOP
            PERFORM pg_notify('{channel}', '>' || gen_random_uuid() || ' '
                || encode(substr(bytes, start, 3900), 'hex'));
        END LOOP;
        rest := '';
    END IF;
    PERFORM pg_notify('{channel}', '{sign}' || gen_random_uuid() || TG_RELID || ' ' || rest);
END IF;
"""
_FUNCTION = f"""
CREATE SCHEMA IF NOT EXISTS {OUR_TRIGGER};
CREATE OR REPLACE FUNCTION {OUR_TRIGGER}.send() RETURNS trigger LANGUAGE plpgsql
SET search_path = pg_catalog SET {" SET ".join(FORMATS)}
AS $$ DECLARE rest text; bytes bytea; BEGIN
{_SEND.format(unless="INSERT", row="OLD", sign="-", channel=OUR_TRIGGER)}
{_SEND.format(unless="DELETE", row="NEW", sign="+", channel=OUR_TRIGGER)}
RETURN NULL; END $$
"""
_UUID_END = 37
# A trigger is not given the value of a virtual column.
_UNFOLLOWED = f"""
SELECT format('%I.%I', nspname, relname) FROM {USERS_RELATIONS}
WHERE relkind = 'r' AND pg_has_role(relowner, 'USAGE')
AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND tgname = '{OUR_TRIGGER}' AND tgenabled = 'A')
AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attgenerated = 'v')
"""

# As an internal trigger, ours is left out by pg_dump. Only a superuser may make one, or disable one, so it
# stays as it is where it would be the first to keep a table's owner from DISABLE TRIGGER ALL.
_HIDE = f"""
UPDATE pg_trigger SET tgisinternal = true FROM pg_class c JOIN pg_roles r ON r.oid = relowner
WHERE c.oid = tgrelid AND tgname = '{OUR_TRIGGER}' AND NOT tgisinternal
AND (rolsuper OR EXISTS (SELECT FROM pg_trigger other WHERE other.tgrelid = c.oid AND other.tgisinternal))
"""
_PARTS = f"""
SELECT n.nspname, c.relname, p.oid::bigint, format('%I.%I', pn.nspname, p.relname), g.tgenabled = 'A',
       p.relpersistence = 'u',
       concat_ws(' ', p.relfilenode, g.xmin, (SELECT xmin FROM pg_proc WHERE oid = g.tgfoid),
           ({WRITERS} pg_inherits WHERE inhrelid = p.oid), p.relrowsecurity, c.relrowsecurity,
           ({WRITERS} pg_attribute WHERE attrelid IN (p.oid, c.oid)),
           (SELECT conkey FROM pg_constraint WHERE conrelid = c.oid AND contype = 'p'),
           c.relforcerowsecurity, types.stamp)
FROM {USERS_RELATIONS}
CROSS JOIN (SELECT concat(({WRITERS} pg_enum), ({WRITERS} pg_attribute WHERE attrelid IN (
    SELECT oid FROM pg_class WHERE relkind = 'c'))) AS stamp) types
CROSS JOIN LATERAL (SELECT c.oid UNION SELECT relid FROM pg_partition_tree(c.oid)) part(oid)
JOIN pg_class p ON p.oid = part.oid AND p.relkind <> 'p' JOIN pg_namespace pn ON pn.oid = p.relnamespace
LEFT JOIN pg_trigger g ON g.tgrelid = p.oid AND g.tgname = '{OUR_TRIGGER}'
WHERE c.relkind IN ('r', 'p') ORDER BY 1, 2, 3
"""


class _Part(NamedTuple):
    """A table that holds rows itself: an ordinary one, or a partition."""

    oid: int
    sql: str
    followed: bool | None
    unlogged: bool
    stamp: str


class PostgresCapture(Capture):
    catalog: PostgresCatalog

    def __init__(self, driver: Any) -> None:
        """`driver` is a connection of our own, in autocommit mode, to a new copy."""
        self._driver, self.catalog = driver, PostgresCatalog(driver)
        driver.execute(f"LISTEN {OUR_TRIGGER}; SET jit = off; SET idle_in_transaction_session_timeout = 0")
        [(sees_large_objects,)] = self.catalog.query("SELECT has_table_privilege('pg_largeobject', 'SELECT')")
        self._stamp_query = schema_stamp(sees_large_objects)
        self._stamp, self._parts = self.catalog.query(self._stamp_query), self._read_parts()
        self._waiting = waiting = deque[str]()
        driver.add_notify_handler(lambda notification: waiting.append(notification.payload))
        self._new: dict[int, Counter[str]] = {}
        self._whole_trial: defaultdict[int, Counter[str]] = defaultdict(Counter)
        # A crash of the server empties an unlogged table, in the template too.
        self._doubted = {name for name, parts in self._parts.items() if any(p.unlogged for p in parts)}
        self._reread: set[tuple[str, str]] = set()
        self._undo = None if self._doubted else Undo.if_possible(self.catalog)

    def advance(self) -> Changed:
        self._receive()
        # A table was read whole a moment after the last notification, so later ones may be in it already.
        written = {
            name for name in self._reread if any(p.oid in self._new for p in self._parts.get(name, ()))
        }
        self._reread, self._doubted = written | self._doubted, set()
        if (stamp := self.catalog.query(self._stamp_query)) == self._stamp:
            return "rows"
        self._stamp, before, self._parts = stamp, self._parts, self._read_parts()
        self._reread |= {name for name in self._parts | before if before.get(name) != self._parts.get(name)}
        return "schema"

    def changes_in(self, table: Table) -> CapturedRows | None:
        name = table.schema, table.local_name
        parts = self._parts.get(name, [])
        if name in self._reread or not parts or not all(part.followed for part in parts):
            return None
        changes, convert = CapturedRows([], []), self.catalog.converter(table)
        try:
            for part in (part for part in parts if part.oid in self._new):
                for records, texts in zip(changes, removed_and_added(self._new[part.oid]), strict=True):
                    records += map(convert, self.catalog.rows_from_text(table, part.sql, texts))
        except (psycopg.DataError, psycopg.IntegrityError, psycopg.ProgrammingError):
            self._doubted.add(name)  # it was altered just now
            return None
        return changes

    def undo(self) -> bool:
        """Our trigger sees the undoing too, so it is known to be exact when all changes add up to none."""
        if self._undo is None:
            return False
        with suppress(psycopg.Error):
            self._undo.end_other_sessions()
            self._receive()
            names = {part.oid: part.sql for parts in self._parts.values() for part in parts}
            if not self._undo.write_back(self._whole_trial, names):
                return False
            self._receive()
            exact = not any(any(rows.values()) for rows in self._whole_trial.values())
            self._whole_trial.clear()
            return exact
        return False

    def resume(self, at: Path | None = None) -> bool:
        with suppress(psycopg.Error):  # the server has restarted, and may have lost the undoing
            self._receive()
            return not self._whole_trial and not self._reread
        return False

    def close(self) -> None:
        self._driver.close()

    def _receive(self) -> None:
        """Notifications come in the order of their commits, so one of our own marks the end."""
        mark = secrets.token_hex(8)
        self._driver.execute("SELECT pg_notify(%s, %s)", (OUR_TRIGGER, mark))
        new: defaultdict[int, Counter[str]] = defaultdict(Counter)
        for oid, text, count in _rows_in(iter(self._next_payload, mark)):
            new[oid][text] += count
        self._new = dict(new)
        for oid, rows in new.items():
            self._whole_trial[oid].update(rows)

    def _next_payload(self) -> str:
        deadline = time.monotonic() + _WAIT_SECONDS
        while not self._waiting:
            if time.monotonic() > deadline:
                raise TrialFault("the database sends no notifications; connect without a pooler")
            self._driver.execute("SELECT pg_sleep(0.001)")
        return self._waiting.popleft()

    def _read_parts(self) -> dict[tuple[str, str], list[_Part]]:
        found = defaultdict(list)
        for schema, name, *part in self.catalog.query(_PARTS):
            found[schema, name].append(_Part(*part))
        return dict(found)


def install(driver: Any) -> None:
    """Put our trigger on the tables of our own copy. One that the role does not own is read whole."""
    tables = [name for (name,) in driver.execute(_UNFOLLOWED)]
    with suppress(psycopg.errors.InsufficientPrivilege), driver.transaction():
        # The user's event triggers would take ours for a change to their schema.
        with suppress(psycopg.errors.InsufficientPrivilege), driver.transaction():
            driver.execute("SET LOCAL session_replication_role = replica")
        driver.execute(_FUNCTION)
        for name in tables:
            driver.execute(
                f"DROP TRIGGER IF EXISTS {OUR_TRIGGER} ON {name};"
                f"CREATE TRIGGER {OUR_TRIGGER} AFTER INSERT OR UPDATE OR DELETE ON {name}"
                f" FOR EACH ROW EXECUTE FUNCTION {OUR_TRIGGER}.send();"
                f"ALTER TABLE {name} ENABLE ALWAYS TRIGGER {OUR_TRIGGER}"
            )
        with suppress(psycopg.errors.InsufficientPrivilege), driver.transaction():
            driver.execute(_HIDE)


def _rows_in(payloads: Iterable[str]) -> Iterator[tuple[int, str, int]]:
    """For each row that was sent: its table's oid, its text, and 1 if added or -1 if removed."""
    parts: list[str] = []
    for payload in payloads:
        oid, _, text = payload[_UUID_END:].partition(" ")
        if payload[0] == ">":
            parts.append(text)
        else:
            yield int(oid), text or bytes.fromhex("".join(parts)).decode(), 1 if payload[0] == "+" else -1
            parts = []
