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
_last: dict[str, dict[str, Cause]] = {}
"""The last answer, by its basis. The inspector asks again after each label."""


def whys_as_causes(store: Store, run: RunRecord) -> dict[str, Cause]:
    """The kind and tool of each failure's diagnosis, by trial id."""
    from importlib.metadata import version

    verdicts = [[trial.id, trial.verdict] for trial in list_trials(store, run)]
    basis = digest(dumps([version("trialscope"), run.grading, verdicts, get_diagnoses(store, run)]))
    if (whys := _last.get(basis)) is None:
        worth_storing = not run.live and sum(verdict == "fail" for _, verdict in verdicts) >= _WORTH_CACHING
        whys = _through_the_store(store, run, basis) if worth_storing else _diagnosed(store, run)
        _last.clear()
        _last[basis] = whys
    return whys


def _through_the_store(store: Store, run: RunRecord, basis: str) -> dict[str, Cause]:
    if kept := cached_whys(store, run, basis):
        return {trial: Cause(*cause) for trial, cause in kept.items()}
    whys = _diagnosed(store, run)
    with suppress(StoreFailure):  # the store may be read-only
        cache_whys(store, run, basis, {trial: list(cause) for trial, cause in whys.items()})
    return whys


def _diagnosed(store: Store, run: RunRecord) -> dict[str, Cause]:
    return {trial: Cause(why.kind, None, why.tool) for trial, why in causes_in(store, run).items()}
