"""Puts a batch into the store: as a new run, or into the run that it is another copy of."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import TypeVar

from sqlalchemy import Connection, func, select

from recorder.formats.batch import Batch, Grading, Place
from recorder.formats.collecting import REPLAYED
from recorder.judging.verdicts import Judgement
from recorder.records import Run, TaskRecord, Trial, now
from recorder.state.codec import digest
from recorder.store import tables
from recorder.store.database import Store
from recorder.store.reviews import merge_reviews, refresh_standing
from recorder.store.runs import insert_run, next_revision, read_run
from recorder.store.tables import runs, trials
from recorder.store.tasks import put_tasks, read_task
from recorder.store.writing import add_trials, grade_trials

T = TypeVar("T")
_AT_ONCE = 200


@dataclass(frozen=True, slots=True)
class Imported:
    run: Run
    trials: int
    """How many the files hold."""
    added: int = 0
    updated: int = 0
    """Trials that were here, and now have rebuilt states or a later grading."""
    reviews: int = 0
    """New labels and rulings."""
    notes: tuple[str, ...] = ()


def gradings_of(connection: Connection, run_id: str) -> list[Grading]:
    table = tables.gradings
    query = select(table.c.number, table.c.at, table.c.suite).where(table.c.run_id == run_id)
    return [Grading(*row) for row in connection.execute(query.order_by(table.c.number))]


class Merger:
    """The caller holds the transaction. `named`: the user chose the run's name."""

    def __init__(self, store: Store, connection: Connection, batch: Batch, *, named: bool) -> None:
        self._store, self._connection, self._batch, self._named = store, connection, batch, named

    def merge(self) -> Imported:
        return self._merge_export() if self._batch.gradings else self._merge_log()

    def _merge_log(self) -> Imported:
        batch, total = self._batch, len(self._batch.places)
        replayed = batch.run.settings.get(REPLAYED)
        for run, ours in self._runs_sharing_trials():
            theirs = {_mixed(run.id, content) for content in batch.places}
            rebuilt = replayed is not None and replayed != run.settings.get(REPLAYED)
            if (
                theirs <= ours
                and (not rebuilt or theirs < ours)
                and (REPLAYED in run.settings or not rebuilt)
            ):
                return Imported(run, total)
            if ours <= theirs and (rebuilt or (run.grading == 1 and not run.settings)):
                run = replace(batch.run, id=run.id, name=run.name, grading=run.grading + rebuilt)
                if rebuilt:
                    self._add_gradings(run, [Grading(run.grading, now(), run.suite)])
                self._put_tasks(run, run.grading, batch.tasks[1].values())
                self._update(run, "model", "suite", "repeats", "tasks", "settings", "grading")
                self._write(run, theirs, ours)
                return Imported(run, total, total - len(ours), len(ours) * rebuilt, 0, tuple(batch.notes))
        # The same log gets the same ids on any machine, so that reviewers can exchange labels.
        run_id = digest("".join(sorted(batch.places)).encode())[:12]
        while self._connection.scalar(select(runs.c.id).where(runs.c.id == run_id)):
            run_id = digest(run_id.encode())[:12]
        tasks = list(batch.tasks[1].values())
        run = insert_run(
            self._store, self._connection, replace(batch.run, id=run_id), tasks, exact_name=self._named
        )
        self._write(run, None, ())
        return Imported(run, total, total, notes=tuple(batch.notes))

    def _runs_sharing_trials(self) -> Iterator[tuple[Run, set[str]]]:
        batch, connection = self._batch, self._connection
        any_trial = select(trials.c.id).where(trials.c.run_id == runs.c.id).limit(1).scalar_subquery()
        query = (
            select(runs.c.id, any_trial)
            .where(runs.c.source == batch.run.source)
            .order_by(runs.c.added.desc())
        )
        query = query.where(runs.c.name == batch.run.name) if self._named else query
        for run_id, one_of_ours in connection.execute(query).all():
            first = select(trials.c.id).where(trials.c.id == _mixed(run_id, next(iter(batch.places))))
            if one_of_ours and (_mixed(run_id, one_of_ours) in batch.places or connection.scalar(first)):
                next_revision(connection, run_id)
                own = select(trials.c.id).where(trials.c.run_id == run_id)
                yield read_run(connection, run_id), set(connection.scalars(own))

    def _merge_export(self) -> Imported:
        batch, connection = self._batch, self._connection
        if connection.scalar(select(runs.c.id).where(runs.c.id == batch.run.id)):
            next_revision(connection, batch.run.id)
            imported = self._merge_copy(read_run(connection, batch.run.id))
        else:
            run = insert_run(self._store, connection, batch.run, [], exact_name=self._named)
            self._adopt_gradings(run, 0)
            self._write(run, None, ())
            imported = Imported(run, len(batch.places), len(batch.places))
        run_id = imported.run.id
        here = set(connection.scalars(select(trials.c.id).where(trials.c.run_id == run_id)))
        known = {
            entry
            for table in (tables.labels, tables.rulings)
            for entry in connection.scalars(select(table.c.id).where(table.c.run_id == run_id))
        }
        new = [entry for entry in batch.reviews if entry.trial in here and entry.id not in known]
        merge_reviews(self._store, connection, run_id, next_revision(connection, run_id), new)
        return replace(imported, reviews=len({entry.id for entry in new}))

    def _merge_copy(self, run: Run) -> Imported:
        batch, total = self._batch, len(self._batch.places)
        columns = trials.c.id, trials.c.verdict, trials.c.task, trials.c.repeat, trials.c.attempt
        rows = self._connection.execute(select(*columns).where(trials.c.run_id == run.id)).all()
        ours, taken = {row.id for row in rows}, {Place(*row[2:]): row.id for row in rows}
        fitting = {trial for trial, place in batch.places.items() if taken.get(place, trial) == trial}
        later = zip(gradings_of(self._connection, run.id)[1:], batch.gradings[1:], strict=False)
        in_step = not run.live and all(one == other for one, other in later)
        notes = (
            [f"This run is already here as {run.name!r}."]
            if self._named and run.name != batch.run.name
            else []
        )
        if in_step and batch.run.grading > run.grading and ours <= fitting:
            self._adopt_gradings(run, run.grading)
            run = replace(run, grading=batch.run.grading, suite=batch.run.suite)
            self._update(run, "grading", "suite")
            wanted = fitting
        elif in_step and _basis(batch.run) == _basis(run):
            unfinished = {row.id for row in rows if row.verdict in ("running", "interrupted")}
            wanted = (fitting - ours) | ((fitting & unfinished) - batch.unfinished)
            if wanted:
                self._complete_tasks(run)
        else:
            wanted = set()
            notes.append(
                "The copy was judged differently, or this run is still recording. Its own verdicts stay."
            )
        if wanted:
            tasks, repeats = max(run.tasks, batch.run.tasks), max(run.repeats, batch.run.repeats)
            run = replace(run, tasks=tasks, repeats=repeats, status=batch.run.status)
            self._update(run, "tasks", "repeats", "status")
            self._write(run, wanted, wanted & ours)
        if left := len(batch.places.keys() - ours - wanted):
            notes.append(
                f"{left:,} of the copy's trials do not fit this run, and were left out with their labels."
            )
        return Imported(run, total, len(wanted - ours), len(wanted & ours), notes=tuple(notes))

    def _complete_tasks(self, run: Run) -> None:
        table, theirs = tables.tasks, self._batch.tasks[run.grading]
        listed = select(table.c.id).where(table.c.run_id == run.id, table.c.grading == run.grading)
        ids = self._connection.scalars(listed.order_by(table.c.position)).all()
        ours = {task: read_task(self._store, self._connection, run.id, run.grading, task) for task in ids}
        opened = {task: record for task, record in ours.items() if record.initial is not None}
        self._put_tasks(run, run.grading, (ours | theirs | opened).values())

    def _adopt_gradings(self, run: Run, after: int) -> None:
        self._add_gradings(run, self._batch.gradings[after:])
        for grading in self._batch.gradings[after:]:
            self._put_tasks(run, grading.number, self._batch.tasks[grading.number].values())

    def _add_gradings(self, run: Run, gradings: list[Grading]) -> None:
        table, first = tables.gradings, gradings[0].number
        self._connection.execute(table.delete().where(table.c.run_id == run.id, table.c.number >= first))
        self._connection.execute(table.insert(), [{"run_id": run.id, **each._asdict()} for each in gradings])

    def _put_tasks(self, run: Run, grading: int, records: Iterable[TaskRecord]) -> None:
        table = tables.tasks
        self._connection.execute(table.delete().where(table.c.run_id == run.id, table.c.grading == grading))
        put_tasks(self._store, self._connection, run.id, grading, list(records))

    def _update(self, run: Run, *names: str) -> None:
        values = {name: getattr(run, name) for name in names}
        self._connection.execute(runs.update().where(runs.c.id == run.id), values)

    def _write(self, run: Run, wanted: Collection[str] | None, replaced: Collection[str]) -> None:
        """Labels stay on a trial that is replaced, and so do the earlier gradings of a log."""
        connection, is_export = self._connection, bool(self._batch.gradings)
        revision = next_revision(connection, run.id)
        if replaced and len(replaced) == connection.scalar(
            select(func.count()).where(trials.c.run_id == run.id)
        ):
            connection.execute(tables.search_pages.delete().where(tables.search_pages.c.run_id == run.id))
        for ids in _groups(replaced):
            for table in (tables.chunks, tables.transcripts):
                connection.execute(table.delete().where(table.c.trial.in_(ids)))
            stale = tables.judgements.c.grading >= (1 if is_export else run.grading)
            connection.execute(tables.judgements.delete().where(tables.judgements.c.trial.in_(ids), stale))
            connection.execute(trials.delete().where(trials.c.id.in_(ids)))
        last = {place[:2]: place.attempt for place in sorted(self._batch.places.values())}
        for group in _groups(self._batch.trials()):
            alike: defaultdict[tuple[int, ...], list[tuple[Trial, dict[int, Judgement]]]] = defaultdict(list)
            for trial, judgements in group:
                old = trial.summary
                summary = old._replace(
                    id=old.id if is_export else _mixed(run.id, old.id),
                    run_id=run.id,
                    newest=old.attempt == last[old.task, old.repeat],
                )
                if wanted is None or summary.id in wanted:
                    judgements = judgements if is_export else {run.grading: trial.judgement}
                    alike[tuple(judgements)].append((replace(trial, summary=summary), judgements))
            for (first, *later), pairs in alike.items():
                add_trials(connection, replace(run, grading=first), revision, _judged(pairs, first))
                for grading in later:
                    grade_trials(connection, grading, revision, _judged(pairs, grading))
        for table in (tables.labels, tables.rulings) if replaced else ():
            reviewed = select(table.c.trial).where(table.c.run_id == run.id).distinct()
            refresh_standing(connection, revision, connection.scalars(reviewed).all())


def _basis(run: Run) -> tuple[int, bool]:
    return run.grading, REPLAYED in run.settings


def _judged(pairs: list[tuple[Trial, dict[int, Judgement]]], grading: int) -> list[Trial]:
    return [replace(trial, judgement=judgements[grading]) for trial, judgements in pairs]


def _mixed(run_id: str, other: str) -> str:
    """A trial's id from its content's, and the reverse. Two runs may hold the very same conversation."""
    return f"{int(run_id, 16) ^ int(other, 16):012x}"


def _groups(values: Iterable[T]) -> Iterator[list[T]]:
    rest = iter(values)
    while group := list(islice(rest, _AT_ONCE)):
        yield group
