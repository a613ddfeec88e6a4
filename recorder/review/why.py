"""Diagnoses of stored trials. Each is set beside a passing repeat, and keeps what was found for it before."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from recorder.diagnosis.diagnose import diagnose
from recorder.diagnosis.evidence import Diagnosis, Evidence
from recorder.records.runs import RunRecord, TrialRecord, TrialSummary
from recorder.store.database import Store
from recorder.store.filtering import TrialFilter
from recorder.store.runs import get_run
from recorder.store.trials import each_trial, list_trials


def why_of(store: Store, trial: TrialRecord) -> Diagnosis:
    if trial.summary.verdict != "fail":
        return Diagnosis()
    run = get_run(store, trial.summary.run_id)
    repeats = list_trials(store, run, TrialFilter((("task", trial.summary.task), ("verdict", "pass"))))
    passing = next(each_trial(store, run, _first_pass(repeats)), None)
    return diagnose(trial, passing)


def whys_in(store: Store, run: RunRecord) -> Iterator[tuple[TrialRecord, Diagnosis]]:
    """Each failed trial of a run, one at a time."""
    for _, of_task in groupby(list_trials(store, run), lambda summary: summary.task):
        repeats = list(of_task)
        if failed := [each for each in repeats if each.verdict == "fail"]:
            passed = _first_pass(repeats)
            trials = each_trial(store, run, passed + failed)
            passing = next(trials) if passed else None
            for trial in trials:
                yield trial, diagnose(trial, passing)


def causes_in(store: Store, run: RunRecord) -> dict[str, Evidence]:
    """The cause of each failed trial, by its id."""
    return {trial.summary.id: why.cause for trial, why in whys_in(store, run) if why.cause}


def _first_pass(repeats: Sequence[TrialSummary]) -> list[TrialSummary]:
    return [each for each in repeats if each.verdict == "pass" and not each.steered][:1]
