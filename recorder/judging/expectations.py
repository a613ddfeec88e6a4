"""Compares a state with one outcome: its `expect`, and then every other change."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

from recorder.judging.column_types import ColumnTypes
from recorder.judging.compare_states import Mismatch, StateComparer, claims_of
from recorder.judging.generated import GeneratedKeys
from recorder.judging.matchers import Scope, has_fields, is_matcher, matches, unmatched_fields
from recorder.judging.new_records import Assignment, Collection, assignments
from recorder.records.checks import Checks, Outcome
from recorder.state.codec import Json
from recorder.state.history import Timelines
from recorder.state.keys import Keys, all_names, new_members
from recorder.state.patches import apply_patch
from recorder.state.paths import Path, Patterns, parse_path, starts_with
from recorder.state.values import ABSENT, same, same_kind


class Expectations:
    def __init__(
        self, checks: Checks, outcome: Outcome, keys: Keys, types: ColumnTypes, task_initial: Json
    ) -> None:
        self.outcome = outcome
        self.claims = claims_of(outcome.expect)
        patch = outcome.reference_patch
        self.reference: Json = ABSENT if patch is None else apply_patch(task_initial, patch)
        self.keys = keys
        self._expect = {parse_path(pointer): value for pointer, value in (outcome.expect or {}).items()}
        self._generated = Patterns(checks.generated)
        forbid, unordered = Patterns(checks.forbid), Patterns(checks.unordered)
        self._forbidden = StateComparer(
            keys, unordered, self.claims, lambda path: not forbid.reaches(path), forbid.covers, types
        )
        # Forbidden paths are compared after every step, so the last state's comparison leaves them out.
        self._excused = Patterns([*checks.forbid, *checks.ignore, *outcome.allow])
        self._comparer = StateComparer(keys, unordered, self.claims, self._excused.covers, types=types)

    def forbidden(self, initial: Json, state: Json) -> Iterator[Mismatch]:
        for mismatch in self._forbidden.findings(initial, state, initial, required=False):
            yield replace(mismatch, kind="forbidden")

    def findings(self, state: Json, timelines: Timelines, scope: Scope) -> list[Mismatch]:
        initial = scope.initial
        new_records = partial(self._new_records, initial, state, timelines)
        references: Iterable[Json] = [initial if self.reference is ABSENT else self.reference]
        if self._generated and self.reference is not ABSENT:
            generated = GeneratedKeys(self.keys, self._generated, self._excused, initial, self.reference)
            references = generated.references(new_records, Scope(types=scope.types))
        required = self.outcome.expect is None
        changes = _fewest(self._comparer.findings(initial, state, want, required) for want in references)

        collections = [
            _collection(path, expected["$added"], new_records(path))
            for path, expected in self._expect.items()
            if is_matcher(expected) and "$added" in expected
        ]
        unmet = _fewest(
            self._unmet(state, collections, chosen, scope.bound(chosen.bindings))
            for chosen in assignments(collections, scope)
        )
        # A record that is gone is one discrepancy, not one more for each field expected in it.
        gone = [change.path for change in changes if change.actual is ABSENT] if unmet else []
        return [found for found in unmet if not any(starts_with(found.path, path) for path in gone)] + changes

    def _new_records(self, initial: Json, state: Json, timelines: Timelines, path: Path) -> dict[str, Json]:
        was, now = self.keys.get(initial, path), self.keys.get(state, path)
        old, new = self.keys.children(was, path), self.keys.children(now, path)
        if isinstance(now, list) and (new is None or (old is None and isinstance(was, list))):
            added, _ = self._comparer.split_list(was if isinstance(was, list) else [], now, path)
            found = {str(index): now[index] for index in added}
        else:
            found = new_members(old or {}, new or {})
        if len(found) < 2:
            return found
        return {key: found[key] for key in sorted(found, key=lambda key: timelines.creation((*path, key)))}

    def _unmet(
        self, state: Json, collections: list[Collection], assignment: Assignment, scope: Scope
    ) -> Iterator[Mismatch]:
        for path, expected in self._expect.items():
            was, now = self.keys.get(scope.initial, path), self.keys.get(state, path)
            yield from self._compare(path, was, expected, now, scope)
        for collection, pairs in zip(collections, assignment.pairs, strict=True):
            yield from _added(collection, pairs, scope)

    def _compare(self, path: Path, was: Json, expected: Json, now: Json, scope: Scope) -> Iterator[Mismatch]:
        if expected is ABSENT:
            if now is not ABSENT:
                yield Mismatch("missing" if same(was, now) else "unexpected", path, was, ABSENT, now)
            return
        if matches(expected, now, scope.at(path), was):
            return
        wanted = None if is_matcher(expected) else self.keys.children(expected, path)
        new = self.keys.children(now, path) if same_kind(now, expected) else None
        if wanted is None or new is None:
            yield Mismatch("missing" if same(was, now) else "wrong", path, was, expected, now)
            return
        old = self.keys.children(was, path) or {}
        for name in all_names(wanted, new):
            before, goal, after = (members.get(name, ABSENT) for members in (old, wanted, new))
            yield from self._compare((*path, name), before, goal, after, scope)


def _collection(path: Path, records: list[Json], found: dict[str, Json]) -> Collection:
    names = [record.get("$as") if isinstance(record, dict) else None for record in records]
    wanted = [
        {field: value for field, value in record.items() if field != "$as"} if name else record
        for record, name in zip(records, names, strict=True)
    ]
    return Collection(path, wanted, names, found)


def _added(collection: Collection, pairs: dict[int, str], scope: Scope) -> Iterator[Mismatch]:
    path, scope = collection.path, collection.scoped(scope)
    for index, fields in enumerate(collection.wanted):
        if index not in pairs:
            yield Mismatch("missing", path, ABSENT, fields, ABSENT)
        elif not has_fields(fields, record := collection.found[pairs[index]], scope):
            for name in unmatched_fields(fields, record, scope):
                yield Mismatch(
                    "wrong", (*path, pairs[index], name), ABSENT, fields[name], record.get(name, ABSENT)
                )
    paired = set(pairs.values())
    for key, record in collection.found.items():
        if key not in paired:
            copy = any(has_fields(fields, record, scope) for fields in collection.wanted)
            yield Mismatch("duplicate" if copy else "unexpected", (*path, key), ABSENT, ABSENT, record)


def _fewest(attempts: Iterable[Iterable[Mismatch]]) -> list[Mismatch]:
    best: list[Mismatch] | None = None
    for attempt in attempts:
        found = list(attempt)
        if best is None or len(found) < len(best):
            best = found
        if not best:
            break
    return best or []
