"""What the database adds up for a report or the queue, so that neither reads a run's trials one by one."""

import json
from collections import Counter
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from sqlalchemy import func, select

from recorder.judging.causes import Cause
from recorder.records.runs import RunRecord
from recorder.store.database import Store
from recorder.store.tables import trials


class TrialClass(NamedTuple):
    """Trials that count alike."""

    task: str
    verdict: str
    ruling: str | None
    silent: bool
    first: bool
    newest: bool
    steered: bool
    forbidden: bool
    disputed: bool
    labelled: bool


@dataclass(frozen=True, slots=True)
class Spending:
    """Over all attempts. None where no trial says."""

    input_tokens: int | None
    output_tokens: int | None
    cost: float | None


class QueuedTrial(NamedTuple):
    id: str
    causes: list[Cause]
    reviewed: bool
    error: str | None


def totals_of(store: Store, run: RunRecord) -> tuple[Counter[TrialClass], Spending]:
    first = (trials.c.attempt == 1).label("first")
    columns = [first if name == "first" else trials.c[name] for name in TrialClass._fields]
    used = trials.c.input_tokens, trials.c.output_tokens, trials.c.cost
    own = trials.c.run_id == run.id
    classes: Counter[TrialClass] = Counter()
    with store.reading() as connection:
        for row in connection.execute(select(*columns, func.count()).where(own).group_by(*columns)):
            alike = TrialClass._make(row[:-1])
            dead = alike.verdict == "running" and not run.live
            classes[alike._replace(verdict="interrupted") if dead else alike] += row[-1]
        sums = connection.execute(select(*map(func.sum, used)).where(own)).one()
    return classes, Spending(sums[0] and int(sums[0]), sums[1] and int(sums[1]), sums[2])


def queued_trials(store: Store, run: RunRecord) -> list[QueuedTrial]:
    """The newest attempts that have a cause. A hand-off is left out once it is ruled on."""
    settled = (trials.c.verdict == "ungraded") & trials.c.ruling.is_not(None)
    query = (
        select(trials.c.id, trials.c.causes, trials.c.labelled | trials.c.ruling.is_not(None), trials.c.error)
        .where(trials.c.run_id == run.id, trials.c.newest, trials.c.causes.is_not(None), ~settled)
        .order_by(trials.c.task, trials.c.repeat)
    )
    parsed = cache(lambda listed: [Cause(*cause) for cause in json.loads(listed)])
    with store.reading() as connection:
        rows = connection.execute(query).all()
    return [QueuedTrial(trial, parsed(listed), reviewed, error) for trial, listed, reviewed, error in rows]
