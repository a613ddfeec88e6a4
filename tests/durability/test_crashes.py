"""However a run is stopped, what it reported is kept and `resume` completes it."""

import random
import signal
import time
from contextlib import suppress

import pytest

from recorder.errors import NoStore
from recorder.store import engines
from recorder.store.database import Store
from recorder.store.runs import find_run, list_runs
from recorder.store.trials import each_trial, list_trials
from recorder.store.watching import Watcher
from tests.ledger import DONE, PAY, UNLOCK, WAIT, Ledger, attempts, call, run_called, until
from tests.model_server import Answer, ByTurn, Call, Flaky, ModelServer
from tests.processes import spawned
from tests.store.conftest import on_postgres, on_sqlite

pytestmark = pytest.mark.slow


def every_trial(store):
    run = find_run(store, "ledger")
    return list(each_trial(store, run, list_trials(store, run, all_attempts=True)))


def assert_complete(cli, store, ledger, trials):
    """Each trial counts once, and each payment that was made is on record and met a fresh state."""
    report = cli.json("resume", "ledger")
    assert (report["trials"], report["passed"], report["status"]) == (trials, trials, "finished")
    assert sum(verdict == "pass" for *_, verdict in attempts(store)) == trials
    on_record = [step for trial in every_trial(store) for step in trial.steps if step.called.tool == "pay"]
    paid = ledger.witnessed("pay")
    assert sum(step.returned is not None and not step.returned.error for step in on_record) <= len(paid)
    assert len(paid) <= len(on_record) and not any(payment["before"] for payment in paid)


def test_killed_at_random_moments(cli, store, tmp_path):
    moves = [call("note", text="one"), PAY, call("nap", seconds=0.02), call("note", text="two"), DONE]
    ledger, chance = Ledger(tmp_path, dict.fromkeys("abc", moves)), random.Random(6)
    command, steps_shown, shown = (*ledger.run, "--repeats", 20, "--concurrency", 4), {}, {}
    for _ in range(5):
        enough = min(len(ledger.witnessed("pay")) + chance.randrange(8), 60)
        with spawned(*command) as process:
            watcher = Watcher(store, until(lambda: run_called(store, "ledger")).id)
            while process.alive() and (len(ledger.witnessed("pay")) < enough or not find_run(store).live):
                update = watcher.poll()
                steps_shown |= {trial: activity.step for trial, activity in update.activity.items()}
                shown |= {trial.id: trial for trial in update.changed if trial.verdict == "pass"}
            time.sleep(chance.random() * 0.02)
            process.signal(signal.SIGKILL)
            process.wait()
        kept = {trial.summary.id: trial for trial in every_trial(store)}
        assert all(len(kept[trial].steps) >= step for trial, step in steps_shown.items())
        assert all(kept[trial].summary == summary for trial, summary in shown.items())
        assert cli.json("report")["running"] == 0
        command = ("resume", "ledger")
    assert_complete(cli, store, ledger, 60)
    assert "interrupted" in {verdict for *_, verdict in attempts(store)}


@on_sqlite
def test_killed_while_the_store_is_being_created(cli, tmp_path):
    ledger, chance = Ledger(tmp_path, {"a": [PAY]}), random.Random(7)
    for number in range(4):
        file = tmp_path / f"{number}.db"
        with spawned(*ledger.run, "--store", file) as process:
            until(file.exists)
            time.sleep(chance.random() * 0.03)
            process.signal(signal.SIGKILL)
            process.wait()
        with suppress(NoStore), Store(file) as store:
            assert not any(run.live for run in list_runs(store))
        assert cli.json(*ledger.run, "--store", file)["passed"] == 1


def test_a_dead_run_shows_at_once_with_its_call_in_flight(cli, store, tmp_path):
    ledger = Ledger(tmp_path, {"a": [PAY, WAIT], "b": [UNLOCK, WAIT]})
    with spawned(*ledger.run) as process:
        until(lambda: len(ledger.witnessed("wait")) == 2)
        watcher = Watcher(store, find_run(store).id)
        assert watcher.poll().run.live
        process.signal(signal.SIGKILL)
        process.wait()
    update = watcher.poll()
    assert {update.run.status, *(trial.verdict for trial in update.changed)} == {"interrupted"}
    assert len(update.changed) == len(cli.json("trials", "--verdict", "interrupted")) == 2
    assert [step["in_flight"] for step in cli.json("show", "ledger/a/1")["steps"]] == [False, True]
    ledger.open_gate()
    cli("resume", "ledger")
    # A crash does not excuse a forbidden change.
    assert attempts(store) == [("a", 1, 1, "interrupted"), ("a", 1, 2, "pass"), ("b", 1, 1, "fail")]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_does_not_wait_for_a_tool(cli, store, tmp_path, number):
    ledger = Ledger(tmp_path, {"a": [PAY], "b": [PAY, WAIT], "c": [PAY]}, tools={"wait": {"timeout": 600}})
    with spawned(*ledger.run, "--concurrency", 1) as process:
        until(lambda: ledger.witnessed("wait"))
        process.signal(number)
        assert process.wait() == 130 and "trialscope resume ledger" in process.output
    assert attempts(store) == [("a", 1, 1, "pass"), ("b", 1, 1, "interrupted")]
    ledger.open_gate()
    assert_complete(cli, store, ledger, 3)


@on_sqlite
def test_ctrl_c_does_not_wait_for_a_model(cli, store, tmp_path):
    ledger, paying = Ledger(tmp_path, {"a": []}), Answer(calls=[Call("pay")])
    with ModelServer([paying, Answer("Slow.", delay=600), paying, Answer("Paid.")]) as server:
        with spawned("run", ledger.suite, "--model", "openai/test", "--base-url", server.url) as process:
            until(lambda: len(server.requests) == 2)
            process.signal(signal.SIGINT)
            assert process.wait() == 130
        assert cli.json("state", "ledger/a/1")["payments"] == [5]
        assert_complete(cli, store, ledger, 1)


@on_sqlite
@pytest.mark.parametrize("seed", range(3))
def test_a_full_disk(cli, store, tmp_path, seed):
    chance = random.Random(seed)
    ledger = Ledger(tmp_path, {"a": [call("note", text=chance.randbytes(8000).hex()), PAY]})
    store.close()  # folds the log into the file
    room = chance.randrange(400_000, 900_000)
    with spawned(*ledger.run, "--repeats", 60, "--concurrency", 4, largest_file=room) as process:
        assert process.wait() == 1
        assert "the store cannot be written" in process.output and "resume ledger" in process.output
    with store.reading() as connection:
        assert connection.exec_driver_sql("PRAGMA integrity_check").scalar() == "ok"
    assert_complete(cli, store, ledger, 60)


@on_postgres
def test_a_server_that_refuses_writes_in_mid_run(cli, store, tmp_path):
    with store.writing() as connection:
        connection.exec_driver_sql(
            "CREATE FUNCTION full_disk() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';"
            "CREATE TRIGGER no_room BEFORE INSERT ON chunks FOR EACH ROW WHEN (NEW.step = 2)"
            " EXECUTE FUNCTION full_disk()"
        )
    ledger = Ledger(tmp_path, {"a": [call("note", text="one"), PAY]})
    assert "cannot be written" in cli(*ledger.run, "--repeats", 3, code=1).err
    assert not ledger.witnessed("pay")
    with store.writing() as connection:
        connection.exec_driver_sql("DROP TRIGGER no_room ON chunks")
    assert_complete(cli, store, ledger, 3)


@pytest.mark.parametrize("patience", [30, 0.3])
def test_a_locked_store_is_waited_for_and_then_given_up(cli, store, tmp_path, monkeypatch, patience):
    monkeypatch.setattr(engines, "LOCK_WAIT_SECONDS", patience)
    ledger = Ledger(tmp_path, {"a": [WAIT, PAY]})
    with ledger.recording(store.location) as (_, _, ended):
        until(lambda: ledger.witnessed("wait"))
        with store.writing() as connection:
            if not store.file:
                connection.exec_driver_sql("LOCK TABLE runs, chunks IN EXCLUSIVE MODE")
            ledger.open_gate()
            assert cli.json("trials")[0]["verdict"] == "running"
            until(ended.done) if patience < 1 else time.sleep(0.3)
            assert not ledger.witnessed("pay")  # no call is sent that could not be recorded
        assert "lock" in str(ended.exception()) if patience < 1 else ended.result().stopped is None
        until(lambda: not find_run(store).live)  # though its process lives on
    assert_complete(cli, store, ledger, 1)


@on_sqlite
def test_a_provider_that_fails_now_and_then(cli, store, tmp_path):
    ledger = Ledger(tmp_path, {"a": [], "b": []})
    flaky = Flaky(ByTurn([Answer("Paying.", [Call("pay")]), Answer("Paid.")]), rate=0.4, seed=3)
    with ModelServer(flaky) as server:
        options = ("--base-url", server.url, "--repeats", 6, "--retries", 0, "--concurrency", 1)
        report = cli.json("run", ledger.suite, "--model", "openai/test", *options, code=1)
        assert report["failed"] == 0 and report["errors"] == flaky.faults > 0
        flaky.rate = 0
        assert_complete(cli, store, ledger, 12)
    after = cli.json("report")
    assert (after["retried"], after["pass_at_1_floor"]) == (report["errors"], report["pass_at_1_floor"])
