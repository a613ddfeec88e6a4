"""Renames the keys that the system generated for the reference to those that it generated in the trial."""

import re
from collections.abc import Callable, Iterator

from recorder.judging.matchers import ANYTHING, Scope, is_matcher
from recorder.judging.new_records import Collection, assignments
from recorder.state.codec import Json
from recorder.state.keys import Keys, all_names, key_text, new_members
from recorder.state.paths import Path, Patterns, format_path
from recorder.state.rows import Rows
from recorder.state.values import ABSENT, same

_ID_FIELD = re.compile(r"(?i:(^|[_\W])(ids?|keys?|refs?|no|number|pk))$|[a-z](Id|ID)s?$")


class GeneratedKeys:
    def __init__(self, keys: Keys, generated: Patterns, excused: Patterns, initial: Json, reference: Json):
        self._keys, self._generated, self._excused = keys, generated, excused
        self._initial, self._reference = initial, reference
        self._made = dict(self._new_in_reference(initial, reference, ()))
        self._homes: dict[str, list[Path]] = {}
        for path, records in self._made.items():
            for key in records:
                self._homes.setdefault(key, []).append(path)

    def references(self, new_records: Callable[[Path], dict[str, Json]], scope: Scope) -> Iterator[Json]:
        """The reference's state under each sensible renaming."""
        collections = [
            Collection(
                path,
                [self.pattern(record, (*path, key), (*path, key)) for key, record in records.items()],
                [format_path((*path, key)) for key in records],
                new_records(path),
            )
            for path, records in self._made.items()
        ]
        for assignment in assignments(collections, scope):
            names = dict(assignment.bindings)
            for collection in collections:
                for key, name in zip(self._made[collection.path], collection.names, strict=True):
                    if name and name not in names:
                        # A record that the trial never made must not be taken for another with its key.
                        names[name] = f"{key} (reference)" if key in collection.found else key
            yield self._renamed(self._initial, self._reference, (), names, None)

    def _new_in_reference(self, was: Json, want: Json, path: Path) -> Iterator[tuple[Path, dict[str, Json]]]:
        if was is want or not self._generated.reaches(path):
            return
        old, wanted = self._keys.children(was, path) or {}, self._keys.children(want, path) or {}
        if self._generated.matches(path) and (made := new_members(old, wanted)):
            yield path, made
        for name in all_names(wanted, old):
            if name in wanted and (name in old or not path):
                yield from self._new_in_reference(old.get(name, ABSENT), wanted[name], (*path, name))

    def _named_by(self, value: Json, path: Path, record: Path | None) -> str | None:
        """The generated record that the value at this path refers to, if any."""
        if type(value) not in (str, int) or not (homes := self._homes.get(key := key_text([value]))):
            return None
        field = next((part for part in reversed(path) if not part.isdigit()), "")
        named = [home for home in homes if home and home[-1].lower().rstrip("s") in field.lower()]
        own = [home for home in homes if record == (*home, key) and path[:-1] == record]
        if key.isdigit():
            # A bare number is as likely a quantity, so the field's name must speak for it.
            is_key = bool(own) and (
                field in self._keys.fields(own[0]) or field.lower() in ("id", "pk", "key")
            )
            homes = (
                own
                if is_key
                else named or (homes if _ID_FIELD.search(field) and self._is_vague(field) else [])
            )
        else:
            homes = named or own or homes
        return format_path((*homes[0], key)) if homes else None

    def _is_vague(self, field: str) -> bool:
        """Whether a field could name any collection. `customer_id` cannot, where `customers` is one."""
        collections = self._initial if isinstance(self._initial, dict) else {}
        return field.lower() != "id" and not any(
            name.lower().rstrip("s") in field.lower() for name in collections
        )

    def pattern(self, value: Json, path: Path, record: Path) -> Json:
        """An expectation of a value in `record` that holds whatever keys are generated."""
        if self._excused.covers(path):
            return ANYTHING
        if is_matcher(value):
            return {"$eq": value}
        if isinstance(value, dict):
            fields = {name: self.pattern(item, (*path, name), record) for name, item in value.items()}
            return {name: want for name, want in fields.items() if want is not ANYTHING or path != record}
        if isinstance(value, list):
            return [self.pattern(item, (*path, str(index)), record) for index, item in enumerate(value)]
        name = self._named_by(value, path, record)
        return value if name is None else ANYTHING if name == format_path(record) else {"$ref": name}

    def _renamed(self, was: Json, want: Json, path: Path, names: dict[str, str], record: Path | None) -> Json:
        if same(was, want):
            return want
        members = self._keys.members(want, path)
        if members is None:
            name = self._named_by(want, path, record)
            if name is None:
                return want
            return int(names[name]) if type(want) is int and names[name].isdigit() else names[name]
        old, made = self._keys.members(was, path) or {}, self._made.get(path, {})
        renamed: dict[str, Json] = {}
        if isinstance(want, Rows):  # only the rows that the reference wrote are taken out and put back
            members = {key: want[key] for key in all_names(want, old) if key in want}
            renamed = want.copy()
            for key in members:
                del renamed[key]
        for key, value in members.items():
            place = (*path, key)
            value = self._renamed(old.get(key, ABSENT), value, place, names, place if key in made else record)
            if key in made:
                key = names[format_path(place)]
            elif key not in old and isinstance(want, dict) and not key.isdigit():
                key = names.get(self._named_by(key, path, None) or "", key)  # an index by generated key
            renamed[key if isinstance(want, dict) else place[-1]] = value
        return renamed if isinstance(want, dict) else list(renamed.values())
