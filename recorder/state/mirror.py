"""Snapshots of a live state that tools change in place, for about the cost of serialising it once."""

from recorder.state.codec import Json, dumps, loads
from recorder.state.images import Image, refreshed
from recorder.state.pristine import Pristine

__all__ = ["Image", "Mirror"]

_ALWAYS_RELOADED_BYTES = 64 * 1024


class Mirror:
    """One live copy of a mapping. Many mirrors can share one `baseline`."""

    def __init__(self, baseline: Image) -> None:
        self._baseline = self._image = baseline
        self._pristine = Pristine(baseline) if len(baseline.data) > _ALWAYS_RELOADED_BYTES else None
        self.live: dict[str, Json] = self._load()

    @property
    def last(self) -> Json:
        """The latest snapshot."""
        return self._image.value

    @property
    def size(self) -> int:
        return len(self._image.data) or sum(len(part.data) for part in self._image.parts.values())

    def become(self, state: dict[str, Json]) -> None:
        """Start from another state, which should share most of its parts with the baseline."""
        kept = {name: part for name, part in self.live.items() if state.get(name) is self.last[name]}
        self.live = {name: kept[name] if name in kept else loads(dumps(part)) for name, part in state.items()}
        self.snapshot()

    def snapshot(self) -> Json:
        """The live state as it is now. Raises `NotJson` if a tool left something else in it."""
        self._image = refreshed(self._image, self.live)
        return self._image.value

    def reset(self, *, untouched_since_snapshot: bool = False) -> None:
        """Bring back the baseline, reloading only what changed."""
        try:
            if self._pristine:
                if not untouched_since_snapshot:
                    self.snapshot()
                self.live, self._image = self._pristine.restore(self._image, self.live), self._baseline
                if self._pristine.is_intact():
                    return
        except (LookupError, TypeError, ValueError):
            pass  # a tool left something that is not JSON
        self.live, self._image = self._load(), self._baseline

    def _load(self) -> Json:
        return self._pristine.load() if self._pristine else loads(self._baseline.data)
