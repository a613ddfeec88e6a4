"""What a replay costs beside the agent alone, and how a recording grows with its conversation."""

import json
import os
import shlex
import shutil
import sqlite3
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from benchmarks import job_agent
from benchmarks.measuring import Bench, Row, medians, seconds
from benchmarks.recording import record
from recorder.formats.exporters import jsonl
from recorder.formats.replays import replay_of
from recorder.records.settings import RunSettings
from recorder.store.database import Store
from recorder.store.runs import find_run
from tests.model_server import Answer, ByTurn, Call, in_own_process

_CALLS, _TRIALS = 8, 3
_AGENT, _WORKER = ((sys.executable, job_agent.__file__, part) for part in ("agent", "worker"))


def rows(bench: Bench) -> Iterator[Row]:
    yield replay_time(bench.folder / "time")
    large, small = (recording_size(bench.folder / str(count), count) for count in (200, 20))
    yield Row("A recording of 200 requests, as exported", large, "20 requests", small, "kB", 12, False)


def replay_time(folder: Path) -> Row:
    """Both sides start a worker, run the agent, and wait until the worker has done every job."""
    suite = _suite(folder, _CALLS, with_worker=True)
    with in_own_process(_script(_CALLS)) as url:
        store, _ = record(suite, _TRIALS, None, base_url=url, concurrency=1)
        _, playbacks = replay_of(store, "jobs", RunSettings(str(suite)))
        replayed, alone = medians(
            [
                lambda: record(suite, _TRIALS, None, playbacks, replay="jobs", concurrency=1)[1] / _TRIALS,
                lambda: seconds(lambda: _alone(folder, url)),
            ],
            rounds=3,
        )
    work = f"A replay of {_CALLS} calls on OpenAI's SDK, with a worker's jobs"
    return Row(work, replayed, "The agent alone, with an instant model", alone, "s", 1.2, False)


def recording_size(folder: Path, requests: int) -> float:
    suite = _suite(folder, requests - 1, with_worker=False)
    with in_own_process(_script(requests - 1)) as url:
        location, _ = record(suite, 1, None, base_url=url, max_steps=requests)
    with Store(location) as store:
        lines = map(json.loads, jsonl.write(store, find_run(store, "jobs")))
        return sum(len(json.dumps(line["recording"])) for line in lines if "recording" in line) / 1000


def _alone(folder: Path, url: str) -> None:
    database = shutil.copy(folder / "app.db", folder / "alone.db")
    variables = {**os.environ, "APP_DB": database, "OPENAI_BASE_URL": url, "OPENAI_API_KEY": "none"}
    with subprocess.Popen(_WORKER, env=variables) as worker, closing(sqlite3.connect(database)) as reader:
        try:
            subprocess.run(_AGENT, env=variables, check=True)
            while reader.execute("SELECT count(*) FROM jobs WHERE status = 'queued'").fetchone()[0]:
                time.sleep(0.005)
        finally:
            worker.terminate()


def _suite(folder: Path, jobs: int, *, with_worker: bool) -> Path:
    folder.mkdir()
    with closing(sqlite3.connect(folder / "app.db")) as database:
        database.execute("CREATE TABLE jobs (id TEXT PRIMARY KEY, status TEXT)")
    environment = {
        "kind": "observed",
        "database": "sqlite:///app.db",
        "agent_env": {"APP_DB": "${TRIAL_DB_PATH}"},
    }
    suite = {"name": "jobs", "environment": environment, "agent": shlex.join(_AGENT)}
    if with_worker:
        environment["services"] = {"worker": {"command": shlex.join(_WORKER)}}
        suite["settle"] = {"until": {"/jobs/*/status": "done"}}
    suite["tasks"] = [{"id": "queue", "prompt": "Queue the jobs.", "expect": {"/jobs": {"$count": jobs}}}]
    (folder / "suite.yaml").write_text(json.dumps(suite))
    return folder / "suite.yaml"


def _script(calls: int) -> ByTurn:
    return ByTurn([*[Answer(calls=[Call("queue_job")])] * calls, Answer("Queued.")])
