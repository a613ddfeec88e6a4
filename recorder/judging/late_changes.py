"""Infers which call set off a change that came after it, such as the mail that a worker sent for its job.

Nothing records that, so whatever shows the answer must say that it is an inference.
"""

from collections.abc import Iterator, Mapping
from itertools import islice

from recorder.records.events import Called
from recorder.state.codec import Json, to_text
from recorder.state.history import History
from recorder.state.patches import Patch
from recorder.state.paths import Path
from recorder.state.values import ABSENT, leaves, text_of

_MOST_OPERATIONS = _MOST_VALUES = 200
_SHORTEST_VALUE = 3
_FIELD_DEPTH = 3
"""A path with this many segments, such as /jobs/7/status, may be a field of a record."""


class LateChanges:
    def __init__(self, history: History, calls: Mapping[int, Called]) -> None:
        self._writes, self._calls = history.writes, calls
        self._patches = {write.step: write.patch for write in history.writes if not write.outside}
        self._records = {step: set(_records_in(patch)) for step, patch in self._patches.items()}
        self._candidates: dict[int, list[int]] = {}
        self._values: dict[int, set[str]] = {}

    def probable_call(self, version: int, path: Path = (), value: Json = ABSENT) -> Called | None:
        """The call behind the outside write that made `version`, or behind the value that it left at `path`.

        It is one that wrote the same record. Failing that, it is one whose records the write also changed,
        as a worker marks its job done. Among several, the one with the most values in common wins, and
        then the latest.
        """
        seen_after = self._writes[version - 1].step
        if version not in self._candidates:
            self._candidates[version] = self._set_off_work(version) or [
                step
                for step, call in self._calls.items()
                if step <= seen_after and (call.effect != "read" or step in self._patches)
            ]
        steps = self.writers_of(path, seen_after) or self._candidates[version]
        if len(steps) > 1:
            text = to_text(self._writes[version - 1].patch[:_MOST_OPERATIONS] if value is ABSENT else value)
            steps = sorted(
                steps, key=lambda step: (sum(each in text for each in self._values_of(step)), step)
            )
        return self._calls.get(steps[-1]) if steps else None

    def _set_off_work(self, version: int) -> list[int]:
        """A worker's mail may be seen before its job is marked done, so the next outside write counts too."""
        seen_after = self._writes[version - 1].step
        for write in islice((each for each in self._writes[version - 1 :] if each.outside), 2):
            if steps := {step for at in _records_in(write.patch) for step in self.writers_of(at, seen_after)}:
                return [*steps]
        return []

    def writers_of(self, path: Path, up_to: int) -> list[int]:
        """The steps, as far as `up_to`, that wrote the record which holds this path."""
        above = {path[:depth] for depth in range(1, len(path) + 1)}
        return [step for step, records in self._records.items() if step <= up_to and above & records]

    def _values_of(self, step: int) -> set[str]:
        if step not in self._values:
            written = [
                operation[-1] for operation in _changes_in(self._patches.get(step, [])) if operation[2:]
            ]
            given = self._calls[step].args if step in self._calls else None
            texts = (text_of(value) for _, value in islice(leaves([given, written]), _MOST_VALUES) if value)
            self._values[step] = {to_text(text)[1:-1] for text in texts if len(text) >= _SHORTEST_VALUE}
        return self._values[step]


def _changes_in(patch: Patch) -> Iterator[list[Json]]:
    return islice((each for each in patch if each[0] not in ("kept", "order")), _MOST_OPERATIONS)


def _records_in(patch: Patch) -> Iterator[Path]:
    for _, route, *rest in _changes_in(patch):
        is_field = len(route) >= _FIELD_DEPTH and not (rest and isinstance(rest[-1], dict | list))
        yield tuple(map(str, route[:-1] if is_field else route))
