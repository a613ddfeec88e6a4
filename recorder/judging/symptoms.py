"""The symptoms of a failure: what makes two discrepancies alike, so that many can be decided at once."""

from collections.abc import Sequence
from typing import NamedTuple

from recorder.records.events import Called, Event
from recorder.records.verdicts import HANDED_OFF, LOGGED_FAILURE, Discrepancy, End, Judgement


class Signature(NamedTuple):
    """What failures share: a symptom, or else the kind and tool of a cause, which has no pattern."""

    kind: str
    pattern: str | None = None
    tool: str | None = None


def symptom_of(discrepancy: Discrepancy) -> Signature:
    return Signature(discrepancy.kind, discrepancy.pattern, discrepancy.tool)


def symptoms_of(judgement: Judgement, end: End | None, events: Sequence[Event]) -> list[Signature]:
    symptoms = list(dict.fromkeys(map(symptom_of, judgement.discrepancies)))
    if end == "handed_off":
        last = next((event.tool for event in reversed(events) if isinstance(event, Called)), None)
        symptoms.insert(0, Signature(HANDED_OFF, None, last))
    return symptoms or ([Signature(LOGGED_FAILURE)] if judgement.verdict == "fail" else [])
