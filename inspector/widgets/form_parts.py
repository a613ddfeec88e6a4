"""What a dialog is made of: a line of text, a choice of words, and its buttons."""

from collections.abc import Sequence

from textual import events
from textual.binding import Binding
from textual.widgets import Input

from inspector.drawing.lines import Line, clip, width_of
from inspector.widgets.canvas import Canvas, Painted
from recorder.text import visible

_BREAK = "↵"


class TextField(Input):
    """Shows a line break as ↵, so that a text of several lines stays whole."""

    def __init__(self, text: str, hint: str) -> None:
        super().__init__(_shown(text), hint, compact=True)
        self._given = text

    @property
    def text(self) -> str:
        return self._given if self.value == _shown(self._given) else self.value.replace(_BREAK, "\n")

    def append(self, text: str) -> None:
        """Takes the focus, and what was typed while another field had it."""
        self.select_on_focus = False
        self.screen.set_focus(self)
        self.cursor_position = len(self.value)
        self.insert_text_at_cursor(_shown(text))

    def on_paste(self, event: events.Paste) -> None:
        """Textual would keep only the first line."""
        event.prevent_default().stop()
        self.replace(_shown(event.text.strip("\r\n")), *self.selection)


def _shown(text: str) -> str:
    return visible(text.replace("\r\n", "\n").replace("\r", "\n")).replace("\n", _BREAK)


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


class Buttons(Canvas):
    """Each button shows the key that does the same, so none needs the focus."""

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
