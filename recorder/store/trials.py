"""Reading trials: their summary rows, or one of them whole."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, select

from providers.protocol import ToolCall
from recorder.errors import BadInput
from recorder.messages.entries import arguments_of
from recorder.records.events import Called, Noted, Said, event_from_json
from recorder.records.runs import RunRecord, TaskRecord, TrialRecord, TrialSummary, summarised
from recorder.records.verdicts import Judgement
from recorder.store.database import Store
from recorder.store.filtering import EVERY_TRIAL, TrialFilter, narrowing
from recorder.store.packing import storable
from recorder.store.runs import read_run
from recorder.store.tables import runs, trials
from recorder.store.tasks import read_task, task_ids
from recorder.store.transcripts import read_judgement, read_transcript

SUMMARY = [trials.c[name] for name in TrialSummary._fields]
_SHORTEST_PREFIX = 4


def summary_of(row: Row[Any] | Sequence[Any], run: RunRecord) -> TrialSummary:
    summary = TrialSummary._make(row)
    return (
        summary._replace(verdict="interrupted") if summary.verdict == "running" and not run.live else summary
    )


def read_summaries(
    connection: Connection, run: RunRecord, *conditions: ColumnElement[bool]
) -> list[TrialSummary]:
    query = select(*SUMMARY).where(trials.c.run_id == run.id, *conditions)
    return [summary_of(row, run) for row in connection.execute(query)]


def list_trials(
    store: Store,
    run: RunRecord,
    wanted: TrialFilter = EVERY_TRIAL,
    *,
    all_attempts: bool = False,
) -> list[TrialSummary]:
    """The trials that a filter leaves, in the order of the tasks and then by repeat."""
    places = {task: place for place, task in enumerate(task_ids(store, run))}
    conditions, ids = narrowing(store, run, wanted)
    with store.reading() as connection:
        found = read_summaries(connection, run, *conditions, *([] if all_attempts else [trials.c.newest]))
    found = [trial for trial in found if ids is None or trial.id in ids]
    return sorted(found, key=lambda trial: (places.get(trial.task, 0), trial.repeat, trial.attempt))


def find_trial(store: Store, reference: str) -> str:
    """The id meant by an id, the start of one, or `RUN/TASK/REPEAT`. Names may hold slashes themselves."""
    place, _, repeat = reference.rpartition("/")
    found: Sequence[str] = []
    with store.reading() as connection:
        if place and repeat.isascii() and repeat.isdigit() and len(repeat) < 10:
            splits = [(place[:at], place[at + 1 :]) for at, letter in enumerate(place) if letter == "/"]
            for name, task in splits:
                run_id = select(runs.c.id).where(runs.c.name == name).scalar_subquery()
                here = (trials.c.run_id == run_id, trials.c.task == task, trials.c.repeat == int(repeat))
                found = found or connection.scalars(select(trials.c.id).where(*here, trials.c.newest)).all()
        elif len(reference) >= _SHORTEST_PREFIX and reference.isalnum():
            start = storable(reference.lower())
            query = select(trials.c.id).where(trials.c.id >= start, trials.c.id <= start + "z").limit(2)
            found = connection.scalars(query).all()
    if len(found) != 1:
        count = "several trials that start with" if found else "no trial"
        raise BadInput(
            f"holds {count} {reference!r}; give an id from `trials`, or RUN/TASK/REPEAT", store.name
        )
    return found[0]


def run_of(store: Store, trial_id: str) -> RunRecord:
    with store.reading() as connection:
        return read_run(connection, _row_of(store, connection, trial_id).run_id)


def load_trial(store: Store, trial_id: str, grading: int | None = None) -> TrialRecord:
    """A whole trial under the run's latest grading, unless an earlier one is asked for."""
    with store.reading() as connection:
        row = _row_of(store, connection, trial_id)
        run = read_run(connection, row.run_id)
        task = read_task(store, connection, run.id, grading or run.grading, row.task)
        trial = read_trial(connection, summary_of(row, run), task, grading or run.grading)
    if grading is None or grading == run.grading:
        return trial
    if grading > run.grading:
        raise BadInput(f"the run {run.name!r} has no grading {grading}; its latest is {run.grading}")
    return replace(trial, summary=summarised(trial.summary, trial.events, trial.judgement))


def each_trial(store: Store, run: RunRecord, summaries: Sequence[TrialSummary]) -> Iterator[TrialRecord]:
    """Loads whole trials one at a time, so that memory stays flat."""
    task: TaskRecord | None = None
    for summary in summaries:
        with store.reading() as connection:
            if task is None or task.id != summary.task:
                task = read_task(store, connection, run.id, run.grading, summary.task)
            trial = read_trial(connection, summary, task, run.grading)
        yield trial


def read_trial(connection: Connection, summary: TrialSummary, task: TaskRecord, grading: int) -> TrialRecord:
    parts = read_transcript(connection, summary.id)
    events = [event_from_json(event) for part in parts for event in part["events"]]
    start, closing = ([change for part in parts for change in part[name]] for name in ("start", "closing"))
    judgement = read_judgement(connection, summary.id, grading)
    trial = TrialRecord(summary, task, events, judgement or Judgement(summary.verdict), start, closing)
    if judgement is None:
        trial = with_calls_in_flight(trial) if summary.verdict == "interrupted" else trial
        return replace(trial, summary=summary._replace(steps=len(trial.steps)))
    return trial


def with_calls_in_flight(trial: TrialRecord) -> TrialRecord:
    """An agent's own call is stored with its result. This adds those that a killed run was waiting for."""
    if trial.task.tools and not (trial.task.checks and trial.task.checks.watched):
        return trial  # we send these calls ourselves, and store each before it is sent
    waiting: list[ToolCall] = []
    for event in trial.events:
        if isinstance(event, Said):
            waiting = [*waiting, *event.calls] if event.relayed else []
        elif isinstance(event, Called) and (asked := [c for c in waiting if c.name == event.tool]):
            waiting.remove(asked[0])
    events = list(trial.events)
    for step, call in enumerate(waiting, len(trial.steps) + 1):
        cause = f"the model had asked for {call.name}, which the agent may have run"
        events += [Called(step, call.name, arguments_of(call), call.id), Noted("gap", cause, step)]
    return replace(trial, events=events)


def _row_of(store: Store, connection: Connection, trial_id: str) -> Row[Any]:
    row = connection.execute(select(*SUMMARY).where(trials.c.id == trial_id)).first()
    if row is None:
        raise BadInput(f"holds no trial {trial_id!r}", store.name)
    return row
