"""JSON values: their leaves, and their equality. 1 equals 1.0, `true` is not 1, and null is not absent."""

import enum
from collections.abc import Iterable, Iterator
from itertools import starmap
from typing import Final, TypeAlias

from recorder.state.codec import Json, to_text
from recorder.text import shortened

LeafRoute: TypeAlias = tuple[str | int, ...]
"""The names and indexes that lead to a value inside another."""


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
        return _same_members(a.values(), map(b.__getitem__, a))
    if isinstance(a, list):
        return _same_members(a, b)
    return isinstance(a, bool) == isinstance(b, bool)


def _same_members(ours: Iterable[Json], theirs: Iterable[Json]) -> bool:
    """Whether the members of two equal containers are the same. Most are shared, or are text."""
    for a, b in zip(ours, theirs, strict=True):
        if a is not b and type(a) is not str and not same(a, b):
            return False
    return True


def same_kind(a: Json, b: Json) -> bool:
    return type(a) is type(b) or (isinstance(a, dict) and isinstance(b, dict))


def or_null(value: Json) -> Json:
    return None if value is ABSENT else value


def text_of(value: Json) -> str:
    """One spelling for a scalar, so that the id 7 in a result is the "7" in an argument."""
    if type(value) is int or (isinstance(value, float) and value.is_integer()):
        return str(int(value))
    return value if isinstance(value, str) else to_text(value)


def leaves(
    value: Json, route: LeafRoute = (), *, with_keys: bool = False
) -> Iterator[tuple[LeafRoute, Json]]:
    """Each scalar inside a value. `with_keys` adds the names of mappings' records, which are often ids."""
    if isinstance(value, dict | list):
        for name, member in value.items() if isinstance(value, dict) else enumerate(value):
            if with_keys and isinstance(name, str) and isinstance(member, dict):
                yield (*route, name), name
            yield from leaves(member, (*route, name), with_keys=with_keys)
    else:
        yield route, value


def name_at(route: LeafRoute) -> str:
    """The innermost name on the way to a value. An item of a list goes by the list's."""
    return next((part for part in reversed(route) if isinstance(part, str)), "")


def values_in(value: Json) -> set[str]:
    """The text of each scalar inside a value."""
    return {text_of(leaf) for _, leaf in leaves(value)}


def brief(value: Json, most: int = 200, absent: str = "(absent)") -> str:
    """A value on one line, cut to `most` characters. It is JSON, so that "1" and 1 look different."""
    if value is ABSENT:
        return absent
    return shortened(to_text(value[: most + 1] if isinstance(value, str) else value), most)
