"""One reviewer at one store: their labels, and the way back from each."""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from recorder.errors import BadInput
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


class NameNeeded(BadInput):
    def __init__(self) -> None:
        super().__init__("Give your name first: press @.")


class Reviewer:
    """Who is at the keys. In a browser that need not be the one whose login started the server."""

    def __init__(self, given: str | None = None, must_be_asked: bool = False) -> None:
        self.renamed = False
        self.known = given or ""
        """Their name, or nothing."""
        if not must_be_asked:
            with suppress(BadInput):
                self.known = reviewer_name(given)

    def rename(self, name: str) -> None:
        if not name.split():
            raise BadInput("A name is needed.")
        self.known, self.renamed = " ".join(name.split()), True


class ReviewSession:
    def __init__(self, store: Store, reviewer: Reviewer, blind: bool = False) -> None:
        self.store, self.blind, self.who = store, blind, reviewer
        self._undoing: list[tuple[str, list[Label]]] = []

    @property
    def reviewer(self) -> str:
        if not self.who.known:
            raise NameNeeded
        return self.who.known

    def forget_undo(self) -> None:
        self._undoing.clear()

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
