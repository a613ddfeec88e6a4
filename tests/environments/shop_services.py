"""A shop's agent and its worker, which tests run as programs. The worker mails what the agent queues."""

import os
import smtplib
import sqlite3
import sys
import time
from contextlib import closing, suppress
from urllib.request import Request, urlopen

from desk_agent import TOOLS, Chat


def sql(statement, *values):
    with closing(sqlite3.connect(os.environ["DB_PATH"], timeout=30)) as db, db:
        return db.execute(statement, values).fetchall()


def refund(charge, key=None):
    """It tries again if the first attempt fails."""
    headers = {"Idempotency-Key": key} if key else {}
    request = Request(f"{os.environ['PAYMENTS_URL']}/v1/refunds", f"charge={charge}".encode(), headers)
    for _ in range(2):
        with suppress(OSError):
            return urlopen(request).read().decode()
    return "failed"


def notify(subject, copies=1, seconds=0.2):
    job = (os.environ["CUSTOMER"], subject, copies, seconds)
    sql("insert into jobs(address, subject, copies, seconds, status) values (?, ?, ?, ?, 'waiting')", *job)
    return "queued"


def look(seconds=0):
    time.sleep(seconds)
    return sql("select status from jobs")


def work():
    while True:
        for key, address, subject, copies, seconds, _ in sql("select * from jobs where status = 'waiting'"):
            if subject == "summary":
                subject = Chat(prompt="Write a subject.", system="You write mails.").run()
            for _ in range(copies):
                time.sleep(seconds)
                with smtplib.SMTP("127.0.0.1", int(os.environ["TRIAL_MAIL_PORT"])) as server:
                    server.sendmail("shop@example.com", address, f"Subject: {subject}\r\n\r\nHello.")
            if subject == "poison":
                sys.exit("no such template")
            sql("update jobs set status = 'done' where id = ?", key)
        time.sleep(0.02)


if __name__ == "__main__":
    TOOLS.update(refund=refund, notify=notify, look=look)
    work() if "work" in sys.argv else print(Chat().run())
