"""One trial: step through it, find the wrong field and the call that wrote it, and label it."""

from collections.abc import Callable
from functools import partial

from textual import events
from textual.app import ComposeResult

from inspector.actions import bindings_of
from inspector.drawing.events import entry_lines
from inspector.drawing.lines import Line
from inspector.drawing.marks import trial_name
from inspector.drawing.states import change_lines, history_lines
from inspector.drawing.values import whole_values
from inspector.drawing.verdict import card_lines
from inspector.messages import LeaveTrial
from inspector.models.live_run import RunFeed, RunUpdate
from inspector.models.places import Place, place_of_cursor
from inspector.models.reviewed_trial import ReviewedTrial
from inspector.models.timeline import Cursor
from inspector.screens.actions.fixing import FixActions
from inspector.screens.actions.forking import ForkActions
from inspector.screens.actions.reviewing import ReviewActions
from inspector.screens.actions.steering import SteerActions
from inspector.screens.base import RunScreenBase
from inspector.screens.calls import CallsScreen, other_sides
from inspector.screens.conversation import ConversationScreen, search_form
from inspector.screens.dialogs import Sheet
from inspector.widgets.pane import Pane
from inspector.widgets.trial_panes import TABS, TrialPanes
from recorder.diagnosis.evidence import Evidence
from recorder.errors import BadInput
from recorder.judging.symptoms import Signature
from recorder.records.runs import TrialSummary
from recorder.records.verdicts import Discrepancy
from recorder.state.codec import Json, to_text
from recorder.state.diff import Change
from recorder.state.paths import format_path, parse_path
from recorder.state.summary import Summary
from recorder.state.tables import kept_part
from recorder.state.values import ABSENT, or_null
from recorder.text import counted, one_line
from recorder.wording.discrepancies import Side


class TrialScreen(RunScreenBase):
    PLACE = "trial"
    ABOUT = (
        "The verdict sets each wrong value under the call that wrote it. In the timeline, ↑↓ move by event "
        "and ←→ by step."
    )
    AUTO_FOCUS = "#timeline"
    BINDINGS = bindings_of(PLACE)

    def __init__(
        self,
        feed: RunFeed,
        reviewed: ReviewedTrial,
        symptom: Signature | None = None,
        among: list[str] | None = None,
    ) -> None:
        """`among` are the trials to go on to, where those are not the whole grid."""
        super().__init__(feed)
        self._symptom, self._among = symptom, among
        self.panes = TrialPanes(Cursor(reviewed, symptom), not self.is_roomy)
        ReviewActions(self, lambda: self.panes.cursor.subject(), lambda: self.panes.cursor)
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

    def place(self, below: Place | None) -> Place:
        return place_of_cursor(self.run_place, self.panes.cursor)

    async def restore(self, place: Place) -> None:
        """Goes to where a link leads."""
        cursor = self.panes.cursor
        opened_on = cursor.index
        if place.message is not None:
            cursor.go_to_message(place.message)
        elif place.step is not None:
            cursor.go_to_step(place.step)
        if found := next(
            (d for d in self.reviewed.trial.judgement.discrepancies if d.id == place.discrepancy), None
        ):
            cursor.choose(found)
        self.panes.show_view("event" if cursor.index != opened_on and not found else self.panes.view)
        if place.screen:
            await self.app.run_action(place.screen, self)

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

    def on_resize(self) -> None:
        self.panes.resize(not self.is_roomy)

    def offers(self, action: str) -> bool:
        return action not in ("blame", "history") or self.reviewed.trial.history is not None

    def on_mouse_down(self, event: events.MouseDown) -> None:
        if view := self.panes.view_at(event.screen_offset):
            self.action_view(view)

    def action_view(self, view: str) -> None:
        if view == "why" and self.reviewed.why.cause is None:
            raise BadInput("Only a failed trial has a cause.")
        pointer = self._pointer()
        self.minimize()
        self.panes.show_view(view)
        if view == "tree" and pointer:
            self.panes.state.tree.reveal(parse_path(pointer))
            self.panes.state.sync_tree()
        if view == "why" and isinstance(line := self.panes.why.item or self.reviewed.why.cause, Evidence):
            self.panes.go_to_evidence(line)
        self.set_focus(self.panes.pane_of(view))

    def action_state(self) -> None:
        state = self.panes.state
        turn = state.pane.display if self.panes.compact else self.focused is state.pane
        self.action_view(TABS[(TABS.index(state.tab) + turn) % len(TABS)])

    def action_open(self) -> None:
        if self.focused is self.panes.state.rows:
            self.panes.state.tree.fold()
            self.panes.state.sync_tree()
        elif self.focused is self.panes.why and isinstance(self.panes.why.item, Evidence):
            self.minimize()
            self.panes.go_to_evidence(self.panes.why.item)
            self.panes.show_step()
        elif self.focused in (self.panes.verdict, self.panes.state.page):
            self.action_blame()
        else:
            draw = partial(entry_lines, self.reviewed, self.panes.cursor.entry)
            self.app.push_screen(Sheet("Event", draw, marked=self.panes.cursor.searched))

    def action_next(self, by: int) -> None:
        if self.panes.state.rows.display and self.panes.state.tree.matches:
            self.panes.state.tree.next_match(by)
            self.panes.state.sync_tree()
        elif self.panes.cursor.matches:
            if not self.panes.event.next_mark(by):
                self.panes.cursor.next_match(by)
                self.panes.event.mark(self.panes.cursor.searched)
        else:
            self.panes.cursor.next_discrepancy(by)
            self.panes.show_view("verdict")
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

    async def action_conversation(self) -> None:
        await self.app.push_screen(
            ConversationScreen(self.feed, self.panes.cursor), lambda _: self.panes.sync()
        )

    def action_values(self) -> None:
        item = self._listed()
        if isinstance(item, Summary):
            of_changes = isinstance(item.members[0], Change)
            draw = (
                partial(change_lines, item.members, full=True)
                if of_changes
                else partial(card_lines, item.members)
            )
            self.app.push_screen(Sheet(item.text, draw))
            return
        if isinstance(item, Change):
            values = [("was", item.before), ("now", item.after)]
        else:
            values = item.sides if isinstance(item, Discrepancy) else [("value", self._value())]

        def copy(chosen: object) -> None:
            if isinstance(chosen, Side):
                self._copy(chosen.value)

        self.app.push_screen(Sheet(self._pointer() or "Values", partial(whole_values, values), "copy"), copy)

    def action_find(self) -> None:
        panes = self.panes

        def found() -> None:
            count = counted(len(panes.cursor.matches), "match", "matches")
            panes.timeline.entitle("Timeline", f"{count} for {one_line(panes.cursor.searched, 20)}")
            panes.cursor.next_match(1)
            panes.show_view("event")
            panes.event.mark(panes.cursor.searched)

        if panes.state.rows.display:
            form = search_form(
                self, panes.state.tree, "state", "text, or a /path", lambda: self.action_next(1)
            )
        else:
            form = search_form(self, panes.cursor, "timeline", "text", found)
        self.app.push_screen(form)

    def action_back(self) -> None:
        if self.panes.cursor.matches or self.panes.state.tree.matches:
            self.panes.state.tree.matches = []
            self.panes.cursor.search("")
            self.panes.event.mark("")
            self.panes.timeline.entitle("Timeline")
        elif self.is_active:
            self.app.post_message(LeaveTrial(self.reviewed.trial.summary))

    def action_scope(self) -> None:
        self.panes.cursor.next_scope()
        self.panes.sync()

    def action_copy_value(self) -> None:
        self._copy(self._value())

    def _copy(self, value: Json) -> None:
        text = value if isinstance(value, str) else to_text(kept_part(or_null(value))[0], 2)
        self.app.copy_to_clipboard(text.encode(errors="replace").decode())
        self.tell(f"Copied {one_line(text, 60)}")

    async def action_neighbour(self, by: int) -> None:
        await self._go_on(lambda _: True, by, "There is no other trial.")

    async def action_undecided(self) -> None:
        await self._go_on(self.live_run.wants_review, 1, "No other failure is left to review here.")

    async def _go_on(self, wanted: Callable[[TrialSummary], bool], by: int, otherwise: str) -> None:
        if found := self.live_run.next_after(self.reviewed.id, wanted, by, self._among):
            self.panes.cursor = Cursor(await self.feed.reviewed(found.id), self._symptom)
            self.panes.timeline.entitle("Timeline")
            self.panes.show_view("verdict")
            self.redraw()
        else:
            self.tell(otherwise)

    def _selected(self) -> object:
        item = self._listed()
        return item.members[0] if isinstance(item, Summary) else item

    def _listed(self) -> object:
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
        if isinstance(item, Discrepancy):
            return item.expected if item.actual is ABSENT else item.actual
        if isinstance(item, Change):
            return item.before if item.op == "remove" else item.after
        if self.focused is self.panes.state.rows and self.panes.state.tree.node:
            return self.panes.state.tree.node.value
        return self.reviewed.reader.history_of(self._needed_pointer())[-1][1]
