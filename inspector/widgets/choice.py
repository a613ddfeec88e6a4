"""One of a few words, chosen with the arrows or the mouse."""

from collections.abc import Sequence

from textual import events
from textual.binding import Binding

from inspector.widgets.canvas import Canvas, Painted


class Choice(Canvas, can_focus=True):
    BINDINGS = [Binding("right,l,space", "move(1)"), Binding("left,h", "move(-1)")]

    def __init__(self, words: Sequence[str], value: str) -> None:
        super().__init__()
        self._words = list(words)
        self.value = value if value in words else words[0]

    def paint(self) -> list[Painted]:
        chosen = "accent badge" if self.has_focus else "accent bold mark"
        return [Painted([(f" {word} ", chosen if word == self.value else "muted") for word in self._words])]

    def action_move(self, by: int) -> None:
        self.value = self._words[(self._words.index(self.value) + by) % len(self._words)]
        self.redraw()

    def watch_has_focus(self, _has_focus: bool) -> None:
        super().watch_has_focus(_has_focus)
        self.redraw()

    def on_click(self, event: events.Click) -> None:
        edge = 0
        for word in self._words:
            if event.x >= edge:
                self.value = word
            edge += len(word) + 2
        self.redraw()
