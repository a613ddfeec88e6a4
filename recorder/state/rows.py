"""A table of any size inside a state. It reads like a dict, and copying or comparing it costs what changed.

`Rows` is a `Baseline`, which all trials share, under the writes of one trial. A baseline need not hold its
rows in memory, and a stored one may lack most of them. Asking for one of those raises `NotKept`, so no
code can take a part of a table for the whole.
"""

import threading
from bisect import bisect_left
from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from typing import Any, ClassVar, Protocol
from weakref import WeakSet

from recorder.errors import BadInput
from recorder.state.codec import Json
from recorder.state.values import ABSENT, Versioned

_WRITING = threading.Lock()


class NotKept(BadInput):
    def __init__(self, table: str, key: str | None = None) -> None:
        needed = f"every row of {table}" if key is None else f"row {key} of {table}"
        super().__init__(
            f"this needs {needed}, and the run kept only the rows that a trial changed or a check named; "
            "record it again, with `keep: all` or with this check"
        )


class RowSource(Protocol):
    def row(self, key: str) -> Json:
        """ABSENT if there is none."""

    def rows(self) -> Iterator[tuple[str, Json]]: ...


class Baseline:
    """The rows that a table had when the run began."""

    alive: "ClassVar[WeakSet[Baseline]]" = WeakSet()
    """While this is empty no state holds a large table, so none needs to be searched for one."""

    def __init__(self, name: str, digest: str, count: int, source: RowSource | None) -> None:
        """Two baselines with one `digest` hold the same rows."""
        self.name, self.digest, self.count, self.source = name, digest, count, source
        self.stored_whole = False
        """Whether the store gets every row, or only those that patches and checks name."""
        self.known: dict[str, Json] = {}
        """The rows met so far, with ABSENT for a key that is known to have none."""
        self.twins: WeakSet[Baseline] = WeakSet()
        """Others of this digest that it has been compared with. They may know rows that it does not."""
        self._found = 0
        Baseline.alive.add(self)

    def __len__(self) -> int:
        return self.count

    @property
    def complete(self) -> bool:
        return self._found == self.count

    def learn(self, key: str, row: Json) -> None:
        with _WRITING:
            if key not in self.known:
                self.known[key] = row
                self._found += row is not ABSENT

    def learn_all(self) -> None:
        for key, row in () if self.complete else self.items():
            self.learn(key, row)

    def get(self, key: str, default: Json) -> Json:
        if key not in self.known:
            if self.complete:
                return default
            if self.source is None:
                return self._twin(key).get(key, default)
            self.learn(key, self.source.row(key))
        row = self.known[key]
        return default if row is ABSENT else row

    def items(self) -> Iterator[tuple[str, Json]]:
        if self.source:
            return ((key, self.known.get(key, row)) for key, row in self.source.rows())
        if not self.complete:
            return self._twin(None).items()
        return iter(self.kept().items())

    def _twin(self, key: str | None) -> "Baseline":
        """One that knows this row, or every row."""
        with _WRITING:
            twins = sorted(self.twins, key=lambda twin: key not in twin.known)
        for twin in twins:
            if key in twin.known or twin.complete or twin.source:
                return twin
        raise NotKept(self.name, key)

    def kept(self) -> dict[str, Json]:
        return {
            key: row for key in sorted(self.known, key=key_order) if (row := self.known[key]) is not ABSENT
        }


class _Writes:
    """The log of a table's writes. Each version sees the first so many, after those of the parent."""

    __slots__ = ("keys", "parent", "places", "rows")

    def __init__(self, parent: "tuple[_Writes, int] | None") -> None:
        self.parent = parent
        self.keys: list[str] = []
        self.rows: list[Json] = []
        self.places: dict[str, list[int]] = {}


class Rows(Versioned):
    """A dict only so that code which walks JSON takes it for a mapping. It keeps nothing in that dict."""

    __slots__ = ("_seen", "_size", "base")

    def __init__(self, base: Baseline | dict[str, Json]) -> None:
        # C code that reads the dict directly, as orjson does, must fail rather than see an empty table.
        super().__init__({"": NotImplemented})
        self.base, self._size = base, len(base)
        self._seen: tuple[_Writes, int] | None = None

    def shares_base(self, other: object) -> bool:
        if not isinstance(other, Rows):
            return False
        mine, theirs = self.base, other.base
        if mine is theirs or not (isinstance(mine, Baseline) and isinstance(theirs, Baseline)):
            return mine is theirs
        if mine.digest == theirs.digest:
            with _WRITING:
                mine.twins.add(theirs)
                theirs.twins.add(mine)
        return mine.digest == theirs.digest

    def written(self, since: "Rows | None" = None) -> Iterator[str]:
        """The keys at which this may differ from its base, or from another version. Some may repeat."""
        mine, theirs = dict(self._lineage()), dict(since._lineage()) if since is not None else {}
        for writes in theirs | mine:
            low, high = sorted((mine.get(writes, 0), theirs.get(writes, 0)))
            yield from map(writes.keys.__getitem__, range(low, high))

    def pairs_with(self, other: dict[str, Json]) -> Iterable[tuple[Json, Json]]:
        if not (isinstance(other, Rows) and self.shares_base(other)):
            return super().pairs_with(other)
        return ((self.get(key, ABSENT), other.get(key, ABSENT)) for key in self.written(other))

    def note(self, key: str, row: Json) -> None:
        """Say what this version holds at a key, which saves asking the baseline's source."""
        if isinstance(self.base, Baseline) and self._written(key) is None:
            self.base.learn(key, row)

    def get(self, key: str, default: Json = None) -> Json:
        if (found := self._written(key)) is None:
            return self.base.get(key, default)
        return default if found[0] is ABSENT else found[0]

    def copy(self) -> "Rows":
        other = Rows(self.base)
        other._seen, other._size = self._seen, self._size
        return other

    def __setitem__(self, key: str, row: Json) -> None:
        self._size += (row is not ABSENT) - (key in self)
        with _WRITING:
            if self._seen is None or self._seen[1] < len(self._seen[0].keys):
                self._seen = _Writes(self._seen), 0
            writes, count = self._seen
            writes.rows.append(row)
            writes.keys.append(key)
            writes.places.setdefault(key, []).append(count)
            self._seen = writes, count + 1

    def __delitem__(self, key: str) -> None:
        self[key] = ABSENT

    def __getitem__(self, key: str) -> Json:
        if (row := self.get(key, ABSENT)) is ABSENT:
            raise KeyError(key)
        return row

    def __contains__(self, key: object) -> bool:
        return isinstance(key, str) and self.get(key, ABSENT) is not ABSENT

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[str]:
        return (key for key, _ in self._items())

    def __reversed__(self) -> Iterator[str]:
        return reversed(list(self))

    def keys(self) -> Any:
        return KeysView(self)

    def items(self) -> Any:
        return _Items(self)

    def values(self) -> Any:
        return _Values(self)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, dict) or len(other) != len(self):
            return False
        return all(mine == theirs for mine, theirs in self.pairs_with(other))

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __or__(self, other: Any) -> Any:
        return {**dict(self.items()), **other}

    def __ror__(self, other: Any) -> Any:
        return {**other, **dict(self.items())}

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (list(self.items()),)

    def __repr__(self) -> str:
        return f"<{len(self):,} rows>"

    def _written(self, key: str) -> tuple[Json] | None:
        seen = self._seen
        while seen:
            writes, count = seen
            if (places := writes.places.get(key)) and (earlier := bisect_left(places, count)):
                return (writes.rows[places[earlier - 1]],)
            seen = writes.parent
        return None

    def _lineage(self) -> list[tuple[_Writes, int]]:
        found, seen = [], self._seen
        while seen:
            found.append(seen)
            seen = seen[0].parent
        return found[::-1]

    def _items(self) -> Iterator[tuple[str, Json]]:
        """The rows, in the order that a dict would have after the same writes."""
        deleted: set[str] = set()
        newer: dict[str, Json] = {}
        for writes, count in self._lineage():
            for key, row in zip(writes.keys[:count], writes.rows[:count], strict=True):
                if row is ABSENT:
                    deleted.add(key)
                    newer.pop(key, None)
                else:
                    newer[key] = row
        for key, row in self.base.items():
            if key not in deleted:
                yield key, newer.pop(key, row)
        yield from newer.items()


class _Items(ItemsView[str, Json]):
    _mapping: Rows

    def __iter__(self) -> Iterator[tuple[str, Json]]:
        return self._mapping._items()


class _Values(ValuesView[Json]):
    _mapping: Rows

    def __iter__(self) -> Iterator[Json]:
        return (row for _, row in self._mapping._items())


def baseline_of(value: Json) -> Baseline | None:
    """The rows that a table began with, or None for a value that is no database's table."""
    return value.base if isinstance(value, Rows) and isinstance(value.base, Baseline) else None


def differing_keys(first: Rows, *others: Mapping[str, Json]) -> list[str] | None:
    """The keys at which versions of one table may differ, old rows first. None for other values."""
    keys: dict[str, None] = {}
    for other in others:
        if not (isinstance(other, Rows) and first.shares_base(other)):
            return None
        keys |= dict.fromkeys(other.written(first))
    old = sorted((key for key in keys if key in first), key=key_order)
    return list(dict.fromkeys([*old, *keys])) if old else list(keys)


def key_order(key: str) -> list[tuple[int, str]]:
    """Numbers by size, and a composite key part by part."""
    return [(len(part), part) if part.isdigit() else (1 << 30, part) for part in key.split(",")]
