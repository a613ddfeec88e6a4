"""The states of one trial, rebuilt on demand from its patches, and the values that each path held.

A *write* is a patch that changed something, whether a step made it or not. *Version* N is the state after
N writes, so version 0 is the initial state.
"""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from recorder.state.codec import Json
from recorder.state.keys import Keys, all_names
from recorder.state.patches import Patch, apply_patch, learn_kept_rows
from recorder.state.paths import Path
from recorder.state.values import ABSENT, same

_FEW = 64


class Write(NamedTuple):
    patch: Patch
    step: int
    """The step that holds the patch or, for an outside change, the step after which it was seen."""
    together: tuple[int, ...] = ()
    """Every step that may have made it, where there are several."""
    outside: bool = False


class History:
    def __init__(self, initial: Json, patches: Iterable[Patch] = (), *, stepwise: bool = True) -> None:
        """Start a history. It is not `stepwise` where a log kept only the last state, so blames no step."""
        self.stepwise = stepwise
        self.writes: list[Write] = []
        self._states = [initial]
        self._versions = [(0, 0)]
        """For each step, the version before it and after it."""
        self._known: dict[int, Json] = {}
        for patch in patches:
            self.append(patch)

    @property
    def steps(self) -> int:
        return len(self._versions) - 1

    @property
    def initial(self) -> Json:
        return self._states[0]

    @property
    def final(self) -> Json:
        """The last state, with any outside changes that followed the last step."""
        return self.version(len(self.writes))

    def append(self, patch: Patch, together: Sequence[int] = ()) -> None:
        before = len(self.writes)
        if patch:
            self._add(Write(patch, len(self._versions), tuple(together)))
        self._versions.append((before, len(self.writes)))

    def append_outside(self, patch: Patch) -> None:
        """Add a change that no call made."""
        if patch:
            self._add(Write(patch, self.steps, outside=True))

    def _add(self, write: Write) -> None:
        learn_kept_rows(self._states[0], write.patch)
        self.writes.append(write)

    def at(self, step: int) -> Json:
        """The state that a step left. Step 0 is the initial state."""
        return self.version(self.version_at(step))

    def before(self, step: int) -> Json:
        """The state that a step found: that of the step before, with any outside changes since."""
        return self.version(self._versions[step][0])

    def version_at(self, step: int) -> int:
        return self._versions[step][1]

    def know_final(self, state: Json) -> None:
        """Take the last state as it was read, so that the states before it are built only if asked for."""
        self._known = {len(self.writes): state}

    def version(self, number: int) -> Json:
        if number in self._known:
            return self._known[number]
        while len(self._states) <= number:
            patch, is_long = self.writes[len(self._states) - 1].patch, len(self._states) > _FEW
            self._states.append(apply_patch(self._states[-1], patch, versioned=is_long))
        return self._states[number]

    def writing_steps(self, up_to: int | None = None) -> list[int]:
        last = self.steps if up_to is None else up_to
        return [write.step for write in self.writes if not write.outside and write.step <= last]


def narrowed(before: Json, after: Json, patch: Patch) -> tuple[Json, Json]:
    """Two states without the members of mappings that a patch leaves alone, to compare at its cost."""
    return _narrowed(
        before, after, [route for operation, route, *_ in patch if operation not in ("order", "kept")], 0
    )


def _narrowed(before: Json, after: Json, routes: list[list[Json]], depth: int) -> tuple[Json, Json]:
    if not isinstance(before, dict) or not isinstance(after, dict) or any(len(r) == depth for r in routes):
        return before, after
    below: dict[str, list[list[Json]]] = {}
    for route in routes:
        below.setdefault(route[depth], []).append(route)
    old, new = {}, {}
    for name, inner in below.items():
        was, now = _narrowed(before.get(name, ABSENT), after.get(name, ABSENT), inner, depth + 1)
        if was is not ABSENT:
            old[name] = was
        if now is not ABSENT:
            new[name] = now
    return old, new


class Timelines:
    """When each path changed, and to what, as far as the version `up_to`."""

    def __init__(self, history: History, keys: Keys, up_to: int | None = None) -> None:
        self._history, self._keys = history, keys
        self._last = len(history.writes) if up_to is None else up_to
        self._known: dict[Path, list[tuple[int, Json]]] = {}
        self._members: dict[Path, list[dict[str, Json]]] = {}
        self._places: dict[Path, dict[str, list[int]]] = {}

    def of(self, path: Path) -> list[tuple[int, Json]]:
        """Step 0 and each step that changed this path, with the value (or ABSENT) that it left.

        An outside change is given under the step after which it was seen.
        """
        writes = self._history.writes
        return [(version and writes[version - 1].step, value) for version, value in self._values(path)]

    def last_change(self, path: Path) -> int:
        """The version since which the path has held its value."""
        return self._values(path)[-1][0]

    def creation(self, path: Path) -> int:
        """The version since which the path has had any value."""
        created = 0
        for version, value in reversed(self._values(path)):
            if value is ABSENT:
                break
            created = version
        return created

    def _values(self, path: Path) -> list[tuple[int, Json]]:
        if path not in self._known:
            self._known[path] = (
                self._member_values(path[:-1], path[-1])
                if path
                else [(version, self._history.version(version)) for version in range(self._last + 1)]
            )
        return self._known[path]

    def _member_values(self, parent: Path, name: str) -> list[tuple[int, Json]]:
        above = self._values(parent)
        if parent not in self._members:
            self._members[parent] = [self._keys.members(value, parent) or {} for _, value in above]
        found: list[tuple[int, Json]] = []
        for place in self._places_to_look(parent, name):
            (version, container), members = above[place], self._members[parent][place]
            value = members.get(name, ABSENT)
            if value is ABSENT and isinstance(container, list) and self._keys.problems:
                index = self._keys.index(container, parent, name)
                value = ABSENT if index is None else container[index]
            if not found or not same(found[-1][1], value):
                found.append((version, value))
        return found

    def _places_to_look(self, parent: Path, name: str) -> Iterable[int]:
        """The places among a parent's values where a name may have changed, indexed once that pays."""
        members = self._members[parent]
        if len(members) < _FEW or len(self._known) < _FEW or self._keys.problems:
            return range(len(members))
        if parent not in self._places:
            places = self._places[parent] = {}
            for place, (was, now) in enumerate(pairwise(members), 1):
                for each in all_names(was, now):
                    if was.get(each, ABSENT) is not now.get(each, ABSENT):
                        places.setdefault(each, []).append(place)
        return [0, *self._places[parent].get(name, ())]
