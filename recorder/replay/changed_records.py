"""The records that a trial added or changed. Only these can hold a value that its system generated."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from recorder.state.codec import Json
from recorder.state.diff import changed_records
from recorder.state.history import History, narrowed
from recorder.state.keys import Keys
from recorder.state.links import OWN_KEY_FIELDS
from recorder.state.paths import Path, format_path
from recorder.state.values import ABSENT, leaves, name_at, same, text_of


class ChangedRecord(NamedTuple):
    collection: str
    """Its path."""
    key: str | None
    """None unless the record is new."""
    values: list[list[str]]
    """The name and the text of each value that the trial wrote in it, apart from its key."""

    def likeness(self, other: "ChangedRecord") -> int:
        return sum(value in other.values for value in self.values)


def records_changed_in(history: History, keys: Keys) -> list[ChangedRecord]:
    """Those that were removed again are included, since a result may have named them."""
    found: list[ChangedRecord] = []
    for number, write in enumerate(history.writes):
        found += records_changed(
            *narrowed(history.version(number), history.version(number + 1), write.patch), keys
        )
    return found


def records_changed(before: Json, after: Json, keys: Keys) -> list[ChangedRecord]:
    return [each for change in changed_records(before, after, keys) for each in _records(*change, keys)]


def counterparts(record: ChangedRecord, others: Sequence[ChangedRecord]) -> list[ChangedRecord]:
    """The new records of another trial that are most like this one."""
    alike = [each for each in others if each.collection == record.collection and each.key is not None]
    best = max(map(record.likeness, alike), default=0)
    return [each for each in alike if record.likeness(each) == best]


def record_likeness(one: Json, other: Json) -> int:
    """In how many values two records agree."""
    return _new((), None, one, Keys()).likeness(_new((), None, other, Keys()))


def _records(path: Path, was: Json, now: Json, keys: Keys) -> Iterator[ChangedRecord]:
    if now is ABSENT:
        return
    if isinstance(now, list):
        for item in now[len(was) if isinstance(was, list) else 0 :]:
            own = next((name for name in OWN_KEY_FIELDS if isinstance(item, dict) and name in item), None)
            yield _new(path, text_of(item[own]) if own else None, item, keys)
    elif was is ABSENT and len(path) == 1 and isinstance(now, dict):  # The collection itself is new.
        yield from (_new(path, key, record, keys) for key, record in now.items())
    elif was is ABSENT:
        yield _new(path[:-1], path[-1], now, keys)
    elif isinstance(was, dict) and isinstance(now, dict):
        written = {name: value for name, value in now.items() if not same(was.get(name, ABSENT), value)}
        yield _new(path[:-1], None, written, keys)
        for name, value in written.items():
            if isinstance(value, list):
                yield from _records((*path, name), was.get(name), value, keys)
    else:
        yield _new(path[:-1], None, {path[-1] if path else "": now}, keys)


def _new(collection: Path, key: str | None, record: Json, keys: Keys) -> ChangedRecord:
    own = (*OWN_KEY_FIELDS, *keys.fields(collection))
    values = [[name_at(route), text_of(value)] for route, value in leaves(record)]
    return ChangedRecord(
        format_path(collection), key, [each for each in values if each[0] not in own or each[1] != key]
    )
