"""Tells whether the user's own PostgreSQL database has been written to, with nothing installed in it.

A small table is scanned, which is exact. For a large one we take the server's counts of written rows, which
a session may report some seconds late.
"""

import time
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any, NamedTuple

import psycopg

from recorder.databases.postgres.catalog import lock_timeout
from recorder.databases.postgres.definitions import USERS_RELATIONS, WRITERS

SCANNED_UP_TO_BYTES = 1024 * 1024
_LOCK_SECONDS = 2.0
_REPORT_SECONDS = 11.0
_RETRY_SECONDS = 0.1
_TABLES = f"""
SELECT format('%%I.%%I', nspname, relname), c.xmin::text, CASE
    WHEN pg_relation_size(c.oid) > %s OR relrowsecurity
         OR NOT (has_table_privilege(c.oid, 'SELECT') AND has_schema_privilege(n.oid, 'USAGE'))
    THEN pg_stat_get_tuples_inserted(c.oid) + pg_stat_get_tuples_updated(c.oid)
         + pg_stat_get_tuples_deleted(c.oid) END
FROM {USERS_RELATIONS} WHERE relkind = 'r' ORDER BY 1
"""
_NEW_SESSIONS = """
SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND backend_start >= %s
AND backend_type = 'client backend' AND application_name <> current_setting('application_name')
"""


class OriginalStamp(NamedTuple):
    taken: Any
    """The server's time."""
    writes: list[Any]
    may_lag: bool


def original_stamp(connect: Callable[[], Any]) -> OriginalStamp | None:
    """None if the database takes no connection from us, or is locked."""
    with suppress(psycopg.Error), closing(connect()) as driver:
        return _read(driver)
    return None


def has_changed(before: OriginalStamp, connect: Callable[[], Any]) -> bool:
    """A database that could be read before and cannot now counts as changed."""
    deadline = time.monotonic() + _REPORT_SECONDS
    with suppress(psycopg.Error), closing(connect()) as driver:
        while True:
            # A session reports its counts before it ends, so we look for sessions first.
            [(may_report,)] = driver.execute(_NEW_SESSIONS, [before.taken]) if before.may_lag else [(0,)]
            if _read(driver).writes != before.writes:
                return True
            if not may_report or time.monotonic() > deadline:
                return False
            time.sleep(_RETRY_SECONDS)
    return True


def _read(driver: Any) -> OriginalStamp:
    driver.execute(f"{lock_timeout(_LOCK_SECONDS)}; SET jit = off")
    tables = driver.execute(_TABLES, [SCANNED_UP_TO_BYTES]).fetchall()
    scans = [f"({WRITERS} ONLY {name})" for name, _, counted in tables if counted is None]
    scans.append(f"({WRITERS} pg_proc WHERE oid >= 16384)")
    [(taken, scanned)] = driver.execute(f"SELECT now(), ARRAY[{', '.join(scans)}]")
    return OriginalStamp(taken, [tables, scanned], len(scans) <= len(tables))
