"""One trial: step through it, find the wrong field and the call that wrote it, and label it."""

import asyncio
from collections.abc import Callable
from functools import partial

from textual import events

from inspector.actions import bindings_of
from inspector.drawing.events import entry_lines
from inspector.drawing.states import history_lines
from inspector.models.live_run import RunFeed, wants_review
from inspector.models.review_session import Subject
from inspector.models.reviewed_trial import ReviewedTrial
from inspector.models.timeline import Cursor
from inspector.screens.actions.forking import Forking
from inspector.screens.actions.reviewing import Reviewing
from inspector.screens.actions.steering import Steering
from inspector.screens.calls import CallsScreen, other_sides
from inspector.screens.dialogs import Answers, Field, Form, Sheet
from inspector.text import counted, one_line
from inspector.widgets.state_panes import tab_at
from recorder.errors import BadInput
from recorder.judging.causes import Cause
from recorder.records.runs import TrialSummary
from recorder.records.verdicts import Discrepancy
from recorder.state.codec import Json, to_text
from recorder.state.diff import Change
from recorder.state.paths import format_path, parse_path
from recorder.state.values import or_null


class TrialScreen(Forking, Steering, Reviewing):
    PLACE = "trial"
    ABOUT = (
        "The trial opens on the call behind its worst discrepancy. Verdict sets the agent's last words by "
        "the final state. The pane below it shows the state at the timeline's cursor: ↑↓ move by event, and "
        "←→ by step. The line at the top says what a label would go to."
    )
    BINDINGS = bindings_of(PLACE)

    def __init__(
        self,
        feed: RunFeed,
        reviewed: ReviewedTrial,
        cause: Cause | None = None,
        among: list[str] | None = None,
    ) -> None:
        """`among` are the trials to go on to, where those are not the whole grid."""
        super().__init__(feed, reviewed, cause)
        self._cause, self._among = cause, among

    def label_target(self) -> Subject:
        return self.cursor.subject()

    def offers(self, action: str) -> bool:
        if action == "follow":
            return self.reviewed.trial.summary.verdict == "running"
        if action in ("blame", "history"):
            return self.reviewed.trial.history is not None
        return super().offers(action)

    def on_mouse_down(self, event: events.MouseDown) -> None:
        frame = self.state.pane.region
        if event.screen_y == frame.y and (tab := tab_at(event.screen_x - frame.x)):
            self.action_tab(tab)

    def action_tab(self, tab: str) -> None:
        pointer, had_focus = self._pointer(), self.focused is self.state.pane
        self.minimize()
        self.state.switch(tab)
        self.sync()
        if tab == "tree" and pointer:
            self.state.tree.reveal(parse_path(pointer))
            self.state.sync_tree()
        if had_focus or tab == "tree":
            self.set_focus(self.state.pane)

    def action_open(self) -> None:
        if self.focused is self.state.rows:
            self.state.tree.fold()
            self.state.sync_tree()
        elif self.focused in (self.verdict, self.state.page):
            self.action_blame()
        else:
            self.app.push_screen(Sheet("Event", partial(entry_lines, self.reviewed, self.cursor.entry)))

    def action_next(self, by: int) -> None:
        if self.state.tab == "tree" and self.state.tree.matches:
            self.state.tree.next_match(by)
            self.state.sync_tree()
        elif self.cursor.matches:
            self.cursor.next_match(by)
        else:
            self.cursor.next_discrepancy(by)
        self.sync()

    def action_blame(self) -> None:
        item = self._selected()
        if isinstance(item, Discrepancy) and self.focused is not self.state.page:
            step = item.step
        else:
            up_to = self.cursor.step if self.focused is self.state.pane else self.reviewed.reader.last_step
            step = max(at for at, _ in self.reviewed.reader.history_of(self._needed_pointer()) if at <= up_to)
        if step and self.reviewed.reader.stepwise:
            self._go_to_step(step)
        else:
            self.inspector.tell(
                "No call wrote this." if self.reviewed.reader.stepwise else "The log does not say."
            )

    def action_history(self) -> None:
        pointer = self._needed_pointer()
        draw = partial(history_lines, self.reviewed.reader, pointer)
        self.app.push_screen(Sheet(f"History of {pointer}", draw, "go to the step"), self._go_to_step)

    async def action_calls(self) -> None:
        await self.app.push_screen(
            CallsScreen(self.feed, self.reviewed, other_sides(self.live_run, self.reviewed)), self._go_to_step
        )

    def action_search(self) -> None:
        in_tree = self.state.tab == "tree"
        searched = self.state.tree if in_tree else self.cursor

        async def submit(given: Answers) -> None:
            await asyncio.to_thread(searched.search, given["find"])
            if not searched.matches:
                raise BadInput("Nothing holds that.")
            title = f"{counted(len(searched.matches), 'match', 'matches')} for {one_line(given['find'], 20)}"
            self.timeline.entitle("Timeline", "" if in_tree else title)
            self.inspector.tell(f"{title}. n and N move, esc ends the search.")
            self.action_next(1)

        where, hint = ("state", "text, or a /path") if in_tree else ("timeline", "text")
        self.app.push_screen(Form(f"Search the {where}", [Field("find", hint=hint)], submit, verb="search"))

    def action_back(self) -> None:
        if self.cursor.matches or self.state.tree.matches:
            self.cursor.matches, self.state.tree.matches = [], []
            self.timeline.entitle("Timeline")
        elif self.is_active:
            self.inspector.navigator.leave_trial(self.reviewed.trial.summary)

    def action_scope(self) -> None:
        self.cursor.next_scope()
        self.sync()

    def action_follow(self) -> None:
        self.cursor.following = not self.cursor.following
        if self.cursor.following:
            self.cursor.go_to_step(None)
        self.sync()

    def action_copy_value(self) -> None:
        value = or_null(self._value())
        text = value if isinstance(value, str) else to_text(value, 2)
        self.app.copy_to_clipboard(text.encode(errors="replace").decode())
        self.inspector.tell(f"Copied {one_line(text, 60)}")

    async def action_neighbour(self, by: int) -> None:
        await self._go_on(lambda _: True, by, "There is no other trial.")

    async def action_unreviewed(self) -> None:
        await self._go_on(wants_review, 1, "No other failure is left to review here.")

    async def _go_on(self, wanted: Callable[[TrialSummary], bool], by: int, otherwise: str) -> None:
        if found := self.live_run.next_after(self.reviewed.id, wanted, by, self._among):
            self.cursor = Cursor(await self.feed.reviewed(found.id), self._cause)
            self.timeline.entitle("Timeline")
            self.sync()
            self.redraw()
        else:
            self.inspector.tell(otherwise)

    def _go_to_step(self, step: object) -> None:
        if type(step) is int:
            self.cursor.go_to_step(step)
            self.sync()

    def _selected(self) -> object:
        if self.focused is self.state.rows:
            return self.state.tree.node and format_path(self.state.tree.node.path)
        own = self.state.page.item if self.focused is self.state.page else None
        return own or self.verdict.item or self.state.page.item

    def _pointer(self) -> str | None:
        item = self._selected()
        return (
            item.path if isinstance(item, Discrepancy | Change) else item if isinstance(item, str) else None
        )

    def _needed_pointer(self) -> str:
        if (pointer := self._pointer()) is None:
            raise BadInput("Select a field first: in the verdict, in a diff or in the tree.")
        return pointer

    def _value(self) -> Json:
        item, entry = self._selected(), self.cursor.entry
        if self.focused in (self.timeline, self.event) or item is None:
            if entry.call and self.focused is self.event and entry.call.returned:
                return entry.call.returned.text
            return entry.call.called.args if entry.call else entry.text
        if isinstance(item, Discrepancy | Change):
            return item.actual if isinstance(item, Discrepancy) else item.after
        if self.focused is self.state.rows and self.state.tree.node:
            return self.state.tree.node.value
        return self.reviewed.reader.history_of(self._needed_pointer())[-1][1]
