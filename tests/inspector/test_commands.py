"""`demo`, `view` and `run --watch`, on a real pseudo-terminal where they need one."""

import asyncio
import os
import select
import subprocess
import sys
import time
from contextlib import contextmanager

import aiohttp
import pytest

from tests.command_line import SUITES
from tests.inspector.driver import PATIENCE_SECONDS

pty = pytest.importorskip("pty")
TRIALSCOPE = [sys.executable, "-m", "inspector"]


@contextmanager
def on_a_terminal(*arguments):
    ours, theirs = pty.openpty()
    ends = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    process = subprocess.Popen(
        [*TRIALSCOPE, *map(str, arguments)], **ends, env={**os.environ, "TERM": "xterm"}
    )

    def wait_for(text, then=b""):
        seen, deadline = b"", time.monotonic() + PATIENCE_SECONDS
        while text.encode() not in seen:
            assert time.monotonic() < deadline, seen[-2000:]
            seen += os.read(ours, 65536) if select.select([ours], [], [], 0.1)[0] else b""
        os.write(ours, then)

    try:
        yield process, wait_for
    finally:
        process.kill()
        process.wait()
        os.close(ours)
        os.close(theirs)


def test_the_demo_needs_no_terminal_and_can_be_run_twice(cli):
    assert [report["run"] for report in cli.json("demo")] == ["cms", "shop", "helpdesk", "refunds"]
    assert "helpdesk-2 · scripted/script.yaml" in cli("demo", "--no-tui").out


def test_without_a_terminal_view_names_the_commands_that_print(cli):
    assert "needs a terminal" in cli(code=2).err
    assert "report, trials, show" in cli("view", "anything", code=2).err


def test_a_run_goes_on_when_its_viewer_is_closed(cli):
    arguments = SUITES / "helpdesk", "--model", "scripted/reference", "--task", "close-resolved"
    with on_a_terminal("run", *arguments, "--break-on", "set_status", "--watch") as (process, wait_for):
        wait_for("answer call", then=b"q")
        wait_for("1 call waits for an answer", then=b"\r")
        wait_for("trialscope steer helpdesk")
        cli("steer", "--approve", "helpdesk/close-resolved/1")
        wait_for("1 passed")
        assert process.wait() == 0
    assert cli.json("trials")[0]["verdict"] == "pass"


def test_labels_on_a_loose_file_are_kept(cli, samples, tmp_path):
    cli("export", "--format", "jsonl", "-o", "log.jsonl", "--store", samples)
    with on_a_terminal("view", "log.jsonl") as (process, wait_for):
        wait_for("escalate", then=b"a")
        wait_for("undoes it", then=b"q")
        wait_for("Your labels are kept in log-reviewed.db")
        assert process.wait() == 0
    assert [each["label"] for each in cli.json("labels", "--store", "log-reviewed.db")] == ["agent_error"]
    assert not (tmp_path / "trialscope.db").exists()


def test_the_first_frame_needs_none_of_the_slow_libraries():
    code = "import sys, inspector.cli.commands.view, inspector.app; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"sqlalchemy", "deepdiff", "pydantic"} & set(loaded.split())


async def test_the_web_view_serves_its_own_page_and_no_other(store):
    with subprocess.Popen([*TRIALSCOPE, "view", "--web", "--store", store], stdout=subprocess.PIPE) as server:
        try:
            address = (await asyncio.to_thread(server.stdout.readline)).decode().split()[4]
            async with aiohttp.ClientSession() as browser:
                await asyncio.sleep(0.2)
                async with browser.get(address, headers={"Origin": "http://127.0.0.1:1"}) as refused:
                    assert refused.status == 403
                async with browser.ws_connect(address + "/ws", origin=address) as socket:
                    while b"late-parcel" not in (await socket.receive_bytes(timeout=PATIENCE_SECONDS)):
                        pass
        finally:
            server.terminate()
