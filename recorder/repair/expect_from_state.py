"""Describes a state as the `expect` that requires it."""

from collections import Counter
from collections.abc import Callable, Sequence

from recorder.judging.compare_states import Mismatch, StateComparer
from recorder.judging.matchers import ANYTHING, exactly, needs_quoting
from recorder.records.checks import Checks
from recorder.state.codec import Json
from recorder.state.keys import Keys, key_text
from recorder.state.links import OWN_KEY_FIELDS, ForeignKeys, collection_named_by, pattern_of
from recorder.state.paths import Path, Patterns, format_path, starts_with
from recorder.state.values import ABSENT, values_in


class StateDescription:
    def __init__(
        self,
        checks: Checks,
        initial: Json,
        final: Json,
        calls: Sequence[Json],
        free: Sequence[str] = (),
        foreign_keys: ForeignKeys | None = None,
        matcher_for: Callable[[Path, Json], Json] = lambda path, value: None,
    ) -> None:
        """`calls` are the arguments of each call that was made. What `free` covers is left open.

        `matcher_for` may give a matcher in place of a value that will differ in the next trial.
        """
        self.doubtful_keys = False
        """A number equals a new record's key, and only a foreign key could tell whether it stands for it."""
        self._foreign_keys, self._matcher_for = foreign_keys or {}, matcher_for
        self._keys, self._unordered = Keys(checks.keys), Patterns(checks.unordered)
        self._initial, self._final = initial, final
        self._excused = excused = Patterns([*checks.ignore, *free])
        walk = StateComparer(self._keys, self._unordered, {}, excused.covers)
        self._changes = list(walk.findings(initial, final, initial, required=False))
        declared, given = Patterns(checks.generated), [values_in(args) for args in calls]
        self._collections = {
            change.path[:-1]
            for change in self._changes
            if self._is_new_record(change)
            and (declared.matches(change.path[:-1]) or not _was_chosen(change, given))
        }
        self._new_by_key: dict[str, list[Path]] = {}
        self._names: dict[Path, str] = {}
        """The `$as` name of each new record, which holds no key, since the next trial has other keys."""
        counts = Counter[str]()
        for path in (change.path for change in self._changes if self.is_generated(change.path)):
            counts[collection := "".join(path[-2:-1])] += 1
            self._names[path] = f"{collection}-{counts[collection]}"
            self._new_by_key.setdefault(path[-1], []).append(path)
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
            if self._names[path] in self._used:
                record["$as"] = self._names[path]
        return expect

    def is_generated(self, path: Path) -> bool:
        """Whether this is a new record whose key the system chose."""
        return path[:-1] in self._collections and self._keys.get(self._initial, path) is ABSENT

    def value_at(self, path: Path, refer: bool = False) -> Json:
        """Without `refer`, any value may stand where a generated key does."""
        value = self._keys.get(self._final, path)
        if value is ABSENT or self._excused.covers(path):
            return exactly(value)
        return self._expected(value, path, path if self.is_generated(path) else (), refer)

    def _expected(self, value: Json, path: Path, record: Path, refer: bool) -> Json:
        """`record` is the new record that holds the value, if any."""
        if self._excused.covers(path):
            return exactly(ANYTHING)
        if isinstance(value, list):
            items = [self._expected(item, (*path, str(at)), record, refer) for at, item in enumerate(value)]
            return {"$unordered": items} if self._unordered.matches(path) else items
        if isinstance(value, dict) and not needs_quoting(value):
            return {
                name: self._expected(item, (*path, name), record, refer)
                for name, item in value.items()
                if path != record or not self._is_left_out(record, name, item)
            }
        if named := self._record_named_by(value, path, record):
            if not refer or named == record:
                return exactly(ANYTHING)
            self._used.add(self._names[named])
            return {"$ref": self._names[named]}
        return self._matcher_for(path, value) or exactly(value)

    def _is_left_out(self, record: Path, field: str, value: Json) -> bool:
        """A new record's ignored fields are, and so is its own key."""
        path = (*record, field)
        return self._excused.covers(path) or self._record_named_by(value, path, record) == record

    def _record_named_by(self, value: Json, path: Path, record: Path) -> Path | None:
        """Text is not equal to a new key by chance. A number often is, so it needs more evidence."""
        if type(value) not in (str, int) or not (found := self._new_by_key.get(key := key_text([value]))):
            return None
        field = next((part for part in reversed(path) if not part.isdigit()), "")
        if record in found and (field in self._keys.fields(record[:-1]) or field.lower() in OWN_KEY_FIELDS):
            return record
        if (table := self._foreign_keys.get((path[:-2], field))) is not None:
            return (*table, key) if (*table, key) in found else None
        for each in found:
            siblings = self._keys.get(self._final, each[:-2])
            if each[:-1] and collection_named_by(field, siblings, in_list=field != path[-1]) == each[-2]:
                return each
        self.doubtful_keys |= key.isdigit()
        return None if key.isdigit() else record if record in found else found[0]

    def _is_new_record(self, change: Mismatch) -> bool:
        new = change.was is ABSENT and isinstance(change.actual, dict)
        return new and pattern_of(change.path, (self._final,), self._keys).endswith("/*")


def _was_chosen(new: Mismatch, given: Sequence[set[str]]) -> bool:
    """Whether the first call to name the record's key gave its other fields too, and so chose the key."""
    key = new.path[-1]
    first = next((values for values in given if key in values), set())
    # A bare number is as likely a quantity.
    return not key.isdigit() and len(first) > 1 and first <= {key, *values_in(new.actual)}
