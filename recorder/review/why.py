"""Diagnoses of stored trials. Each is set beside a passing repeat, and keeps what was found for it before."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from recorder.diagnosis.diagnose import diagnose
from recorder.diagnosis.evidence import Diagnosis, Evidence
from recorder.diagnosis.trial_index import TrialIndex
from recorder.records.labels import Correction, in_force
from recorder.records.runs import RunRecord, TrialRecord, TrialSummary
from recorder.state.codec import Json
from recorder.store.database import Store
from recorder.store.diagnoses import get_diagnoses, put_diagnosis
from recorder.store.filtering import TrialFilter
from recorder.store.reviews import correction_history
from recorder.store.runs import get_run
from recorder.store.trials import each_trial, list_trials

_TRIED, _OPINION = "replay", "model"


def why_of(store: Store, trial: TrialRecord) -> Diagnosis:
    if trial.summary.verdict != "fail":
        return Diagnosis()
    run = get_run(store, trial.summary.run_id)
    repeats = list_trials(store, run, TrialFilter((("task", trial.summary.task), ("verdict", "pass"))))
    passing = next(each_trial(store, run, _first_pass(repeats)), None)
    stored, corrections = (
        get_diagnoses(store, run, trial.summary.id),
        correction_history(store, run, trial.summary.id),
    )
    return _diagnosed(trial, passing, stored, in_force(corrections))


def whys_in(
    store: Store, run: RunRecord, tasks: Container[str] | None = None
) -> Iterator[tuple[TrialRecord, Diagnosis]]:
    """Each failed trial of a run, or of some of its tasks, one at a time."""
    stored, corrections = get_diagnoses(store, run), in_force(correction_history(store, run))
    chosen = (summary for summary in list_trials(store, run) if tasks is None or summary.task in tasks)
    for _, of_task in groupby(chosen, lambda summary: summary.task):
        repeats = list(of_task)
        if failed := [each for each in repeats if each.verdict == "fail"]:
            passed = _first_pass(repeats)
            trials = each_trial(store, run, passed + failed)
            passing = next(trials) if passed else None
            for trial in trials:
                yield trial, _diagnosed(trial, passing, stored, corrections)


def keep_tried(store: Store, run: RunRecord, trial: str, evidence: Sequence[Evidence]) -> None:
    put_diagnosis(store, run, trial, _TRIED, {"evidence": [each.to_json() for each in evidence]})


def keep_opinion(store: Store, run: RunRecord, trial: str, opinion: Evidence, model: str) -> None:
    put_diagnosis(store, run, trial, _OPINION, {"evidence": [opinion.to_json()], "model": model})


def _first_pass(repeats: Sequence[TrialSummary]) -> list[TrialSummary]:
    return [each for each in repeats if each.verdict == "pass" and not each.steered][:1]


def _diagnosed(
    trial: TrialRecord,
    passing: TrialRecord | None,
    stored: dict[str, Json],
    corrections: Sequence[Correction],
) -> Diagnosis:
    tried, opinion = map(stored.get(trial.summary.id, {}).get, (_TRIED, _OPINION))
    diagnosis = diagnose(trial, passing, _evidence_in(tried))
    for given in _evidence_in(opinion)[:1]:
        diagnosis = replace(diagnosis, opinion=given, opinion_by=str(opinion.get("model")))
    own = [each for each in corrections if each.trial == trial.summary.id]
    return diagnosis.corrected(_as_evidence(trial, own[-1])) if own and diagnosis.cause else diagnosis


def _as_evidence(trial: TrialRecord, given: Correction) -> Evidence:
    """A person's reading counts as thin. An edited export may name a place that the trial lacks."""
    exists = TrialIndex(trial).place_of(given.step, given.message)
    step, message = (given.step, given.message) if exists else (0, None)
    text = given.note or f"{given.reviewer} puts the mistake here"
    return Evidence(
        given.kind, given.party, step, message, text, given.tool, thin=True, reviewer=given.reviewer
    )


def _evidence_in(stored: Json) -> list[Evidence]:
    """It may have come from someone's export, so its shape is checked."""
    if stored is None:
        return []
    from pydantic import TypeAdapter, ValidationError  # slow to import, and most trials have nothing stored

    try:
        return TypeAdapter(list[Evidence]).validate_python(stored.get("evidence"))
    except ValidationError:
        return [Evidence("unexplained", "agent", 0, None, "a stored finding could not be read", thin=True)]
