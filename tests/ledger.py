"""A small suite whose tools can be held up, and tell a witness outside the store what they did."""

import asyncio
import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

from recorder.errors import TrialscopeError
from recorder.records.settings import RunSettings
from recorder.runs.recording import record_run
from recorder.store import steering
from recorder.store.database import Store
from recorder.store.runs import find_run
from recorder.store.trials import list_trials

TOOLS = '''
import json, os, time
from pathlib import Path

OUTSIDE = Path({outside!r})


def _tell(what, **facts):
    with (OUTSIDE / "witness").open("a") as witness:
        witness.write(json.dumps(dict(what=what, pid=os.getpid(), file=__file__, **facts)) + "\\n")


def pay(state, amount: int = 5):
    """Pay."""
    _tell("pay", before=list(state["payments"]))
    state["payments"].append(amount)


def note(state, text: str):
    """Leave a note."""
    state["note"] = text
    return text


def unlock(state):
    """Open the safe."""
    state["safe"] = "open"


def wait(state, gate: str = "gate"):
    """Wait until the gate is open."""
    _tell("wait")
    while not (OUTSIDE / gate).exists():
        time.sleep(0.01)


def nap(state, seconds: float):
    """Take some time."""
    _tell("nap")
    time.sleep(seconds)
'''


def call(tool, **args):
    return {"tool": tool, "args": args}


PAY, WAIT, UNLOCK, DONE = call("pay"), call("wait"), call("unlock"), {"say": "Paid."}


class Ledger:
    """Each task passes with exactly one payment of 5. A task's script is its moves, or `{repeats: [...]}`."""

    def __init__(self, folder, scripts, **keys):
        self.outside, self.folder = folder, folder / "ledger"
        self.folder.mkdir()
        self.suite = self.folder / "suite.yaml"
        tasks = [{"id": task, "prompt": f"Pay for {task}.", "expect": {"/payments": [5]}} for task in scripts]
        state = {"payments": [], "note": "", "safe": "shut"}
        suite = {
            "environment": {"kind": "python", "tools": "tools.py", "state": state},
            "allow": ["/note"],
            "forbid": ["/safe"],
            "tasks": tasks,
        }
        self.suite.write_text(json.dumps(suite | keys))
        (self.folder / "tools.py").write_text(TOOLS.format(outside=str(folder)))
        (self.folder / "script.json").write_text(json.dumps(scripts))
        self.run = ("run", self.suite, "--model", "scripted/script.json")

    def open_gate(self, gate="gate"):
        (self.outside / gate).touch()

    def witnessed(self, *kinds):
        file = self.outside / "witness"
        lines = file.read_text().split("\n")[:-1] if file.exists() else []
        return [fact for fact in map(json.loads, lines) if fact["what"] in kinds]

    @contextmanager
    def recording(self, location, name="ledger", options=None, **settings):
        """Records on a thread. Yields the store, the run, and a future of how it ended."""
        settings = RunSettings(str(self.suite), **{"model": "scripted/script.json", **settings})
        with Store(location, create=True) as store, ThreadPoolExecutor(1) as thread:
            ended = thread.submit(asyncio.run, record_run(location, settings, name, **options or {}))
            run = until(lambda: (ended.done() and ended.result().run) or run_called(store, name))
            try:
                yield store, run, ended
            finally:
                with suppress(TrialscopeError):
                    steering.request(store, run, "cancel")
                self.open_gate()


def run_called(store, name):
    with suppress(TrialscopeError):
        return find_run(store, name)


def attempts(store, name="ledger"):
    """Every attempt, as (task, repeat, attempt, verdict)."""
    found = list_trials(store, find_run(store, name), all_attempts=True)
    return [(trial.task, trial.repeat, trial.attempt, trial.verdict) for trial in found]


def until(condition, seconds=120):
    """Waits for a true value. The limit only ends a test that would hang."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return value
