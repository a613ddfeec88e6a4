"""The records that a task needs in order to start as a trial did, and no others."""

from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from functools import reduce
from itertools import starmap
from operator import getitem
from typing import NamedTuple

from recorder.environments.system.sources.files import is_parsed
from recorder.records.checks import Checks
from recorder.records.runs import Step, TrialRecord
from recorder.repair.private_data import is_login, mail_addresses_in, map_secrets, people_in
from recorder.repair.stored_parts import StoredPart, foreign_keys_in, part_at
from recorder.state.codec import Json, parse
from recorder.state.history import narrowed
from recorder.state.keys import Keys
from recorder.state.links import OWN_KEY_FIELDS, StateRecord, collection_named_by, pattern_of, stems
from recorder.state.paths import Path, format_path, parse_path, starts_with
from recorder.state.rows import NotKept
from recorder.state.values import ABSENT, leaves, name_at, same
from recorder.trial.state_tracker import changed_paths

_MOST_LINKED = 50


class _Needed(NamedTuple):
    value: Json
    reason: str
    was_changed: bool = False


class TouchedRecords:
    def __init__(
        self,
        trial: TrialRecord,
        checks: Checks,
        target: Json,
        parts: Sequence[StoredPart],
        about: Json = None,
    ) -> None:
        """`target` is the state that the new task would start from, and `parts` say where that is kept.

        `about` holds the user's turns and the task's variables, which may say who the user is.
        """
        assert trial.history is not None
        self.wanted: dict[Path, Json] = {}
        """Each record that was changed (ABSENT if it was new), or was read and differs in `target`."""
        self.reasons: dict[Path, str] = {}
        self.of_others: set[Path] = set()
        """The records that a result listed, and that are left out since they are about someone else."""
        self.not_kept: list[Path] = []
        self._history, self._checks = trial.history, checks
        self._target, self._parts, self._keys = target, parts, Keys(checks.keys)
        self._foreign_keys = foreign_keys_in(parts)
        self._collections = list(self._collections_in(self._history.initial, ()))
        needed = dict(self._changed())
        for step in trial.steps:
            state = self._history.before(step.called.step)
            for path in self._named_in(step.called.args, state, tool=step.called.tool):
                needed.setdefault(
                    path, _Needed(self._keys.get(state, path), f"step {step.called.step} named it")
                )
        people = mail_addresses_in(about).union(
            *(self._people(path, each.value) for path, each in needed.items())
        )
        for step in trial.steps:
            for path, each in self._shown(step, people):
                needed.setdefault(path, each)
        for path, each in needed.items():
            self._add(path, each)

    def _changed(self) -> Iterator[tuple[Path, _Needed]]:
        seen: set[Path] = set()
        for version, write in enumerate(self._history.writes):
            before, after = self._history.version(version), self._history.version(version + 1)
            # Under `watch` such a change is another conversation's. In a run it counts against the trial.
            if write.outside and self._checks.watched:
                continue
            for pointer in changed_paths(*narrowed(before, after, write.patch), self._checks):
                path = self._record_of(parse_path(pointer), (before, after))
                was, now = self._keys.get(before, path), self._keys.get(after, path)
                if "$schema" in path or _is_within(path, seen) or is_login(path, now):
                    continue
                seen.add(path)
                part = part_at(path, self._parts)
                if self._checks.watched and part and part.schema and isinstance(was, list):
                    # A table without keys changes as one value, and its other rows are not this trial's.
                    was = [row for row in was if not (isinstance(now, list) and row in now)]
                    if not was:
                        continue
                yield (
                    path,
                    _Needed(was, "the trial " + ("created it" if was is ABSENT else "changed it"), True),
                )

    def _shown(self, step: Step, people: set[str]) -> Iterator[tuple[Path, _Needed]]:
        """A list of everyone's orders gives only those of the people whom the trial is about."""
        result, state = (
            step.returned.result if step.returned else None,
            self._history.before(step.called.step),
        )
        with suppress(ValueError):
            result = parse(result) if isinstance(result, str) else result
        shown = {
            path: self._keys.get(state, path) for path in self._named_in(result, state, step.called.tool)
        }
        owners = {path: found for path, value in shown.items() if (found := self._people(path, value))}
        people = people or (set.intersection(*owners.values()) if owners else set())
        for path, value in shown.items():
            if path in owners and people.isdisjoint(owners[path]):
                self.of_others.update([path] if self._differs(path, value) else [])
            else:
                yield path, _Needed(value, f"step {step.called.step} returned it")

    def _add(self, first: Path, needed: _Needed) -> None:
        """Adds a record if the task needs it, and then in the same way the records that it refers to."""
        waiting = [(first, needed)]
        for path, each in waiting:
            if _is_within(path, self.wanted) or is_login(path, each.value):
                continue
            if each.was_changed or self._differs(path, each.value):
                self.wanted[path], self.reasons[path] = each.value, each.reason
                self.of_others.discard(path)
                reason = f"{format_path(path)} refers to it"
                waiting += [(to, _Needed(value, reason)) for to, value in self._parents(path, each.value)]

    def _parents(self, path: Path, value: Json) -> Iterator[tuple[Path, Json]]:
        for parent in self._named_in(value, self._history.initial, holder=path[:-1]):
            if parent != path:
                yield parent, self._keys.get(self._history.initial, parent)

    def _people(self, path: Path, value: Json) -> set[str]:
        """Whom a record is about, itself or through the records that it refers to."""
        reached = [(path, value)]
        for each in reached:
            reached += [parent for parent in self._parents(*each) if parent not in reached][
                : _MOST_LINKED - len(reached)
            ]
        return set().union(*starmap(people_in, reached))

    def _differs(self, path: Path, value: Json) -> bool:
        """A record that differs only in its secrets need not be copied, since those never are."""
        ours, theirs = (
            map_secrets(path, each, lambda *_: "") for each in (value, self._keys.get(self._target, path))
        )
        return not same(ours, theirs)

    def _named_in(
        self, value: Json, state: Json, tool: str = "", holder: Path | None = None
    ) -> Iterator[Path]:
        """The records whose keys stand in a value. `holder` is its collection, if it is a record itself."""
        for route, leaf in leaves(value):
            beside = reduce(getitem, route[:-1], value)
            for record in ((*each, str(leaf)) for each in self._collections if type(leaf) in (str, int)):
                field = name_at(route)
                is_bare_id = holder is None and field.lower() in OWN_KEY_FIELDS and record[-1].isdigit()
                if not (is_bare_id or self._may_name(field, record, holder, state)):
                    continue
                try:
                    found = self._keys.get(state, record)
                except NotKept:
                    if record[-1].isdigit() or self._keys.get(self._target, record) is not ABSENT:
                        self.not_kept += [record] if not is_bare_id or _speaks_of(tool, record) else []
                    continue
                if found is not ABSENT and (not is_bare_id or _is_meant(record, found, beside, tool)):
                    yield self._record_of(record, [state])

    def _may_name(self, field: str, record: Path, holder: Path | None, state: Json) -> bool:
        if holder is not None and (parent := self._foreign_keys.get((holder, field))):
            return parent == record[:-1]
        if not record[-1].isdigit():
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


def _is_within(path: Path, records: Container[Path]) -> bool:
    return any(path[:depth] in records for depth in range(len(path) + 1))


def _is_meant(path: Path, record: Json, beside: Json, tool: str) -> bool:
    """Every table has an `id` 2, so the fields beside it or the tool's name must say which is meant."""
    if isinstance(record, dict) and isinstance(beside, dict) and len(record.keys() & beside.keys()) > 1:
        return StateRecord(path, record).is_shown_by(beside) or _speaks_of(tool, path)
    return _speaks_of(tool, path)


def _speaks_of(tool: str, record: Path) -> bool:
    return not set(stems(tool)).isdisjoint(stems(record[-2])[-1:])
