"""Holds a checked run on disk until it is merged into the store, so that memory stays flat."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from tempfile import SpooledTemporaryFile
from typing import IO

from recorder.limits import MIB
from recorder.records.events import event_from_json
from recorder.records.labels import ReviewEntry
from recorder.records.recordings import Recording
from recorder.records.runs import RunRecord, TaskRecord, TrialRecord, TrialSummary
from recorder.records.verdicts import Judgement
from recorder.store.diagnoses import StoredDiagnosis
from recorder.store.escalations import StoredEscalation
from recorder.store.gradings import Grading
from recorder.store.imports import AttemptKey, Judged
from recorder.store.packing import pack, transcript_json, unpack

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
    """New labels, rulings and corrected causes."""
    notes: tuple[str, ...] = ()
    escalation_events: int = 0
    """New entries in the histories of escalations."""
    unseen: int = 0
    """Trials that the suite's checks left an `error`, since too little of them was seen."""


@dataclass(slots=True)
class Batch:
    run: RunRecord
    gradings: list[Grading] = field(default_factory=list)
    """Empty for another tool's log, whose run and trials get their ids when they are stored."""
    tasks: dict[int, dict[str, TaskRecord]] = field(default_factory=dict)
    """By grading."""
    reviews: list[ReviewEntry] = field(default_factory=list)
    diagnoses: list[StoredDiagnosis] = field(default_factory=list)
    escalations: list[StoredEscalation] | None = None
    """None for an export that is older than escalations."""
    places: dict[str, AttemptKey] = field(default_factory=dict)
    """By trial id."""
    unfinished: set[str] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)
    _spool: IO[bytes] = field(default_factory=lambda: SpooledTemporaryFile(MIB))  # noqa: SIM115

    @property
    def is_export(self) -> bool:
        return bool(self.gradings)

    def add(self, trial: TrialRecord, judgements: dict[int, Judgement]) -> None:
        summary = trial.summary
        self.places[summary.id] = AttemptKey(summary.task, summary.repeat, summary.attempt)
        if summary.verdict == "interrupted":
            self.unfinished.add(summary.id)
        judged = [[grading, judgement.to_json()] for grading, judgement in sorted(judgements.items())]
        recording = trial.recording and trial.recording.to_json()
        data = pack(
            [list(summary), transcript_json(trial.events, trial.start, trial.closing), judged, recording]
        )
        self._spool.write(len(data).to_bytes(8) + data)

    def trials(self) -> Iterator[Judged]:
        last = {place[:2]: place.attempt for place in sorted(self.places.values())}
        self._spool.seek(0)
        while size := int.from_bytes(self._spool.read(8)):
            row, parts, judged, recording = unpack(self._spool.read(size))
            summary, events = TrialSummary._make(row), [event_from_json(each) for each in parts["events"]]
            newest = summary.attempt == last[summary.task, summary.repeat]
            summary = summary._replace(run_id=self.run.id, newest=newest)
            judgements = {grading: Judgement.from_json(data) for grading, data in judged}
            task = self.tasks[self.run.grading][summary.task]
            latest = judgements[max(judgements)]
            trial = TrialRecord(summary, task, events, latest, parts["start"], parts["closing"])
            yield replace(trial, recording=recording and Recording.from_json(recording)), judgements

    def close(self) -> None:
        self._spool.close()
