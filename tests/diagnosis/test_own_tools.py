"""An agent with its own tools, on a real database, judged by `expect` alone."""

import json
import shlex
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.diagnosis.library import call, say
from tests.environments.test_services import ONE_REFUND, Deployment
from tests.model_server import Answer, ByTurn, Call

AGENT = f"{shlex.quote(sys.executable)} own_shop.py"
SCHEMA = """
create table orders(id integer primary key, status, refunded, locked, number);
create table refunds(id integer primary key, order_id, amount);
create table mail(id integer primary key, recipient);
create table jobs(id integer primary key, recipient, status);
insert into orders values (7, 'paid', 0, 0, 'A-1007'), (8, 'paid', 0, 0, 'A-1008');
"""
REFUND, DONE = call("refund", order=7, amount=25), say("Goodbye.")
REFUNDED = {"/orders/7/refunded": 25, "/refunds": {"$added": [{"order_id": 7, "amount": 25}]}}
ONE_MAIL = {"/mail": {"$added": [{"recipient": "ann@example.com"}]}}
CLOSED = {"/orders/7/status": "closed", **ONE_MAIL}
SHIPPED = {"/orders/7/status": "shipped", **ONE_MAIL}
CLOSE, MAIL = call("close_order", order=7), call("send_email", to="ann@example.com")
SHIP = call("ship", order=7, to="ann@example.com")


def explained(cli, cases, services=None, **suite):
    """Each case is a task's `expect` and the agent's moves. Returns each task's diagnosis."""
    shutil.copy(Path(__file__).with_name("own_shop.py"), ".")
    with closing(sqlite3.connect("shop.db")) as db:
        db.executescript(SCHEMA)
    environment = {
        "kind": "observed",
        "database": "sqlite:///shop.db",
        "agent_env": {"DB": "${TRIAL_DB_PATH}"},
    }
    environment |= {"services": services} if services else {}
    tasks = [{"id": name, "prompt": name, "expect": expect} for name, (expect, _) in cases.items()]
    suite = {"environment": environment, "ignore": ["/jobs"], "tasks": tasks, **suite}
    Path("suite.yaml").write_text(json.dumps(suite))
    Path("moves.json").write_text(json.dumps({name: moves for name, (_, moves) in cases.items()}))
    cli("run", "suite.yaml", "--agent", AGENT, "--repeats", 1, "--name", "shop")
    return {each["task"]: each for each in cli.json("why", "--run", "shop")}


def cause(why):
    return tuple(why["cause"][name] for name in ("kind", "party", "step", "thin"))


def test_calls_are_told_apart_by_the_changes_that_they_made(cli):
    whys = explained(
        cli,
        {
            "twice": (REFUNDED, [REFUND, REFUND, DONE]),
            "claimed": (REFUNDED, [call("view_order", order=7), say("I refunded it.")]),
            "amount": (REFUNDED, [call("refund", order=7, amount=52), DONE]),
            "record": (REFUNDED, [call("view_order", order=7), call("refund", order=8, amount=25), DONE]),
            "number": ({"/orders/7/status": "held"}, [call("hold", number="A-1008"), DONE]),
            "mail-after": (CLOSED, [CLOSE, MAIL, DONE]),
            "mail-before": (CLOSED, [MAIL, CLOSE, DONE]),
            "omitted": ({"/orders/7/status": "cancelled"}, [call("cancel", order=7), DONE]),
            "no-worker": (SHIPPED, [SHIP, say("It has been shipped, and the mail has been sent.")]),
            "forgotten": ({**SHIPPED, **REFUNDED}, [SHIP, DONE]),
        },
    )
    assert {task: cause(why) for task, why in whys.items()} == {
        "twice": ("repeated", "agent", 2, False),
        "claimed": ("false_claim", "agent", None, True),
        "amount": ("invented", "agent", 1, False),
        "record": ("invented", "agent", 2, False),
        "number": ("invented", "agent", 1, False),
        "mail-after": ("unrequired", "agent", 2, False),
        "mail-before": ("unrequired", "agent", 1, False),
        "omitted": ("extra_effect", "task", 1, False),
        "no-worker": ("late", "environment", 1, True),
        "forgotten": ("gave_up", "agent", None, True),
    }
    assert {line["kind"] for line in whys["twice"]["evidence"]} == {"repeated"}
    assert whys["amount"]["cause"]["text"] == "refund passed amount 52, where 25 was wanted"
    assert whys["record"]["cause"]["text"] == "refund passed order 8, where 7 was wanted"
    assert "required change to /orders/7/status, but /orders/7/locked" in whys["omitted"]["cause"]["text"]
    assert {line["kind"] for line in whys["no-worker"]["evidence"]} == {"late"}


def test_a_workers_change_is_put_down_to_a_call_only_as_an_inference(cli):
    whys = explained(
        cli,
        {
            "twice": (SHIPPED, [SHIP, SHIP, DONE]),
            "address": (SHIPPED, [call("ship", order=7, to="bob@example.com"), DONE]),
            "surplus": (SHIPPED, [SHIP, call("notify", to="ann@example.com"), DONE]),
            "unexpected": ({"/orders/7/status": "shipped"}, [SHIP, DONE]),
        },
        services={"worker": {"command": f"{AGENT} work"}},
        settle={"until": {"/jobs/*/status": "done"}, "timeout": 60},
    )
    assert {task: cause(why) for task, why in whys.items()} == {
        "twice": ("repeated", "agent", 2, True),
        "address": ("invented", "agent", 1, True),
        "surplus": ("unrequired", "agent", 2, True),
        "unexpected": ("outside", "environment", 1, False),
    }
    assert [line["thin"] for line in whys["unexpected"]["evidence"] if "probably" in line["text"]] == [True]


@pytest.mark.parametrize(
    ("charges", "expected"),
    [(["ch_7", "ch_7"], ("repeated", 3)), (["ch_8", "ch_7"], ("unrequired", 2)), (["ch_8"], ("invented", 2))],
)
def test_calls_of_one_reply_are_told_apart_by_their_arguments(cli, charges, expected):
    """The relay sees one change for all of them, and the payment service holds it."""
    shop = Deployment(cli)
    shop.write(expect=ONE_REFUND)
    calls = [Call("look", {}), *(Call("refund", {"charge": charge}) for charge in charges)]
    trial = shop.run(script=ByTurn([Answer(calls=calls), Answer("Done.")]))
    assert cause(trial["why"])[::2] == expected


def test_one_call_that_tried_again_after_a_lost_reply_made_its_side_effect_twice(cli):
    shop = Deployment(cli)
    shop.write(expect=ONE_REFUND, faults=[{"service": "payments", "call": 1, "kind": "lost_reply"}])
    why = shop.run(Call("refund", {"charge": "ch_7"}), flags=("--repeats", 2))["why"]
    assert cause(why) == ("repeated", "agent", 1, False) and "/payments/2" in why["cause"]["text"]
    assert "lost_reply" in " ".join(line["text"] for line in why["evidence"] if not line["thin"])
    assert "agree" not in json.dumps(cli.json("report")["suspect_tasks"])
