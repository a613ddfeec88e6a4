"""Equality of JSON values: 1 equals 1.0, `true` is not 1, and null is not absent."""

import enum
from collections.abc import Iterable
from itertools import starmap
from typing import Final

from recorder.state.codec import Json


class Absent(enum.Enum):
    ABSENT = enum.auto()

    def __repr__(self) -> str:
        return "ABSENT"


ABSENT: Final = Absent.ABSENT
"""Stands where a path has no value."""


class Versioned(dict[str, Json]):
    """A mapping that knows where it can differ from another version of itself."""

    __slots__ = ()

    def pairs_with(self, other: dict[str, Json]) -> Iterable[tuple[Json, Json]]:
        """Our value and the other's, at each of our keys where they may differ."""
        theirs = dict(other.items())
        return ((value, theirs.get(key, ABSENT)) for key, value in self.items())


def same(a: Json, b: Json) -> bool:
    if a is b:
        return True
    if a != b:
        return False
    # Python holds True == 1, so equal containers still need a look inside.
    if isinstance(a, dict):
        if isinstance(a, Versioned) or isinstance(b, Versioned):
            return all(starmap(same, a.pairs_with(b) if isinstance(a, Versioned) else b.pairs_with(a)))
        return all(same(value, b[key]) for key, value in a.items())
    if isinstance(a, list):
        return all(map(same, a, b))
    return isinstance(a, bool) == isinstance(b, bool)


def same_kind(a: Json, b: Json) -> bool:
    return type(a) is type(b) or (isinstance(a, dict) and isinstance(b, dict))


def or_null(value: Json) -> Json:
    return None if value is ABSENT else value
