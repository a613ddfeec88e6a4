"""The records that a trial changed or read, as they were before it did."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from recorder.environments.system.files import is_parsed
from recorder.records.checks import Checks
from recorder.records.runs import TrialRecord
from recorder.repair.stored_parts import StoredPart, foreign_keys_in, part_at
from recorder.state.codec import Json, parse
from recorder.state.history import narrowed
from recorder.state.keys import Keys
from recorder.state.links import collection_named_by, pattern_of
from recorder.state.paths import Path, parse_path, starts_with
from recorder.state.rows import NotKept
from recorder.state.values import ABSENT, leaves, name_at, same
from recorder.trial.state_tracker import changed_paths


class TouchedRecords:
    def __init__(self, trial: TrialRecord, checks: Checks, target: Json, parts: Sequence[StoredPart]) -> None:
        """`target` is the state that the new task would start from, and `parts` say where that is kept."""
        assert trial.history is not None
        self.wanted: dict[Path, Json] = {}
        """Each record that was changed (ABSENT if it was new), or was read and differs in `target`."""
        self.not_kept: list[Path] = []
        self._history, self._checks = trial.history, checks
        self._target, self._parts, self._keys = target, parts, Keys(checks.keys)
        self._foreign_keys = foreign_keys_in(parts)
        self._collections = list(self._collections_in(self._history.initial, ()))
        self._add_changed()
        for step in trial.steps:
            found = step.returned.result if step.returned else None
            with suppress(ValueError):
                found = parse(found) if isinstance(found, str) else found
            self._add_named([step.called.args, found], self._history.before(step.called.step), None)
        done: set[Path] = set()
        while waiting := [path for path in self.wanted if path not in done]:
            for path in waiting:  # the records that these refer to
                self._add_named(self.wanted[path], self._history.initial, path[:-1])
            done.update(waiting)

    def _add_changed(self) -> None:
        for version, write in enumerate(self._history.writes):
            before, after = self._history.version(version), self._history.version(version + 1)
            # Under `watch` such a change is another conversation's. In a run it counts against the trial.
            if not (write.outside and self._checks.watched):
                for pointer in changed_paths(*narrowed(before, after, write.patch), self._checks):
                    record = self._record_of(parse_path(pointer), (before, after))
                    if "$schema" not in record and not self._is_within_wanted(record):
                        self.wanted[record] = self._keys.get(before, record)

    def _add_named(self, value: Json, state: Json, holder: Path | None) -> None:
        named = ((name_at(route), str(leaf)) for route, leaf in leaves(value) if type(leaf) in (str, int))
        for field, key in named:
            for collection in self._collections:
                record = (*collection, key)
                if not self._is_within_wanted(record) and self._may_name(field, record, holder, state):
                    try:
                        then = self._keys.get(state, record)
                    except NotKept:
                        if key.isdigit() or self._keys.get(self._target, record) is not ABSENT:
                            self.not_kept.append(record)
                        continue
                    if then is not ABSENT and not same(then, self._keys.get(self._target, record)):
                        record = self._record_of(record, [state])
                        self.wanted[record] = self._keys.get(state, record)

    def _may_name(self, field: str, record: Path, holder: Path | None, state: Json) -> bool:
        """`holder` is the collection of the record that has this field. None for a call's own values."""
        if holder is not None and (parent := self._foreign_keys.get((holder, field))):
            return parent == record[:-1]
        if not record[-1].isdigit() or (holder is None and field.lower() == "id"):
            return True
        siblings = self._keys.get(state, record[:-2])
        return collection_named_by(field, siblings, in_list=holder is None) == record[-2]

    def _record_of(self, path: Path, states: Sequence[Json]) -> Path:
        part = part_at(path, self._parts)
        if part and part.schema:
            return path[: len(part.path) + 2]
        if part and part.source.files:  # a file is written whole
            names = [part.source.files, *path[len(part.path) :]]
            depth = next((at for at, name in enumerate(names) if is_parsed(name)), len(names))
            return path[: len(part.path) + depth]
        pattern = parse_path(pattern_of(path, states, self._keys))
        return path[: pattern.index("*") + 1] if "*" in pattern else path

    def _collections_in(self, value: Json, path: Path) -> Iterator[Path]:
        part = part_at(path, self._parts)
        if part and part.schema and len(path) > len(part.path):
            yield from [path] if isinstance(value, dict) else ()
        elif members := self._keys.children(value, path):
            first, states = (*path, next(iter(members))), [self._history.initial]
            holds_parts = any(starts_with(each.path, path) for each in self._parts if each.schema)
            if path and not holds_parts and pattern_of(first, states, self._keys).endswith("/*"):
                yield path
            else:
                for name, member in members.items():
                    yield from self._collections_in(member, (*path, name))

    def _is_within_wanted(self, path: Path) -> bool:
        return any(path[:depth] in self.wanted for depth in range(len(path) + 1))
