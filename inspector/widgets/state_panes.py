"""The state at one step, under four tabs. The tree is a list and the others are a page."""

from functools import partial
from itertools import accumulate, pairwise

from textual.content import Content

from inspector.drawing.calls import reference_lines
from inspector.drawing.states import expected_lines, initial_lines, node_line, step_lines
from inspector.models.tree import Node, StateTree
from inspector.widgets.page import Page
from inspector.widgets.pane import Pane
from inspector.widgets.rows import RowList
from recorder.errors import BadInput
from recorder.review.trial_reader import TrialReader

_PAGES = {"step": step_lines, "expected": expected_lines, "initial": initial_lines}
TABS = (*_PAGES, "tree")
_NAMES = [f"{number} {tab}" for number, tab in enumerate(TABS, 1)]
_TITLE_START = 3


class StatePanes:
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
