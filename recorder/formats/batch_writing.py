"""Writes a batch's gradings, tasks and trials into a run. The caller holds the transaction."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import TypeAlias, TypeVar

from sqlalchemy import Connection, func, select

from recorder.formats.batch import Batch, Grading
from recorder.judging.verdicts import Judgement
from recorder.records import Run, TaskRecord, Trial
from recorder.store import tables
from recorder.store.database import Store
from recorder.store.reviews import refresh_standing
from recorder.store.runs import next_revision
from recorder.store.tables import runs, trials
from recorder.store.tasks import put_tasks
from recorder.store.writing import add_trials, grade_trials

T = TypeVar("T")
_Judged: TypeAlias = tuple[Trial, dict[int, Judgement]]
_AT_ONCE = 200


@dataclass(frozen=True, slots=True)
class BatchWriter:
    store: Store
    connection: Connection
    batch: Batch
    named: bool
    """The user chose the run's name."""

    def holds_run(self, run_id: str) -> bool:
        return self.connection.scalar(select(runs.c.id).where(runs.c.id == run_id)) is not None

    def trial_ids(self, run_id: str) -> set[str]:
        return set(self.connection.scalars(select(trials.c.id).where(trials.c.run_id == run_id)))

    def update_run(self, run: Run, *names: str) -> None:
        values = {name: getattr(run, name) for name in names}
        self.connection.execute(runs.update().where(runs.c.id == run.id), values)

    def put_grading(self, run: Run, grading: Grading) -> None:
        table = tables.gradings
        self.connection.execute(
            table.delete().where(table.c.run_id == run.id, table.c.number == grading.number)
        )
        self.connection.execute(table.insert(), {"run_id": run.id, **grading._asdict()})

    def put_tasks(self, run: Run, grading: int, records: Iterable[TaskRecord]) -> None:
        table = tables.tasks
        self.connection.execute(table.delete().where(table.c.run_id == run.id, table.c.grading == grading))
        put_tasks(self.store, self.connection, run.id, grading, list(records))

    def put_trials(self, run: Run, judged: Iterable[_Judged], replaced: Collection[str] = ()) -> None:
        """Labels stay on a trial that is replaced, and so do the earlier gradings of a log."""
        revision = next_revision(self.connection, run.id)
        if replaced:
            self._remove(run, replaced)
        for group in _groups(judged):
            alike: defaultdict[tuple[int, ...], list[_Judged]] = defaultdict(list)
            for trial, judgements in group:
                alike[tuple(judgements)].append((trial, judgements))
            for (first, *later), pairs in alike.items():
                add_trials(self.connection, replace(run, grading=first), revision, _under(first, pairs))
                for grading in later:
                    grade_trials(self.connection, grading, revision, _under(grading, pairs))
        for table in (tables.labels, tables.rulings) if replaced else ():
            reviewed = select(table.c.trial).where(table.c.run_id == run.id).distinct()
            refresh_standing(self.connection, revision, self.connection.scalars(reviewed).all())

    def _remove(self, run: Run, trial_ids: Collection[str]) -> None:
        connection, judgements = self.connection, tables.judgements
        if len(trial_ids) == connection.scalar(select(func.count()).where(trials.c.run_id == run.id)):
            connection.execute(tables.search_pages.delete().where(tables.search_pages.c.run_id == run.id))
        stale = judgements.c.grading >= (1 if self.batch.is_export else run.grading)
        for ids in _groups(trial_ids):
            for table in (tables.chunks, tables.transcripts):
                connection.execute(table.delete().where(table.c.trial.in_(ids)))
            connection.execute(judgements.delete().where(judgements.c.trial.in_(ids), stale))
            connection.execute(trials.delete().where(trials.c.id.in_(ids)))


def gradings_of(connection: Connection, run_id: str) -> list[Grading]:
    table = tables.gradings
    query = select(table.c.number, table.c.at, table.c.suite).where(table.c.run_id == run_id)
    return [Grading(*row) for row in connection.execute(query.order_by(table.c.number))]


def _under(grading: int, pairs: list[_Judged]) -> list[Trial]:
    return [replace(trial, judgement=judgements[grading]) for trial, judgements in pairs]


def _groups(values: Iterable[T]) -> Iterator[list[T]]:
    rest = iter(values)
    while group := list(islice(rest, _AT_ONCE)):
        yield group
