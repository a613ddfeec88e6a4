"""A discrepancy as a reader needs it: the values on each side, and the parts of them that differ."""

from collections.abc import Iterator
from typing import Literal, NamedTuple, TypeAlias

from recorder.records.verdicts import MODEL_JUDGED, Discrepancy
from recorder.state.codec import Json
from recorder.state.diff import changes_inside
from recorder.state.summary import rows_against
from recorder.state.values import ABSENT, brief
from recorder.text import shortened

SideRole: TypeAlias = Literal["was", "now", "expected", "plain"]
"""`now` is a value that is wrong, and `plain` one that is not judged."""
_ROLES: dict[str, SideRole] = {"was": "was", "expected": "expected", "needed": "expected"}
_MOST_INSIDE = 12


class Side(NamedTuple):
    """One of the values that are set beside each other, under its caption."""

    name: str
    value: Json
    role: SideRole
    is_prose: bool = False
    """The value is a sentence of ours, so it stands without quotes."""

    def text(self, most: int) -> str:
        return shortened(self.value, most) if self.is_prose else brief(self.value, most)


def sides_of(found: Discrepancy, *, knows_start: bool = True) -> list[Side]:
    """Leaves out the sides that say nothing. Where a log kept no initial state, `was` is not known."""
    if found.path is not None and found.was is ABSENT and found.expected is ABSENT:
        return [Side("surplus", found.actual, "now")]
    about_calls = found.kind == "rule" and found.path is None
    names = _captions(found)
    return [
        Side(names.get(name, name), value, _ROLES.get(name, "now"), about_calls)
        for name, value in found.sides
        if (knows_start or name != "was") and not (value is ABSENT and found.path is None)
    ]


def differences_inside(found: Discrepancy) -> Iterator[tuple[str, Json, Json]]:
    """A list is wrong as a whole. This gives each wrong part of it: path, value and expected value."""
    if rows := rows_against(found.expected, found.actual):
        yield from (("a row", row, ABSENT) for row in rows.came[:_MOST_INSIDE])
        yield from (("a row", ABSENT, row) for row in rows.went[:_MOST_INSIDE])
    elif isinstance(found.actual, list) and isinstance(found.expected, list):
        for change in changes_inside(found.expected, found.actual)[:_MOST_INSIDE]:
            now = ABSENT if change.op == "remove" else change.after
            yield change.path, now, ABSENT if change.op == "add" else change.before


def _captions(found: Discrepancy) -> dict[str, str]:
    """The captions that say more, for this kind, than the usual ones."""
    if found.pattern == MODEL_JUDGED:
        return {"found": "a model says"}
    special = {
        "forbidden": {"now": "became"},
        "unsaid": {"expected": "must say"},
        "unfinished": {"found": "ended"},
    }
    return special.get(found.kind, {})
