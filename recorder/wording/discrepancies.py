"""Discrepancies as a reader needs them: under the call that made them, with the values on each side."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple, TypeAlias

from recorder.diagnosis.evidence import Evidence
from recorder.records.events import Called
from recorder.records.runs import TrialRecord
from recorder.records.verdicts import MODEL_JUDGED, OMISSIONS, Discrepancy
from recorder.review.trial_reader import summarised_discrepancies
from recorder.state.codec import Json
from recorder.state.diff import changes_inside
from recorder.state.summary import Summary, rows_against
from recorder.state.values import ABSENT, brief
from recorder.text import shortened
from recorder.wording.mail import readable_mail

Listed: TypeAlias = Discrepancy | Summary[Discrepancy]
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
    """The value is text to read, such as a sentence of ours or a mail, so it stands without quotes."""

    def text(self, most: int) -> str:
        return shortened(self.value, most) if self.is_prose else brief(self.value, most)


class CallGroup(NamedTuple):
    """The discrepancies that one call made, or those that share a reason for having no call."""

    title: str
    """What made them, as in "step 5, refund" or "left undone"."""
    call: Called | None
    found: list[Listed]


def by_call(
    trial: TrialRecord, cause: Evidence | None = None, listed: Sequence[Listed] | None = None
) -> list[CallGroup]:
    """The calls come in order, except that the cause's leads. What no call made comes last.

    `listed` stands in for the trial's own discrepancies, of which many alike would be summarised.
    """
    groups: dict[str, CallGroup] = {}
    for each in summarised_discrepancies(trial.judgement.discrepancies) if listed is None else listed:
        found = first_of(each)
        title = found.blame or ("left undone" if found.kind in OMISSIONS else "with no call to blame")
        call = trial.steps[found.step - 1].called if found.step and found.step <= len(trial.steps) else None
        groups.setdefault(title, CallGroup(title, call, [])).found.append(each)

    def rank(group: CallGroup) -> tuple[int, int]:
        if group.call is None:
            return 3, 0
        if cause and cause.step in first_of(group.found[0]).steps:
            return 0, group.call.step
        return 1 if cause and cause.tool == group.call.tool else 2, group.call.step

    return sorted(groups.values(), key=rank)


def first_of(listed: Listed) -> Discrepancy:
    """A summary stands for its first member, wherever one discrepancy is needed."""
    return listed.members[0] if isinstance(listed, Summary) else listed


def sides_of(found: Discrepancy, *, knows_start: bool = True) -> list[Side]:
    """Leaves out the sides that say nothing. Where a log kept no initial state, `was` is not known."""
    if found.path is not None and found.was is ABSENT and found.expected is ABSENT:
        name = "surplus" if isinstance(found.actual, dict) else "now"
        mail = readable_mail(found.actual)
        surplus = Side(
            name, f"{mail.summary}\n{mail.body.strip()}" if mail else found.actual, "now", bool(mail)
        )
        return [surplus, Side("expected", ABSENT, "expected")]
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
