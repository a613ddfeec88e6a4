"""The `thinkingbox` environment against a stand-in for the Session Proxy."""

import asyncio
import contextlib
import socket
import threading

import pytest

from recorder.environments.protocol import OutcomeUnknown
from recorder.environments.registry import create_environment
from recorder.environments.thinkingbox.effects import SERVERS, BenchmarkServer, is_tool_error, state_hash
from recorder.errors import BadInput, TrialFault
from recorder.inputs.secrets import for_agent
from recorder.suite.loading import load_suite
from tests.thinkingbox_proxy import reply, serving, write_dataset

HOLD = ("set_status", {"id": "2", "status": "hold"}, 30)


@pytest.fixture
def proxy():
    with serving() as stand_in:
        yield stand_in
        assert not stand_in.sessions, "a session was left on the proxy"


@pytest.fixture
def opened(tmp_path, proxy):
    write_dataset(tmp_path / "dataset")

    @contextlib.asynccontextmanager
    async def session(settings="tests: [desk.py]", rest="", url=proxy.url):
        file = tmp_path / "suite.yaml"
        file.write_text(
            f"environment: {{kind: thinkingbox, url: '{url}', dataset: dataset, {settings}}}\n{rest}"
        )
        suite = load_suite(file)
        environment = create_environment(suite)
        try:
            await environment.start(suite)
            async with environment.open(suite.tasks[0]) as held:
                yield held
        finally:
            await environment.stop()

    return session


def statuses(state):
    return [ticket["status"] for ticket in state["tickets"]]


async def test_a_call_changes_its_own_session_only(opened):
    async with opened() as session, opened() as other:
        assert (await session.call(*HOLD)).error is None
        assert statuses(await session.observe()) == ["open", "hold"]
        assert statuses(await other.observe()) == ["open", "open"]
        assert await other.golden() == await session.observe()


async def test_tools_are_described_as_the_scenario_says_and_reserved_ones_are_hidden(opened, proxy):
    async with opened() as session:
        alarm, get, change = session.tools
        assert (await session.call("__reserved__server_tool", {}, 30)).error
        assert (await session.call(alarm.name, {}, 30)).ends_conversation
    assert (get.description, change.description) == ("The get_ticket tool.", "Change a status.")
    assert change.parameters["properties"]["id"]["description"] == "Which one."
    assert not proxy.sent("/call_tool")


async def test_a_refusal_is_the_agents_tool_error(opened):
    async with opened() as session:
        assert "no such ticket" in (await session.call("get_ticket", {"id": "9"}, 30)).error


@pytest.mark.parametrize("text", ["Error!\nNo file", '{"status": "error"}', "1 validation error for call"])
def test_other_spellings_of_a_tool_error(text):
    assert is_tool_error(text)


@pytest.mark.parametrize("text", ['{"error": null}', '["error"]', "Errors were fixed", ""])
def test_what_only_looks_like_a_tool_error(text):
    assert not is_tool_error(text)


async def test_a_reference_in_the_suite_replaces_the_golden_state(opened):
    async with opened(rest="tasks: [{id: 'desk.py:test_hold', reference: [{say: No.}]}]") as session:
        assert await session.golden() is None


async def test_a_scenario_without_tables_gives_each_servers_report(opened):
    async with opened("scenario: drive", "tasks: [{id: mine, prompt: Hi., expect: {}}]") as session:
        await session.call("delete_file", {"path": "a.txt"}, 30)
        assert await session.observe() == {"drive": {"files": [{"path": "b.txt"}]}}
        assert await session.golden() is None


@pytest.mark.parametrize("sources", [True, False])
async def test_sources_can_be_left_out(opened, proxy, sources):
    async with opened(f"tests: [desk.py], sources: {str(sources).lower()}"):
        assert ("sources" in proxy.sent("/session_create")[0]["server_config"]["desk"]) == sources


@pytest.mark.parametrize("answer", [None, reply("Tool call timed out", 504)])
async def test_a_call_without_a_result_is_unknown_and_is_sent_once(opened, proxy, answer):
    proxy.after["/call_tool"] = lambda value: answer
    async with opened() as session:
        with pytest.raises(OutcomeUnknown):
            await session.call(*HOLD)
        assert statuses(await session.observe()) == ["open", "hold"]
    assert len(proxy.sent("/call_tool")) == 1


async def test_a_call_that_hangs_is_cut_off_and_known_to_go_on(opened, proxy):
    release = threading.Event()
    proxy.after["/call_tool"] = lambda value: release.wait(30) and None
    async with opened() as session:
        with pytest.raises(OutcomeUnknown) as unknown:
            await session.call(*HOLD[:2], 0.2)
        release.set()
    assert unknown.value.still_running


@pytest.mark.parametrize(
    ("route", "answer", "cause"),
    [
        ("/session_create", reply("Error calling desk init: refused", 400), "set `sources: false`"),
        ("/session_create", None, "did not answer /session_create"),
        ("/list_tools", reply({"tools": {}}), "did not list the scenario's tools"),
        ("/call_tool", reply("Connection closed", 400), "HTTP 400: Connection closed"),
        ("/call_tool", (200, "<html>"), "HTTP 200: <html>"),
        ("/get_effects", (500, "Internal Server Error"), "HTTP 500"),
        ("/get_effects", reply({"desk": {}}), "it reported none"),
        ("/get_effects", reply({"desk": []}), "could not read the effects of desk"),
        ("/get_effects", reply({"desk": {"status": "error", "message": "no database"}}), "no database"),
        ("/get_effects", reply({"desk": {"result_db_state": {}}}), "no golden state"),
    ],
)
async def test_nonsense_is_a_fault_with_its_cause(opened, proxy, route, answer, cause):
    proxy.after[route] = lambda value: answer
    with pytest.raises(TrialFault, match=cause):
        async with opened() as session:
            await session.call(*HOLD)
            await session.observe()


async def test_a_proxy_that_is_down_is_a_fault(opened):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(TrialFault, match="cannot be reached"):
            async with opened(url=f"http://127.0.0.1:{deaf.getsockname()[1]}"):
                pass


async def test_an_address_must_be_http(opened):
    with pytest.raises(BadInput, match=r"environment\.url"):
        async with opened(url="nonsense"):
            pass


async def test_cancelling_while_a_session_starts_still_destroys_it(opened, proxy):
    arrived, release = threading.Event(), threading.Event()
    proxy.after["/session_create"] = lambda value: (arrived.set(), release.wait(30), reply(value))[-1]

    async def trial():
        async with opened():
            pytest.fail("it was cancelled")

    running = asyncio.create_task(trial())
    await asyncio.to_thread(arrived.wait, 30)
    running.cancel()
    release.set()
    with pytest.raises(asyncio.CancelledError):
        await running
    assert len(proxy.sent("/session_destroy")) == 1


async def test_the_key_is_sent_and_never_shown(opened, proxy, monkeypatch):
    proxy.key = "sesame-0123456789"
    with pytest.raises(BadInput, match="wants a valid `api_key`"):
        async with opened():
            pass
    monkeypatch.setenv("PROXY_KEY", proxy.key)
    proxy.after["/call_tool"] = lambda value: reply(f"you sent {proxy.key}")
    async with opened("tests: [desk.py], api_key: '${PROXY_KEY}'") as session:
        assert for_agent((await session.call(*HOLD)).value) == "you sent ${PROXY_KEY}"


async def test_a_hash_that_we_cannot_reproduce_is_a_fault(opened, proxy, monkeypatch):
    monkeypatch.setitem(SERVERS, "desk", BenchmarkServer())
    proxy.after["/get_effects"] = lambda value: reply({"desk": {**value["desk"], "result_db_hash": "other"}})
    async with opened() as session:
        with pytest.raises(TrialFault, match="check_hashes: false"):
            await session.observe()
    async with opened("tests: [desk.py], check_hashes: false") as session:
        assert statuses(await session.observe()) == ["open", "open"]


def test_the_hash_overlooks_order_and_unstable_fields_and_nothing_else():
    rules = BenchmarkServer(unstable={"tickets": "subject"})
    one, two = {"id": "1", "subject": "a", "tags": ["x", "y"]}, {"id": "2"}
    same = state_hash({"tickets": [two, {**one, "subject": "b", "tags": ["y", "x"]}]}, rules)
    assert state_hash({"tickets": [one, two]}, rules) == same
    assert state_hash({"tickets": [{**one, "tags": ["x"]}, two]}, rules) != same


@pytest.fixture
def suite_file(tmp_path, proxy):
    write_dataset(tmp_path / "dataset")
    settings = f"kind: thinkingbox, url: '{proxy.url}', dataset: dataset, tests: [desk.py]"
    (tmp_path / "suite.yaml").write_text(f"environment: {{{settings}}}")
    return tmp_path / "suite.yaml"


@pytest.mark.parametrize(("agent", "kinds"), [("reference", []), ("noop", ["missing"])])
def test_a_run_is_judged_by_the_golden_state_in_one_session_a_trial(cli, suite_file, proxy, agent, kinds):
    report = cli.json("run", suite_file, "--model", f"scripted/{agent}", "--repeats", 2, "--name", "run")
    assert report["passed"] == (0 if kinds else 2)
    assert [found["kind"] for found in cli.json("diff", "run/desk.py:test_hold/2")] == kinds
    assert len(proxy.sent("/session_create")) == 2


def test_a_server_that_dies_in_mid_trial_gives_an_error_and_keeps_the_steps(cli, suite_file, proxy):
    answers = iter([reply("{}"), reply("Connection closed", 400)])
    proxy.after["/call_tool"] = lambda value: next(answers)
    cli("run", suite_file, "--model", "scripted/reference", "--name", "run", code=1)
    shown = cli.json("show", "run/desk.py:test_hold/1")
    assert (shown["verdict"], shown["steps"][0]["result"]) == ("error", "{}")
    assert "Connection closed" in shown["error"]
