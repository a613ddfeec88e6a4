"""An agent with its own tools on a database of 10,000 rows, recorded and on its own."""

import os
import shlex
import shutil
import sqlite3
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing
from functools import partial

from benchmarks.measuring import Bench, Row, medians, seconds
from benchmarks.recording import record
from tests.model_server import Answer, ByTurn, Call, in_own_process

_ROWS, _CALLS, _TRIALS, _MODEL_SECONDS = 10_000, 10, 5, 0.2

# It imports no SDK, whose start-up would take as long as five replies and so flatter the ratio.
_AGENT = """
import json, os, sqlite3
from urllib.request import Request, urlopen

db = sqlite3.connect(os.environ["TRIAL_DATABASE_URL"].removeprefix("sqlite:///"))
messages = [{"role": "user", "content": "Close the first tickets."}]
while True:
    body = json.dumps({"model": "scripted-server", "messages": messages}).encode()
    with urlopen(Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body)) as reply:
        messages.append(json.load(reply)["choices"][0]["message"])
    if not (calls := messages[-1].get("tool_calls")):
        break
    for call in calls:
        arguments = json.loads(call["function"]["arguments"])
        with db:
            db.execute("UPDATE tickets SET status = 'closed' WHERE id = :id", arguments)
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": "closed"})
print(messages[-1]["content"])
"""


def rows(bench: Bench) -> Iterator[Row]:
    database, suite, agent = (bench.folder / name for name in ("app.db", "suite.yaml", "agent.py"))
    with closing(sqlite3.connect(database)) as db, db:
        db.execute("CREATE TABLE tickets(id INTEGER PRIMARY KEY, title TEXT, status TEXT, customer INTEGER)")
        made = ((number, f"Parcel {number} is late", "open", number % 997) for number in range(_ROWS))
        db.executemany("INSERT INTO tickets VALUES (?, ?, ?, ?)", made)
    expect = ", ".join(f"/tickets/{number}/status: closed" for number in range(_CALLS))
    suite.write_text(
        "environment: {kind: observed, database: sqlite:///app.db}\n"
        f"tasks: [{{id: close, prompt: Close the first tickets., expect: {{{expect}}}}}]\n"
    )
    agent.write_text(_AGENT)
    command = [sys.executable, str(agent)]
    calls = [Answer(calls=[Call("close", {"id": number})], delay=_MODEL_SECONDS) for number in range(_CALLS)]
    with in_own_process(ByTurn([*calls, Answer("Done.", delay=_MODEL_SECONDS)])) as url:

        def alone() -> None:
            own = shutil.copyfile(database, bench.folder / "own.db")
            variables = {**os.environ, "TRIAL_DATABASE_URL": f"sqlite:///{own}", "OPENAI_BASE_URL": url}
            for _ in range(_TRIALS):
                subprocess.run(command, env=variables, stdout=subprocess.DEVNULL, check=True)

        recorded = partial(
            record, suite, _TRIALS, None, agent=shlex.join(command), base_url=url, concurrency=1
        )
        ours, theirs = medians([partial(seconds, recorded), partial(seconds, alone)], 3)
    work = "An agent with its own tools, 10,000 rows, a 200 ms model"
    yield Row(work, ours / _TRIALS, "the same agent, not recorded", theirs / _TRIALS, "s", 1.1, False)
