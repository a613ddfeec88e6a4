"""What recording costs an agent that runs its own tools, and the memory of a long `watch`."""

import json
import os
import shlex
import shutil
import sqlite3
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from benchmarks import sql_agent
from benchmarks.measuring import TRIALSCOPE, Bench, Row, medians, process_cost, seconds
from benchmarks.recording import record
from tests.model_server import Answer, ByTurn, Call, in_own_process

_CALLS, _TRIALS = 8, 3
_AGENT = (sys.executable, sql_agent.__file__)


def rows(bench: Bench) -> Iterator[Row]:
    yield overhead(bench.folder)
    large, small = (watch_memory(bench.folder, count) for count in (10_000, 1000))
    yield Row(
        "Peak memory of `watch`, 10,000 conversations", large, "1,000 conversations", small, "MB", 1.5, False
    )


def overhead(folder: Path) -> Row:
    """A recorded trial's time includes its copy of the database, its verdict and its commit."""
    seed = _database(folder / "seed", 10_000)
    environment = {
        "kind": "observed",
        "trial_dir": "seed",
        "agent_env": {"APP_DB": "${TRIAL_DIR}/app.db"},
        "observe": {"/db": {"sql": "sqlite:///${TRIAL_DIR}/app.db"}},
    }
    expect = {f"/db/accounts/{account}/balance": 1 for account in range(1, _CALLS + 1)}
    suite = folder / "suite.yaml"
    suite.write_text(
        json.dumps({"environment": environment, "tasks": [{"id": "pay", "prompt": "Pay.", "expect": expect}]})
    )
    with in_own_process(_script(_CALLS, delay=0.2)) as url:
        variables = {**os.environ, "OPENAI_BASE_URL": url, "APP_DB": shutil.copy(seed, folder / "plain.db")}
        agent = {"agent": shlex.join([*_AGENT, "1"]), "base_url": url, "concurrency": 1}
        recorded, plain = medians(
            [
                lambda: record(suite, _TRIALS, None, **agent)[1] / _TRIALS,
                lambda: seconds(lambda: subprocess.run([*_AGENT, "1"], env=variables, check=True)),
            ],
            rounds=3,
        )
    work = f"An agent's own {_CALLS} writes to 10,000 rows, recorded, with a 200 ms model"
    return Row(work, recorded, "Unrecorded", plain, "s", 1.1, False)


def watch_memory(folder: Path, conversations: int) -> float:
    database = _database(folder / str(conversations), 100)
    environment = {
        "kind": "observed",
        "agent_env": {"APP_DB": str(database)},
        "observe": {"/db": {"sql": f"sqlite:///{database}"}},
    }
    suite = database.with_name("suite.yaml")
    suite.write_text(
        json.dumps({"environment": environment, "always": {"/db/accounts/*/balance": {"$gte": 0}}})
    )
    store = ("--store", database.with_name("store.db"))
    with in_own_process(_script(1)) as url:
        agent = shlex.join([*_AGENT, str(conversations)])
        _, peak = process_cost(*TRIALSCOPE, "watch", suite, "--agent", agent, "--base-url", url, *store)
    report = json.loads(
        subprocess.run([*TRIALSCOPE, "report", "--json", *store], capture_output=True, check=True).stdout
    )
    if report["passed"] != conversations:
        raise RuntimeError(f"{report['passed']} trials passed in {conversations} conversations")
    return peak


def _script(calls: int, delay: float = 0.0) -> ByTurn:
    paying = [Answer(calls=[Call("pay", {"account": number + 1})], delay=delay) for number in range(calls)]
    return ByTurn([*paying, Answer("Paid.", delay=delay)])


def _database(folder: Path, count: int) -> Path:
    folder.mkdir()
    with closing(sqlite3.connect(folder / "app.db")) as database, database:
        database.execute(
            "CREATE TABLE accounts (id INTEGER PRIMARY KEY, name TEXT, email TEXT, balance INTEGER)"
        )
        people = ((f"Customer {number}", f"c{number}@example.com") for number in range(count))
        database.executemany("INSERT INTO accounts (name, email, balance) VALUES (?, ?, 0)", people)
    return folder / "app.db"
