"""The four panes of a trial, kept in step with one cursor."""

from functools import partial

from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical

from inspector.drawing.events import entry_lines, entry_row
from inspector.drawing.lines import Line, spread
from inspector.drawing.marks import standing, trial_name
from inspector.drawing.verdict import verdict_lines
from inspector.models.live_run import RunFeed, RunUpdate
from inspector.models.reviewed_trial import ReviewedTrial
from inspector.models.timeline import Cursor, Entry
from inspector.screens.base import RunScreenBase
from inspector.widgets.canvas import Banner
from inspector.widgets.page import Page
from inspector.widgets.pane import Pane
from inspector.widgets.rows import Rows
from inspector.widgets.state_panes import StatePanes
from recorder.judging.causes import Cause
from recorder.records.runs import TrialSummary
from recorder.records.verdicts import Discrepancy


class TrialPanes(RunScreenBase):
    def __init__(self, feed: RunFeed, reviewed: ReviewedTrial, cause: Cause | None = None) -> None:
        super().__init__(feed)
        self.cursor = Cursor(reviewed, cause)
        self.timeline: Rows[Entry] = Rows("Timeline", self._row, "timeline")
        self.event, self.verdict = Page("Event", "event"), Page("Verdict", "verdict")
        self.state = StatePanes(reviewed.reader)
        self.strap = Banner(self._strap, "strap")
        self._shown: tuple[ReviewedTrial | None, Entry | None] = None, None

    @property
    def reviewed(self) -> ReviewedTrial:
        return self.cursor.reviewed

    def body(self) -> ComposeResult:
        yield self.strap
        with Horizontal():
            yield Vertical(self.timeline, self.event, id="account")
            yield Vertical(self.verdict, self.state.page, self.state.rows)

    def whereabouts(self) -> Line:
        return self.below(trial_name(self.reviewed.trial.summary))

    def status(self) -> Line:
        return super().status() or [(self.reviewed.id, "muted")]

    def current(self) -> TrialSummary | None:
        return self.reviewed.trial.summary

    def on_mount(self) -> None:
        self.sync()

    async def hear(self, update: RunUpdate) -> None:
        if (trial := self.reviewed.id) in update.changed:
            reviewed = await self.feed.reviewed(trial)
            if trial == self.reviewed.id:
                self.cursor.renew(reviewed)
        activity = self.live_run.activity.get(self.reviewed.id)
        self.cursor.stream(activity.streamed if activity else "")
        self.sync()

    def sync(self) -> None:
        """Show where the cursor is."""
        cursor, reviewed, (shown_case, shown_entry) = self.cursor, self.reviewed, self._shown
        same_trial = shown_case is not None and shown_case.id == reviewed.id
        self._shown = reviewed, cursor.entry
        self.timeline.show(cursor.entries, cursor.index)
        if shown_entry is not cursor.entry:
            same_entry = same_trial and shown_entry == cursor.entry
            self.event.show(partial(entry_lines, reviewed, cursor.entry), keep_place=same_entry)
        if shown_case is not reviewed:
            self.verdict.show(partial(verdict_lines, reviewed), keep_place=same_trial)
        self.verdict.select(cursor.discrepancy)
        self.state.show(reviewed.reader, cursor.step)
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
        return entry_row(self.reviewed, entry, width)

    def _strap(self, width: int, _height: int) -> list[Line]:
        cursor = self.cursor
        aim = cursor.subject().words if width > 110 else f"the {cursor.scope}"
        right = [
            ("following  " * cursor.following, "accent bold"),
            ("labels go to ", "muted"),
            (aim, "agent"),
        ]
        return [spread(standing(self.reviewed.trial.summary), [*right, (" (t)", "muted")], width)]
