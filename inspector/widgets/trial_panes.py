"""The panes of a trial, kept in step with one cursor."""

from functools import partial
from itertools import accumulate, pairwise

from textual.app import ComposeResult
from textual.containers import Container
from textual.content import Content
from textual.geometry import Offset

from inspector.drawing.calls import reference_lines
from inspector.drawing.events import entry_lines, entry_row
from inspector.drawing.lines import Line, spread
from inspector.drawing.marks import standing
from inspector.drawing.states import expected_lines, initial_lines, node_line, step_lines
from inspector.drawing.verdict import verdict_lines, why_lines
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
"""The views of the state."""
_NUMBERED = {"verdict": "1 verdict", "why": "2 why", "event": "3 event", "step": "4 step"}
_TITLE_START = 3


class StatePanes:
    """The state at one step, under four tabs. The tree is a list and the others are a page."""

    def __init__(self, reader: TrialReader) -> None:
        self.tree = StateTree(reader.keys)
        self.page = Page(id="state")
        self.rows: RowList[Node] = RowList("", lambda node, width: node_line(self.tree, node, width), "tree")
        self._shown: tuple[TrialReader, int, str] | None = None
        only_the_last = reader.trial.summary.states == "final"
        self.tab = "step" if not only_the_last else "expected" if reader.outcome else "tree"

    @property
    def pane(self) -> Pane:
        return self.rows if self.tab == "tree" else self.page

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


class TrialPanes:
    """The timeline and its views. The screen passes on their messages, and calls `sync` after a move."""

    def __init__(self, cursor: Cursor, compact: bool) -> None:
        self.cursor = cursor
        self.timeline: RowList[Entry] = RowList("Timeline", self._row, "timeline")
        self.event, self.verdict, self.why = Page(id="event"), Page(id="verdict"), Page(id="why")
        self.state = StatePanes(cursor.reviewed.reader)
        self.summary = Banner(self._summary, "summary")
        self.compact = compact
        """Whether only one view stands beside the timeline."""
        self.view = "event" if cursor.following else "verdict"
        self._view_of_steps = "event"
        """The last view that was chosen of those that follow the timeline."""
        self._shown: tuple[ReviewedTrial | None, Entry | None] = None, None
        self._arrange()

    @property
    def reviewed(self) -> ReviewedTrial:
        return self.cursor.reviewed

    def compose(self) -> ComposeResult:
        yield self.summary
        views = self.verdict, self.event, self.state.page, self.state.rows, self.why
        yield Container(self.timeline, *views, id="panes")

    def pane_of(self, view: str) -> Pane:
        pages = {"verdict": self.verdict, "why": self.why, "event": self.event}
        return pages.get(view, self.state.rows if view == "tree" else self.state.page)

    def show_view(self, view: str) -> None:
        """Shows a view. If that hides the pane that has the focus, the focus goes to the new one."""
        had_focus = self.timeline.screen.focused
        self.view, self.state.tab = view, view if view in TABS else self.state.tab
        self._view_of_steps = self._view_of_steps if view in ("verdict", "why") else view
        self._arrange()
        if had_focus and not had_focus.display:
            self.timeline.screen.set_focus(self.pane_of(view))
        self.sync()

    def resize(self, compact: bool) -> None:
        if compact != self.compact:
            self.compact, self._shown = compact, (None, None)
            self.show_view(self.view)

    def view_at(self, spot: Offset) -> str | None:
        """The view whose name stands at this spot of a pane's frame."""
        view = self.view if self.compact else self.state.tab
        frame, names = self.pane_of(view).region, self._names_on(view)
        edges = accumulate((len(name) + 1 for name in names.values()), initial=frame.x + _TITLE_START)
        spans = zip(names, pairwise(edges), strict=True) if spot.y == frame.y else ()
        return next((each for each, (start, end) in spans if start <= spot.x < end), None)

    def sync(self) -> None:
        """Shows where the cursor is."""
        cursor, reviewed, (shown_trial, shown_entry) = self.cursor, self.reviewed, self._shown
        same_trial = shown_trial is not None and shown_trial.id == reviewed.id
        self._shown = reviewed, cursor.entry
        self.timeline.show(cursor.entries, cursor.index)
        if shown_entry is not cursor.entry:
            same_entry = same_trial and shown_entry == cursor.entry
            self.event.show(partial(entry_lines, reviewed, cursor.entry), keep_place=same_entry)
            self.event.mark(cursor.searched)
        if shown_trial is not reviewed:
            verdict = partial(verdict_lines, reviewed, cursor.calls, compact=self.compact)
            self.verdict.show(verdict, keep_place=same_trial)
            self.why.show(partial(why_lines, reviewed.why), keep_place=same_trial)
            self._arrange()
        self.verdict.select(cursor.listed)
        if self.state.pane.display:
            self.state.show(reviewed.reader, cursor.step)
        self.summary.redraw()

    def show_step(self) -> None:
        """The reviewer has moved along the timeline, so a small screen shows what is there."""
        if self.compact and self.view != self._view_of_steps:
            self.show_view(self._view_of_steps)
        self.sync()

    def moved(self, moved: Pane.Moved) -> None:
        if moved.pane is self.timeline:
            self.cursor.go_to(self.timeline.index)
            self.show_step()
            return
        if moved.pane is self.verdict and isinstance(self.verdict.item, Discrepancy | Summary):
            self.cursor.choose(first_of(self.verdict.item))
        elif moved.pane is self.why and isinstance(self.why.item, Evidence):
            self.go_to_evidence(self.why.item)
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
        """Moves to the step that a dialog closed with, if it closed with one."""
        if type(step) is int:
            self.cursor.go_to_step(step)
            self.show_step()

    def go_to_evidence(self, evidence: Evidence) -> None:
        self.cursor.go_to_evidence(evidence)
        self.sync()
        self.event.mark(evidence.value or "")

    def move_steps(self, by: int) -> None:
        self.cursor.move_steps(by)
        self.show_step()

    def _arrange(self) -> None:
        explained = self.reviewed.why.cause is not None
        self.view = "verdict" if self.view == "why" and not explained else self.view
        views = [self.view] if self.compact else ["verdict", "event", self.state.tab, *["why"] * explained]
        shown = {self.pane_of(view): view for view in views}
        for pane in (self.verdict, self.why, self.event, self.state.page, self.state.rows):
            pane.display = pane in shown
        for framed, view in shown.items():
            names = self._names_on(view)
            looks = ("bold reverse" if each == view and len(names) > 1 else "not bold" for each in names)
            framed.border_title = Content(" ").join(map(Content.styled, names.values(), looks))

    def _names_on(self, view: str) -> dict[str, str]:
        """The views that a pane's frame names: all of them where it stands alone."""
        every = ["verdict", *["why"] * (self.reviewed.why.cause is not None), "event", *TABS]
        return {
            each: _NUMBERED.get(each, each)
            for each in (every if self.compact else TABS if view in TABS else [view])
        }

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
