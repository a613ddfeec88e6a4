"""Tasks or tags by runs. The runs' names and figures stay on top, and columns scroll with the cursor."""

from collections.abc import Mapping, Sequence

from rich.cells import cell_len

from inspector.drawing.lines import Line, clip, cut_in_middle, meter, pad
from inspector.widgets.pane import RowList
from recorder.review.statistics import Score

_NARROWEST, _WIDEST = 14, 28
_SHORTEST_NAME, _LONGEST_NAME = 19, 36


class RunTable(RowList[str]):
    def __init__(self, runs: int) -> None:
        super().__init__("", self._row, "table")
        self.runs, self.column = runs, runs - 1
        self._scores: Mapping[str, Sequence[Score | None]] = {}
        self._longest = self._first = 0

    def show_scores(self, scores: Mapping[str, Sequence[Score | None]]) -> None:
        """Rows on which the runs differ most come first."""
        self._scores, self._longest = scores, max(map(cell_len, scores), default=0)
        self.show(sorted(scores, key=lambda name: -_spread(scores[name])), 0)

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
        return self.columns([(cut_in_middle(name, self._shape()[0] - 1), "bold" if chosen else "")], cells)

    def _cell(self, score: Score | None, chosen: bool) -> Line:
        if score is None:
            return [(" - ", "muted badge" if chosen else "muted")]
        mark, tone = (
            ("✓", "good") if score.passed == score.scored else ("±", "warn") if score.passed else ("✗", "bad")
        )
        text = f" {mark} {score.passed:,}/{score.scored:,} ".ljust(9)
        bar = meter(score.passed / score.scored, 10, tone) if self.cell_width >= len(text) + 12 else []
        return clip([(text, f"{tone} badge" if chosen else tone), (" ", ""), *bar], self.cell_width)


def _spread(scores: Sequence[Score | None]) -> float:
    shares = [score.passed / score.scored for score in scores if score]
    return max(shares, default=0) - min(shares, default=0)
