"""The cause of every failure in a run, kept in the store where it takes long to work out."""

from contextlib import suppress

from recorder.errors import StoreFailure
from recorder.judging.causes import Cause
from recorder.records.runs import RunRecord
from recorder.review.why import causes_in
from recorder.state.codec import digest, dumps
from recorder.store.database import Store
from recorder.store.diagnoses import cache_whys, cached_whys, get_diagnoses
from recorder.store.trials import list_trials

_WORTH_CACHING = 200


def whys_as_causes(store: Store, run: RunRecord) -> dict[str, Cause]:
    """The kind and tool of each failure's diagnosis, by trial id."""
    verdicts = [[trial.id, trial.verdict] for trial in list_trials(store, run)]
    if run.live or sum(verdict == "fail" for _, verdict in verdicts) < _WORTH_CACHING:
        return _diagnosed(store, run)
    from importlib.metadata import version

    basis = digest(dumps([version("trialscope"), run.grading, verdicts, get_diagnoses(store, run)]))
    if kept := cached_whys(store, run, basis):
        return {trial: Cause(*cause) for trial, cause in kept.items()}
    whys = _diagnosed(store, run)
    with suppress(StoreFailure):  # the store may be read-only
        cache_whys(store, run, basis, {trial: list(cause) for trial, cause in whys.items()})
    return whys


def _diagnosed(store: Store, run: RunRecord) -> dict[str, Cause]:
    return {trial: Cause(why.kind, None, why.tool) for trial, why in causes_in(store, run).items()}
