"""What a reviewer can decide: a label on a trial or a whole group, and a ruling."""

import getpass
import os
from dataclasses import replace

from recorder.errors import BadInput
from recorder.records.labels import Label, LabelName, Ruling, last_ruling
from recorder.records.runs import Ruled, RunRecord, TrialRecord, fingerprint, new_id, now
from recorder.store.database import Store
from recorder.store.reviews import add_reviews, ruling_history


def reviewer_name(given: str | None = None) -> str:
    if name := (given or os.environ.get("TRIALSCOPE_REVIEWER") or "").strip():
        return name
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        raise BadInput("your name is not known; give --reviewer or set TRIALSCOPE_REVIEWER") from None


def check_discrepancy(trial: TrialRecord, discrepancy: str | None) -> None:
    known = [found.id for found in trial.judgement.discrepancies]
    if discrepancy is not None and discrepancy not in known:
        has = f"it has {', '.join(known)}" if known else "it has none"
        raise BadInput(f"trial {trial.summary.id} has no discrepancy {discrepancy!r}; {has}")


def give_label(store: Store, trial: TrialRecord, label: Label) -> None:
    if label.label:
        check_discrepancy(trial, label.discrepancy)
    if label.step is not None and not 0 <= label.step <= len(trial.steps):
        raise BadInput(f"trial {trial.summary.id} has no step {label.step}; it has {len(trial.steps)} steps")
    add_reviews(store, trial.summary.run_id, [label])


def give_ruling(
    store: Store, trial: TrialRecord, verdict: Ruled, note: str, reviewer: str, label: LabelName | None = None
) -> Ruling:
    """Stores a ruling on a trial. `label` is the label that stands, where reviewers differed."""
    if trial.summary.verdict == "running":
        raise BadInput(f"trial {trial.summary.id} is still running")
    if not note.strip():
        raise BadInput("a ruling needs a note that says why")
    ruling = Ruling(trial.summary.id, verdict, reviewer, note, fingerprint(trial.judgement), label=label)
    add_reviews(store, trial.summary.run_id, [ruling])
    return ruling


def undo_ruling(store: Store, run: RunRecord, trial_id: str, reviewer: str, note: str = "") -> Ruling:
    """Takes back the last ruling, and returns it. The one before it, if any, stands again."""
    undone = last_ruling(ruling_history(store, run, trial_id))
    if undone is None:
        raise BadInput(f"trial {trial_id} has no ruling to undo")
    add_reviews(
        store,
        run.id,
        [replace(undone, undoes=undone.id, reviewer=reviewer, note=note, id=new_id(), at=now())],
    )
    return undone
