"""Tasks or tags by runs. The runs' names and figures stay on top, and columns scroll with the cursor."""

from collections.abc import Mapping, Sequence

from rich.cells import cell_len

from inspector.drawing.lines import Line, clip, cut_in_middle, meter, pad, spread
from inspector.models.sorting import Sorting
from inspector.widgets.pane import RowList
from recorder.review.statistics import Score
from recorder.text import natural_key

_CHANGE_TONES = {"broken": "bad bold", "fixed": "good bold"}
_NARROWEST, _WIDEST = 14, 28
_SHORTEST_NAME, _LONGEST_NAME = 19, 36


class RunTable(RowList[str]):
    def __init__(self, runs: int) -> None:
        super().__init__("", self._row, "table")
        self.runs, self.column = runs, runs - 1
        self._scores: Mapping[str, Sequence[Score | None]] = {}
        self._changes: Mapping[str, str] = {}
        self._longest = self._first = 0
        self.sorting: Sorting[str] = Sorting({"difference": self._difference, "name": natural_key})

    def show_scores(self, scores: Mapping[str, Sequence[Score | None]], changes: Mapping[str, str]) -> None:
        """`changes` says of each task whether the last run has fixed or broken it."""
        self._scores, self._changes = scores, changes
        self._longest = max(map(cell_len, scores), default=0) + len(" broken")
        self.show(self.sorting.applied_to(scores), 0)

    def columns(self, name: Line, cells: Sequence[Line]) -> Line:
        """One line in the table's columns, from a cell for each run."""
        names, each, shown = self._shape()
        line = [*pad(name, names - 1), ("‹" if shown.start else " ", "muted")]
        for run in shown:
            line += [*pad(cells[run], each - 1), ("›" if run == shown[-1] < self.runs - 1 else " ", "muted")]
        return line

    @property
    def cell_width(self) -> int:
        return self._shape()[1] - 1

    def action_sideways(self, by: int) -> None:
        self.column = max(0, min(self.column + by, self.runs - 1))
        self.moved()

    def pick(self, row: int, column: int) -> None:
        names, each, shown = self._shape()
        if column >= names:
            self.column = min(shown.start + (column - names) // each, shown[-1])
        super().pick(row, column)

    def _shape(self) -> tuple[int, int, range]:
        """The width of the names, that of a run, and the runs in view."""
        width = self.text_width
        names = min(max(self._longest + 2, _SHORTEST_NAME), _LONGEST_NAME, max(width // 3, 2))
        each = max(_NARROWEST, min((width - names) // self.runs, _WIDEST))
        fit = max(1, min((width - names) // each, self.runs))
        self._first = min(max(self._first, self.column - fit + 1), self.column, self.runs - fit)
        return names, each, range(self._first, self._first + fit)

    def _row(self, name: str, _width: int) -> Line:
        scores, chosen = self._scores[name], name == self.item
        cells = [self._cell(score, chosen and run == self.column) for run, score in enumerate(scores)]
        change, room = self._changes.get(name, ""), self._shape()[0] - 2
        mark = [(change, _CHANGE_TONES[change])] if change in _CHANGE_TONES else []
        title = cut_in_middle(name, room - (len(change) + 1 if mark else 0))
        return self.columns(spread([(title, "bold" if chosen else "")], mark, room), cells)

    def _difference(self, name: str) -> tuple[bool, float]:
        """What is broken comes first, and then the rows on which the runs differ most."""
        shares = [score.passed / score.scored for score in self._scores[name] if score]
        return self._changes.get(name) != "broken", min(shares, default=0) - max(shares, default=0)

    def _cell(self, score: Score | None, chosen: bool) -> Line:
        if score is None:
            return [(" - ", "muted badge" if chosen else "muted")]
        mark, tone = (
            ("✓", "good") if score.passed == score.scored else ("±", "warn") if score.passed else ("✗", "bad")
        )
        text = f" {mark} {score.passed:,}/{score.scored:,} ".ljust(9)
        bar = meter(score.passed / score.scored, 10, tone) if self.cell_width >= len(text) + 12 else []
        return clip([(text, f"{tone} badge" if chosen else tone), (" ", ""), *bar], self.cell_width)
