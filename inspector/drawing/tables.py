"""Rows of cells as aligned columns. No cell is ever cut, so that a search finds all of it."""

from collections.abc import Sequence

from inspector.drawing.lines import Line, flat, pad, width_of

_GAP = 2
_MOST_PARTS = 4


def table_lines(names: Sequence[str], rows: Sequence[Sequence[Line]], width: int) -> list[Line] | None:
    """Columns that do not fit go on in a further part, after the first again. None if it is too wide."""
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
