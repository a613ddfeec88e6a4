"""The suite's setup file and a task's own setup."""

import contextlib
import sqlite3
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from recorder.databases.scripts import postgres_statements, sqlite_statements
from recorder.errors import BadInput
from recorder.suite.model import Task
from tests.environments.sql_shop import TASK, postgres_shop, shop, sql, sqlite_shop

__all__ = ["postgres_shop", "shop", "sqlite_shop"]


async def initial(environment, task):
    async with environment.open(task) as trial:
        return await trial.observe()


async def test_a_task_builds_on_the_suites_setup_and_its_repeats_start_alike(shop):
    (shop.folder / "all.sql").write_bytes(
        "-- it's; fine\r\nINSERT INTO audit VALUES ('100% é')".encode("utf-16")
    )
    (shop.folder / "OWN.SQL").write_text("BEGIN; DELETE FROM orders WHERE id = 2;; /* no commit */")
    own = Task(id="own", setup=["OWN.SQL", "UPDATE lines SET sku = CAST(random() AS text)"])
    async with shop.started([own, TASK], setup="all.sql") as environment:
        state = await initial(environment, own)
        assert state["audit"] == [{"what": "100% é"}, {"what": "gone; 2"}]
        assert await initial(environment, own) == state
        assert (await initial(environment, TASK))["audit"] == [{"what": "100% é"}]


async def test_a_mistake_is_found_at_the_start_with_its_line(shop):
    broken = "SELECT ';';\n\n-- then\nDELETE FROM typo;"
    (shop.folder / "setup.sql").write_text(broken)
    for settings, cause in (
        ({"setup": "setup.sql"}, "setup.sql: line 4: .*typo"),
        ({"tasks": [Task(id="a", setup=broken)]}, "suite.yaml: task a, setup, line 4 of its SQL: .*typo"),
        ({"tasks": [Task(id="a", setup="SELECT 1;\nSELECT '\0';")]}, "line 2 of its SQL"),
        ({"tasks": [Task(id="a", setup="gone.sql")]}, "gone.sql: cannot be read"),
        ({"tasks": [Task(id="a", setup={"a": 1})]}, "task a, setup: must be SQL"),
        ({"tasks": [Task(id="a", state={"/a": 1})]}, "task a, state: .*`setup`"),
    ):
        with pytest.raises(BadInput, match=cause):
            async with shop.started(**settings):
                pass
    assert shop.copies() == []


async def test_an_empty_dump_is_refused(sqlite_shop):
    (sqlite_shop.folder / "dump.sql").touch()
    with pytest.raises(BadInput, match="leaves the database with no table"):
        async with sqlite_shop.started(url="sqlite://", setup="dump.sql"):
            pass


async def assert_the_dump_behaves_as_the_original(shop, empty):
    states = []
    for settings in ({}, {"url": empty, "setup": "dump.sql"}):
        async with shop.trial(**settings) as trial:
            assert (await sql(trial, "DELETE FROM orders WHERE id = 2")).error is None
            states.append(await trial.observe())
    assert states[0] == states[1] and {"what": "gone; 2"} in states[0]["audit"]


async def test_a_sqlite_dump_is_a_setup(sqlite_shop):
    with contextlib.closing(sqlite3.connect(sqlite_shop.folder / "app.db")) as db:
        (sqlite_shop.folder / "dump.sql").write_text("\n".join(db.iterdump()))
    await assert_the_dump_behaves_as_the_original(sqlite_shop, "sqlite://")


async def test_a_postgres_dump_is_a_setup(postgres_shop):
    with postgres_shop.connect() as db:
        db.execute(
            r"""INSERT INTO audit VALUES (E'it''s; \\. $$\n'), (E'\\.');
            CREATE FUNCTION sign_of(n int) RETURNS int BEGIN ATOMIC
                SELECT 1; SELECT CASE WHEN n < 0 THEN -1 ELSE 1 END; END;
            CREATE RULE twice AS ON INSERT TO notes DO ALSO (NOTIFY a; NOTIFY b)"""
        )
    command = [postgres_shop.server.bin / "pg_dump", postgres_shop.url.replace("+psycopg", "")]
    subprocess.run([*command, "-f", postgres_shop.folder / "dump.sql"], check=True)
    await assert_the_dump_behaves_as_the_original(postgres_shop, postgres_shop.server.url(""))


@pytest.mark.parametrize("split", [sqlite_statements, postgres_statements])
@given(st.lists(st.lists(st.sampled_from([";", "''", '"', "--", "/*", "$$", "\\", "\n", "(", "END"]))))
def test_nothing_inside_a_text_ends_a_statement(split, texts):
    statements = [f"SELECT '{''.join(parts)}';" for parts in texts]
    assert [found.sql for found in split("/* ; ' */ -- ; '\n".join(statements))] == statements
