"""The observer reads all of a list in its true shape, or says that it cannot."""

import json
import shlex
import sys
import time

import pytest

from recorder.errors import TrialFault
from tests.environments import fake_mcp
from tests.environments.served import session_on, suite_with
from tests.model_server import Answer, Call, ModelServer

RECORDS = [{"id": number} for number in range(6)]


def numbered(first, past_the_end, count):
    def route(request):
        start = 2 * (int(request.query.get("page", first)) - first)
        found = RECORDS[:count][start : start + 2]
        return found if found or not start else past_the_end

    return route


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("past_the_end", [[], (404, {"detail": "Invalid page."})])
async def test_pages_are_read_whatever_the_first_number_and_the_end(api, first, past_the_end):
    for count in (0, 1, 2, 3, 6):
        api.routes["/items"] = numbered(first, past_the_end, count)
        assert await api.observe({"/": {"get": "/items", "pages": {"number": "page"}}}) == RECORDS[:count]


@pytest.mark.parametrize(
    ("reply", "source", "cause"),
    [
        ((404, []), {"pages": {"number": "page"}}, "HTTP 404"),
        ({"data": [1], "next": "/gone?p=2"}, {"select": "data", "pages": {"next": "next"}}, "HTTP 404"),
        ({"data": [1], "next": "/items?p=2"}, {"select": "data"}, "/next says that the list goes on"),
        ({"data": [1], "next": "/items?p=2"}, {}, "/next says that the list goes on"),
        ({"data": [1], "next": "/items?p=2"}, {"select": "data", "pages": {"next": "nxt"}}, "check `pages`"),
        ({"data": [1], "has_more": True}, {"select": "data"}, "/has_more says"),
        ({"a": {"b": [1], "pageInfo": {"hasNextPage": True}}}, {"select": "a.b"}, "/a/pageInfo/hasNextPage"),
        (
            (200, [1], {"X-Total-Count": "30"}),
            {},
            "1 records were read, and the header x-total-count says 30",
        ),
        ((206, [1]), {}, "only a part"),
        (lambda request: [time.perf_counter_ns()], {"pages": {"number": "p"}}, "as in p=1"),
    ],
)
async def test_a_list_that_may_go_on_is_refused(api, reply, source, cause):
    api.routes["/items"] = reply
    with pytest.raises(TrialFault, match=cause):
        await api.observe({"/all": {"get": "/items", **source}})


async def test_ordinary_fields_are_not_taken_for_paging_and_one_page_may_be_enough(api):
    cart = {"items": [1], "total": 40, "count": 3, "next": 7, "has_more": False, "next_cursor": None}
    api.routes = {"/cart": cart, "/news": (200, [1], {"Link": "</news?p=2>; rel=next"})}
    sources = {"/cart": "/cart", "/news": {"get": "/news", "pages": "first"}}
    assert await api.observe(sources) == {"cart": cart, "news": [1]}


async def test_a_mistyped_field_of_each_is_named(api):
    api.routes["/posts"] = [{"slug": "a"}]
    with pytest.raises(TrialFault, match="did you mean 'slug'"):
        await api.observe({"/posts": "/posts", "/pages": {"get": "/p/{slugg}", "each": "/posts"}})


SERVER = """
from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("notes", instructions="Sign in first.")
notes = [{"id": "a", "text": "one"}]

@server.tool()
def list_notes():
    return notes

@server.tool()
def settings():
    return {"theme": "dark"}

@server.tool()
def keep(count: int):
    notes[:] = [{"id": "abc"[n], "text": "one"} for n in range(count)]

@server.tool()
async def sign_in(context: Context):
    server.add_tool(lambda: "done", name="publish")
    await context.session.send_tool_list_changed()

server.run()
"""


def notes_suite(folder, source=None, task=None, **keys):
    (folder / "server.py").write_text(SERVER)
    observe = {"/notes": {"tool": "list_notes", **(source or {})}, "/settings": "settings"}
    environment = {"kind": "mcp", "command": [sys.executable, "server.py"], "observe": observe}
    return suite_with(folder, environment, task, **keys)


async def test_a_list_from_the_real_sdk_stays_a_list_and_new_tools_are_offered(tmp_path):
    async with session_on(notes_suite(tmp_path, keys={"/*": "id"})) as session:
        for count in (1, 2, 1, 0, 1):
            await session.call("keep", {"count": count}, 30)
            state = await session.observe()
            assert [note["id"] for note in state["notes"]] == list("abc"[:count])
            assert state["settings"] == {"theme": "dark"}
        assert session.instructions == "Sign in first."
        assert [tool.name for tool in session.tools] == ["keep", "sign_in"]
        await session.call("sign_in", {}, 30)
        await session.observe()
        assert [tool.name for tool in session.tools] == ["keep", "sign_in", "publish"]


@pytest.mark.parametrize(
    ("source", "expect", "is_list"),
    [
        ({}, {}, False),
        ({}, {"/it/id": 1}, False),
        ({"as": "list"}, {}, True),
        ({}, {"/it": [{"id": 2}]}, True),
        ({}, {"/it/0/id": 2}, True),
        ({}, {"/it": {"$added": [{"id": 2}]}}, True),
    ],
)
async def test_the_suite_says_whether_one_block_is_a_list(tmp_path, source, expect, is_list):
    command = [sys.executable, "-S", fake_mcp.__file__, str(tmp_path / "pids")]
    result = {"content": [{"type": "text", "text": json.dumps({"id": 1})}]}
    observe = {"/it": {"tool": "echo", "args": {"result": result}, **source}}
    suite = suite_with(tmp_path, {"kind": "mcp", "command": command, "observe": observe}, {"expect": expect})
    async with session_on(suite) as session:
        assert await session.observe() == {"it": [{"id": 1}] if is_list else {"id": 1}}


CLIENT = """
import asyncio, os
from mcp import Client, types

async def main():
    notices = []

    async def on_message(message):
        notices.append(message)

    async with Client(os.environ["TRIALSCOPE_MCP_URL"], mode="legacy", message_handler=on_message) as client:
        assert client.instructions == "Sign in first."
        await client.call_tool("sign_in", {})
        assert "publish" in [tool.name for tool in (await client.list_tools()).tools]
        await client.call_tool("publish", {})
        assert [type(each) for each in notices] == [types.ToolListChangedNotification]

asyncio.run(main())
"""


def test_instructions_and_new_tools_reach_a_model_and_a_program(cli, tmp_path):
    notes_suite(tmp_path)
    (tmp_path / "client.py").write_text(CLIENT)
    with ModelServer(
        [Answer(calls=[Call("sign_in")]), Answer(calls=[Call("publish")]), Answer("Done.")]
    ) as model:
        cli(
            "run",
            "suite.yaml",
            "--model",
            "openai/scripted-server",
            "--base-url",
            model.url,
            "--name",
            "model",
        )
    assert model.requests[0].body["messages"][0]["content"] == "Sign in first."
    assert ["publish" in str(request.body["tools"]) for request in model.requests] == [False, True, True]
    cli("run", "suite.yaml", "--agent", f"{shlex.quote(sys.executable)} client.py", "--name", "program")
    for run in ("model", "program"):
        trial = cli.json("show", f"{run}/t/1")
        assert trial["verdict"] == "pass", trial["notes"]
        assert [(step["tool"], step["error"]) for step in trial["steps"]] == [
            ("sign_in", None),
            ("publish", None),
        ]
