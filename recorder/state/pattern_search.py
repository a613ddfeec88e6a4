"""Follows a pattern through real states, to find what it names or where it goes astray."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

from recorder.state.codec import Json
from recorder.state.keys import Keys
from recorder.state.paths import Path, parse_path
from recorder.state.rows import baseline_of
from recorder.state.tables import sample_of

_Place: TypeAlias = tuple[Path, Json]


@dataclass(frozen=True, slots=True)
class Search:
    found: list[_Place]
    """Empty with no `dead_end` where the pattern leads into something empty, which proves nothing."""
    dead_end: str | None = None
    """The first segment that names nothing."""
    names: tuple[str, ...] = ()
    """What stands where that segment does not."""


def search(pointer: str, states: Iterable[Json], keys: Keys) -> Search:
    places = _distinct(((), state) for state in states)
    for segment in parse_path(pointer):
        if segment == "**":
            places = _with_descendants(places, keys)
            continue
        if all(value in (None, [], {}) for _, value in places):
            return Search([])
        members = list(_members(places, keys, segment))
        places = _distinct(member for member in members if segment in ("*", member[0][-1]))
        if not places:
            return Search([], segment, tuple(dict.fromkeys(path[-1] for path, _ in members)))
    return Search(places)


def _members(places: list[_Place], keys: Keys, wanted: str = "*") -> Iterator[_Place]:
    for path, value in places:
        if baseline_of(value) is not None:
            value = sample_of(value, wanted)
        if isinstance(value, dict | list):
            for name, member in (keys.members(value, path) or {}).items():
                yield (*path, name), member


def _with_descendants(places: list[_Place], keys: Keys) -> list[_Place]:
    found: list[_Place] = []
    while places:
        found += places
        places = _distinct(_members(places, keys))
    return _distinct(found)


def _distinct(places: Iterable[_Place]) -> list[_Place]:
    """Snapshots share their unchanged parts, so many states cost little more than one."""
    return list({(path, id(value)): (path, value) for path, value in places}.values())
