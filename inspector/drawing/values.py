"""JSON values for the eye: on one line, as an outline, and beside each other with what differs marked."""

import re
from collections.abc import Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import islice

from inspector.drawing.lines import (
    Block,
    Line,
    Lines,
    Span,
    at_most,
    clip,
    heading,
    pad,
    plain,
    table_lines,
    width_of,
    wrap,
)
from recorder.judging.matchers import is_matcher
from recorder.state.codec import Json, parse, to_text
from recorder.state.keys import all_names
from recorder.state.paths import Path, format_path
from recorder.state.rows import baseline_of
from recorder.state.summary import ListChanges, rows_against
from recorder.state.values import ABSENT, same
from recorder.wording.discrepancies import Side

_LARGEST_PARSED = 200_000
_MOST_MARKED = 4000
_CONTEXT = 40
_MOST_ROWS, _MOST_COLUMNS = 500, 30
_WORDS = re.compile(r"\w+|\s+|.", re.DOTALL)
_TONES = {"was": "muted", "now": "bad", "expected": "good", "plain": "value"}
_LONG_TEXT = 24
_MOST_LINES, _MOST_COMPACT_LINES = 8, 2
_MOST_PARTS, _MOST_COMPACT_PARTS = 24, 4
_NAME_WIDTH = 9
_COLUMN, _SIDE_GAP = 18, 3


def inline(value: Json, tone: str | None = None) -> Iterator[Span]:
    """Draws a value on one line, lazily, so that a huge one costs little. Quotes tell "1" from 1."""
    marks = tone or "muted"
    if baseline_of(value) is not None:
        yield f"({len(value):,} rows)", f"{marks} italic"
    elif isinstance(value, dict | list):
        keyed = isinstance(value, dict)
        yield "{" if keyed else "[", marks
        for index, member in enumerate(value):
            yield (", " if index else "") + (f"{member}: " if keyed else ""), marks
            yield from inline(value[member] if keyed else member, tone)
        yield "}" if keyed else "]", marks
    elif value is ABSENT:
        yield "absent", f"{marks} italic"
    elif isinstance(value, str):
        yield f'"{value}"', tone or ""
    else:
        yield to_text(value), tone or "value"


def bare_arguments(args: Json) -> Iterator[Span]:
    """Draws a call's arguments without their names or quotes, for a row that has little room."""
    for value in args.values() if isinstance(args, dict) else [args]:
        yield " ", ""
        yield from [(value, "value")] if isinstance(value, str) else inline(value, "value")


def unpacked(value: Json) -> Json:
    """Parses a text that holds JSON, as many tools' results do. Any other value stays as it is."""
    if isinstance(value, str) and value[:1] in ("{", "[") and len(value) < _LARGEST_PARSED:
        try:
            return parse(value)
        except ValueError:
            pass
    return value


def outline(value: Json, width: int, indent: int = 0, *, tables: bool = False) -> Iterator[Line]:
    """Draws a value with each member on a line of its own. With `tables`, like records become rows."""
    if not value or not isinstance(value, dict | list) or baseline_of(value) is not None:
        yield from wrap([(value, "")] if isinstance(value, str) and value else inline(value), width)
        return
    margin = " " * min(indent, width // 2)
    if tables and (table := _as_table(value, width - len(margin))):
        yield from ([(margin, ""), *line] for line in table)
        return
    for name, member in value.items() if isinstance(value, dict) else enumerate(value):
        lead = [(f"{margin}{name}: ", "muted" if isinstance(value, dict) else "faint")]
        if not member or not isinstance(member, dict | list):
            yield from wrap(inline(member), width, lead)
        elif (
            plain(line := clip((span for part in (lead, inline(member)) for span in part), width))[-1] != "…"
        ):
            yield line
        else:
            yield clip(lead, width)
            yield from outline(member, width, indent + 2, tables=tables)


def marked(text: str, other: str, tone: str) -> Iterator[Span]:
    """Draws `text` in quotes, and marks the words that `other` lacks. Long shared stretches are cut."""
    shared = min(len(text), len(other), _LARGEST_PARSED)
    start = next((place for place in range(shared) if text[place] != other[place]), shared)
    start = text.rfind(" ", 0, start) + 1
    words, others = (_WORDS.findall(each[start : start + _MOST_MARKED]) for each in (text, other))
    yield '"' + _ends_of(text[:start]), ""
    for operation, begin, end, _, _ in SequenceMatcher(None, words, others).get_opcodes():
        stretch = "".join(words[begin:end])
        yield (_ends_of(stretch), "") if operation == "equal" else (stretch, f"{tone} bold mark")
    yield '…"' if len(text) > start + _MOST_MARKED else '"', ""


def _as_table(value: list[Json] | dict[str, Json], width: int) -> list[Line] | None:
    """Draws records that share most of their fields as a table. Returns None for any other value."""
    if len(value) > _MOST_ROWS:
        return None
    members = [
        (str(name), each) for name, each in (value.items() if isinstance(value, dict) else enumerate(value))
    ]
    if all(isinstance(member, list) and 0 < len(member) <= _MOST_ROWS for _, member in members):
        members = [(f"{name}.{at}", each) for name, member in members for at, each in enumerate(member)]
    if len(members) < 2 or not all(isinstance(member, dict) and member for _, member in members):
        return None
    records = [dict(islice(_fields(member), _MOST_COLUMNS + 1)) for _, member in members]
    names = list(all_names(*records))
    if len(names) > min(_MOST_COLUMNS, 2 * min(map(len, records))):
        return None
    rows = [
        [[(label, "faint")], *(_cell(record.get(name, ABSENT), width) for name in names)]
        for (label, _), record in zip(members, records, strict=True)
    ]
    return table_lines(["", *names], rows, width)


def _fields(record: dict[str, Json], prefix: str = "") -> Iterator[tuple[str, Json]]:
    for name, member in record.items():
        if isinstance(member, dict) and member:
            yield from _fields(member, f"{prefix}{name}.")
        else:
            yield prefix + name, member


def _cell(value: Json, width: int) -> Line:
    """Draws a table's cell. If it must be cut, it is too wide, and the table is not drawn."""
    if value is ABSENT:
        return []
    return clip([(value, "")] if isinstance(value, str) else inline(value), width + 1)


def _ends_of(text: str) -> str:
    return text if len(text) < 3 * _CONTEXT else f"{text[:_CONTEXT]} … {text[-_CONTEXT:]}"


def path_spans(pointer: str) -> Line:
    record, slash, field = pointer.rpartition("/")
    return [(record + slash, ""), (field if pointer else "(the whole state)", "bold")]


def sides(given: Sequence[Side], width: int, indent: int = 2, *, compact: bool = False) -> Iterator[Line]:
    """Compares the last two sides. Where they are deep, only the parts that differ are drawn."""
    if len(given) < 2 or not _opens(given[-2].value, given[-1].value):
        yield from _values(given, width, indent, compact)
        return
    most = _MOST_COMPACT_PARTS if compact else _MOST_PARTS
    if rows := rows_against(given[-2].value, given[-1].value):
        yield from _rows(rows, given[-2], given[-1], width, indent, most)
        return
    parts = differing_parts(given[-2].value, given[-1].value, ())
    shown = list(islice(parts, most))
    if not shown:
        yield from _values(given, width, indent, compact)
    names = [(" " * indent + "…" + format_path(path), "accent") for path in shown]
    room = max(map(width_of, ([name] for name in names)), default=0) + _SIDE_GAP
    for path, name in zip(shown, names, strict=True):
        inner = [side._replace(value=part_at(side.value, path)) for side in given]
        inner = inner[-2:] if compact else inner
        if beside := _in_one_line(inner, width - room):
            yield [*pad([name], room), *beside]
        else:
            yield clip([name], width)
            yield from _values(inner, width, indent + 2, compact)
    if next(parts, None) is not None:
        yield clip([(" " * indent + "… more differs; O opens it whole", "muted italic")], width)


def whole_values(values: Sequence[tuple[str, Json]], width: int) -> Lines:
    """Draws each value under its caption, with nothing cut."""
    for name, value in values:
        yield from (Block(Side(name, value, "plain")), heading(name, width, "bold"))
        yield from outline(value, width, 2)
        yield from (Block(None), [])


def _rows(rows: ListChanges, one: Side, other: Side, width: int, indent: int, most: int) -> Iterator[Line]:
    names = ("went", "came") if one.name == "was" else (f"only {one.name}", f"only {other.name}")
    yield from wrap([(rows.in_words(*names), "muted")], width, [(" " * indent, "")])
    for name, own, side in zip(names, (rows.went, rows.came), (one, other), strict=True):
        for row in own[:most]:
            yield from _values([Side(name, row, side.role)], width, indent)
        if len(own) > most:
            yield clip([(" " * indent + "… O opens it whole", "muted italic")], width)


def _values(given: Sequence[Side], width: int, indent: int, compact: bool = False) -> Iterator[Line]:
    if line := _in_one_line(given, width - indent):
        yield [(" " * indent, ""), *line]
        return
    given, texts = given[-2:] if compact else given, _texts_to_mark(given)
    for place, side in enumerate(given, -len(given)):
        tone = "bad" if side.role == "was" else _TONES[side.role]
        spans = marked(side.value, texts[-3 - place], tone) if texts and place >= -2 else _value_spans(side)
        lines = wrap(spans, width, [(" " * indent + f"{side.name} ".ljust(_NAME_WIDTH), "muted")])
        if compact:
            yield from at_most(lines, _MOST_COMPACT_LINES, width)
            continue
        yield from islice(lines, _MOST_LINES)
        if next(lines, None) is not None:
            yield clip([(" " * (indent + _NAME_WIDTH) + "… O opens it whole", "muted italic")], width)


def _in_one_line(given: Sequence[Side], width: int) -> Line | None:
    """None if the sides do not fit beside each other, or are texts that must be compared word by word."""
    cells = [clip(_captioned(side), width + 1) for side in given]
    needs = [width_of(cell) + _SIDE_GAP for cell in cells]
    if not given or width <= 0 or _texts_to_mark(given) or sum(needs) - _SIDE_GAP > width:
        return None
    column = min(width // len(given), _COLUMN)
    aligned = (
        max(needs[:-1], default=0) <= column and column * (len(cells) - 1) + needs[-1] - _SIDE_GAP <= width
    )
    rooms = [column] * len(cells) if aligned else needs
    return [
        *(span for cell, room in zip(cells[:-1], rooms, strict=False) for span in pad(cell, room)),
        *cells[-1],
    ]


def _texts_to_mark(given: Sequence[Side]) -> list[str]:
    texts = [side.value for side in given[-2:] if isinstance(side.value, str) and not side.is_prose]
    is_wordy = len(texts) == 2 and max(map(len, texts)) > _LONG_TEXT and any(" " in text for text in texts)
    return texts if is_wordy else []


def _captioned(side: Side) -> Iterator[tuple[str, str]]:
    yield side.name + " ", "muted"
    yield from _value_spans(side)


def _value_spans(side: Side) -> Iterable[Span]:
    return [(side.value, _TONES[side.role])] if side.is_prose else inline(side.value, _TONES[side.role])


def _opens(one: Json, other: Json) -> bool:
    alike = type(one) is type(other) and isinstance(one, dict | list)
    return alike and baseline_of(one) is None and bool(one or other) and not is_matcher(other)


def differing_parts(one: Json, other: Json, path: Path) -> Iterator[Path]:
    if same(one, other):
        return
    if not _opens(one, other):
        yield path
        return
    names = all_names(one, other) if isinstance(one, dict) else map(str, range(max(len(one), len(other))))
    for name in names:
        yield from differing_parts(part_at(one, (name,)), part_at(other, (name,)), (*path, name))


def part_at(value: Json, path: Path) -> Json:
    for name in path:
        if isinstance(value, list) and name.isdecimal() and int(name) < len(value):
            value = value[int(name)]
        else:
            value = value.get(name, ABSENT) if isinstance(value, dict) else ABSENT
    return value
