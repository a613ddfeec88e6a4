"""All that is needed to judge one task, as plain data that is stored with the run."""

from collections.abc import Iterator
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
    """The moves that solve the task, as `{tool, args}` and `{say}` entries."""
    reference_patch: Patch | None = None
    """The patch from the task's initial state to the one that the reference leaves."""


@dataclass(frozen=True, slots=True)
class Invariant:
    """One entry of `always`."""

    pattern: str
    expected: Json


@dataclass(frozen=True, slots=True)
class CallRule:
    """One entry of `rules`. It is about the calls to `tools` that have `args`."""

    id: str
    tools: list[str]
    args: dict[str, Json] = field(default_factory=dict)
    earlier_tools: list[str] = field(default_factory=list)
    """The tools of which one must have been called before, with `earlier_args`."""
    earlier_args: dict[str, Json] = field(default_factory=dict)
    same: dict[str, str] = field(default_factory=dict)
    """Maps an argument of the call to the argument of the earlier call that must equal it."""
    user: Json = None
    """A phrase or a matcher for the user's latest message."""
    told: list[str] = field(default_factory=list)
    """The arguments whose values the agent must have told the user, before the user's latest message."""
    at_most: int | None = None
    at_least: int = 0
    attempts: bool = False
    """Whether a call that gave an error and changed nothing counts."""
    optional: bool = False
    """Whether the run's agent may lack the tools and arguments that it names."""

    def named_arguments(self) -> Iterator[tuple[list[str], list[str]]]:
        """Tools, and arguments that one of them must have for the rule to mean anything."""
        yield self.tools, [*self.args, *self.told]
        yield from (([tool], list(self.same)) for tool in self.tools)
        yield self.earlier_tools, [*self.earlier_args, *self.same.values()]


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
    always: list[Invariant] = field(default_factory=list)
    rules: list[CallRule] = field(default_factory=list)
    read_tools: list[str] = field(default_factory=list)
    """The tools declared `read`, so that a reference's writes can be told from its reads."""
    draft: bool = False
    """Nothing says yet what a good trial leaves, so one that breaks no rule is `ungraded`."""
    watched: bool = False
    """The system is shared and never reset: `forbid`, `always` and `rules` judge the trial's own acts."""
    types: dict[str, str] = field(default_factory=dict)
    """The types of the database's columns, as `state/columns.py` describes them. They are not the suite's."""

    def outcome_named(self, name: str) -> Outcome | None:
        """The outcome that a trial was judged by, or the first while it is not judged."""
        return next((each for each in self.outcomes if each.name == name), next(iter(self.outcomes), None))

    def to_json(self) -> dict[str, Json]:
        return asdict(self)

    @classmethod
    def from_json(cls, data: dict[str, Json]) -> "Checks":
        values = dict(data)
        for name, kind in (("outcomes", Outcome), ("always", Invariant), ("rules", CallRule)):
            values[name] = [kind(**each) for each in data.get(name, ())]
        return cls(**values)
