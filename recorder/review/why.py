"""Diagnoses of stored trials. Each is set beside a passing repeat, and keeps what was found for it before."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from recorder.diagnosis.diagnose import diagnose
from recorder.diagnosis.evidence import Diagnosis, Evidence
from recorder.records.runs import RunRecord, TrialRecord, TrialSummary
from recorder.state.codec import Json
from recorder.store.database import Store
from recorder.store.diagnoses import get_diagnoses, put_diagnosis
from recorder.store.filtering import TrialFilter
from recorder.store.runs import get_run
from recorder.store.trials import each_trial, list_trials

_TRIED, _OPINION = "replay", "model"


def why_of(store: Store, trial: TrialRecord) -> Diagnosis:
    if trial.summary.verdict != "fail":
        return Diagnosis()
    run = get_run(store, trial.summary.run_id)
    repeats = list_trials(store, run, TrialFilter((("task", trial.summary.task), ("verdict", "pass"))))
    passing = next(each_trial(store, run, _first_pass(repeats)), None)
    return _diagnosed(trial, passing, get_diagnoses(store, run, trial.summary.id))


def whys_in(store: Store, run: RunRecord) -> Iterator[tuple[TrialRecord, Diagnosis]]:
    """Each failed trial of a run, one at a time."""
    stored = get_diagnoses(store, run)
    for _, of_task in groupby(list_trials(store, run), lambda summary: summary.task):
        repeats = list(of_task)
        if failed := [each for each in repeats if each.verdict == "fail"]:
            passed = _first_pass(repeats)
            trials = each_trial(store, run, passed + failed)
            passing = next(trials) if passed else None
            for trial in trials:
                yield trial, _diagnosed(trial, passing, stored)


def causes_in(store: Store, run: RunRecord) -> dict[str, Evidence]:
    """The cause of each failed trial, by its id."""
    return {trial.summary.id: why.cause for trial, why in whys_in(store, run) if why.cause}


def keep_tried(store: Store, run: RunRecord, trial: str, evidence: Sequence[Evidence]) -> None:
    put_diagnosis(store, run, trial, _TRIED, {"evidence": [each.to_json() for each in evidence]})


def keep_opinion(store: Store, run: RunRecord, trial: str, opinion: Evidence, model: str) -> None:
    put_diagnosis(store, run, trial, _OPINION, {"evidence": [opinion.to_json()], "model": model})


def _first_pass(repeats: Sequence[TrialSummary]) -> list[TrialSummary]:
    return [each for each in repeats if each.verdict == "pass" and not each.steered][:1]


def _diagnosed(trial: TrialRecord, passing: TrialRecord | None, stored: dict[str, Json]) -> Diagnosis:
    tried, opinion = map(stored.get(trial.summary.id, {}).get, (_TRIED, _OPINION))
    diagnosis = diagnose(trial, passing, _evidence_in(tried))
    for given in _evidence_in(opinion)[:1]:
        diagnosis = replace(diagnosis, opinion=given, opinion_by=str(opinion.get("model")))
    return diagnosis


def _evidence_in(stored: Json) -> list[Evidence]:
    """It may have come from someone's export, so its shape is checked."""
    if stored is None:
        return []
    from pydantic import TypeAdapter, ValidationError  # slow to import, and most trials have nothing stored

    try:
        return TypeAdapter(list[Evidence]).validate_python(stored.get("evidence"))
    except ValidationError:
        return [Evidence("unexplained", "agent", 0, None, "a stored finding could not be read", thin=True)]
