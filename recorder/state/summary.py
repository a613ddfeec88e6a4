"""Large changes in a few words: many rows that changed alike, and the rows that a list gained and lost."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from recorder.state.codec import Json, dumps_each, to_text
from recorder.state.diff import Change
from recorder.state.paths import parse_path
from recorder.text import shortened

T = TypeVar("T")
FEWEST_SUMMARISED = 20
_SAMPLE, _LONGEST_VALUE, _LONGEST_READ_WHOLE = 200, 40, 6


@dataclass(frozen=True, eq=False)
class Summary(Generic[T]):
    text: str
    """The summary in words, such as "50,000 rows of orders: status open → closed"."""
    members: list[T]


class ListChanges(NamedTuple):
    went: list[Json]
    came: list[Json]
    stayed: int

    def in_words(self, went: str, came: str) -> str:
        if not self.went and not self.came:
            return "the same rows, in another order"
        return f"rows: {len(self.went):,} {went}, {len(self.came):,} {came}, {self.stayed:,} the same"


def summarised_changes(changes: Sequence[Change]) -> list[Change | Summary[Change]]:
    return summarised_by(changes, lambda change: ("", change))


def summarised_by(
    items: Sequence[T], view: Callable[[T], tuple[object, Change] | None]
) -> list[T | Summary[T]]:
    """Many items that differ only in their record's key become one summary. The summaries come first.

    `view` gives an item's change, after anything else in which those of one summary must agree.
    """
    if len(items) < FEWEST_SUMMARISED:
        return list(items)
    alike: defaultdict[object, list[tuple[T, Change, list[str]]]] = defaultdict(list)
    for item in items:
        if viewed := view(item):
            parts = viewed[1].path.split("/")
            top = parts[1] if len(parts) > 2 else None
            alike[viewed[0], viewed[1].op, len(parts), top].append((item, viewed[1], parts))
    summaries = []
    for members in alike.values():
        key_at = _key_position([parts for _, _, parts in members])
        groups = defaultdict(list)
        for item, change, parts in members:
            groups["/".join(parts[:key_at]), "/".join(parts[key_at + 1 :])].append((item, change))
        summaries += [
            Summary(_in_words(table, field, [change for _, change in own]), [item for item, _ in own])
            for (table, field), own in groups.items()
            if len(own) >= FEWEST_SUMMARISED
        ]
    inside = {id(item) for summary in summaries for item in summary.members}
    return [*summaries, *(item for item in items if id(item) not in inside)]


def row_changes(before: Json, after: Json) -> ListChanges | None:
    """The changes between two lists of records. A row that changed counts as removed and as added."""
    if not (isinstance(before, list) and isinstance(after, list)):
        return None
    if not all(isinstance(row, dict) for row in before[:1] + after[:1]) or not (before or after):
        return None
    old, new = dumps_each(before), dumps_each(after)
    went, came = _lacking(before, old, Counter(new)), _lacking(after, new, Counter(old))
    return ListChanges(went, came, len(before) - len(went))


def rows_against(one: Json, other: Json) -> ListChanges | None:
    """The rows by which two lists differ, where they are too long to be read side by side."""
    is_long = (
        isinstance(one, list) and isinstance(other, list) and max(len(one), len(other)) > _LONGEST_READ_WHOLE
    )
    return row_changes(one, other) if is_long else None


def _lacking(rows: list[Json], texts: list[bytes], others: Counter[bytes]) -> list[Json]:
    found = []
    for row, text in zip(rows, texts, strict=True):
        others[text] -= 1
        if others[text] < 0:
            found.append(row)
    return found


def _key_position(paths: list[list[str]]) -> int:
    """The position of the path segment that varies most, which is taken for the records' key."""
    sample = paths[:: len(paths) // _SAMPLE + 1]
    return max(range(len(sample[0])), key=lambda at: len({parts[at] for parts in sample}))


def _in_words(table: str, field: str, changes: list[Change]) -> str:
    first, name = changes[0], "/".join(parse_path(table)) or "the state"
    rows = f"{len(changes):,} rows of {name}"
    if first.op != "replace":
        did = "added" if first.op == "add" else "removed"
        return f"{rows}: {field} {did}" if field else f"{rows} {did}"
    was = _one_value([change.before for change in changes])
    now = _one_value([change.after for change in changes])
    values = "changed" if was is None and now is None else f"{was or 'various'} → {now or 'various'}"
    return f"{rows}: {field} {values}" if field else f"{rows}: {values}"


def _one_value(values: list[Json]) -> str | None:
    """The value that all of these have, or None if they differ."""
    first = values[0]
    if any(value != first or type(value) is not type(first) for value in values):
        return None
    text = first if isinstance(first, str) and first else to_text(first)
    return shortened(text, _LONGEST_VALUE)
