"""What a database hides, drops or refuses must never look like a fact about the agent."""

import asyncio
import contextlib
import os
import sqlite3

import pytest
from sqlalchemy import make_url

from recorder.databases.postgres import dump
from recorder.databases.shared import Database
from recorder.errors import BadInput, TrialFault
from recorder.state.keys import SCHEMA
from recorder.state.tables import kept_part
from tests.environments.sql_shop import TASK, postgres_shop, shop, sql, sqlite_shop

__all__ = ["postgres_shop", "shop", "sqlite_shop"]

HIDE = """ALTER TABLE orders ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
CREATE POLICY own ON orders USING (id = current_setting('app.order', true)::int)"""


def as_owner(shop):
    """Hands the database to a role that is no superuser, and gives that role's URL."""
    role = make_url(shop.url).database
    with shop.connect() as db:
        db.execute(f"CREATE ROLE {role} LOGIN CREATEDB PASSWORD 'x'; ALTER DATABASE {role} OWNER TO {role}")
        for table in ("orders", "lines", "notes", "audit"):
            db.execute(f"ALTER TABLE {table} OWNER TO {role}")
    return f"postgresql://{role}:x@127.0.0.1:{shop.server.port}/{role}"


async def test_rows_that_a_policy_hides_are_seen_or_the_run_is_refused(postgres_shop):
    url = as_owner(postgres_shop)
    async with postgres_shop.trial(url=url) as trial:
        await trial.observe()
        assert (await sql(trial, HIDE)).error is None
        with pytest.raises(TrialFault, match="row-level security"):
            await trial.observe()
    with postgres_shop.connect() as db:
        db.execute(HIDE)
    for keep in ("all", "touched"):
        with pytest.raises(BadInput, match=r'row-level security policy for table "orders".*BYPASSRLS'):
            async with postgres_shop.started(url=url, keep=keep):
                pass
    with pytest.raises(BadInput, match="row-level security"):
        Database(url, postgres_shop.folder).read()
    async with postgres_shop.trial() as trial:
        assert list((await trial.observe())["orders"]) == ["1", "2"]


@pytest.mark.parametrize("superuser", [True, False])
async def test_a_database_in_use_is_copied_with_its_grants(postgres_shop, monkeypatch, superuser):
    monkeypatch.setenv("PATH", f"{postgres_shop.server.bin}{os.pathsep}{os.environ['PATH']}")
    url = as_owner(postgres_shop)
    owner = make_url(url).username
    with postgres_shop.connect() as application:  # its `note` function stays another role's
        application.execute(f"CREATE ROLE {owner}_clerk; GRANT {owner}_clerk TO {owner}")
        application.execute(f"GRANT SELECT, UPDATE ON orders TO {owner}_clerk")
        async with postgres_shop.trial(url=postgres_shop.url if superuser else url) as trial:
            clerk = f"SET LOCAL ROLE {owner}_clerk"
            assert (await sql(trial, clerk, "UPDATE orders SET total = 1")).error is None
            assert "permission denied" in (await sql(trial, clerk, "DELETE FROM orders")).error
            assert (await trial.observe())["orders"]["2"]["total"] == 1
            owners = await sql(trial, "SELECT tableowner FROM pg_tables WHERE tablename = 'orders'")
    assert owners.value == [{"tableowner": owner}]


def test_only_a_setting_that_an_older_server_lacks_is_passed_over(monkeypatch):
    """The first text is what pg_restore 18 says to a server of version 15."""
    said = (
        "pg_restore: error: could not execute query: ERROR:  unrecognized configuration parameter "
        '"transaction_timeout"\nCommand was: SET transaction_timeout = 0;\n'
    )
    url = make_url("postgresql://")
    monkeypatch.setattr(dump, "_run", lambda command, *_: command == ["pg_restore"] and said)
    dump.copy(url, url)
    said += 'pg_restore: error: COPY failed for table "orders": ERROR:  invalid input'
    with pytest.raises(BadInput, match="COPY failed"):
        dump.copy(url, url)


async def test_a_trial_waits_for_a_server_that_restarts(postgres_shop):
    async def first_state(environment):
        async with environment.open(TASK) as trial:
            return await trial.observe()

    async with postgres_shop.started() as environment:
        before = await first_state(environment)
        with postgres_shop.server.stopped():
            waiting = asyncio.create_task(first_state(environment))
            await asyncio.sleep(0.4)
            assert not waiting.done()
        assert await waiting == before


async def test_a_dump_that_uses_unistr_loads(sqlite_shop):
    text = r"a\u000ab\\u0041\00e9\+01F600\U0001F600"
    (sqlite_shop.folder / "dump.sql").write_text(f"INSERT INTO audit VALUES(unistr('{text}'));")
    async with sqlite_shop.trial(setup="dump.sql") as trial:
        assert (await trial.observe())["audit"] == [{"what": "a\nb\\u0041é😀😀"}]


@pytest.mark.parametrize("keep", [None, "touched"])
def test_a_database_that_is_not_ours_is_read_only_after_a_commit(shop, keep):
    def run(statement):
        is_sqlite = shop.url.startswith("sqlite")
        with contextlib.closing(
            sqlite3.connect(shop.folder / "app.db") if is_sqlite else shop.connect()
        ) as db:
            db.execute(statement)
            db.commit()

    with contextlib.closing(Database(shop.url, shop.folder / "suite.yaml", keep=keep)) as database:
        first = database.read()
        assert database.read() is first
        for total in (7, 8):
            run(f"UPDATE orders SET total = {total} WHERE id = 2")
            orders = kept_part(database.read())[0]["orders"]
            assert (orders["2"]["total"], list(orders)) == (total, ["2"] if keep else ["1", "2"])
        run("DROP TABLE notes")
        assert list(database.read()[SCHEMA]["tables"]) == ["notes"]
