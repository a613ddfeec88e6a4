"""One reviewer at one store: their labels, and the way back from each."""

from dataclasses import replace
from typing import NamedTuple

from recorder.records.labels import Label, LabelName, Severity, current_labels
from recorder.records.runs import RunRecord, new_id, now
from recorder.review.decisions import label_group, reviewer_name
from recorder.review.queue import Group
from recorder.store.database import Store
from recorder.store.reviews import add_reviews, label_history


class Subject(NamedTuple):
    trial: str
    discrepancy: str | None
    step: int | None
    words: str


class ReviewSession:
    def __init__(self, store: Store, reviewer: str | None = None) -> None:
        self.store = store
        self._reviewer = reviewer
        self._undoing: list[tuple[str, list[Label]]] = []

    @property
    def reviewer(self) -> str:
        return reviewer_name(self._reviewer)

    def own_label(self, run: RunRecord, subject: Subject) -> Label | None:
        return self._own_labels(run, subject.trial).get((subject.trial, subject.discrepancy, subject.step))

    def label(
        self,
        run: RunRecord,
        target: Subject | Group,
        name: LabelName,
        severity: Severity | None = None,
        note: str | None = None,
    ) -> None:
        label = Label("", name, self.reviewer, severity=severity, note=note)
        before = self._own_labels(run, None if isinstance(target, Group) else target.trial)
        if isinstance(target, Group):
            given = label_group(self.store, run, target, label)
        else:
            given = [replace(label, trial=target.trial, discrepancy=target.discrepancy, step=target.step)]
            add_reviews(self.store, run.id, given)
        blanks = (Label(each.trial, None, each.reviewer, each.discrepancy, each.step) for each in given)
        self._undoing.append((run.id, [before.get(blank.subject, blank) for blank in blanks]))

    def undo(self) -> int:
        """How many labels went back to what they were. The history keeps both."""
        if not self._undoing:
            return 0
        run_id, earlier = self._undoing[-1]
        add_reviews(self.store, run_id, [replace(label, id=new_id(), at=now()) for label in earlier])
        self._undoing.pop()
        return len(earlier)

    def _own_labels(self, run: RunRecord, trial: str | None) -> dict[object, Label]:
        labels, reviewer = current_labels(label_history(self.store, run, trial)), self.reviewer
        return {label.subject: label for label in labels if label.reviewer == reviewer}
