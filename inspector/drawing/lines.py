"""A line is a list of texts, each with a tone. These cut, wrap and align lines, and read no more than
they show."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from rich.cells import cell_len, chop_cells, set_cell_size

from recorder.text import visible

Span: TypeAlias = tuple[str, str]
Line: TypeAlias = list[Span]
_GAP = 2
_MOST_PARTS = 4


class Block(NamedTuple):
    """Starts a selectable stretch of a page's lines. `Block(None)` only ends the one before."""

    item: object


Lines: TypeAlias = Iterator[Line | Block]

_WORD = re.compile(r"\r?\n| {1,200}|[^ \r\n]{1,200}|\r")


def flat(text: str) -> str:
    return text if text.isprintable() else visible(text).replace("\n", " ")


def width_of(line: Iterable[Span]) -> int:
    return sum(cell_len(text) for text, _ in line)


def plain(line: Iterable[Span]) -> str:
    return "".join(text for text, _ in line)


def clip(spans: Iterable[Span], width: int) -> Line:
    """One line of at most `width` cells, which ends in … if there was more."""
    line: Line = []
    room = width
    for text, tone in spans if width > 0 else ():
        text = flat(text[: 4 * room + 4])
        line.append((text, tone))
        room -= cell_len(text)
        if room < 0:
            while (room := width - 1 - width_of(line[:-1])) < 0:
                line.pop()
            text, tone = line.pop()
            return [*line, (set_cell_size(text, room) + "…", tone)]
    return line


def cut_in_middle(name: str, width: int) -> str:
    """Shortens a name in its middle, since long names often differ only at their ends."""
    if cell_len(name := flat(name)) <= width:
        return name
    start = (width - 1) // 3
    end = set_cell_size(name[::-1], max(width - 1 - start, 0))[::-1]
    return f"{set_cell_size(name, max(start, 0))}…{end}"


def pad(spans: Iterable[Span], width: int) -> Line:
    line = clip(spans, width)
    return [*line, (" " * (width - width_of(line)), "")]


def spread(left: Iterable[Span], right: Iterable[Span], width: int) -> Line:
    """`right` stands at the right edge, and `left` gives way to it."""
    end = clip(right, width * 2 // 3)
    return [*pad(left, width - width_of(end) - 1), (" ", ""), *end] if end else clip(left, width)


def joined(parts: Iterable[Span], between: str = " · ") -> Line:
    """Puts a separator between the parts, and leaves out those that have no text."""
    return [span for part in parts if part[0] for span in ((between, "faint"), part)][1:]


def wrap(spans: Iterable[Span], width: int, lead: Line | None = None) -> Iterator[Line]:
    """`lead` starts the first line, and the others are indented as far."""
    start = clip(lead or [], width * 2 // 3)
    indent = width_of(start)
    room = max(width - indent, 2)
    line: Line = []
    used = 0
    for text, tone in spans:
        for found in _WORD.finditer(text):
            broken = found[0].endswith("\n")
            word = "" if broken else flat(found[0])
            for piece in [word] if cell_len(word) <= room else chop_cells(word, room):
                if broken or used + cell_len(piece) > room:
                    yield start + line
                    start, line, used = [(" " * indent, "")], [], 0
                    if not piece.strip():
                        continue
                used += cell_len(piece)
                line.append((line.pop()[0] + piece if line and line[-1][1] == tone else piece, tone))
    yield start + line


def prose(text: str, width: int, tone: str = "muted") -> Iterator[Line]:
    return wrap([(text, tone)], width)


def at_most(lines: Iterator[Line], most: int, width: int) -> Iterator[Line]:
    for number, line in enumerate(lines, 1):
        if number == most:
            mark = "…" if plain(line).endswith(" ") else " …"
            yield line if next(lines, None) is None else clip([*line, (mark, "muted")], width)
            return
        yield line


def heading(text: str, width: int, tone: str = "muted bold") -> Line:
    title = clip([(text, tone)], width)
    return [*title, (" " + "─" * (width - width_of(title) - 1), "faint")][: 1 + (width_of(title) < width)]


def meter(share: float, width: int, tone: str) -> Line:
    filled = min(width, max(round(share * width), share > 0))
    return [("━" * filled, tone), ("─" * (width - filled), "faint")]


def table_lines(names: Sequence[str], rows: Sequence[Sequence[Line]], width: int) -> list[Line] | None:
    """Aligns cells in columns and cuts none. Columns that do not fit go on below, after the first column
    again. Returns None if the table is too wide even so."""
    header = [[(name, "muted bold")] for name in names]
    cells = [[[(flat(text), tone) for text, tone in cell] for cell in row] for row in (header, *rows)]
    widths = [max(map(width_of, column)) for column in zip(*cells, strict=True)]
    parts = [[0]]
    for column in range(1, len(widths)):
        if widths[0] + _GAP + widths[column] > width:
            return None
        if sum(widths[each] + _GAP for each in parts[-1]) + widths[column] > width:
            parts.append([0])
        parts[-1].append(column)
    if len(parts) > _MOST_PARTS or widths[0] > width:
        return None
    return [
        [span for at in part for span in pad(row[at], widths[at] + (_GAP if at != part[-1] else 0))]
        for part in parts
        for row in cells
    ]
