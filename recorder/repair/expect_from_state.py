"""Describes a state as the `expect` that requires it."""

from collections.abc import Iterator, Sequence

from recorder.judging.causes import pattern_of
from recorder.judging.compare_states import Mismatch, StateComparer
from recorder.judging.generated import GeneratedKeys
from recorder.judging.matchers import ANYTHING, is_matcher
from recorder.records.checks import Checks
from recorder.state.codec import Json
from recorder.state.keys import Keys, key_text
from recorder.state.paths import Path, Patterns, format_path, parse_path, starts_with
from recorder.state.values import ABSENT


def exactly(value: Json) -> Json:
    """The expectation that only this value meets."""
    if value is ABSENT:
        return {"$absent": True}
    if value is ANYTHING:
        return {"$absent": False}
    if isinstance(value, dict):
        return {"$eq": value} if _has_dollar(value) else {name: exactly(item) for name, item in value.items()}
    return [exactly(item) for item in value] if isinstance(value, list) else value


class StateDescription:
    def __init__(
        self, checks: Checks, initial: Json, final: Json, calls: Sequence[Json], free: Sequence[str] = ()
    ) -> None:
        """`calls` are the arguments of each call that was made. What `free` covers is left open."""
        self._keys, self._unordered = Keys(checks.keys), Patterns(checks.unordered)
        self._initial, self._final = initial, final
        self._excused = excused = Patterns([*checks.ignore, *free])
        walk = StateComparer(self._keys, self._unordered, {}, excused.covers)
        self._changes = list(walk.findings(initial, final, initial, required=False))
        declared, given = Patterns(checks.generated), [set(_key_texts(args)) for args in calls]
        self._collections = {
            change.path[:-1]
            for change in self._changes
            if self._is_new_record(change)
            and (declared.matches(change.path[:-1]) or not _was_chosen(change, given))
        }
        generated = Patterns(map(format_path, self._collections))
        self._generated = GeneratedKeys(self._keys, generated, excused, initial, final)
        self._used: set[str] = set()

    def expect(self, below: Path = ()) -> dict[str, Json]:
        """Records under generated keys are listed in `$added`, and values that refer to them are `$ref`s."""
        expect: dict[str, Json] = {}
        added: list[tuple[Path, Json]] = []
        for change in (each for each in self._changes if starts_with(each.path, below)):
            if self.is_generated(change.path):
                added.append((change.path, record := self.value_at(change.path, refer=True)))
                expect.setdefault(format_path(change.path[:-1]), {"$added": []})["$added"].append(record)
            else:
                expect[format_path(change.path)] = self.value_at(change.path, refer=True)
        for path, record in added:
            if _name(path) in self._used:
                record["$as"] = _name(path)
        return expect

    def is_generated(self, path: Path) -> bool:
        """Whether this is a new record whose key the system chose."""
        return path[:-1] in self._collections and self._keys.get(self._initial, path) is ABSENT

    def value_at(self, path: Path, refer: bool = False) -> Json:
        """Without `refer`, any value may stand where a generated key does."""
        value = self._keys.get(self._final, path)
        if value is ABSENT or self._excused.covers(path):
            return exactly(value)
        record = path if self.is_generated(path) else ()
        pattern = self._generated.pattern(value, path, record)
        if record and isinstance(pattern, dict):
            pattern = {name: item for name, item in pattern.items() if item is not ANYTHING}
        return self._written(pattern, path, refer)

    def _written(self, pattern: Json, path: Path, refer: bool) -> Json:
        if is_matcher(pattern) and "$ref" in pattern:
            if not refer:
                return exactly(ANYTHING)
            self._used.add(name := _name(parse_path(pattern["$ref"])))
            return {"$ref": name}
        if is_matcher(pattern):
            return pattern
        if isinstance(pattern, list):
            items = [self._written(item, (*path, str(index)), refer) for index, item in enumerate(pattern)]
            return {"$unordered": items} if self._unordered.matches(path) else items
        if isinstance(pattern, dict) and not _has_dollar(pattern):
            return {name: self._written(item, (*path, name), refer) for name, item in pattern.items()}
        return exactly(self._keys.get(self._final, path) if isinstance(pattern, dict) else pattern)

    def _is_new_record(self, change: Mismatch) -> bool:
        new = change.was is ABSENT and isinstance(change.actual, dict)
        return new and pattern_of(change.path, (self._final,), self._keys).endswith("/*")


def _was_chosen(new: Mismatch, given: Sequence[set[str]]) -> bool:
    """Whether the first call to name the record's key gave its other fields too, and so chose the key."""
    key = new.path[-1]
    first = next((values for values in given if key in values), set())
    # A bare number is as likely a quantity.
    return not key.isdigit() and len(first) > 1 and first <= {key, *_key_texts(new.actual)}


def _name(record: Path) -> str:
    return "-".join(record[-2:])


def _has_dollar(mapping: dict[str, Json]) -> bool:
    return any(name.startswith("$") for name in mapping)


def _key_texts(value: Json) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _key_texts(item)
    else:
        yield key_text([value])
