"""Frozen values with their serialised form, so that comparing bytes finds what a tool changed."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from itertools import accumulate, compress, repeat
from operator import add, attrgetter, ne, or_

from recorder.inputs.bounds import excess_in
from recorder.limits import TEXT_CHARACTERS
from recorder.state.codec import Json, check, dumps, dumps_each, loads
from recorder.state.paths import Path

_MANY = 24
_SPLIT_BYTES = 2048
"""A changed part smaller than this is copied whole; a larger one is searched for what changed."""


class OverLimit(ValueError):
    pass


class Snapshot:
    """Successive snapshots share the parts that did not change."""

    __slots__ = ("_parts", "data", "has_null", "value")

    def __init__(self, value: Json, data: bytes | None = None, parts: "dict[Json, Snapshot] | None" = None):
        self.value = value
        self.data = dumps(value) if data is None else data
        self.has_null: bool = any(map(_HAS_NULL, parts.values())) if parts else b"null" in self.data
        self._parts = parts

    @property
    def parts(self) -> "dict[Json, Snapshot]":
        if self._parts is None:
            members = self.value.items() if isinstance(self.value, dict) else enumerate(self.value)
            self._parts = {name: Snapshot(member) for name, member in members}
        return self._parts


_HAS_NULL, _DATA, _VALUE = attrgetter("has_null"), attrgetter("data"), attrgetter("value")
_NEW = Snapshot(None, b"")


def refreshed(snapshot: Snapshot, live: dict[str, Json]) -> Snapshot:
    """The snapshot of `live`, which is `snapshot` itself if nothing changed."""
    if 0 < len(snapshot.data) <= _SPLIT_BYTES:
        return _refresh(snapshot, live, dumps(live), ())
    return _refresh_parts(snapshot, live, b"", ())  # so a large state is serialised once, not at each level


def _refresh(snapshot: Snapshot, live: Json, data: bytes, path: Path) -> Snapshot:
    # orjson writes NaN as null, so equal bytes settle it only where there is no null.
    if snapshot.data == data and (not snapshot.has_null or snapshot.value == live):
        return snapshot
    if len(data) - len(snapshot.data) > TEXT_CHARACTERS and (excess := excess_in(live, path)):
        raise OverLimit(excess)  # before it is serialised again, and read
    if len(data) > _SPLIT_BYTES and type(live) is type(snapshot.value) and type(live) in (dict, list):
        return _refresh_parts(snapshot, live, data, path)
    value = loads(data)
    if value != live:
        check(live, path)
    return snapshot if snapshot.data == data else Snapshot(value, data)


def _refresh_parts(snapshot: Snapshot, live: Json, data: bytes, path: Path) -> Snapshot:
    """A collection may hold thousands of records, so Python code runs only for those that changed."""
    before, is_list = snapshot.parts, type(live) is list
    names: Sequence[Json] = range(len(live)) if is_list else list(live)
    members = live if is_list else list(live.values())
    old_data = list(map(_DATA, before.values()))
    head, tail = _unchanged_ends(snapshot, old_data, data)
    tail = min(tail, len(members) - head)
    try:
        middle = dumps_each(members[head : len(members) - tail])
    except ValueError:
        check(live, path)  # raises again, with the whole path
        raise
    serialised = old_data[:head] + middle + old_data[len(old_data) - tail :]
    parts = list(map(before.get, names, repeat(_NEW)))
    suspects = map(or_, map(ne, serialised, map(_DATA, parts)), map(_HAS_NULL, parts))
    moved: dict[bytes, Snapshot] = {}
    changed = False
    for index in list(compress(range(len(parts)), suspects)):
        old = similar = parts[index]
        if not is_list and type(names[index]) is not str:
            check({names[index]: None}, path)
        if is_list and old.data != serialised[index]:
            moved = moved or dict(zip(old_data, before.values(), strict=True))
            similar = moved.get(serialised[index], old)
        parts[index] = _refresh(similar, members[index], serialised[index], (*path, str(names[index])))
        changed = changed or parts[index] is not old
    if not changed and list(names) == list(before):
        return snapshot
    values = map(_VALUE, parts)
    value = list(values) if is_list else dict(zip(names, values, strict=True))
    return Snapshot(value, data, dict(zip(names, parts, strict=True)))


def _unchanged_ends(snapshot: Snapshot, old_data: list[bytes], data: bytes) -> tuple[int, int]:
    """How many members at the start and at the end the new bytes show to be as they were."""
    if len(old_data) < _MANY or not data or data[:1] != snapshot.data[:1] or data[:1] not in b"{[":
        return 0, 0
    sizes: Iterable[int] = map(len, old_data)
    if isinstance(snapshot.value, dict):
        sizes = map(add, sizes, map(add, map(len, snapshot.value), repeat(len('"":'))))
    # Where the bracket or comma before each member is, and then the closing bracket.
    marks = list(accumulate(map(add, sizes, repeat(1)), initial=0))
    if marks[-1] + 1 != len(snapshot.data):
        return 0, 0  # a key takes more bytes than it has characters
    old, count = memoryview(snapshot.data), len(old_data)
    head = bisect_left(range(1, count + 1), True, key=lambda n: not data.startswith(old[: marks[n] + 1]))
    tail = bisect_left(range(1, count - head), True, key=lambda n: not data.endswith(old[marks[count - n] :]))
    return head, tail
