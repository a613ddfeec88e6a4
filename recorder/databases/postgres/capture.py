"""Captures the changes to a PostgreSQL copy with a trigger that sends each row, before and after, by NOTIFY.

Notifications arrive only once their transaction has committed, and need no table that an agent could meet.
What fires no row trigger (TRUNCATE, ALTER, a trigger turned off) shows in the system catalogs instead.
"""

import secrets
import time
from collections import Counter, defaultdict, deque
from contextlib import suppress
from typing import Any, NamedTuple

import psycopg

from recorder.databases.capture import Capture, CapturedRows, Changed
from recorder.databases.catalog import Table
from recorder.databases.postgres.catalog import OUR_TRIGGER, PostgresCatalog
from recorder.databases.postgres.trigger import USERS_RELATIONS, rows_in, went_and_came
from recorder.databases.postgres.undo import WRITERS, Undo
from recorder.errors import TrialFault

_WAIT_SECONDS = 60

# Each catalog row carries the transaction that wrote it, so a change that was taken back shows too.
_CATALOGS = {
    **dict.fromkeys(("class", "trigger", "constraint", "rewrite", "attrdef", "policy"), "oid"),
    **dict.fromkeys(("enum", "proc", "namespace"), "oid"),
    "attribute": "attrelid",
    "inherits": "inhrelid",
    "index": "indexrelid",
}
_SCHEMA_STAMP = "SELECT " + ", ".join(
    f"({WRITERS} pg_{name} WHERE {column} >= 16384)" for name, column in _CATALOGS.items()
)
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
        self._stamp, self._parts = self.catalog.query(_SCHEMA_STAMP), self._read_parts()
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
        if (stamp := self.catalog.query(_SCHEMA_STAMP)) == self._stamp:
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
                for records, texts in zip(changes, went_and_came(self._new[part.oid]), strict=True):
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

    def resume(self) -> bool:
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
        for oid, text, count in rows_in(iter(self._next_payload, mark)):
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
