"""Our own lossless export: a line for the run, and then one for each thing that belongs to it.

Those are shared values, tasks, trials, labels, rulings, reviewers' causes, stored diagnoses, and the
escalations of its suite.

A change that an older reader would get wrong needs a new `VERSION`. Every earlier one must stay readable.
"""

from collections.abc import Iterator
from dataclasses import asdict

from recorder.records.runs import RunRecord, TaskRecord, TrialRecord
from recorder.state.codec import Json, digest, dumps
from recorder.state.tables import stored_form
from recorder.store.database import Store
from recorder.store.diagnoses import diagnosis_history
from recorder.store.escalations import stored_escalations
from recorder.store.gradings import gradings_of
from recorder.store.packing import transcript_json
from recorder.store.recordings import recording_of
from recorder.store.reviews import correction_history, label_history, ruling_history
from recorder.store.tasks import get_task, task_ids
from recorder.store.transcripts import judgement_history
from recorder.store.trials import each_trial, list_trials

NAME = "jsonl"
VERSION = 3
RUN_FIELDS = (
    *("id", "name", "model", "suite", "repeats", "tasks", "status", "created", "settings", "source"),
    *("parent", "grading", "breakpoints"),
)
TRIAL_FIELDS = (
    *("id", "task", "repeat", "attempt", "verdict", "end", "silent", "source_verdict", "steered"),
    *("forbidden", "states", "steps", "discrepancies", "error", "started", "seconds"),
    *("input_tokens", "output_tokens", "cost"),
)
REPLAY_FIELDS = ("replayed", "sent", "diverged")
"""Only a trial of a replay has these."""


def write(store: Store, run: RunRecord) -> Iterator[str]:
    for record in _records(store, run):
        yield dumps(record).decode().lstrip() + "\n"


def _records(store: Store, run: RunRecord) -> Iterator[dict[str, Json]]:
    # Read in this order, so that while a run records, all that a line points at is there.
    labels, rulings = label_history(store, run), ruling_history(store, run, with_undone=True)
    corrections, diagnoses = correction_history(store, run), diagnosis_history(store, run)
    summaries = list_trials(store, run, all_attempts=True)
    gradings = gradings_of(store, run)
    about = {name: getattr(run, name) for name in RUN_FIELDS}
    about["source"] = None if run.source == NAME else run.source
    yield {"type": "run", "trialscope": VERSION, **about, "gradings": [each._asdict() for each in gradings]}
    shared = _SharedValues()
    for grading in gradings:
        for task in task_ids(store, run):
            yield from _task_records(get_task(store, run, task, grading.number), grading.number, shared)
    for trial in each_trial(store, run, summaries):
        yield _trial_record(store, run, trial)
    yield from ({"type": "label", **asdict(label)} for label in labels)
    yield from ({"type": "ruling", **asdict(ruling)} for ruling in rulings)
    yield from ({"type": "correction", **asdict(correction)} for correction in corrections)
    yield from ({"type": "diagnosis", **each._asdict()} for each in diagnoses)
    for each in stored_escalations(store, run.id, with_undone=True):
        history = [event.to_json() for event in each.history]
        about = {"suite": each.suite, "by_why": each.by_why, **each.cause._asdict()}
        yield {"type": "escalation", **about, "history": history}
    yield {"type": "end"}


class _SharedValues:
    def __init__(self) -> None:
        self.written: set[str] = set()
        self._last: dict[str, tuple[Json, str]] = {}

    def key_of(self, name: str, value: Json) -> str:
        """Tasks in a row mostly share one state, which is then serialised once."""
        if name not in self._last or self._last[name][0] is not value:
            self._last[name] = value, digest(dumps(value))
        return self._last[name][1]


def _task_records(task: TaskRecord, grading: int, shared: _SharedValues) -> Iterator[dict[str, Json]]:
    initial, own_rows = stored_form(task.initial)
    values = {"system": task.system, "tools": [asdict(tool) for tool in task.tools], "initial": initial}
    keys = {name: shared.key_of(name, value) for name, value in values.items()}
    for name, key in keys.items():
        if key not in shared.written:
            shared.written.add(key)
            yield {"type": "value", "id": key, "value": values[name]}
    own: dict[str, Json] = {"prompt": task.prompt, "instructions": task.instructions, "tags": list(task.tags)}
    own |= {"rows": own_rows} if own_rows else {}
    checks = task.checks and task.checks.to_json()
    yield {"type": "task", "id": task.id, "grading": grading, **own, **keys, "checks": checks}


def _trial_record(store: Store, run: RunRecord, trial: TrialRecord) -> dict[str, Json]:
    judged = judgement_history(store, run, trial.summary.id) if run.grading > 1 else {}
    judged[max(judged, default=run.grading)] = trial.judgement
    recording = recording_of(store, trial.summary.id)
    return {
        "type": "trial",
        **{name: getattr(trial.summary, name) for name in TRIAL_FIELDS},
        **transcript_json(trial.events, trial.start, trial.closing),
        "judgements": [{"grading": number, **each.to_json()} for number, each in judged.items()],
        **{name: getattr(trial.summary, name) for name in REPLAY_FIELDS if run.replay_of},
        **({"recording": recording.to_json()} if recording else {}),
    }
