"""Tells a list of one record from a record.

The MCP SDK sends a list as one block for each item, so where a tool declares no return type the two look
the same. The suite, or an earlier reply, says which it is.
"""

from collections.abc import Iterator

from recorder.environments.observing.settings import StateSource
from recorder.state.codec import Json
from recorder.state.keys import Keys
from recorder.state.paths import Path, Patterns, format_path
from recorder.suite.model import Suite, Task


class ListShapes:
    """For the paths of one trial's state."""

    def __init__(self, suite: Suite, task: Task) -> None:
        self._suite, self._keys = suite, Keys(suite.keys | task.keys)
        self._seen_as_list: set[Path] = set()

    def value_of(self, blocks: list[Json], source: StateSource, path: Path) -> Json:
        if len(blocks) != 1:
            self._seen_as_list.add(path)
            return blocks
        (only,) = blocks
        if path in self._seen_as_list or source.form == "list":
            return blocks
        if isinstance(only, list) or source.select:
            return only
        return blocks if source.pages or self._suite_means_list(only, path) else only

    def _suite_means_list(self, only: Json, path: Path) -> bool:
        fields = only if isinstance(only, dict) else {}
        if (key := self._keys.fields(path)) and all(name in fields for name in key):
            return True
        # A mapping of records takes `$added` too, but holds nothing besides records.
        is_record = not all(isinstance(value, dict) for value in fields.values())
        pointer = format_path(path)
        for place, expected in self._expectations():
            matchers = expected.keys() if isinstance(expected, dict) else set()
            wants_list = isinstance(expected, list) or "$unordered" in matchers
            if place == pointer and (wants_list or ("$added" in matchers and is_record)):
                return True
            if f"{place}/".startswith(f"{pointer}/0/") and "0" not in fields and is_record:
                return True
        return is_record and Patterns(self._suite.unordered).matches(path)

    def _expectations(self) -> Iterator[tuple[str, Json]]:
        """Those of every task, since all start from one state."""
        for task in self._suite.tasks:
            for conditions in (task, *task.any_of):
                yield from (conditions.expect or {}).items()
