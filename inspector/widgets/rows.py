"""A list with a cursor. Only the rows on screen are drawn, so its length costs nothing."""

from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from inspector.drawing.lines import Line, clip, prose
from inspector.widgets.canvas import Painted
from inspector.widgets.pane import Pane

Item = TypeVar("Item")
_MARGIN = 3


class RowList(Pane, Generic[Item]):
    def __init__(
        self, title: str, draw: Callable[[Item, int], Line], id: str | None = None, empty: str = ""
    ) -> None:
        super().__init__(title, id)
        self.items: Sequence[Item] = ()
        self.index = 0
        self.empty = empty
        self._draw = draw
        self._revealed: tuple[int, int] | None = None

    @property
    def item(self) -> Item | None:
        return self.items[self.index] if self.index < len(self.items) else None

    def show(self, items: Sequence[Item], index: int | None = None) -> None:
        self.items = items
        self._place(self.index if index is None else index)
        self.redraw()

    def show_keeping(self, items: Sequence[Item], key: Callable[[Item], object]) -> None:
        """The cursor stays on its item wherever that has moved, or the next key would meet another."""
        if items is not self.items:
            chosen = None if self.item is None else key(self.item)
            self.show(items, next((row for row, each in enumerate(items) if key(each) == chosen), None))

    def go_to(self, index: int) -> None:
        self._revealed = None
        self._place(index)
        self.moved()

    def _place(self, index: int) -> None:
        self.index = max(0, min(index, len(self.items) - 1))

    def count(self) -> int:
        return len(self.items)

    def line(self, row: int) -> Line:
        return clip(self._draw(self.items[row], self.text_width), self.text_width)

    def selected_rows(self) -> range:
        return range(self.index, self.index + 1)

    def paint(self) -> list[Painted]:
        if not self.items:
            return [Painted([(" ", ""), *line]) for line in prose(self.empty, self.text_width)]
        if self._revealed != (self.index, self.size.height):  # or the wheel could not leave the cursor
            self._revealed = self.index, self.size.height
            self.reveal(self.selected_rows(), _MARGIN)
        return super().paint()

    def pick(self, row: int, column: int) -> None:
        self.go_to(row)
        self._revealed = self.index, self.size.height  # the row stays under the mouse

    def action_move(self, by: int) -> None:
        self.go_to(self.index + by)
