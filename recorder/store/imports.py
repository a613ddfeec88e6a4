"""The reads and writes of an import, which share one transaction."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from typing import NamedTuple, TypeAlias, TypeVar

from sqlalchemy import Connection, func, select
from sqlalchemy.exc import IntegrityError

from recorder.errors import BadInput
from recorder.records.labels import Label, ReviewEntry, current_labels
from recorder.records.runs import RunRecord, TaskRecord, TrialRecord, TrialSummary
from recorder.records.verdicts import Judgement
from recorder.store import tables
from recorder.store.database import Store
from recorder.store.diagnoses import StoredDiagnosis, insert_diagnoses
from recorder.store.escalations import EscalationWriter, StoredEscalation
from recorder.store.gradings import Grading, read_gradings
from recorder.store.reviews import REVIEW_TABLES, merge_reviews, read_labels, refresh_standing
from recorder.store.runs import insert_run, next_revision, read_run
from recorder.store.tables import gradings, judgements, runs, tasks, trials
from recorder.store.tasks import put_tasks, read_task
from recorder.store.trial_writes import add_trials, grade_trials
from recorder.store.trials import read_summaries

T = TypeVar("T")
Judged: TypeAlias = tuple[TrialRecord, dict[int, Judgement]]
"""A trial with its judgements by grading, oldest first."""
_AT_ONCE = 200


class AttemptKey(NamedTuple):
    """A trial's place in its run. No two trials of a run have the same one."""

    task: str
    repeat: int
    attempt: int


class ImportWriter:
    def __init__(self, store: Store, connection: Connection) -> None:
        self._store, self._connection = store, connection

    def holds_run(self, run_id: str) -> bool:
        return self._connection.scalar(select(runs.c.id).where(runs.c.id == run_id)) is not None

    def holds_trial(self, trial_id: str) -> bool:
        return self._connection.scalar(select(trials.c.id).where(trials.c.id == trial_id)) is not None

    def locked_run(self, run_id: str) -> RunRecord:
        """Nothing else can change the run until the import ends."""
        next_revision(self._connection, run_id)
        return read_run(self._connection, run_id)

    def runs_from(self, source: str | None, name: str | None) -> list[tuple[str, str]]:
        """The id of each run of this format, newest first, and that of any one of its trials."""
        any_trial = select(trials.c.id).where(trials.c.run_id == runs.c.id).limit(1).scalar_subquery()
        query = select(runs.c.id, any_trial).where(runs.c.source == source).order_by(runs.c.added.desc())
        rows = self._connection.execute(query.where(runs.c.name == name) if name else query)
        return [(run_id, trial) for run_id, trial in rows if trial]

    def trial_ids(self, run: RunRecord) -> set[str]:
        return set(self._connection.scalars(select(trials.c.id).where(trials.c.run_id == run.id)))

    def summaries(self, run: RunRecord) -> list[TrialSummary]:
        return read_summaries(self._connection, run)

    def gradings(self, run: RunRecord) -> list[Grading]:
        return read_gradings(self._connection, run.id)

    def tasks(self, run: RunRecord) -> dict[str, TaskRecord]:
        listed = select(tasks.c.id).where(tasks.c.run_id == run.id, tasks.c.grading == run.grading)
        ids = self._connection.scalars(listed.order_by(tasks.c.position)).all()
        return {task: read_task(self._store, self._connection, run.id, run.grading, task) for task in ids}

    def insert_run(self, run: RunRecord, records: Sequence[TaskRecord], *, exact_name: bool) -> RunRecord:
        return insert_run(self._store, self._connection, run, records, exact_name=exact_name)

    def update_run(self, run: RunRecord, *names: str) -> None:
        values = {name: getattr(run, name) for name in names}
        self._connection.execute(runs.update().where(runs.c.id == run.id), values)

    def put_grading(self, run: RunRecord, grading: Grading) -> None:
        same = gradings.c.run_id == run.id, gradings.c.number == grading.number
        self._connection.execute(gradings.delete().where(*same))
        self._connection.execute(gradings.insert(), {"run_id": run.id, **grading._asdict()})

    def put_tasks(self, run: RunRecord, grading: int, records: Iterable[TaskRecord]) -> None:
        self._connection.execute(tasks.delete().where(tasks.c.run_id == run.id, tasks.c.grading == grading))
        put_tasks(self._store, self._connection, run.id, grading, list(records))

    def put_trials(
        self, run: RunRecord, judged: Iterable[Judged], replaced: Collection[str] = (), from_grading: int = 1
    ) -> None:
        """A trial that is replaced keeps its labels, and its judgements before `from_grading`."""
        connection = self._connection
        revision = next_revision(connection, run.id)
        if replaced:
            self._remove(run, replaced, from_grading)
        for group in _groups(judged):
            alike: defaultdict[tuple[int, ...], list[Judged]] = defaultdict(list)
            for trial, by_grading in group:
                alike[tuple(by_grading)].append((trial, by_grading))
            for (first, *later), pairs in alike.items():
                add_trials(connection, replace(run, grading=first), revision, _under(first, pairs))
                for grading in later:
                    grade_trials(connection, grading, revision, _under(grading, pairs))
        for table in (tables.labels, tables.rulings) if replaced else ():
            reviewed = select(table.c.trial).where(table.c.run_id == run.id).distinct()
            refresh_standing(connection, revision, connection.scalars(reviewed).all())

    def add_reviews(self, run: RunRecord, entries: Sequence[ReviewEntry]) -> int:
        """Adds the entries whose trials are here, and returns how many were new."""
        connection, here, known = self._connection, self.trial_ids(run), set[str]()
        for table in REVIEW_TABLES.values():
            known.update(connection.scalars(select(table.c.id).where(table.c.run_id == run.id)))
        new = {entry.id: entry for entry in entries if entry.trial in here and entry.id not in known}
        merge_reviews(self._store, connection, run.id, next_revision(connection, run.id), [*new.values()])
        return len(new)

    def add_diagnoses(self, run: RunRecord, found: Sequence[StoredDiagnosis]) -> None:
        here = self.trial_ids(run)
        insert_diagnoses(self._store, self._connection, run, [each for each in found if each.trial in here])

    def add_escalations(self, copies: Sequence[StoredEscalation]) -> int:
        """Merges another store's escalations, and returns how many events were new."""
        writer = EscalationWriter(self._connection)
        return sum(writer.merge(copy) for copy in copies)

    def adopt_labels(self, run: RunRecord, labels: Sequence[Label]) -> int:
        """Makes escalations of the `escalate` labels in an export that is older than escalations."""
        theirs = {label.id for label in labels}
        current = [
            each for each in current_labels(read_labels(self._connection, run.id)) if each.id in theirs
        ]
        return EscalationWriter(self._connection).adopt(run.id, current)

    def _remove(self, run: RunRecord, trial_ids: Collection[str], from_grading: int) -> None:
        connection = self._connection
        if len(trial_ids) == connection.scalar(select(func.count()).where(trials.c.run_id == run.id)):
            connection.execute(tables.search_pages.delete().where(tables.search_pages.c.run_id == run.id))
        stale = judgements.c.grading >= from_grading
        for ids in _groups(trial_ids):
            for table in (tables.chunks, tables.transcripts, tables.recordings):
                connection.execute(table.delete().where(table.c.trial.in_(ids)))
            connection.execute(judgements.delete().where(judgements.c.trial.in_(ids), stale))
            connection.execute(trials.delete().where(trials.c.id.in_(ids)))


@contextmanager
def importing(store: Store) -> Iterator[ImportWriter]:
    with store.writing() as connection:
        try:
            yield ImportWriter(store, connection)
        except IntegrityError:
            raise BadInput("nothing was imported: a trial's id belongs to another run here") from None


def _under(grading: int, pairs: list[Judged]) -> list[TrialRecord]:
    return [replace(trial, judgement=by_grading[grading]) for trial, by_grading in pairs]


def _groups(values: Iterable[T]) -> Iterator[list[T]]:
    rest = iter(values)
    while group := list(islice(rest, _AT_ONCE)):
        yield group
