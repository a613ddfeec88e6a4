"""The panes of a trial, kept in step with one cursor."""

from functools import partial

from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical

from inspector.drawing.events import entry_lines, entry_row
from inspector.drawing.lines import Line, spread
from inspector.drawing.marks import standing
from inspector.drawing.verdict import verdict_lines
from inspector.drawing.why import why_lines, why_title
from inspector.models.reviewed_trial import ReviewedTrial
from inspector.models.timeline import Cursor, Entry, first_of
from inspector.widgets.canvas import Banner
from inspector.widgets.page import Page
from inspector.widgets.pane import Pane
from inspector.widgets.rows import RowList
from inspector.widgets.state_panes import StatePanes
from recorder.diagnosis.evidence import Evidence
from recorder.records.verdicts import Discrepancy
from recorder.state.summary import Summary


class TrialPanes:
    """Its screen passes on the messages of the panes, and calls `sync` after moving the cursor."""

    def __init__(self, cursor: Cursor) -> None:
        self.cursor = cursor
        self.timeline: RowList[Entry] = RowList("Timeline", self._row, "timeline")
        self.event, self.verdict = Page("Event", "event"), Page("Verdict", "verdict")
        self.why = Page("Why", "why")
        self.state = StatePanes(cursor.reviewed.reader)
        self.summary = Banner(self._summary, "summary")
        self._shown: tuple[ReviewedTrial | None, Entry | None] = None, None

    @property
    def reviewed(self) -> ReviewedTrial:
        return self.cursor.reviewed

    def compose(self) -> ComposeResult:
        yield self.summary
        with Horizontal():
            yield Vertical(self.timeline, self.event, id="events")
            yield Vertical(self.verdict, self.state.page, self.state.rows)
        yield self.why

    def sync(self) -> None:
        """Show where the cursor is."""
        cursor, reviewed, (shown_trial, shown_entry) = self.cursor, self.reviewed, self._shown
        same_trial = shown_trial is not None and shown_trial.id == reviewed.id
        self._shown = reviewed, cursor.entry
        self.timeline.show(cursor.entries, cursor.index)
        if shown_entry is not cursor.entry:
            same_entry = same_trial and shown_entry == cursor.entry
            self.event.show(partial(entry_lines, reviewed, cursor.entry), keep_place=same_entry)
            self.event.mark(cursor.searched)
        if shown_trial is not reviewed:
            self.verdict.show(partial(verdict_lines, reviewed), keep_place=same_trial)
            self.why.display = reviewed.why.cause is not None
            self.why.entitle(why_title(reviewed.why), "x evidence · enter goes there")
            self.why.show(partial(why_lines, reviewed.why), keep_place=same_trial)
        self.verdict.select(cursor.listed)
        self.state.show(reviewed.reader, cursor.step)
        self.summary.redraw()

    def moved(self, moved: Pane.Moved) -> None:
        if moved.pane is self.timeline:
            self.cursor.go_to(self.timeline.index)
        elif moved.pane is self.verdict and isinstance(self.verdict.item, Discrepancy | Summary):
            self.cursor.choose(first_of(self.verdict.item))
        elif moved.pane is self.state.rows:
            self.state.tree.index = self.state.rows.index
        self.sync()

    def moved_sideways(self, moved: Pane.Sideways) -> None:
        if moved.pane is self.state.rows:
            self.state.tree.fold(moved.by > 0)
            self.state.sync_tree()
        else:
            self.move_steps(moved.by)

    def go_to_step(self, step: object) -> None:
        """Takes whatever a dialog closed with."""
        if type(step) is int:
            self.cursor.go_to_step(step)
            self.sync()

    def go_to_evidence(self, evidence: Evidence) -> None:
        self.cursor.go_to_evidence(evidence)
        self.sync()
        self.event.mark(evidence.value or "")

    def move_steps(self, by: int) -> None:
        self.cursor.move_steps(by)
        self.sync()

    def _row(self, entry: Entry, width: int) -> Line:
        return entry_row(self.reviewed, entry, width)

    def _summary(self, width: int, _height: int) -> list[Line]:
        cursor = self.cursor
        aim = cursor.subject().words if width > 110 else f"the {cursor.scope}"
        right = [
            ("following  " if cursor.following else "", "accent bold"),
            ("labels go to ", "muted"),
            (aim, "agent"),
        ]
        return [spread(standing(self.reviewed.trial.summary), [*right, (" (t)", "muted")], width)]
