"""One reviewer at one store: their labels, rulings and escalations, and the way back from each."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from recorder.errors import BadInput
from recorder.judging.symptoms import symptom_of
from recorder.records.labels import Label, LabelName, Party, ReviewEntry, current_labels, undoing, visible_to
from recorder.records.runs import Ruled, RunRecord, TrialRecord, new_id, now
from recorder.review.decisions import give_ruling, reviewer_name, set_cause, undo_ruling
from recorder.review.escalating import (
    Changed,
    EscalationPreview,
    Problem,
    change_escalation,
    escalate,
    escalate_labels,
    note_regressions,
    preview_escalation,
    problem_of,
    take_back,
)
from recorder.review.escalations import Escalation
from recorder.review.queue import Group
from recorder.store.database import Store
from recorder.store.reviews import add_reviews, label_history
from recorder.store.transcripts import judgements_of
from recorder.store.trials import load_trial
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


@dataclass(slots=True)
class _Decision:
    """All that one action stored, which is all that undoing it must take back."""

    words: str
    run: RunRecord | None = None
    entries: Sequence[ReviewEntry] = ()
    changes: list[Changed] = field(default_factory=list)


class NameNeeded(BadInput):
    def __init__(self) -> None:
        super().__init__("Give your name first: the palette (:) has “Change the name”.")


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
        self._decisions: list[_Decision] = []

    @property
    def reviewer(self) -> str:
        if not self.who.known:
            raise NameNeeded
        return self.who.known

    def visible_labels(self, run: RunRecord, trial: str | None = None) -> list[Label]:
        """The history of the labels, less what a blind review hides."""
        history = label_history(self.store, run, trial)
        return visible_to(self.who.known, history) if self.blind else history

    def own_label(self, run: RunRecord, target: Subject | Group) -> Label | None:
        """This reviewer's current label on a target. For a group it is the first that they gave."""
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
        add_reviews(self.store, run.id, labels)
        decision = self._decided(counted(len(labels), "label"), run, labels)
        decision.changes += escalate_labels(self.store, run, labels)
        return decision.changes

    def preview_escalation(self, run: RunRecord, target: Subject | Group) -> EscalationPreview:
        return preview_escalation(self.store, run, self._problem(run, target), _trials_of(target))

    def escalate(self, run: RunRecord, target: Subject | Group, **given: Any) -> Changed:
        """Opens or joins one escalation, and gives no label. `given` holds its title, owner and so on."""
        trials = _trials_of(target)
        changed = escalate(
            self.store, run, trials, self.reviewer, problem=self._problem(run, target), **given
        )
        self.touched.update(trials)
        what = "the opening of" if changed.opened else "the joining of"
        self._decisions.append(_Decision(f"{what} escalation {changed.escalation.id}", changes=[changed]))
        return changed

    def rule(
        self, run: RunRecord, trial: TrialRecord, verdict: Ruled, note: str, label: LabelName | None
    ) -> list[str]:
        """Returns what the webhook did not take, since a ruling can clear a regression or bring one back."""
        self._decided(
            "the ruling", run, [give_ruling(self.store, trial, verdict, note, self.reviewer, label)]
        )
        return note_regressions(self.store)

    def withdraw_ruling(self, run: RunRecord, trial: str, note: str = "") -> list[str]:
        withdrawal = undo_ruling(self.store, run, trial, self.reviewer, note)
        self._decided("the withdrawal of the ruling", run, [withdrawal])
        return note_regressions(self.store)

    def set_cause(
        self, run: RunRecord, trial: str, kind: str, party: Party | None, **given: Any
    ) -> list[str]:
        """`given` may hold a step or a message, and a note. Returns what the webhook did not take."""
        correction = set_cause(self.store, load_trial(self.store, trial), kind, self.reviewer, party, **given)
        self._decided("the cause that you set", run, [correction])
        return note_regressions(self.store)

    def change(self, escalation: Escalation, **changes: Any) -> Changed:
        """Takes the arguments of `change_escalation`."""
        changed = change_escalation(self.store, escalation.id, self.reviewer, **changes)
        self._decisions.append(_Decision(f"the change to escalation {escalation.id}", changes=[changed]))
        return changed

    def undo(self) -> Undone:
        """Takes back the last decision, as if it had never been made. The histories keep both."""
        if not self._decisions:
            return Undone("Nothing to undo")
        last = self._decisions[-1]
        if last.run:
            add_reviews(self.store, last.run.id, [undoing(entry, self.reviewer) for entry in last.entries])
        problems = take_back(self.store, last.changes, self.reviewer)
        self._decisions.pop()
        return Undone(f"Took back {last.words}", problems)

    def forget_undo(self) -> None:
        self._decisions.clear()

    def _decided(self, words: str, run: RunRecord, entries: Sequence[ReviewEntry]) -> _Decision:
        self.touched.update(entry.trial for entry in entries)
        self._decisions.append(_Decision(words, run, entries))
        return self._decisions[-1]

    def _problem(self, run: RunRecord, target: Subject | Group) -> Problem:
        """A group stands for itself, a discrepancy for its symptom, and all else for the trial's cause."""
        if isinstance(target, Group):
            return Problem(target.cause, target.by_why)
        return problem_of(
            self.store, run, target.trial, not target.discrepancy, target.discrepancy, target.step
        )

    def _blanks(self, target: Subject | Group) -> list[Label]:
        """A label with no name for each thing that is meant: a group's discrepancies, or else its trials."""
        if isinstance(target, Subject):
            return [Label(target.trial, None, self.reviewer, target.discrepancy, target.step)]
        judged, blanks = judgements_of(self.store, target.trials), []
        for trial in target.trials:
            found = judged[trial].discrepancies if trial in judged and not target.by_why else []
            ids: list[str | None] = [each.id for each in found if symptom_of(each) == target.cause]
            blanks += [Label(trial, None, self.reviewer, each) for each in ids or [None]]
        return blanks

    def _own_labels(self, run: RunRecord, target: Subject | Group) -> dict[object, Label]:
        history = label_history(self.store, run, target.trial if isinstance(target, Subject) else None)
        return {label.subject: label for label in current_labels(history) if label.reviewer == self.reviewer}


def _again(old: Label, **changes: Any) -> Label:
    return replace(old, **changes, id=new_id(), at=now())


def _trials_of(target: Subject | Group) -> list[str]:
    return target.trials if isinstance(target, Group) else [target.trial]
