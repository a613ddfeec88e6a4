"""Reads our own export. Anyone may have edited one, so all that later code relies on is checked here."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import fields, replace
from typing import TypeVar

from providers.protocol import ToolSpec
from recorder.errors import TrialFault
from recorder.formats.exporters.jsonl import NAME, REPLAY_FIELDS, RUN_FIELDS, TRIAL_FIELDS, VERSION
from recorder.formats.importers.protocol import Format, LoggedTrial
from recorder.formats.ingest.collect import check_place
from recorder.formats.ingest.staging import Batch
from recorder.formats.reading.source import Source
from recorder.inputs.fields import Malformed, conforming, get, items, moment, need
from recorder.judging.judge import Judge
from recorder.judging.symptoms import Signature
from recorder.limits import TASK_ID_CHARACTERS
from recorder.records.checks import Checks
from recorder.records.escalations import EscalationEvent
from recorder.records.events import Called, ChangedOutside, Event, Noted, Returned, Said, event_from_json
from recorder.records.labels import Correction, Label, Ruling
from recorder.records.recordings import Divergence, Recording
from recorder.records.runs import RunRecord, TaskRecord, TrialRecord, TrialSummary
from recorder.records.verdicts import RANKS, Judgement
from recorder.state.codec import Json
from recorder.state.history import History
from recorder.state.paths import parse_path
from recorder.state.tables import from_stored_form
from recorder.store.diagnoses import StoredDiagnosis
from recorder.store.escalations import REPORTED, StoredEscalation
from recorder.store.gradings import Grading
from recorder.store.imports import AttemptKey
from recorder.store.packing import storable
from recorder.store.runs import check_name

Entry = TypeVar("Entry", Label, Ruling, Correction)
_ID = re.compile("[0-9a-f]{12}")
_DEEPEST = 240
"""An earlier release recorded states as deep as it could serialise."""
_LARGEST_COUNT = 2**31 - 1
_ADDED_LATER: dict[type, dict[str, Json]] = {
    Label: {"detail": None, "undoes": None},
    Ruling: {"label": None, "undoes": None},
    EscalationEvent: {"undoes": None, "tasks": []},
}
"""The fields that an export of an earlier format lacks."""


def read_batches(source: Source) -> Iterator[Batch]:
    """Exports that were joined into one file give a batch each. It is whole once the next is asked for."""
    reader, whole = None, True
    for record in source.records(deepest=_DEEPEST):
        kind = need(record, "type", str)
        if kind == "run":
            reader = _ExportReader(record)
            yield reader.batch
        elif reader is None:
            raise Malformed("an export starts with its run")
        elif kind != "end":
            reader.add(kind, record)
        if kind == "run" and not whole:
            source.warn("an export in it is cut off; all before the cut was read")
        whole = kind == "end"
    if not whole and not source.warnings:
        source.warn("is cut off; all before the cut was read")


class _ExportReader:
    def __init__(self, record: Json) -> None:
        if (version := need(record, "trialscope", int)) > VERSION:
            cause = f"was written by a newer trialscope (format {version}; this one reads up to {VERSION})"
            raise Malformed(f"{cause}; upgrade to read it")
        run = conforming(RunRecord(**{name: record[name] for name in RUN_FIELDS}))
        gradings = [conforming(Grading(**each)) for each in need(record, "gradings", list)]
        numbers = [each.number for each in gradings]
        if numbers[-1:] != [run.grading] or numbers != [*range(1, len(numbers) + 1)]:
            raise Malformed("the gradings must be numbered from 1 up to the run's own")
        check_name(run.name)
        check_place(_checked_id(run.id), run.repeats)
        _check_counts(run.tasks)
        status = "interrupted" if run.live else run.status
        source = storable(run.source or NAME)
        run = replace(run, status=status, source=source, created=moment(run.created))
        run = replace(run, parent=run.parent and _checked_id(run.parent))
        gradings = [each._replace(at=moment(each.at)) for each in gradings]
        self.batch = Batch(run, gradings, {each.number: {} for each in gradings})
        self.batch.escalations = [] if version > 1 else None
        self._values: dict[str, Json] = {}
        self._taken: set[AttemptKey] = set()

    def add(self, kind: str, record: Json) -> None:
        if kind == "value":
            self._values[record["id"]] = record["value"]
        elif kind == "task":
            self._add_task(record)
        elif kind == "trial":
            self._add_trial(record)
        elif kind == "label":
            self.batch.reviews.append(label := self._entry(Label, record))
            _check_counts(label.step or 0)
        elif kind == "ruling":
            self.batch.reviews.append(self._entry(Ruling, record))
        elif kind == "correction":
            self.batch.reviews.append(correction := self._entry(Correction, record))
            if (correction.step is None) == (correction.message is None):
                raise Malformed("a reviewer's cause must point to one step or one message")
            _check_counts(correction.step or 0, correction.message or 0)
        elif kind == "diagnosis":
            self._add_diagnosis(record)
        elif kind == "escalation" and self.batch.escalations is not None:
            self.batch.escalations.append(_escalation(record))
        else:
            raise Malformed(f"{kind!r} is not a type of line in an export")

    def _add_task(self, record: Json) -> None:
        system, tools, initial = (self._values[record[name]] for name in ("system", "tools", "initial"))
        initial = from_stored_form(initial, record.get("rows", []))
        checks = None if record["checks"] is None else Checks.from_json(record["checks"])
        specs = [ToolSpec(**tool) for tool in tools]
        name = storable(need(record, "id", str))
        task = TaskRecord(name, record["prompt"], system, specs, initial, checks, record["instructions"])
        task = replace(task, tags=items(record, "tags"))
        check_place(conforming(task).id[:TASK_ID_CHARACTERS], 1)  # an earlier release took longer ones
        if checks:
            for move in (move for outcome in checks.outcomes for move in outcome.reference or ()):
                if not all(isinstance(move.get(part) or "", str) for part in ("tool", "say")):
                    raise Malformed("a reference holds an entry that is neither a call nor a reply")
            with suppress(TrialFault):  # a check that cannot be run is reported wherever it is used
                Judge(checks, initial).judge(History(initial), [Said("assistant", " ")], "done")
        self.batch.tasks[need(record, "grading", int)][task.id] = task

    def _add_trial(self, record: Json) -> None:
        batch = self.batch
        listed = {name: record[name] for name in TRIAL_FIELDS} | {
            name: record.get(name) for name in REPLAY_FIELDS
        }
        summary = conforming(TrialSummary(run_id="", **listed))
        if summary.diverged is not None and len(conforming(Divergence(**summary.diverged)).offsets) != 2:
            raise Malformed("a divergence has two offsets")
        events = [_event(each) for each in need(record, "events", list)]
        judgements = {}
        for each in need(record, "judgements", list):
            judgement = conforming(Judgement.from_json({k: v for k, v in each.items() if k != "grading"}))
            if (grading := need(each, "grading", int)) not in batch.tasks:
                raise Malformed(f"the run has no grading {grading}")
            judgements[grading] = (
                replace(judgement, verdict="interrupted") if judgement.verdict == "running" else judgement
            )
        latest, task = judgements[max(judgements)], batch.tasks[batch.run.grading][summary.task]
        summary = summary._replace(
            verdict=latest.verdict, started=summary.started and moment(summary.started)
        )
        trial = TrialRecord(
            summary, task, events, latest, need(record, "start", list), need(record, "closing", list)
        )
        trial = replace(trial, recording=_recording(get(record, "recording", dict)))
        place = AttemptKey(summary.task, summary.repeat, summary.attempt)
        if _checked_id(summary.id) in batch.places or place in self._taken:
            raise Malformed(f"the trial {summary.task}/{summary.repeat} is given twice")
        if not (1 <= summary.repeat <= batch.run.repeats and summary.attempt):
            raise Malformed(f"the run has no repeat {summary.repeat}, attempt {summary.attempt}")
        _check_counts(
            summary.attempt, summary.steps, summary.discrepancies, summary.replayed or 0, summary.sent or 0
        )
        _check_steps(trial, list(judgements.values()))
        self._taken.add(place)
        batch.add(trial, judgements)

    def _add_diagnosis(self, record: Json) -> None:
        trial, grading = self._known_trial(need(record, "trial", str)), need(record, "grading", int)
        if grading not in self.batch.tasks:
            raise Malformed(f"the run has no grading {grading}")
        source = need(record, "source", str)
        check_place(source, 1)
        self.batch.diagnoses.append(StoredDiagnosis(trial, grading, source, record["data"]))

    def _entry(self, kind: type[Entry], record: Json) -> Entry:
        record = {**_ADDED_LATER.get(kind, {}), **record}
        entry = conforming(kind(**{item.name: record[item.name] for item in fields(kind)}))
        self._known_trial(entry.trial)
        if isinstance(entry, Ruling):
            _checked_id(entry.fingerprint)
        _checked_id(entry.id if entry.undoes is None else entry.undoes)
        return replace(entry, at=moment(entry.at), id=_checked_id(entry.id))

    def _known_trial(self, trial: str) -> str:
        if trial not in self.batch.places:
            raise Malformed(f"there is no trial {trial!r} before this line")
        return trial


def _event(record: Json) -> Event:
    written = need(record, "type", str)
    try:
        return conforming(event_from_json(record))
    except KeyError:
        raise Malformed(f"{written[:40]!r} is not a type of event") from None


def _recording(written: Json) -> Recording | None:
    if written is None:
        return None
    from recorder.replay.checking import check_recording  # It loads an HTTP client.

    check_recording(recording := conforming(Recording.from_json(written)))
    return recording


def _escalation(record: Json) -> StoredEscalation:
    """Its history may name trials of other runs, which this export does not hold."""
    cause = conforming(Signature(*(record[name] for name in Signature._fields)))
    by_why = need({"by_why": False, **record}, "by_why", bool)
    if not by_why and cause.kind not in (*RANKS, REPORTED):
        raise Malformed(f"{cause.kind[:40]!r} is not a kind of failure")
    history = []
    for each in need(record, "history", list):
        each = {**_ADDED_LATER[EscalationEvent], **each}
        event = conforming(
            EscalationEvent(**{item.name: each[item.name] for item in fields(EscalationEvent)})
        )
        trials = [_checked_id(trial) for trial in event.trials]
        history.append(replace(event, trials=trials, at=moment(event.at), id=_checked_id(event.id)))
    if not history:
        raise Malformed("an escalation has no history")
    return StoredEscalation(0, storable(need(record, "suite", str)), cause, history, by_why)


def _checked_id(written: str) -> str:
    if not _ID.fullmatch(written):
        raise Malformed(f"{written[:40]!r} is not an id")
    return written


def _check_counts(*counts: int) -> None:
    if max(counts) > _LARGEST_COUNT:
        raise Malformed(f"{max(counts)} is too large a count")


def _check_steps(trial: TrialRecord, judgements: list[Judgement]) -> None:
    step, answered = 0, True
    for event in trial.events:
        if isinstance(event, Called):
            step, answered = step + 1, False
        if isinstance(event, Called | Returned) and (event.step != step or answered):
            raise Malformed(f"step {event.step} is out of order")
        if isinstance(event, Noted) and (event.step or 0) > step:
            raise Malformed(f"a note is about step {event.step}, which has not been taken")
        if isinstance(event, ChangedOutside) and event.after_step > step:
            raise Malformed(f"a change comes after step {event.after_step}, which has not been taken")
        answered = answered or isinstance(event, Returned)
    for found in (found for judgement in judgements for found in judgement.discrepancies):
        parse_path(found.path or "")
        if (found.step or 0) > max(step, 1):
            raise Malformed(f"a discrepancy blames step {found.step}, and the trial has {step}")
    if trial.history:
        trial.history.at(trial.history.steps)


def _logged_trials(source: Source) -> Iterator[LoggedTrial]:
    """For a replay: each newest attempt that finished."""
    for batch in list(read_batches(source)):
        source.place = None
        for trial, _ in batch.trials():
            s = trial.summary
            if s.end and s.newest:
                verdict = s.verdict if s.verdict in ("pass", "fail", "error") else None
                yield LoggedTrial(
                    s.task,
                    _carried_out(list(trial.events)),
                    s.repeat,
                    s.end,
                    verdict,
                    s.error or "",
                    model=batch.run.model,
                    system=trial.task.system,
                    started=s.started,
                    seconds=s.seconds,
                    had_faults=batch.run.source == NAME,
                )
        batch.close()


def _carried_out(events: list[Event]) -> list[Event]:
    """A call that was refused at a breakpoint loses its result, so that it is not replayed."""
    steered = (event for event in events if isinstance(event, Noted) and event.kind == "steered")
    refused = {note.step for note in steered if note.text.endswith("refused this call at a breakpoint")}
    return [event for event in events if not (isinstance(event, Returned) and event.step in refused)]


FORMAT = Format(NAME, lambda source: "trialscope" in source.first, _logged_trials)
