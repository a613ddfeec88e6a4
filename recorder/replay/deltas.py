"""Keeps of each request only what is new, since a conversation is sent whole again with every request.

A delta turns one JSON value into another, and is one of these lists:

- `["value", NEW]`
- `["object", {NAME: DELTA}, [DROPPED NAMES]]`
- `["list", KEPT LENGTH, [[INDEX, DELTA]], [ADDED ITEMS]]`
- `["text", KEPT AT THE START, KEPT AT THE END, NEW MIDDLE]`, for a prompt that grows as a single text.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from recorder.inputs.fields import Malformed
from recorder.records.recordings import RecordedExchange
from recorder.state.codec import Json, dumps

_SHORT_TEXT = 200
_MOST_THREADS = 16
_CONTINUED = 0.95
"""A request that keeps this share of an earlier one continues it."""


class _Latest(NamedTuple):
    """The newest request of one conversation."""

    number: int
    route: str
    request: Json
    size: int


class RequestEncoder:
    """Follows the conversations of one trial, of which sub-agents make several."""

    def __init__(self) -> None:
        self._threads: list[_Latest] = []

    def encode(self, number: int, route: str, request: Json) -> tuple[int | None, Json]:
        """The earlier request that this one is stored against, if any, and what is to be stored."""
        size = len(dumps(request))
        base, stored, least = None, request, size
        for latest in [each for each in self._threads if each.route == route]:
            delta = _delta(latest.request, request)
            if (cost := len(dumps(delta))) < least:
                base, stored, least = latest.number, delta, cost
            if size - cost >= _CONTINUED * latest.size:
                self._threads.remove(latest)
                break
        self._threads = [_Latest(number, route, request, size), *self._threads[: _MOST_THREADS - 1]]
        return base, stored


def whole_requests(exchanges: Sequence[RecordedExchange]) -> list[Json]:
    """Each exchange's request as it was sent. Raises `Malformed` if the recording is damaged."""
    requests: list[Json] = []
    for number, each in enumerate(exchanges, 1):
        try:
            requests.append(
                each.request if each.base is None else _applied(requests[each.base], each.request)
            )
        except (LookupError, TypeError, ValueError, AttributeError):
            raise Malformed(
                f"request {number} of the recording does not fit the one that it follows"
            ) from None
    return requests


def identical(one: Json, other: Json) -> bool:
    """Unlike `==`, it tells `true` from 1. It is quick, and says no to objects in another order."""
    return one is other or (one == other and (type(one) is str or dumps(one) == dumps(other)))


def shared_start(one: str, other: str) -> int:
    """How many characters two texts begin with alike."""
    return bisect_left(
        range(min(len(one), len(other))), True, key=lambda at: one[: at + 1] != other[: at + 1]
    )


def _delta(old: Json, new: Json) -> Json:
    if isinstance(old, dict) and isinstance(new, dict):
        changed = {
            name: _delta(old.get(name), value)
            for name, value in new.items()
            if name not in old or not identical(old[name], value)
        }
        return ["object", changed, [name for name in old if name not in new]]
    if isinstance(old, list) and isinstance(new, list):
        kept = min(len(old), len(new))
        edits = [] if identical(old[:kept], new[:kept]) else list(_edits(old, new))
        return ["list", kept, edits, new[kept:]]
    if isinstance(old, str) and isinstance(new, str) and len(new) > _SHORT_TEXT:
        start = shared_start(old, new)
        end = shared_start(old[start:][::-1], new[start:][::-1])
        if start + end > _SHORT_TEXT:
            return ["text", start, end, new[start : len(new) - end]]
    return ["value", new]


def _edits(old: list[Json], new: list[Json]) -> Iterator[Json]:
    for index, (was, now) in enumerate(zip(old, new, strict=False)):
        if not identical(was, now):
            yield [index, _delta(was, now)]


def _applied(old: Json, delta: Json) -> Json:
    match delta:
        case ["value", new]:
            return new
        case ["object", changed, dropped]:
            kept = {name: value for name, value in old.items() if name not in dropped}
            return kept | {name: _applied(old.get(name), each) for name, each in changed.items()}
        case ["list", kept, edits, added] if kept <= len(old):
            items = old[:kept] + added
            for index, each in edits:
                items[index] = _applied(old[index], each)
            return items
        case ["text", start, end, middle] if min(start, end) >= 0 and start + end <= len(old):
            return old[:start] + middle + old[len(old) - end :]
    raise ValueError("not a delta")
