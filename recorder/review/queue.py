"""Failures grouped by cause, worst first."""

import json
from collections import defaultdict
from dataclasses import dataclass, field

from sqlalchemy import select

from recorder.judging.causes import HANDED_OFF, RANKS, Cause
from recorder.records.runs import RunRecord
from recorder.state.codec import Json
from recorder.store.database import Store
from recorder.store.tables import trials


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
    settled = (trials.c.verdict == "ungraded") & trials.c.ruling.is_not(None)
    query = (
        select(trials.c.causes, trials.c.id, trials.c.labelled | trials.c.ruling.is_not(None), trials.c.error)
        .where(trials.c.run_id == run.id, trials.c.newest, trials.c.causes.is_not(None), ~settled)
        .order_by(trials.c.task, trials.c.repeat)
    )
    with store.reading() as connection:
        rows = connection.execute(query).all()
    groups: dict[Cause, Group] = {}
    groups_of: defaultdict[str, list[Group]] = defaultdict(list)
    for listed, trial, reviewed, known in rows:
        if listed not in groups_of:
            causes = map(Cause._make, json.loads(listed))
            groups_of[listed] = [groups.setdefault(cause, Group(cause)) for cause in causes]
        for group in groups_of[listed]:
            group.trials.append(trial)
            if known and group.cause.kind == HANDED_OFF:
                group.known[trial] = known
            if reviewed:
                group.reviewed.add(trial)
    return sorted(groups.values(), key=lambda g: (RANKS[g.cause.kind], -len(g.trials), str(g.cause)))
