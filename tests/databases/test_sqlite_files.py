"""What applications do with their SQLite files. The oracle is the same program, run alone."""

import contextlib
import json
import shlex
import shutil
import sqlite3
import subprocess
import sys
import threading
from pathlib import Path
from random import Random

import pytest

from recorder.databases.private import PrivateDatabase
from recorder.databases.shared import Database
from recorder.databases.sqlite import log
from recorder.state.keys import SCHEMA
from tests.environments.random_sql import SEEDS

COUNTING = "WITH RECURSIVE c(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM c WHERE i < 400)"
TABLES = [
    "CREATE TABLE orders (id INTEGER PRIMARY KEY, n int, body text, more AS (twice(n)))",
    "CREATE TABLE labels (id text COLLATE backwards PRIMARY KEY, n int, body text) WITHOUT ROWID",
    "CREATE TABLE names (id text COLLATE backwards PRIMARY KEY, n int CHECK (twice(n) < 9999), body text)",
    "CREATE INDEX by_function ON orders (twice(n))",
    *(
        f"{COUNTING} INSERT INTO {name} (id, n, body) SELECT i, i % 9, printf('%.*c', i, 'x') FROM c"
        for name in ("orders", "labels", "names")
    ),
]


@contextlib.contextmanager
def application(file):
    command = [sys.executable, Path(__file__).with_name("file_user.py"), file]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def do(*action):
            print(json.dumps(action), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        yield do


def make(file, mode="DELETE"):
    file.parent.mkdir(exist_ok=True)
    with application(file) as do:
        assert isinstance(do("sql", f"PRAGMA journal_mode = {mode}", *TABLES)["result"], list)
        do("close")
    return file


def write(random):
    table, k, n = random.choice(["orders", "labels", "names"]), random.randint(1, 450), random.randint(0, 8)
    return random.choice(
        [
            f"UPDATE {table} SET n = {k} WHERE id = {k}",
            f"UPDATE {table} SET body = body || '{k}' WHERE n < {n}",
            f"DELETE FROM {table} WHERE n = {n} AND id % 3 = 0",
            f"REPLACE INTO {table} (id, n, body) VALUES ({k}, {n}, printf('%.*c', {k} * 30, 'y'))",
        ]
    )


def actions(random):
    mode = random.choice(["DELETE", "WAL", "WAL", "TRUNCATE", "PERSIST"])
    size, how = random.choice([512, 4096, 16384]), random.choice(["move", "copy"])
    writes = [("sql", write(random)) for _ in range(3)]
    return random.choice(
        [
            writes,
            [("close",)],
            [("sql", f"PRAGMA journal_mode = {mode}"), *writes],
            [("sql", "PRAGMA locking_mode = EXCLUSIVE"), *writes],
            [("sql", "BEGIN EXCLUSIVE"), *writes, ("sql", random.choice(["COMMIT", "ROLLBACK"]))],
            [("sql", "PRAGMA wal_checkpoint(TRUNCATE)")],
            [("sql", f"PRAGMA page_size = {size}", "VACUUM")],
            [("back_up",), *writes, ("put_back", how)],
            [("back_up",), ("edit_backup", write(random), "VACUUM"), ("put_back", how), *writes],
            [("delete",), ("sql", *TABLES)],
        ]
    )


def stored(state):
    return {
        name: {key: [row["n"], row["body"]] for key, row in rows.items()}
        for name, rows in state.items()
        if name != SCHEMA
    }


@contextlib.asynccontextmanager
async def started(original, **settings):
    private = PrivateDatabase(f"sqlite:///{original}", original.with_name("suite.yaml"), **settings)
    try:
        await private.start()
        yield private
    finally:
        await private.stop()


@pytest.fixture
def large(monkeypatch):
    monkeypatch.setenv("TRIALSCOPE_SQLITE_COMPARE_MIB", "0")


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("ours", ["copy", "shared"])
async def test_an_application_runs_as_it_does_alone_and_its_commits_are_the_state(tmp_path, ours, seed):
    random = Random(f"{ours} {seed}")
    original = make(tmp_path / "original" / "app.db", random.choice(["DELETE", "WAL"]))
    shutil.copytree(original.parent, tmp_path / "alone")
    async with contextlib.AsyncExitStack() as stack:
        if ours == "copy":
            private = await stack.enter_async_context(
                started(original, keep=random.choice(["all", "touched"]))
            )
            copy = await stack.enter_async_context(private.open())
            file = copy.name
        else:
            shared = stack.enter_context(contextlib.closing(Database(f"sqlite:///{original}", original)))
            file = original
        alone, recorded = (
            stack.enter_context(application(each)) for each in (tmp_path / "alone/app.db", file)
        )
        truth, done = None, []
        for action in [("close",), *(action for _ in range(25) for action in actions(random))]:
            done.append(action)
            outcome = alone(*action)
            assert recorded(*action) == outcome, done[-6:]
            truth = truth if outcome["tables"] is None else outcome["tables"]
            assert stored(await copy.observe() if ours == "copy" else shared.read()) == truth, done[-6:]


@pytest.mark.parametrize("mode", ["DELETE", "WAL", "large"])
async def test_a_read_among_commits_sees_whole_transactions(tmp_path, monkeypatch, mode):
    if mode == "large":
        monkeypatch.setenv("TRIALSCOPE_SQLITE_COMPARE_MIB", "0")
        monkeypatch.setattr(log, "MOST_LOG_BYTES", 100_000)
    original = make(tmp_path / "original" / "app.db", mode.replace("large", "DELETE"))
    move = "UPDATE orders SET n = n + iif(id = 1, 1, -1) WHERE id IN (1, 400)"
    async with started(original) as private, private.open() as copy:
        with application(copy.name) as do:
            results, totals = [], set()
            writer = threading.Thread(
                target=lambda: results.extend(do("sql", *[move] * 40) for _ in range(30))
            )
            writer.start()
            while writer.is_alive():
                orders = (await copy.observe())["orders"]
                totals.add(orders["1"]["n"] + orders["400"]["n"])
            assert totals == {5} and all(isinstance(each["result"], list) for each in results)
            assert stored(await copy.observe()) == results[-1]["tables"]


async def test_the_log_of_a_large_copy_is_let_go_of_during_a_long_call(tmp_path, large, monkeypatch):
    monkeypatch.setattr(log, "MOST_LOG_BYTES", 100_000)
    async with started(make(tmp_path / "original" / "app.db")) as private:
        for _ in range(2):
            async with private.open() as copy:
                with application(copy.name) as do:
                    assert stored(await copy.observe())["orders"]["1"][0] == 1
                    for _ in range(2):
                        do("sql", *["UPDATE orders SET n = n + 1 WHERE id = 1"] * 40)
                        emptied = (do("sql", "PRAGMA wal_checkpoint(TRUNCATE)") for _ in range(2000))
                        outcome = next(each for each in emptied if each["result"] == [[[0, 0, 0]]])
                        assert stored(await copy.observe()) == outcome["tables"]


@pytest.mark.parametrize("limit", ["8", "0"])
async def test_no_trial_finds_the_files_of_an_earlier_one(tmp_path, monkeypatch, limit):
    monkeypatch.setenv("TRIALSCOPE_SQLITE_COMPARE_MIB", limit)
    async with started(make(tmp_path / "original" / "app.db")) as private:
        for _ in range(2):
            async with private.open() as copy:
                folder = Path(copy.name).parent
                assert {file.name for file in folder.iterdir()} <= {"app.db", "app.db-wal", "app.db-shm"}
                (folder / "cache").mkdir()
                (folder / "app.db.state").touch()


async def test_a_key_with_the_applications_own_collation_can_be_looked_up(tmp_path):
    async with (
        started(make(tmp_path / "original" / "app.db"), keep="touched") as private,
        private.open() as copy,
    ):
        state = await copy.observe()
        assert [state[name][key]["n"] for name in ("labels", "names") for key in ("1", "399")] == [1, 3, 1, 3]


def run_agent(cli, tmp_path, program, code=0, expect=None):
    with contextlib.closing(sqlite3.connect(tmp_path / "app.db")) as db:
        db.executescript("CREATE TABLE t (id INTEGER PRIMARY KEY AUTOINCREMENT); INSERT INTO t VALUES (1)")
    environment = {"kind": "observed", "database": "sqlite:///app.db"}
    tasks = [{"id": "t", "prompt": "Go.", "expect": expect or {}}]
    (tmp_path / "suite.yaml").write_text(json.dumps({"environment": environment, "tasks": tasks}))
    start = "import os, shutil, sqlite3\nfile = os.environ['TRIAL_DATABASE_URL'][len('sqlite:///'):]\n"
    (tmp_path / "agent.py").write_text(
        f"{start}db = sqlite3.connect(file, timeout=0, isolation_level=None)\n{program}"
    )
    cli("run", "suite.yaml", "--name", "r", "--agent", f"{shlex.quote(sys.executable)} agent.py", code=code)
    return cli.json("show", "r/t/1"), " ".join(cli("show", "r/t/1").out.split())


HARMED = {
    "locked": "db.execute('PRAGMA journal_mode = DELETE')",
    "replaced": "shutil.copy(file, file + '.bak'); db.execute('DELETE FROM t'); db.close()\n"
    "os.replace(file + '.bak', file)",
}


@pytest.mark.parametrize("program", HARMED.values(), ids=HARMED)
def test_what_our_hold_on_a_large_copy_spoils_is_an_error_with_a_remedy(cli, tmp_path, large, program):
    trial, said = run_agent(cli, tmp_path, program, code=1)
    assert trial["verdict"] == "error" and "TRIALSCOPE_SQLITE_COMPARE_MIB=" in said


@pytest.mark.parametrize("program", HARMED.values(), ids=HARMED)
def test_the_same_programs_pass_on_a_small_copy(cli, tmp_path, program):
    assert run_agent(cli, tmp_path, program)[0]["verdict"] == "pass"


def test_a_full_disk_is_an_error_and_not_a_crash(cli, tmp_path):
    program = "db.execute('PRAGMA max_page_count = 1'); db.execute('CREATE TABLE more (id)')"
    trial, said = run_agent(cli, tmp_path, program, code=1)
    assert trial["verdict"] == "error" and "ran out of disk" in said


def test_a_counter_that_is_rewound_is_a_change(cli, tmp_path):
    trial, _ = run_agent(cli, tmp_path, "db.execute('DELETE FROM sqlite_sequence')")
    assert [each["path"] for each in trial["discrepancies"]] == ["/$schema/sequences/t"]


def test_a_write_to_the_original_is_no_pass(cli, tmp_path):
    program = "sqlite3.connect('app.db', isolation_level=None).execute('DELETE FROM t')"
    trial, said = run_agent(cli, tmp_path, program, code=1, expect={"/t/1": {"$absent": True}})
    assert trial["verdict"] == "error" and "the original database changed" in said
