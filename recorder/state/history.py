"""The states of one trial, rebuilt on demand from its initial state and patches."""

from collections.abc import Iterable

from recorder.state.codec import Json
from recorder.state.patches import Patch, apply_patch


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
