"""Diagnoses of stored trials. Each is set beside a passing repeat, and keeps what was found for it before."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby

from recorder.diagnosis.diagnose import diagnose
from recorder.diagnosis.evidence import Diagnosis, Evidence
from recorder.errors import StoreFailure
from recorder.judging.causes import Cause
from recorder.records.runs import RunRecord, TrialRecord, TrialSummary
from recorder.state.codec import Json, digest, dumps
from recorder.store.database import Store
from recorder.store.diagnoses import cache_whys, cached_whys, get_diagnoses, put_diagnosis
from recorder.store.filtering import TrialFilter
from recorder.store.runs import get_run
from recorder.store.trials import each_trial, list_trials

_TRIED, _OPINION = "replay", "model"
_FAILURES_WORTH_CACHING = 200
_last: dict[str, dict[str, Cause]] = {}
"""The last answer is kept by its basis, since the inspector asks again after each label."""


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


def whys_as_causes(store: Store, run: RunRecord) -> dict[str, Cause]:
    """The kind and tool of each failure's diagnosis, by trial id. The store keeps those of a large run."""
    from importlib.metadata import version

    verdicts = [[trial.id, trial.verdict] for trial in list_trials(store, run)]
    basis = digest(dumps([version("trialscope"), run.grading, verdicts, get_diagnoses(store, run)]))
    if (whys := _last.get(basis)) is None:
        worth_storing = (
            not run.live and sum(verdict == "fail" for _, verdict in verdicts) >= _FAILURES_WORTH_CACHING
        )
        whys = _through_the_store(store, run, basis) if worth_storing else _causes_in(store, run)
        _last.clear()
        _last[basis] = whys
    return whys


def _through_the_store(store: Store, run: RunRecord, basis: str) -> dict[str, Cause]:
    if kept := cached_whys(store, run, basis):
        return {trial: Cause(*cause) for trial, cause in kept.items()}
    whys = _causes_in(store, run)
    with suppress(StoreFailure):  # The store may be read-only.
        cache_whys(store, run, basis, {trial: list(cause) for trial, cause in whys.items()})
    return whys


def _causes_in(store: Store, run: RunRecord) -> dict[str, Cause]:
    causes = ((trial.summary.id, why.cause) for trial, why in whys_in(store, run))
    return {trial: Cause(cause.kind, None, cause.tool) for trial, cause in causes if cause}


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
