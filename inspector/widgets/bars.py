"""The first line of every screen, which says where you are, and the last, which offers its keys."""

from collections.abc import Callable

from inspector.actions import Action
from inspector.drawing.lines import Line, pad, spread, width_of
from inspector.widgets.canvas import Canvas, Painted

_BRAND = (" trialscope ", "accent badge")
_ALWAYS = ("back", "commands", "help")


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


class KeyBar(Canvas):
    def __init__(self, available: Callable[[], list[Action]]) -> None:
        super().__init__()
        self._available = available
        self._spots: list[tuple[range, Action]] = []

    def paint(self) -> list[Painted]:
        offered = [action for action in self._available() if action.footer]
        last = [action for action in offered if action.name in _ALWAYS]
        room = self.size.width - sum(width_of(_hint(action)) for action in last)
        line: Line = []
        self._spots = []

        def add(action: Action) -> None:
            start = width_of(line)
            line.extend(_hint(action))
            self._spots.append((range(start, width_of(line)), action))

        for action in offered:
            if action not in last and width_of(line + _hint(action)) <= room:
                add(action)
        line[:] = pad(line, max(room, 0))
        for action in last:
            add(action)
        return [Painted(line)]

    def clicked(self, column: int, row: int) -> None:
        for columns, action in self._spots:
            if column in columns:
                self.app.call_next(self.app.run_action, action.name, self.screen)
                return


def _hint(action: Action) -> Line:
    return [(f" {action.shown_key}", "accent bold"), (f" {action.footer} ", "muted")]
