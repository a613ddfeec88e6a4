"""Picks a run up after its process died."""

from dataclasses import replace

from sqlalchemy import ColumnElement

from recorder.errors import TrialFault
from recorder.judging.judge import Judge
from recorder.judging.verdicts import Judgement
from recorder.records import Run, Trial, summarised
from recorder.running.crew import Slot
from recorder.store import claims
from recorder.store.database import Store
from recorder.store.reviews import refresh_standing
from recorder.store.runs import next_revision
from recorder.store.tables import trials
from recorder.store.tasks import task_ids
from recorder.store.trials import each_trial, list_trials
from recorder.store.writing import finish_trials


def close_abandoned_trials(store: Store, run: Run, *which: ColumnElement[bool]) -> None:
    """Those left `running` become `interrupted`, or `fail` if they had made a forbidden change."""
    abandoned = list_trials(store, run, trials.c.verdict == "running", *which, all_attempts=True)
    for trial in each_trial(store, run, abandoned):
        judgement = _judged_so_far(trial)
        closed = replace(
            trial, summary=summarised(trial.summary, trial.events, judgement), judgement=judgement
        )
        with store.writing() as connection:
            revision = next_revision(connection, run.id)
            finish_trials(connection, run, revision, [closed])
            refresh_standing(connection, revision, [trial.summary.id])


def take_seat(store: Store, run: Run, owner: str, seat: int) -> Store:
    """Begin a shift on a cluster, and offer again what the seat's last shift left undone."""
    shift = claims.begin_shift(store, run.id, owner, seat)
    close_abandoned_trials(shift, run, claims.claimed_by(seat))
    claims.release(shift, run.id, seat)
    return shift


def slots_left(store: Store, run: Run) -> list[Slot]:
    """The trials that are missing, `interrupted` or `error`."""
    newest = {(trial.task, trial.repeat): trial for trial in list_trials(store, run)}
    places = ((task, repeat) for task in task_ids(store, run) for repeat in range(1, run.repeats + 1))
    return [
        Slot(*place, newest[place].attempt + 1 if place in newest else 1)
        for place in places
        if place not in newest or newest[place].verdict in ("interrupted", "error")
    ]


def _judged_so_far(trial: Trial) -> Judgement:
    if trial.history and trial.task.checks:
        try:
            return Judge(trial.task.checks, trial.task.initial).judge(trial.history, trial.events, None)
        except TrialFault:
            pass
    return Judgement("interrupted")
