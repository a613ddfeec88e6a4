"""The rate limit and the spending of a run, as all its workers share them."""

import time

from sqlalchemy import Double, case, cast, extract, func, literal

from recorder.store.database import Store
from recorder.store.tables import budgets


def add_spending(store: Store, run_id: str, cost: float, tokens: int) -> tuple[float, int]:
    """Returns the cost and tokens of all workers so far."""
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
