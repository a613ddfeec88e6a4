"""One of a few words, chosen with the arrows or the mouse."""

from collections.abc import Sequence

from textual import events
from textual.binding import Binding

from inspector.drawing.lines import clip
from inspector.widgets.canvas import Canvas, Painted


class Choice(Canvas, can_focus=True):
    """No letter moves it, since someone may be typing for the field below."""

    BINDINGS = [Binding("right", "move(1)"), Binding("left", "move(-1)")]

    def __init__(self, words: Sequence[str], value: str) -> None:
        super().__init__()
        self._words = list(words)
        self._first = 0
        self.value = value if value in words else words[0]

    def paint(self) -> list[Painted]:
        place = self._words.index(self.value)
        self._first = min(self._first, place)
        while (
            self._first < place and len("  ".join(self._words[self._first : place + 1])) + 3 > self.size.width
        ):
            self._first += 1
        chosen = "accent badge" if self.has_focus else "accent bold mark"
        shown = self._words[self._first :]
        line = [(f"[{word}]", chosen) if word == self.value else (f" {word} ", "muted") for word in shown]
        return [Painted(clip(line, self.size.width))]

    def action_move(self, by: int) -> None:
        self.value = self._words[(self._words.index(self.value) + by) % len(self._words)]
        self.redraw()

    def watch_has_focus(self, _has_focus: bool) -> None:
        super().watch_has_focus(_has_focus)
        self.redraw()

    def on_click(self, event: events.Click) -> None:
        edge = 0
        for word in self._words[self._first :]:
            if event.x >= edge:
                self.value = word
            edge += len(word) + 2
        self.redraw()
