"""One field's was / now / expected. Where the values are deep, only the parts that differ are drawn."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from inspector.drawing.lines import Block, Line, Lines, clip, heading, pad, width_of, wrap
from inspector.drawing.values import inline, marked, outline
from recorder.judging.matchers import is_matcher
from recorder.state.codec import Json
from recorder.state.keys import all_names
from recorder.state.paths import Path, format_path
from recorder.state.rows import baseline_of
from recorder.state.summary import ListChanges, rows_against
from recorder.state.values import ABSENT, same

_LONG_TEXT = 24
_MOST_LINES = 8
_MOST_PARTS = 24
_NAME_WIDTH = 9
_COLUMN, _GAP = 22, 3


class Side(NamedTuple):
    name: str
    value: Json
    tone: str


def path_spans(pointer: str) -> Line:
    record, slash, field = pointer.rpartition("/")
    return [(record + slash, ""), (field if pointer else "(the whole state)", "bold")]


def sides(given: Sequence[Side], width: int, indent: int = 2) -> Iterator[Line]:
    """The last two sides are the ones that are compared."""
    if len(given) < 2 or not _opens(given[-2].value, given[-1].value):
        yield from _values(given, width, indent)
        return
    if rows := rows_against(given[-2].value, given[-1].value):
        yield from _rows(rows, given[-2], given[-1], width, indent)
        return
    parts = _differing(given[-2].value, given[-1].value, ())
    shown = list(islice(parts, _MOST_PARTS))
    if not shown:
        yield from _values(given, width, indent)
    for path in shown:
        yield clip([(" " * indent, ""), ("…" + format_path(path), "accent")], width)
        inner = [side._replace(value=_at(side.value, path)) for side in given]
        yield from _values(inner, width, indent + 2)
    if next(parts, None) is not None:
        yield clip([(" " * indent + "… and more", "muted")], width)


def whole_values(values: Sequence[tuple[str, Json]], width: int) -> Lines:
    """Each under its caption, with nothing cut."""
    for name, value in values:
        yield from (Block(Side(name, value, "")), heading(name, width, "bold"))
        yield from outline(value, width, 2)
        yield from (Block(None), [])


def _rows(rows: ListChanges, one: Side, other: Side, width: int, indent: int) -> Iterator[Line]:
    names = ("went", "came") if one.name == "was" else (f"only {one.name}", f"only {other.name}")
    yield from wrap([(rows.in_words(*names), "muted")], width, [(" " * indent, "")])
    for name, own, side in zip(names, (rows.went, rows.came), (one, other), strict=True):
        for row in own[:_MOST_PARTS]:
            yield from _values([Side(name, row, side.tone)], width, indent)
        if len(own) > _MOST_PARTS:
            yield clip([(" " * indent + "… O opens it whole", "muted italic")], width)


def _values(given: Sequence[Side], width: int, indent: int) -> Iterator[Line]:
    texts = [side.value for side in given[-2:] if isinstance(side.value, str)]
    by_word = len(texts) == 2 and max(map(len, texts)) > _LONG_TEXT and any(" " in text for text in texts)
    cells = [clip(_cell(side), width) for side in given]
    needs = [width_of(cell) + _GAP for cell in cells]
    if not by_word and indent + sum(needs) - _GAP <= width:
        column = min((width - indent) // len(given), _COLUMN)
        rooms = [column] * len(cells) if max(needs) <= column else needs
        padded = (span for cell, room in zip(cells[:-1], rooms, strict=False) for span in pad(cell, room))
        yield [(" " * indent, ""), *padded, *cells[-1]]
        return
    for place, side in enumerate(given, -len(given)):
        compared = by_word and place >= -2
        tone = "bad" if side.tone == "muted" else side.tone
        spans = marked(side.value, texts[-3 - place], tone) if compared else inline(side.value, side.tone)
        lead = [(" " * indent + f"{side.name} ".ljust(_NAME_WIDTH), "muted")]
        lines = wrap(spans, width, lead)
        yield from islice(lines, _MOST_LINES)
        if next(lines, None) is not None:
            yield clip([(" " * (indent + _NAME_WIDTH) + "… O opens it whole", "muted italic")], width)


def _cell(side: Side) -> Iterator[tuple[str, str]]:
    yield side.name + " ", "muted"
    yield from inline(side.value, side.tone)


def _opens(one: Json, other: Json) -> bool:
    alike = type(one) is type(other) and isinstance(one, dict | list)
    return alike and baseline_of(one) is None and bool(one or other) and not is_matcher(other)


def _differing(one: Json, other: Json, path: Path) -> Iterator[Path]:
    if same(one, other):
        return
    if not _opens(one, other):
        yield path
        return
    names = all_names(one, other) if isinstance(one, dict) else map(str, range(max(len(one), len(other))))
    for name in names:
        yield from _differing(_at(one, (name,)), _at(other, (name,)), (*path, name))


def _at(value: Json, path: Path) -> Json:
    for name in path:
        if isinstance(value, list) and name.isdecimal() and int(name) < len(value):
            value = value[int(name)]
        else:
            value = value.get(name, ABSENT) if isinstance(value, dict) else ABSENT
    return value
