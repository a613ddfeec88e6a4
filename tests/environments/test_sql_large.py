"""Whole runs on a database that is held as pages, or of which only touched rows are kept."""

import contextlib
import json
import shutil
import sqlite3

import pytest

pytestmark = pytest.mark.slow

SCHEMA = """
CREATE TABLE orders (id integer PRIMARY KEY, status text, note text);
CREATE TABLE refunds (id integer PRIMARY KEY, order_id int);
CREATE TABLE empty (id integer PRIMARY KEY);
CREATE TABLE log (what text);
CREATE VIEW open_orders AS SELECT id FROM orders;
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 200)
INSERT INTO orders SELECT i, 'open', 'untouched-' || i FROM n;
INSERT INTO refunds VALUES (1, 9);
"""
TOOLS = '''
def sql(db, statement: str):
    """Run SQL."""
    db.exec_driver_sql(statement)
'''
CHECKS = """
def noted(initial, final):
    final["orders"]["150"]["note"] = "changed by a check"
    return len(final["orders"]) == 200 and initial["orders"]["150"]["note"] == "untouched-150"
"""
CLOSE, REFUND = (
    "UPDATE orders SET status = 'closed' WHERE id = 7",
    "INSERT INTO refunds (order_id) VALUES (7)",
)
CLOSED = {"/orders/7/status": "closed"}


def calls(*statements):
    return [{"tool": "sql", "args": {"statement": each}} for each in statements]


# For each task: its conditions, what the agent does, and the discrepancies that follow.
CASES = {
    "right": ({"expect": CLOSED, "checks": ["checks.py:noted"]}, [CLOSE], []),
    "idle": ({"expect": CLOSED}, [], [("missing", "/orders/7/status")]),
    "neighbour": (
        {"reference": calls(CLOSE)},
        [CLOSE.replace("7", "8")],
        [("unexpected", "/orders/8/status"), ("missing", "/orders/7/status")],
    ),
    "count": ({"expect": {"/orders": {"$count": 201}}}, ["INSERT INTO orders (id) VALUES (900)"], []),
    "miscount": ({"expect": {"/orders": {"$count": 201}}}, [], [("missing", "/orders")]),
    "contains": ({"expect": {"/refunds": {"$contains": {"order_id": 9}}}}, [], []),
    "was": (
        {"expect": {"/orders/7/note": {"$was": "/orders/99/note"}}},
        ["UPDATE orders SET note = 'untouched-99' WHERE id = 7"],
        [],
    ),
    "twice": (
        {"expect": {"/refunds": {"$added": [{"order_id": 7}]}}},
        [REFUND, REFUND],
        [("duplicate", "/refunds/3")],
    ),
    "generated": (
        {"reference": calls(REFUND), "generated": ["/refunds"]},
        ["INSERT INTO refunds VALUES (50, 7)"],
        [],
    ),
    "undone": (
        {"expect": {}, "forbid": ["/orders/*/note"]},
        ["UPDATE orders SET note = '' WHERE id = 3", "UPDATE orders SET note = 'untouched-3' WHERE id = 3"],
        [("forbidden", "/orders/3/note")],
    ),
    "own-setup": (
        {"setup": "DELETE FROM orders WHERE id = 7", "expect": {"/orders/7": {"$absent": True}}},
        [CLOSE],
        [],
    ),
    "schema": (
        {"expect": {}},
        ["DROP VIEW open_orders", "ALTER TABLE empty ADD COLUMN n int"],
        [("unexpected", "/$schema/tables/empty"), ("unexpected", "/$schema/views/open_orders")],
    ),
    "migration": ({"expect": {}, "allow": ["/$schema/indexes"]}, ["CREATE INDEX i ON orders (note)"], []),
    "dropped": (
        {"expect": {}},
        ["DROP TABLE refunds"],
        [("unexpected", "/refunds"), ("unexpected", "/$schema/tables/refunds")],
    ),
}


@pytest.fixture
def write_suite(cli, tmp_path, monkeypatch):
    with contextlib.closing(sqlite3.connect("app.db")) as db:
        db.executescript(SCHEMA)
    (tmp_path / "tools.py").write_text(TOOLS)
    (tmp_path / "checks.py").write_text(CHECKS)

    def write(keep, *names, **edits):
        monkeypatch.setattr("recorder.databases.state.PAGED_ABOVE_ROWS", 100 if keep else 1000)
        tasks = [{"id": name, "prompt": "Please."} | CASES[name][0] | edits for name in names]
        environment = {"kind": "sql", "url": "sqlite:///app.db", "tools": "tools.py", "keep": keep}
        (tmp_path / "suite.yaml").write_text(
            json.dumps({"name": "s", "environment": environment, "tasks": tasks})
        )
        (tmp_path / "script.json").write_text(json.dumps({name: calls(*CASES[name][1]) for name in names}))
        return "suite.yaml"

    return write


def record(cli, suite, name="r", code=0):
    return cli("run", suite, "--model", "scripted/script.json", "--name", name, "--repeats", 1, code=code)


def edit_database(script):
    with contextlib.closing(sqlite3.connect("app.db")) as db:
        db.executescript(script)


def test_verdicts_are_the_same_however_the_rows_are_kept(cli, write_suite):
    shown = []
    for keep in (None, "all", "touched"):
        record(cli, write_suite(keep, *CASES), str(keep))
        trials = [cli.json("show", f"{keep}/{task}/1") for task in CASES]
        shown.append(
            [(each["discrepancies"], [step["changes"] for step in each["steps"]]) for each in trials]
        )
    for task, plain, paged, touched in zip(CASES, *shown, strict=True):
        assert plain == paged and plain[1] == touched[1]
        # A table that is not kept is quoted by its size alone.
        assert plain[0] == touched[0] or task in ("dropped", "miscount")
        assert [each["path"] for each in plain[0]] == [each["path"] for each in touched[0]]
    assert cli.json("show", "touched/miscount/1")["discrepancies"][0]["actual"] == {"$count": 200}
    found = [[(each["kind"], each["path"]) for each in discrepancies] for discrepancies, _ in shown[0]]
    assert found == [expected for _, _, expected in CASES.values()]
    for task in ("neighbour", "own-setup", "dropped"):
        assert cli.json("state", f"all/{task}/1") == cli.json("state", f"None/{task}/1")
        assert cli.json("diff", f"touched/{task}/1", "--step", 0) == cli.json(
            "diff", f"None/{task}/1", "--step", 0
        )
        cli("why", f"touched/{task}/1")
    cli("export", "touched", "--format", "html", "-o", "report.html")


@pytest.mark.parametrize(
    ("keep", "rows"), [("touched", ["7", "8"]), ("all", [str(n) for n in range(1, 201)])]
)
def test_state_prints_what_was_kept_after_an_export_too(cli, write_suite, tmp_path, keep, rows):
    record(cli, write_suite(keep, "neighbour"))
    cli("export", "r", "--format", "jsonl", "-o", "r.jsonl")
    assert "untouched-150" not in (tmp_path / "r.jsonl").read_text()
    cli("import", "r.jsonl", "--store", "other.db")
    for store in ("trialscope.db", "other.db"):
        printed = cli("state", "r/neighbour/1", "--json", "--store", store)
        assert list(json.loads(printed.out)["orders"]) == rows
        assert ("2 of 201 rows" in printed.err) == (keep == "touched")


def test_a_regrade_answers_from_the_kept_rows_or_refuses(cli, write_suite):
    record(cli, write_suite("all", "neighbour"), "all")
    record(cli, write_suite("touched", "neighbour"))
    right = write_suite("touched", "neighbour", reference=calls(CLOSE.replace("7", "8")))
    assert cli.json("regrade", "r", "--suite", right)["flips"][0]["after"] == "pass"
    counted = write_suite("touched", "neighbour", expect={"/orders": {"$count": 200}})
    assert cli.json("regrade", "r", "--suite", counted)["flips"][0]["after"] == "fail"
    unkept = {"/orders/8/status": "closed", "/orders/99/status": "open"}
    refused = cli("regrade", "r", "--suite", write_suite("touched", "neighbour", expect=unkept), code=2)
    assert "row 99 of orders" in refused.err
    assert cli.json("regrade", "all", "--suite", write_suite("all", "neighbour", expect=unkept))["flips"]


@pytest.mark.parametrize("keep", ["all", "touched"])
def test_a_fork_goes_on_unless_the_database_has_changed(cli, write_suite, keep):
    record(cli, write_suite(keep, "twice"))
    fork = ("fork", "r/twice/1", "--step", 1, "--model", "scripted/noop", "--repeats", 1)
    assert cli.json(*fork)["passed"] == 1
    edit_database("UPDATE orders SET note = 'edited' WHERE id = 150")
    assert ("/orders/150/note" if keep == "all" else "not kept") in cli(*fork, code=2).err
    assert "record" in cli("regrade", "r", "--suite", "suite.yaml", code=2).err


def test_validate_finds_a_typo_among_rows_that_are_not_kept(cli, write_suite):
    cli("validate", write_suite("touched", "neighbour", forbid=["/orders/*/note", "/orders/150"]))
    typo = write_suite("touched", "neighbour", forbid=["/orders/*/nota"])
    assert "'nota'" in cli("validate", typo, code=1).out


def test_past_the_limit_on_a_state_only_touched_rows_are_kept(cli, write_suite, monkeypatch):
    monkeypatch.setattr("recorder.databases.state.STATE_BYTES", 5000)
    assert "keep: touched" in record(cli, write_suite("all", "right"), code=2).err
    record(cli, write_suite(None, "right"))
    assert list(cli.json("state", "r/right/1")["orders"]) == ["7"]


def test_a_secret_in_a_page_is_masked_and_put_back_for_a_regrade(cli, write_suite, monkeypatch):
    monkeypatch.setenv("ACME_API_KEY", "Zq81xLm29PwAb77c")
    edit_database("UPDATE orders SET note = 'Zq81xLm29PwAb77c' WHERE id = 99")
    record(cli, write_suite("all", "idle"))
    assert cli.json("regrade", "r", "--suite", "suite.yaml")["changed"] == 0
    monkeypatch.delenv("ACME_API_KEY")
    assert cli.json("state", "r/idle/1")["orders"]["99"]["note"] == "[key:ACME_API_KEY]"


def test_too_little_disk_is_refused_before_the_run_starts(cli, write_suite, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda folder: type("Usage", (), {"free": 30_000}))
    assert "too little disk: 3 copies" in record(cli, write_suite("all", "own-setup"), code=2).err


def test_trials_take_turns_where_the_disk_has_room_for_one_copy(cli, write_suite, monkeypatch, tmp_path):
    monkeypatch.setenv("TRIALSCOPE_SQLITE_COMPARE_MIB", "0")  # only a large copy is used again
    free = (tmp_path / "app.db").stat().st_size * 2.5
    monkeypatch.setattr("shutil.disk_usage", lambda folder: type("Usage", (), {"free": free}))
    made, copy = [], shutil.copyfile
    monkeypatch.setattr("shutil.copyfile", lambda *files: made.append(files) or copy(*files))
    report = cli.json("run", write_suite("all", "count"), "--model", "scripted/script.json", "--repeats", 4)
    assert (report["passed"], len(made)) == (4, 1)


def test_a_long_set_up_says_what_it_is_doing(cli, write_suite, monkeypatch):
    monkeypatch.setattr("recorder.databases.private._PROGRESS_SECONDS", 0.05)
    slow = (
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1e6) SELECT max(i) FROM n"
    )
    assert "Setting up: " in record(cli, write_suite("all", "idle", setup=slow)).err
