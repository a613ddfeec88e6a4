"""The changes between two states, as records and fields.

We find the records that changed and DeepDiff finds their fields, since it takes seconds on a whole state.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from recorder.state.codec import Json
from recorder.state.keys import Keys, all_names, opened
from recorder.state.paths import Path, format_path
from recorder.state.values import ABSENT, or_null, same, same_kind

_RECORD_DEPTH = 2
_RECORD_FIELDS = 64
_BULK = 20
_PLAIN = {str, int, float, bool, type(None)}


@dataclass(frozen=True, slots=True)
class Change:
    path: str
    op: Literal["add", "remove", "replace"]
    before: Json
    after: Json

    def to_json(self) -> dict[str, Json]:
        return {"path": self.path, "op": self.op, "before": self.before, "after": self.after}


def changes(before: Json, after: Json, keys: Keys | None = None, path: Path = ()) -> list[Change]:
    """One change for each field, and for each record added or removed. A list without keys is one value."""
    keys, found = keys or Keys(), []
    for place, was, now in changed_records(before, after, keys, path):
        if not (isinstance(was, dict) and isinstance(now, dict)):
            found.append(_change(place, was, now))
        elif len(found) > _BULK and (columns := _changed_columns(format_path(place), was, now)):
            found += columns
        else:
            for field, old, new in _deep_diff(was, now, whole_lists=True):
                found += changes(old, new, keys, place + field)  # a field may hold a keyed list
    return found


def changes_inside(before: Json, after: Json) -> list[Change]:
    """Where two values differ, looking inside lists too. The paths start at the values."""
    return [_change(*found) for found in _deep_diff(before, after, whole_lists=False)]


def changed_records(
    before: Json, after: Json, keys: Keys, path: Path = ()
) -> Iterator[tuple[Path, Json, Json]]:
    """Each member of a collection that differs, with its value before and after. It opens no record."""
    before, after = opened(before, path), opened(after, path)
    if same(before, after):
        return
    if len(path) >= _RECORD_DEPTH and _is_record(before) and _is_record(after):
        yield path, before, after
        return
    old, new = keys.children(before, path), keys.children(after, path)
    if old is None or new is None or not same_kind(before, after):
        yield path, before, after
        return
    for name in all_names(old, new):
        if (was := old.get(name, ABSENT)) is not (now := new.get(name, ABSENT)):
            yield from changed_records(was, now, keys, (*path, name))


def _changed_columns(row: str, before: dict[str, Json], after: dict[str, Json]) -> list[Change] | None:
    """The changes of a flat row, or None for any other. DeepDiff takes a hundred times as long over one."""
    if before.keys() != after.keys():
        return None
    found = []
    for name in sorted([name for name, was in before.items() if was is not after[name]]):
        if isinstance(was := before[name], dict | list):
            return None
        if not same(was, after[name]):
            found.append(Change(row + format_path((name,)), "replace", was, after[name]))
    return found


def _is_record(value: Json) -> bool:
    """Whether a value is small enough for DeepDiff: neither a collection nor a wrapper around one."""
    if type(value) is not dict or len(value) > _RECORD_FIELDS:
        return False
    is_flat = _PLAIN.issuperset(map(type, value.values()))
    return is_flat or all(_is_record(member) for member in value.values() if isinstance(member, dict))


def _change(path: Path, before: Json, after: Json) -> Change:
    op: Literal["add", "remove", "replace"]
    op = "add" if before is ABSENT else "remove" if after is ABSENT else "replace"
    return Change(format_path(path), op, or_null(before), or_null(after))


class _WholeLists:
    """A DeepDiff operator that reports a changed list as one value."""

    def match(self, level: Any) -> bool:
        return isinstance(level.t1, list) and isinstance(level.t2, list)

    def give_up_diffing(self, level: Any, diff_instance: Any) -> bool:
        if not same(level.t1, level.t2):
            diff_instance.custom_report_result("values_changed", level)
        return True


def _deep_diff(before: Json, after: Json, *, whole_lists: bool) -> list[tuple[Path, Json, Json]]:
    from deepdiff import DeepDiff  # slow to import, and most commands never need it
    from deepdiff.helper import notpresent

    operators: list[Any] = [_WholeLists()] if whole_lists else []
    tree = DeepDiff(
        before,
        after,
        view="tree",
        ignore_private_variables=False,  # or it skips `__typename`
        threshold_to_diff_deeper=0,  # or a record whose keys mostly changed is one value
        zip_ordered_iterables=whole_lists,
        custom_operators=operators,
    )
    found = []
    for levels in tree.values():
        for level in levels:
            was, now = (ABSENT if side is notpresent else side for side in (level.t1, level.t2))
            if not same(was, now):  # DeepDiff tells 1 from 1.0
                found.append((tuple(map(str, level.path(output_format="list"))), was, now))
    return sorted(found, key=lambda change: change[0])
