"""One trial, with all that reviewers have said about it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from recorder.diagnosis.evidence import Diagnosis
from recorder.records.labels import Label, Ruling, current_labels, dispute_reasons
from recorder.records.runs import RunRecord, TrialRecord, TrialSummary
from recorder.records.verdicts import Discrepancy
from recorder.review.escalations import members_in
from recorder.review.trial_reader import TrialReader
from recorder.review.why import why_of
from recorder.store.database import Store
from recorder.store.escalations import StoredEscalation, stored_escalations
from recorder.store.reviews import label_history, ruling_history
from recorder.store.trials import load_trial


class ReviewedTrial:
    def __init__(
        self,
        trial: TrialRecord,
        history: Sequence[Label] = (),
        rulings: Sequence[Ruling] = (),
        escalations: Sequence[StoredEscalation] = (),
    ) -> None:
        self.trial, self.reader = trial, TrialReader(trial)
        self.why = Diagnosis()
        self.labels, self.rulings, self.escalations = current_labels(history), rulings, escalations
        self.disputes = dispute_reasons(trial.judgement, trial.summary.source_verdict, history, rulings)
        self.held: int | None = None
        """The step that waits at a breakpoint."""
        self.suspicion = ""
        """Why its task may be at fault."""
        self.blamed: defaultdict[int, list[Discrepancy]] = defaultdict(list)
        for found in trial.judgement.discrepancies:
            if found.step:
                self.blamed[found.step].append(found)
        steps = {found.id: found.step for found in trial.judgement.discrepancies}
        self.labelled_steps = {steps.get(label.discrepancy or "", label.step) for label in self.labels}

    @property
    def id(self) -> str:
        return self.trial.summary.id


def load_reviewed_trial(
    store: Store, run: RunRecord, trial_id: str, blind_to: str | None = None
) -> ReviewedTrial:
    """`blind_to` is a reviewer who sees what others said only once they have labelled the trial."""
    trial, history = load_trial(store, trial_id), label_history(store, run, trial_id)
    why = why_of(store, trial)
    if blind_to is not None and all(label.reviewer != blind_to for label in current_labels(history)):
        reviewed = ReviewedTrial(replace(trial, summary=without_reviews(trial.summary)))
        why = why if why.cause and why.cause.reviewer == blind_to else why.uncorrected()
    else:
        stored = stored_escalations(store, run.id)
        members = members_in(store, run, stored)
        escalations = [each for each in stored if trial_id in members[each.id]]
        reviewed = ReviewedTrial(trial, history, ruling_history(store, run, trial_id), escalations)
    reviewed.why = why
    return reviewed


def without_reviews(trial: TrialSummary) -> TrialSummary:
    return trial._replace(labelled=False, disputed=False, ruling=None)
