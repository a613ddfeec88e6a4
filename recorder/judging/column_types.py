"""Compares values as the type of their database column says, so that one value may have many spellings."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from decimal import Decimal
from ipaddress import ip_interface
from typing import Final
from uuid import UUID

from recorder.judging.times import clock_time, duration, instant
from recorder.state.codec import Json
from recorder.state.columns import JSON_NULL
from recorder.state.paths import parse_path
from recorder.state.values import same

_TRUTH = {
    **dict.fromkeys(("1", "t", "true", "y", "yes", "on"), True),
    **dict.fromkeys(("0", "f", "false", "n", "no", "off"), False),
}
_DECIMAL = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d{1,4})?", re.ASCII | re.IGNORECASE)


def _of_text(read: Callable[[str], object]) -> Callable[[Json], object]:
    return lambda value: read(value) if isinstance(value, str) else None


# Each gives what a spelling stands for. For any other value it gives None or raises ValueError.
_READERS: dict[str, Callable[[Json], object]] = {
    "timestamp": instant,
    "time": _of_text(clock_time),
    "interval": _of_text(duration),
    "decimal": lambda value: Decimal(str(value)) if _DECIMAL.fullmatch(str(value)) else None,
    "boolean": lambda value: _TRUTH.get(str(value).lower()),
    "uuid": _of_text(UUID),
    "padded": _of_text(lambda text: text.rstrip(" ")),
    "caseless": _of_text(str.lower),
    "address": _of_text(ip_interface),
}


class ColumnTypes:
    """The types at one place of a state and below it."""

    def __init__(self, types: Mapping[str, str] | None = None) -> None:
        """`types` is as `state/columns.py` describes it."""
        self._below: dict[str, ColumnTypes] = {}
        self._kind = self.zone = ""
        for pattern, written in (types or {}).items():
            place = self
            for name in parse_path(pattern):
                place = place._below.setdefault(name, ColumnTypes())
            place._kind, _, place.zone = written.partition(" ")

    def at(self, *names: str) -> "ColumnTypes":
        place = self
        for name in names:
            if not place._below:
                return UNTYPED
            place = place._below.get(name) or place._below.get("*") or UNTYPED
        return place

    def are_spellings(self, a: Json, b: Json) -> bool:
        """Whether two values of this column are the same one."""
        if read := _READERS.get(self._kind):
            with suppress(ValueError, OverflowError):
                return (value := read(a)) is not None and value == read(b)
        return False

    def meets(self, expected: Json, actual: Json) -> bool:
        """Whether a value, or a whole row, is the expected one. An expected `null` is either kind of null."""
        if same(expected, actual) or self.are_spellings(expected, actual):
            return True
        if self._below and type(expected) is type(actual) is dict and expected.keys() == actual.keys():
            return all(self.at(name).meets(value, actual[name]) for name, value in expected.items())
        if self._below and type(expected) is type(actual) is list and len(expected) == len(actual):
            return all(map(self.at("*").meets, expected, actual))
        return self._kind == "json" and expected is None and actual == JSON_NULL


UNTYPED: Final = ColumnTypes()
