"""The footer: as many of the screen's actions as fit, and always the way to the rest."""

from collections.abc import Callable

from textual import events

from inspector.actions import Action
from inspector.drawing.lines import Line, pad, width_of
from inspector.widgets.canvas import Canvas, Painted

_ALWAYS = ("back", "help", "app.quit")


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

    def on_click(self, event: events.Click) -> None:
        for columns, action in self._spots:
            if event.x in columns:
                self.app.call_next(self.app.run_action, action.name, self.screen)
                return


def _hint(action: Action) -> Line:
    return [(f" {action.shown_keys[0]}", "accent bold"), (f" {action.footer} ", "muted")]
