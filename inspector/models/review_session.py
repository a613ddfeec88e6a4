"""One reviewer at one store: their labels, rulings and escalations, and the way back from each."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from recorder.errors import BadInput
from recorder.judging.causes import cause_of
from recorder.records.labels import SEVERITIES, Label, LabelName, current_labels, last_ruling, visible_to
from recorder.records.runs import Ruled, RunRecord, TrialRecord, new_id, now
from recorder.review.decisions import give_ruling, reviewer_name, undo_ruling
from recorder.review.escalating import Changed, change_escalation, escalate, escalate_labels, note_regressions
from recorder.review.escalations import Escalation
from recorder.review.queue import Group
from recorder.store.database import Store
from recorder.store.reviews import add_reviews, label_history, ruling_history
from recorder.store.transcripts import judgements_of
from recorder.text import counted


class Subject(NamedTuple):
    trial: str
    discrepancy: str | None
    step: int | None
    words: str


class Undone(NamedTuple):
    words: str
    problems: Sequence[str] = ()
    """Events that the webhook did not take."""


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
    """Every method waits on the store, and some on the webhook, so they belong in a thread."""

    def __init__(self, store: Store, reviewer: Reviewer, blind: bool = False) -> None:
        self.store, self.blind, self.who = store, blind, reviewer
        self.touched: set[str] = set()
        """The trials that were labelled, escalated or ruled on since the filter was set."""
        self._undoing: list[Callable[[], Undone]] = []

    @property
    def reviewer(self) -> str:
        if not self.who.known:
            raise NameNeeded
        return self.who.known

    def visible_labels(self, run: RunRecord, trial: str | None = None) -> list[Label]:
        """Their whole history, less what a blind review hides."""
        history = label_history(self.store, run, trial)
        return visible_to(self.who.known, history) if self.blind else history

    def own_label(self, run: RunRecord, target: Subject | Group) -> Label | None:
        """For a group, the first of them."""
        own = self._own_labels(run, target)
        return next((own[each.subject] for each in self._blanks(target) if each.subject in own), None)

    def label(self, run: RunRecord, target: Subject | Group, name: LabelName, **given: Any) -> list[Changed]:
        """`given` holds a new severity, note or detail. Those that are not given stay as they were."""
        own = self._own_labels(run, target)
        before = [own.get(blank.subject, blank) for blank in self._blanks(target)]
        labels = [
            _again(old, **{"label": name, "detail": old.detail if old.label == name else None} | given)
            for old in before
        ]
        return self._give(run, labels, before, escalated=labels)

    def escalate(self, run: RunRecord, target: Subject | Group) -> list[Changed]:
        """Only what this reviewer has not labelled gets the label `escalate`. Their notes go along."""
        own: dict[str, list[Label]] = {}
        for label in self._own_labels(run, target).values():
            own.setdefault(label.trial, []).append(label)
        unlabelled, escalated = [], []
        for blank in self._blanks(target):
            said = [label for label in own.get(blank.trial, ()) if _overlap(label, blank)]
            severity = max((label.severity for label in said), key=(None, *SEVERITIES).index, default=None)
            note = next((label.note for label in reversed(said) if label.note), None)
            escalated.append(_again(blank, label="escalate", severity=severity, note=note))
            if not said:
                unlabelled.append(blank)
        return self._give(run, [_again(each, label="escalate") for each in unlabelled], unlabelled, escalated)

    def rule(
        self, run: RunRecord, trial: TrialRecord, verdict: Ruled, note: str, label: LabelName | None
    ) -> list[str]:
        """Returns what the webhook did not take: a ruling can clear a regression, or bring one back."""
        ruling = give_ruling(self.store, trial, verdict, note, self.reviewer, label)

        def undo() -> Undone:
            last = last_ruling(ruling_history(self.store, run, ruling.trial))
            if last is None or last.id != ruling.id:
                return Undone("Nothing was undone: your ruling has been replaced or withdrawn since")
            return Undone("Took back the ruling", self.withdraw_ruling(run, ruling.trial))

        self.touched.add(ruling.trial)
        self._undoing.append(undo)
        return note_regressions(self.store)

    def withdraw_ruling(self, run: RunRecord, trial: str, note: str = "") -> list[str]:
        undo_ruling(self.store, run, trial, self.reviewer, note)
        return note_regressions(self.store)

    def change(self, escalation: Escalation, **changes: Any) -> Changed:
        """Takes the arguments of `change_escalation`."""
        number, by = escalation.id, self.reviewer
        changed = change_escalation(self.store, number, by, **changes)
        was: dict[str, Any] = {
            name: getattr(escalation, name) or ("" if name == "owner" else None)
            for name in ("status", "owner", "title", "severity")
            if changes.get(name) is not None
        }

        def undo() -> Undone:
            problems = change_escalation(self.store, number, by, **was).problems
            for rate in escalation.rates:
                if trials := [trial for trial in changes.get("take_out", ()) if trial in rate.trials]:
                    problems += escalate(self.store, rate.run, trials, by, cause=escalation.cause).problems
            return Undone(f"Took back the change to escalation {number}", problems)

        self._undoing.append(undo)
        return changed

    def undo(self) -> Undone:
        """The last decision, of whatever kind. The histories keep both it and its undoing."""
        if not self._undoing:
            return Undone("Nothing to undo")
        undone = self._undoing[-1]()
        self._undoing.pop()
        return undone

    def forget_undo(self) -> None:
        self._undoing.clear()

    def _give(
        self, run: RunRecord, labels: list[Label], before: list[Label], escalated: list[Label]
    ) -> list[Changed]:
        changed: list[Changed] = []

        def undo() -> Undone:
            if before:
                add_reviews(self.store, run.id, [_again(label) for label in before])
            words = f"Took back {counted(len(before), 'label')}"
            for each in changed:
                if each.opened:
                    number = each.escalation.id
                    change_escalation(self.store, number, self.reviewer, status="dismissed", note="Undone.")
                words += f"; escalation {each.escalation.id} " + ("is dismissed" if each.opened else "stays")
            return Undone(words)

        if labels:
            add_reviews(self.store, run.id, labels)
        self.touched.update(label.trial for label in escalated)
        self._undoing.append(undo)
        changed += escalate_labels(self.store, run, escalated)
        return changed

    def _blanks(self, target: Subject | Group) -> list[Label]:
        """A label with no name for each thing that is meant: a group's discrepancies, or else its trials."""
        if isinstance(target, Subject):
            return [Label(target.trial, None, self.reviewer, target.discrepancy, target.step)]
        judged, blanks = judgements_of(self.store, target.trials), []
        for trial in target.trials:
            found = judged[trial].discrepancies if trial in judged and not target.by_why else []
            ids: list[str | None] = [each.id for each in found if cause_of(each) == target.cause]
            blanks += [Label(trial, None, self.reviewer, each) for each in ids or [None]]
        return blanks

    def _own_labels(self, run: RunRecord, target: Subject | Group) -> dict[object, Label]:
        history = label_history(self.store, run, target.trial if isinstance(target, Subject) else None)
        return {label.subject: label for label in current_labels(history) if label.reviewer == self.reviewer}


def _again(old: Label, **changes: Any) -> Label:
    return replace(old, **changes, id=new_id(), at=now())


def _overlap(one: Label, other: Label) -> bool:
    """A label on a trial is about each part of it."""
    return one.subject == other.subject or (one.trial, None, None) in (one.subject, other.subject)
