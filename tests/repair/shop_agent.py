"""An agent with tools of its own on a shop's database, and a model that makes the calls it is told to."""

import json
import shlex
import sys
from pathlib import Path

from tests.agents import desk_agent
from tests.environments.test_observed_databases import execute
from tests.model_server import Answer, Call, ModelServer

TABLES = """
create table users(id integer primary key, name text);
create table orders(id integer primary key, buyer integer references users(id), status text);
create table refunds(id {key}, order_id integer references orders(id), user_id integer, refund_count integer,
                     token text, code text, made timestamp);
create table payouts(id {key}, source integer references refunds(id));
insert into users values (1, 'Ann');
insert into orders values (1, 1, 'paid'), (2, 1, 'paid')
"""
_AGENT = """
import datetime, os, random, uuid
from desk_agent import TOOLS, Chat

url = os.environ["DATABASE_URL"]
if url.startswith("sqlite"):
    import sqlite3
    db = sqlite3.connect(url.removeprefix("sqlite:///"), isolation_level=None)
else:
    import psycopg
    db = psycopg.connect(url.replace("+psycopg", ""), autocommit=True)

def refund(order_id):
    made = datetime.datetime.now(datetime.UTC).replace(tzinfo=None)
    values = f"{order_id}, 1, 1, '{uuid.uuid4()}', '{random.random()}', '{made}'"
    columns = "order_id, user_id, refund_count, token, code, made"
    insert = f"insert into refunds({columns}) values ({values}) returning id"
    ((key,),) = db.execute(insert).fetchall()
    db.execute(f"insert into payouts(source) values ({key})")
    return "refunded"

def cancel(order_id):
    return db.execute(f"update orders set status = 'cancelled' where id = {order_id}").rowcount

def get_order(order_id):
    return db.execute(f"select status from orders where id = {order_id}").fetchall()

TOOLS.update(refund=refund, cancel=cancel, get_order=get_order)
print(Chat().run())
"""
COMMAND = shlex.join([sys.executable, "agent.py"])


def set_up(url):
    """In the current folder."""
    execute(url, TABLES.format(key="integer primary key" if "sqlite" in url else "serial primary key"))
    Path("desk_agent.py").write_text(Path(desk_agent.__file__).read_text())
    Path("agent.py").write_text(_AGENT)


def model(*calls):
    """Each call is a tool's name and an order. Every turn of every conversation gets the same ones."""
    answers = [*(Answer(calls=[Call(tool, {"order_id": order})]) for tool, order in calls), Answer("Done.")]
    return ModelServer(lambda asked: answers[min(asked.turn, len(calls))])


def run(cli, suite, *calls, flags=()):
    """The trials, as `show` gives them."""
    with model(*calls) as server:
        report = json.loads(
            cli("run", suite, "--agent", COMMAND, "--base-url", server.url, *flags, "--json").out
        )
    return [cli.json("show", trial["id"]) for trial in cli.json("trials", report["run"])]


def watch(cli, suite, *calls):
    """The one conversation, as `show` gives it."""
    with model(*calls) as server:
        agent = f"TRIALSCOPE_PROMPT='Refund order 9.' {COMMAND}"
        cli("watch", suite, "--agent", agent, "--base-url", server.url)
    (trial,) = cli.json("trials")
    return cli.json("show", trial["id"])
