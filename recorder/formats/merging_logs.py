"""Stores another tool's log: as a new run, or in the run that an earlier import of it made."""

from collections.abc import Iterator
from dataclasses import replace

from sqlalchemy import select

from recorder.formats.batch import REPLAYED, Batch, Grading, Imported
from recorder.formats.batch_writing import BatchWriter
from recorder.judging.verdicts import Judgement
from recorder.records import Run, Trial, now
from recorder.state.codec import digest
from recorder.store.runs import insert_run, next_revision, read_run
from recorder.store.tables import runs, trials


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


def _runs_sharing_trials(writer: BatchWriter) -> Iterator[Run]:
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


def _trials_in(run: Run, batch: Batch) -> Iterator[tuple[Trial, dict[int, Judgement]]]:
    for trial, _ in batch.trials():
        summary = trial.summary._replace(id=_mixed(run.id, trial.summary.id), run_id=run.id)
        yield replace(trial, summary=summary), {run.grading: trial.judgement}


def _mixed(run_id: str, other: str) -> str:
    """A trial's id from its content's, and the reverse. Two runs may hold the very same conversation."""
    return f"{int(run_id, 16) ^ int(other, 16):012x}"
