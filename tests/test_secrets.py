"""Secrets reach neither the store, nor the terminal, nor a model, and masking them changes no verdict."""

import json
import re
import sqlite3
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

import psycopg
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import make_url

from recorder.inputs import secrets
from recorder.store.packing import decompress
from tests.ledger import Ledger, call, until
from tests.model_server import Answer, Call, ModelServer

KEY = "acme-7Hq2/x9+Lm4Zr8"
TOOLS = """
import os

def fail(state):
    raise RuntimeError(f"refused {os.environ['ACME_API_KEY']}")

def install(state):
    state["tokens"][os.environ["ACME_API_KEY"]] = state["current"] = os.environ["ACME_API_KEY"]
    return "installed"

def put(state, value: str):
    state["current"] = value
    return value
"""
INSTALL = [
    {"tool": "fail"},
    {"tool": "install"},
    {"tool": "put", "args": {"value": KEY}},
    {"say": f"It is {KEY}."},
]


def stored(file="trialscope.db"):
    """Every cell of every table, unpacked."""
    with closing(sqlite3.connect(file)) as db:
        tables = [name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        cells = [cell for table in tables for row in db.execute(f"SELECT * FROM {table}") for cell in row]
    return "\n".join(str(decompress(cell) if isinstance(cell, bytes) else cell) for cell in cells).lower()


def write(state=None, **task):
    Path("tools.py").write_text(TOOLS)
    environment = {
        "kind": "python",
        "tools": "tools.py",
        "state": {"tokens": {}, "current": "", **(state or {})},
    }
    tasks = [{"id": "t", "prompt": "Install it.", "allow": ["/tokens"], "reference": INSTALL, **task}]
    Path("suite.yaml").write_text(json.dumps({"name": "s", "environment": environment, "tasks": tasks}))


@pytest.fixture(autouse=True)
def key(monkeypatch):
    monkeypatch.setenv("ACME_API_KEY", KEY)


@pytest.mark.parametrize(
    ("task", "verdict"),
    [
        ({"expect": {"/current": KEY}, "says": [KEY]}, "pass"),
        ({"expect": {"/current": {"$regex": "^acme-7H"}}}, "pass"),
        ({"expect": {"/current": "[key:ACME_API_KEY]"}}, "pass"),
        ({"prompt": f"Install {KEY}.", "state": {"/spare": KEY}}, "pass"),
        ({"expect": {"/current": {"$not": {"$regex": "7H"}}}, "forbid": ["/tokens/*"]}, "fail"),
    ],
)
def test_a_key_is_nowhere_in_the_store_and_changes_no_verdict(cli, monkeypatch, task, verdict):
    write(**task)
    ran = cli("run", "suite.yaml", "--model", "scripted/reference")
    assert cli.json("trials")[0]["verdict"] == verdict
    assert cli.json("show", "s/t/1")["steps"][0]["error"] == "RuntimeError: refused [key:ACME_API_KEY]"
    regrade = cli.json("regrade", "s", "--suite", "suite.yaml")
    assert (regrade["flips"], regrade["changed"], regrade["judged"], regrade["notes"]) == ([], 0, 1, [])
    forked = cli.json("fork", "s/t/1", "--step", 2, "--model", "scripted/reference")
    assert forked["passed"] == (verdict == "pass") and not forked["errors"]
    assert "7hq2" not in stored() + (ran.out + ran.err + cli("validate", "suite.yaml", code=None).out).lower()

    monkeypatch.delenv("ACME_API_KEY")
    secrets.forget()
    cli("regrade", "s", "--suite", "suite.yaml", code=2 if "prompt" in task else 0)
    assert cli.json("trials", "s")[0]["verdict"] == verdict


def test_a_regrade_without_the_variable_says_what_to_set(cli, monkeypatch):
    write(expect={"/current": {"$regex": "^acme"}})
    cli("run", "suite.yaml", "--model", "scripted/reference")
    monkeypatch.delenv("ACME_API_KEY")
    secrets.forget()
    assert "[key:ACME_API_KEY]" in " ".join(cli.json("regrade", "s", "--suite", "suite.yaml")["notes"])


def test_a_model_reads_no_key_in_an_error_and_resume_gets_keys_back(cli):
    write({"spare": KEY}, expect={})
    with ModelServer([Answer(calls=[Call("fail")])]) as server:
        url = f"{server.url}?key={quote(KEY, safe='')}"
        cli("run", "suite.yaml", "--model", "openai/m", "--base-url", url, "--option", f"user={KEY}", code=1)
        assert server.requests[-1].entries[-1] == ("result", "RuntimeError: refused [key:ACME_API_KEY]")
        server._script.append(Answer("Done."))
        assert cli.json("resume", "s")["passed"] == 1
        assert (server.requests[-1].body["user"], server.requests[-1].query) == (KEY, url.partition("?")[2])
    assert "7hq2" not in stored()


def test_a_password_that_is_a_word_is_masked_in_its_url_alone(cli, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", url := "postgresql://app:postgres@db/shop")
    moves = [
        {"tool": "put", "args": {"value": value}} for value in (url + "2?a", "x://app:postgres@h", "postgres")
    ]
    write(expect={"/current": "postgres"}, reference=moves)
    assert cli.json("run", "suite.yaml", "--model", "scripted/reference")["passed"] == 1
    assert (
        cli.json("state", "s/t/1")["current"] == cli.json("show", "s/t/1")["steps"][2]["result"] == "postgres"
    )
    assert ":postgres@" not in stored()


def test_a_held_call_and_the_events_of_a_running_trial_are_masked(cli, tmp_path):
    ledger = Ledger(tmp_path, {"a": [{"say": f"Noting {KEY}."}, call("note", text="x" * 220 + KEY)]})
    with ledger.recording("trialscope.db", options={"breakpoints": ["note"]}):
        # In the message that asks for it, in its step, and where it is held.
        until(lambda: stored().count("x[key:acme_api_key]") >= 3)
        assert "acme-" not in stored()


def test_an_imported_log_is_masked(cli, monkeypatch):
    monkeypatch.setenv("TRIALSCOPE_WEBHOOK", hook := "http://127.0.0.1:9/services/T00/B00/x7Hq2")
    asked = {"id": "a", "type": "function", "function": {"name": "run", "arguments": json.dumps({"k": KEY})}}
    messages = [
        {"role": "system", "content": f"Use {KEY}."},
        {"role": "user", "content": f"Post to {hook}, that is {hook[18:]}"},
        {"role": "assistant", "tool_calls": [asked]},
        {
            "role": "tool",
            "tool_call_id": "a",
            "content": "OTHER=x\nsk-proj-7Hq2aaaaaaaaaaaaaaaaaaaa task-0123456789abcdefg",
        },
    ]
    Path("log.json").write_text(json.dumps({"messages": messages}))
    cli("import", "log.json")
    assert "7hq2" not in stored() and "task-0123456789abcdefg" in stored()


@pytest.mark.parametrize(
    ("settings", "value", "in_store", "for_agent"),
    [
        ({"headers": {"Authorization": "Bearer ${IT}"}}, "abc123", False, False),
        ({"env": {"SHOP_TOKEN": "${IT}"}}, "abc123", False, False),
        ({"url": "postgresql://app:${IT}@db"}, "warehouse7", False, True),
        ({"base_url": "http://shop/${IT}"}, "a1B2c3D4e5F6g7H8", False, True),
        ({"headers": {"X-Region": "${IT}"}}, "eu-central-1", True, True),
        ({"basic_auth": "app:${IT}"}, "helpdesk", True, True),
    ],
)
def test_which_of_a_suites_variables_are_secrets(monkeypatch, settings, value, in_store, for_agent):
    monkeypatch.setenv("IT", value)
    secrets.expand(settings, Path("suite.yaml"))
    assert (secrets.masked([value]) == [value], secrets.for_agent([value]) == [value]) == (
        in_store,
        for_agent,
    )
    assert secrets.unmasked(secrets.masked([value])) == [value]


@given(st.text(min_size=4, max_size=12), st.text(max_size=5), st.integers(0, 30))
def test_no_spelling_or_beginning_of_a_secret_is_left(tail, around, arrived):
    secrets.forget()
    secrets.learn(secret := f"7Hq2{tail}9", "[key:IT]")
    for spelling in (secret, quote(secret), json.dumps(secret), repr(secret)):
        assert "7Hq2" not in json.dumps(secrets.masked({spelling: [around + spelling + around]}))
    assert "7Hq2" not in secrets.masked_so_far(around + secret[:arrived])
    state = {secret: around + secret}
    assert secrets.unmasked(secrets.masked_state(state)) == state


@given(st.from_regex(re.compile(secrets.KEY_SHAPE, re.ASCII), fullmatch=True))
def test_every_well_known_shape_is_masked_but_not_in_a_state(shaped):
    assert (secrets.masked(f"a\n{shaped}"), secrets.masked_state([shaped])) == ("a\n[key]", [shaped])


def test_a_cell_that_equals_the_databases_password_is_read_and_judged_as_it_is(
    cli, monkeypatch, postgres_url
):
    address = make_url(postgres_url).set(drivername="postgresql")
    role = address.database
    with psycopg.connect(address.render_as_string(hide_password=False), autocommit=True) as db:
        db.execute(f"CREATE ROLE {role} SUPERUSER LOGIN PASSWORD 'postgres'")
        db.execute("CREATE TABLE apps (id int PRIMARY KEY, engine text); INSERT INTO apps VALUES (1, 'none')")
    monkeypatch.setenv("DATABASE_URL", f"postgresql://{role}:postgres@127.0.0.1:{address.port}/{role}")
    update = "UPDATE apps SET engine = 'postgres' RETURNING engine"
    Path("tools.py").write_text(f"def switch(db):\n    return db.exec_driver_sql({update!r}).scalar()")
    environment = {"kind": "sql", "url": "${DATABASE_URL}", "tools": "tools.py"}
    task = {
        "id": "t",
        "prompt": "Go.",
        "expect": {"/apps/1/engine": "postgres"},
        "reference": [{"tool": "switch"}],
    }
    Path("suite.yaml").write_text(json.dumps({"name": "s", "environment": environment, "tasks": [task]}))
    assert cli.json("run", "suite.yaml", "--model", "scripted/reference")["passed"] == 1
    assert cli.json("show", "s/t/1")["steps"][0]["result"] == "postgres"
    assert cli.json("regrade", "s", "--suite", "suite.yaml")["flips"] == []
