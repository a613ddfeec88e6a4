"""JSON Pointers, and patterns over them in which `*` is one segment and `**` any number."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import TypeAlias

Path: TypeAlias = tuple[str, ...]
_Positions: TypeAlias = frozenset[Path]
"""What is left to match of each pattern that is still alive."""


@lru_cache(maxsize=4096)
def parse_path(pointer: str) -> Path:
    if pointer and not pointer.startswith("/"):
        raise ValueError(f"the path {pointer!r} must start with '/'")
    if re.search("~(?![01])", pointer):
        raise ValueError(f"in the path {pointer!r}, write '~' as '~0' and a '/' inside a key as '~1'")
    return tuple(part.replace("~1", "/").replace("~0", "~") for part in pointer.split("/")[1:])


def format_path(path: Iterable[str]) -> str:
    return "".join("/" + part.replace("~", "~0").replace("/", "~1") for part in path)


def starts_with(path: Path, prefix: Path) -> bool:
    return path[: len(prefix)] == prefix


def overlap(a: Path, b: Path) -> bool:
    """Whether one path is the other, or lies below it."""
    return a[: len(b)] == b[: len(a)]


class Patterns:
    def __init__(self, pointers: Iterable[str] = ()) -> None:
        self._start = _with_skips(parse_path(pointer) for pointer in pointers)

    def __bool__(self) -> bool:
        return bool(self._start)

    def matches(self, path: Path) -> bool:
        """Whether a pattern names exactly this path."""
        return () in _follow(self._start, path)[0]

    def covers(self, path: Path) -> bool:
        """Whether a pattern names this path or one above it."""
        return _follow(self._start, path)[1]

    def reaches(self, path: Path) -> bool:
        """Whether a pattern covers this path or could name something below it."""
        positions, covered = _follow(self._start, path)
        return covered or bool(positions)

    def leads_below(self, path: Path) -> bool:
        """Whether a pattern could name exactly something below this path."""
        return any(_follow(self._start, path)[0])


@lru_cache(maxsize=16384)
def _follow(start: _Positions, path: Path) -> tuple[_Positions, bool]:
    if not path or not start:
        return start, () in start
    before, covered = _follow(start, path[:-1])
    positions = _with_skips(
        rest if rest[0] == "**" else rest[1:] for rest in before if rest and rest[0] in ("**", "*", path[-1])
    )
    return positions, covered or () in positions


def _with_skips(positions: Iterable[Path]) -> _Positions:
    found = set()
    for rest in positions:
        found.add(rest)
        while rest and rest[0] == "**":
            rest = rest[1:]
            found.add(rest)
    return frozenset(found)
