"""The panes of a trial, kept in step with one cursor."""

from functools import partial
from itertools import accumulate, pairwise

from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical
from textual.content import Content

from inspector.drawing.calls import reference_lines
from inspector.drawing.events import entry_lines, entry_row
from inspector.drawing.lines import Line, spread
from inspector.drawing.marks import standing
from inspector.drawing.states import expected_lines, initial_lines, node_line, step_lines
from inspector.drawing.verdict import verdict_lines, why_lines, why_title
from inspector.models.reviewed_trial import ReviewedTrial
from inspector.models.timeline import Cursor, Entry
from inspector.models.tree import Node, StateTree
from inspector.widgets.canvas import Banner
from inspector.widgets.page import Page
from inspector.widgets.pane import Pane, RowList
from recorder.diagnosis.evidence import Evidence
from recorder.errors import BadInput
from recorder.records.verdicts import Discrepancy
from recorder.review.trial_reader import TrialReader
from recorder.state.summary import Summary
from recorder.wording.discrepancies import first_of

_PAGES = {"step": step_lines, "expected": expected_lines, "initial": initial_lines}
TABS = (*_PAGES, "tree")
_NAMES = [f"{number} {tab}" for number, tab in enumerate(TABS, 1)]
_TITLE_START = 3


class StatePanes:
    """The state at one step, under four tabs. The tree is a list and the others are a page."""

    def __init__(self, reader: TrialReader) -> None:
        self.tree = StateTree(reader.keys)
        self.page = Page(id="state")
        self.rows: RowList[Node] = RowList("", lambda node, width: node_line(self.tree, node, width), "tree")
        self._shown: tuple[TrialReader, int, str] | None = None
        self.tab = ""
        only_the_last = reader.trial.summary.states == "final"
        self.switch("step" if not only_the_last else "expected" if reader.outcome else "tree")

    @property
    def pane(self) -> Pane:
        return self.rows if self.tab == "tree" else self.page

    def switch(self, tab: str) -> None:
        self.tab = tab
        self.rows.display, self.page.display = tab == "tree", tab != "tree"
        self.pane.border_title = _tabs(tab)

    def show(self, reader: TrialReader, step: int) -> None:
        if self._shown == (reader, step, self.tab):
            return
        same_place = self._shown is not None and self._shown[1:] == (step, self.tab)
        self._shown = reader, step, self.tab
        if reader.trial.history and not reader.stepwise:
            step = reader.last_step  # the only state that the log kept
        if self.tab == "tree":
            self._show_tree(reader, step)
        elif reader.trial.history is None:
            self.page.show(partial(reference_lines, reader), keep_place=True)
        else:
            self.page.show(partial(_PAGES[self.tab], reader, step), keep_place=same_place)

    def sync_tree(self) -> None:
        self.rows.show(self.tree.nodes, self.tree.index)

    def _show_tree(self, reader: TrialReader, step: int) -> None:
        try:
            self.tree.show(reader.state(step), reader.trial.history and reader.trial.history.initial)
            self.rows.empty = "The state is empty."
        except BadInput as error:
            self.rows.empty = str(error)
        self.rows.border_subtitle = f"after step {step}"
        self.sync_tree()


def tab_at(column: int) -> str | None:
    """The tab whose name stands in this column of the frame."""
    edges = accumulate((len(name) + 1 for name in _NAMES), initial=_TITLE_START)
    return next(
        (tab for tab, (start, end) in zip(TABS, pairwise(edges), strict=True) if start <= column < end), None
    )


def _tabs(chosen: str) -> Content:
    looks = ("bold reverse" if tab == chosen else "not bold" for tab in TABS)
    return Content(" ").join(Content.styled(name, look) for name, look in zip(_NAMES, looks, strict=True))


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
