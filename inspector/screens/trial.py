"""One trial: step through it, find the wrong field and the call that wrote it, and label it."""

import asyncio
from collections.abc import Callable
from functools import partial

from textual import events
from textual.app import ComposeResult

from inspector.actions import bindings_of
from inspector.drawing.events import entry_lines
from inspector.drawing.lines import Line
from inspector.drawing.marks import trial_name
from inspector.drawing.states import history_lines
from inspector.messages import LeaveTrial
from inspector.models.live_run import RunFeed, RunUpdate, wants_review
from inspector.models.reviewed_trial import ReviewedTrial
from inspector.models.timeline import Cursor
from inspector.screens.actions.fixing import FixActions
from inspector.screens.actions.forking import ForkActions
from inspector.screens.actions.reviewing import ReviewActions
from inspector.screens.actions.steering import SteerActions
from inspector.screens.base import RunScreenBase
from inspector.screens.calls import CallsScreen, other_sides
from inspector.screens.dialogs import Answers, Field, Form, Sheet
from inspector.text import counted, one_line
from inspector.widgets.pane import Pane
from inspector.widgets.state_panes import tab_at
from inspector.widgets.trial_panes import TrialPanes
from recorder.errors import BadInput
from recorder.judging.causes import Cause
from recorder.records.runs import TrialSummary
from recorder.records.verdicts import Discrepancy
from recorder.state.codec import Json, to_text
from recorder.state.diff import Change
from recorder.state.paths import format_path, parse_path
from recorder.state.values import or_null


class TrialScreen(RunScreenBase):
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
        super().__init__(feed)
        self._cause, self._among = cause, among
        self.panes = TrialPanes(Cursor(reviewed, cause))
        ReviewActions(self, lambda: self.panes.cursor.subject())
        SteerActions(self)
        ForkActions(self, self.panes, FixActions(self))

    @property
    def reviewed(self) -> ReviewedTrial:
        return self.panes.reviewed

    def body(self) -> ComposeResult:
        return self.panes.compose()

    def breadcrumb(self) -> Line:
        return self.below(trial_name(self.reviewed.trial.summary))

    def status(self) -> Line:
        return super().status() or [(self.reviewed.id, "muted")]

    def current(self) -> TrialSummary | None:
        return self.reviewed.trial.summary

    def on_mount(self) -> None:
        self.panes.sync()

    async def show_update(self, update: RunUpdate) -> None:
        if (trial := self.reviewed.id) in update.changed:
            reviewed = await self.feed.reviewed(trial)
            if trial == self.reviewed.id:
                self.panes.cursor.renew(reviewed)
        activity = self.live_run.activity.get(self.reviewed.id)
        self.panes.cursor.stream(activity.streamed if activity else "")
        self.panes.sync()

    def on_pane_moved(self, moved: Pane.Moved) -> None:
        self.panes.moved(moved)

    def on_pane_sideways(self, moved: Pane.Sideways) -> None:
        self.panes.moved_sideways(moved)

    def action_step(self, by: int) -> None:
        self.panes.move_steps(by)

    def offers(self, action: str) -> bool:
        if action == "follow":
            return self.reviewed.trial.summary.verdict == "running"
        if action in ("blame", "history"):
            return self.reviewed.trial.history is not None
        return super().offers(action)

    def on_mouse_down(self, event: events.MouseDown) -> None:
        frame = self.panes.state.pane.region
        if event.screen_y == frame.y and (tab := tab_at(event.screen_x - frame.x)):
            self.action_tab(tab)

    def action_tab(self, tab: str) -> None:
        pointer, had_focus = self._pointer(), self.focused is self.panes.state.pane
        self.minimize()
        self.panes.state.switch(tab)
        self.panes.sync()
        if tab == "tree" and pointer:
            self.panes.state.tree.reveal(parse_path(pointer))
            self.panes.state.sync_tree()
        if had_focus or tab == "tree":
            self.set_focus(self.panes.state.pane)

    def action_open(self) -> None:
        if self.focused is self.panes.state.rows:
            self.panes.state.tree.fold()
            self.panes.state.sync_tree()
        elif self.focused in (self.panes.verdict, self.panes.state.page):
            self.action_blame()
        else:
            self.app.push_screen(Sheet("Event", partial(entry_lines, self.reviewed, self.panes.cursor.entry)))

    def action_next(self, by: int) -> None:
        if self.panes.state.tab == "tree" and self.panes.state.tree.matches:
            self.panes.state.tree.next_match(by)
            self.panes.state.sync_tree()
        elif self.panes.cursor.matches:
            self.panes.cursor.next_match(by)
        else:
            self.panes.cursor.next_discrepancy(by)
        self.panes.sync()

    def action_blame(self) -> None:
        item = self._selected()
        if isinstance(item, Discrepancy) and self.focused is not self.panes.state.page:
            step = item.step
        else:
            up_to = (
                self.panes.cursor.step
                if self.focused is self.panes.state.pane
                else self.reviewed.reader.last_step
            )
            step = max(at for at, _ in self.reviewed.reader.history_of(self._needed_pointer()) if at <= up_to)
        if step and self.reviewed.reader.stepwise:
            self.panes.go_to_step(step)
        else:
            self.tell("No call wrote this." if self.reviewed.reader.stepwise else "The log does not say.")

    def action_history(self) -> None:
        pointer = self._needed_pointer()
        draw = partial(history_lines, self.reviewed.reader, pointer)
        self.app.push_screen(Sheet(f"History of {pointer}", draw, "go to the step"), self.panes.go_to_step)

    async def action_calls(self) -> None:
        await self.app.push_screen(
            CallsScreen(self.feed, self.reviewed, other_sides(self.live_run, self.reviewed)),
            self.panes.go_to_step,
        )

    def action_search(self) -> None:
        in_tree = self.panes.state.tab == "tree"
        searched = self.panes.state.tree if in_tree else self.panes.cursor

        async def submit(given: Answers) -> None:
            await asyncio.to_thread(searched.search, given["find"])
            if not searched.matches:
                raise BadInput("Nothing holds that.")
            title = f"{counted(len(searched.matches), 'match', 'matches')} for {one_line(given['find'], 20)}"
            self.panes.timeline.entitle("Timeline", "" if in_tree else title)
            self.tell(f"{title}. n and N move, esc ends the search.")
            self.action_next(1)

        where, hint = ("state", "text, or a /path") if in_tree else ("timeline", "text")
        self.app.push_screen(Form(f"Search the {where}", [Field("find", hint=hint)], submit, verb="search"))

    def action_back(self) -> None:
        if self.panes.cursor.matches or self.panes.state.tree.matches:
            self.panes.cursor.matches, self.panes.state.tree.matches = [], []
            self.panes.timeline.entitle("Timeline")
        elif self.is_active:
            self.app.post_message(LeaveTrial(self.reviewed.trial.summary))

    def action_scope(self) -> None:
        self.panes.cursor.next_scope()
        self.panes.sync()

    def action_follow(self) -> None:
        self.panes.cursor.following = not self.panes.cursor.following
        if self.panes.cursor.following:
            self.panes.cursor.go_to_step(None)
        self.panes.sync()

    def action_copy_value(self) -> None:
        value = or_null(self._value())
        text = value if isinstance(value, str) else to_text(value, 2)
        self.app.copy_to_clipboard(text.encode(errors="replace").decode())
        self.tell(f"Copied {one_line(text, 60)}")

    async def action_neighbour(self, by: int) -> None:
        await self._go_on(lambda _: True, by, "There is no other trial.")

    async def action_unreviewed(self) -> None:
        await self._go_on(wants_review, 1, "No other failure is left to review here.")

    async def _go_on(self, wanted: Callable[[TrialSummary], bool], by: int, otherwise: str) -> None:
        if found := self.live_run.next_after(self.reviewed.id, wanted, by, self._among):
            self.panes.cursor = Cursor(await self.feed.reviewed(found.id), self._cause)
            self.panes.timeline.entitle("Timeline")
            self.panes.sync()
            self.redraw()
        else:
            self.tell(otherwise)

    def _selected(self) -> object:
        if self.focused is self.panes.state.rows:
            return self.panes.state.tree.node and format_path(self.panes.state.tree.node.path)
        own = self.panes.state.page.item if self.focused is self.panes.state.page else None
        return own or self.panes.verdict.item or self.panes.state.page.item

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
        item, entry = self._selected(), self.panes.cursor.entry
        if self.focused in (self.panes.timeline, self.panes.event) or item is None:
            if entry.call and self.focused is self.panes.event and entry.call.returned:
                return entry.call.returned.text
            return entry.call.called.args if entry.call else entry.text
        if isinstance(item, Discrepancy | Change):
            return item.actual if isinstance(item, Discrepancy) else item.after
        if self.focused is self.panes.state.rows and self.panes.state.tree.node:
            return self.panes.state.tree.node.value
        return self.reviewed.reader.history_of(self._needed_pointer())[-1][1]
