"""What a diagnosis consists of, and the one rule that picks its cause."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import NamedTuple

from recorder.records.labels import PARTIES as PARTIES
from recorder.records.labels import Party as Party
from recorder.state.codec import Json

KIND_IN_WORDS = {
    "blocked": "One change made a required one impossible",
    "repeated": "The agent did the same thing twice",
    "broke_rule": "The agent broke a rule",
    "misled": "The user asked for something other than the task says",
    "wrong_choice": "The agent had seen the right value, and used another",
    "invented": "The agent used a value that it had not been given",
    "never_looked": "The agent never read what it needed",
    "wrong_value": "The agent wrote a wrong value",
    "unrequired": "The agent made a change that the task does not call for",
    "false_claim": "The agent told the user something untrue",
    "gave_up": "The agent stopped without making a required change",
    "withheld": "The user denied knowing something that the task had told them",
    "user_left": "The user left before the agent could act",
    "unsaid": "The agent never told the user something required",
    "unfinished": "The agent ran out of steps or time, or crashed",
    "outside": "Something other than the agent's calls changed the system",
    "failed_check": "A check of the suite's own failed",
    "no_return": "After one call, the task could no longer be passed",
    "unexplained": "The trial shows too little to tell",
}
"""Of two findings at one place, the earlier kind here is the cause."""


class Moment(NamedTuple):
    """A step, or else an index into the messages of `show`."""

    position: int
    """Among the trial's events, so that steps and messages can be ordered."""
    step: int | None = None
    message: int | None = None


@dataclass(frozen=True, slots=True)
class Evidence:
    kind: str
    party: Party
    step: int | None
    message: int | None
    text: str
    tool: str | None = None
    value: str | None = None
    """What to look for at that place."""
    thin: bool = False
    """It rests on wording, or on what is absent, so a person should check it."""
    reviewer: str | None = None
    """The person who set this cause in place of ours."""

    @property
    def place(self) -> str:
        return f"message {self.message}" if self.step is None else f"step {self.step}"

    @property
    def summary(self) -> str:
        """Its kind in words."""
        source = f"(says {self.reviewer}) " if self.reviewer else "(thin evidence) " if self.thin else ""
        return source + KIND_IN_WORDS.get(self.kind, self.kind)

    def to_json(self) -> dict[str, Json]:
        return {name: value for name, value in asdict(self).items() if value or name != "reviewer"}


@dataclass(slots=True)
class Finding:
    """One mistake that was never put right, with the lines that support it."""

    kind: str
    place: Moment
    text: str
    party: Party = "agent"
    tool: str | None = None
    value: str | None = None
    thin: bool = False
    support: list[tuple[Moment, str, str | None]] = field(default_factory=list)
    """Each with the value to look for there."""

    def lines(self) -> list[Evidence]:
        return [
            Evidence(self.kind, self.party, place.step, place.message, text, self.tool, value, self.thin)
            for place, text, value in [(self.place, self.text, self.value), *self.support]
        ]


@dataclass(frozen=True, slots=True)
class Diagnosis:
    cause: Evidence | None = None
    """None for a trial that did not fail."""
    evidence: Sequence[Evidence] = ()
    """The cause's own lines come first, and then those of the other mistakes."""
    opinion: Evidence | None = None
    opinion_by: str | None = None
    """The model that gave the opinion."""
    machine_cause: Evidence | None = None
    """Our own cause, where a reviewer has set another."""

    def corrected(self, cause: Evidence) -> "Diagnosis":
        """The diagnosis with a reviewer's cause, which our own lines then follow."""
        return replace(self, cause=cause, evidence=[cause, *self.evidence], machine_cause=self.cause)

    def uncorrected(self) -> "Diagnosis":
        if self.machine_cause is None:
            return self
        return replace(self, cause=self.machine_cause, evidence=self.evidence[1:], machine_cause=None)

    def to_json(self) -> dict[str, Json]:
        data = {
            "cause": self.cause and self.cause.to_json(),
            "evidence": [e.to_json() for e in self.evidence],
        }
        if self.machine_cause:
            data["machine_cause"] = self.machine_cause.to_json()
        if self.opinion:
            data["opinion"] = {**self.opinion.to_json(), "model": self.opinion_by}
        return data


def in_order_of_blame(findings: Sequence[Finding]) -> list[Finding]:
    """The first is the cause: the earliest mistake, unless it is thin and a later one is not."""
    kinds = list(KIND_IN_WORDS)
    return sorted(findings, key=lambda each: (each.thin, each.place.position, kinds.index(each.kind)))
