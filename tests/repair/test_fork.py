import sys

import pytest

from tests.model_server import Answer, ByTurn, Fault, ModelServer
from tests.repair.scripts import add, adding, script, served

SQL_TOOLS = '''
from sqlalchemy import text

def add(db, amount: int):
    """Add to the counter."""
    db.execute(text("update counter set n = n + :amount"), {"amount": amount})

def shake(db):
    """Leave a random value."""
    db.execute(text("update counter set noise = random()"))
'''
SQL_SUITE = """\
name: sql
environment: {kind: sql, url: "sqlite:///own.db", tools: tools.py, setup: setup.sql}
tasks:
  - id: three
    prompt: Make it three.
    expect: {/counter/1/n: 3}
"""


@pytest.fixture
def sql(counter):
    import sqlite3

    sqlite3.connect(counter.folder / "own.db").execute("create table other (id integer primary key)").close()
    counter.file.write_text(SQL_SUITE)
    (counter.folder / "tools.py").write_text(SQL_TOOLS)
    setup = "create table counter (id integer primary key, n, noise); insert into counter values (1, 0, 0);"
    (counter.folder / "setup.sql").write_text(setup)
    return counter


def test_the_bundled_failure_passes_with_the_corrected_agent(cli, helpdesk):
    parent = cli.json("show", "helpdesk/late-parcel/1")
    fixed = ("--model", "scripted/fixed.yaml", "--repeats", 3)
    report = cli.json("fork", parent["id"], "--step", 8, "--name", "mended", *fixed)
    assert (parent["verdict"], report["passed"], report["parent"]) == ("fail", 3, parent["id"])
    fork = cli.json("show", "mended/late-parcel/2")
    assert fork["steps"][:8] == parent["steps"][:8]
    assert [step["args"]["status"] for step in fork["steps"][8:]] == ["on_hold"]
    assert cli.json("show", parent["id"]) == parent


def test_a_forbidden_change_before_the_fork_still_fails_it(cli, helpdesk):
    fork = ("fork", "helpdesk/change-email/3", "--model", "scripted/fixed.yaml", "--step")
    assert cli.json(*fork, 0)["passed"] == 1
    assert cli.json(*fork, 3)["forbidden"] == 1


@pytest.mark.parametrize("api", ["openai", "responses", "anthropic"])
def test_a_cut_among_parallel_calls_leaves_a_valid_conversation(cli, counter, api):
    with ModelServer([adding(1, 10, 100), Answer("Done."), adding(2), Answer("Three.")]) as server:
        cli("run", counter, *served(server, api))
        report = cli.json("fork", "counter/three/1", "--step", 1, "--say", "Careful.")
    assert report["passed"] == 1
    assert report["input_tokens"] == 200, "the inherited replies cost nothing"
    assert [kind for kind, _ in server.requests[2].entries] == ["user", "call", "result", "user"]


def test_a_fork_of_a_fork_keeps_its_edits_and_repeats_no_message(cli, counter):
    cli("run", counter, "--model", script("wrong", three=[add(1), add(5)]))
    edits = ("--prompt", "Three, please.", "--system", "Be exact.", "--say", "Go on.")
    with ModelServer([adding(1), adding(7), Answer("Oh."), adding(1), Answer("Three.")]) as server:
        cli("fork", "counter/three/1", "--step", 1, "--name", "a", *edits, *served(server))
        report = cli.json("fork", "a/three/1", "--step", 2, "--name", "b")
    asked = server.requests[-1]
    assert [text for kind, text in asked.entries if kind == "user"] == ["Three, please.", "Go on."]
    assert asked.body["messages"][0]["content"] == "Be exact."
    assert (report["passed"], report["parent"]) == (1, cli.json("show", "a/three/1")["id"])
    assert [note["kind"] for note in cli.json("show", "b/three/1")["notes"]] == ["forked"]
    assert cli.json("regrade", "b")["flips"] == []


def test_another_model_does_not_get_the_first_ones_server_or_options(cli, counter):
    with ModelServer([adding(1), Answer("Done.")]) as first, ModelServer([Answer("No.")]) as second:
        cli("run", counter, *served(first), "--option", "seed=7")
        cli("fork", "counter/three/1", "--step", 1, "--model", "openai/other", "--base-url", second.url)
    assert first.requests[0].body["seed"] == 7 and "seed" not in second.requests[0].body


def test_a_snapshot_restores_random_values(cli, counter):
    cli("run", counter, "--model", script("s", three=[{"tool": "order", "args": {"item": "pen"}}]))
    cli("fork", "counter/three/1", "--step", 1, "--model", "scripted/noop", "--name", "f")
    assert cli.json("state", "f/three/1") == cli.json("state", "counter/three/1")


def test_a_replay_skips_the_call_that_a_fault_stopped(cli, sql):
    sql.append("    faults: [{tool: add, call: 2, kind: error}]\n")
    cli("run", sql, "--model", script("wrong", three=[add(1), add(50), add(9)]))
    right = script("right", three=[add(1), add(50), add(2)])
    assert cli.json("fork", "sql/three/1", "--step", 2, "--model", right, "--repeats", 2)["passed"] == 2


def test_a_replay_that_leaves_another_state_is_refused(cli, sql):
    cli("run", sql, "--model", script("s", three=[{"tool": "shake"}]))
    assert "/counter/1/noise" in cli("fork", "sql/three/1", "--step", 1, "--repeats", 3, code=2).err
    assert len(cli.json("runs")) == 1


def test_refusals_store_nothing(cli, counter):
    cli("run", counter, "--model", script("s", three=[add(1)]))
    assert "from 0 to 1" in cli("fork", "counter/three/1", "--step", 2, code=2).err
    assert "--say is empty" in cli("fork", "counter/three/1", "--step", 1, "--say", " ", code=2).err
    counter.replace("count: 0", "count: 1")
    assert "initial state now differs at /count" in cli("fork", "counter/three/1", "--step", 1, code=2).err
    assert len(cli.json("runs")) == 1


def test_an_imported_trial_needs_its_suite_and_agent_named(cli, counter, tmp_path):
    model = script("s", three=[add(1), add(5)])
    cli("run", counter, "--model", model, "--store", "theirs.db")
    cli("export", "--format", "jsonl", "-o", "run.jsonl", "--store", "theirs.db")
    cli("import", "run.jsonl")
    fork = ("fork", "counter/three/1", "--step", 1)
    assert "--suite" in cli(*fork, "--model", model, code=2).err
    assert "--model" in cli(*fork, "--suite", counter, code=2).err
    assert cli.json(*fork, "--suite", counter, "--model", script("t", three=[add(2)]))["passed"] == 1


def test_an_agent_program_goes_on_from_the_restored_state(cli, counter):
    cli("run", counter, "--model", script("s", three=[add(1), add(5)]))
    (counter.folder / "agent.py").write_text(
        "import os, urllib.request as r\n"
        "url = os.environ['TRIALSCOPE_TOOLS_URL'] + '/add'\n"
        "r.build_opener(r.ProxyHandler({})).open(url, b'{\"amount\": 2}')\n"
        "print(open(os.environ['TRIALSCOPE_MESSAGES']).read())\n"
    )
    agent = ("--agent", f"{sys.executable} agent.py")
    assert cli.json("fork", "counter/three/1", "--step", 1, "--name", "f", *agent)["passed"] == 1
    assert "amount" in cli.json("show", "f/three/1")["messages"][-1]["text"], "it is given the earlier call"


def topping_up(asked):
    """Adds what is missing, and cannot take away."""
    count = int(next((text for kind, text in reversed(asked.entries) if kind == "result"), 0))
    return adding(3 - count) if count < 3 else Answer("Done.")


@pytest.mark.parametrize("bad", [1, 2, 4, 6])
def test_bisect_names_the_step_past_which_no_fork_passes(cli, counter, bad):
    moves = [add(9 if step == bad else 0) for step in range(1, 7)]
    cli("run", counter, "--model", script("s", three=moves))
    with ModelServer(topping_up) as server:
        found = cli.json("bisect", "counter/three/1", "--repeats", 3, *served(server))
    counts = {probe["step"]: (probe["passed"], probe["scored"]) for probe in found["probes"]}
    assert (found["culprit"], counts[bad - 1], counts[bad]) == (bad, (3, 3), (0, 3))
    assert found["p_value"] == pytest.approx(1 / 20) and len(counts) <= 5


def test_bisect_says_when_no_step_is_to_blame_or_the_counts_are_thin(cli, counter):
    cli("run", counter, "--model", script("s", three=[add(1), add(9)]))
    cli("run", counter, "--model", script("t", three=[add(1)]), "--name", "short")
    assert "from the start, 0 of 5" in cli("bisect", "counter/three/1").out
    with ModelServer(topping_up) as server:
        assert "even after the last, 5 of 5" in cli("bisect", "short/three/1", *served(server)).out
        thin = cli.json("bisect", "counter/three/1", "--repeats", 1, "--every-step", *served(server))
    assert "could be chance" in thin["finding"] and [probe["step"] for probe in thin["probes"]] == [0, 1, 2]


def test_bisect_blames_no_step_for_an_outage_and_shares_one_limit(cli, counter):
    cli("run", counter, "--model", script("s", three=[add(0), add(0), add(9)]))
    bisect = ("bisect", "counter/three/1", "--repeats", 1)
    with ModelServer(ByTurn([Fault(500)])) as server:
        found = cli.json(*bisect, *served(server), "--retries", 0, code=1)
    assert (found["culprit"], found["complete"]) == (None, False)
    with ModelServer(topping_up) as server:
        found = cli.json(*bisect, *served(server), "--max-tokens", 330, code=1)
    assert "limit" in found["finding"] and len(server.requests) == 3
