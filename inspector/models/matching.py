"""Finds text as it is drawn, where a wrapped line, Markdown or a value's quotes may stand in its way."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_UNSEEN = re.compile(r'[\s*`"\\]+')
_SEEN = re.compile(r'[^\s*`"\\]')


class Spot(NamedTuple):
    row: int
    column: int
    """The column counts characters, and not cells."""


def holds(text: str, wanted: str) -> bool:
    return _pattern(wanted).search(_UNSEEN.sub("", text)) is not None


def spots(lines: Sequence[str], wanted: str, first_row: int = 0) -> Iterator[list[Spot]]:
    """Yields the place of each character of each match. A match may run over several lines."""
    places = None
    for found in _pattern(wanted).finditer(_UNSEEN.sub("", "".join(lines))):
        places = places or [
            Spot(row, seen.start())
            for row, line in enumerate(lines, first_row)
            for seen in _SEEN.finditer(line)
        ]
        yield places[found.start() : found.end()]


def _pattern(wanted: str) -> re.Pattern[str]:
    return re.compile(re.escape(_UNSEEN.sub("", wanted)) or "(?!)", re.IGNORECASE)
