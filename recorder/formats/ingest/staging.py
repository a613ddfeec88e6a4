"""Holds a checked run on disk, and then writes it to the store."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from tempfile import SpooledTemporaryFile
from typing import IO, NamedTuple, TypeAlias, TypeVar

from sqlalchemy import Connection, func, select

from recorder.limits import MIB
from recorder.records.events import event_from_json
from recorder.records.labels import Label, Ruling
from recorder.records.runs import RunRecord, TaskRecord, TrialRecord, TrialSummary
from recorder.records.verdicts import Judgement
from recorder.store import tables
from recorder.store.database import Store
from recorder.store.packing import pack, transcript_json, unpack
from recorder.store.reviews import refresh_standing
from recorder.store.runs import next_revision
from recorder.store.tables import runs, trials
from recorder.store.tasks import put_tasks
from recorder.store.trial_writes import add_trials, grade_trials

REPLAYED = "replayed"
"""The setting of a replayed run. It changes when a replay comes out differently."""


@dataclass(frozen=True, slots=True)
class Imported:
    """What became of a batch."""

    run: RunRecord
    trials: int
    """How many the files hold."""
    added: int = 0
    updated: int = 0
    """Trials that were here, and now have rebuilt states or a later grading."""
    reviews: int = 0
    """New labels and rulings."""
    notes: tuple[str, ...] = ()


class Grading(NamedTuple):
    number: int
    at: str
    suite: str


class Place(NamedTuple):
    task: str
    repeat: int
    attempt: int


@dataclass(slots=True)
class Batch:
    run: RunRecord
    gradings: list[Grading] = field(default_factory=list)
    """Empty for another tool's log, whose run and trials get their ids when they are stored."""
    tasks: dict[int, dict[str, TaskRecord]] = field(default_factory=dict)
    """By grading."""
    reviews: list[Label | Ruling] = field(default_factory=list)
    places: dict[str, Place] = field(default_factory=dict)
    """By trial id."""
    unfinished: set[str] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)
    _spool: IO[bytes] = field(default_factory=lambda: SpooledTemporaryFile(MIB))  # noqa: SIM115

    @property
    def is_export(self) -> bool:
        return bool(self.gradings)

    def add(self, trial: TrialRecord, judgements: dict[int, Judgement]) -> None:
        summary = trial.summary
        self.places[summary.id] = Place(summary.task, summary.repeat, summary.attempt)
        if summary.verdict == "interrupted":
            self.unfinished.add(summary.id)
        judged = [[grading, judgement.to_json()] for grading, judgement in sorted(judgements.items())]
        data = pack([list(summary), transcript_json(trial.events, trial.start, trial.closing), judged])
        self._spool.write(len(data).to_bytes(8) + data)

    def trials(self) -> Iterator[tuple[TrialRecord, dict[int, Judgement]]]:
        """Each with its judgements by grading, oldest first."""
        last = {place[:2]: place.attempt for place in sorted(self.places.values())}
        self._spool.seek(0)
        while size := int.from_bytes(self._spool.read(8)):
            row, parts, judged = unpack(self._spool.read(size))
            summary, events = TrialSummary._make(row), [event_from_json(each) for each in parts["events"]]
            newest = summary.attempt == last[summary.task, summary.repeat]
            summary = summary._replace(run_id=self.run.id, newest=newest)
            judgements = {grading: Judgement.from_json(data) for grading, data in judged}
            task = self.tasks[self.run.grading][summary.task]
            latest = judgements[max(judgements)]
            yield TrialRecord(summary, task, events, latest, parts["start"], parts["closing"]), judgements

    def close(self) -> None:
        self._spool.close()


T = TypeVar("T")
_Judged: TypeAlias = tuple[TrialRecord, dict[int, Judgement]]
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

    def update_run(self, run: RunRecord, *names: str) -> None:
        values = {name: getattr(run, name) for name in names}
        self.connection.execute(runs.update().where(runs.c.id == run.id), values)

    def put_grading(self, run: RunRecord, grading: Grading) -> None:
        table = tables.gradings
        self.connection.execute(
            table.delete().where(table.c.run_id == run.id, table.c.number == grading.number)
        )
        self.connection.execute(table.insert(), {"run_id": run.id, **grading._asdict()})

    def put_tasks(self, run: RunRecord, grading: int, records: Iterable[TaskRecord]) -> None:
        table = tables.tasks
        self.connection.execute(table.delete().where(table.c.run_id == run.id, table.c.grading == grading))
        put_tasks(self.store, self.connection, run.id, grading, list(records))

    def put_trials(self, run: RunRecord, judged: Iterable[_Judged], replaced: Collection[str] = ()) -> None:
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

    def _remove(self, run: RunRecord, trial_ids: Collection[str]) -> None:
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


def _under(grading: int, pairs: list[_Judged]) -> list[TrialRecord]:
    return [replace(trial, judgement=judgements[grading]) for trial, judgements in pairs]


def _groups(values: Iterable[T]) -> Iterator[list[T]]:
    rest = iter(values)
    while group := list(islice(rest, _AT_ONCE)):
        yield group
