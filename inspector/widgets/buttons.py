"""A dialog's buttons. Each shows the key that does the same, so none needs the focus."""

from textual import events

from inspector.drawing.lines import Line, width_of
from inspector.widgets.canvas import Canvas, Painted


class Buttons(Canvas):
    def __init__(self, verb: str = "") -> None:
        super().__init__()
        self.verb = verb
        """What enter does, if anything."""
        self._spots: dict[str, range] = {}

    def paint(self) -> list[Painted]:
        buttons = {"dismiss": ("[ Close · esc ]", "mark")}
        if self.verb:
            buttons = {
                "submit": (f"[ {self.verb[0].upper()}{self.verb[1:]} · enter ]", "accent badge")
            } | buttons
        spare = self.size.width - sum(width_of([each]) + 2 for each in buttons.values())
        line: Line = [(" " * max(spare, 0), "")]
        self._spots = {}
        for action, button in buttons.items():
            start = width_of(line) + 1
            line += [(" ", ""), button, (" ", "")]
            self._spots[action] = range(start, start + width_of([button]))
        return [Painted(line)]

    def on_click(self, event: events.Click) -> None:
        for action, columns in self._spots.items():
            if event.x in columns:
                self.app.call_next(self.app.run_action, action, self.screen)
