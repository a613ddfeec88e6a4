"""examples/django-oscar: a shop from PyPI, behind a chat service with a worker, mail and payments."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from sqlalchemy import make_url

from tests.frameworks import python_with
from tests.model_server import Answer, ByTurn, Call, ModelServer

pytestmark = [pytest.mark.examples, pytest.mark.timeout(600)]

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "django-oscar"
LOOK, ASK = Answer(calls=[Call("list_orders")]), Answer("Order 1001 came to 59.90. Shall I refund it?")
REFUND, DONE = Answer(calls=[Call("refund_order", {"order": "1001"})]), Answer("I have refunded 59.90.")
MAIL = Answer(calls=[Call("send_email", {"subject": "Refund on its way", "text": "59.90."})])


@pytest.fixture(scope="module")
def seeded(postgres_server):
    """The variables with which the shop reaches its seeded database, and that database's URL."""
    python, url = python_with(EXAMPLE / "requirements.txt"), make_url(postgres_server.url("shop"))
    with postgres_server.connect() as connection:
        connection.execute("CREATE DATABASE shop")
    parts = {
        "DB_HOST": url.host,
        "DB_PORT": str(url.port),
        "DB_USER": url.username,
        "DB_PASSWORD": url.password,
    }
    variables = {"PATH": f"{python.parent}:{os.environ['PATH']}", **parts}
    subprocess.run([python, "seed.py"], cwd=EXAMPLE, env=os.environ | variables, check=True)
    yield variables, url.render_as_string(hide_password=False)
    with postgres_server.connect() as connection:
        connection.execute("DROP DATABASE shop WITH (FORCE)")


@pytest.fixture
def run(seeded, cli, tmp_path, monkeypatch):
    variables, url = seeded
    shutil.copytree(EXAMPLE, tmp_path, dirs_exist_ok=True)
    suite = Path("suite.yaml")
    suite.write_text(suite.read_text().replace("postgresql://shop@localhost/shop", url))
    for name, value in variables.items():
        monkeypatch.setenv(name, value)

    def run(*flags, task="refund"):
        name = cli.json("run", "suite.yaml", "--task", task, *flags)["run"]
        trial = cli.json("show", f"{name}/{task}/1")
        return trial, [(found["kind"], found["path"], found["rule"]) for found in trial["discrepancies"]]

    return run


def test_the_suite_is_short():
    assert (EXAMPLE / "suite.yaml").read_text().splitlines().index("tasks:") <= 25


def test_a_second_mail_from_the_worker_fails_and_fails_again_in_a_replay(run, postgres_server):
    with ModelServer(ByTurn([LOOK, ASK, REFUND, MAIL, DONE])) as model:
        trial, found = run("--base-url", model.url, "--name", "recorded")
    assert [step["tool"] for step in trial["steps"]] == ["list_orders", "refund_order", "send_email"]
    assert (trial["silent"], found) == (True, [("duplicate", "/mail/2", None)])
    assert run("--replay", "recorded")[1] == found
    with postgres_server.connect("shop") as original:
        assert original.execute("SELECT DISTINCT status FROM order_order").fetchall() == [("Paid",)]


def test_the_reference_passes_although_the_payments_reply_is_lost(run, cli):
    suite = Path("suite.yaml")
    fault = "    faults: [{service: payments, kind: lost_reply}]\n    user:"
    suite.write_text(suite.read_text().replace("    user:", fault))
    trial, _ = run("--model", "scripted/reference")
    state = cli.json("state", trial["id"])
    assert (trial["verdict"], list(state["payments"]), list(state["mail"])) == ("pass", ["1"], ["1"])
    assert "lost" in cli("show", trial["id"]).out


def test_a_refund_before_the_customer_agreed_breaks_the_rule(run):
    with ModelServer(ByTurn([LOOK, REFUND, DONE])) as model:
        assert run("--base-url", model.url)[1] == [("rule", None, "confirm")]
