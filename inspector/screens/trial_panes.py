"""The four panes of a trial, kept in step with one cursor."""

from functools import partial

from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical

from inspector.drawing.events import entry_lines, entry_row
from inspector.drawing.lines import Line, spread
from inspector.drawing.marks import standing, trial_name
from inspector.drawing.verdict import verdict_lines
from inspector.models.board import News
from inspector.models.case import Case
from inspector.models.feed import Feed
from inspector.models.timeline import Cursor, Entry
from inspector.screens.on_run import OnRun
from inspector.widgets.canvas import Banner
from inspector.widgets.page import Page
from inspector.widgets.pane import Pane
from inspector.widgets.rows import Rows
from inspector.widgets.state_panes import StatePanes
from recorder.judging.causes import Cause
from recorder.judging.discrepancy import Discrepancy
from recorder.records import TrialSummary


class TrialPanes(OnRun):
    def __init__(self, feed: Feed, case: Case, cause: Cause | None = None) -> None:
        super().__init__(feed)
        self.cursor = Cursor(case, cause)
        self.timeline: Rows[Entry] = Rows("Timeline", self._row, "timeline")
        self.event, self.verdict = Page("Event", "event"), Page("Verdict", "verdict")
        self.state = StatePanes(case.reader)
        self.strap = Banner(self._strap, "strap")
        self._shown: tuple[Case | None, Entry | None] = None, None

    @property
    def case(self) -> Case:
        return self.cursor.case

    def body(self) -> ComposeResult:
        yield self.strap
        with Horizontal():
            yield Vertical(self.timeline, self.event, id="account")
            yield Vertical(self.verdict, self.state.page, self.state.rows)

    def whereabouts(self) -> Line:
        return self.below(trial_name(self.case.trial.summary))

    def status(self) -> Line:
        return super().status() or [(self.case.id, "muted")]

    def current(self) -> TrialSummary | None:
        return self.case.trial.summary

    def on_mount(self) -> None:
        self.sync()

    async def hear(self, news: News) -> None:
        if (trial := self.case.id) in news.changed:
            case = await self.feed.case(trial)
            if trial == self.case.id:
                self.cursor.renew(case)
        activity = self.board.activity.get(self.case.id)
        self.cursor.stream(activity.streamed if activity else "")
        self.sync()

    def sync(self) -> None:
        """Show where the cursor is."""
        cursor, case, (shown_case, shown_entry) = self.cursor, self.case, self._shown
        same_trial = shown_case is not None and shown_case.id == case.id
        self._shown = case, cursor.entry
        self.timeline.show(cursor.entries, cursor.index)
        if shown_entry is not cursor.entry:
            same_entry = same_trial and shown_entry == cursor.entry
            self.event.show(partial(entry_lines, case, cursor.entry), keep_place=same_entry)
        if shown_case is not case:
            self.verdict.show(partial(verdict_lines, case), keep_place=same_trial)
        self.verdict.select(cursor.discrepancy)
        self.state.show(case.reader, cursor.step)
        self.strap.redraw()

    def on_pane_moved(self, moved: Pane.Moved) -> None:
        if moved.pane is self.timeline:
            self.cursor.go_to(self.timeline.index)
        elif moved.pane is self.verdict and isinstance(self.verdict.item, Discrepancy):
            self.cursor.choose(self.verdict.item)
        elif moved.pane is self.state.rows:
            self.state.tree.index = self.state.rows.index
        self.sync()

    def on_pane_sideways(self, moved: Pane.Sideways) -> None:
        if moved.pane is self.state.rows:
            self.state.tree.fold(moved.by > 0)
            self.state.sync_tree()
        else:
            self.action_step(moved.by)

    def action_step(self, by: int) -> None:
        self.cursor.move_steps(by)
        self.sync()

    def _row(self, entry: Entry, width: int) -> Line:
        return entry_row(self.case, entry, width)

    def _strap(self, width: int, _height: int) -> list[Line]:
        cursor = self.cursor
        aim = cursor.subject().words if width > 110 else f"the {cursor.scope}"
        right = [
            ("following  " * cursor.following, "accent bold"),
            ("labels go to ", "muted"),
            (aim, "agent"),
        ]
        return [spread(standing(self.case.trial.summary), [*right, (" (t)", "muted")], width)]
