"""What recording costs a chat service that has a worker, mail and a payment API."""

import asyncio
import json
import os
import shutil
import socket
import sqlite3
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path

from benchmarks import chat_shop
from benchmarks.measuring import Bench, Row, medians, seconds
from benchmarks.recording import record
from recorder.environments.processes import HOST, free_port
from recorder.environments.registry import create_environment
from recorder.suite.loading import load_suite
from tests.model_server import Answer, ByTurn, Call, in_own_process

_TRIALS, _AT_ONCE, _MODEL_SECONDS, _POLL_SECONDS = 3, 8, 0.2, 0.005
_SHOP = (sys.executable, chat_shop.__file__)
_TURNS = ("Please refund order 7.", "Yes.")
_STAND_INS = {
    "mail": {"smtp": True},
    "payments": {"http": {"POST /v1/refunds": {"json": {"id": "re_${REQUEST}"}}}},
}


def rows(bench: Bench) -> Iterator[Row]:
    """Both sides copy the database, start the two processes, wait for the worker, and stop them."""
    database = write_database(bench.folder)
    suite = write_suite(bench.folder)
    with in_own_process(_script()) as url:
        run = partial(record, suite, model=None, base_url=url)
        recorded, plain = medians(
            [
                lambda: run(_TRIALS, concurrency=1)[1] / _TRIALS,
                lambda: asyncio.run(_unrecorded_seconds(database, url)),
            ],
            rounds=3,
        )
        work = "A chat service with a worker, mail and payments, recorded, with a 200 ms model"
        yield Row(work, recorded, "Unrecorded", plain, "s", 1.15, False)
        many, one = medians([lambda: run(_AT_ONCE, concurrency=_AT_ONCE)[1], lambda: run(1)[1]], rounds=3)
        yield Row("Eight such trials at once", many, "One", one, "s", 2, False)


async def _unrecorded_seconds(database: Path, model_url: str) -> float:
    """The mail server and the payment API are up before the clock starts, as real ones would be."""
    file = database.with_name("stand_ins.yaml")
    file.write_text(json.dumps({"environment": {"kind": "observed", "services": _STAND_INS}}))
    suite = load_suite(file, "environment")
    async with create_environment(suite).open_in_place(suite) as session:
        env = {
            **os.environ,
            "OPENAI_BASE_URL": model_url,
            "APP_DB": str(database.with_name("plain.db")),
            "SMTP_PORT": session.variables["TRIAL_MAIL_PORT"],
            "PAYMENTS_URL": session.variables["TRIAL_PAYMENTS_URL"],
        }
        took = await asyncio.to_thread(seconds, partial(_converse, database, env))
        if [len(received) for received in (await session.observe()).values()] != [1, 1]:
            raise RuntimeError("the unrecorded conversation did not send one mail and one refund")
    return took


def _converse(database: Path, env: Mapping[str, str]) -> None:
    shutil.copy(database, env["APP_DB"])
    with ExitStack() as stack:
        port = stack.enter_context(free_port())
        for arguments in (("chat", str(port)), ("work",)):
            stack.callback(stack.enter_context(subprocess.Popen([*_SHOP, *arguments], env=env)).terminate)
        while not _is_open(port):
            time.sleep(_POLL_SECONDS)
        jobs = stack.enter_context(closing(sqlite3.connect(env["APP_DB"], timeout=30)))
        for text in _TURNS:
            chat_shop.post(f"http://{HOST}:{port}/", {"text": text})
            while jobs.execute("SELECT 1 FROM jobs WHERE status != 'done'").fetchall():
                time.sleep(_POLL_SECONDS)


def _is_open(port: int) -> bool:
    with suppress(OSError), socket.create_connection((HOST, port)):
        return True
    return False


def _script() -> ByTurn:
    def calling(tool: str) -> Answer:
        return Answer(calls=[Call(tool, {"order": 7})], delay=_MODEL_SECONDS)

    asking, done = (Answer(text, delay=_MODEL_SECONDS) for text in ("Shall I?", "It is refunded."))
    return ByTurn([calling("get_order"), asking, calling("refund"), calling("notify"), done])


def write_suite(folder: Path) -> Path:
    environment = {
        "kind": "observed",
        "database": "sqlite:///shop.db",
        "services": {
            "app": {"command": [*_SHOP, "chat", "${TRIAL_APP_PORT}"]},
            "worker": {"command": [*_SHOP, "work"]},
            **_STAND_INS,
        },
        "agent_env": {
            "APP_DB": "${TRIAL_DB_PATH}",
            "SMTP_PORT": "${TRIAL_MAIL_PORT}",
            "PAYMENTS_URL": "${TRIAL_PAYMENTS_URL}",
        },
    }
    expect = {
        "/orders/7/status": "refunded",
        "/payments": {"$added": [{"body": {"order": 7}}]},
        "/mail": {"$added": [{"to": ["ann@example.com"]}]},
    }
    suite = {
        "environment": environment,
        "agent": {
            "service": "app",
            "send": {"path": "/", "json": {"text": "${TRIALSCOPE_PROMPT}"}, "reply": "/reply"},
        },
        "settle": {"until": {"/jobs/*/status": "done"}},
        "ignore": ["/jobs"],
        "tasks": [{"id": "refund", "prompt": _TURNS[0], "user": {"turns": _TURNS[1:]}, "expect": expect}],
    }
    (folder / "suite.yaml").write_text(json.dumps(suite))
    return folder / "suite.yaml"


def write_database(folder: Path) -> Path:
    with closing(sqlite3.connect(folder / "shop.db")) as database, database:
        database.execute("CREATE TABLE orders (id INTEGER PRIMARY KEY, item TEXT, status TEXT)")
        database.execute("CREATE TABLE jobs (id INTEGER PRIMARY KEY, order_id INTEGER, status TEXT)")
        items = ((f"Lamp {number}",) for number in range(10_000))
        database.executemany("INSERT INTO orders (item, status) VALUES (?, 'paid')", items)
    return folder / "shop.db"
