"""Patches rebuild a state exactly, key order included. They know nothing of `keys` or `ignore`.

A patch is a list of operations, each a JSON list. A route holds mapping keys and list indexes.

    ["set", route, value]        ["splice", route, start, count, items]
    ["del", route]               ["order", route, keys]
"""

from collections.abc import Iterable
from itertools import filterfalse, repeat
from typing import TypeAlias

from recorder.state.codec import Json, dumps
from recorder.state.values import ABSENT

Patch: TypeAlias = list[list[Json]]
_Route: TypeAlias = list[str | int]
_Member: TypeAlias = tuple[str, Json, Json]


def make_patch(old: Json, new: Json) -> Patch:
    patch: Patch = []
    _compare(old, new, [], patch)
    return patch


def apply_patch(state: Json, patch: Patch) -> Json:
    """A new state that shares all that the patch leaves alone. `state` is not changed."""
    holder = [state]
    copies: dict[int, Json] = {}

    def writable(route: _Route) -> Json:
        node: Json = holder
        for part in route:
            child = node[part]
            if id(child) not in copies:
                child = node[part] = child.copy()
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
                mapping[key] = mapping.pop(key)
        else:
            raise ValueError(f"unknown patch operation {operation!r}")
    return holder[0]


def _compare(old: Json, new: Json, route: _Route, patch: Patch) -> None:
    if old is new:
        return
    if isinstance(old, dict) and isinstance(new, dict):
        _compare_mappings(old, new, route, patch)
    elif isinstance(old, list) and isinstance(new, list):
        _compare_lists(old, new, route, patch)
    elif type(old) is not type(new) or old != new or (type(old) is float and repr(old) != repr(new)):
        patch.append(["set", route, new])


def _compare_mappings(old: dict[str, Json], new: dict[str, Json], route: _Route, patch: Patch) -> None:
    alike = list(old) == list(new)
    earlier = old.values() if alike else map(old.get, new, repeat(ABSENT))
    for key, was, now in _differing(zip(new, earlier, new.values(), strict=True)):
        _compare(was, now, [*route, key], patch)
    if not alike:
        patch.extend(["del", [*route, key]] for key in filterfalse(new.__contains__, old))
        if [*filter(new.__contains__, old), *filterfalse(old.__contains__, new)] != list(new):
            patch.append(["order", route, list(new)])


def _compare_lists(old: list[Json], new: list[Json], route: _Route, patch: Patch) -> None:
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


def _differing(members: Iterable[_Member]) -> list[_Member]:
    """Those that are not `_identical`. The ones that look equal are serialised together, which is quicker."""
    suspects, differing, before, after = [], [], [], []
    for key, was, now in members:
        if was is not now:
            suspects.append(member := (key, was, now))
            if was != now:
                differing.append(member)
            elif type(was) is not str:
                before.append(was)
                after.append(now)
    if not before or dumps(before) == dumps(after):
        return differing
    return [member for member in suspects if not _identical(*member[1:])]


def _identical(a: Json, b: Json) -> bool:
    # `==` is quick to say no, but blind to key order and to `true` against 1.
    return a is b or (a == b and (type(a) is str or dumps(a) == dumps(b)))
