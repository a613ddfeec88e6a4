"""A run's gradings. Each regrade adds one, and the earlier ones stay."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

from sqlalchemy import Connection, func, select

from recorder.errors import BadInput
from recorder.records.runs import RunRecord, TaskRecord, TrialRecord, now
from recorder.store.database import Store
from recorder.store.reviews import refresh_standing, reviewed_among
from recorder.store.runs import next_revision, read_run
from recorder.store.tables import gradings, judgements, runs, trials
from recorder.store.tasks import put_tasks
from recorder.store.trial_writes import grade_trials

_BATCH = 500


class Grading(NamedTuple):
    number: int
    at: str
    suite: str


def gradings_of(store: Store, run: RunRecord) -> list[Grading]:
    with store.reading() as connection:
        return read_gradings(connection, run.id)[: run.grading]


def read_gradings(connection: Connection, run_id: str) -> list[Grading]:
    query = select(gradings.c.number, gradings.c.at, gradings.c.suite).where(gradings.c.run_id == run_id)
    return [Grading(*row) for row in connection.execute(query.order_by(gradings.c.number))]


def refuse_live(run: RunRecord) -> None:
    if run.live:
        raise BadInput(f"the run {run.name!r} is still recording; regrade it when it has ended")


def add_grading(
    store: Store, run: RunRecord, suite: str, tasks: Sequence[TaskRecord], judged: Sequence[TrialRecord]
) -> None:
    """Stores a regrade. `judged` holds all the run's trials, and `run` is as it was when they were read."""
    number = run.grading + 1
    with store.writing() as connection:
        revision = next_revision(connection, run.id)
        current = read_run(connection, run.id)
        refuse_live(current)
        count = connection.scalar(select(func.count()).select_from(trials).where(trials.c.run_id == run.id))
        if current.grading != run.grading or count != len(judged):
            raise BadInput(f"the run {run.name!r} changed while it was being regraded; regrade it again")
        connection.execute(
            gradings.insert(), {"run_id": run.id, "number": number, "at": now(), "suite": suite}
        )
        put_tasks(store, connection, run.id, number, tasks)
        connection.execute(
            runs.update().where(runs.c.id == run.id), {"grading": number, "settings": run.settings}
        )
        for start in range(0, len(judged), _BATCH):
            batch = judged[start : start + _BATCH]
            grade_trials(connection, number, revision, batch)
            refresh_standing(connection, revision, reviewed_among(connection, [t.summary.id for t in batch]))


def replace_judgements(store: Store, run: RunRecord, judged: Iterable[TrialRecord]) -> None:
    """Stores these trials' judgements in place of those that they have in the run's current grading."""
    rest = iter(judged)
    while batch := list(islice(rest, _BATCH)):
        ids = [trial.summary.id for trial in batch]
        with store.writing() as connection:
            revision = next_revision(connection, run.id)
            current = judgements.c.trial.in_(ids), judgements.c.grading == run.grading
            connection.execute(judgements.delete().where(*current))
            grade_trials(connection, run.grading, revision, batch)
            refresh_standing(connection, revision, reviewed_among(connection, ids))
