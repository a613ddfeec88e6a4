"""A form's line of text. It shows a line break as ↵, so that a text of several lines stays whole."""

from textual import events
from textual.widgets import Input

from inspector.text import visible

_BREAK = "↵"


class TextField(Input):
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
