"""Every escalation of the store, with its rate across runs. Here they are assigned, fixed and dismissed."""

import asyncio
from collections import Counter
from functools import partial
from typing import Any, NamedTuple

from textual.app import ComposeResult
from textual.containers import Horizontal

from inspector.actions import bindings_of
from inspector.drawing.escalations import escalation_lines, escalation_row
from inspector.drawing.lines import Line, joined, spread
from inspector.drawing.marks import ESCALATION_STATUSES, run_name, trial_name, trial_row
from inspector.messages import VisitTrial
from inspector.models.places import Place
from inspector.models.review_session import ReviewSession
from inspector.models.reviewed_trial import without_reviews
from inspector.models.sorting import Sorting
from inspector.screens.base import BaseScreen
from inspector.screens.dialogs import Answers, Field, Form
from inspector.widgets.canvas import Banner
from inspector.widgets.page import Page
from inspector.widgets.pane import Pane, RowList
from recorder.errors import BadInput
from recorder.records.escalations import Status
from recorder.records.labels import SEVERITIES
from recorder.records.runs import RunRecord, TrialSummary
from recorder.review.escalations import Escalation, list_escalations
from recorder.store.reviews import labelled_by
from recorder.store.trials import list_trials
from recorder.text import counted, natural_key

_LOOK_SECONDS = 3
_URGENT_FIRST: tuple[Status, ...] = ("regressed", "open", "fixed", "dismissed")
_SETTLING: dict[Status, tuple[str, str]] = {
    "fixed": ("mark as fixed", "A failure in a later run will make it regressed."),
    "dismissed": ("dismiss", "Its failures will stay known, and nobody need act on them."),
    "open": ("reopen", "Someone must act on it again."),
}
_NONE = (
    "Nothing has been escalated. Press e on a trial or on a group of the queue. An escalation then collects "
    "every failure with that cause, in each run of the suite."
)


class _Failure(NamedTuple):
    run: RunRecord
    trial: str


class EscalationsScreen(BaseScreen):
    PLACE = "escalations"
    ABOUT = (
        "An escalation is one problem that someone must act on, with its failures in all runs. "
        "The plot has a bar for each run, oldest first, and a dot for a run that did not show it. "
        "Enter edits it, or after tab opens a trial. A failure after it was fixed makes it regressed."
    )
    BINDINGS = bindings_of(PLACE)

    def __init__(self, review: ReviewSession, chosen: int | None = None) -> None:
        super().__init__()
        self._review, self._chosen = review, chosen
        self.escalations: RowList[Escalation] = RowList("Escalations", escalation_row, "escalations", _NONE)
        self.members: RowList[_Failure] = RowList(
            "Its trials", self._member_row, "belonging", "No failure belongs to it."
        )
        self.details = Page("", "escalation")
        self._places: dict[int, tuple[int, int]] = {}
        """Each escalation keeps the row that it had at first, so that the next key meets the same one."""
        self._summaries: dict[str, TrialSummary] = {}
        self._reading = asyncio.Lock()
        self._sorting: Sorting[Escalation] = Sorting(
            {
                "urgency": lambda each: self._places[each.id],
                "trials": lambda each: -len(each.trials),
                "owner": lambda each: (not each.owner, natural_key(each.owner or "")),
                "title": lambda each: natural_key(each.title),
            }
        )

    def body(self) -> ComposeResult:
        yield Banner(self._summary, "summary")
        yield self.escalations
        yield Horizontal(self.members, self.details, id="below")

    def breadcrumb(self) -> Line:
        return [("escalations", "bold")]

    def place(self, below: Place | None) -> Place | None:
        chosen = self._chosen if self.escalations.index else None
        return below and Place(below.run, screen=self.PLACE, escalation=chosen)

    def offers(self, action: str) -> bool:
        if action == "take_out":
            return self.focused is self.members and bool(self.members.items)
        return action not in ("open", "settle", "sort") or bool(self.escalations.items)

    def on_descendant_focus(self) -> None:
        self.redraw()

    async def on_mount(self) -> None:
        await self.attempt(self._read())
        self.run_worker(self.attempt(self._keep_up()))

    def on_pane_moved(self, moved: Pane.Moved) -> None:
        if moved.pane is self.escalations and self.escalations.item:
            self._chosen, self.members.index = self.escalations.item.id, 0
            self._show(keep_place=False)

    def action_open(self) -> None:
        if self.focused is not self.members:
            self._edit()
        elif member := self.members.item:
            among = [each.trial for each in self.members.items if each.run.id == member.run.id]
            symptom = None if self._escalation().by_why else self._escalation().cause
            self.app.post_message(VisitTrial(member.run, member.trial, symptom, among))

    async def action_sort(self) -> None:
        self.tell(self._sorting.turn())
        await self._read()

    def _edit(self) -> None:
        escalation, severity = self._escalation(), self._escalation().severity
        fields = [
            Field("owner", escalation.owner or "", hint="who must act"),
            Field("title", escalation.title),
            Field("severity", severity or "none", SEVERITIES if severity else ("none", *SEVERITIES)),
            Field("note", hint="added to its history"),
        ]

        async def submit(given: Answers) -> None:
            edited = {field.name: given[field.name] for field in fields if given[field.name] != field.value}
            await self._change(escalation, "is saved", **edited)

        about = f"As {self._review.reviewer}."
        self.app.push_screen(Form(f"Escalation {escalation.id}", fields, submit, about, quick=True))

    def action_settle(self, status: Status) -> None:
        escalation, (verb, effect) = self._escalation(), _SETTLING[status]
        if escalation.status == status:
            raise BadInput(f"Escalation {escalation.id} is {status} already.")

        async def submit(given: Answers) -> None:
            await self._change(escalation, f"is {status}", status=status, note=given["note"] or None)

        size = f"{counted(len(escalation.trials), 'trial')} in {counted(len(escalation.runs), 'run')}"
        about = f"Escalation {escalation.id} holds {size}. {effect} As {self._review.reviewer}."
        fields = [Field("note", hint="added to its history")]
        self.app.push_screen(Form(escalation.title, fields, submit, about, verb, quick=True))

    async def action_take_out(self) -> None:
        if member := self.members.item:
            words = f"no longer has {trial_name(self._summaries[member.trial])} of {member.run.name}"
            await self._change(self._escalation(), words, take_out=[member.trial])

    async def action_undo(self) -> None:
        undone = await asyncio.to_thread(self._review.undo)
        await self._read()
        self.report(*undone)

    def _escalation(self) -> Escalation:
        if self.escalations.item is None:
            raise BadInput("Nothing has been escalated.")
        return self.escalations.item

    async def _change(self, escalation: Escalation, words: str, **changes: Any) -> None:
        changed = await asyncio.to_thread(self._review.change, escalation, **changes)
        await self._read()
        self.report(f"Escalation {escalation.id} {words} (u undoes it)", changed.problems)

    async def _keep_up(self) -> None:
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            if self.is_active:
                await self._read()

    async def _read(self) -> None:
        async with self._reading:
            found, self._summaries = await asyncio.to_thread(self._visible)
            for each in found:
                self._places.setdefault(each.id, (_URGENT_FIRST.index(each.status), each.id))
            found = self._sorting.applied_to(found)
            self.escalations.show(
                found, next((n for n, each in enumerate(found) if each.id == self._chosen), 0)
            )
            self.escalations.styles.height = max(len(found), 3) + 2
            self._show(keep_place=True)

    def _visible(self) -> tuple[list[Escalation], dict[str, TrialSummary]]:
        """Reads the escalations and their trials. A blind reviewer sees those in which they have labelled
        one."""
        store, found = self._review.store, list_escalations(self._review.store)
        runs = {rate.run.id: rate.run for each in found for rate in each.rates if rate.trials}.values()
        if self._review.blind:
            mine = {trial for run in runs for trial in labelled_by(store, run, self._review.who.known)}
            found = [each for each in found if not mine.isdisjoint(each.trials)]
        wanted = {trial for each in found for trial in each.trials}
        summaries = dict(self._summaries)
        for run in runs if not wanted <= summaries.keys() else ():
            listed = list_trials(store, run, all_attempts=True)
            summaries |= {each.id: without_reviews(each) for each in listed if each.id in wanted}
        return found, summaries

    def _show(self, keep_place: bool) -> None:
        if escalation := self.escalations.item:
            self._chosen, here = escalation.id, self.members.item
            members = [
                _Failure(rate.run, trial) for rate in reversed(escalation.rates) for trial in rate.trials
            ]
            ids = [member.trial for member in members]
            self.members.show(
                members, ids.index(here.trial) if keep_place and here and here.trial in ids else None
            )
            self.details.entitle(f"Escalation {escalation.id}")
            self.details.show(partial(escalation_lines, escalation), keep_place=keep_place)
        self.redraw()

    def _member_row(self, member: _Failure, width: int) -> Line:
        summary = self._summaries.get(member.trial)
        return spread(
            trial_row(summary) if summary else [(member.trial, "")], run_name(member.run, "muted"), width
        )

    def _summary(self, width: int, _height: int) -> list[Line]:
        counts = Counter(each.status for each in self.escalations.items)
        parts = (
            (f"{counts[each]:,} {each}", ESCALATION_STATUSES[each][1])
            for each in _URGENT_FIRST
            if counts[each]
        )
        return [
            spread(joined(parts), [("a bar for each run, oldest first", "muted")] if counts else [], width)
        ]
