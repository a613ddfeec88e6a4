"""What a dialog is made of: a line of text, a choice of words, and its buttons."""

from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate

from textual import events
from textual.binding import Binding
from textual.geometry import Size
from textual.widgets import Input

from inspector.drawing.lines import Line, width_of
from inspector.widgets.canvas import Canvas, Painted
from recorder.text import visible

_BREAK = "↵"


class TextField(Input):
    """Shows a line break as ↵, so that a text of several lines stays whole."""

    def __init__(self, text: str, hint: str) -> None:
        self.on_edit: Callable[[str], object] = str
        super().__init__(_shown(text), hint, compact=True)
        self._given = text

    @property
    def is_edited(self) -> bool:
        return bool(self.value.strip()) and self.value != _shown(self._given)

    def watch_value(self, value: str) -> None:
        """Reports an edit at once. Textual's own message could come after the next key."""
        if self.is_mounted:
            self.on_edit(self.text)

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
        """Pastes every line, where Textual would keep only the first."""
        event.prevent_default().stop()
        self.replace(_shown(event.text.strip("\r\n")), *self.selection)


def _shown(text: str) -> str:
    return visible(text.replace("\r\n", "\n").replace("\r", "\n")).replace("\n", _BREAK)


class Choice(Canvas, can_focus=True):
    """One of a few words. No letter moves it, since someone may be typing for the field below."""

    BINDINGS = [Binding("right", "move(1)"), Binding("left", "move(-1)")]

    def __init__(self, words: Sequence[str] | Mapping[str, str], value: str) -> None:
        """A mapping gives each word's meaning, which is shown while that word is chosen."""
        super().__init__()
        self._words, self._meanings = list(words), words if isinstance(words, Mapping) else {}
        self.value = value if value in words else ""

    def choose(self, word: str) -> None:
        self.value = word
        self.redraw()

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return len(self._rows(width)) + bool(self._meanings)

    def paint(self) -> list[Painted]:
        chosen = "accent badge" if self.has_focus else "accent bold mark"
        other = "" if self.has_focus else "muted"
        lines = [
            [(f"[{word}]", chosen) if word == self.value else (f" {word} ", other) for word in row]
            for row in self._rows(self.size.width)
        ]
        meaning = self._meanings.get(self.value, "None is chosen yet.")
        return [Painted(line) for line in (*lines, [(f" {meaning}", "muted italic")])]

    def action_move(self, by: int) -> None:
        place = self._words.index(self.value) + by if self.value else min(by, 0)
        self.choose(self._words[place % len(self._words)])

    def watch_has_focus(self, _has_focus: bool) -> None:
        super().watch_has_focus(_has_focus)
        self.redraw()

    def clicked(self, column: int, row: int) -> None:
        for words in self._rows(self.size.width)[row : row + 1]:
            ends = accumulate(len(word) + 2 for word in words)
            self.choose(
                next((word for word, end in zip(words, ends, strict=True) if column < end), self.value)
            )

    def _rows(self, width: int) -> list[list[str]]:
        rows: list[list[str]] = []
        for word in self._words:
            if rows and sum(len(each) + 2 for each in (*rows[-1], word)) <= width:
                rows[-1].append(word)
            else:
                rows.append([word])
        return rows


class Buttons(Canvas):
    """Each button shows the key that does the same, so none needs the focus."""

    def __init__(self, verb: str = "") -> None:
        super().__init__()
        self.verb = verb
        """What enter does, if anything."""
        self._spots: dict[str, range] = {}

    def paint(self) -> list[Painted]:
        buttons = {"close": ("[ Close · esc ]", "mark")}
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

    def clicked(self, column: int, row: int) -> None:
        for action, columns in self._spots.items():
            if column in columns:
                self.app.call_next(self.app.run_action, action, self.screen)
