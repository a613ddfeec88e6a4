"""One live copy of a state, which tools change in place: its snapshots and its reset."""

import gc
import sys

from recorder.environments.python.snapshots import Snapshot, refreshed
from recorder.state.codec import Json, dumps, reloaded

_CONTAINERS = (dict, list)
_RELOADED_WHOLE_BYTES = 2048
_ALWAYS_RELOADED_BYTES = 64 * 1024


class StateResetter:
    """Reloads only the parts that changed. Reloading all of a 5 MB state makes a run take 1.7 times the CPU.

    Equal content is not enough: after `order["address"] = customer["address"]` two records share one dict.
    So every loaded container is held here too, and the reference count of one that a tool replaced shows it.
    """

    def __init__(self, baseline: Snapshot) -> None:
        self._baseline = baseline
        self._held: list[Json] = []
        self._places: dict[Snapshot, int] = {}
        """Where in `_held` the containers of each part of the baseline start."""

    def load(self) -> Json:
        # In one piece, so that it lies together in memory, which makes it a quarter quicker to serialise.
        live = reloaded(self._baseline.data)
        self._held.clear()
        self._hold(self._baseline, live)
        return live

    def restore(self, snapshot: Snapshot, live: Json) -> Json:
        """`snapshot` must be that of `live`. Drop `live` before asking `is_intact`."""
        return live if snapshot is self._baseline else self._restore(self._baseline, snapshot, live)

    def is_intact(self) -> bool:
        return min(map(sys.getrefcount, self._held)) > min(map(sys.getrefcount, [[]]))

    def _hold(self, baseline: Snapshot, value: Json) -> None:
        if type(value) in _CONTAINERS:
            self._places[baseline] = len(self._held)
            if len(baseline.data) <= _RELOADED_WHOLE_BYTES:
                self._held += _containers_in(value)
            else:
                self._held.append(value)
                for name, part in baseline.parts.items():
                    self._hold(part, value[name])

    def _restore(self, baseline: Snapshot, snapshot: Snapshot | None, live: Json) -> Json:
        kind = type(baseline.value)
        if kind not in _CONTAINERS:
            return baseline.value
        if len(baseline.data) <= _RELOADED_WHOLE_BYTES:
            containers = _containers_in(reloaded(baseline.data))
        else:
            current = snapshot.parts if snapshot and type(snapshot.value) is kind else {}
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


class LiveState:
    """One live copy of a mapping. Many of them can share one `baseline`."""

    def __init__(self, baseline: Snapshot) -> None:
        self._baseline = self._snapshot = baseline
        self._resetter = StateResetter(baseline) if len(baseline.data) > _ALWAYS_RELOADED_BYTES else None
        self.live: dict[str, Json] = self._load()

    @property
    def last(self) -> Json:
        """The latest snapshot."""
        return self._snapshot.value

    @property
    def size(self) -> int:
        return len(self._snapshot.data) or sum(len(part.data) for part in self._snapshot.parts.values())

    def become(self, state: dict[str, Json]) -> None:
        """Start from another state, which should share most of its parts with the baseline."""
        kept = {name: part for name, part in self.live.items() if state.get(name) is self.last[name]}
        self.live = {
            name: kept[name] if name in kept else reloaded(dumps(part)) for name, part in state.items()
        }
        self.snapshot()

    def snapshot(self) -> Json:
        """The live state as it is now. Raises `NotJson` if a tool left something else in it."""
        self._snapshot = refreshed(self._snapshot, self.live)
        return self._snapshot.value

    def reset(self, *, untouched_since_snapshot: bool = False) -> None:
        """Bring back the baseline, reloading only what changed."""
        try:
            if self._resetter:
                if not untouched_since_snapshot:
                    self.snapshot()
                self.live, self._snapshot = self._resetter.restore(self._snapshot, self.live), self._baseline
                if self._resetter.is_intact():
                    return
        except (LookupError, TypeError, ValueError):
            pass  # a tool left something that is not JSON
        self.live, self._snapshot = self._load(), self._baseline

    def _load(self) -> Json:
        return self._resetter.load() if self._resetter else reloaded(self._baseline.data)
