"""A change that no call made belongs to no step, in the kinds whose calls we send too."""

import json
import sqlite3
from contextlib import closing

import pytest

LEAVES_WORK_BEHIND = """
import threading

def _later(state):
    _wait_for("go")
    state["owner"] = "somebody else"
    (HERE / "done").touch()

def start_thread(state):
    threading.Thread(target=_later, args=[state]).start()

async def start_task(state):
    asyncio.ensure_future(asyncio.to_thread(_later, state))
"""


def outside(trial):
    assert [step["changes"] for step in trial["steps"]] == [[], []]
    assert [(found["step"], found["outside"]) for found in trial["discrepancies"]] == [(None, True)]
    return [(each["after_step"], each["changes"][0]["path"]) for each in trial["outside"]]


@pytest.mark.parametrize("tool", ["start_thread", "start_task"])
def test_work_that_a_python_tool_left_behind_is_not_blamed_on_the_next_call(shop, tool):
    shop.write(LEAVES_WORK_BEHIND, expect={})
    source = f"""
        call({tool!r})
        open("go", "w").close()
        while not os.path.exists("done"): time.sleep(0.005)
        call("list_orders")
    """
    assert outside(shop.program(source)) == [(1, "/owner")]


def test_a_write_straight_to_the_database_is_not_blamed_on_a_read(shop):
    with closing(sqlite3.connect("app.db")) as database:
        database.executescript("CREATE TABLE t (id INTEGER PRIMARY KEY, n); INSERT INTO t VALUES (1, 0)")
    (shop.folder / "tools.py").write_text("def look(db):\n    return 1\n")
    suite = {
        "environment": {"kind": "sql", "url": "sqlite:///app.db", "tools": "tools.py"},
        "tools": {"look": {"effect": "read"}},
        "tasks": [{"id": "lamp", "prompt": "Look.", "expect": {}}],
    }
    (shop.folder / "suite.yaml").write_text(json.dumps(suite))
    source = """
        import sqlite3
        call("look")
        with sqlite3.connect(os.environ["TRIAL_DATABASE_URL"].removeprefix("sqlite:///")) as database:
            database.execute("UPDATE t SET n = 1")
        call("look")
    """
    assert outside(shop.program(source)) == [(1, "/t/1/n")]
