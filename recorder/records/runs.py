"""Runs, tasks and trials as the store keeps them. Live, finished and imported ones look the same."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias

from providers.protocol import ToolSpec
from recorder.records.checks import Checks
from recorder.records.events import Called, ChangedOutside, Event, Noted, Returned, Said
from recorder.records.recordings import Recording
from recorder.records.verdicts import End, Judgement, Verdict, is_silent
from recorder.state.codec import Json, digest, dumps
from recorder.state.history import History
from recorder.state.patches import Patch, apply_patch

RunStatus: TypeAlias = Literal["running", "paused", "finished", "stopped", "interrupted"]
"""A run is `stopped` by a person or a limit, and `interrupted` by Ctrl-C or because its process died."""
StatesKept: TypeAlias = Literal["steps", "final", "none"]
Ruled: TypeAlias = Literal["pass", "fail"]
_LISTED = ("id", "task", "repeat", "verdict", "end", "silent", "disputed", "ruling", "source_verdict")
_ALSO_LISTED = ("attempt", "steered", "states", "error", "seconds", "input_tokens", "output_tokens", "cost")


def new_id() -> str:
    return secrets.token_hex(6)


def now() -> str:
    """The time now, as ISO 8601 in UTC, so that times sort as text."""
    return datetime.now(UTC).isoformat(timespec="microseconds")


@dataclass(frozen=True, slots=True)
class RunRecord:
    name: str
    model: str
    suite: str = ""
    repeats: int = 1
    tasks: int = 0
    id: str = field(default_factory=new_id)
    status: RunStatus = "finished"
    created: str = field(default_factory=now)
    settings: dict[str, Json] = field(default_factory=dict)
    source: str | None = None
    """The format that it was imported from. Nothing that such a run's settings name is ever run."""
    parent: str | None = None
    """The id of the trial that it was forked from."""
    grading: int = 1
    """The number of the current grading. Each regrade adds one."""
    revision: int = 0
    """A number that grows with every commit that changes a trial's summary."""
    breakpoints: Sequence[str] = ()

    @property
    def live(self) -> bool:
        return self.status in ("running", "paused")

    @property
    def watching(self) -> bool:
        """Whether `watch` recorded it. Each conversation is then a task with one trial."""
        return bool(self.settings.get("watch"))

    @property
    def replay_of(self) -> str | None:
        """The name of the run whose recorded replies answered this one. A replay is no new sample."""
        return str(name) if (name := self.settings.get("replay")) else None

    @property
    def shown_model(self) -> str:
        """The model as a person is shown it, which always says if its replies were replayed."""
        if self.replay_of is None:
            return self.model
        return (
            f"{self.model} (replay of {self.replay_of}{', then live' if self.settings.get('live') else ''})"
        )


@dataclass(frozen=True, slots=True)
class TaskRecord:
    id: str
    prompt: str = ""
    system: str = ""
    tools: Sequence[ToolSpec] = ()
    initial: Json = field(default=None, repr=False)  # `asyncio.run` takes the repr of what it returns
    """The initial state. It is None where a log kept none, or no trial has reached the environment yet."""
    checks: Checks | None = None
    instructions: str = ""
    """What the simulated user was told."""
    tags: Sequence[str] = ()


class TrialSummary(NamedTuple):
    """One row of a list. A tuple, since a grid holds thousands."""

    id: str
    run_id: str
    task: str
    repeat: int
    attempt: int = 1
    newest: bool = True
    verdict: Verdict = "running"
    end: End | None = None
    silent: bool = False
    source_verdict: Verdict | None = None
    ruling: Ruled | None = None
    disputed: bool = False
    labelled: bool = False
    steered: bool = False
    forbidden: bool = False
    states: StatesKept = "steps"
    steps: int = 0
    discrepancies: int = 0
    error: str | None = None
    started: str | None = None
    seconds: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    replayed: int | None = None
    """In a replay, the requests that the recording answered."""
    sent: int | None = None
    """In a replay, the requests that went to a model."""
    diverged: dict[str, Json] | None = None
    """The fields of a `Divergence`."""


@dataclass(frozen=True, slots=True)
class Step:
    called: Called
    returned: Returned | None
    """The result. It is None while the call is in flight, or if the trial stopped then."""


@dataclass(frozen=True)
class TrialRecord:
    summary: TrialSummary
    task: TaskRecord
    events: Sequence[Event]
    judgement: Judgement
    start: Patch = field(default_factory=list)
    """The patch from the task's initial state to this trial's, which may differ in ignored paths."""
    closing: Patch = field(default_factory=list)
    """Changes that belong to no call: those seen after the last, or all of a log that kept only its end."""
    recording: Recording | None = field(default=None, repr=False)
    """Set on the way into the store. A trial that is read back leaves it there, for `recording_of`."""

    @cached_property
    def steps(self) -> list[Step]:
        results = {event.step: event for event in self.events if isinstance(event, Returned)}
        return [Step(event, results.get(event.step)) for event in self.events if isinstance(event, Called)]

    @cached_property
    def history(self) -> History | None:
        """The trial's states, if any were kept. The first is None if a log kept nothing but the last."""
        if self.summary.states == "none" or (self.task.initial is None and not self.closing):
            return None
        stepwise = self.summary.states == "steps" and (bool(self.steps) or not self.closing)
        history = History(apply_patch(self.task.initial, self.start), stepwise=stepwise)
        outside: dict[int, list[Patch]] = {}
        for event in self.events:
            if isinstance(event, ChangedOutside):
                outside.setdefault(event.after_step, []).append(event.patch)
        # `closing` has always been counted to the last step, and stored verdicts rest on that.
        results = [step.returned for step in self.steps] or ([None] if self.closing else [])
        for patch in outside.get(0, ()):
            history.append_outside(patch)
        for step, returned in enumerate(results, 1):
            closing = self.closing if step == len(results) else []
            history.append(
                (returned.patch if returned else []) + closing, returned.together if returned else ()
            )
            for patch in outside.get(step, ()):
                history.append_outside(patch)
        return history


def summarised(summary: TrialSummary, events: Sequence[Event], judgement: Judgement) -> TrialSummary:
    """`summary` with all that follows from the events and the judgement. Its `end` must be set."""
    usages = [event.usage for event in events if type(event) is Said and event.usage]
    kinds = list(map(type, events))
    costs = [usage.cost for usage in usages if usage.cost is not None]
    was_unseen = summary.verdict == "error" and summary.end != "error"
    return summary._replace(
        verdict=judgement.verdict,
        error=". ".join(map(str, judgement.unseen)) or (None if was_unseen else summary.error),
        silent=is_silent(judgement.verdict, summary.end, events),
        steered=Noted in kinds
        and any(isinstance(event, Noted) and event.kind == "steered" for event in events),
        forbidden=any(found.kind == "forbidden" for found in judgement.discrepancies),
        steps=kinds.count(Called),
        discrepancies=len(judgement.discrepancies),
        input_tokens=sum(usage.input_tokens for usage in usages) if usages else summary.input_tokens,
        output_tokens=sum(usage.output_tokens for usage in usages) if usages else summary.output_tokens,
        cost=sum(costs) if costs else summary.cost,
    )


def summary_json(summary: TrialSummary) -> dict[str, Json]:
    return {name: getattr(summary, name) for name in (*_LISTED, *_ALSO_LISTED, "diverged")}


def fingerprint(judgement: Judgement) -> str:
    """A digest of a judgement's discrepancies. When it changes, a settled dispute is reopened."""
    return digest(dumps(sorted(found.id for found in judgement.discrepancies)))[:12]
