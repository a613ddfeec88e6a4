"""pass@k and pass^k against k, in Braille dots."""

from collections.abc import Iterator
from itertools import pairwise

from inspector.drawing.lines import Line, Span, clip, prose
from recorder.review.metrics import Figures

_AXIS = 5
_DOTS = ((0x01, 0x08), (0x02, 0x10), (0x04, 0x20), (0x40, 0x80))
_CURVES = (("pass_all", "■", "agent"), ("pass_at", "●", "good"))


def plot_lines(figures: Figures, width: int, height: int) -> Iterator[Line]:
    most, columns, rows = figures.repeats, width - _AXIS - 6, height - 2
    if most < 2 or figures.pass_at.get("2") is None or columns < 4 or rows < 2:
        yield from prose("The curves need a task with 2 or more scored repeats.", width)
        return
    cells: dict[tuple[int, int], Span] = {}
    ends: dict[int, Span] = {}
    marks: dict[tuple[int, int], Span] = {}
    for name, mark, tone in _CURVES:
        known = [(int(k), share) for k, share in getattr(figures, name).items() if share is not None]
        points = [(2 * _column(k, most, columns), round((1 - share) * (4 * rows - 1))) for k, share in known]
        for (left, start), (right, end) in pairwise(points):
            for x in range(left, right):
                y = round(start + (end - start) * (x - left) / (right - left))
                dots = ord(cells.get((y // 4, x // 2), ("\u2800", ""))[0]) | _DOTS[y % 4][x % 2]
                cells[y // 4, x // 2] = chr(dots), tone
        marks |= {(y // 4, x // 2): (mark, tone) for x, y in points if most <= columns // 3}
        ends[points[-1][1] // 4] = f" {known[-1][1]:.0%}", f"{tone} bold"
    cells |= marks
    for row in range(rows):
        tick = {rows // 2: "50%" if rows % 2 else "", 0: "100%", rows - 1: "0%"}.get(row, "")
        drawn = (cells.get((row, column), (" ", "")) for column in range(columns))
        yield [(f"{tick:>4}", "muted"), ("┤" if tick else "│", "faint"), *drawn, ends.get(row, ("", ""))]
    ticks = ""
    every = 1 if most <= 8 else 5 * -(-most // 40)
    for k in sorted({1, *range(every, most + 1, every)}):
        if (column := _column(k, most, columns)) > len(ticks) or k == 1:
            ticks = ticks.ljust(column) + str(k)
    yield [("   k " + ticks, "muted")]
    meanings = (" any of k tries passes  ", " all k pass") if width > 52 else (" any of k  ", " all k")
    legend = [("● pass@k", "good"), (meanings[0], "muted"), ("■ pass^k", "agent"), (meanings[1], "muted")]
    yield clip(legend, width)


def _column(k: int, most: int, columns: int) -> int:
    return round((k - 1) / (most - 1) * (columns - 1))
