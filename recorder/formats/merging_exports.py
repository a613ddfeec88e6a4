"""Stores one of our own exports: as a new run, or in the run that it is a colleague's copy of."""

from dataclasses import replace

from sqlalchemy import select

from recorder.formats.batch import REPLAYED, Imported, Place
from recorder.formats.batch_writing import BatchWriter, gradings_of
from recorder.records import Run
from recorder.store import tables
from recorder.store.reviews import merge_reviews
from recorder.store.runs import insert_run, next_revision, read_run
from recorder.store.tables import trials
from recorder.store.tasks import read_task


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


def _merge_copy(writer: BatchWriter, run: Run) -> Imported:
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


def _basis(run: Run) -> tuple[int, bool]:
    return run.grading, REPLAYED in run.settings


def _adopt_gradings(writer: BatchWriter, after: int) -> None:
    batch = writer.batch
    for grading in batch.gradings[after:]:
        writer.put_grading(batch.run, grading)
        writer.put_tasks(batch.run, grading.number, batch.tasks[grading.number].values())


def _complete_tasks(writer: BatchWriter, run: Run) -> None:
    """The copy may know the initial state of a task that no trial here has reached."""
    table, theirs = tables.tasks, writer.batch.tasks[run.grading]
    listed = select(table.c.id).where(table.c.run_id == run.id, table.c.grading == run.grading)
    ids = writer.connection.scalars(listed.order_by(table.c.position)).all()
    ours = {task: read_task(writer.store, writer.connection, run.id, run.grading, task) for task in ids}
    opened = {task: record for task, record in ours.items() if record.initial is not None}
    writer.put_tasks(run, run.grading, (ours | theirs | opened).values())
