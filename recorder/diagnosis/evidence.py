"""What a diagnosis consists of: its kinds, its lines of evidence, and the findings that they come from."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from enum import IntEnum, auto
from typing import Literal, NamedTuple, TypeAlias

from recorder.records.labels import PARTIES as PARTIES
from recorder.records.labels import Party as Party
from recorder.state.codec import Json

Part: TypeAlias = Literal["asked", "offered", "decided", "agreed", "written", "refused", "claimed", "stopped"]

KIND_IN_WORDS = {
    "blocked": "One change made a required one impossible",
    "repeated": "The same side effect was made twice",
    "broke_rule": "The agent broke a rule",
    "misled": "The user asked for something other than the task says",
    "wrong_choice": "The agent had seen the right value, and used another",
    "invented": "The agent used a value that it had not been given",
    "never_looked": "The agent never read what it needed",
    "wrong_value": "The agent wrote a wrong value",
    "unrequired": "The agent made a change that the task does not call for",
    "extra_effect": "A required call also made a change that the task does not expect",
    "false_claim": "The agent told the user something untrue",
    "gave_up": "A required change was never made",
    "late": "The agent's part was done, and a change that should follow it did not come",
    "withheld": "The user denied knowing something that the task had told them",
    "user_left": "The user left before the agent could act",
    "unsaid": "The agent never told the user something required",
    "unfinished": "The agent ran out of steps or time, or crashed",
    "outside": "Something other than the agent's calls changed the system",
    "failed_check": "A check of the suite's own failed",
    "no_return": "After one call, the task could no longer be passed",
    "unexplained": "The trial shows too little to tell",
}
"""Each kind of finding. Of two findings at one place, the earlier kind here is the cause."""


class Moment(NamedTuple):
    """A place in a trial: a step, or else an index into the messages of `show`."""

    position: int
    """Its index among the trial's events, so that steps and messages can be ordered."""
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
    """The text to look for at that place."""
    thin: bool = False
    """It rests on wording, or on what is absent, so a person should check it."""
    role: Part | None = None
    """The part that this place plays in the mistake. A line that only supports another has none."""
    quote: str | None = None
    """The words of the message that `text` quotes, exactly and in full."""
    reviewer: str | None = None
    """The person who set this cause in place of ours."""

    @property
    def place(self) -> str:
        return f"message {self.message}" if self.step is None else f"step {self.step}"

    @property
    def summary(self) -> str:
        """The kind of this line, in words."""
        source = f"(says {self.reviewer}) " if self.reviewer else "(thin evidence) " if self.thin else ""
        return source + KIND_IN_WORDS.get(self.kind, self.kind)

    def to_json(self) -> dict[str, Json]:
        names = (each.name for each in fields(self) if self.reviewer or each.name != "reviewer")
        return {name: getattr(self, name) for name in names}


class Weight(IntEnum):
    """How likely it is that a mistake was decided at a line of its story, the likeliest first."""

    TELLING = auto()
    SEQUEL = auto()
    """It only follows from another line, as a bare yes or a second try does."""
    ASIDE = auto()
    """The message is near the mistake, and may be about anything."""


class Remark(NamedTuple):
    """One sentence about one place. It becomes a line of `Evidence`."""

    place: Moment
    text: str
    thin: bool = False
    role: Part | None = None
    value: str | None = None
    quote: str | None = None
    weight: Weight = Weight.TELLING


class Support(IntEnum):
    """How well a finding accounts for a failure, best first."""

    CALL = auto()
    """A call shows the mistake."""
    CLAIM = auto()
    """A reply reports a change that the state lacks."""
    WORDS = auto()
    """A message, or a read that was not made, shows why a discrepancy arose."""
    DISCREPANCY = auto()
    """Nothing was found beyond the discrepancy itself."""
    CONSEQUENCE = auto()
    """It probably follows from another finding."""


@dataclass(slots=True)
class Finding:
    """One mistake that was never put right."""

    kind: str
    lead: Remark
    tool: str | None = None
    party: Party = "agent"
    support: Support = Support.CALL
    story: list[Remark] = field(default_factory=list)
    """The other places at which the mistake came about, the most telling first."""
    details: list[Remark] = field(default_factory=list)

    @property
    def began(self) -> Moment:
        return min(each.place for each in (self.lead, *self.story[:2]) if each.weight is not Weight.ASIDE)

    def line(self, said: Remark) -> Evidence:
        place, text, thin, role, value, quote, _ = said
        return Evidence(
            self.kind, self.party, place.step, place.message, text, self.tool, value, thin, role, quote
        )


class ExplainedMistake(NamedTuple):
    lead: Evidence
    lines: Sequence[Evidence]
    """Its story in the order in which it happened, `lead` included, and then its details."""


@dataclass(frozen=True, slots=True)
class Diagnosis:
    cause: Evidence | None = None
    """A trial that did not fail has no cause."""
    evidence: Sequence[Evidence] = ()
    """The cause comes first. With the next two lines, it gives the places that a reviewer should read."""
    mistakes: Sequence[ExplainedMistake] = ()
    """The same lines, arranged for reading."""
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
