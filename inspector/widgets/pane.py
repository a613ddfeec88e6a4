"""A framed view that scrolls. It does so by itself: a ScrollView would lay out the screen at each step."""

from textual import events
from textual.content import Content
from textual.geometry import Offset
from textual.message import Message

from inspector.actions import bindings_of
from inspector.drawing.lines import Line
from inspector.text import one_line
from inspector.widgets.canvas import Canvas, Painted

_WHEEL_LINES = 3


class Pane(Canvas, can_focus=True):
    BINDINGS = bindings_of("pane")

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
        self._pressed: tuple[Offset | None, float] = None, 0
        self.entitle(title)

    @property
    def text_width(self) -> int:
        """One column is for the cursor's mark, and one for the scroll bar."""
        return max(self.size.width - 2, 4)

    def count(self) -> int:
        raise NotImplementedError

    def line(self, row: int) -> Line:
        raise NotImplementedError

    def selected_rows(self) -> range:
        return range(0)

    def pick(self, row: int, column: int) -> None:
        """Move the cursor to where the mouse was clicked."""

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
        return [
            Painted(
                [mark if row in selected else (" ", ""), *self.line(row)],
                ground if row in selected else "",
                [("▐", "faint")] if start <= row - self.top < start + length else None,
            )
            for row in range(self.top, min(count, self.top + height))
        ]

    def reveal(self, rows: range, margin: int = 0) -> None:
        """Scroll no further than it takes. The first row matters most."""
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

    def on_mouse_down(self, event: events.MouseDown) -> None:
        """By the time of the click, a pane that grows with the focus has moved. So may its rows have, by the
        second press of a double-click, which must open the row that the first one chose."""
        (spot, at), self._pressed = self._pressed, (event.screen_offset, event.time)
        if spot != event.screen_offset or event.time - at > self.app.CLICK_CHAIN_TIME_THRESHOLD:
            self._point_at(event)

    def _point_at(self, event: events.MouseEvent) -> None:
        if (spot := event.get_content_offset(self)) is None:
            return
        if spot.x == self.size.width - 1:
            self.scroll_by(round(spot.y / max(self.size.height - 1, 1) * self.count()) - self.top)
        elif self.top + spot.y < self.count():
            self.pick(self.top + spot.y, spot.x - 1)

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if event.button == 1 and self.has_focus and event.screen_offset != self._pressed[0]:
            self._point_at(event)

    def on_click(self, event: events.Click) -> None:
        if event.chain == 2 and event.get_content_offset(self) is not None:
            self.app.call_next(self.app.run_action, "open", self.screen)
