"""What counts as a record in a state, what counts as its key, and which field names another record.

A state declares none of this, apart from its keyed lists, so it is judged by shapes and names.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from itertools import islice
from typing import NamedTuple, TypeAlias

from recorder.state.codec import Json
from recorder.state.keys import Keys
from recorder.state.paths import Path, format_path
from recorder.state.rows import NotKept, Rows
from recorder.state.values import ABSENT, text_of

ForeignKeys: TypeAlias = Mapping[tuple[Path, str], Path]
"""For a table's path and one of its columns, the path of the table that the column refers to."""
OWN_KEY_FIELDS = ("id", "_id", "pk", "key")
"""The usual names of the field in which a record holds its own key."""

_KEY_WORDS = ("id", "ids", "key", "keys", "pk", "ref", "no", "number")
_SAMPLED_MEMBERS = 8
_MOST_COLLECTIONS, _MOST_RECORDS = 500, 5000


def looks_like_key(name: str) -> bool:
    """Keys nearly always hold a digit, and the names of fields seldom do."""
    return any(map(str.isdigit, name))


def is_id(value: Json) -> bool:
    """Whether a value is text that reads as a key, such as `T-1`."""
    return isinstance(value, str) and " " not in value and looks_like_key(value)


def is_key_field(field: str) -> bool:
    """Whether a field's name says that it holds a key, as `order_id` and `ticketNo` do."""
    return any(word in _KEY_WORDS for word in name_words(field)[-1:])


def pattern_of(path: Path, states: Sequence[Json], keys: Keys) -> str:
    """The path with record keys as `*`. `states` are those in which its containers can be seen."""
    parts = list(path)
    for depth in range(1, len(path)):
        containers = (keys.get(state, path[:depth]) for state in states)
        if any(_holds_records(container, path[depth]) for container in containers if container is not ABSENT):
            parts[depth] = "*"
    return format_path(parts)


def same_pattern(one: str, other: str) -> bool:
    """A pattern is guessed from the keys beside a path, so one path gives `/stock/a1` or `/stock/*`.

    A `*` on either side shows that records stand at that place, and so do two parts that both look like keys.
    """
    ours, theirs = one.split("/"), other.split("/")
    return (len(ours), ours[:2]) == (len(theirs), theirs[:2]) and all(
        a == b or "*" in (a, b) or (looks_like_key(a) and looks_like_key(b))
        for a, b in zip(ours, theirs, strict=True)
    )


def collection_named_by(field: str, collections: Json, in_list: bool = False) -> str | None:
    """`refund_id` names `refunds` or `shop_refund`. A bare `refund` may be an amount, unless `in_list`.

    `collections` is the mapping that holds them. The answer is None if the name fits none, or several.
    """
    is_key = is_key_field(field)
    if not isinstance(collections, dict) or not (is_key or in_list):
        return None
    said = stems(field)[:-1] if is_key else stems(field)
    exact = [name for name in collections if said and stems(name) == said]
    fitting = exact or [name for name in collections if said and stems(name)[-1:] == said[-1:]]
    return fitting[0] if len(fitting) == 1 else None


def name_words(name: str) -> list[str]:
    """The words of a field's or a tool's name, in lower case."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


@lru_cache(maxsize=4096)
def stems(name: str) -> tuple[str, ...]:
    """The words of a name, cut so that a singular equals its regular plural. They are never shown."""
    return tuple(word.rstrip("eisy") or word for word in name_words(name))


class StateRecord(NamedTuple):
    path: Path
    fields: dict[str, Json]

    @property
    def collection(self) -> str:
        return self.path[-2]

    def is_shown_by(self, shown: dict[str, Json]) -> bool:
        """Whether part of a result agrees with this record in more than the key."""
        key = self.path[-1]
        return any(value == self.fields.get(name) and text_of(value) != key for name, value in shown.items())


class Records:
    """The records of one state, which tell what an id stands for. It knows no row that was not kept.

    Databases number every table from 1, so a number alone names no record: loan 2 is not member 2.
    """

    def __init__(self, state: Json, keys: Keys, likely: Iterable[Path] = ()) -> None:
        """It knows the collections at the top of the state, and those beside the `likely` ones."""
        self._state, self._keys, self._likely = state, keys, list(likely)

    def at(self, path: Path) -> dict[str, Json]:
        """The fields of the record at a path, of which there are none if it is not known."""
        with suppress(NotKept):
            if isinstance(fields := self._keys.get(self._state, path), dict):
                return fields
        return {}

    def with_key(self, value: Json) -> list[StateRecord]:
        found, key = [], text_of(value)
        for path, members in self._collections.items():
            with suppress(NotKept):
                if isinstance(fields := members.get(key), dict):
                    found.append(StateRecord((*path, key), fields))
        return found

    def meant_by(self, field: str, value: Json) -> StateRecord | None:
        """The record that a field names. A number needs more than its value to be taken for a key."""
        named = self.collections_in(field)
        found = [each for each in self.with_key(value) if each.collection in named or not named]
        if not named and text_of(value).isdigit():
            likely = [each for each in found if len(found) == 1 or each.path[:-1] in self._likely]
            found = likely if is_key_field(field) else []
        return found[0] if len(found) == 1 else None

    def named_in(self, fields: Json) -> list[StateRecord]:
        """The records that a call's arguments, or another record's fields, refer to."""
        named = fields.items() if isinstance(fields, dict) else ()
        found = (self.meant_by(name, value) for name, value in named if isinstance(value, str | int))
        return [record for record in found if record]

    def collections_in(self, name: str) -> set[str]:
        """The collections that a name such as `loan_id` or `list_loans` speaks of."""
        said = set(stems(name))
        near = {path[-1] for path in self._collections if said.intersection(stems(path[-1])[-1:])}
        return {each for each in near if said.issuperset(stems(each))} or near

    def hold(self, field: str, value: Json) -> bool:
        """Whether some record has this value in this field."""
        for members in self._collections.values():
            with suppress(NotKept):
                for each in islice(members.values(), _MOST_RECORDS):
                    if not isinstance(each, dict) or field not in each:
                        break
                    if each[field] == value:
                        return True
        return False

    @cached_property
    def _collections(self) -> dict[Path, dict[str, Json]]:
        found = {}
        for root in dict.fromkeys([(), *(path[:-1] for path in self._likely)]):
            holder = self._keys.get(self._state, root)
            for name, value in islice(holder.items(), _MOST_COLLECTIONS) if isinstance(holder, dict) else ():
                if (members := self._keys.children(value, (*root, name))) is not None:
                    found[(*root, name)] = members
        return found


def _holds_records(container: Json, name: str) -> bool:
    """A mapping declares no keys, so it is judged by its shape: like members, or names that hold digits."""
    if not isinstance(container, dict):
        return isinstance(container, list)
    if isinstance(container, Rows):
        return not isinstance(container.base, dict) or _holds_records(container.base, name)
    sample = dict(islice(container.items(), _SAMPLED_MEMBERS))
    if any(isinstance(member, Rows) for member in sample.values()):  # These are the tables of a database.
        return False
    if all(map(looks_like_key, (name, *sample))):
        return True
    records = list(sample.values())
    if not records or not all(isinstance(record, dict) for record in records):
        return False
    shared = set(records[0]).intersection(*records)
    return any(not isinstance(records[0][field], dict) for field in shared)
