"""Values compare as their column's type says, in a run and again from the store alone."""

import json
from decimal import Decimal
from pathlib import Path
from random import Random

import pytest
from sqlalchemy import create_engine

from tests.environments.sql_shop import read_tables

TOOLS = "def sql(db, statement: str):\n    db.exec_driver_sql(statement)\n"
UUID = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
# The column's type, what is written to it, what that equals, and what it does not.
BOTH = [
    ("timestamp", "'2026-05-01 09:00:00'", "2026-05-01 09:00", "2026-05-01T09:00:01"),
    ("timestamptz", "'2026-05-01 11:00:00.5+02:00'", "2026-05-01T09:00:00.500Z", "2026-05-01T11:00:00.5Z"),
    ("date", "'2026-05-01'", "2026-05-01T00:00:00", "2026-05-01T09:00:00"),
    ("time", "'09:00:00'", "09:00", "21:00"),
    ("numeric(10,2)", "1.98 + 0.99", "2.970", 2.971),
    ("decimal", "100.10 - 100", 0.1, 0.11),
    ("boolean", "true", 1, 0),
    ("uuid", f"'{UUID}'", UUID.upper(), UUID.replace("a0", "b0")),
    ("json", "'null'", None, "null"),
    ("text", "'2026-05-01T09:00:00'", "2026-05-01T09:00:00", "2026-05-01 09:00:00"),
    ("integer", "1", 1.0, "1"),
]
CASES = {
    "sqlite": [
        *BOTH,
        ("datetime", "1777626000000", "2026-05-01T09:00:00Z", "2026-05-01T09:00:01Z"),
        ("datetime", "julianday('2026-05-01 09:00')", "2026-05-01T09:00:00Z", "2026-05-01T09:00:01Z"),
        ("boolean", "'t'", True, False),
        ("numeric(10,2)", "1.98 + 0.991", 2.971, 2.97),
    ],
    "postgresql": [
        *BOTH,
        ("interval", "'1 day 2 hours'", "26:00:00", "PT25H"),
        ("char(5)", "'ab'", "ab", " ab"),
        ("inet", "'2001:db8::1'", "2001:0DB8:0::1", "2001:db8::2"),
        ("timestamptz[]", "'{2026-05-01 09:00Z}'", ["2026-05-01T10:00+01"], ["2026-05-01T09:00+01"]),
    ],
}


@pytest.fixture(params=CASES)
def kind(request):
    return request.param


@pytest.fixture
def url(kind, request):
    return "sqlite://" if kind == "sqlite" else request.getfixturevalue("postgres_url")


def write_suite(url, setup, tasks):
    Path("tools.py").write_text(TOOLS)
    Path("setup.sql").write_text(setup)
    environment = {"kind": "sql", "url": url, "setup": "setup.sql", "tools": "tools.py"}
    listed = [{"id": name, "prompt": "Go."} | task for name, task in tasks.items()]
    Path("suite.yaml").write_text(json.dumps({"environment": environment, "tasks": listed}))


def record(cli, statements):
    script = {name: [{"tool": "sql", "args": {"statement": sql}}] for name, sql in statements.items()}
    Path("script.json").write_text(json.dumps(script))
    cli("run", "suite.yaml", "--model", "scripted/script.json", "--name", "r", "--concurrency", 1)


def wrong_paths(cli):
    shown = (cli.json("show", trial["id"]) for trial in cli.json("trials", "r"))
    return {each["task"]: {found["path"] for found in each["discrepancies"]} for each in shown}


def test_each_type_has_its_own_spellings_in_a_run_and_in_a_regrade(cli, kind, url):
    cases = {f"c{number}": case for number, case in enumerate(CASES[kind])}
    columns = ", ".join(f"{name} {case[0]}" for name, case in cases.items())
    setup = f"CREATE TABLE t (id int PRIMARY KEY, {columns}); INSERT INTO t (id) VALUES (1)"
    right, wrong = ({name: case[side] for name, case in cases.items()} for side in (2, 3))
    tasks = {
        "right": {"expect": {f"/t/1/{name}": value for name, value in right.items()}},
        "wrong": {"expect": {f"/t/1/{name}": value for name, value in wrong.items()}},
        "whole": {"expect": {"/t/1": {"$eq": {"id": 1} | right}}},
        "added": {"expect": {"/t": {"$added": [{name: {"$in": [value]} for name, value in right.items()}]}}},
    }
    write_suite(url, setup, tasks)
    update = "UPDATE t SET " + ", ".join(f"{name} = {case[1]}" for name, case in cases.items())
    insert = f"INSERT INTO t VALUES (2, {', '.join(case[1] for case in cases.values())})"
    record(cli, dict.fromkeys(tasks, update) | {"added": insert})
    expected = {name: set() for name in tasks} | {"wrong": set(tasks["wrong"]["expect"])}
    assert wrong_paths(cli) == expected

    tasks["right"], tasks["wrong"] = tasks["wrong"], tasks["right"]
    write_suite("sqlite:///gone.db", setup, tasks)
    cli("export", "r", "--format", "jsonl", "-o", "r.jsonl")
    cli("import", "r.jsonl", "--store", "other.db")
    assert cli.json("regrade", "r", "--suite", "suite.yaml", "--store", "other.db")["changed"] == 2


def test_another_spelling_of_a_time_is_no_change_and_equals_the_references(cli):
    setup = (
        "CREATE TABLE t (id int PRIMARY KEY, at datetime); INSERT INTO t VALUES (1, '2026-05-01 09:00:00')"
    )
    reference = [{"tool": "sql", "args": {"statement": "UPDATE t SET at = '2026-05-02 09:00:00Z'"}}]
    tasks = {"same": {"expect": {}}, "moved": {"expect": {}}, "reference": {"reference": reference}}
    write_suite("sqlite://", setup, tasks)
    times = {
        "same": "2026-05-01T10:00+01:00",
        "moved": "2026-05-01T10:00",
        "reference": "2026-05-02 11:00+02",
    }
    record(cli, {name: f"UPDATE t SET at = '{time}'" for name, time in times.items()})
    assert wrong_paths(cli) == {"same": set(), "moved": {"/t/1/at"}, "reference": set()}


@pytest.mark.parametrize("zone", ["America/New_York", "<+0530>-5:30"])
def test_during_takes_a_time_with_no_zone_in_utc_or_in_the_servers_zone(cli, postgres_url, monkeypatch, zone):
    monkeypatch.setenv("PGTZ", zone)
    times = {"local": "now()", "utc": "now() AT TIME ZONE 'UTC'", "earlier": "now() - interval '1 hour'"}
    task = {"expect": {"/t": {"$added": [{"id": 1, "at": {"$during": "trial"}}]}}}
    write_suite(postgres_url, "CREATE TABLE t (id int PRIMARY KEY, at timestamp)", dict.fromkeys(times, task))
    record(cli, {name: f"INSERT INTO t VALUES (1, {time})" for name, time in times.items()})
    assert wrong_paths(cli) == {"local": set(), "utc": set(), "earlier": {"/t/1/at"}}


def test_sums_of_money_in_sqlite_read_as_decimal_arithmetic_gives_them():
    random, exact = Random(0), {}
    with create_engine("sqlite://").connect() as db:
        db.exec_driver_sql("CREATE TABLE t (id INTEGER PRIMARY KEY, total NUMERIC(10,2))")
        for id in range(2000):
            amounts = [Decimal(random.randint(-(10 ** (id % 9)), 10 ** (id % 9))) / 100 for _ in range(5)]
            amounts.append(-amounts[0])
            db.exec_driver_sql(f"INSERT INTO t VALUES ({id}, {' + '.join(map(str, amounts))})")
            exact[str(id)] = float(sum(amounts))
        assert {key: row["total"] for key, row in read_tables(db, None)["t"].items()} == exact


def test_a_run_that_was_stored_without_types_keeps_its_verdict_until_it_is_regraded(cli, monkeypatch):
    setup = "CREATE TABLE t (id int PRIMARY KEY, at datetime, total decimal, extra json);"
    setup += "INSERT INTO t VALUES (1, NULL, 1.98 + 0.99, 'null')"
    write_suite("sqlite://", setup, {"t": {"expect": {"/t/1/at": "2026-05-01T09:00:00Z"}}})
    with monkeypatch.context() as earlier:
        earlier.setattr("recorder.databases.catalog.Catalog.types", lambda *_: {})
        earlier.setattr(
            "recorder.databases.sqlite.catalog._reader_for",
            lambda declared: json.loads if declared == "JSON" else None,
        )
        record(cli, {"t": "UPDATE t SET at = '2026-05-01 09:00:00'"})
    assert cli.json("state", "r/t/1")["t"]["1"]["extra"] is None and wrong_paths(cli) == {"t": {"/t/1/at"}}
    cli("regrade", "r", "--suite", "suite.yaml")
    assert wrong_paths(cli) == {"t": set()}
