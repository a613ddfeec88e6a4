"""How the workers of a cluster share a run's trials, its rate limit and its spending.

A run has a fixed number of worker indexes. A worker holds the lease on one, and claims trials under it.
A new lease ends the one before it, whose holder can then write nothing more. The tables call a worker
index `seat`, and a lease a `shift`.
"""

import time
from collections.abc import Sequence
from functools import partial

from sqlalchemy import Connection, Double, case, cast, extract, func, literal, select

from recorder.errors import LeaseLost
from recorder.records.runs import RunRecord, TrialSummary, new_id
from recorder.store.database import Store
from recorder.store.runs import next_revision, read_run
from recorder.store.tables import budgets, claims, runs, shifts, trials
from recorder.store.trials import read_summaries

MOST_LOSSES = 3
"""A trial that lost its worker this often may be what kills them, so it is left for `resume`."""

_SAME_ATTEMPT = [claims.c[name] == trials.c[name] for name in ("run_id", "task", "repeat", "attempt")]


def offer(store: Store, run_id: str, planned: Sequence[tuple[str, int, int]]) -> None:
    """Put up each task, repeat and attempt to be claimed, in this order."""
    rows = [
        {"run_id": run_id, "position": at, "task": task, "repeat": repeat, "attempt": attempt, "losses": 0}
        for at, (task, repeat, attempt) in enumerate(planned)
    ]
    with store.writing() as connection:
        store.insert_new(connection, claims, rows)
        connection.execute(budgets.insert(), {"run_id": run_id, "cost": 0, "tokens": 0, "next_request": 0})


def withdraw(store: Store, run_id: str) -> None:
    """End every lease, and forget what was offered."""
    with store.writing() as connection:
        for table in (shifts, claims, budgets):
            connection.execute(table.delete().where(table.c.run_id == run_id))


def begin_lease(store: Store, run_id: str, owner: str, worker_index: int) -> Store:
    """The store as this lease's holder may use it: once the lease ends, each write raises `LeaseLost`."""
    lease = new_id()
    with store.writing() as connection:
        connection.execute(shifts.delete().where(shifts.c.run_id == run_id, shifts.c.seat == worker_index))
        next_revision(connection, run_id)
        ours = select(runs.c.id).where(runs.c.id == run_id, runs.c.owner == owner)
        if not (connection.scalar(ours) and read_run(connection, run_id).live):
            raise LeaseLost
        connection.execute(shifts.insert(), {"id": lease, "run_id": run_id, "seat": worker_index})
    return store.guarded(partial(_check_lease, lease))


def claim(store: Store, run_id: str, worker_index: int, most: int) -> list[tuple[str, int, int]]:
    """The next few trials that no worker has. Each goes to one worker only."""
    free = (
        select(claims.c.position, claims.c.task, claims.c.repeat, claims.c.attempt)
        .where(claims.c.run_id == run_id, claims.c.seat.is_(None))
        .order_by(claims.c.position)
        .limit(most)
        .with_for_update(skip_locked=True)
    )
    with store.writing() as connection:
        rows = connection.execute(free).all()
        taken = claims.c.position.in_([row.position for row in rows])
        connection.execute(claims.update().where(claims.c.run_id == run_id, taken), {"seat": worker_index})
    return [(row.task, row.repeat, row.attempt) for row in rows]


def unfinished_trials(store: Store, run: RunRecord, worker_index: int | None = None) -> list[TrialSummary]:
    """The trials that are stored as running: all of the run's, or one worker's."""
    claimed = select(claims.c.seat).where(*_SAME_ATTEMPT, claims.c.seat == worker_index).exists()
    own = [] if worker_index is None else [claimed]
    with store.reading() as connection:
        return read_summaries(connection, run, trials.c.verdict == "running", *own)


def release(store: Store, run_id: str, worker_index: int) -> None:
    """Offer again what a worker left undone. One that had begun comes back as a new attempt."""
    held = claims.update().where(claims.c.run_id == run_id, claims.c.seat == worker_index)
    begun = select(trials.c.id).where(*_SAME_ATTEMPT)
    lost = held.where(begun.where(trials.c.verdict == "interrupted").exists())
    with store.writing() as connection:
        connection.execute(held.where(~begun.exists()).values(seat=None))
        connection.execute(
            lost.where(claims.c.losses < MOST_LOSSES - 1).values(
                seat=None, attempt=claims.c.attempt + 1, losses=claims.c.losses + 1
            )
        )


def _check_lease(lease: str, connection: Connection) -> None:
    """The row stays locked until the commit, so no write can land after the lease's end."""
    row = select(shifts.c.id).where(shifts.c.id == lease).with_for_update(read=True, key_share=True)
    if connection.scalar(row) is None:
        raise LeaseLost


def add_spending(store: Store, run_id: str, cost: float, tokens: int) -> tuple[float, int]:
    """Adds one worker's spending, and returns the cost and tokens of all workers so far."""
    added = budgets.update().where(budgets.c.run_id == run_id)
    added = added.values(cost=budgets.c.cost + cost, tokens=budgets.c.tokens + tokens)
    with store.writing() as connection:
        row = connection.execute(added.returning(budgets.c.cost, budgets.c.tokens)).one()
    return row.cost, row.tokens


def book_request(store: Store, run_id: str, spacing: float) -> float:
    """Take the next turn to ask the model. Returns the seconds until it comes."""
    with store.writing() as connection:
        # The database's clock, since those of the workers may differ.
        now = literal(time.time()) if store.file else cast(extract("epoch", func.clock_timestamp()), Double)
        turn = case((budgets.c.next_request > now, budgets.c.next_request), else_=now)
        booked = budgets.update().where(budgets.c.run_id == run_id).values(next_request=turn + spacing)
        until_next: float = connection.execute(booked.returning(budgets.c.next_request - now)).scalar_one()
    return until_next - spacing
