"""Walks the initial, actual and reference states together, and finds the changes that no rule excuses."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias

from recorder.judging.column_types import UNTYPED, ColumnTypes
from recorder.judging.matchers import is_matcher
from recorder.judging.pairing import all_pair_up
from recorder.records.verdicts import Kind
from recorder.state.codec import Json
from recorder.state.keys import Keys, all_names, key_text, new_members, opened
from recorder.state.patches import LARGE
from recorder.state.paths import Path, Patterns, parse_path
from recorder.state.values import ABSENT, same, same_kind

Claim: TypeAlias = Literal["whole", "absence", "additions"]
"""What `expect` speaks for: all of a value, its absence, or only a collection's new records."""
Claims: TypeAlias = Mapping[Path, Claim]


@dataclass(frozen=True, slots=True)
class Mismatch:
    """A discrepancy whose step is not yet known."""

    kind: Kind
    path: Path
    was: Json
    expected: Json
    actual: Json


def claims_of(expect: Mapping[str, Json] | None) -> Claims:
    return {parse_path(pointer): _claim(expected) for pointer, expected in (expect or {}).items()}


def _claim(expected: Json) -> Claim:
    if not is_matcher(expected):
        return "whole"
    if expected.get("$absent") is True:
        return "absence"
    operators = expected.keys() - {"$absent"}
    if _claim(expected.get("$not")) == "additions":
        operators = operators - {"$not"} | {"$contains"}
    return "additions" if operators and operators <= {"$added", "$count", "$contains"} else "whole"


class StateComparer:
    def __init__(
        self,
        keys: Keys,
        unordered: Patterns,
        claims: Claims,
        skips: Callable[[Path], bool],
        counts: Callable[[Path], bool] = lambda path: True,
        types: ColumnTypes = UNTYPED,
    ) -> None:
        """The comparer passes over every path that `skips`, and reports a leaf only if it `counts`."""
        self._keys, self._unordered, self._claims = keys, unordered, claims
        self._skips, self._counts, self._types = skips, counts, types
        self._settled = {path for path, claim in claims.items() if claim != "additions"}
        present = (path for path, claim in claims.items() if claim != "absence")
        self._above_claims = {path[:depth] for path in present for depth in range(len(path))}

    def findings(
        self, was: Json, now: Json, want: Json, required: bool, path: Path = ()
    ) -> Iterator[Mismatch]:
        """How `now` differs from the reference's state `want`, whose changes are `required` or permitted."""
        was, now, want = opened(was, path), opened(now, path), opened(want, path)
        claim = self._claims.get(path)
        if path in self._settled or self._skips(path) or same(now, want) or (not required and same(now, was)):
            return
        if was is ABSENT and len(path) > 1 and path in self._above_claims:
            return  # a new record with an expected field is an expected record
        if claim and not isinstance(was, dict | list):
            return
        old, new, wanted = (self._keys.children(value, path) for value in (was, now, want))
        if new is not None and self._can_descend(path, was, now, want, old, wanted):
            old, wanted = old or {}, wanted or {}
            for name in all_names(old, new, wanted):
                before, after, goal = old.get(name, ABSENT), new.get(name, ABSENT), wanted.get(name, ABSENT)
                if after is goal or (claim and before is ABSENT):
                    continue
                for found in self.findings(before, after, goal, required, (*path, name)):
                    yield self._in_context(found, path, name, was, old, wanted)
        elif claim and isinstance(was, list) and isinstance(now, list):
            if self.split_list(was, now, path)[1] and self.differs(now, want, path):
                yield Mismatch("unexpected", path, was, was, now)
        elif self.differs(now, want, path):
            if self.differs(now, was, path):
                yield Mismatch(
                    "wrong" if self.differs(want, was, path) else "unexpected", path, was, want, now
                )
            elif required:
                yield Mismatch("missing", path, was, want, now)

    def differs(self, a: Json, b: Json, path: Path) -> bool:
        """Whether two values differ in a way that matters, looking inside lists and records alike."""
        if same(a, b) or path in self._settled or self._skips(path):
            return False
        if self._types.at(*path).are_spellings(a, b):
            return False
        if isinstance(a, list) and isinstance(b, list) and self._unordered.matches(path):
            return not all_pair_up(a, b, lambda x, y: not self.differs(x, y, (*path, "0")))
        left, right = self._keys.members(a, path) or {}, self._keys.members(b, path) or {}
        alike = same_kind(a, b) and isinstance(a, dict | list)
        filled = (a is ABSENT or b is ABSENT) and (left or right)
        if not alike and not filled and self._counts(path):
            return True
        return any(
            self.differs(left.get(name, ABSENT), right.get(name, ABSENT), (*path, name))
            for name in all_names(left, right)
        )

    def split_list(self, was: list[Json], now: list[Json], path: Path) -> tuple[list[int], bool]:
        """The indexes of the new items in a list without keys, and whether an old item changed or went."""
        unclaimed = dict.fromkeys(range(len(now)))
        lost = []
        # In a long list, such as a table with no key, the items that both states share need no search.
        shared = {id(item): index for index, item in enumerate(now)} if len(now) > LARGE else {}
        moved = [index for index, item in enumerate(was) if unclaimed.pop(shared.get(id(item), -1), True)]
        unclaimed = dict(unclaimed)  # a dict is slow to iterate after many removals
        for index, item in ((index, was[index]) for index in moved):
            place = (*path, str(index))
            kept = next((other for other in unclaimed if not self.differs(item, now[other], place)), None)
            if kept is None:
                lost.append(index)
            else:
                del unclaimed[kept]
        edited = lost if len(now) >= len(was) else []
        return [index for index in unclaimed if index not in edited], bool(lost)

    def _can_descend(self, path: Path, was: Json, now: Json, want: Json, old: Json, wanted: Json) -> bool:
        if old is not None and not same_kind(was, now):
            return False
        if wanted is not None:
            return same_kind(want, now) and (old is not None or not isinstance(was, list))
        return was is ABSENT and want is ABSENT and path in self._above_claims

    def _in_context(
        self, found: Mismatch, path: Path, name: str, was: Json, old: dict[str, Json], wanted: dict[str, Json]
    ) -> Mismatch:
        """Refine a member's kind by what its container shows."""
        kind = found.kind
        if kind == "missing" and was is ABSENT:
            kind = "wrong"  # the agent made this record, and left the field out
        elif kind == "unexpected" and found.was is ABSENT and len(found.path) == len(path) + 1:
            originals = new_members(old, wanted).items()
            if any(self._is_copy(found.actual, name, record, key, found.path) for key, record in originals):
                kind = "duplicate"
        return (
            found
            if kind == found.kind
            else Mismatch(kind, found.path, found.was, found.expected, found.actual)
        )

    def _is_copy(self, record: Json, key: str, original: Json, original_key: str, path: Path) -> bool:
        if not isinstance(record, dict) or not isinstance(original, dict):
            return False
        own_key = {
            name: value
            for name, value in original.items()
            if key_text([value]) == original_key and key_text([record.get(name)]) == key
        }
        return not self.differs(record | own_key, original, path)
