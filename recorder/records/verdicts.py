"""What judging concludes about a trial: its verdict, and each way in which it was not as required."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from recorder.records.events import Called, Event, Returned
from recorder.state.codec import Json, digest, dumps
from recorder.state.values import ABSENT, or_null

Kind: TypeAlias = Literal[
    "forbidden", "duplicate", "wrong", "unexpected", "missing", "check", "unsaid", "unfinished"
]
Verdict: TypeAlias = Literal["pass", "fail", "error", "running", "interrupted", "ungraded"]
End: TypeAlias = Literal[
    "done", "max_steps", "timeout", "truncated", "refused", "crashed", "handed_off", "error"
]

HANDED_OFF, LOGGED_FAILURE = "handed_off", "logged_failure"
MEANINGS = {
    HANDED_OFF: "a call's outcome is unknown",
    "forbidden": "changed, though that was forbidden",
    "duplicate": "a second copy of a record",
    "wrong": "changed to the wrong value",
    "unexpected": "changed, though nothing asked for it",
    "missing": "a required change was not made",
    "check": "a check failed",
    "unsaid": "a required reply was not given",
    "unfinished": "the agent did not finish",
    LOGGED_FAILURE: "the log says that it failed",
}
"""Each kind of discrepancy, worst first, between the two causes of failure that have no discrepancy."""
RANKS = {kind: rank for rank, kind in enumerate(MEANINGS)}
OMISSIONS = ("missing", "unsaid", "unfinished")
"""The kinds that stand for something left undone, so no step is blamed."""
UNFINISHED: tuple[End, ...] = ("max_steps", "timeout", "truncated", "crashed")
MODEL_JUDGED = "model-judged"
"""The pattern of a `check` that a rubric's judge found."""
_VALUES = ("was", "expected", "actual")


@dataclass(frozen=True, slots=True)
class Discrepancy:
    """`was`, `expected` and `actual` may be ABSENT. `expected` may hold matchers."""

    kind: Kind
    path: str | None
    expected: Json = ABSENT
    actual: Json = ABSENT
    was: Json = ABSENT
    step: int | None = None
    tool: str | None = None
    """The tool called at `step`."""
    pattern: str | None = None
    """The path with record keys as `*`; for a `check`, its name."""
    id: str = ""
    """From the kind, the path and the expectation, so that labels survive a regrade."""

    def __post_init__(self) -> None:
        if not self.id:
            identity = dumps([self.kind, self.path, or_null(self.expected)])
            object.__setattr__(self, "id", digest(identity)[:8])

    @property
    def blame(self) -> str:
        """What made it, in a few words. Empty where nothing is blamed."""
        return f"step {self.step}, {self.tool}" if self.step else ""

    @property
    def sides(self) -> list[tuple[str, Json]]:
        """The values that a reader needs, each with its caption."""
        if self.path is not None:
            return [("was", self.was), ("now", self.actual), ("expected", self.expected)]
        found = [] if self.kind == "unsaid" else [("found", self.actual)]
        return [*found, ("expected", self.expected)]

    def to_json(self) -> dict[str, Json]:
        """An absent value is null, and `absent` lists those fields."""
        return {
            "id": self.id,
            "kind": self.kind,
            "path": self.path,
            **{name: or_null(getattr(self, name)) for name in _VALUES},
            "absent": [name for name in _VALUES if getattr(self, name) is ABSENT],
            "step": self.step,
            "tool": self.tool,
            "pattern": self.pattern,
        }

    @classmethod
    def from_json(cls, data: dict[str, Json]) -> "Discrepancy":
        values = {**data, **dict.fromkeys(data["absent"], ABSENT)}
        del values["absent"]
        return cls(**values)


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
