"""JSON values for the eye: on one line, as an outline, and with the words that differ marked."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher

from inspector.drawing.lines import Line, Span, clip, plain, wrap
from recorder.state.codec import Json, parse, to_text
from recorder.state.values import ABSENT

_LARGEST_PARSED = 200_000
_MOST_MARKED = 4000
_CONTEXT = 40
_WORDS = re.compile(r"\w+|\s+|.", re.DOTALL)


def inline(value: Json, tone: str | None = None) -> Iterator[Span]:
    """Lazy, so that the start of a huge value costs little. Quotes tell "1" from 1."""
    marks = tone or "muted"
    if isinstance(value, dict | list):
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


def outline(value: Json, width: int, indent: int = 0) -> Iterator[Line]:
    """A member to a line. One that does not fit is opened below its name."""
    if not value or not isinstance(value, dict | list):
        yield from wrap([(value, "")] if isinstance(value, str) and value else inline(value), width)
        return
    margin = " " * min(indent, width // 2)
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
            yield from outline(member, width, indent + 2)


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


def _shortened(text: str) -> str:
    return text if len(text) < 3 * _CONTEXT else f"{text[:_CONTEXT]} … {text[-_CONTEXT:]}"
