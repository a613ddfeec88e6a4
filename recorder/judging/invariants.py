"""`always`: what must hold of each value that a write changed or added."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import compress, count
from operator import is_not
from typing import NamedTuple, TypeAlias

from recorder.judging.matchers import Scope, has_fields, is_matcher, operands_of
from recorder.records.checks import Checks, Invariant
from recorder.state.codec import Json, dumps
from recorder.state.history import narrowed
from recorder.state.keys import Keys, all_names
from recorder.state.patches import Patch
from recorder.state.paths import Path, Patterns
from recorder.state.values import ABSENT, same

_Member: TypeAlias = tuple[str, Json, Json]


class Breach(NamedTuple):
    invariant: Invariant
    path: Path
    was: Json
    now: Json


class Invariants:
    def __init__(self, checks: Checks) -> None:
        self._each = [(each, Patterns([each.pattern])) for each in checks.always]
        self.tested = dict.fromkeys((each.pattern for each in checks.always), 0)
        """How many values each pattern has been tested on."""
        # Its own keys, since it sees only parts of lists, and so cannot say what is wrong with their keys.
        self._keys = Keys(checks.keys)

    def breaches(self, before: Json, after: Json, patch: Patch, scope: Scope) -> Iterator[Breach]:
        """The values that a patch left in breach of an invariant. It looks only where the patch leads."""
        old, new = narrowed(before, after, patch)
        for invariant, pattern in self._each:
            is_relative = any(True for _ in operands_of("$delta", invariant.expected))
            for path, was, now in self._changed(old, new, (), pattern):
                if isinstance(now, dict):  # it may have been narrowed
                    was, now = self._whole(before, path, was), self._whole(after, path, now)
                initial = self._keys.get(scope.initial, path) if is_relative else ABSENT
                if now is ABSENT and not _requires_value(invariant.expected):
                    continue
                if is_relative and initial is ABSENT:
                    continue  # a new value has nothing to be measured from
                self.tested[invariant.pattern] += 1
                if not has_fields(invariant.expected, now, scope.at(path), initial):
                    yield Breach(invariant, path, was, now)

    def _whole(self, state: Json, path: Path, part: Json) -> Json:
        """The whole value at a place in a narrowed state. Only mappings are narrowed, never lists."""
        for name in path:
            if not isinstance(state, dict):
                return part
            state = state.get(name, ABSENT)
        return state

    def _changed(
        self, was: Json, now: Json, path: Path, pattern: Patterns
    ) -> Iterator[tuple[Path, Json, Json]]:
        if same(was, now):
            return
        if pattern.matches(path):
            yield path, was, now
        for name, before, after in self._members(was, now, path) if pattern.leads_below(path) else ():
            if before is not after:
                yield from self._changed(before, after, (*path, name), pattern)

    def _members(self, was: Json, now: Json, path: Path) -> Iterator[_Member]:
        if isinstance(now, dict):
            old = was if isinstance(was, dict) else {}
            yield from ((name, old.get(name, ABSENT), now.get(name, ABSENT)) for name in all_names(old, now))
        elif isinstance(now, list):
            yield from self._items(was if isinstance(was, list) else [], now, path)

    def _items(self, was: list[Json], now: list[Json], path: Path) -> Iterator[_Member]:
        """The items of a list that have changed. An item that only moved has not."""
        removed, added = _differing_places(was, now)
        old = self._keys.children([was[index] for index in removed], path)
        new = self._keys.children([now[index] for index in added], path)
        if old is not None and new is not None:
            yield from ((key, old.get(key, ABSENT), record) for key, record in new.items())
            return
        removed, added = _unpaired(was, removed, now, added), _unpaired(now, added, was, removed)
        earlier = dict(zip(added, removed, strict=False))
        for index in added:
            yield str(index), was[earlier[index]] if index in earlier else ABSENT, now[index]


def _requires_value(expected: Json) -> bool:
    return is_matcher(expected) and expected.get("$absent") is False


def _differing_places(was: list[Json], now: list[Json]) -> tuple[Sequence[int], Sequence[int]]:
    """The indexes at which two lists differ. Items that the two share are passed over unopened."""
    differing = compress(count(), map(is_not, was, now))
    if len(was) == len(now):
        places = list(differing)
        return places, places
    shorter = min(len(was), len(now))
    start = next(differing, shorter)
    from_the_end = compress(range(shorter - start), map(is_not, reversed(was), reversed(now)))
    shared_end = next(from_the_end, shorter - start)
    return range(start, len(was) - shared_end), range(start, len(now) - shared_end)


def _unpaired(
    items: list[Json], places: Sequence[int], others: list[Json], among: Sequence[int]
) -> list[int]:
    spare = Counter(dumps(others[index]) for index in among)
    left = []
    for index in places:
        spare[text := dumps(items[index])] -= 1
        if spare[text] < 0:
            left.append(index)
    return left
