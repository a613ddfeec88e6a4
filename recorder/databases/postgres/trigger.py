"""The trigger that we put on each table of our PostgreSQL copy, and how its notifications are read."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import psycopg

from recorder.databases.postgres.catalog import OUR_TRIGGER

FORMATS = (
    "DateStyle = ISO",
    "IntervalStyle = iso_8601",
    "TimeZone = UTC0",
    "extra_float_digits = 1",
    "bytea_output = hex",
)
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
USERS_RELATIONS = """
pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace AND n.nspname !~ '^(pg_|information_schema$)'
"""
# A trigger is not given the value of a virtual column.
_UNFOLLOWED = f"""
SELECT format('%I.%I', nspname, relname) FROM {USERS_RELATIONS}
WHERE relkind = 'r' AND pg_has_role(relowner, 'USAGE')
AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND tgname = '{OUR_TRIGGER}' AND tgenabled = 'A')
AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attgenerated = 'v')
"""


def install(driver: Any) -> None:
    """Only ever in our own copy. A table that the role does not own gets no trigger, and is read whole."""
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


def rows_in(payloads: Iterable[str]) -> Iterator[tuple[int, str, int]]:
    """For each row that was sent: its table's oid, its text, and 1 if it came or -1 if it went."""
    parts: list[str] = []
    for payload in payloads:
        oid, _, text = payload[_UUID_END:].partition(" ")
        if payload[0] == ">":
            parts.append(text)
        else:
            yield int(oid), text or bytes.fromhex("".join(parts)).decode(), 1 if payload[0] == "+" else -1
            parts = []


def went_and_came(rows: Counter[str]) -> tuple[list[str], list[str]]:
    return list((-rows).elements()), list(rows.elements())
