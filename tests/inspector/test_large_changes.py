"""A change to many rows reads as a summary everywhere, and can be opened."""

import asyncio
import json
import sqlite3
from contextlib import closing

import pytest

from recorder.state.diff import Change
from recorder.state.summary import Summary, row_changes, summarised_changes
from tests.inspector.driver import inspecting

SETUP = """
create table orders(id integer primary key, status text); create table audit(what text, n int);
with recursive s(i) as (select 1 union all select i + 1 from s where i < 6000)
insert into orders select i, 'open' from s;
insert into audit select 'seen', id from orders where id <= 40;
"""
TOOLS = '''
def run(db, sql: str):
    """Run a statement."""
    db.exec_driver_sql(sql)
'''
SUMMARY = "300 rows of orders: status open → closed"


def record(cli, folder, keep="all"):
    with closing(sqlite3.connect(folder / "shop.db")) as database:
        database.executescript(SETUP)
    (folder / "tools.py").write_text(TOOLS)
    environment = {"kind": "sql", "url": "sqlite:///shop.db", "tools": "tools.py", "keep": keep}
    tasks = [{"id": "t", "prompt": "Change nothing.", "expect": {}}]
    (folder / "suite.yaml").write_text(
        json.dumps({"name": "shop", "environment": environment, "tasks": tasks})
    )
    statements = [
        "update audit set what = 'lost' where n = 7",
        "update orders set status = 'closed' where id > 5700",
    ]
    (folder / "script.json").write_text(
        json.dumps({"t": [{"tool": "run", "args": {"sql": s}} for s in statements]})
    )
    cli("run", "suite.yaml", "--model", "scripted/script.json")


def test_the_command_line_and_the_report(cli, tmp_path):
    record(cli, tmp_path)
    shown = cli("show", "shop/t/1").out
    assert shown.count(SUMMARY) == 2 and len(shown.splitlines()) < 50
    assert "rows: 1 went, 1 came, 39 the same" in shown and '+ {"what": "lost", "n": 7}' in shown
    assert "/orders/6000/status" in cli("show", "shop/t/1", "--full").out
    assert SUMMARY in cli("diff", "shop/t/1", "--against", "initial").out
    assert len(cli.json("show", "shop/t/1")["steps"][1]["changes"]) == 300
    page = cli("export", "--format", "html", "-o", "-").out
    assert (
        page.count(SUMMARY) == 2 and "39 the same" in page and "/orders/6000" not in page.replace("<wbr>", "")
    )


@pytest.mark.parametrize(("keep", "rest"), [("all", "/ finds any"), ("touched", "no more were kept")])
async def test_the_inspector(cli, tmp_path, keep, rest):
    await asyncio.to_thread(record, cli, tmp_path, keep)
    async with inspecting(tmp_path / "trialscope.db", "shop/t/1", (160, 48)) as user:
        await user.sees("Timeline", SUMMARY, "301 discrepancies", "39 the same")
        await user.click_on(SUMMARY)
        await user.press("O")
        await user.sees("/orders/5701/status", "/orders/5702/status")
        await user.press("escape", "enter")
        await user.command("tree")
        await user.sees('▌ status "closed"')
        await user.press("left", "left", "left", "right")
        await user.sees("orders 6,000 rows", rest)


def test_rows_are_summarised_by_what_they_share():
    added = [Change(f"/db/mail/{n}", "add", None, {"to": n}) for n in range(30)]
    raised = [Change(f"/db/stock/k{n}/count", "replace", n, n + 1) for n in range(25)]
    zeroed = [Change(f"/db/stock/k{n}/price", "replace", n + 1, 0) for n in range(20)]
    few = [Change(f"/db/stock/k{n}/name", "replace", "a", "b") for n in range(19)]
    listed = summarised_changes([*few, *added, *raised, *zeroed])
    assert [each for each in listed if not isinstance(each, Summary)] == few
    assert {each.text for each in listed if isinstance(each, Summary)} == {
        "30 rows of db/mail added",
        "25 rows of db/stock: count changed",
        "20 rows of db/stock: price various → 0",
    }


def test_equal_rows_of_a_list_are_counted():
    row = {"n": 1}
    assert row_changes([row, row, {"n": True}], [row, {"n": 2}]) == ([row, {"n": True}], [{"n": 2}], 1)
