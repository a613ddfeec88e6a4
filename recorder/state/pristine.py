"""Resets a large live state by reloading only the parts that changed.

Equal content is not enough. After `order["address"] = customer["address"]` with two equal addresses,
no byte has changed, and yet the next trial would change both at once. So every container that was loaded
is held here as well. One that a tool has displaced is then held by nothing else, and its reference count
shows it.
"""

import gc
import sys
from itertools import chain

from recorder.state.codec import Json, loads
from recorder.state.images import SPLIT_BYTES, Image

_CONTAINERS = (dict, list)


class Pristine:
    def __init__(self, baseline: Image) -> None:
        self._baseline = baseline
        self._held: dict[Image, list[Json]] = {}

    def load(self) -> Json:
        return self._restore(self._baseline, None, None)

    def restore(self, image: Image, live: Json) -> Json:
        """`image` must be that of `live`. Drop `live` before asking `is_intact`."""
        return self._restore(self._baseline, image, live)

    def is_intact(self) -> bool:
        return _fewest_references(self._held) > _fewest_references({self._baseline: [[]]})

    def _restore(self, baseline: Image, image: Image | None, live: Json) -> Json:
        if baseline is image:
            return live
        kind = type(baseline.value)
        if kind not in _CONTAINERS:
            return baseline.value
        if len(baseline.data) <= SPLIT_BYTES:
            value = loads(baseline.data)
            self._held[baseline] = _containers_in(value)
            return value
        current = image.parts if image and type(image.value) is kind else {}
        restored = {
            name: live[name]
            if (now := current.get(name)) is part
            else self._restore(part, now, now and live[name])
            for name, part in baseline.parts.items()
        }
        value = restored if kind is dict else list(restored.values())
        self._held[baseline] = [value]
        return value


def _containers_in(value: Json) -> list[Json]:
    found, level = [], [value]
    while level:
        found += level
        level = [member for member in gc.get_referents(*level) if type(member) in _CONTAINERS]
    return found


def _fewest_references(held: dict[Image, list[Json]]) -> int:
    return min(map(sys.getrefcount, chain.from_iterable(held.values())))
