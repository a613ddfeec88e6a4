import asyncio
import base64
import json
import threading
from urllib.parse import unquote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from recorder.environments.protocol import OutcomeUnknown, ToolResult
from recorder.environments.system.http_client import Site, fill_path
from recorder.errors import BadInput, TrialFault
from recorder.inputs.secrets import for_agent, masked_error, masked_state
from tests.environments.served import Canned, refusing_url, session_on, started, suite_with

ORDER = {"order": {"method": "post", "path": "/orders"}}


@pytest.fixture
def api(tmp_path):
    with Canned() as server:
        server.routes["/state"] = {}
        usual = {"kind": "http", "base_url": server.url, "observe": "/state", "tools": ORDER}
        server.suite = lambda task=None, **keys: suite_with(tmp_path, usual | keys, task)
        yield server


async def test_arguments_go_to_the_path_the_query_and_the_body(api):
    tools = {
        "find": {"path": "/t/{id}?tenant=ours"},
        "edit": {"method": "PATCH", "path": "/t/{id}", "query": ["notify"], "headers": {"If-Match": "{v}"}},
        "wrap": {
            "method": "PUT",
            "path": "/t/1",
            "json": {"data": {"n": "{n}", "by": "by {who}", "x": "{x}"}},
        },
    }
    async with session_on(api.suite(tools=tools, base_url=api.url + "/v1/")) as session:
        await session.call("find", {"id": "a/b ?", "tag": ["x", "y"], "open": True, "tenant": "theirs"}, 30)
        await session.call("edit", {"id": 7, "notify": False, "note": None, "v": 3}, 30)
        await session.call("wrap", {"n": 10**30, "who": "{n}"}, 30)
    assert [(sent.method, sent.target, sent.body and json.loads(sent.body)) for sent in api.requests] == [
        ("GET", "/v1/t/a%2Fb%20%3F?tenant=ours&tag=x&tag=y&open=true", b""),
        ("PATCH", "/v1/t/7?notify=false", {"note": None}),
        ("PUT", "/v1/t/1", {"data": {"n": 10**30, "by": "by {n}"}}),
    ]
    assert api.requests[1].headers["If-Match"] == "3"


@given(st.text() | st.text("./%?#@:\\", max_size=6))
def test_a_path_argument_stays_in_its_own_segment(value):
    try:
        url = Site("http://127.0.0.1/v1", {}).url(fill_path("/t/{id}/notes", {"id": value}))
    except ValueError:
        assert not value or {".", ".."} & set(value.split("/"))
    else:
        assert [unquote(part) for part in url.raw_path.decode().split("/")] == ["", "v1", "t", value, "notes"]


@pytest.mark.parametrize("args", [{}, {"id": ".."}, {"id": "\ud800"}, {"id": 1, "n": "3"}, {"id": 1, "z": 1}])
async def test_bad_arguments_are_the_agents_error_and_nothing_is_sent(api, args):
    tool = {"method": "PUT", "path": "/t/{id}", "json": {"n": "{n}"}, "parameters": {"n": "integer"}}
    async with session_on(api.suite(tools={"edit": tool})) as session:
        assert (await session.call("edit", args, 30)).error.startswith("Invalid arguments for edit.")
    assert api.requests == []


@pytest.mark.parametrize(
    ("reply", "outcome"),
    [
        ((201, {"id": 1}), ToolResult({"id": 1})),
        ((204, b""), ToolResult("HTTP 204")),
        ((200, b"caf\xe9", {"Content-Type": "text/plain; charset=latin-1"}), ToolResult("café")),
        ((200, b"\x89\0", {"Content-Type": "image/png"}), ToolResult("[image/png, 2 bytes]")),
        ((303, b"", {"Location": "/orders/1"}), ToolResult("HTTP 303 to /orders/1")),
        ((307, b"", {"Location": "/orders"}), ToolResult(error="HTTP 307 to /orders")),
        ((409, b"taken"), ToolResult(error="HTTP 409: taken")),
        ((429, b"", {"Retry-After": "0"}), ToolResult(error="HTTP 429")),
        ((500, b"oops"), ToolResult(error="HTTP 500: oops")),
        (b"", (OutcomeUnknown, "connection was lost")),
        (b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n{", (OutcomeUnknown, "connection was lost")),
        ((504, b""), (OutcomeUnknown, "gateway")),
        ((503, b"maintenance"), (TrialFault, "HTTP 503: maintenance")),
        ((401, b""), (TrialFault, "HTTP 401")),
        ((200, b'{"id":'), (TrialFault, "broken JSON")),
        (b"SSH-2.0-nonsense\r\n\r\n", (TrialFault, "not HTTP")),
        ((200, "x" * 9000), (TrialFault, "larger than the limit")),
        ("die", (TrialFault, "went down")),
    ],
)
async def test_a_call_is_sent_once_whatever_comes_back(api, monkeypatch, reply, outcome):
    monkeypatch.setattr("recorder.environments.http.environment.TOOL_RESULT_BYTES", 5000)
    api.routes["/orders"] = api.die if reply == "die" else reply
    async with session_on(api.suite(basic_auth="shop:password")) as session:
        if isinstance(outcome, ToolResult):
            assert await session.call("order", {}, 30) == outcome
        else:
            with pytest.raises(outcome[0], match=outcome[1]):
                await session.call("order", {}, 30)
    assert len(api.requests) == 1


async def test_a_server_that_is_down_is_a_fault(api):
    with refusing_url() as url:
        async with session_on(api.suite(base_url=url)) as session:
            with pytest.raises(TrialFault, match="cannot be reached"):
                await session.call("order", {}, 30)


async def test_a_call_that_lands_in_a_later_trial_makes_that_trial_an_error(api, monkeypatch):
    monkeypatch.setattr("recorder.environments.system.driver._GRACE_SECONDS", 0.01)
    release = threading.Event()
    api.routes["/orders"] = lambda request: release.wait(60)
    suite = api.suite()
    async with started(suite) as environment:
        assert not environment.isolated
        async with environment.open(suite.tasks[0]) as session:
            with pytest.raises(OutcomeUnknown, match="no reply within"):
                await session.call("order", {}, 0.1)
        async with environment.open(suite.tasks[0]) as session:
            await session.observe()
            release.set()
            with pytest.raises(TrialFault, match="earlier trial"):
                for _ in range(500):
                    await asyncio.sleep(0.02)
                    await session.observe()
        async with environment.open(suite.tasks[0]) as session:
            assert await session.observe() == {}
    assert len(api.sent_to("/orders")) == 1


async def test_reset_then_setup_run_in_order_and_a_failure_is_named(api):
    api.routes |= {"/seed": {}, "/extra": {}}
    reset = [{"method": "DELETE", "path": "/all", "accept": [404]}, {"path": "/seed", "json": {"n": 1}}]
    async with session_on(api.suite({"setup": "/extra"}, reset=reset)):
        sent = [(request.method, request.target, request.body) for request in api.requests]
    assert sent == [("DELETE", "/all", b""), ("POST", "/seed", b'{"n":1}'), ("POST", "/extra", b"")]
    for reset, cause in [
        ("/all", "HTTP 404"),
        ({"command": "sh -c 'echo locked; exit 2'"}, "code 2: locked"),
    ]:
        with pytest.raises(TrialFault, match=f"the reset failed: .*{cause}"):
            async with session_on(api.suite(reset=reset)):
                pass


async def test_cookies_last_one_trial_and_are_the_agents_alone(api):
    api.routes["/orders"] = (200, {}, {"Set-Cookie": "cart=1"})
    suite = api.suite()
    async with started(suite) as environment:
        for _ in range(2):
            async with environment.open(suite.tasks[0]) as session:
                await session.call("order", {}, 30)
                await session.observe()
                await session.call("order", {}, 30)
    assert [request.headers["Cookie"] for request in api.requests] == [None, None, "cart=1"] * 2


async def test_secrets_are_sent_and_never_come_back(api, monkeypatch):
    secret = 's3cret/"key"+0123456789'
    monkeypatch.setenv("SHOP_KEY", secret)

    def echo(status):
        return lambda sent: (
            status,
            {"pad": "." * 520, "saw": [sent.headers["X-Key"], sent.headers["Authorization"]]},
        )

    suite = api.suite(headers={"X-Key": "${SHOP_KEY}"}, basic_auth="shop:${SHOP_KEY}")
    async with session_on(suite) as session:
        api.routes = {"/orders": echo(200), "/state": echo(200)}
        seen = [for_agent((await session.call("order", {}, 30)).value), masked_state(await session.observe())]
        api.routes = {"/orders": echo(400), "/state": echo(500)}
        with pytest.raises(TrialFault) as fault:
            await session.observe()
        seen += [masked_error((await session.call("order", {}, 30)).error), fault.value, suite]
    token = base64.b64encode(f"shop:{secret}".encode()).decode()
    assert (api.requests[0].headers["X-Key"], api.requests[0].headers["Authorization"]) == (
        secret,
        f"Basic {token}",
    )
    assert seen[1]["saw"] == ["${SHOP_KEY}", "Basic ${basic_auth}"]
    assert "s3c" not in repr(seen) and token[:8] not in repr(seen)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"tools": {}}, "give openapi or tools"),
        ({"base_url": "localhost:8000"}, "not an http"),
        ({"headers": {"X-Key": "${NOT_SET_ANYWHERE}"}}, "NOT_SET_ANYWHERE is not set"),
        ({"headers": {"X-Key": "a\nb"}}, "one line"),
        ({"reset": "wipe"}, "would be an MCP tool"),
        ({"reset": {"method": "SEND", "path": "/reset"}}, "line .*method must be"),
        ({"observe": {"tickets": "/t"}}, "must start with '/'"),
        ({"observe": {"/t": {"get": "/t", "selct": "/a"}}}, "line .*did you mean 'select'"),
        ({"observe": {"/t": {"get": "/t", "tables": []}}}, "tables does not go with get"),
        ({"observe": {"/t": {"sql": "mysql://127.0.0.1/app"}}}, "sql must start with"),
        ({"tools": {"a": {"path": "/a", "parameters": {"n": "numeral"}}}}, "not a JSON Schema"),
        ({"task": {"state": {"/a": 1}}}, "use `setup`"),
    ],
)
async def test_mistakes_in_the_suite_are_named_before_anything_is_sent(api, keys, cause):
    with pytest.raises(BadInput, match=f"suite.yaml: .*{cause}"):
        async with started(api.suite(**keys)):
            pass
    assert api.requests == []
