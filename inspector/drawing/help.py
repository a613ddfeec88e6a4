"""The help of one screen, the rows of the command palette, and what the marks mean."""

from collections.abc import Iterator, Sequence

from inspector.actions import Action
from inspector.drawing.lines import Line, pad, prose, spread, wrap
from inspector.drawing.marks import LEGEND

_KEY_WIDTH, _COLUMN = 7, 36


def help_lines(actions: Sequence[Action], about: str, width: int) -> Iterator[Line]:
    """The keys stand in as many columns as fit."""
    yield from prose(about, width, "")
    keys = [
        ("↑↓←→", "Move; so do h j k l, g G"),
        *((each.shown_key, each.help) for each in actions if each.keys),
    ]
    cells = [pad([(key.ljust(_KEY_WIDTH), "accent bold"), (words, "")], _COLUMN) for key, words in keys]
    rows = -(-len(cells) // max(width // _COLUMN, 1))
    yield []
    for row in range(rows):
        yield [span for cell in cells[row::rows] for span in cell]


def command_row(action: Action, width: int) -> Line:
    return spread([(action.help, "")], [(action.shown_key, "accent bold")], width)


def legend_lines(width: int) -> Iterator[Line]:
    for mark, meaning in LEGEND:
        yield from wrap([(meaning, "")], width, [mark, ("  ", "")])
