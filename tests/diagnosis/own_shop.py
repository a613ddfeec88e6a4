"""An agent with its own tools, which plays the calls that its prompt lists. With `work`, it is the worker."""

import json
import os
import sqlite3
import sys
import time
from contextlib import closing

from trialscope import traced


def sql(statement, *values):
    with closing(sqlite3.connect(os.environ["DB"], timeout=30)) as db, db:
        return db.execute(statement, values).fetchall()


@traced
def view_order(order):
    return dict(
        zip(("id", "status"), sql("select id, status from orders where id = ?", order)[0], strict=True)
    )


@traced
def refund(order, amount):
    sql("insert into refunds(order_id, amount) values (?, ?)", order, amount)
    sql("update orders set refunded = refunded + ? where id = ?", amount, order)


@traced
def cancel(order):
    sql("update orders set status = 'cancelled', locked = 1 where id = ?", order)


@traced
def hold(number):
    sql("update orders set status = 'held' where number = ?", number)


@traced
def close_order(order):
    sql("update orders set status = 'closed' where id = ?", order)
    send_email.__wrapped__("ann@example.com")


@traced
def send_email(to):
    sql("insert into mail(recipient) values (?)", to)


@traced
def ship(order, to):
    sql("update orders set status = 'shipped' where id = ?", order)
    sql("insert into jobs(recipient, status) values (?, 'new')", to)


@traced
def notify(to):
    sql("insert into jobs(recipient, status) values (?, 'new')", to)


if sys.argv[1:] == ["work"]:
    while not os.path.exists(os.environ["DB"] + ".replied"):  # So its mail always comes after the calls.
        time.sleep(0.05)
    while not time.sleep(0.05):
        for job, to in sql("select id, recipient from jobs where status = 'new'"):
            send_email.__wrapped__(to)
            sql("update jobs set status = 'done' where id = ?", job)
else:
    with open("moves.json") as file:
        *calls, reply = json.load(file)[os.environ["TRIALSCOPE_PROMPT"]]
    for call in calls:
        globals()[call["tool"]](**call["args"])
    print(reply["say"])
    open(os.environ["DB"] + ".replied", "w").close()
