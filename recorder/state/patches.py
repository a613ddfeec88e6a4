"""Patches rebuild a state exactly, key order included. They know nothing of `keys` or `ignore`.

A patch is a list of operations, each a JSON list. A route holds mapping keys and list indexes.

    ["set", route, value]        ["splice", route, start, count, items]
    ["del", route]               ["order", route, keys]

One more changes nothing. It says what a large table held at these keys when the run began, with null for
no row, so that a patch can be read where the rest of the table was not stored:

    ["kept", route, digest of the table, {key: row}]
"""

from collections.abc import Iterable, Sequence
from itertools import compress, filterfalse, repeat
from operator import eq, is_, is_not, not_
from typing import TypeAlias

import orjson

from recorder.state.codec import Json
from recorder.state.rows import Rows, baseline_of
from recorder.state.values import ABSENT, or_null

Patch: TypeAlias = list[list[Json]]
_Route: TypeAlias = list[str | int]
LARGE = 1000
"""A collection with more members than this is not copied or walked for one change."""


def make_patch(old: Json, new: Json) -> Patch:
    patch: Patch = []
    _compare(old, new, [], patch)
    return patch


def apply_patch(state: Json, patch: Patch, *, versioned: bool = False) -> Json:
    """A new state that shares all that the patch leaves alone. `state` is not changed.

    With `versioned`, a large mapping becomes `Rows` instead of being copied, which suits a long series.
    """
    holder = [state]
    copies: dict[int, Json] = {}

    def writable(route: _Route) -> Json:
        node: Json = holder
        for part in route:
            child = node[part]
            if id(child) not in copies:
                large = versioned and type(child) is dict and len(child) > LARGE
                child = node[part] = Rows(child) if large else child.copy()
                copies[id(child)] = child
            node = child
        return node

    for operation, route, *rest in patch:
        rooted = [0, *route]
        if operation == "set":
            writable(rooted[:-1])[rooted[-1]] = rest[0]
        elif operation == "del":
            del writable(rooted[:-1])[rooted[-1]]
        elif operation == "splice":
            start, count, items = rest
            writable(rooted)[start : start + count] = items
        elif operation == "order":
            mapping = writable(rooted)
            for key in rest[0]:
                value = mapping[key]
                del mapping[key]
                mapping[key] = value
        elif operation == "kept":
            _learn(holder[0], route, *rest)
        else:
            raise ValueError(f"unknown patch operation {operation!r}")
    return holder[0]


def learn_kept_rows(initial: Json, patch: Patch) -> None:
    """Make the rows that a later patch kept known to the initial state, and so to every state after it."""
    for operation in patch:
        if operation[0] == "kept":
            _learn(initial, *operation[1:])


def kept_rows(table: Json, keys: Iterable[str], route: Sequence[str | int]) -> Patch:
    if (base := baseline_of(table)) is None:
        return []
    rows = {key: or_null(base.get(key, ABSENT)) for key in keys}
    return [["kept", list(route), base.digest, rows]] if rows else []


def plain_bytes(value: Json) -> bytes | None:
    """A value as JSON, or None where it holds `Rows`, which are slow to write, or a rare number or text."""
    try:
        return orjson.dumps(value)
    except TypeError:
        return None


def _learn(state: Json, route: _Route, digest: str, rows: dict[str, Json]) -> None:
    for part in route:
        state = state.get(part) if isinstance(state, dict) else None
    if (base := baseline_of(state)) is not None and base.digest == digest:
        for key, row in rows.items():
            base.learn(key, ABSENT if row is None else row)


def _keep_whole(table: Json, route: _Route, patch: Patch) -> None:
    """Have all rows of a table kept, for one that goes or is compared row by row with another."""
    if (base := baseline_of(table)) is not None and not base.stored_whole:
        base.learn_all()
        patch += kept_rows(table, list(base.known), route)


def _compare(old: Json, new: Json, route: _Route, patch: Patch) -> None:
    if old is new:
        return
    if type(old) is dict and type(new) is dict:
        _compare_mappings(old, new, route, patch)
    elif isinstance(old, Rows):
        if old.shares_base(new):
            _compare_versions(old, new, route, patch)
        elif changes := make_patch(dict(old.items()), new):
            _keep_whole(old, route, patch)
            patch += ([operation, [*route, *below], *rest] for operation, below, *rest in changes)
    elif isinstance(old, dict) and isinstance(new, dict):
        _compare_mappings(old, dict(new.items()), route, patch)
    elif isinstance(old, list) and isinstance(new, list):
        _compare_lists(old, new, route, patch)
    elif type(old) is not type(new) or old != new or (type(old) is float and repr(old) != repr(new)):
        patch.append(["set", route, new])


def _compare_versions(old: Rows, new: Rows, route: _Route, patch: Patch) -> None:
    changes: Patch = []
    for key in dict.fromkeys(new.written(old)):
        was, now = old.get(key, ABSENT), new.get(key, ABSENT)
        if now is not ABSENT:
            _compare(was, now, [*route, key], changes)
        elif was is not ABSENT:
            changes.append(["del", [*route, key]])
    patch += kept_rows(new, (change[1][len(route)] for change in changes), route) + changes


def _compare_mappings(old: dict[str, Json], new: dict[str, Json], route: _Route, patch: Patch) -> None:
    keys = list(new)
    alike = list(old) == keys
    earlier = old.values() if alike else map(old.get, new, repeat(ABSENT))
    unshared = list(compress(keys, map(is_not, earlier, new.values())))
    for key in _differing(old, new, unshared) if len(unshared) > 1 else unshared:
        _compare(old.get(key, ABSENT), new[key], [*route, key], patch)
    if not alike:
        for key in filterfalse(new.__contains__, old):
            _keep_whole(old[key], [*route, key], patch)
            patch.append(["del", [*route, key]])
        if [*filter(new.__contains__, old), *filterfalse(old.__contains__, new)] != keys:
            patch.append(["order", route, keys])


def _compare_lists(old: list[Json], new: list[Json], route: _Route, patch: Patch) -> None:
    if min(len(old), len(new)) > LARGE and (splices := _splices(old, new)) is not None:
        patch += (["splice", route, *splice] for splice in splices)
        return
    start, old_end, new_end = 0, len(old), len(new)
    while start < min(old_end, new_end) and _identical(old[start], new[start]):
        start += 1
    while start < min(old_end, new_end) and _identical(old[old_end - 1], new[new_end - 1]):
        old_end, new_end = old_end - 1, new_end - 1
    paired_end = min(old_end, new_end)
    for index in range(start, paired_end):
        if not _identical(old[index], new[index]):
            _compare(old[index], new[index], [*route, index], patch)
    if old_end != new_end:
        patch.append(["splice", route, paired_end, old_end - paired_end, new[paired_end:new_end]])


def _splices(old: list[Json], new: list[Json]) -> list[list[Json]] | None:
    """The edits of a long list in which a few records came or went, such as a sorted table with no key.

    Pairing by place would rewrite every record between the old and the new place of one that moved.
    """
    old_ids, new_ids = set(map(id, old)), set(map(id, new))
    removed_ids, added_ids = old_ids - new_ids, new_ids - old_ids
    if type(old[0]) is not dict or len(added_ids) > len(new) // 2:
        return None
    removed = [index for index, item in enumerate(old) if id(item) in removed_ids] if removed_ids else []
    added = [index for index, item in enumerate(new) if id(item) in added_ids] if added_ids else []
    kept = [item for item in old if id(item) not in removed_ids] if removed_ids else old
    still = [item for item in new if id(item) not in added_ids] if added_ids else new
    if removed == added or len(kept) != len(still) or not all(map(is_, kept, still)):
        return None
    return [[index, 1, []] for index in reversed(removed)] + [[index, 0, [new[index]]] for index in added]


def _differing(old: dict[str, Json], new: dict[str, Json], keys: list[str]) -> list[str]:
    """The keys whose values are not `_identical`. Those that look equal are serialised together."""
    before, after = list(map(old.get, keys, repeat(ABSENT))), list(map(new.__getitem__, keys))
    equal = list(map(eq, before, after))
    if _same_bytes(list(compress(before, equal)), list(compress(after, equal))):
        return list(compress(keys, map(not_, equal)))
    return list(compress(keys, map(not_, map(_identical, before, after))))


def _identical(a: Json, b: Json) -> bool:
    # `==` is quick to say no, but blind to key order and to `true` against 1.
    return a is b or (a == b and (type(a) is str or _same_bytes(a, b)))


def _same_bytes(a: Json, b: Json) -> bool:
    if (data := plain_bytes(a)) is not None:
        return data == plain_bytes(b)
    if isinstance(a, list):
        return all(map(_identical, a, b))
    return not make_patch(a, b)
