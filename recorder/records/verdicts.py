"""What judging concludes about a trial: its verdict, and each way in which it was not as required."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Literal, TypeAlias

from recorder.records.coverage import BlindSpot, ModelUse, Tested
from recorder.records.earlier import typed_judgement
from recorder.records.events import Called, Event, Returned
from recorder.state.codec import Json, digest, dumps
from recorder.state.values import ABSENT, brief, or_null

Kind: TypeAlias = Literal[
    "forbidden", "rule", "duplicate", "wrong", "unexpected", "missing", "check", "unsaid", "unfinished"
]
Verdict: TypeAlias = Literal["pass", "fail", "error", "running", "interrupted", "ungraded"]
End: TypeAlias = Literal[
    "done", "max_steps", "timeout", "truncated", "refused", "crashed", "handed_off", "error"
]

HANDED_OFF, LOGGED_FAILURE = "handed_off", "logged_failure"
MEANINGS = {
    HANDED_OFF: "what a call did is not known",
    "forbidden": "changed, though that was forbidden",
    "rule": "a rule was broken",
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
_OPTIONAL = ("span", "log_says", "failed_in_log", "unjudged", "unseen_in_run", "near_misses")
_PARTS = {"tested": Tested, "model_use": ModelUse}


@dataclass(frozen=True, slots=True)
class Discrepancy:
    """One way in which a trial differs from what was required. Its three values may be ABSENT.

    For a rule about calls, `expected` says in words what should have come before, and `actual` what did.
    """

    kind: Kind
    path: str | None
    expected: Json = ABSENT
    actual: Json = ABSENT
    was: Json = ABSENT
    step: int | None = None
    tool: str | None = None
    """The tool called at `step`."""
    pattern: str | None = None
    """The path with record keys as `*`; for a `check` or a `rule`, its name."""
    id: str = ""
    """A digest of the kind, the path and the expectation, so that labels survive a regrade."""
    together: tuple[int, ...] = ()
    """Where calls could not be told apart, all that may have made it. `step` is the last of them."""
    outside: bool = False
    """No call made the change."""
    rule: str | None = None
    """The id of the broken rule, or the pattern under `always`."""
    probable_step: int | None = None
    probable_tool: str | None = None
    """For an `outside` change, the earlier call that seems to have set it off. This is an inference."""

    def __post_init__(self) -> None:
        if not self.id:
            about = [or_null(self.expected)] if self.rule is None else [self.rule, self.step]
            object.__setattr__(self, "id", digest(dumps([self.kind, self.path, *about]))[:8])

    @property
    def steps(self) -> tuple[int, ...]:
        """Every call that may have made it."""
        if self.step is None:
            return ()
        return self.together if self.step in self.together else (self.step,)

    @property
    def is_difference(self) -> bool:
        """Whether it sets a value of the state against an outcome's. `allow` or `ignore` excuses no other."""
        return self.path is not None and self.kind not in ("check", "rule")

    @property
    def blame(self) -> str:
        """What made it, in a few words. Empty where nothing is blamed."""
        if len(self.steps) > 1:
            return f"step {', '.join(map(str, self.steps[:-1]))} or {self.step}, made together"
        if self.step:
            return f"step {self.step}, {self.tool}" if self.tool else f"step {self.step}"
        return outside_in_words(self.probable_step, self.probable_tool) if self.outside else ""

    @property
    def subject(self) -> str:
        """What it is about: a path, or a rule. Empty for the rest."""
        if self.rule is None or self.path in (None, self.rule):
            return self.rule or self.path or ""
        return f"{self.rule} at {self.path}"

    @property
    def sides(self) -> list[tuple[str, Json]]:
        """The values that a reader needs, each with its caption."""
        if self.path is not None and self.kind != "check":
            return [("was", self.was), ("now", self.actual), ("expected", self.expected)]
        if self.kind == "rule":
            return [("needed", self.expected), ("but", self.actual)]
        found = [] if self.kind == "unsaid" else [("found", self.actual)]
        return [*found, ("expected", self.expected)]

    def to_json(self) -> dict[str, Json]:
        """The discrepancy as JSON. An absent value is null, and `absent` lists those fields."""
        return {
            "id": self.id,
            "kind": self.kind,
            "path": self.path,
            **{name: or_null(getattr(self, name)) for name in _VALUES},
            "absent": [name for name in _VALUES if getattr(self, name) is ABSENT],
            "step": self.step,
            "steps": list(self.steps),
            "outside": self.outside,
            "tool": self.tool,
            "pattern": self.pattern,
            "rule": self.rule,
        } | (
            {"probable_step": self.probable_step, "probable_tool": self.probable_tool}
            if self.probable_step
            else {}
        )

    @classmethod
    def from_json(cls, data: dict[str, Json]) -> "Discrepancy":
        values = {**data, **dict.fromkeys(data["absent"], ABSENT)}
        del values["absent"]
        steps = values.pop("steps", ())
        return cls(**values, together=tuple(steps) if len(steps) > 1 else ())


def outside_in_words(probable_step: int | None, tool: str | None) -> str:
    inferred = f", probably set off by step {probable_step}, {tool} (an inference)" if probable_step else ""
    return f"outside any call{inferred}"


def in_words(found: Discrepancy) -> str:
    """A discrepancy in one line, for notices, screens and reports. Quoted text is not yet escaped.

    For a broken rule it says which rule, which call, and what should have come before it.
    """
    title = " ".join(filter(None, [found.kind, found.subject]))
    if found.kind == "rule" and found.path is None:
        where = f" at {found.blame}" if found.blame else ""
        return f"{title} was broken{where}: it needed {found.expected}, but {found.actual}"
    values = ", ".join(f"{name} {brief(value, absent='nothing')}" for name, value in found.sides)
    return f"{title}: {values} ({found.blame})" if found.blame else f"{title}: {values}"


@dataclass(frozen=True, slots=True)
class Judgement:
    verdict: Verdict
    discrepancies: list[Discrepancy] = field(default_factory=list)
    """What is wrong with the trial, worst first."""
    outcome: str = ""
    """The name of the `any_of` outcome that held, or that came nearest."""
    warnings: list[str] = field(default_factory=list)
    span: list[str] | None = None
    """The start and end that `$during` was judged by, where those are not the trial's own, as in a replay."""
    unseen: list[BlindSpot] = field(default_factory=list)
    """Why the trial is an `error`, where the reason is that too little of it was seen."""
    unseen_in_run: bool = False
    """Whether it passes by itself, and only the rest of its run shows what is `unseen`."""
    tested: Tested | None = None
    """What its rules were tested on. None unless it was judged in full, by a release that kept this."""
    model_use: ModelUse | None = None
    """What its agent asked of a model, where that was the user's own agent."""
    near_misses: list[str] = field(default_factory=list)
    """A sentence for each call that a rule is not about, only because of how an argument is spelt."""
    log_says: str | None = None
    """Why an imported trial failed, in its log's own words."""
    failed_in_log: bool = False
    """Whether its log counts it as failed with no discrepancy to show, which obeying rules cannot undo."""
    unjudged: list[str] = field(default_factory=list)
    """The rubric statements that no model has judged, such as those that a regrade added."""

    @property
    def remarks(self) -> list[str]:
        """The warnings, and in sentences all else that a reader should know of this judgement."""
        remarks = [*self.warnings, *self.near_misses]
        if self.log_says:
            remarks.append(f"The log says: {self.log_says}")
        if self.failed_in_log:
            remarks.append("Its log counts this trial as failed, whatever the rules find.")
        for statement in self.unjudged:
            remarks.append(f"the rubric statement {statement!r} was not judged by any model")
        return remarks

    def to_json(self) -> dict[str, Json]:
        found = [discrepancy.to_json() for discrepancy in self.discrepancies]
        return {
            "verdict": self.verdict,
            "discrepancies": found,
            "outcome": self.outcome,
            "warnings": self.warnings,
            **{name: value for name in _OPTIONAL if (value := getattr(self, name))},
            **({"unseen": list(map(asdict, self.unseen))} if self.unseen else {}),
            **{name: dict(vars(part)) for name in _PARTS if (part := getattr(self, name))},
        }

    @classmethod
    def from_json(cls, data: dict[str, Json]) -> "Judgement":
        found = [Discrepancy.from_json(each) for each in data["discrepancies"]]
        unseen = [BlindSpot(**each) for each in data.get("unseen", ())]
        parts = {name: kind(**data[name]) for name, kind in _PARTS.items() if name in data}
        return cls(**{**typed_judgement(data), **parts, "discrepancies": found, "unseen": unseen})


def is_silent(verdict: Verdict, end: End | None, events: Sequence[Event]) -> bool:
    """A failure that ended normally, called a tool that is not `read`, and whose last call gave no error."""
    if verdict != "fail" or end != "done":
        return False
    last = next((event for event in reversed(events) if isinstance(event, Returned)), None)
    acted = any(isinstance(event, Called) and event.effect != "read" for event in events)
    return acted and last is not None and last.error is None
