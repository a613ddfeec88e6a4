"""Following and steering a run while it records."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from recorder.errors import LeaseLost
from recorder.records.runs import RunRecord, TrialSummary, new_id
from recorder.store.liveness import DEAD_AFTER_SECONDS
from recorder.store.runs import find_run, insert_run, next_revision
from recorder.store.tables import runs
from recorder.store.trial_writes import begin_trials
from recorder.store.watching import Watcher
from tests.ledger import DONE, PAY, UNLOCK, WAIT, Ledger, attempts, until


def live_run(store):
    with store.writing() as connection:
        return insert_run(
            store, connection, RunRecord("live", "scripted/test", status="running"), [], exact_name=True
        )


def begin(connection, run, task):
    begin_trials(connection, next_revision(connection, run.id), [TrialSummary(new_id(), run.id, task, 1)])


def set_owner(store, owner, heartbeat):
    with store.writing() as connection:
        connection.execute(runs.update(), {"owner": owner, "heartbeat": heartbeat})


def test_a_watcher_sees_steps_alerts_verdicts_and_labels(cli, store_location, tmp_path):
    ledger = Ledger(tmp_path, {"a": [UNLOCK, WAIT, DONE]})
    with ledger.recording(store_location) as (store, run, ended):
        until(lambda: ledger.witnessed("wait"))
        watcher = Watcher(store, run.id)
        update = watcher.poll()
        [trial], [activity] = update.changed, update.activity.values()
        assert (trial.verdict, activity.step, activity.latest) == ("running", 2, "wait {}")
        assert [(each.kind, each.text) for each in activity.alerts] == [
            ("forbidden", "forbidden change at /safe")
        ]
        assert [step["in_flight"] for step in cli.json("show", trial.id)["steps"]] == [False, True]
        assert watcher.poll().changed == []
        cli("label", trial.id, "--as", "acceptable")
        assert "still running" in cli("rule", trial.id, "--verdict", "pass", "--note", "x", code=2).err
        assert "still recording" in cli("delete", "ledger", "--yes", code=2).err
        assert watcher.poll().changed[0].labelled
        ledger.open_gate()
        ended.result()
        update = watcher.poll()
    [trial] = update.changed
    assert (update.run.status, trial.verdict, trial.labelled, trial.disputed) == (
        "finished",
        "fail",
        True,
        True,
    )


def test_the_cursor_cannot_skip_a_late_commit(store):
    run = live_run(store)
    watcher = Watcher(store, run.id)

    def quick():
        with store.writing() as connection:
            begin(connection, run, "quick")

    with ThreadPoolExecutor(1) as thread:
        with store.writing() as connection:
            begin(connection, run, "slow")
            overtaking = thread.submit(quick)
            time.sleep(0.1)
            seen = watcher.poll().changed
        overtaking.result()
    assert sorted(trial.task for trial in seen + watcher.poll().changed) == ["quick", "slow"]


def test_a_run_on_another_machine_lives_by_its_heartbeat(store):
    run = live_run(store)
    watcher = Watcher(store, run.id)
    with store.writing() as connection:
        begin(connection, run, "a")
    set_owner(store, "elsewhere:1:1", time.time())
    assert watcher.poll().run.status == "running"
    set_owner(store, "elsewhere:1:1", time.time() - DEAD_AFTER_SECONDS)
    update = watcher.poll()
    assert (update.run.status, update.changed[0].verdict) == ("interrupted", "interrupted")


def test_a_recorder_that_was_taken_for_dead_stops(store_location, tmp_path):
    ledger = Ledger(tmp_path, {"a": [WAIT, PAY]})
    with ledger.recording(store_location) as (store, _, ended):
        until(lambda: ledger.witnessed("wait"))
        set_owner(store, "elsewhere:1:1", time.time())
        if store.file:
            assert "taken for dead" in ended.result().stopped
        else:
            ledger.open_gate()
            with pytest.raises(LeaseLost):
                ended.result()
        assert not ledger.witnessed("pay") and find_run(store).live


def test_pause_continue_cancel_and_resume(cli, store_location, tmp_path):
    ledger = Ledger(tmp_path, {"a": [WAIT, PAY], "b": [{"tool": "wait", "args": {"gate": "second"}}, PAY]})
    with ledger.recording(store_location, concurrency=1) as (store, _, ended):
        until(lambda: ledger.witnessed("wait"))
        assert cli.json("steer", "--pause")["status"] == "paused"
        time.sleep(1)  # for the run to hear of it
        ledger.open_gate()
        time.sleep(0.2)
        assert not ledger.witnessed("pay")
        assert cli.json("steer", "--continue")["status"] == "running"
        until(lambda: len(ledger.witnessed("wait")) == 2)
        cli("steer", "--cancel")
        assert (ended.result().stopped, ended.result().run.status) == ("it was cancelled", "stopped")
        assert "not recording" in cli("steer", "--pause", code=2).err
        ledger.open_gate("second")
        assert cli.json("resume", "ledger")["passed"] == 2
        assert attempts(store) == [("a", 1, 1, "pass"), ("b", 1, 1, "interrupted"), ("b", 1, 2, "pass")]


def test_a_held_call_is_sent_only_if_approved(cli, store_location, tmp_path):
    ledger = Ledger(tmp_path, {"a": [PAY], "b": [PAY], "c": [DONE]})
    with ledger.recording(store_location, options={"breakpoints": ["pay"]}) as (_, _, ended):
        held = until(lambda: (calls := cli.json("steer")["held"])[1:] and calls)
        assert {(call["tool"], call["step"]) for call in held} == {("pay", 1)} and not ledger.witnessed("pay")
        assert "no tool called 'pai'; did you mean 'pay'?" in cli("steer", "--break-on", "pai").err
        assert not cli("steer", "--break-on", "pay").err
        assert "no held call" in cli("steer", "--approve", "ledger/c/1", code=2).err
        cli("steer", "--approve", "ledger/a/1", "--refuse", "ledger/b/1")
        ended.result()
    assert len(ledger.witnessed("pay")) == 1
    assert "refused" in cli.json("show", "ledger/b/1")["steps"][0]["error"]
    report = cli.json("report")
    assert (report["steered"], report["passed"], report["failed"]) == (1, 1, 1)
