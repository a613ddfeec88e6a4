"""Text to read, in which blocks may be selected. Lines are made only as far as it has been scrolled."""

from collections.abc import Callable, Iterable, Iterator
from itertools import groupby

from textual.geometry import Size

from inspector.drawing.lines import Block, Line, plain, prose
from inspector.models.matching import Spot, spots
from inspector.widgets.canvas import Painted
from inspector.widgets.pane import Pane
from recorder.errors import TrialscopeError

Draw = Callable[[int], Iterable[Line | Block]]
_MOST_LINES = 1000
"""The most lines that one key makes, so that the end of a huge text never stalls the screen."""
_MOST_SEARCHED, _MOST_OVERLAP = 100_000, 20
"""Lines that a search makes, and that one match may span."""


class Page(Pane):
    def __init__(self, title: str = "", id: str | None = None, *, selectable: bool = True) -> None:
        super().__init__(title, id)
        self._selectable = selectable
        self._draw: Draw = lambda _: ()
        self._source: Iterator[Line | Block] = iter(())
        self._lines: list[Line] = []
        self._blocks: list[tuple[object, range]] = []
        self._in_block = False
        self._chosen = 0
        self._made_for: Size | None = None
        self._wanted: object = None
        self._marked = ""
        self._match: Spot | None = None
        self._seeking = False

    @property
    def item(self) -> object:
        """The item that the selected block stands for."""
        return self._blocks[self._chosen][0] if self._chosen < len(self._blocks) else None

    def show(self, draw: Draw, *, keep_place: bool = False) -> None:
        self._draw, self._made_for = draw, None
        if not keep_place:
            self.top = self._chosen = 0
        self.redraw()

    def select(self, item: object) -> None:
        if item is not self.item:
            self._wanted = item
            self.redraw()

    def mark(self, text: str) -> None:
        """Marks a text wherever it stands, and scrolls to its first match from the selected block on."""
        if text or self._marked:
            self._marked, self._match, self._seeking = text, None, bool(text)
            self.redraw()

    def next_mark(self, by: int) -> bool:
        """Moves to the next match in the selected block, or on a page with no blocks. False if there is
        none."""
        if self._match is None:
            return False
        rows = self.selected_rows() or range(_MOST_SEARCHED)
        if by > 0:
            starts = self._matches_from(self._match.row, rows.stop)
            match = next((start for start in starts if start > self._match), None)
        else:
            starts = self._matches_from(rows.start, self._match.row + 1)
            match = max((start for start in starts if start < self._match), default=None)
        if match:
            self._show_match(match)
            self.redraw()
        return match is not None

    def count(self) -> int:
        return len(self._lines)

    def line(self, row: int) -> Line:
        return self._lines[row]

    def selected_rows(self) -> range:
        return self._blocks[self._chosen][1] if self._chosen < len(self._blocks) else range(0)

    def paint(self) -> list[Painted]:
        if self._made_for != self.size:
            self._made_for, self._lines, self._blocks, self._in_block = self.size, [], [], False
            self._source = self._drawn(self.text_width)
        if self._wanted is not None:
            self._find(self._wanted)
        self._make(self.top + 2 * self.size.height)
        if self._seeking:
            self._seeking = False
            if match := next(self._matches_from(self.selected_rows().start, _MOST_SEARCHED), None):
                self._show_match(match)
        painted = super().paint()
        return self._with_marks(painted) if self._marked else painted

    def pick(self, row: int, column: int) -> None:
        for place, (_, rows) in enumerate(self._blocks):
            if row in rows:
                self._choose(place)

    def action_move(self, by: int) -> None:
        """Moves to the next block if it is near, and else by lines, so that a tall block can be read."""
        place, near = self._chosen + by, range(self.top - 2, self.top + self.size.height + 2)
        if abs(by) == 1 and 0 <= place < len(self._blocks):
            rows = self._blocks[place][1]
            if (rows.start if by > 0 else rows.stop - 1) in near:
                self._choose(place)
                return
        self.scroll_by(by)

    def action_edge(self, by: int) -> None:
        self._make(self.count() + (_MOST_LINES if by > 0 else 0))
        self.scroll_by(by * self.count())

    def _matches_from(self, start: int, stop: int) -> Iterator[Spot]:
        """Makes lines only as far as the caller reads."""
        for first in range(start, stop, _MOST_LINES):
            self._make(first + _MOST_LINES + _MOST_OVERLAP)
            texts = [plain(line) for line in self._lines[first : first + _MOST_LINES + _MOST_OVERLAP]]
            if not texts:
                return
            yield from (match[0] for match in spots(texts, self._marked, first) if match[0].row < stop)

    def _show_match(self, match: Spot) -> None:
        self._match = match
        self.reveal(range(match.row, match.row + 1), margin=3)
        self._make(self.top + 2 * self.size.height)

    def _with_marks(self, painted: list[Painted]) -> list[Painted]:
        first = max(self.top - _MOST_OVERLAP, 0)
        texts = [plain(line) for line in self._lines[first : self.top + len(painted) + _MOST_OVERLAP]]
        for match in spots(texts, self._marked, first):
            for row, own in groupby(match, lambda spot: spot.row):
                if 0 <= (at := row - self.top) < len(painted):
                    columns = [spot.column + 1 for spot in own]  # after the cursor's column
                    line = _toned(painted[at].line, range(columns[0], columns[-1] + 1), "warn badge")
                    painted[at] = painted[at]._replace(line=line)
        return painted

    def _choose(self, place: int) -> None:
        self._chosen = place
        self.reveal(self.selected_rows())
        self.moved()

    def _find(self, item: object) -> None:
        self._wanted, place = None, 0
        while place < len(self._blocks) or self._make(self.count() + self.size.height):
            if place < len(self._blocks) and self._blocks[place][0] is item:
                self._chosen = place
                self._make(self.selected_rows().start + self.size.height)
                rows = self.selected_rows()
                # What stands above the first block is worth keeping in view.
                self.reveal(rows if place else range(min(rows.stop, rows.start + 4)))
                if rows.start >= self.top + self.size.height:
                    self.reveal(rows)
                return
            place += place < len(self._blocks)

    def _make(self, lines: int) -> bool:
        """Draws further lines, up to this many in all. Returns False if there were no more."""
        before = self.count()
        while self.count() < lines and (made := next(self._source, None)) is not None:
            if isinstance(made, Block):
                self._in_block = self._selectable and made.item is not None
                if self._in_block:
                    self._blocks.append((made.item, range(self.count(), self.count())))
                continue
            self._lines.append(made)
            if self._in_block:
                item, rows = self._blocks[-1]
                self._blocks[-1] = item, range(rows.start, self.count())
        return self.count() > before

    def _drawn(self, width: int) -> Iterator[Line | Block]:
        try:
            yield from self._draw(width)
        except TrialscopeError as error:  # such as a state that the log did not keep
            yield from prose(str(error), width, "warn")


def _toned(line: Line, columns: range, tone: str) -> Line:
    spans: Line = []
    at = 0
    for text, own in line:
        start, stop = (max(0, min(edge - at, len(text))) for edge in (columns.start, columns.stop))
        spans += [(text[:start], own), (text[start:stop], tone), (text[stop:], own)]
        at += len(text)
    return [span for span in spans if span[0]]
