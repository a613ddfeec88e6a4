"""Lists whose records are known by a key, so that a path names a record wherever it sits."""

from collections.abc import Iterable, Mapping, Sequence
from urllib.parse import quote

from recorder.state.codec import Json, to_text
from recorder.state.paths import Path, Patterns, format_path
from recorder.state.rows import Rows, baseline_of, differing_keys
from recorder.state.values import ABSENT

SCHEMA = "$schema"
"""The key, beside a database's tables, of what a trial has changed in their definitions."""


def key_text(parts: Sequence[Json]) -> str:
    """A key as it stands in a path. A composite key joins its percent-encoded parts with commas."""
    texts = [part if isinstance(part, str) else to_text(part) for part in parts]
    if len(texts) == 1:
        return texts[0]
    return ",".join(quote(text, safe="", errors="surrogatepass") for text in texts)


class Keys:
    def __init__(self, declared: Mapping[str, str | Sequence[str]] | None = None) -> None:
        self._rules = [
            (Patterns([pattern]), (fields,) if isinstance(fields, str) else tuple(fields))
            for pattern, fields in (declared or {}).items()
        ]
        self.problems: dict[str, str] = {}
        """For each list met so far that could not be keyed, why not."""

    def fields(self, path: Path) -> tuple[str, ...]:
        """The fields that make up the key of the list at this path; none if it has no key."""
        return next((fields for pattern, fields in self._rules if pattern.matches(path)), ())

    def children(self, value: Json, path: Path) -> dict[str, Json] | None:
        """The members of a mapping or keyed list. None for what changes as one value."""
        if isinstance(value, dict):
            return value
        if not isinstance(value, list) or not (fields := self.fields(path)):
            return None
        records: dict[str, Json] = {}
        for index, record in enumerate(value):
            key = _key_of(record, fields)
            if key is None or key in records:
                cause = f"record {index} has no {', '.join(fields)}" if key is None else f"{key} is repeated"
                self.problems[format_path(path)] = cause
                return None
            records[key] = record
        return records

    def members(self, value: Json, path: Path) -> dict[str, Json] | None:
        """The members of a mapping or a list. A list without keys gives its items by index."""
        children = self.children(value, path)
        if children is None and isinstance(value, list):
            return {str(index): item for index, item in enumerate(value)}
        return children

    def get(self, state: Json, path: Path) -> Json:
        """The value at a path, or ABSENT."""
        value = state
        for depth, part in enumerate(path):
            if isinstance(value, dict):
                value = value.get(part, ABSENT)
            elif isinstance(value, list) and (index := self.index(value, path[:depth], part)) is not None:
                value = value[index]
            else:
                return ABSENT
        return value

    def index(self, items: list[Json], path: Path, part: str) -> int | None:
        """Where in the list at `path` the member called `part` sits."""
        if fields := self.fields(path):
            return next((i for i, record in enumerate(items) if _key_of(record, fields) == part), None)
        return int(part) if part.isascii() and part.isdigit() and int(part) < len(items) else None


def all_names(*members: Mapping[str, Json]) -> Iterable[str]:
    """Every name in any of these, once. Of versions of one large table, only those that were written."""
    if isinstance(members[0], Rows) and (keys := differing_keys(members[0], *members[1:])) is not None:
        return keys
    for base in filter(None, map(baseline_of, members)):
        base.learn_all()  # one read, since the caller will now ask for every row
    return dict.fromkeys(name for names in members for name in names)


def new_members(old: Mapping[str, Json], new: Mapping[str, Json]) -> dict[str, Json]:
    return {name: new[name] for name in all_names(old, new) if name not in old and name in new}


def opened(value: Json, path: Path) -> Json:
    """A value, with an absent `$schema` taken for empty, so that each change in it has its own path."""
    return {} if value is ABSENT and SCHEMA in path[-2:] else value


def _key_of(record: Json, fields: tuple[str, ...]) -> str | None:
    if not isinstance(record, dict):
        return None
    if len(fields) == 1 and type(only := record.get(fields[0])) is str:
        return only
    parts = [record.get(name) for name in fields]
    return None if None in parts else key_text(parts)
