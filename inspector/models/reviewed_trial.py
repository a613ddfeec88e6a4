"""One trial, with all that reviewers have said about it."""

from collections import defaultdict
from collections.abc import Sequence

from recorder.diagnosis.evidence import Diagnosis
from recorder.records.labels import Label, Ruling, current_labels, dispute_reasons
from recorder.records.runs import RunRecord, TrialRecord
from recorder.records.verdicts import Discrepancy
from recorder.review.trial_reader import TrialReader
from recorder.review.why import why_of
from recorder.store.database import Store
from recorder.store.reviews import label_history, ruling_history
from recorder.store.trials import load_trial


class ReviewedTrial:
    def __init__(
        self, trial: TrialRecord, history: Sequence[Label] = (), rulings: Sequence[Ruling] = ()
    ) -> None:
        self.trial, self.reader = trial, TrialReader(trial)
        self.why = Diagnosis()
        self.labels, self.rulings = current_labels(history), rulings
        self.disputes = dispute_reasons(trial.judgement, trial.summary.source_verdict, history, rulings)
        self.blamed: defaultdict[int, list[Discrepancy]] = defaultdict(list)
        for found in trial.judgement.discrepancies:
            if found.step:
                self.blamed[found.step].append(found)
        steps = {found.id: found.step for found in trial.judgement.discrepancies}
        self.labelled_steps = {steps.get(label.discrepancy or "", label.step) for label in self.labels}

    @property
    def id(self) -> str:
        return self.trial.summary.id


def load_reviewed_trial(store: Store, run: RunRecord, trial: str) -> ReviewedTrial:
    reviewed = ReviewedTrial(
        load_trial(store, trial), label_history(store, run, trial), ruling_history(store, run, trial)
    )
    reviewed.why = why_of(store, reviewed.trial)
    return reviewed
