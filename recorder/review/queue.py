"""Failures grouped by cause, worst first."""

from dataclasses import dataclass, field

from recorder.judging.causes import Cause
from recorder.records.runs import RunRecord
from recorder.records.verdicts import HANDED_OFF, RANKS
from recorder.state.codec import Json
from recorder.store.database import Store
from recorder.store.totals import queued_trials


@dataclass(frozen=True, slots=True)
class Group:
    cause: Cause
    trials: list[str] = field(default_factory=list)
    """A trial with several causes is in several groups."""
    reviewed: set[str] = field(default_factory=set)
    """Those that have a label or a ruling."""
    known: dict[str, str] = field(default_factory=dict)
    """For each hand-off, its call and what is known of the outcome."""

    def to_json(self) -> dict[str, Json]:
        known = {"known": self.known} if self.known else {}
        return {**self.cause._asdict(), "trials": self.trials, "reviewed": len(self.reviewed), **known}


def queue_of(store: Store, run: RunRecord) -> list[Group]:
    """Hand-offs come first, and leave the queue once they are ruled on."""
    groups: dict[Cause, Group] = {}
    for trial in queued_trials(store, run):
        for cause in trial.causes:
            group = groups.get(cause) or groups.setdefault(cause, Group(cause))
            group.trials.append(trial.id)
            if trial.error and cause.kind == HANDED_OFF:
                group.known[trial.id] = trial.error
            if trial.reviewed:
                group.reviewed.add(trial.id)
    return sorted(groups.values(), key=lambda g: (RANKS[g.cause.kind], -len(g.trials), str(g.cause)))
