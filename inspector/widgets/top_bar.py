"""The first line of every screen: where you are, how the run stands, and who is reviewing."""

from collections.abc import Callable

from inspector.drawing.lines import Line, pad, spread
from inspector.widgets.canvas import Canvas, Painted

_BRAND = (" trialscope ", "accent badge")


class TopBar(Canvas):
    def __init__(self, left: Callable[[], Line], right: Callable[[], Line] = list) -> None:
        super().__init__("top")
        self._left, self._right, self._told = left, right, ""

    def tell(self, text: str) -> None:
        self._told = text
        self.redraw()

    def paint(self) -> list[Painted]:
        if self._told:
            return [Painted(pad([_BRAND, (f" {self._told} ", "good badge")], self.size.width))]
        left, right = [_BRAND, (" ", ""), *self._left()], [*self._right(), (" ", "")]
        if reviewer := self.app.sub_title:
            right.append((f" {reviewer} ", "agent badge"))
        return [Painted(spread(left, right, self.size.width))]
