"""Works out what a store of an earlier format did not keep, once its tables have been migrated."""

from itertools import groupby

from sqlalchemy import Connection, select

from recorder.diagnosis.suspects import had_write_rejected, wrong_end_state
from recorder.records.runs import RunRecord, TaskRecord
from recorder.store.escalations import EscalationWriter
from recorder.store.reviews import read_labels, refresh_standing
from recorder.store.runs import next_revision, read_run
from recorder.store.tables import runs, trials
from recorder.store.trials import read_summaries, read_trial


def backfill_format_1(connection: Connection) -> None:
    escalations = EscalationWriter(connection)
    for run_id in connection.scalars(select(runs.c.id).order_by(runs.c.added)).all():
        labels = read_labels(connection, run_id)
        escalations.adopt(run_id, labels)
        # What counts as a dispute has changed.
        refresh_standing(connection, next_revision(connection, run_id), {label.trial for label in labels})
        _find_suspect_signs(connection, read_run(connection, run_id))


def _find_suspect_signs(connection: Connection, run: RunRecord) -> None:
    """A sign counts only if every trial shows it, so a task is read up to the first that does not."""
    scored = read_summaries(
        connection, run, trials.c.newest, ~trials.c.steered, trials.c.verdict.in_(("pass", "fail"))
    )
    for task, own in groupby(sorted(scored, key=lambda each: each.task), lambda each: each.task):
        repeats, states = list(own), set()
        passes = [each for each in repeats if (each.ruling or each.verdict) == "pass"]
        for summary in passes or repeats:
            trial = read_trial(connection, summary, TaskRecord(task), run.grading)
            rejected, state = had_write_rejected(trial), wrong_end_state(trial)
            signs = {"write_rejected": rejected, "end_state": state}
            connection.execute(trials.update().where(trials.c.id == summary.id), signs)
            states.add(state)
            if (not rejected) if passes else (None in states or len(states) > 1):
                break
