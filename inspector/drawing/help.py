"""The help of one screen: what it is for, its keys, and the marks."""

from collections.abc import Iterator

from inspector.actions import SECTIONS, actions_of
from inspector.drawing.lines import Line, heading, prose, wrap
from inspector.drawing.marks import LEGEND

_KEYS_WIDTH = 17


def help_lines(place: str, about: str, width: int) -> Iterator[Line]:
    yield from prose(about, width, "")
    here = actions_of(place, "pane")
    for title, section in sorted(SECTIONS.items(), key=lambda named: named[0] == "Watch"):
        if actions := [action for action in section if action in here]:
            yield from (
                [],
                heading("Watch (while a run records)" if title == "Watch" else title, width, "bold"),
            )
        for action in actions:
            keys = " ".join(action.shown_keys).ljust(_KEYS_WIDTH)
            yield from wrap([(action.help, "")], width, [(keys, "accent bold")])
    yield from ([], heading("Marks", width, "bold"))
    for mark, meaning in LEGEND:
        yield from wrap([(meaning, "")], width, [mark, ("  ", "")])
    yield []
    yield from prose("The mouse works too: click to select, double-click to open, and turn the wheel.", width)
