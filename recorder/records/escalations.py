"""The history of an escalation, which is only appended to, and where that leaves the escalation."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Literal, TypeAlias, assert_never, get_args

from recorder.records.labels import SEVERITIES, Severity, in_force
from recorder.records.runs import new_id, now

Status: TypeAlias = Literal["open", "fixed", "dismissed", "regressed"]
EventName: TypeAlias = Literal[
    "opened", "joined", "taken_out", "assigned", "edited", "noted",
    "fixed", "dismissed", "reopened", "regressed", "cleared", "undone",
]  # fmt: skip

STATUSES: tuple[Status, ...] = get_args(Status)
RECORDER = "trialscope"
"""The author of an event that no person caused."""


@dataclass(frozen=True, slots=True)
class EscalationEvent:
    event: EventName
    by: str
    title: str | None = None
    owner: str | None = None
    severity: Severity | None = None
    note: str | None = None
    trials: Sequence[str] = ()
    """The trials that a person escalated or took out."""
    run: str | None = None
    run_name: str | None = None
    """The run that it came back in. The name is kept, since the run may be deleted."""
    at: str = field(default_factory=now)
    id: str = field(default_factory=new_id)
    undoes: str | None = None
    """The id of the event that an `undone` event takes back."""
    tasks: Sequence[str] = ()
    """The tasks of the escalated trials, which tell whether a later run could have shown the problem."""

    @property
    def in_words(self) -> str:
        """What happened, without who, when or the note."""
        trials = f"trial {self.trials[0]}" if len(self.trials) == 1 else f"{len(self.trials):,} trials"
        match self.event:
            case "opened" | "joined":
                return f"{self.event} with {trials}" + (f", for {self.owner}" if self.owner else "")
            case "taken_out":
                return f"took out {trials}"
            case "assigned":
                return f"assigned to {self.owner}" if self.owner else "left without an owner"
            case "edited":
                changes = (("title", self.title), ("severity", self.severity))
                return ", ".join(f"{name} set to {value}" for name, value in changes if value)
            case "regressed":
                return f"regressed in {self.run_name}" if self.run_name else "regressed"
            case "cleared":
                return f"fixed again: no failure in {self.run_name} belongs to it any more"
            case "undone":
                return "took back"
            case "noted" | "fixed" | "dismissed" | "reopened":
                return self.event
            case _:
                assert_never(self.event)

    def to_json(self) -> dict[str, object]:
        return {**asdict(self), "trials": list(self.trials), "tasks": list(self.tasks)}


@dataclass(slots=True)
class EscalationState:
    exists: bool = False
    """False before it is opened, and again once all that people did to it has been undone."""
    status: Status = "open"
    title: str | None = None
    owner: str | None = None
    severity: Severity | None = None
    escalated: set[str] = field(default_factory=set)
    tasks: set[str] = field(default_factory=set)
    taken_out: set[str] = field(default_factory=set)
    fixed_at: str | None = None
    """When it was fixed. None unless it is fixed, or has regressed since."""
    status_event: EscalationEvent | None = None
    """The event that set the status."""

    def apply(self, event: EscalationEvent) -> None:
        self.exists |= event.run is None  # Only the events that follow from a run name one.
        match event.event:
            case "opened" | "joined":  # two stores may each have opened it, and the first one's words stay
                self.title, self.owner = self.title or event.title, self.owner or event.owner
                self.severity = max(self.severity, event.severity, key=(None, *SEVERITIES).index)
                self.escalated.update(event.trials)
                self.tasks.update(event.tasks)
                self.taken_out.difference_update(event.trials)
            case "taken_out":
                self.taken_out.update(event.trials)
            case "assigned":
                self.owner = event.owner
            case "edited":
                self.title, self.severity = event.title or self.title, event.severity or self.severity
            case "fixed":
                self.status, self.status_event, self.fixed_at = "fixed", event, event.at
            case "dismissed":
                self.status, self.status_event, self.fixed_at = "dismissed", event, None
            case "reopened":
                self.status, self.status_event, self.fixed_at = "open", event, None
            case "regressed":  # in a merged history, someone may have dismissed or reopened it first
                if self.status == "fixed" or event.run is None:
                    self.status, self.status_event = "regressed", event
            case "cleared":
                if self.status == "regressed" and self.fixed_at:
                    self.status, self.status_event = "fixed", event
            case "noted" | "undone":
                pass
            case _:
                assert_never(event.event)


def state_after(history: Iterable[EscalationEvent]) -> EscalationState:
    """The state that an escalation's events leave it in."""
    state = EscalationState()
    for event in in_force(history):
        state.apply(event)
    return state
