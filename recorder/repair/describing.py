"""Describes a state as the `expect` that requires it."""

from collections.abc import Iterator, Sequence

from recorder.judging.checks import Checks
from recorder.judging.generated import GeneratedKeys
from recorder.judging.matchers import ANYTHING, is_matcher
from recorder.judging.record_patterns import pattern_of
from recorder.judging.walk import Finding, Walk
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


class Description:
    def __init__(
        self, checks: Checks, initial: Json, final: Json, calls: Sequence[Json], free: Sequence[str] = ()
    ) -> None:
        """`calls` are the arguments of each call that was made. What `free` covers is left open."""
        self._keys, self._unordered = Keys(checks.keys), Patterns(checks.unordered)
        self._initial, self._final = initial, final
        excused = Patterns([*checks.ignore, *free])
        walk = Walk(self._keys, self._unordered, {}, excused.covers)
        self._changes = list(walk.findings(initial, final, initial, required=False))
        declared, chosen = Patterns(checks.generated), set(_key_texts(list(calls)))
        self._collections = {
            change.path[:-1]
            for change in self._changes
            if self._is_new_record(change)
            and (declared.matches(change.path[:-1]) or not self._was_chosen(change, calls, chosen))
        }
        generated = Patterns(map(format_path, self._collections))
        self._generated = GeneratedKeys(self._keys, generated, excused, initial, final)
        self._used: set[str] = set()

    def expect(self, below: Path = ()) -> dict[str, Json]:
        """Records under generated keys are listed in `$added`, and values that refer to them are `$ref`s."""
        expect: dict[str, Json] = {}
        added: list[tuple[Path, Json]] = []
        for change in (each for each in self._changes if starts_with(each.path, below)):
            if change.was is ABSENT and change.path[:-1] in self._collections:
                added.append((change.path, record := self.value_at(change.path)))
                expect.setdefault(format_path(change.path[:-1]), {"$added": []})["$added"].append(record)
            else:
                expect[format_path(change.path)] = self.value_at(change.path)
        for path, record in added:
            if _name(path) in self._used:
                record["$as"] = _name(path)
        return expect

    def value_at(self, path: Path) -> Json:
        value = self._keys.get(self._final, path)
        if value is ABSENT:
            return exactly(value)
        record = path if path[:-1] in self._collections else ()
        pattern = self._generated.pattern(value, path, record)
        if record and isinstance(pattern, dict):
            pattern = {name: item for name, item in pattern.items() if item is not ANYTHING}
        return self._written(pattern, path)

    def _written(self, pattern: Json, path: Path) -> Json:
        if is_matcher(pattern) and "$ref" in pattern:
            self._used.add(name := _name(parse_path(pattern["$ref"])))
            return {"$ref": name}
        if is_matcher(pattern):
            return pattern
        if isinstance(pattern, list):
            items = [self._written(item, (*path, str(index))) for index, item in enumerate(pattern)]
            return {"$unordered": items} if self._unordered.matches(path) else items
        if isinstance(pattern, dict) and not _has_dollar(pattern):
            return {name: self._written(item, (*path, name)) for name, item in pattern.items()}
        return exactly(self._keys.get(self._final, path) if isinstance(pattern, dict) else pattern)

    def _is_new_record(self, change: Finding) -> bool:
        new = change.was is ABSENT and isinstance(change.actual, dict)
        return new and pattern_of(change.path, (self._final,), self._keys).endswith("/*")

    def _was_chosen(self, change: Finding, calls: Sequence[Json], chosen: set[str]) -> bool:
        """Whether the agent gave the key, in a call that also gave the record's other fields."""
        key = change.path[-1]
        if key not in chosen or key.isdigit():  # a bare number is as likely a quantity
            return False
        first = next(texts for texts in map(set, map(_key_texts, calls)) if key in texts)
        return first <= {key, *_key_texts(change.actual)} and len(first) > 1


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
