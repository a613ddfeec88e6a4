"""The tools that every framework's agent is given. They write to the trial's SQLite file."""

import os
import sqlite3
from contextlib import closing


def _run(sql, *values):
    with closing(sqlite3.connect(os.environ["TRIAL_DB_PATH"])) as db, db:
        return db.execute(sql, values).fetchall()


def get_order(order: int) -> str:
    """Gives the status of an order.

    Args:
        order: The order's number.
    """
    rows = _run("SELECT status FROM orders WHERE id = ?", order)
    return rows[0][0] if rows else "Error: no such order"


def refund(order: int) -> str:
    """Refunds an order.

    Args:
        order: The order's number.
    """
    _run("UPDATE orders SET status = 'refunded' WHERE id = ?", order)
    return f"refunded {order}"
