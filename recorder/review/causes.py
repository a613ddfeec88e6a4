"""The cause of every failure in a run, by which the queue groups and an escalation by why collects.

Diagnosing reads each failed trial whole. So the answers are kept for each task, and only a task whose
trials have changed is diagnosed again. The store keeps those of a finished run for other processes.
"""

from collections import defaultdict
from contextlib import suppress
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from recorder.errors import StoreFailure
from recorder.judging.symptoms import Signature
from recorder.records.labels import Party, in_force
from recorder.records.runs import RunRecord
from recorder.review.why import whys_in
from recorder.state.codec import Json, digest, dumps
from recorder.store.database import Store
from recorder.store.diagnoses import cache_whys, cached_whys, get_diagnoses
from recorder.store.reviews import correction_history
from recorder.store.trials import list_trials

_FAILURES_WORTH_STORING = 50
_known: dict[tuple[str, str], dict[str, Json]] = {}
"""For each store and run: the digest of a task's trials, and the cause of each of them that failed."""


class FailureCause(NamedTuple):
    cause: Signature
    """The kind and the tool. It has no pattern."""
    party: Party


def causes_in(store: Store, run: RunRecord) -> dict[str, FailureCause]:
    """The cause of each failed trial, by its id. A reviewer's own stands in place of ours."""
    digests = _task_digests(store, run)
    known = _known.get((store.location, run.id)) or cached_whys(store, run, _analysis_version()) or {}
    found = {key: known.get(key, {}) for key in digests.values()}
    if stale := {task for task, key in digests.items() if key not in known}:
        for trial, why in whys_in(store, run, stale):
            if why.cause:
                found[digests[trial.summary.task]][trial.summary.id] = [
                    why.cause.kind,
                    why.cause.tool,
                    why.cause.party,
                ]
        if not run.live and sum(map(len, found.values())) >= _FAILURES_WORTH_STORING:
            with suppress(StoreFailure):  # The store may be read-only.
                cache_whys(store, run, _analysis_version(), found)
    _known[store.location, run.id] = found
    return {
        trial: FailureCause(Signature(kind, None, tool), party)
        for of_task in found.values()
        for trial, (kind, tool, party) in of_task.items()
    }


def _task_digests(store: Store, run: RunRecord) -> dict[str, str]:
    """For each task that has a failure, a digest of all that its diagnoses depend on."""
    stored = get_diagnoses(store, run)
    corrected = {each.trial: each.id for each in in_force(correction_history(store, run))}
    repeats, failing = defaultdict(list), set()
    for trial in list_trials(store, run):
        judged = [trial.id, trial.verdict, trial.discrepancies]
        repeats[trial.task].append([*judged, stored.get(trial.id), corrected.get(trial.id)])
        if trial.verdict == "fail":
            failing.add(trial.task)
    return {task: digest(dumps([run.grading, repeats[task]])) for task in failing}


@cache
def _analysis_version() -> str:
    """A digest of the code that diagnoses, so that no answer outlives the analysis that gave it."""
    sources = sorted(Path(str(files("recorder.diagnosis"))).rglob("*.py"))
    return digest(b"".join(source.read_bytes() for source in sources))
