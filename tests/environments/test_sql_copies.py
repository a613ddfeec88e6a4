"""The original is only read, its password is never shown, and no copy outlives its run."""

import contextlib
import os
import signal
import socket
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

import pytest
from sqlalchemy import make_url

from recorder.errors import BadInput, TrialFault
from recorder.inputs.secrets import masked_error, masked_state
from tests.environments.sql_shop import TASK, Shop, postgres_shop, shop, sql, sqlite_shop

__all__ = ["postgres_shop", "shop", "sqlite_shop"]

RUN = """
import asyncio, sys
from recorder.environments.registry import create_environment
from recorder.suite.model import Suite

async def main(suite):
    environment = create_environment(suite)
    await environment.start(suite)
    async with environment.open(suite.tasks[0]) as trial:
        await trial.call("sql", {"statements": ["DELETE FROM orders"]}, 60)
        print(environment.databases.main._cleanup._process.pid, flush=True)
        sys.stdin.read()

asyncio.run(main(Suite.model_validate_json(sys.stdin.readline())))
"""


@contextlib.contextmanager
def another_run(shop):
    """In the middle of a trial. Gives its process and the id of its clean-up process."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    root = Path(__file__).parents[2]
    with subprocess.Popen([sys.executable, "-c", RUN], cwd=root, start_new_session=True, **pipes) as run:
        print(shop.suite().model_dump_json(), file=run.stdin, flush=True)
        yield run, int(run.stdout.readline())


def test_a_killed_run_leaves_no_copy(shop):
    with another_run(shop) as (run, _):
        assert shop.copies()
        os.killpg(run.pid, signal.SIGKILL)
    while shop.copies():
        time.sleep(0.05)


async def test_a_run_removes_the_copies_of_the_dead_and_not_of_the_living(shop):
    with another_run(shop) as (run, cleanup):
        theirs = set(shop.copies())
        async with shop.started():
            pass
        assert theirs and set(shop.copies()) == theirs
        os.kill(cleanup, signal.SIGKILL)
        run.kill()
    async with shop.started():
        assert not theirs & set(shop.copies())


@pytest.mark.parametrize("journal", ["delete", "wal"])
async def test_nothing_in_the_folder_of_a_sqlite_file_changes(sqlite_shop, journal):
    def files():
        return {f.name: (f.read_bytes(), f.stat().st_mtime_ns) for f in sqlite_shop.folder.glob("app.db*")}

    original = sqlite_shop.folder / "app.db"
    with contextlib.closing(sqlite3.connect(original)) as db:
        db.execute(f"PRAGMA journal_mode = {journal}")
    (sqlite_shop.folder / "setup.sql").write_text("DELETE FROM lines")
    before = files()
    async with sqlite_shop.trial(setup="setup.sql") as trial:
        assert (await sql(trial, "DELETE FROM orders")).error is None
        attached = await sql(trial, "COMMIT", f"ATTACH '{original}' AS mine", "DELETE FROM mine.orders")
        assert "attached" in attached.error
    assert files() == before


async def test_a_sqlite_file_in_use_is_copied_as_committed(sqlite_shop):
    with contextlib.closing(sqlite3.connect(sqlite_shop.folder / "app.db")) as application:
        application.executescript(
            "PRAGMA journal_mode = WAL; INSERT INTO orders (id) VALUES (3); BEGIN; DELETE FROM orders"
        )
        async with sqlite_shop.trial() as trial:
            assert list((await trial.observe())["orders"]) == ["1", "2", "3"]


async def test_a_postgres_database_in_use_is_copied_as_committed(postgres_shop, monkeypatch):
    monkeypatch.setenv("PATH", f"{postgres_shop.server.bin}{os.pathsep}{os.environ['PATH']}")
    with postgres_shop.connect() as application:
        application.execute("BEGIN; DELETE FROM orders")
        async with postgres_shop.trial() as trial:
            await sql(trial, "DELETE FROM orders WHERE id = 1")
            state = await trial.observe()
        assert (list(state["orders"]), state["audit"]) == (["2"], [{"what": "gone; 1"}])
        application.execute("ROLLBACK")
        assert application.execute("SELECT count(*) FROM orders").fetchone() == (2,)


async def test_a_copy_keeps_the_settings_and_dbname_does_not_lead_to_the_original(postgres_shop):
    name = make_url(postgres_shop.url).database
    with postgres_shop.connect() as db:
        db.execute(f"ALTER DATABASE {name} SET search_path = 'my app', public")
        db.execute(f"ALTER DATABASE {name} SET default_transaction_read_only = on")
    async with postgres_shop.trial(url=postgres_shop.server.url("other") + f"?dbname={name}") as trial:
        result = await sql(trial, "DELETE FROM orders", "SHOW search_path")
        assert result.value == [{"search_path": '"my app", public'}]
    with postgres_shop.connect() as db:
        assert db.execute("SELECT count(*) FROM orders").fetchone() == (2,)


async def test_a_plain_role_needs_createdb_and_may_have_any_password(postgres_shop, monkeypatch):
    monkeypatch.setenv("SHOP_PASSWORD", "p@ss/w:rd%41 ?#")
    role = make_url(postgres_shop.url).database
    url = f"postgres://{role}:${{SHOP_PASSWORD}}@127.0.0.1:{postgres_shop.server.port}/{role}"
    with postgres_shop.connect() as db:
        db.execute(f"CREATE ROLE {role} LOGIN PASSWORD 'p@ss/w:rd%41 ?#'")
        db.execute(
            f"ALTER DATABASE {role} OWNER TO {role}; GRANT ALL ON ALL TABLES IN SCHEMA public TO {role}"
        )
    with pytest.raises(BadInput, match="environment, url: the role needs CREATEDB"):
        async with postgres_shop.started(url=url):
            pass
    with postgres_shop.server.connect() as db:
        db.execute(f"ALTER ROLE {role} CREATEDB")
    async with postgres_shop.trial(url=url) as trial:
        assert len((await trial.observe())["orders"]) == 2
    assert postgres_shop.copies() == []


@pytest.mark.parametrize("url", ["${SHOP_URL}", None])
async def test_a_password_is_masked_in_results_errors_and_states(postgres_shop, monkeypatch, url):
    monkeypatch.setenv("SHOP_URL", postgres_shop.url)
    password = postgres_shop.server.password
    async with postgres_shop.trial(url=url or postgres_shop.url) as trial:
        result = await sql(trial, f"INSERT INTO audit VALUES ('{password}') RETURNING what")
        assert result.value == (await trial.observe())["audit"] == [{"what": password}]
        error = (await sql(trial, "SELECT what::int FROM audit")).error
    for stored in (str(masked_state(result.value)), masked_error(error)):
        assert ".password]" in stored and password not in stored


async def test_a_server_that_is_down_is_a_fault_of_each_trial(tmp_path):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        url = f"postgresql://app:open-sesame@127.0.0.1:{reserved.getsockname()[1]}/app"
        async with Shop(tmp_path, url).started() as environment:
            with pytest.raises(TrialFault, match="refused") as fault:
                async with environment.open(TASK):
                    pass
    assert "sesame" not in str(fault.value)


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("app:sesame@127.0.0.1/app", "environment, url: is not a URL"),
        ("postgresql://app:open@sesame@127.0.0.1/app", "write one in a password as %40"),
        ("mysql://app:sesame@127.0.0.1/app", "must start with sqlite: or postgresql:"),
        ("sqlite://app.db", "needs three slashes"),
        ("sqlite:///typo.db", "typo.db: there is no such database"),
        ("sqlite:///tools.py", "tools.py: cannot be copied: file is not a database"),
        ("${NO_SUCH_DATABASE}", "NO_SUCH_DATABASE is not set"),
    ],
)
async def test_a_bad_url_is_explained(sqlite_shop, url, cause):
    with pytest.raises(BadInput, match=cause) as mistake:
        async with sqlite_shop.started(url=url):
            pass
    assert "sesame" not in str(mistake.value)
    assert sqlite_shop.copies() == [] and not (sqlite_shop.folder / "typo.db").exists()


async def test_an_unknown_database_or_table_is_named(postgres_shop):
    for settings, cause in (
        ({"url": postgres_shop.server.url("typo")}, "url: the server has no database 'typo'"),
        ({"tables": ["order"]}, "tables: the database has no table 'order'; it has audit, lines"),
    ):
        with pytest.raises(BadInput, match=cause):
            async with postgres_shop.started(**settings):
                pass
    assert postgres_shop.copies() == []
