import asyncio
import json
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from recorder.environments.protocol import OutcomeUnknown
from recorder.environments.registry import create_environment
from recorder.errors import BadInput, TrialFault
from tests.environments import fake_mcp
from tests.environments.served import Canned, refusing_url, session_on, started, suite_with


@pytest.fixture
def stdio(tmp_path):
    """Makes suites on the fake server, and checks afterwards that it and its child have gone."""
    pids = tmp_path / "pids"

    def make(task=None, **keys):
        command = [sys.executable, "-S", fake_mcp.__file__, str(pids)]
        return suite_with(tmp_path, {"kind": "mcp", "command": command, "observe": "state", **keys}, task)

    yield make
    if pids.exists():
        listed = ["ps", "-o", "stat=", "-p", ",".join(pids.read_text().split())]
        states = subprocess.run(listed, capture_output=True, text=True).stdout.split()
        assert [state for state in states if not state.startswith("Z")] == []


@pytest.fixture
def remote(tmp_path):
    with Canned() as server:
        notes, server.calls, server.trouble = [], [], None

        def endpoint(request):
            message = json.loads(request.body)
            if message.get("params", {}).get("name") == "misbehave":
                server.calls.append(message)
                return server.trouble(request) if callable(server.trouble) else server.trouble
            return fake_mcp.answer(message, notes) or (202, b"")

        server.routes["/mcp"] = endpoint
        server.suite = lambda path="/mcp", **keys: suite_with(
            tmp_path, {"kind": "mcp", "url": server.url + path, "observe": "state", "reset": "wipe", **keys}
        )
        yield server


async def test_the_agent_gets_every_page_of_tools_but_none_of_ours(stdio):
    setup = {"tool": "docs.create", "args": {"text": "seed"}}
    async with session_on(stdio({"setup": setup}, reset="wipe")) as session:
        assert [tool.name for tool in session.tools] == ["docs.create", "echo", "misbehave", "save"]
        await session.call("docs.create", {"text": "hello"}, 30)
        assert await session.observe() == {"notes": ["seed", "hello"]}
        args = {"none": None, "big": 10**30, "text": "é\n\u2028"}
        assert json.loads((await session.call("echo", args, 30)).value) == args
        assert "surrogate" in (await session.call("echo", {"text": "\ud800"}, 30)).error


async def test_a_refusal_is_the_agents_error_and_other_content_is_named(stdio):
    async with session_on(stdio()) as session:
        refusal = {"isError": True, "content": [{"type": "text", "text": "no"}]}
        assert (await session.call("echo", {"result": refusal}, 30)).error == "no"
        assert (await session.call("gone", {}, 30)).error == "no such tool"
        image = {"content": [{"type": "image", "data": "AA==", "mimeType": "image/png"}]}
        assert (await session.call("echo", {"result": image}, 30)).value == "[image/png, not shown]"


def texts(*values):
    return [{"type": "text", "text": json.dumps(value)} for value in values]


@pytest.mark.parametrize(
    ("result", "state"),
    [
        ({"content": texts(1, 2)}, [1, 2]),
        ({"content": texts({"a": 1}), "structuredContent": {"result": [{"a": 1}]}}, [{"a": 1}]),
        ({"content": texts({"a": 1}), "structuredContent": {"result": '{"a": 1}'}}, {"a": 1}),
        ({"content": texts({"result": 5}), "structuredContent": {"result": 5}}, {"result": 5}),
        ({"content": [], "structuredContent": {"result": []}}, []),
    ],
)
async def test_state_is_what_the_tool_returned_however_its_sdk_wrapped_it(stdio, result, state):
    async with session_on(stdio(observe={"/it": {"tool": "echo", "args": {"result": result}}})) as session:
        assert await session.observe() == {"it": state}


async def test_a_tool_is_read_by_pages_and_for_each_record(stdio):
    pages = [{"rows": [{"id": 1}], "more": 1}, {"rows": [{"id": 2}]}]
    paged = {"select": "/rows", "pages": {"next": "/more", "cursor": "cursor"}}
    observe = {
        "/rows": {"tool": "echo", "args": {"pages": pages}, **paged},
        "/details": {"tool": "echo", "args": {"of": "{id}"}, "each": "/rows"},
    }
    async with session_on(stdio(observe=observe)) as session:
        assert await session.observe() == {
            "rows": [{"id": 1}, {"id": 2}],
            "details": {"1": {"of": 1}, "2": {"of": 2}},
        }


async def test_two_servers_close_in_the_order_opened_and_share_nothing(stdio):
    suite = stdio()
    async with started(suite) as environment:
        first, second = environment.open(suite.tasks[0]), environment.open(suite.tasks[0])
        one, two = await first.__aenter__(), await second.__aenter__()
        await one.call("docs.create", {"text": "mine"}, 30)
        await first.__aexit__(None, None, None)
        assert await two.observe() == {"notes": []}
        await second.__aexit__(None, None, None)


@pytest.mark.parametrize("cancels", [1, 5])
async def test_a_cancel_in_mid_call_leaves_no_process(stdio, cancels):
    calling = asyncio.Event()

    async def trial():
        async with session_on(stdio()) as session:
            calling.set()
            await session.call("misbehave", {"how": "block"}, 60)

    running = asyncio.create_task(trial())
    await calling.wait()
    for _ in range(cancels):
        await asyncio.sleep(0.05)
        running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running


async def test_a_call_that_times_out_is_sent_once_and_the_session_goes_on(stdio):
    async with session_on(stdio()) as session:
        with pytest.raises(OutcomeUnknown, match="no reply within"):
            await session.call("misbehave", {"how": "ignore"}, 0.2)
        assert await session.observe() == {"notes": ["ignored"]}


@pytest.mark.parametrize(
    ("args", "timeout", "cause"),
    [
        ({"how": "die"}, 30, r"exited with code 1: out of disk, with \$\{MY_TOKEN\}"),
        ({"how": "half"}, 30, "sent a broken message"),
        ({"how": "babble"}, 1, "not MCP: <html>"),
        ({"result": {"content": 5}}, 30, "cannot be used"),
        ({"text": "x" * 3000}, 30, "larger than the limit"),
        ({"text": "x" * 9000}, 30, "sent too much"),
    ],
)
async def test_a_server_that_dies_or_answers_nonsense_is_a_fault(stdio, monkeypatch, args, timeout, cause):
    monkeypatch.setenv("MY_TOKEN", "hunter2-hunter2")
    monkeypatch.setattr("recorder.environments.mcp.connection.TOOL_RESULT_BYTES", 2000)
    monkeypatch.setattr("recorder.environments.mcp.stdio.STATE_BYTES", 5000)
    async with session_on(stdio(env={"TOKEN": "${MY_TOKEN}"})) as session:
        with pytest.raises(TrialFault, match=cause):
            await session.call("misbehave", args, timeout)


@pytest.mark.parametrize(
    ("script", "cause"),
    [("echo no config >&2; exit 3", "exited with code 3: no config"), ("sleep 120", "no reply within")],
)
async def test_a_server_that_does_not_start_is_a_fault(stdio, script, cause):
    with pytest.raises(TrialFault, match=cause):
        async with session_on(stdio(command=["sh", "-c", script], timeout=1)):
            pass


async def test_each_trial_has_its_own_folder_under_one_name(stdio, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "not-for-the-server")
    (tmp_path / "seed").mkdir()
    (tmp_path / "seed/a.txt").write_text("old")
    suite = stdio(trial_dir="seed", cwd="${TRIAL_DIR}", observe={"/": {"files": "${TRIAL_DIR}"}})
    for _ in range(2):
        async with session_on(suite) as session:
            assert await session.observe() == {"a.txt": "old"}
            args = {"path": "${TRIAL_DIR}/a.txt", "text": "${OPENAI_API_KEY}"}
            assert json.loads((await session.call("save", args, 30)).value) == args
            assert await session.observe() == {"a.txt": "${OPENAI_API_KEY}"}
            assert (await session.call("echo", {"variable": "OPENAI_API_KEY"}, 30)).value == "null"
    assert (tmp_path / "seed/a.txt").read_text() == "old"


@pytest.mark.parametrize(
    ("keys", "isolated"),
    [
        ({}, True),
        ({"reset": "wipe"}, False),
        ({"reset": "wipe", "isolated": True}, True),
        ({"observe": {"/": {"sql": "sqlite:///app.db"}}}, False),
        ({"observe": {"/": {"sql": "sqlite:///${TRIAL_DIR}/app.db"}}}, True),
        ({"reset": {"command": "make"}, "cwd": "${TRIAL_DIR}"}, True),
        ({"command": None, "url": "http://127.0.0.1/mcp"}, False),
    ],
)
def test_trials_run_together_only_where_they_share_nothing(stdio, keys, isolated):
    assert create_environment(stdio(**keys)).isolated is isolated


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"url": "http://127.0.0.1/mcp"}, "one of command, url"),
        ({"command": "no-such-program-here"}, "was not found"),
        ({"command": "server 'unclosed"}, "No closing quotation"),
        ({"expose": ["ecko"]}, "did you mean 'echo'"),
        ({"trial_dir": "absent"}, "no folder 'absent'"),
        ({"observe": {"/a": "/relative"}}, "whole http"),
        ({"task": {"setup": {"tol": "echo"}}}, "task t: unknown key 'tol'"),
    ],
)
async def test_mistakes_in_the_suite_are_named(stdio, keys, cause):
    with pytest.raises(BadInput, match=cause) as caught:
        async with session_on(stdio(**keys)):
            pass
    assert Path(caught.value.file).name == "suite.yaml"


async def test_a_running_server_is_reset_and_may_have_moved_its_endpoint(remote):
    remote.routes["/old"] = (307, b"", {"Location": "/mcp"})
    for _ in range(2):
        async with session_on(remote.suite("/old", headers={"X-Team": "blue"})) as session:
            await session.call("docs.create", {"text": "hello"}, 30)
            assert await session.observe() == {"notes": ["hello"]}
    assert {request.headers["X-Team"] for request in remote.requests} == {"blue"}


@pytest.mark.parametrize(
    ("trouble", "error", "cause"),
    [
        (b"", OutcomeUnknown, "connection was lost"),
        ((200, b"", {"Content-Type": "text/event-stream"}), OutcomeUnknown, "connection was lost"),
        ((504, b""), OutcomeUnknown, "gateway"),
        ((500, b"oops"), TrialFault, "HTTP 500"),
        ((200, b"{"), TrialFault, "cannot be used"),
        ((200, b"<html>", {"Content-Type": "text/html"}), TrialFault, "cannot be used"),
        ((307, b"", {"Location": "/mcp"}), TrialFault, "never sent twice"),
        ((200, "x" * 9000), TrialFault, "sent too much"),
        ("die", TrialFault, "went down"),
    ],
)
async def test_a_call_over_http_is_sent_once_whatever_happens(remote, monkeypatch, trouble, error, cause):
    monkeypatch.setattr("recorder.environments.mcp.streamable.STATE_BYTES", 5000)
    remote.trouble = remote.die if trouble == "die" else trouble
    async with session_on(remote.suite()) as session:
        with pytest.raises(error, match=cause):
            await session.call("misbehave", {}, 30)
        if error is OutcomeUnknown:
            assert await session.observe() == {"notes": []}
    assert len(remote.calls) == 1


async def test_a_call_that_lands_in_a_later_trial_makes_that_trial_an_error(remote, monkeypatch):
    monkeypatch.setattr("recorder.environments.system.driver._GRACE_SECONDS", 0.01)
    release = threading.Event()
    remote.trouble = lambda request: release.wait(60) and fake_mcp.answer(json.loads(request.body), [])
    suite = remote.suite()
    async with started(suite) as environment:
        async with environment.open(suite.tasks[0]) as session:
            with pytest.raises(OutcomeUnknown, match="no reply within"):
                await session.call("misbehave", {}, 0.1)
        async with environment.open(suite.tasks[0]) as session:
            await session.observe()
            release.set()
            with pytest.raises(TrialFault, match="earlier trial"):
                for _ in range(500):
                    await asyncio.sleep(0.02)
                    await session.observe()


async def test_a_call_that_never_ends_does_not_outlive_the_run(remote):
    release, before = threading.Event(), asyncio.all_tasks()
    remote.trouble = lambda request: release.wait(60)
    async with session_on(remote.suite()) as session:
        with pytest.raises(OutcomeUnknown):
            await session.call("misbehave", {}, 0.1)
    await asyncio.sleep(0.05)
    assert asyncio.all_tasks() == before
    release.set()


async def test_a_server_with_no_handshake_is_discovered(remote):
    usual = remote.routes["/mcp"]
    newest = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}

    def endpoint(request):
        message = json.loads(request.body)
        reply = {"jsonrpc": "2.0", "id": message["id"]}
        if message["method"] == "initialize":
            return 400, reply | {"error": {"code": -32022, "message": "unsupported version"}}
        if message["method"] == "server/discover":
            return reply | {"result": newest | {"supportedVersions": ["2026-07-28"], "capabilities": {}}}
        return reply | {"result": newest | usual(request)["result"]}

    remote.routes["/mcp"] = endpoint
    async with session_on(remote.suite()) as session:
        assert await session.observe() == {"notes": []}
    assert remote.requests[-1].headers["MCP-Protocol-Version"] == "2026-07-28"


async def test_a_server_that_is_down_is_a_fault(remote):
    with refusing_url() as url, pytest.raises(TrialFault, match="cannot be reached"):
        async with session_on(remote.suite(url=url)):
            pass
