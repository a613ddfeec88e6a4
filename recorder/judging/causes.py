"""What failures have in common, so that many can be decided at once."""

from collections.abc import Sequence
from typing import NamedTuple

from recorder.events import Called, Event
from recorder.judging.discrepancy import WORST_FIRST, Discrepancy
from recorder.judging.verdicts import End, Judgement

HANDED_OFF = "handed_off"
LOGGED_FAILURE = "logged_failure"
"""A log says that the trial failed, and holds nothing that shows why."""
RANKS = {kind: rank for rank, kind in enumerate((HANDED_OFF, *WORST_FIRST, LOGGED_FAILURE))}


class Cause(NamedTuple):
    kind: str
    pattern: str | None = None
    tool: str | None = None


def cause_of(discrepancy: Discrepancy) -> Cause:
    return Cause(discrepancy.kind, discrepancy.pattern, discrepancy.tool)


def causes_of(judgement: Judgement, end: End | None, events: Sequence[Event]) -> list[Cause]:
    causes = list(dict.fromkeys(map(cause_of, judgement.discrepancies)))
    if end == "handed_off":
        last = next((event.tool for event in reversed(events) if isinstance(event, Called)), None)
        causes.insert(0, Cause(HANDED_OFF, None, last))
    return causes or ([Cause(LOGGED_FAILURE)] if judgement.verdict == "fail" else [])
