"""Framed views that scroll. They do so by themselves, since a ScrollView lays out the screen at each step."""

from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from textual import events
from textual.content import Content
from textual.geometry import Offset
from textual.message import Message

from inspector.actions import MOVES
from inspector.drawing.lines import Line, clip, prose
from inspector.widgets.canvas import Canvas, Painted
from recorder.text import one_line

_WHEEL_LINES = 3
Item = TypeVar("Item")
_MARGIN = 3


class Pane(Canvas, can_focus=True):
    BINDINGS = MOVES

    class Moved(Message):
        """The user moved the cursor."""

        def __init__(self, pane: "Pane") -> None:
            super().__init__()
            self.pane = pane

    class Sideways(Message):
        def __init__(self, pane: "Pane", by: int) -> None:
            super().__init__()
            self.pane, self.by = pane, by

    def __init__(self, title: str = "", id: str | None = None) -> None:
        super().__init__(id)
        self.top = 0
        self._names = ("", "")
        self._pressed_at: Offset | None = None
        self.entitle(title)

    @property
    def text_width(self) -> int:
        """The width that is left beside the cursor's mark and the scroll bar."""
        return max(self.size.width - 2, 4)

    def count(self) -> int:
        raise NotImplementedError

    def line(self, row: int) -> Line:
        raise NotImplementedError

    def selected_rows(self) -> range:
        return range(0)

    def pick(self, row: int, column: int) -> None:
        """Moves the cursor to where the mouse was clicked."""

    def moved(self) -> None:
        """Repaints after the screen has followed the cursor, so that all panes change in one frame."""
        if self.is_attached:  # its screen may have closed while a query ran
            self.screen.post_message(self.Moved(self))
            self.screen.call_later(self.redraw)

    def entitle(self, title: str, subtitle: str = "") -> None:
        if (title, subtitle) != self._names:
            self._names = title, subtitle
            self.border_title = Content(one_line(title)) if title else None
            self.border_subtitle = Content(one_line(subtitle)) if subtitle else None

    def paint(self) -> list[Painted]:
        height, count, selected = self.size.height, self.count(), self.selected_rows()
        self.top = max(0, min(self.top, count - height))
        length = max(1, height * height // count) if count > height else 0
        start = round(self.top / (count - height) * (height - length)) if length else 0
        mark = "▌", "accent" if self.has_focus else "muted"
        ground = "cursor" if self.has_focus and len(selected) == 1 else "resting"
        edges: dict[int, Line] = {self.top + row: [("▐", "faint")] for row in range(start, start + length)}
        if self.top + height < count:
            edges[self.top + height - 1] = [("↓", "warn bold")]
        return [
            Painted(
                [mark if row in selected else (" ", ""), *self.line(row)],
                ground if row in selected else "",
                edges.get(row),
            )
            for row in range(self.top, min(count, self.top + height))
        ]

    def reveal(self, rows: range, margin: int = 0) -> None:
        """Scrolls no further than it takes to show these rows, of which the first matters most."""
        margin = min(margin, (self.size.height - 1) // 2)
        self.top = max(0, min(max(self.top, rows.stop + margin - self.size.height), rows.start - margin))

    def scroll_by(self, rows: int) -> None:
        self.top = max(0, self.top + rows)
        self.redraw()

    def action_move(self, by: int) -> None:
        self.scroll_by(by)

    def action_page(self, by: int) -> None:
        self.action_move(by * max(self.size.height - 1, 1))

    def action_edge(self, by: int) -> None:
        self.action_move(by * self.count())

    def action_sideways(self, by: int) -> None:
        self.post_message(self.Sideways(self, by))

    def watch_has_focus(self, _has_focus: bool) -> None:
        super().watch_has_focus(_has_focus)
        self.redraw()

    def on_mouse_scroll_down(self) -> None:
        self.scroll_by(_WHEEL_LINES)

    def on_mouse_scroll_up(self) -> None:
        self.scroll_by(-_WHEEL_LINES)

    def pressed(self, event: events.MouseDown) -> None:
        """Chooses the row now, since a pane that grows with the focus has moved by the click."""
        self._pressed_at = event.screen_offset
        self._point_at(event)

    def _point_at(self, event: events.MouseEvent) -> None:
        if (spot := event.get_content_offset(self)) is None:
            return
        if spot.x == self.size.width - 1:
            self.scroll_by(round(spot.y / max(self.size.height - 1, 1) * self.count()) - self.top)
        elif self.top + spot.y < self.count():
            self.pick(self.top + spot.y, spot.x - 1)

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if event.button == 1 and self.has_focus and self._pressed_at not in (None, event.screen_offset):
            self._point_at(event)

    def double_clicked(self, event: events.Click) -> None:
        if event.get_content_offset(self) is not None:
            self.app.call_next(self.app.run_action, "open", self.screen)


class RowList(Pane, Generic[Item]):
    """A list with a cursor. Only the rows on screen are drawn, so its length costs nothing."""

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
