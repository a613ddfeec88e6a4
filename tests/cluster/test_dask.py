"""Runs on a real Dask cluster, on loopback."""

import os
import signal
import socket
import sys
import time
from pathlib import Path

import psutil
import pytest

from recorder.cluster import connect, on_cluster
from recorder.environments.python.environment import PythonEnvironment
from recorder.store.runs import find_run
from tests.ledger import PAY, WAIT, Ledger, attempts, call, until
from tests.model_server import Answer, ByTurn, Call, Fault, ModelServer
from tests.processes import spawned
from tests.store.conftest import on_postgres, on_sqlite

pytestmark = pytest.mark.slow


def on(scheduler, **options):
    return {"executor": on_cluster(scheduler, None), **options}


@on_postgres
def test_a_worker_is_killed_in_mid_trial(cli, store, scheduler, tmp_path):
    ledger = Ledger(tmp_path, {"a": [PAY, WAIT], "b": [PAY]})
    with ledger.recording(store.location, options=on(scheduler), repeats=6, concurrency=4) as (_, _, ended):
        waiting = until(lambda: (found := ledger.witnessed("wait"))[3:] and found)
        assert len(waiting) == 4 and len({fact["pid"] for fact in waiting} - {os.getpid()}) == 2
        assert not any(Path(fact["file"]).is_relative_to(ledger.folder) for fact in waiting)
        os.kill(waiting[0]["pid"], signal.SIGKILL)
        ledger.open_gate()
        assert ended.result().stopped is None
    report = cli.json("report")
    assert (report["trials"], report["passed"], report["retried"], report["status"]) == (
        12,
        12,
        2,
        "finished",
    )
    lost = [trial for trial in cli.json("trials", "--all-attempts") if trial["verdict"] != "pass"]
    assert [(trial["verdict"], trial["attempt"]) for trial in lost] == [("interrupted", 1)] * 2
    assert [step["tool"] for step in cli.json("show", lost[0]["id"])["steps"]] == ["pay", "wait"]
    assert [payment["before"] for payment in ledger.witnessed("pay")] == [[]] * 14


@on_sqlite
def test_a_local_cluster_is_on_loopback_replaces_its_only_worker_and_ends_with_ctrl_c(cli, store, tmp_path):
    ledger = Ledger(tmp_path, {"a": [PAY], "b": [PAY, WAIT], "c": [call("wait", gate="second"), PAY]})
    with spawned(*ledger.run, "--workers", 1, "--concurrency", 1) as process:
        [fact] = until(lambda: ledger.witnessed("wait"))
        worker = psutil.Process(fact["pid"])
        sockets = [each for member in (worker, worker.parent()) for each in member.net_connections()]
        assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}
        worker.kill()
        ledger.open_gate()
        [fact] = until(lambda: ledger.witnessed("wait")[2:])
        process.signal(signal.SIGINT)
        assert process.wait() == 130 and "distributed" not in process.output
    assert not psutil.pid_exists(fact["pid"]) and find_run(store).status == "interrupted"
    assert attempts(store) == [
        ("a", 1, 1, "pass"),
        ("b", 1, 1, "interrupted"),
        ("b", 1, 2, "pass"),
        ("c", 1, 1, "interrupted"),
    ]


@on_postgres
def test_breakpoints_pause_and_cancel_reach_the_workers(cli, store, scheduler, tmp_path):
    ledger = Ledger(tmp_path, {"a": [PAY, call("nap", seconds=0), WAIT]})
    options = on(scheduler, breakpoints=["pay"])
    with ledger.recording(store.location, options=options, repeats=3, concurrency=2) as (_, _, ended):
        first, second = until(lambda: (calls := cli.json("steer")["held"])[1:] and calls)
        cli("steer", "--pause", "--approve", first["trial"], "--refuse", second["trial"])
        until(lambda: ledger.witnessed("pay"))
        time.sleep(0.3)
        assert not ledger.witnessed("nap")
        cli("steer", "--continue", "--clear-breakpoints")
        until(lambda: len(ledger.witnessed("wait")) == 2)
        cli("steer", "--cancel")
        assert ended.result().stopped == "it was cancelled"
    assert attempts(store) == [("a", 1, 1, "interrupted"), ("a", 2, 1, "interrupted")]
    assert len(ledger.witnessed("pay")) == 1
    assert cli.json("resume", "ledger", "--scheduler", scheduler)["passed"] == 3


def test_the_rate_limit_and_the_spending_limit_are_shared(cli, scheduler, tmp_path):
    ledger, asked_at = Ledger(tmp_path, {"a": []}), []

    def answer(asked):
        asked_at.append(time.monotonic())
        until(lambda: len(asked_at) >= 2)  # so that both workers take part
        return ByTurn([Answer(calls=[Call("pay")]), Answer("Paid.")])(asked)

    with ModelServer(answer) as server:
        model = ("--model", "openai/test", "--base-url", server.url, "--scheduler", scheduler)
        limits = ("--concurrency", 2, "--rate-limit", 600, "--max-tokens", 12 * 110)
        assert (
            "limit of 1,320 tokens" in cli("run", ledger.suite, *model, *limits, "--repeats", 50, code=1).err
        )
    assert len({payment["pid"] for payment in ledger.witnessed("pay")}) == 2
    assert len(asked_at) in (12, 13)  # the other worker's request may have been under way
    assert asked_at[-1] - asked_at[2] > 0.1 * (len(asked_at) - 4)


@on_sqlite
def test_a_shared_system_takes_one_trial_at_a_time(cli, scheduler, tmp_path, monkeypatch):
    monkeypatch.setattr(PythonEnvironment, "isolated", False)
    ledger = Ledger(tmp_path, {"a": [call("nap", seconds=0.05), PAY]})
    assert cli.json(*ledger.run, "--repeats", 4, "--scheduler", scheduler)["passed"] == 4
    assert [fact["what"] for fact in ledger.witnessed("nap", "pay")] == ["nap", "pay"] * 4


@on_sqlite
def test_a_wrong_key_stops_the_run_with_one_line(cli, scheduler, tmp_path):
    ledger = Ledger(tmp_path, {"a": []})
    with ModelServer(lambda _: Fault(401, "Incorrect API key provided.", "invalid_api_key")) as server:
        model = ("--model", "openai/test", "--base-url", server.url)
        assert "key" in cli("run", ledger.suite, *model, "--repeats", 4, "--scheduler", scheduler, code=2).err
    assert cli.json("runs") == []


@on_sqlite
def test_the_workers_stop_when_the_client_is_killed(cli, store, scheduler, dask_cluster, tmp_path):
    ledger = Ledger(tmp_path, {"a": [WAIT, PAY]})
    with spawned(*ledger.run, "--repeats", 2, "--scheduler", scheduler) as process:
        until(lambda: len(ledger.witnessed("wait")) == 2)
        process.signal(signal.SIGKILL)
        process.wait()
    until(lambda: not any(Path(fact["file"]).exists() for fact in ledger.witnessed("wait")))
    ledger.open_gate()
    assert cli.json("resume", "ledger")["passed"] == len(ledger.witnessed("pay")) == 2


@on_sqlite
def test_what_a_cluster_needs_is_said_plainly(cli, scheduler, tmp_path, monkeypatch):
    ledger = Ledger(tmp_path, {"a": [PAY]})
    assert "either" in cli(*ledger.run, "--workers", 1, "--scheduler", scheduler, code=2).err
    with monkeypatch.context() as patch:
        patch.setattr(connect, "this_machine", lambda: "another")
        assert "use PostgreSQL" in cli(*ledger.run, "--scheduler", scheduler, code=2).err
    with monkeypatch.context() as patch:
        patch.setattr(connect, "version", lambda _: "0.0.1")
        assert "need trialscope 0.0.1" in cli(*ledger.run, "--scheduler", scheduler, code=2).err
    monkeypatch.setattr(connect, "CONNECT_SECONDS", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        for address in (f"tcp://127.0.0.1:{silent.getsockname()[1]}", "nonsense://"):
            assert "cannot be reached" in cli(*ledger.run, "--scheduler", address, code=2).err
    monkeypatch.setitem(sys.modules, "distributed", None)
    [line] = cli(*ledger.run, "--workers", 2, code=2).err.splitlines()
    assert "pip install 'trialscope[dask]'" in line
    assert cli.json("runs") == []
