"""All that is needed to judge one task, as plain data that is stored with the run."""

from dataclasses import asdict, dataclass, field

from recorder.state.codec import Json
from recorder.state.patches import Patch


@dataclass(frozen=True, slots=True)
class Outcome:
    """One acceptable ending. A task without `any_of` has just one, with no name."""

    name: str = ""
    expect: dict[str, Json] | None = None
    allow: list[str] = field(default_factory=list)
    says: list[Json] = field(default_factory=list)
    reference: list[dict[str, Json]] | None = None
    """`{tool, args}` and `{say}` entries."""
    reference_patch: Patch | None = None
    """From the task's initial state to the one that the reference leaves."""


@dataclass(frozen=True, slots=True)
class Checks:
    outcomes: list[Outcome] = field(default_factory=list)
    keys: dict[str, str | list[str]] = field(default_factory=dict)
    ignore: list[str] = field(default_factory=list)
    forbid: list[str] = field(default_factory=list)
    unordered: list[str] = field(default_factory=list)
    generated: list[str] = field(default_factory=list)
    functions: list[str] = field(default_factory=list)
    """The names of custom checks, for display. Only a suite can make them run."""
    rubric: list[str] = field(default_factory=list)
    premise: str | None = None
    """A digest of the task's `state`, `setup` and scripted turns, which a regrade may not change."""

    def to_json(self) -> dict[str, Json]:
        return asdict(self)

    @classmethod
    def from_json(cls, data: dict[str, Json]) -> "Checks":
        return cls(**{**data, "outcomes": [Outcome(**outcome) for outcome in data["outcomes"]]})
