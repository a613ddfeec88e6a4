"""What judging concludes about a trial."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from recorder.events import Called, Event, Returned
from recorder.judging.discrepancy import Discrepancy
from recorder.state.codec import Json

Verdict: TypeAlias = Literal["pass", "fail", "error", "running", "interrupted", "ungraded"]
End: TypeAlias = Literal[
    "done", "max_steps", "timeout", "truncated", "refused", "crashed", "handed_off", "error"
]

UNFINISHED: tuple[End, ...] = ("max_steps", "timeout", "truncated", "crashed")


@dataclass(frozen=True, slots=True)
class Judgement:
    verdict: Verdict
    discrepancies: list[Discrepancy] = field(default_factory=list)
    """Worst first."""
    outcome: str = ""
    """The name of the `any_of` outcome that held, or that came nearest."""
    warnings: list[str] = field(default_factory=list)

    def to_json(self) -> dict[str, Json]:
        found = [discrepancy.to_json() for discrepancy in self.discrepancies]
        return {
            "verdict": self.verdict,
            "discrepancies": found,
            "outcome": self.outcome,
            "warnings": self.warnings,
        }

    @classmethod
    def from_json(cls, data: dict[str, Json]) -> "Judgement":
        return cls(
            **{**data, "discrepancies": [Discrepancy.from_json(found) for found in data["discrepancies"]]}
        )


def is_silent(verdict: Verdict, end: End | None, events: Sequence[Event]) -> bool:
    """A failure that ended normally, called a tool that is not `read`, and whose last call gave no error."""
    if verdict != "fail" or end != "done":
        return False
    last = next((event for event in reversed(events) if isinstance(event, Returned)), None)
    acted = any(isinstance(event, Called) and event.effect != "read" for event in events)
    return acted and last is not None and last.error is None
