"""Applies a whole filter, with the keys that the store's columns cannot answer."""

from recorder.records.runs import RunRecord, TrialSummary
from recorder.review.causes import causes_in
from recorder.review.decisions import reviewer_name
from recorder.review.escalations import get_escalation
from recorder.store.database import Store
from recorder.store.filtering import DERIVED_KEYS, TrialFilter
from recorder.store.reviews import labelled_by
from recorder.store.trials import list_trials


def select_trials(
    store: Store,
    run: RunRecord,
    wanted: TrialFilter,
    reviewer: str | None = None,
    *,
    all_attempts: bool = False,
) -> list[TrialSummary]:
    """The trials that a filter leaves. `reviewer` is who `unreviewed:me` means."""
    stored = TrialFilter(tuple(part for part in wanted.parts if part[0] not in DERIVED_KEYS))
    found = list_trials(store, run, stored, all_attempts=all_attempts)
    if names := wanted.values("unreviewed"):
        done = [labelled_by(store, run, reviewer_name(reviewer) if name == "me" else name) for name in names]
        by_all = set.intersection(*done)
        found = [trial for trial in found if trial.verdict in ("fail", "ungraded") and trial.id not in by_all]
    if numbers := wanted.values("escalation"):
        members = {trial for number in numbers for trial in get_escalation(store, int(number)).trials}
        found = [trial for trial in found if trial.id in members]
    kinds, parties = wanted.values("why"), wanted.values("party")
    if found and (kinds or parties):
        chosen = {
            trial
            for trial, (cause, party) in causes_in(store, run).items()
            if (not kinds or cause.kind in kinds) and (not parties or party in parties)
        }
        found = [trial for trial in found if trial.id in chosen]
    return found


def selected_ids(
    store: Store, run: RunRecord, wanted: TrialFilter, reviewer: str | None = None
) -> set[str] | None:
    """The ids of the trials that a filter leaves, or None if the filter is empty."""
    return {trial.id for trial in select_trials(store, run, wanted, reviewer)} if wanted.parts else None
