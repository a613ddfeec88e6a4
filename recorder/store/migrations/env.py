"""Alembic runs this inside `schema.migrate`. It migrates the tables, and fills in what they did not keep."""

from itertools import groupby

from alembic import context
from sqlalchemy import Connection, select

from recorder.diagnosis.suspects import had_write_rejected, wrong_end_state
from recorder.records.runs import RunRecord, TaskRecord
from recorder.store.escalations import EscalationWriter
from recorder.store.reviews import read_labels, refresh_standing
from recorder.store.runs import next_revision, read_run
from recorder.store.tables import VERSION_TABLE, runs, trials
from recorder.store.trials import read_summaries, read_trial


def _backfill_format_1(connection: Connection) -> None:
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


connection = context.config.attributes["connection"]
context.configure(connection=connection, version_table=VERSION_TABLE)
found = context.get_context().get_current_revision()
context.run_migrations()
# Rows are filled in by today's code, so only once the tables are today's.
if found == "0001":
    _backfill_format_1(connection)
