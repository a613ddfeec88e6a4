"""Adds an imported log or export to a run that is already stored."""

from collections.abc import Iterator
from dataclasses import replace

from sqlalchemy import select

from recorder.formats.ingest.staging import (
    REPLAYED,
    Batch,
    BatchWriter,
    Grading,
    Imported,
    Place,
    gradings_of,
)
from recorder.records.runs import RunRecord, TrialRecord, now
from recorder.records.verdicts import Judgement
from recorder.state.codec import digest
from recorder.store import tables
from recorder.store.reviews import merge_reviews
from recorder.store.runs import insert_run, next_revision, read_run
from recorder.store.tables import runs, trials
from recorder.store.tasks import read_task


def merge_log(writer: BatchWriter) -> Imported:
    batch, total = writer.batch, len(writer.batch.places)
    replayed = batch.run.settings.get(REPLAYED)
    for run in _runs_sharing_trials(writer):
        ours, theirs = writer.trial_ids(run.id), {_mixed(run.id, content) for content in batch.places}
        rebuilt = replayed not in (None, run.settings.get(REPLAYED))
        if (theirs <= ours and not rebuilt) or (theirs < ours and REPLAYED in run.settings):
            return Imported(run, total)
        if ours <= theirs and (rebuilt or (run.grading == 1 and REPLAYED not in run.settings)):
            run = replace(batch.run, id=run.id, name=run.name, grading=run.grading + rebuilt)
            if rebuilt:
                writer.put_grading(run, Grading(run.grading, now(), run.suite))
            writer.put_tasks(run, run.grading, batch.tasks[1].values())
            writer.update_run(run, "model", "suite", "repeats", "tasks", "settings", "grading")
            writer.put_trials(run, _trials_in(run, batch), replaced=ours)
            return Imported(run, total, total - len(ours), len(ours) * rebuilt, notes=tuple(batch.notes))
    # The same log gets the same ids on any machine, so that reviewers can exchange labels.
    run_id = digest("".join(sorted(batch.places)).encode())[:12]
    while writer.holds_run(run_id):
        run_id = digest(run_id.encode())[:12]
    run, tasks = replace(batch.run, id=run_id), list(batch.tasks[1].values())
    run = insert_run(writer.store, writer.connection, run, tasks, exact_name=writer.named)
    writer.put_trials(run, _trials_in(run, batch))
    return Imported(run, total, total, notes=tuple(batch.notes))


def _runs_sharing_trials(writer: BatchWriter) -> Iterator[RunRecord]:
    """If either holds all the trials of the other, it holds any one of them, which is quick to ask."""
    batch, connection = writer.batch, writer.connection
    any_trial = select(trials.c.id).where(trials.c.run_id == runs.c.id).limit(1).scalar_subquery()
    query = select(runs.c.id, any_trial).where(runs.c.source == batch.run.source)
    query = query.where(runs.c.name == batch.run.name) if writer.named else query
    for run_id, one_of_ours in connection.execute(query.order_by(runs.c.added.desc())).all():
        first = select(trials.c.id).where(trials.c.id == _mixed(run_id, next(iter(batch.places))))
        if one_of_ours and (_mixed(run_id, one_of_ours) in batch.places or connection.scalar(first)):
            next_revision(connection, run_id)  # holds the run until the commit
            yield read_run(connection, run_id)


def _trials_in(run: RunRecord, batch: Batch) -> Iterator[tuple[TrialRecord, dict[int, Judgement]]]:
    for trial, _ in batch.trials():
        summary = trial.summary._replace(id=_mixed(run.id, trial.summary.id), run_id=run.id)
        yield replace(trial, summary=summary), {run.grading: trial.judgement}


def _mixed(run_id: str, other: str) -> str:
    """A trial's id from its content's, and the reverse. Two runs may hold the very same conversation."""
    return f"{int(run_id, 16) ^ int(other, 16):012x}"


def merge_export(writer: BatchWriter) -> Imported:
    batch, connection, run_id = writer.batch, writer.connection, writer.batch.run.id
    if writer.holds_run(run_id):
        next_revision(connection, run_id)  # holds the run until the commit
        imported = _merge_copy(writer, read_run(connection, run_id))
    else:
        run = insert_run(writer.store, connection, batch.run, [], exact_name=writer.named)
        _adopt_gradings(writer, after=0)
        writer.put_trials(run, batch.trials())
        imported = Imported(run, len(batch.places), len(batch.places))
    here, known = writer.trial_ids(run_id), set[str]()
    for table in (tables.labels, tables.rulings):
        known.update(connection.scalars(select(table.c.id).where(table.c.run_id == run_id)))
    new = {entry.id: entry for entry in batch.reviews if entry.trial in here and entry.id not in known}
    merge_reviews(writer.store, connection, run_id, next_revision(connection, run_id), list(new.values()))
    return replace(imported, reviews=len(new))


def _merge_copy(writer: BatchWriter, run: RunRecord) -> Imported:
    """Its trials are taken only where they were judged by the same checks, or by later ones than ours."""
    batch, notes = writer.batch, []
    if writer.named and run.name != batch.run.name:
        notes.append(f"This run is already here as {run.name!r}.")
    columns = trials.c.id, trials.c.verdict, trials.c.task, trials.c.repeat, trials.c.attempt
    rows = writer.connection.execute(select(*columns).where(trials.c.run_id == run.id)).all()
    ours, taken = {row.id for row in rows}, {Place(*row[2:]): row.id for row in rows}
    fitting = {trial for trial, place in batch.places.items() if taken.get(place, trial) == trial}
    regrades = zip(gradings_of(writer.connection, run.id)[1:], batch.gradings[1:], strict=False)
    in_step = not run.live and all(one == other for one, other in regrades)
    wanted: set[str] = set()
    if in_step and batch.run.grading > run.grading and ours <= fitting:
        _adopt_gradings(writer, after=run.grading)
        run, wanted = replace(run, grading=batch.run.grading, suite=batch.run.suite), fitting
        writer.update_run(run, "grading", "suite")
    elif in_step and _basis(batch.run) == _basis(run):
        unfinished = {row.id for row in rows if row.verdict in ("running", "interrupted")}
        if wanted := (fitting - ours) | ((fitting & unfinished) - batch.unfinished):
            _complete_tasks(writer, run)
    else:
        why = "This run is still recording" if run.live else "The copy was judged differently"
        notes.append(f"{why}, so the verdicts here stay.")
    if wanted:
        tasks, repeats = max(run.tasks, batch.run.tasks), max(run.repeats, batch.run.repeats)
        run = replace(run, tasks=tasks, repeats=repeats, status=batch.run.status)
        writer.update_run(run, "tasks", "repeats", "status")
        chosen = (pair for pair in batch.trials() if pair[0].summary.id in wanted)
        writer.put_trials(run, chosen, replaced=wanted & ours)
    if left := len(batch.places.keys() - ours - wanted):
        notes.append(f"Trials of the copy that do not fit here were left out, with their labels: {left:,}.")
    return Imported(run, len(batch.places), len(wanted - ours), len(wanted & ours), notes=tuple(notes))


def _basis(run: RunRecord) -> tuple[int, bool]:
    return run.grading, REPLAYED in run.settings


def _adopt_gradings(writer: BatchWriter, after: int) -> None:
    batch = writer.batch
    for grading in batch.gradings[after:]:
        writer.put_grading(batch.run, grading)
        writer.put_tasks(batch.run, grading.number, batch.tasks[grading.number].values())


def _complete_tasks(writer: BatchWriter, run: RunRecord) -> None:
    """The copy may know the initial state of a task that no trial here has reached."""
    table, theirs = tables.tasks, writer.batch.tasks[run.grading]
    listed = select(table.c.id).where(table.c.run_id == run.id, table.c.grading == run.grading)
    ids = writer.connection.scalars(listed.order_by(table.c.position)).all()
    ours = {task: read_task(writer.store, writer.connection, run.id, run.grading, task) for task in ids}
    opened = {task: record for task, record in ours.items() if record.initial is not None}
    writer.put_tasks(run, run.grading, (ours | theirs | opened).values())
