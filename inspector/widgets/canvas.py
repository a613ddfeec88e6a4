"""The base of every line-drawn view. It repaints only the lines that changed."""

from collections.abc import Callable, Iterable
from itertools import islice, zip_longest
from time import monotonic
from typing import ClassVar, NamedTuple

from rich.segment import Segment
from textual import events
from textual.geometry import Offset, Region
from textual.strip import Strip
from textual.widget import Widget

from inspector.drawing.lines import Line, clip, flat
from inspector.themes import style_of


class Painted(NamedTuple):
    line: Line
    ground: str = ""
    """A tone for the whole row, such as the cursor's."""
    edge: Line | None = None
    """A mark for the last column, such as a part of the scroll bar."""


class _Press(NamedTuple):
    spot: Offset
    time: float
    widget: int


class Canvas(Widget):
    ALLOW_SELECT = False
    _last_press: ClassVar[_Press | None] = None
    """Shared by all views, since the first click of a double-click may put another view under the second."""

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id=id)
        self._painted: list[Painted] = []
        self._painted_size = self.size
        self._pressed_again = self._pressed_elsewhere = False

    def paint(self) -> list[Painted]:
        """The rows that are on screen."""
        raise NotImplementedError

    def pressed(self, event: events.MouseDown) -> None:
        """The mouse went down here, and not as the second half of a double-click."""

    def clicked(self, column: int, row: int) -> None:
        """A single click, or the first of a double-click."""

    def double_clicked(self, event: events.Click) -> None:
        """Both clicks were on this view."""

    def focus_on_click(self) -> bool:
        """Labels follow the focus, so a double-click must not focus what its first click uncovered."""
        last = Canvas._last_press
        soon = last is not None and monotonic() - last.time <= self.app.CLICK_CHAIN_TIME_THRESHOLD
        return not (last and soon and last.spot == self.app.mouse_position) and super().focus_on_click()

    def on_mouse_down(self, event: events.MouseDown) -> None:
        last, press = Canvas._last_press, _Press(event.screen_offset, event.time, id(self))
        soon = last is not None and press.time - last.time <= self.app.CLICK_CHAIN_TIME_THRESHOLD
        self._pressed_again = bool(last and soon and last.spot == press.spot)
        self._pressed_elsewhere = last is not None and last.widget != press.widget
        if not self._pressed_again:
            Canvas._last_press = press
            self.pressed(event)

    def on_click(self, event: events.Click) -> None:
        if event.chain == 1 and not self._pressed_again:
            self.clicked(event.x, event.y)
        elif event.chain == 2 and not self._pressed_elsewhere:
            self.double_clicked(event)

    def redraw(self) -> None:
        self._painted_size = width, height = self.size
        before, self._painted = self._painted, self.paint() if width > 0 and height > 0 else []
        rows = [row for row, (old, new) in enumerate(zip_longest(before, self._painted)) if old != new]
        if rows:
            self.refresh(*(Region(0, row, width, 1) for row in rows))

    def render_lines(self, crop: Region) -> list[Strip]:
        if self._painted_size != self.size:  # before the resize event comes, so that no frame is blank
            self._painted_size, self._painted = self.size, self.paint() if self.size.area else []
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        line, ground, edge = self._painted[y] if y < len(self._painted) else Painted([])
        base, look = self.rich_style, (self.app.current_theme.dark, not self.app.no_color)

        def segments(spans: Line, under: str) -> list[Segment]:
            return [
                Segment(flat(text), base + style_of(f"{tone} {under}", *look)) for text, tone in spans if text
            ]

        width = self.size.width - bool(edge)
        strip = Strip(segments(clip(line, width), ground)).adjust_cell_length(
            width, base + style_of(ground, *look)
        )
        return Strip([*strip, *segments(edge, "")], width + 1) if edge else strip


class Banner(Canvas):
    """A few lines that neither scroll nor take the focus."""

    def __init__(self, draw: Callable[[int, int], Iterable[Line]], id: str | None = None) -> None:
        super().__init__(id)
        self._draw = draw

    def paint(self) -> list[Painted]:
        return [Painted(line) for line in islice(self._draw(*self.size), self.size.height)]
