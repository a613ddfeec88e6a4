"""What the database adds up for a report or the queue, so that neither reads a run's trials one by one."""

import json
from collections import Counter
from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import NamedTuple

from sqlalchemy import func, select

from recorder.diagnosis.suspects import ScoredTrial
from recorder.judging.symptoms import Signature
from recorder.records.runs import RunRecord
from recorder.store.database import Store
from recorder.store.tables import runs, trials
from recorder.text import natural_key

_SCORED = trials.c.newest & ~trials.c.steered & trials.c.verdict.in_(("pass", "fail"))
_PASSED = func.coalesce(trials.c.ruling, trials.c.verdict) == "pass"
_MOST_BOUND_TASKS = 5000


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


class Spending(NamedTuple):
    """What all attempts used. A figure is None where no trial gives it."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None

    @classmethod
    def total(cls, parts: Collection["Spending"]) -> "Spending":
        known = ([value for value in values if value is not None] for values in zip(*parts, strict=True))
        return cls(*(sum(values) if values else None for values in known))


class FailedTrial(NamedTuple):
    """A newest attempt that has a cause: a failure, or a trial that waits for a person."""

    id: str
    task: str
    causes: Sequence[Signature]
    verdict: str
    ruling: str | None
    labelled: bool
    error: str | None


class RuleTrials(NamedTuple):
    """The newest attempts at one task that one rule judged."""

    task: str
    key: str
    """The suite's key for it: `rules` or `always`."""
    name: str
    applied: int
    """In how many of them it had something to be tested on."""


def rule_use(store: Store, run: RunRecord) -> list[RuleTrials]:
    judged = trials.c.run_id == run.id, trials.c.newest, trials.c.rules.is_not(None)
    query = (
        select(trials.c.task, trials.c.rules, func.count())
        .where(*judged)
        .group_by(trials.c.task, trials.c.rules)
    )
    with store.reading() as connection:
        rows = connection.execute(query).all()
    return [
        RuleTrials(task, key, name, count * applied)
        for task, listed, count in rows
        for key, name, applied in json.loads(listed)
    ]


def classes_of(store: Store, run: RunRecord) -> Counter[TrialClass]:
    first = (trials.c.attempt == 1).label("first")
    columns = [first if name == "first" else trials.c[name] for name in TrialClass._fields]
    query = select(*columns, func.count()).where(trials.c.run_id == run.id).group_by(*columns)
    classes: Counter[TrialClass] = Counter()
    with store.reading() as connection:
        for row in connection.execute(query):
            alike = TrialClass._make(row[:-1])
            dead = alike.verdict == "running" and not run.live
            classes[alike._replace(verdict="interrupted") if dead else alike] += row[-1]
    return classes


def spending_by_task(store: Store, run: RunRecord) -> dict[str, Spending]:
    sums = map(func.sum, (trials.c.input_tokens, trials.c.output_tokens, trials.c.cost))
    query = select(trials.c.task, *sums).where(trials.c.run_id == run.id).group_by(trials.c.task)
    with store.reading() as connection:
        rows = connection.execute(query).all()
    return {
        task: Spending(read and int(read), wrote and int(wrote), cost) for task, read, wrote, cost in rows
    }


def failed_trials(store: Store, run: RunRecord, kind: str | None = None) -> list[FailedTrial]:
    """The run's failed trials, or those that have a discrepancy of this kind."""
    listed = (
        trials.c.causes.contains(f'["{kind}",', autoescape=True) if kind else trials.c.causes.is_not(None)
    )
    query = (
        select(*(trials.c[name] for name in FailedTrial._fields))
        .where(trials.c.run_id == run.id, trials.c.newest, listed)
        .order_by(trials.c.repeat)
    )
    with store.reading() as connection:
        rows = sorted(connection.execute(query), key=lambda row: natural_key(row.task))
    return [FailedTrial(trial, task, parse_symptoms(causes), *rest) for trial, task, causes, *rest in rows]


def scored_trials(store: Store, run: RunRecord) -> list[ScoredTrial]:
    """A ruling stands in for the machine's verdict."""
    columns = trials.c.task, trials.c.ruling, trials.c.verdict, trials.c.write_rejected, trials.c.end_state
    query = select(*columns, func.count()).where(trials.c.run_id == run.id, _SCORED).group_by(*columns)
    found = []
    with store.reading() as connection:
        for task, ruling, verdict, rejected, state, count in connection.execute(query):
            found += [ScoredTrial(task, (ruling or verdict) == "pass", rejected, state)] * count
    return found


def durations(store: Store, run: RunRecord) -> Sequence[tuple[str, float]]:
    """The task and seconds of each scored trial that has them."""
    timed = trials.c.run_id == run.id, _SCORED, trials.c.seconds.is_not(None)
    with store.reading() as connection:
        return connection.execute(select(trials.c.task, trials.c.seconds).where(*timed)).all()


def ever_passed(store: Store, run: RunRecord, tasks: Collection[str]) -> set[str]:
    """Those of the tasks that pass in any run of this run's suite."""
    others = select(runs.c.id).where(runs.c.suite == run.suite if run.suite else runs.c.id == run.id)
    query = select(trials.c.task).where(trials.c.run_id.in_(others), _PASSED, ~trials.c.steered)
    if len(tasks) <= _MOST_BOUND_TASKS:
        query = query.where(trials.c.task.in_(tasks))
    with store.reading() as connection:
        return set(connection.scalars(query.distinct())).intersection(tasks)


def scored_counts(store: Store, run: RunRecord) -> dict[str, int]:
    """For each task of a run, the number of trials in which a failure could have shown."""
    judged = trials.c.verdict.in_(("pass", "fail")) | trials.c.causes.is_not(None)
    query = select(trials.c.task, func.count()).where(trials.c.run_id == run.id, trials.c.newest, judged)
    with store.reading() as connection:
        return dict(connection.execute(query.group_by(trials.c.task)).all())


def runs_of_trials(store: Store, trial_ids: Collection[str]) -> dict[str, str]:
    """Each trial's run id. One that is gone or was ruled a pass is left out."""
    wanted = trials.c.id.in_(trial_ids), trials.c.ruling.is_distinct_from("pass")
    with store.reading() as connection:
        return dict(connection.execute(select(trials.c.id, trials.c.run_id).where(*wanted)).all())


@lru_cache(maxsize=1024)
def parse_symptoms(listed: str) -> tuple[Signature, ...]:
    return tuple(Signature(*cause) for cause in json.loads(listed))
