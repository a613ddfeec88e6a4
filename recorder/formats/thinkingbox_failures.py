"""Reads why a ThinkingBox test failed from its traceback, which is all that a log without states has."""

import re
from collections import defaultdict
from typing import NamedTuple

from recorder.formats.fields import text
from recorder.judging.discrepancy import Discrepancy
from recorder.state.codec import Json, parse
from recorder.state.paths import Path, format_path

_ENTRY = re.compile(r"^\d+\. Path: (.+)\n +Type: (.+)\n +Result: {2}(.*)\n +Golden: {2}(.*)$", re.MULTILINE)
_PART = re.compile(r"[^.\[\]]+")


class _Entry(NamedTuple):
    path: Path
    kind: str
    actual: Json
    expected: Json


def assertion_in(result: Json) -> str:
    """The failed assertion's message, or else its source line."""
    message = text(result, "tb").partition("\nAssertionError")[2].removeprefix(":").strip()
    return message or text(result, "line_content").strip() or "ThinkingBox's test failed"


def failed_test(message: str) -> Discrepancy:
    return Discrepancy("check", None, "pass", message.partition("\n")[0], pattern="ThinkingBox's test")


def differences_in(message: str) -> list[Discrepancy]:
    """A record is named by its position, as its key is not in the text."""
    tables: defaultdict[Path, list[_Entry]] = defaultdict(list)
    for place, kind, actual, expected in _ENTRY.findall(message):
        path = tuple(_PART.findall(place))
        tables[path[:1]].append(_Entry(path, kind, _value(actual), _value(expected)))
    return [found for table, entries in tables.items() for found in _in_table(table, entries)]


def _in_table(table: Path, entries: list[_Entry]) -> list[Discrepancy]:
    # ThinkingBox pairs records by position, so after one that is absent or surplus its entries are noise.
    if any(entry.path[2:] == ("id",) for entry in entries) and entries[0].path != table:
        return [_wrong(table, "the golden records", "records with other ids")]
    found: list[Discrepancy] = []
    resized: list[Path] = []
    for path, kind, actual, expected in entries:
        if any(path[: len(whole)] == whole for whole in resized):
            continue
        if kind == "length mismatch":
            resized.append(path)
            expected, actual = f"{expected} items", f"{actual} items"
        elif kind != "value mismatch":  # it gives only the names of the values' types
            expected, actual = (name and f"some {name}" for name in (expected, actual))
        found.append(_wrong(path, expected, actual))
    return found


def _wrong(path: Path, expected: Json, actual: Json) -> Discrepancy:
    pattern = tuple("*" if part.isdigit() else part for part in path)
    return Discrepancy("wrong", format_path(path), expected, actual, pattern=format_path(pattern))


def _value(printed: str) -> Json:
    try:
        return parse(printed)
    except ValueError:  # a long value is printed only in part
        return printed
