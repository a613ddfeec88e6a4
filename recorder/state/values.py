"""Equality of JSON values: 1 equals 1.0, `true` is not 1, and null is not absent."""

import enum
from typing import Final

from recorder.state.codec import Json


class Absent(enum.Enum):
    ABSENT = enum.auto()

    def __repr__(self) -> str:
        return "ABSENT"


ABSENT: Final = Absent.ABSENT
"""Stands where a path has no value."""


def same(a: Json, b: Json) -> bool:
    if a is b:
        return True
    if a != b:
        return False
    # Python holds True == 1, so equal containers still need a look inside.
    if isinstance(a, dict):
        return all(same(value, b[key]) for key, value in a.items())
    if isinstance(a, list):
        return all(map(same, a, b))
    return isinstance(a, bool) == isinstance(b, bool)


def or_null(value: Json) -> Json:
    return None if value is ABSENT else value
