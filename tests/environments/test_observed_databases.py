"""Each trial's copy of a database, which the agent writes to over a connection of its own."""

import os
from pathlib import Path

import pytest
from sqlalchemy import NullPool, create_engine, make_url

from recorder.environments.registry import create_environment
from recorder.errors import BadInput, TrialFault
from tests.environments.served import session_on, started, suite_with

TABLES = "create table notes(id integer primary key, body text); insert into notes values (1, 'old')"
OLD = {"notes": {"1": {"id": 1, "body": "old"}}}


def execute(url, *statements):
    address = make_url(url)
    address = address if address.drivername == "sqlite" else address.set("postgresql+psycopg")
    with create_engine(address, poolclass=NullPool).begin() as db:
        results = [db.exec_driver_sql(each) for text in statements for each in text.split(";")]
        return results[-1].all() if results[-1].returns_rows else None


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, tmp_path):
    url = (
        f"sqlite:///{tmp_path}/app.db"
        if request.param == "sqlite"
        else request.getfixturevalue("postgres_url")
    )
    execute(url, TABLES)
    return url


async def test_each_trial_has_a_copy_and_no_inherited_variable_leads_to_the_original(
    database, tmp_path, monkeypatch
):
    monkeypatch.setenv("APP_DATABASE", database)
    environment = {
        "kind": "observed",
        "database": "${APP_DATABASE}",
        "agent_env": {"DB": "${TRIAL_DATABASE_URL}"},
    }
    environment["observe"] = {"/files": {"files": "${TRIAL_DIR}"}}
    setup = [{"file": "a/b.txt", "text": "hello"}, {"sql": "insert into notes values (2, '${TRIAL_DIR}/a')"}]
    suite = suite_with(tmp_path, environment, {"setup": setup})
    notes = OLD["notes"] | {"2": {"id": 2, "body": "${TRIAL_DIR}/a"}}
    initial = {"notes": notes, "files": {"a": {"b.txt": "hello"}}}
    async with started(suite) as environment:
        for _ in range(2):
            async with environment.open(suite.tasks[0]) as one, environment.open(suite.tasks[0]) as two:
                assert await one.observe() == initial
                variables = environment.agent_variables(one)
                assert variables["DB"] == variables["APP_DATABASE"] == variables["TRIAL_DATABASE_URL"]
                execute(variables["DB"], "delete from notes")
                assert (await one.observe())["notes"] == {}
                assert await two.observe() == initial
    assert execute(database, "select * from notes") == [(1, "old")]


async def test_watching_reads_the_database_itself_and_installs_nothing(database, tmp_path):
    suite = suite_with(
        tmp_path, {"kind": "observed", "database": database, "reset": {"sql": "delete from notes"}}
    )
    listing = "select name from sqlite_master" if "sqlite" in database else "select tgname from pg_trigger"
    before, environment = execute(database, listing), create_environment(suite)
    async with environment.open_in_place(suite) as session:
        assert await session.observe() == OLD
        execute(session.variables["TRIAL_DATABASE_URL"], "update notes set body = 'new'")
        assert (await session.observe())["notes"]["1"]["body"] == "new"
        assert execute(database, listing) == before
    await environment.stop()
    assert execute(database, "select body from notes") == [("new",)]


async def test_a_file_of_the_trials_folder_is_read_as_tables_only(tmp_path):
    (tmp_path / "seed/data").mkdir(parents=True)
    execute(f"sqlite:///{tmp_path}/seed/data/app.db", TABLES)
    seeded = (tmp_path / "seed/data/app.db").read_bytes()
    observe = {"/db": {"sql": "sqlite:///${TRIAL_DIR}/data/app.db"}, "/files": {"files": "${TRIAL_DIR}"}}
    suite = suite_with(tmp_path, {"kind": "observed", "trial_dir": "seed", "observe": observe})
    async with started(suite) as environment:
        for replace in (False, True, False):
            async with environment.open(suite.tasks[0]) as session:
                assert await session.observe() == {"db": OLD, "files": {"data": {}}}
                file = Path(session.variables["TRIAL_DIR"], "data/app.db")
                if replace:
                    for part in file.parent.iterdir():
                        part.unlink()
                    execute(f"sqlite:///{file}", TABLES)
                execute(f"sqlite:///{file}", "update notes set body = 'new'")
                assert (await session.observe())["db"] == {"notes": {"1": {"id": 1, "body": "new"}}}
    assert (tmp_path / "seed/data/app.db").read_bytes() == seeded
    assert os.listdir(tmp_path / "seed/data") == ["app.db"]


async def test_a_database_that_the_reset_makes_is_read_too(tmp_path):
    make = [
        "python3",
        "-c",
        f"import sqlite3; sqlite3.connect('${{TRIAL_DIR}}/app.db').executescript({TABLES!r})",
    ]
    keys = {"reset": {"command": make}, "observe": {"/": {"sql": "sqlite:///${TRIAL_DIR}/app.db"}}}
    async with session_on(suite_with(tmp_path, {"kind": "observed", **keys})) as session:
        assert await session.observe() == OLD


async def test_observe_may_place_the_copy(database, tmp_path):
    keys = {"database": database, "observe": {"/db": {"sql": "${TRIAL_DATABASE_URL}"}}}
    async with session_on(suite_with(tmp_path, {"kind": "observed", **keys})) as session:
        assert await session.observe() == {"db": OLD}


@pytest.mark.parametrize(
    ("keys", "setup", "error", "cause"),
    [
        ({"database": "sqlite:///absent.db"}, None, BadInput, "no such database"),
        ({"database": "mysql://me@127.0.0.1/app"}, None, BadInput, "environment, database: must start with"),
        ({"tables": ["nots"]}, None, BadInput, "no table 'nots'"),
        ({}, {"sql": "delete from nots"}, TrialFault, "the reset failed: .*no such table: nots"),
        ({}, {"file": "../outside", "text": ""}, TrialFault, "not inside the trial's folder"),
        ({}, {"file": "a"}, BadInput, "needs its text"),
        ({"observe": {"/notes": {"files": "${TRIAL_DIR}"}}}, None, TrialFault, "such as a table"),
    ],
)
async def test_mistakes_are_named(tmp_path, keys, setup, error, cause):
    execute(f"sqlite:///{tmp_path}/app.db", TABLES)
    with pytest.raises(error, match=cause):
        environment = {"kind": "observed", "database": "sqlite:///app.db", **keys}
        async with session_on(suite_with(tmp_path, environment, {"setup": setup})) as session:
            await session.observe()


async def test_the_sql_kind_observes_further_paths(tmp_path):
    execute(f"sqlite:///{tmp_path}/app.db", TABLES)
    (tmp_path / "tools.py").write_text(
        "from pathlib import Path\n"
        "def mail(db):\n"
        "    db.exec_driver_sql('delete from notes')\n"
        "    Path(__file__).with_name('mail.txt').write_text('sent')\n"
    )
    keys = {"observe": {"/mail": {"files": "mail.txt"}}, "reset": {"command": "rm -f mail.txt"}}
    environment = {"kind": "sql", "url": "sqlite:///app.db", "tools": "tools.py", **keys}
    suite = suite_with(tmp_path, environment, {"setup": "update notes set body = 'set up'"})
    async with started(suite) as environment:
        assert not environment.isolated
        for _ in range(2):
            async with environment.open(suite.tasks[0]) as session:
                assert await session.observe() == {"notes": {"1": {"id": 1, "body": "set up"}}, "mail": None}
                await session.call("mail", {}, 30)
                assert await session.observe() == {"notes": {}, "mail": "sent"}


async def test_every_kind_takes_agent_env(tmp_path, monkeypatch):
    monkeypatch.setenv("REGION", "north")
    (tmp_path / "tools.py").write_text("def look(state): pass")
    keys = {"tools": "tools.py", "agent_env": {"WHERE": "${REGION}", "TRIES": 3, "DEBUG": True}}
    suite = suite_with(tmp_path, {"kind": "python", **keys})
    async with started(suite) as environment, environment.open(suite.tasks[0]) as session:
        assert environment.agent_variables(session) == {"WHERE": "north", "TRIES": "3", "DEBUG": "true"}
