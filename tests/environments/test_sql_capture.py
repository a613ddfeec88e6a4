"""Captured changes against the full read, under random SQL from a second process."""

import contextlib
import os
import shutil
import sqlite3
from random import Random

import pytest
from sqlalchemy import NullPool, create_engine

from recorder.databases.postgres import undo
from recorder.databases.private import PrivateDatabase
from recorder.databases.scripts import Script
from recorder.databases.state import Reader
from recorder.state.codec import dumps, loads
from recorder.state.diff import changes
from recorder.state.history import History
from recorder.state.keys import SCHEMA
from recorder.state.patches import make_patch
from recorder.state.tables import from_stored_form, stored_form
from recorder.state.values import same
from tests.environments.random_sql import DDL, SCHEMAS, SEEDS, WRITES, second_process, statement
from tests.environments.sql_shop import read_tables

LAYOUTS = ["page_size = 512", "auto_vacuum = FULL", "encoding = 'UTF-16le'", "auto_vacuum = INCREMENTAL"]


@pytest.fixture(scope="module")
def write():
    with second_process() as run:
        yield run


@pytest.fixture(params=["sqlite", "large sqlite", "postgresql"])
def system(request, monkeypatch):
    if request.param == "large sqlite":
        monkeypatch.setenv("TRIALSCOPE_SQLITE_COMPARE_MIB", "0")
    return request.param


@pytest.fixture
def kind(system):
    return system.removeprefix("large ")


@pytest.fixture
def database(kind, request, tmp_path, write, monkeypatch):
    """Makes the original, and treats it as a large one."""
    monkeypatch.setattr("recorder.databases.state.PAGED_ABOVE_ROWS", 100)
    monkeypatch.setattr("recorder.databases.postgres.catalog.PAGE_ROWS", 60)
    monkeypatch.setattr(undo, "UNDO_ABOVE_BYTES", 0)
    is_sqlite = kind == "sqlite"
    url = f"sqlite:///{tmp_path}/app.db" if is_sqlite else request.getfixturevalue("postgres_url")
    url = url.replace("+psycopg", "")

    @contextlib.asynccontextmanager
    async def started(layout="page_size = 4096", change_url=str, **settings):
        assert (
            write(url, (f"PRAGMA {layout}; PRAGMA synchronous = OFF;" if is_sqlite else "") + SCHEMAS[kind])
            is None
        )
        private = PrivateDatabase(change_url(url), tmp_path / "suite.yaml", **settings)
        try:
            await private.start()
            yield private
        finally:
            await private.stop()

    started.url = url
    return started


def connect(url):
    url = url.replace("postgresql:", "postgresql+psycopg:")
    return create_engine(url, poolclass=NullPool, isolation_level="AUTOCOMMIT").connect()


def full_read(url):
    with connect(url) as db:
        return read_tables(db, None)


def tables(state):
    return {name: value for name, value in state.items() if name != SCHEMA}


def listed(before, after):
    return sorted(
        (change.path, change.op, loads(dumps([change.before, change.after])))
        for change in changes(before, after)
    )


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("keep", ["all", "touched"])
async def test_captured_changes_equal_the_difference_of_two_full_reads(
    database, system, kind, write, keep, seed, monkeypatch
):
    if keep == "touched":  # so that a large file's log is let go of many times
        monkeypatch.setattr("recorder.databases.sqlite.log.MOST_LOG_BYTES", 50_000)
    random = Random(f"{kind} {keep} {seed}")
    async with database(random.choice(LAYOUTS), keep=keep) as private:
        as_made, names = full_read(database.url), []
        for templates in (WRITES[kind], WRITES[kind] + DDL[kind] * 2, []):
            async with private.open() as copy, contextlib.AsyncExitStack() as stack:
                names.append(copy.name)
                oracle = stack.enter_context(connect(copy.url))
                state, truth = await copy.observe(), read_tables(oracle, None)
                assert same(truth, as_made) and same(state, truth)
                history = History(from_stored_form(*loads(dumps(stored_form(state)))))
                for _ in range(20 if templates else 0):
                    ran = [statement(random, templates) for _ in range(random.choice([1, 1, 2, 4]))]
                    write(copy.url, *ran)
                    (before, state), (was, truth) = (
                        (state, await copy.observe()),
                        (truth, read_tables(oracle, None)),
                    )
                    assert same(tables(state), truth), [each[:200] for each in ran]
                    history.append(loads(dumps(make_patch(before, state))))
                    stored = tables(history.before(history.steps)), tables(history.final)
                    assert listed(*stored) == listed(was, truth), [each[:200] for each in ran]
        assert same(full_read(database.url), as_made)
    # PostgreSQL may refuse an undoing, such as one that swaps unique values.
    if (system, keep) == ("large sqlite", "all"):
        assert len(set(names)) == 1


async def test_a_write_reads_no_table_and_is_undone_with_its_sequence(database, system, write, monkeypatch):
    async with database() as private:
        read = Reader.read
        monkeypatch.setattr(Reader, "read", lambda *given: pytest.fail("read") if given[2] else read(*given))
        seen = []
        for _ in range(2):
            async with private.open() as copy:
                before = await copy.observe()
                script = "INSERT INTO orders (n) VALUES (1); DELETE FROM orders WHERE id = 7"
                assert write(copy.url, script) is None
                seen.append((copy.name, [each[:2] for each in listed(before, await copy.observe())]))
    assert seen[0][1] == seen[1][1]
    assert (seen[0][0] == seen[1][0]) == (system != "sqlite")  # a small file is copied anew
    assert seen[0][1] == [
        ("/lines/7,a%2C1", "remove"),
        ("/log", "replace"),
        ("/orders/301", "add"),
        ("/orders/7", "remove"),
    ]


@pytest.mark.parametrize("keep", ["all", "touched"])
async def test_any_row_can_be_looked_up_by_its_key(database, write, keep, tmp_path):
    (tmp_path / "setup.sql").write_text("INSERT INTO visits VALUES ('2026-01-05 10:00:00.000000', 'é/x', 1)")
    async with database(keep=keep, setup="setup.sql") as private, private.open() as copy:
        state, truth = await copy.observe(), full_read(copy.url)
        for name in ("orders", "lines", "tags", "visits"):
            key = list(truth[name])[-1]
            assert state[name][key] == truth[name][key] and len(state[name]) == len(truth[name])
            assert not any(other in state[name] for other in ("07", "x,y", "1" * 30, "", "\0", "\ud800"))


async def test_a_tasks_setup_is_part_of_its_initial_state(database, write, tmp_path):
    setup = (Script("DELETE FROM orders WHERE id < 9; CREATE TABLE own (id int PRIMARY KEY)", tmp_path),)
    async with database(keep="touched") as private:
        for scripts in (setup, (), setup):
            async with private.open(scripts) as copy:
                assert same(await copy.observe(), full_read(copy.url))
                write(copy.url, "UPDATE orders SET n = 50 WHERE id < 20; INSERT INTO own VALUES (1)")
                assert same(await copy.observe(), truth := full_read(copy.url))
                assert ("own" in truth, "1" in truth["orders"]) == (bool(scripts), not scripts)


async def test_the_schema_is_in_the_state_only_while_it_differs(database, kind, write):
    async with database() as private, private.open() as copy:
        write(copy.url, "CREATE INDEX by_the_application ON log (n)")
        before = await copy.observe()
        assert SCHEMA not in before
        trigger = "gone" if kind == "sqlite" else "gone ON orders"
        write(
            copy.url, f"DROP VIEW busy; DROP INDEX by_n; DROP TRIGGER {trigger}; ALTER TABLE visits ADD c int"
        )
        assert [path for path, *_ in listed(before, await copy.observe())] == [
            "/$schema/indexes/by_n",
            "/$schema/tables/visits",
            "/$schema/triggers/" + ("gone" if kind == "sqlite" else "orders.gone"),
            "/$schema/views/busy",
        ]


async def test_a_change_to_the_schema_that_is_taken_back_leaves_none(database, write):
    async with database() as private, private.open() as copy:
        before = await copy.observe()
        write(copy.url, "ALTER TABLE spare RENAME TO other")
        assert set((await copy.observe())[SCHEMA]["tables"]) == {"spare", "other"}
        write(copy.url, "ALTER TABLE other RENAME TO spare")
        assert same(before, await copy.observe())


async def test_an_agent_that_lists_the_tables_meets_none_of_ours(database, kind):
    listing = {"sqlite": "SELECT name FROM sqlite_master", "postgresql": "SELECT tablename FROM pg_tables"}
    async with database() as private, private.open() as copy:
        found = []
        for url in (database.url, copy.url):
            with connect(url) as db:
                found.append(sorted(db.exec_driver_sql(listing[kind]).scalars()))
    assert found[0] == found[1]


@pytest.mark.parametrize("system", ["postgresql"], indirect=True)
async def test_a_role_that_is_no_superuser_can_undo_too(database, write):
    role = database.url.rpartition("/")[2]
    write(
        database.url, f"CREATE ROLE {role} LOGIN CREATEDB PASSWORD 'x'; ALTER DATABASE {role} OWNER TO {role}"
    )
    write(database.url, f"ALTER DATABASE {role} SET role = {role}")

    def as_role(url):
        write(url, f"ALTER DATABASE {role} RESET role")
        return f"postgresql://{role}:x@{url.partition('@')[2]}"

    async with database(change_url=as_role) as private:
        as_made, names = full_read(database.url), set()
        for _ in range(3):
            async with private.open() as copy:
                names.add(copy.name)
                assert same(full_read(copy.url), as_made)
                script = "UPDATE orders SET n = 0 WHERE id = 2; DELETE FROM orders WHERE id = 1;"
                assert write(copy.url, script + "INSERT INTO orders (n) VALUES (5)") is None
    assert len(names) == 1


@pytest.mark.parametrize("system", ["sqlite", "large sqlite"], indirect=True)
async def test_a_copy_that_is_still_connected_to_is_not_used_again(database):
    async with database() as private:
        async with private.open() as first:
            lingering = sqlite3.connect(first.name, isolation_level=None)
            lingering.execute("DELETE FROM tags")
        async with private.open() as second:
            lingering.close()
            assert second.name != first.name and len(full_read(second.url)["tags"]) == 300


@pytest.mark.parametrize("system", ["sqlite", "large sqlite"], indirect=True)
@pytest.mark.parametrize("replace", [shutil.copyfile, os.replace])
async def test_a_file_that_the_application_replaces_is_read_whole(database, write, tmp_path, replace):
    write(f"sqlite:///{tmp_path}/other.db", "CREATE TABLE orders (id int PRIMARY KEY)")
    place = tmp_path / "trial" / "app.db"
    async with database() as private:
        async with private.open(at=place) as copy:
            replace(tmp_path / "other.db", place)
            assert await copy.observe() == {"orders": {}}
            write(copy.url, "INSERT INTO orders VALUES (1)")
            assert await copy.observe() == {"orders": {"1": {"id": 1}}}
        shutil.rmtree(place.parent)
        async with private.open(at=place) as copy:
            assert len(full_read(copy.url)["orders"]) == 300
