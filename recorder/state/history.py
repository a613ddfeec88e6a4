"""The states of one trial, rebuilt on demand from its patches, and the values that each path held."""

from collections.abc import Iterable

from recorder.state.codec import Json
from recorder.state.keys import Keys
from recorder.state.patches import Patch, apply_patch
from recorder.state.paths import Path
from recorder.state.values import ABSENT, same


class History:
    def __init__(self, initial: Json, patches: Iterable[Patch] = (), *, stepwise: bool = True) -> None:
        """`stepwise` is false for a log that kept only the last state, so no step can be blamed."""
        self.stepwise = stepwise
        self._patches = list(patches)
        self._states = [initial]

    @property
    def steps(self) -> int:
        return len(self._patches)

    @property
    def initial(self) -> Json:
        return self._states[0]

    @property
    def final(self) -> Json:
        return self.at(self.steps)

    def append(self, patch: Patch) -> None:
        self._patches.append(patch)

    def at(self, step: int) -> Json:
        """The state after a step. Step 0 is the initial state."""
        while len(self._states) <= step:
            self._states.append(apply_patch(self._states[-1], self._patches[len(self._states) - 1]))
        return self._states[step]

    def writing_steps(self, up_to: int | None = None) -> list[int]:
        return [step for step, patch in enumerate(self._patches[:up_to], 1) if patch]


class Timelines:
    """When each path changed, and to what."""

    def __init__(self, history: History, keys: Keys, up_to: int | None = None) -> None:
        self._keys = keys
        steps = [0, *history.writing_steps(up_to)]
        self._known: dict[Path, list[tuple[int, Json]]] = {(): [(step, history.at(step)) for step in steps]}
        self._members: dict[Path, list[dict[str, Json]]] = {}

    def of(self, path: Path) -> list[tuple[int, Json]]:
        """Step 0 and each step that changed this path, with the value (or ABSENT) that it left."""
        if path not in self._known:
            parent, name = path[:-1], path[-1]
            above = self.of(parent)
            if parent not in self._members:
                self._members[parent] = [self._keys.members(value, parent) or {} for _, value in above]
            found: list[tuple[int, Json]] = []
            for (step, container), members in zip(above, self._members[parent], strict=True):
                value = members.get(name, ABSENT)
                if value is ABSENT and isinstance(container, list) and self._keys.problems:
                    index = self._keys.index(container, parent, name)
                    value = ABSENT if index is None else container[index]
                if not found or not same(found[-1][1], value):
                    found.append((step, value))
            self._known[path] = found
        return self._known[path]

    def last_change(self, path: Path) -> int:
        """The step since which the path has held its value."""
        return self.of(path)[-1][0]

    def creation(self, path: Path) -> int:
        """The step since which the path has had any value."""
        created = 0
        for step, value in reversed(self.of(path)):
            if value is ABSENT:
                break
            created = step
        return created
