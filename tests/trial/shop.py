"""A small suite that tests bend to their needs. Its tools log each call that reaches them."""

import json
import shlex
import sys
import textwrap
from pathlib import Path

from recorder.store.database import Store
from recorder.store.runs import find_run
from recorder.store.trials import each_trial, list_trials
from tests.model_server import ModelServer

TOOLS = """
import asyncio, pathlib, time

HERE = pathlib.Path(__file__).parent

def _sent(tool):
    with open(HERE / "sent.log", "a") as log:
        log.write(tool + "\\n")

def _wait_for(name):
    give_up = time.monotonic() + 30
    while not (HERE / name).exists() and time.monotonic() < give_up:
        time.sleep(0.005)

def list_orders(state):
    "List the orders."
    _sent("list_orders")
    return state["orders"]

def create_order(state, item: str):
    "Order an item."
    _sent("create_order")
    key = f"O-{len(state['orders']) + 1}"
    state["orders"][key] = {"item": item}
    return {"id": key}

def set_owner(state, name: str):
    _sent("set_owner")
    if not name:
        raise ValueError("the name is empty")
    state["owner"] = name
"""
ONE_LAMP = {"/orders": {"$added": [{"item": "lamp"}]}}
ORDER = {"tool": "create_order", "args": {"item": "lamp"}}
LOOK = {"tool": "list_orders"}


class Shop:
    def __init__(self, cli, folder: Path):
        self.cli, self.folder = cli, folder
        self.write()

    def write(self, more_tools="", suite=None, **task):
        (self.folder / "tools.py").write_text(TOOLS + textwrap.dedent(more_tools))
        document = {
            "name": "shop",
            "system": "You run a shop.",
            "environment": {"kind": "python", "tools": "tools.py", "state": {"orders": {}, "owner": "kim"}},
            "tasks": [{"id": "lamp", "prompt": "One lamp, please.", "expect": ONE_LAMP, **task}],
            **(suite or {}),
        }
        document["tools"] = {"list_orders": {"effect": "read"}, **document.get("tools", {})}
        (self.folder / "suite.yaml").write_text(json.dumps(document, indent=1))

    def run(self, *flags, code=0):
        """Returns the first trial, as `show` gives it."""
        self.report = self.cli.json("run", "suite.yaml", *flags, code=code)
        return self.cli.json("show", f"{self.report['run']}/lamp/1")

    def script(self, *moves, repeats=None, flags=(), code=0):
        moves = {"repeats": repeats} if repeats else moves
        (self.folder / "script.json").write_text(json.dumps({"lamp": moves}))
        return self.run("--model", "scripted/script.json", *flags, code=code)

    def model(self, script, *flags, api="openai", code=0):
        with ModelServer(script) as self.server:
            served = ("--model", f"{api}/scripted-server", "--base-url", self.server.url, "--retries", 0)
            return self.run(*served, *flags, code=code)

    def command(self, source):
        """For `--agent`. The source has `call(tool, **args)`."""
        (self.folder / "agent.py").write_text(_PRELUDE + textwrap.dedent(source))
        return f"{shlex.quote(sys.executable)} agent.py"

    def program(self, source, *flags, code=0):
        return self.run("--agent", self.command(source), *flags, code=code)

    @property
    def sent(self):
        log = self.folder / "sent.log"
        return log.read_text().split() if log.exists() else []

    def stored_text(self):
        """All that the store holds of its newest run, unpacked, and its raw bytes."""
        with Store() as store:
            run = find_run(store)
            unpacked = repr([run, *each_trial(store, run, list_trials(store, run))])
        return unpacked + "".join(file.read_text(errors="replace") for file in self.folder.glob("*.db*"))


def kinds(trial):
    return [found["kind"] for found in trial["discrepancies"]]


def notes(trial, kind):
    return [note["text"] for note in trial["notes"] if note["kind"] == kind]


def said(trial):
    return [(message["role"], message["text"]) for message in trial["messages"]]


_PRELUDE = """
import json, os, sys, time
from urllib.request import HTTPError, Request, urlopen

TOOLS = os.environ["TRIALSCOPE_TOOLS_URL"]

def post(url, body, **headers):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    with urlopen(Request(url, data, headers)) as reply:
        return reply.read().decode()

def call(tool, **args):
    return json.loads(post(f"{TOOLS}/{tool}", args))
"""
