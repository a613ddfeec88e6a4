"""JSON values for the eye: on one line, as an outline, and with the words that differ marked."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import islice

from inspector.drawing.lines import Line, Span, clip, plain, wrap
from inspector.drawing.tables import table_lines
from recorder.state.codec import Json, parse, to_text
from recorder.state.keys import all_names
from recorder.state.rows import baseline_of
from recorder.state.values import ABSENT

_LARGEST_PARSED = 200_000
_MOST_MARKED = 4000
_CONTEXT = 40
_MOST_ROWS, _MOST_COLUMNS = 500, 30
_WORDS = re.compile(r"\w+|\s+|.", re.DOTALL)


def inline(value: Json, tone: str | None = None) -> Iterator[Span]:
    """Lazy, so that the start of a huge value costs little. Quotes tell "1" from 1."""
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
    """Without names or quotes, for a row that has little room."""
    for value in args.values() if isinstance(args, dict) else [args]:
        yield " ", ""
        yield from [(value, "value")] if isinstance(value, str) else inline(value, "value")


def unpacked(value: Json) -> Json:
    """Many tools answer with JSON inside a string."""
    if isinstance(value, str) and value[:1] in ("{", "[") and len(value) < _LARGEST_PARSED:
        try:
            return parse(value)
        except ValueError:
            pass
    return value


def outline(value: Json, width: int, indent: int = 0, *, tables: bool = False) -> Iterator[Line]:
    """A member to a line. One that does not fit is opened below its name. With `tables`, records are rows."""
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
    """`text` in quotes, with the words that `other` lacks marked. Long shared stretches are shortened."""
    shared = min(len(text), len(other), _LARGEST_PARSED)
    start = next((place for place in range(shared) if text[place] != other[place]), shared)
    start = text.rfind(" ", 0, start) + 1
    words, others = (_WORDS.findall(each[start : start + _MOST_MARKED]) for each in (text, other))
    yield '"' + _shortened(text[:start]), ""
    for operation, begin, end, _, _ in SequenceMatcher(None, words, others).get_opcodes():
        stretch = "".join(words[begin:end])
        yield (_shortened(stretch), "") if operation == "equal" else (stretch, f"{tone} bold mark")
    yield '…"' if len(text) > start + _MOST_MARKED else '"', ""


def _as_table(value: list[Json] | dict[str, Json], width: int) -> list[Line] | None:
    """For a list or a mapping of records that share most of their fields, or a list of such lists."""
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
    """One that is cut here is too wide for a table, which is then not drawn."""
    if value is ABSENT:
        return []
    return clip([(value, "")] if isinstance(value, str) else inline(value), width + 1)


def _shortened(text: str) -> str:
    return text if len(text) < 3 * _CONTEXT else f"{text[:_CONTEXT]} … {text[-_CONTEXT:]}"
