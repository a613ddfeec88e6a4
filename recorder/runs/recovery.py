"""The heartbeat that shows a run to be alive, and picking the run up after its process died."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from recorder.errors import BadInput, StoreFailure, TrialFault
from recorder.judging.judge import Judge
from recorder.records.runs import RunRecord, TrialRecord, summarised
from recorder.records.verdicts import Judgement
from recorder.runs.worker import PendingTrial
from recorder.store import claims, steering
from recorder.store.database import Store
from recorder.store.liveness import HEARTBEAT_SECONDS
from recorder.store.reviews import refresh_standing
from recorder.store.runs import next_revision
from recorder.store.tasks import task_ids
from recorder.store.trial_writes import finish_trials
from recorder.store.trials import each_trial, list_trials, with_calls_in_flight

_LETTING_GO_SECONDS = 5.0


@contextmanager
def owning(store: Store, run: RunRecord) -> Iterator[None]:
    """Keep a run's heartbeat going, on a thread since the loop may be busy. An exception interrupts it."""
    over = threading.Event()

    def beat() -> None:
        while not over.wait(HEARTBEAT_SECONDS):
            with suppress(StoreFailure):
                steering.beat(store, run.id)

    threading.Thread(target=beat, name="trialscope-heartbeat", daemon=True).start()
    try:
        yield
    except BaseException as error:
        if not isinstance(error, Exception):
            store.stop_waiting()
        _interrupt(store, run)
        raise
    finally:
        over.set()


def _interrupt(store: Store, run: RunRecord) -> None:
    """Mark a run `interrupted`. While the store is locked or full, a process that lives on keeps trying."""
    tried = threading.Event()

    def let_go() -> None:
        while True:
            try:
                with suppress(BadInput):  # the run has been deleted
                    steering.let_go(store, run.id, "interrupted")
                return
            except StoreFailure:
                tried.set()
                time.sleep(HEARTBEAT_SECONDS)
            finally:
                tried.set()

    threading.Thread(target=let_go, name="trialscope-letting-go", daemon=True).start()
    tried.wait(_LETTING_GO_SECONDS)


def close_abandoned_trials(store: Store, run: RunRecord, worker_index: int | None = None) -> None:
    """Make the trials that were left `running` `interrupted`, or `fail` if they made a forbidden change."""
    for trial in each_trial(store, run, claims.unfinished_trials(store, run, worker_index)):
        trial = with_calls_in_flight(trial)
        judgement = _judged_so_far(trial)
        closed = replace(
            trial, summary=summarised(trial.summary, trial.events, judgement), judgement=judgement
        )
        with store.writing() as connection:
            revision = next_revision(connection, run.id)
            finish_trials(connection, run, revision, [closed])
            refresh_standing(connection, revision, [trial.summary.id])


def take_lease(store: Store, run: RunRecord, owner: str, worker_index: int) -> Store:
    """Take the lease for this worker index. Trials that its last holder did not finish are queued again."""
    leased = claims.begin_lease(store, run.id, owner, worker_index)
    close_abandoned_trials(leased, run, worker_index)
    claims.release(leased, run.id, worker_index)
    return leased


def trials_left(store: Store, run: RunRecord) -> list[PendingTrial]:
    """The trials that are missing, `interrupted` or `error`."""
    newest = {(trial.task, trial.repeat): trial for trial in list_trials(store, run)}
    places = ((task, repeat) for task in task_ids(store, run) for repeat in range(1, run.repeats + 1))
    return [
        PendingTrial(*place, newest[place].attempt + 1 if place in newest else 1)
        for place in places
        if place not in newest or newest[place].verdict in ("interrupted", "error")
    ]


def _judged_so_far(trial: TrialRecord) -> Judgement:
    if trial.history and trial.task.checks:
        try:
            return Judge(trial.task.checks, trial.task.initial).judge(trial.history, trial.events, None)
        except TrialFault:
            pass
    return Judgement("interrupted")
