"""What keeps a trial from being run or counted twice, without Dask."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from recorder.errors import LeaseLost
from recorder.records.runs import RunRecord, TaskRecord, TrialSummary, new_id
from recorder.runs.recovery import take_lease
from recorder.store import claims
from recorder.store.claims import book_request
from recorder.store.liveness import this_process
from recorder.store.runs import insert_run
from recorder.store.trial_writes import begin_trials
from tests.ledger import attempts


@pytest.fixture
def run(store):
    with store.writing() as connection:
        run = RunRecord("ledger", "scripted/test", status="running")
        return insert_run(store, connection, run, [TaskRecord("a")], exact_name=True)


def begin(leased, run, slot):
    with leased.writing() as connection:
        begin_trials(connection, 1, [TrialSummary(new_id(), run.id, *slot)])


def test_each_trial_goes_to_one_worker(store, run):
    slots = [("a", repeat, 1) for repeat in range(1, 61)]
    claims.offer(store, run.id, slots)

    def work(worker_index):
        leased = take_lease(store, run, this_process(), worker_index)
        return [
            slot for some in iter(lambda: claims.claim(leased, run.id, worker_index, 2), []) for slot in some
        ]

    with ThreadPoolExecutor(4) as threads:
        assert sorted(slot for taken in threads.map(work, range(4)) for slot in taken) == slots


def test_a_new_lease_shuts_out_the_old_one_and_redoes_only_its_work(store, run):
    claims.offer(store, run.id, [("a", 1, 1), ("a", 2, 1), ("a", 3, 1)])
    old, other = (take_lease(store, run, this_process(), worker_index) for worker_index in (0, 1))
    begun, only_claimed = claims.claim(old, run.id, 0, 2)
    begin(old, run, begun)
    begin(other, run, *claims.claim(other, run.id, 1, 2))

    new = take_lease(store, run, this_process(), 0)
    with pytest.raises(LeaseLost):
        begin(old, run, only_claimed)
    assert claims.claim(new, run.id, 0, 9) == [("a", 1, 2), ("a", 2, 1)]
    assert attempts(store) == [("a", 1, 1, "interrupted"), ("a", 3, 1, "running")]

    claims.withdraw(store, run.id)
    with pytest.raises(LeaseLost):
        claims.claim(other, run.id, 1, 1)
    with pytest.raises(LeaseLost):
        take_lease(store, run, "an:earlier:owner", 0)


def test_a_trial_that_keeps_losing_its_worker_is_given_up(store, run):
    claims.offer(store, run.id, [("a", 1, 1)])
    for _ in range(claims.MOST_LOSSES + 2):
        leased = take_lease(store, run, this_process(), 0)
        for slot in claims.claim(leased, run.id, 0, 1):
            begin(leased, run, slot)
    assert attempts(store) == [("a", 1, attempt, "interrupted") for attempt in (1, 2, 3)]


def test_requests_take_turns(store, run):
    claims.offer(store, run.id, [])
    with ThreadPoolExecutor(4) as threads:
        waits = threads.map(lambda _: book_request(store, run.id, 1000), range(8))
    assert sorted(round(wait / 1000) for wait in waits) == list(range(8))
