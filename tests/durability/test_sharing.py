"""Several processes on one store."""

import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from recorder.records.labels import Label
from recorder.store.database import Store
from recorder.store.reviews import add_reviews
from recorder.store.runs import find_run
from recorder.store.trials import list_trials
from tests.ledger import PAY, WAIT, Ledger, attempts, until
from tests.processes import spawned


def test_two_runs_and_three_reviewers_write_at_once(cli, store_location, tmp_path):
    ledger = Ledger(tmp_path, {"a": [WAIT, PAY], "b": [PAY]})

    def review(reviewer):
        with Store(store_location) as store:
            for run in (find_run(store, "ledger"), find_run(store, "ledger-2")):
                for trial in list_trials(store, run)[:8]:
                    name = "check_wrong" if reviewer == "three" and trial.repeat == 1 else "agent_error"
                    add_reviews(store, run.id, [Label(trial.id, name, reviewer)])

    with ExitStack() as stack:  # both find no store, and both want the same name
        command = (*ledger.run, "--repeats", 20, "--concurrency", 8)
        processes = [stack.enter_context(spawned(*command)) for _ in range(2)]
        until(lambda: len(ledger.witnessed("wait")) == 16)
        with ThreadPoolExecutor(3) as threads:
            reviews = threads.map(review, ("one", "two", "three"))
            ledger.open_gate()
            list(reviews)
        assert [process.wait() for process in processes] == [0, 0]
    for name in ("ledger", "ledger-2"):
        assert cli.json("report", name)["passed"] == 40
        assert len(cli.json("labels", name)) == 24 and len(cli.json("trials", name, "--label", "any")) == 8
        assert [trial["repeat"] for trial in cli.json("trials", name, "--disputed")] == [1]


def test_only_one_resume_takes_a_run(cli, store, tmp_path):
    ledger = Ledger(tmp_path, {"a": [WAIT, PAY]})
    with spawned(*ledger.run) as process:
        until(lambda: ledger.witnessed("wait"))
        assert "still recording" in cli("resume", "ledger", code=2).err
        process.signal(signal.SIGKILL)
        process.wait()
    with ExitStack() as stack:
        rivals = [stack.enter_context(spawned("resume", "ledger")) for _ in range(3)]
        until(lambda: sum(rival.alive() for rival in rivals) <= 1)
        ledger.open_gate()
        assert sorted(rival.wait() for rival in rivals) == [0, 2, 2]
    assert attempts(store) == [("a", 1, 1, "interrupted"), ("a", 1, 2, "pass")]
    assert len(ledger.witnessed("pay")) == 1
