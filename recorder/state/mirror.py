"""Snapshots of a live state that tools change in place, for about the cost of serialising it once."""

from recorder.state.codec import Json, check, dumps, loads
from recorder.state.paths import Path

# A changed part smaller than this is copied whole; a larger one is searched for what changed.
_SPLIT_BYTES = 2048


class Image:
    """A frozen value with its serialised form. Images of successive snapshots share their parts."""

    __slots__ = ("_parts", "data", "has_null", "value")

    def __init__(self, value: Json, data: bytes | None = None, parts: "dict[Json, Image] | None" = None):
        self.value = value
        self.data = dumps(value) if data is None else data
        self.has_null = b"null" in self.data
        self._parts = parts

    @property
    def parts(self) -> "dict[Json, Image]":
        if self._parts is None:
            self._parts = {name: Image(member) for name, member in _members(self.value)}
        return self._parts


class Mirror:
    """One live copy of a mapping. Many mirrors can share one `baseline`."""

    def __init__(self, baseline: Image) -> None:
        self._baseline = self._image = baseline
        self.live: dict[str, Json] = loads(baseline.data)

    @property
    def last(self) -> Json:
        """The latest snapshot."""
        return self._image.value

    @property
    def size(self) -> int:
        return sum(len(part.data) for part in self._image.parts.values())

    def become(self, state: dict[str, Json]) -> None:
        """Start from another state, which should share most of its parts with the baseline."""
        kept = {name: self.live[name] for name in self.live if state.get(name) is self.last[name]}
        self.live = {name: kept[name] if name in kept else loads(dumps(part)) for name, part in state.items()}
        self.snapshot()

    def snapshot(self) -> Json:
        """The live state as it is now. Raises `NotJson` if a tool left something else in it."""
        self._image = _refresh_parts(self._image, self.live, b"", ())
        return self._image.value

    def reset(self) -> None:
        """Bring back the baseline, reloading only what changed, and prove that nothing is left over."""
        if len(self._baseline.data) > _SPLIT_BYTES * 32:
            try:
                self.live = _restore(self._baseline, self._image, self.live)
                self._image = self._baseline
                if self.snapshot() is self._baseline.value:
                    return
            except (LookupError, TypeError, ValueError):
                pass  # the live state moved on after its last snapshot
        self._image, self.live = self._baseline, loads(self._baseline.data)


def _members(value: Json) -> Json:
    return value.items() if isinstance(value, dict) else enumerate(value)


def _refresh(image: Image | None, live: Json, data: bytes, path: Path) -> Image:
    # orjson writes NaN as null, so equal bytes settle it only where there is no null.
    if image and image.data == data and (not image.has_null or image.value == live):
        return image
    if image and len(data) > _SPLIT_BYTES and type(live) is type(image.value) and type(live) in (dict, list):
        return _refresh_parts(image, live, data, path)
    value = loads(data)
    if value != live:
        check(live, path)
    return image if image and image.data == data else Image(value, data)


def _refresh_parts(image: Image, live: Json, data: bytes, path: Path) -> Image:
    before = image.parts
    moved = {part.data: part for part in before.values()} if type(live) is list else {}
    parts: dict[Json, Image] = {}
    changed = len(live) != len(before)
    for name, member in _members(live):
        try:
            member_data = dumps(member)
        except ValueError:
            check(member, (*path, str(name)))  # raises again, with the whole path
            raise
        part = old = before.get(name)
        if part is None or part.has_null or part.data != member_data:
            if type(name) is not str and type(live) is not list:
                check({name: None}, path)
            similar = old if old and old.data == member_data else moved.get(member_data, old)
            part = _refresh(similar, member, member_data, (*path, str(name)))
            changed = changed or part is not old
        parts[name] = part
    if not changed and list(parts) == list(before):
        return image
    if type(live) is list:
        return Image([part.value for part in parts.values()], data, parts)
    return Image({name: part.value for name, part in parts.items()}, data, parts)


def _restore(baseline: Image, image: Image, live: Json) -> Json:
    if baseline is image:
        return live
    kind = type(baseline.value)
    if len(baseline.data) <= _SPLIT_BYTES or kind not in (dict, list) or type(image.value) is not kind:
        return loads(baseline.data)
    current = image.parts
    restored = {
        name: _restore(part, current[name], live[name]) if name in current else loads(part.data)
        for name, part in baseline.parts.items()
    }
    return restored if kind is dict else list(restored.values())
