"""The `observed` kind: a folder, a database and an application for each trial."""

import asyncio
import os
import signal
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from recorder.environments.registry import create_environment
from recorder.environments.scratch import scratch_folder
from recorder.errors import BadInput, TrialFault
from tests.agents.test_cleanup import _exists, eventually
from tests.environments.served import session_on, started, suite_with

APP = """
import json, os, subprocess, sys
from http.server import BaseHTTPRequestHandler, HTTPServer

notes = []

class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        link = f"http://{self.headers['host']}/"
        self.reply({"notes": notes, "self": link, "home": os.environ["TRIAL_DIR"]})

    def do_POST(self):
        if self.path == "/crash":
            print("KeyError: 'crash'", file=sys.stderr, flush=True)
            os._exit(4)
        notes.append(self.path[1:])
        self.reply({})

    def reply(self, body):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass

worker = subprocess.Popen(["sleep", "100"], start_new_session=sys.platform == "linux")
with open("started", "a") as log:
    print(os.getpid(), worker.pid, os.environ["TRIAL_DIR"], file=log)
HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""
SERVE = {"command": [sys.executable, "-S", "app.py", "${TRIAL_PORT}"], "ready": "/health"}


@pytest.fixture
def observed(tmp_path):
    (tmp_path / "app.py").write_text(APP)
    (tmp_path / "seed").mkdir()
    (tmp_path / "seed/a.txt").write_text("old")
    return lambda task=None, **keys: suite_with(tmp_path, {"kind": "observed", **keys}, task)


def leftovers(folder):
    starts = [line.split(maxsplit=2) for line in (folder / "started").read_text().splitlines()]
    assert starts
    pids = [pid for start in starts for pid in start[:2] if _exists(int(pid))]
    return pids + [home for *_, home in starts if Path(home).parent.exists()]


async def post(session, path):
    async with httpx.AsyncClient(trust_env=False) as client:
        await client.post(f"http://127.0.0.1:{session.variables['TRIAL_PORT']}{path}")


async def test_trials_side_by_side_start_equal_and_share_nothing(observed, tmp_path):
    observe = {"/app": "/state", "/files": {"files": "${TRIAL_DIR}"}}
    suite = observed({"setup": "/seeded"}, trial_dir="seed", serve=SERVE, observe=observe)
    app = {"notes": ["seeded"], "self": "http://127.0.0.1:${TRIAL_PORT}/", "home": "${TRIAL_DIR}"}
    async with started(suite) as environment:
        assert environment.isolated and environment.agent_has_tools
        async with environment.open(suite.tasks[0]) as one, environment.open(suite.tasks[0]) as two:
            await post(one, "/mine")
            Path(one.variables["TRIAL_DIR"], "a.txt").write_text("new")
            changed = {"app": app | {"notes": ["seeded", "mine"]}, "files": {"a.txt": "new"}}
            assert await one.observe() == changed
            assert await two.observe() == {"app": app, "files": {"a.txt": "old"}}
    assert leftovers(tmp_path) == []


async def test_an_http_server_can_be_started_for_each_trial(observed, tmp_path):
    tools = {"note": {"method": "POST", "path": "/{text}"}}
    keys = {"base_url": "http://127.0.0.1:${TRIAL_PORT}", "tools": tools, "serve": SERVE["command"]}
    suite = observed(kind="http", observe={"/": {"get": "/state", "select": "notes"}}, **keys)
    assert create_environment(suite).isolated
    async with session_on(suite) as session:
        await session.call("note", {"text": "hello"}, 30)
        assert await session.observe() == ["hello"]


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("echo no settings >&2; exit 3", "the application exited with code 3: no settings"),
        ("echo Error: no port >&2; seq 9 >&2; seq 99; exit 1", r"code 1: Error: no port \| 1 .* 9$"),
        ("seq 9 >&2; echo KeyError: port >&2; exit 1", r"code 1: KeyError: port \| … \| 1 "),
        ("echo only on stdout; exit 1", "code 1: only on stdout"),
        ("echo waiting for Redis >&2; sleep 100", r"not ready within 2 s \(.*\): waiting for Redis"),
    ],
)
async def test_an_application_that_does_not_start_is_a_fault_with_its_stderr(observed, script, cause):
    suite = observed(serve={"command": ["sh", "-c", script], "ready": "/"}, observe="/state", timeout=2)
    with pytest.raises(TrialFault, match=cause):
        async with session_on(suite):
            pass


@pytest.mark.parametrize("observe", ["/state", {"/": {"files": "${TRIAL_DIR}"}}])
async def test_an_application_that_dies_later_is_a_fault_with_its_stderr(observed, observe):
    async with session_on(observed(serve=SERVE, observe=observe)) as session:
        with pytest.raises(httpx.HTTPError):
            await post(session, "/crash")
        with pytest.raises(TrialFault, match="exited with code 4: KeyError: 'crash'"):
            for _ in range(500):
                await session.observe()
                await asyncio.sleep(0.02)


HOLD_A_SESSION = """
import asyncio, sys
from pathlib import Path
from recorder.suite.loading import load_suite
from tests.environments.served import session_on

async def main():
    async with session_on(load_suite(Path(sys.argv[1]))):
        print("open", flush=True)
        await asyncio.sleep(100)

asyncio.run(main())
"""


def test_nothing_is_left_after_kill_9(observed, tmp_path):
    suite = observed(trial_dir="seed", serve=SERVE, observe="/state")
    argv, root = [sys.executable, "-c", HOLD_A_SESSION, suite.file], Path(__file__).parents[2]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, cwd=root, start_new_session=True) as run:
        assert run.stdout.readline() == b"open\n"
        assert len(leftovers(tmp_path)) == 3
        os.killpg(run.pid, signal.SIGKILL)
    eventually(lambda: not leftovers(tmp_path))


def test_the_next_run_removes_an_orphaned_folder_but_not_one_in_use(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    next_run = "from recorder.environments.scratch import scratch_folder\nwith scratch_folder(): pass"
    with scratch_folder() as in_use:
        (tmp_path / "trialscope-scratch-orphan/files").mkdir(parents=True)
        subprocess.run([sys.executable, "-c", next_run], env=os.environ | {"TMPDIR": tmp_path}, check=True)
        assert list(tmp_path.iterdir()) == [in_use.parent]
    assert list(tmp_path.iterdir()) == []


async def test_watching_resets_nothing(observed):
    suite = observed(serve=SERVE, observe={"/": {"get": "/state", "select": "notes"}}, reset="/wiped")
    environment = create_environment(suite)
    async with environment.open_in_place(suite) as session:
        assert await session.observe() == []
    await environment.stop()


@pytest.mark.parametrize(
    ("keys", "isolated"),
    [
        ({"observe": {"/": {"files": "${TRIAL_DIR}"}}, "reset": {"command": "make"}}, True),
        ({"observe": {"/": {"files": "out"}}}, False),
        ({"observe": "http://127.0.0.1:8000/state"}, False),
        ({"observe": "/state", "serve": "app"}, True),
        ({"observe": "/state", "serve": "app", "reset": "/wipe"}, False),
        ({"observe": "/state", "serve": "app ${TRIAL_DIR}", "reset": "/wipe"}, True),
        ({"observe": "/state", "base_url": "http://127.0.0.1:8000"}, False),
        ({"database": "sqlite:///app.db"}, True),
        ({"database": "sqlite:///app.db", "observe": {"/other": {"sql": "sqlite:///other.db"}}}, False),
    ],
)
def test_trials_run_together_only_where_they_share_nothing(observed, keys, isolated):
    assert create_environment(observed(**keys)).isolated is isolated


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({}, "give observe or database"),
        ({"observe": "dump_state"}, "would be an MCP tool"),
        ({"observe": "/state"}, "whole http"),
        ({"observe": "/state", "serve": "no-such-program-here"}, "was not found"),
        ({"observe": "/state", "serve": {"command": "sh", "redy": "/"}}, "did you mean 'ready'"),
        ({"observe": "/state", "serve": "sh", "trial_dir": "absent"}, "no folder 'absent'"),
        (
            {"observe": "/state", "serve": "sh", "agent_env": {"A": "${NOT_SET_HERE}"}},
            "NOT_SET_HERE is not set",
        ),
    ],
)
async def test_mistakes_in_the_suite_are_named_before_any_trial(observed, keys, cause):
    with pytest.raises(BadInput, match=cause):
        async with started(observed(**keys)):
            pass
