"""Text to read, in which blocks may be selected. Lines are made only as far as it has been scrolled."""

from collections.abc import Callable, Iterable, Iterator

from textual.geometry import Size

from inspector.drawing.lines import Block, Line, prose
from inspector.widgets.canvas import Painted
from inspector.widgets.pane import Pane
from recorder.errors import TrialscopeError

Draw = Callable[[int], Iterable[Line | Block]]
_MOST_LINES = 1000
"""The most lines that one key makes, so that the end of a huge text never stalls the screen."""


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

    @property
    def item(self) -> object:
        """That of the selected block."""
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
        return super().paint()

    def pick(self, row: int, column: int) -> None:
        for place, (_, rows) in enumerate(self._blocks):
            if row in rows:
                self._choose(place)

    def action_move(self, by: int) -> None:
        """To the next block if it is near, and else by lines, so that a tall block can be read."""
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
        """False if there was nothing more to make."""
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
