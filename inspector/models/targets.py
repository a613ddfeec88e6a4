"""What the argument of `view` names."""

from recorder.errors import BadInput
from recorder.records.runs import RunRecord
from recorder.store.database import Store
from recorder.store.runs import find_run
from recorder.store.trials import find_trial, run_of


def find_target(store: Store, target: str) -> tuple[RunRecord, str | None]:
    """A run, or else a trial's run and its id."""
    try:
        return find_run(store, target), None
    except BadInput as no_run:
        try:
            trial = find_trial(store, target)
        except BadInput as no_trial:
            like_a_trial = target.count("/") > 1 or set(target.lower()) <= set("0123456789abcdef")
            raise no_trial if like_a_trial else no_run from None
    return run_of(store, trial), trial
