"""What a reviewer can decide: a label, a ruling, or the cause of a failure."""

import getpass
import os

from recorder.diagnosis.evidence import KIND_IN_WORDS
from recorder.diagnosis.trial_index import TrialIndex
from recorder.errors import BadInput
from recorder.records.labels import (
    Correction,
    Label,
    LabelName,
    Party,
    ReviewEntry,
    Ruling,
    in_force,
    last_ruling,
    undoing,
)
from recorder.records.runs import Ruled, RunRecord, TrialRecord, fingerprint
from recorder.review.why import why_of
from recorder.store.database import Store
from recorder.store.reviews import add_reviews, correction_history, ruling_history

_USUAL_PARTY: dict[str, Party] = {
    "misled": "user",
    "withheld": "user",
    "user_left": "user",
    "outside": "environment",
}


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
    _check_step(trial, label.step)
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


def undo_ruling(store: Store, run: RunRecord, trial_id: str, reviewer: str, note: str = "") -> ReviewEntry:
    """Takes back the last ruling, and returns the entry that did so. The one before it stands again."""
    undone = last_ruling(ruling_history(store, run, trial_id))
    if undone is None:
        raise BadInput(f"trial {trial_id} has no ruling to undo")
    add_reviews(store, run.id, [entry := undoing(undone, reviewer, note)])
    return entry


def set_cause(
    store: Store,
    trial: TrialRecord,
    kind: str,
    reviewer: str,
    party: Party | None = None,
    step: int | None = None,
    message: int | None = None,
    note: str | None = None,
) -> Correction:
    """Stores a reviewer's own cause. With no step and no message, it keeps the place of the present cause."""
    name, why = trial.summary.id, why_of(store, trial)
    if kind not in KIND_IN_WORDS:
        raise BadInput(f"{kind[:50]!r} is not a kind of cause; use one of {', '.join(KIND_IN_WORDS)}")
    if why.cause is None:
        raise BadInput(f"trial {name} has no cause to set, since its verdict is {trial.summary.verdict}")
    if step is not None and message is not None:
        raise BadInput("a cause points to one place; give a step or a message, and not both")
    _check_step(trial, step)
    if message is not None and not 0 <= message < (count := len(TrialIndex(trial).messages)):
        raise BadInput(f"trial {name} has no message {message}; it has {count}, counted from 0")
    if step is None and message is None:
        step, message = why.cause.step, why.cause.message
    # A reviewer who confirms one of our lines means its tool, and so joins the failures that we put there.
    confirmed = next((e for e in why.evidence if (e.kind, e.step, e.message) == (kind, step, message)), None)
    tool = confirmed.tool if confirmed else trial.steps[step - 1].called.tool if step else None
    party = party or (confirmed.party if confirmed else _USUAL_PARTY.get(kind, "agent"))
    correction = Correction(name, kind, party, reviewer, step, message, tool, note or None)
    add_reviews(store, trial.summary.run_id, [correction])
    return correction


def undo_cause(store: Store, run: RunRecord, trial_id: str, reviewer: str) -> None:
    """Takes back the last cause that a reviewer set. The one before it, or else ours, stands again."""
    if not (standing := in_force(correction_history(store, run, trial_id))):
        raise BadInput(f"no reviewer has set the cause of trial {trial_id}")
    add_reviews(store, run.id, [undoing(standing[-1], reviewer)])


def _check_step(trial: TrialRecord, step: int | None) -> None:
    if step is not None and not 0 <= step <= len(trial.steps):
        raise BadInput(f"trial {trial.summary.id} has no step {step}; it has {len(trial.steps)} steps")
