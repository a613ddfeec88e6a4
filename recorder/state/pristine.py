"""Resets a large live state by reloading only the parts that changed.

Equal content is not enough. After `order["address"] = customer["address"]` with two equal addresses,
no byte has changed, and yet the next trial would change both at once. So every container that was loaded
is held here as well. One that a tool has displaced is then held by nothing else, and its reference count
shows it.
"""

import gc
import sys

from recorder.state.codec import Json, loads
from recorder.state.images import Image

_CONTAINERS = (dict, list)
_RELOADED_WHOLE_BYTES = 2048


class Pristine:
    def __init__(self, baseline: Image) -> None:
        self._baseline = baseline
        self._held: list[Json] = []
        self._places: dict[Image, int] = {}
        """Where in `_held` the containers of each part of the baseline start."""

    def load(self) -> Json:
        # In one piece, so that it lies together in memory, which makes it a quarter quicker to serialise.
        live = loads(self._baseline.data)
        self._held.clear()
        self._hold(self._baseline, live)
        return live

    def restore(self, image: Image, live: Json) -> Json:
        """`image` must be that of `live`. Drop `live` before asking `is_intact`."""
        return live if image is self._baseline else self._restore(self._baseline, image, live)

    def is_intact(self) -> bool:
        return min(map(sys.getrefcount, self._held)) > min(map(sys.getrefcount, [[]]))

    def _hold(self, baseline: Image, value: Json) -> None:
        if type(value) in _CONTAINERS:
            self._places[baseline] = len(self._held)
            if len(baseline.data) <= _RELOADED_WHOLE_BYTES:
                self._held += _containers_in(value)
            else:
                self._held.append(value)
                for name, part in baseline.parts.items():
                    self._hold(part, value[name])

    def _restore(self, baseline: Image, image: Image | None, live: Json) -> Json:
        kind = type(baseline.value)
        if kind not in _CONTAINERS:
            return baseline.value
        if len(baseline.data) <= _RELOADED_WHOLE_BYTES:
            containers = _containers_in(loads(baseline.data))
        else:
            current = image.parts if image and type(image.value) is kind else {}
            restored = {
                name: live[name]
                if (now := current.get(name)) is part
                else self._restore(part, now, now and live[name])
                for name, part in baseline.parts.items()
            }
            containers = [restored if kind is dict else list(restored.values())]
        place = self._places[baseline]
        self._held[place : place + len(containers)] = containers
        return containers[0]


def _containers_in(value: Json) -> list[Json]:
    found, level = [], [value]
    while level:
        found += level
        level = [member for member in gc.get_referents(*level) if type(member) in _CONTAINERS]
    return found
