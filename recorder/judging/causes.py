"""What makes two failures the same failure, so that many can be decided at once."""

from collections.abc import Sequence
from typing import NamedTuple

from recorder.records.events import Called, Event
from recorder.records.verdicts import HANDED_OFF, LOGGED_FAILURE, Discrepancy, End, Judgement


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
