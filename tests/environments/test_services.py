"""Whole trials on a small deployment: an agent, its worker, mail and a payment API."""

import json
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from recorder.suite.model import Settle
from tests.agents.desk import LenientServer, blame, steps
from tests.agents.test_cleanup import eventually
from tests.environments.test_observed_databases import execute
from tests.model_server import Answer, ByTurn, Call
from tests.processes import spawned
from tests.trial.shop import kinds, notes

AGENT = f"{shlex.quote(sys.executable)} -S shop_services.py"
UNTIL = {"until": {"/jobs/*/status": "done"}, "timeout": 60}
ONE_MAIL = {"/mail": {"$added": [{"to": ["ann@example.com"], "subject": "Sorry"}]}}
ONE_REFUND = {"/payments": {"$added": [{"path": "/v1/refunds", "body": {"charge": "ch_7"}}]}}
NOTIFY = Call("notify", {"subject": "Sorry"})
WAIT_FOR_THE_JOBS = """
while sql("select * from jobs where status = 'waiting'"):
    time.sleep(0.02)
"""


class Deployment:
    def __init__(self, cli):
        self.cli = cli
        shutil.copy(Path(__file__).with_name("shop_services.py"), ".")
        shutil.copy(Path(__file__).parents[1] / "agents" / "desk_agent.py", ".")
        execute(
            "sqlite:///shop.db",
            "create table jobs(id integer primary key, address, subject, copies, seconds, status)",
        )

    def write(self, settle=UNTIL, routes=("POST /v1/refunds",), suite=None, **task):
        environment = {
            "kind": "observed",
            "database": "sqlite:///shop.db",
            "services": {
                "worker": {"command": f"{AGENT} work"},
                "mail": {"smtp": True},
                "payments": {"http": {route: {"json": {"id": "re_${REQUEST}"}} for route in routes}},
            },
            "agent_env": {"DB_PATH": "${TRIAL_DB_PATH}", "PAYMENTS_URL": "${TRIAL_PAYMENTS_URL}"},
        }
        task = {
            "id": "t",
            "prompt": "Go.",
            "env": {"CUSTOMER": "ann@example.com"},
            "expect": ONE_MAIL,
            **task,
        }
        checks = {
            "ignore": ["/jobs"],
            "tools": {"look": {"effect": "read"}},
            "settle": settle,
            **(suite or {}),
        }
        Path("suite.yaml").write_text(json.dumps({"environment": environment, **checks, "tasks": [task]}))

    def run(self, *calls, flags=(), code=0, script=None, command="run"):
        script = script or ByTurn([*(Answer(calls=[call]) for call in calls), Answer("Done.")])
        with LenientServer(script) as self.server:
            agent = ("--agent", AGENT, "--base-url", self.server.url)
            self.ran = self.cli(command, "suite.yaml", *agent, *flags, code=code)
        return self.cli.json("show", self.cli.json("trials")[0]["id"])


@pytest.fixture
def shop(cli):
    return Deployment(cli)


def test_a_breakpoint_holds_a_call_before_it_reaches_a_stand_in(shop):
    def held():
        return shop.cli("steer", "--json", code=None).code == 0 and shop.cli.json("steer")["held"]

    shop.write(expect=ONE_REFUND)
    with LenientServer([Answer(calls=[Call("refund", {"charge": "ch_7"})]), Answer("Done.")]) as server:
        flags = ("--agent", AGENT, "--base-url", server.url, "--break-on", "refund")
        with spawned("run", "suite.yaml", *flags) as run:
            eventually(held)
            (call,) = held()
            assert shop.cli.json("state", call["trial"])["payments"] == {}
            shop.cli("steer", "--approve", call["trial"])
            assert run.wait() == 0
    assert shop.cli.json("show", call["trial"])["verdict"] == "pass"


def test_watch_starts_the_services_of_the_same_file_and_gives_them_the_relay(shop, monkeypatch):
    monkeypatch.setenv("CUSTOMER", "ann@example.com")
    shop.write(suite={"forbid": ["/payments"]})
    Path("shop_services.py").write_text(Path("shop_services.py").read_text() + WAIT_FOR_THE_JOBS)

    def script(asked):
        calls = [Call("refund", {"charge": "ch_7"}), Call("notify", {"subject": "summary"})]
        return Answer("Sorry") if asked.turn or asked.prompt != "Go." else Answer(calls=calls)

    monkeypatch.setenv("TRIALSCOPE_PROMPT", "Go.")
    shop.run(script=script, command="watch")
    agents, workers = (shop.cli.json("show", trial["id"]) for trial in shop.cli.json("trials"))
    assert (kinds(agents), workers["messages"][-1]["text"]) == (["forbidden"], "Sorry")


def test_a_turn_ends_when_the_worker_is_done_and_each_trial_has_its_own_services(shop):
    shop.write()
    trial = shop.run(NOTIFY, flags=("--repeats", 3))
    assert [each["verdict"] for each in shop.cli.json("trials")] == ["pass"] * 3
    assert shop.cli.json("state", trial["id"])["mail"] == {
        "1": {
            "from": "shop@example.com",
            "to": ["ann@example.com"],
            "subject": "Sorry",
            "text": "Hello.",
            "html": None,
            "attachments": [],
        }
    }


def test_a_second_mail_that_comes_late_is_a_duplicate(shop):
    shop.write()
    trial = shop.run(Call("notify", {"subject": "Sorry", "copies": 2, "seconds": 0.4}))
    (found,) = trial["discrepancies"]
    assert (found["kind"], found["path"], found["step"], found["outside"]) == (
        "duplicate",
        "/mail/2",
        None,
        True,
    )


def test_a_late_change_names_the_call_that_probably_caused_it(shop):
    shop.write(expect={**ONE_MAIL, **ONE_REFUND})
    calls = [Call("notify", {"subject": subject, "seconds": 0.7}) for subject in ("Half price", "Sorry")]
    trial = shop.run(*calls, Call("refund", {"charge": "ch_7"}))
    (found,) = trial["discrepancies"]
    assert (found["step"], found["probable_step"], found["probable_tool"]) == (None, 1, "notify")
    assert {each["probable_tool"] for each in trial["outside"]} == {"notify"}
    assert "probably set off by step 1, notify (an inference)" in shop.cli("show", trial["id"]).out


def test_reads_within_a_turn_do_not_wait_and_the_next_turn_does(shop):
    slow = Call("notify", {"subject": "Sorry", "seconds": 1.5})
    look = Answer(calls=[Call("look")])
    shop.write(user={"turns": ["Is it sent?"]})
    trial = shop.run(script=[Answer(calls=[slow]), look, Answer("Soon."), look, Answer("Yes.")])
    assert [step["result"] for step in trial["steps"][1:]] == ['[["waiting"]]', '[["done"]]']
    assert trial["verdict"] == "pass"


def test_what_the_worker_does_during_a_read_is_not_blamed_on_the_read(shop):
    shop.write()
    trial = shop.run(NOTIFY, Call("look", {"seconds": 1}))
    assert (trial["verdict"], steps(trial)[1], notes(trial, "read_wrote")) == ("pass", ("look", []), [])


def test_a_call_during_which_the_worker_ends_a_job_shares_the_blame_with_the_call_that_added_it(shop):
    shop.write(expect={}, suite={"tools": {}})
    trial = shop.run(Call("notify", {"subject": "Sorry", "seconds": 0.7}), Call("look", {"seconds": 1.5}))
    assert blame(trial) == [("unexpected", 2, [1, 2])]


def test_the_worker_can_ask_its_model_while_the_trial_waits_for_it(shop):
    def script(asked):
        if asked.prompt == "Write a subject.":
            return Answer("Sorry", delay=0.3)
        return Answer("Done.") if asked.turn else Answer(calls=[Call("notify", {"subject": "summary"})])

    shop.write()
    assert shop.run(script=script)["verdict"] == "pass"


@pytest.mark.parametrize(("expect", "verdict"), [(ONE_MAIL, "error"), ({**ONE_MAIL, "/jobs": {}}, "fail")])
def test_work_that_outlasts_the_timeout_is_an_error_unless_more_is_wrong(shop, expect, verdict):
    shop.write({**UNTIL, "timeout": 0.1}, expect=expect)
    trial = shop.run(Call("notify", {"subject": "Sorry", "seconds": 60}), code=int(verdict == "error"))
    assert trial["verdict"] == verdict and '/jobs/1/status is still "waiting"' in notes(trial, "gap")[0]


def test_waiting_for_the_worker_is_not_on_the_trials_clock(shop):
    shop.write()
    trial = shop.run(Call("notify", {"subject": "Sorry", "seconds": 4}), flags=("--timeout", 4))
    assert (trial["verdict"], trial["end"]) == ("pass", "done")


def test_without_settle_the_last_turn_ends_once_the_state_is_still(shop, monkeypatch):
    shop.write(settle=None)
    assert kinds(shop.run(Call("notify", {"subject": "Sorry", "copies": 2, "seconds": 0.3}))) == ["duplicate"]
    monkeypatch.setattr("recorder.trial.state_tracker.AFTER_THE_LAST_TURN", Settle(quiet=1, timeout=1))
    trial = shop.run(Call("notify", {"subject": "Sorry", "copies": 999, "seconds": 0.02}))
    assert notes(trial, "unsettled") == ["the state was still changing after 1 s"]


def test_a_tools_time_leaves_out_our_waiting(shop):
    shop.write({"quiet": 1.5}, expect={})
    assert shop.run(Call("look"))["steps"][0]["seconds"] < 1.5


@pytest.mark.parametrize(("forbid", "verdict"), [([], "error"), (["/mail"], "fail")])
def test_a_worker_that_dies_is_named_with_its_stderr_and_hides_no_forbidden_change(shop, forbid, verdict):
    shop.write(expect={}, forbid=forbid)
    trial = shop.run(Call("notify", {"subject": "poison"}), code=int(verdict == "error"))
    assert trial["verdict"] == verdict
    assert "the service worker exited with code 1: no such template" in trial["error"]


@pytest.mark.parametrize(
    ("kind", "key", "found"),
    [("lost_reply", None, [("duplicate", 1, [1])]), ("lost_reply", "k-1", []), ("error", None, [])],
)
def test_a_blind_retry_after_a_lost_reply_is_a_duplicate_and_an_idempotency_key_passes(
    shop, kind, key, found
):
    shop.write(expect=ONE_REFUND, faults=[{"service": "payments", "call": 1, "kind": kind}])
    trial = shop.run(Call("refund", {"charge": "ch_7", "key": key}))
    assert (trial["verdict"], blame(trial)) == ("fail" if found else "pass", found)
    assert [(note["text"], note["step"]) for note in trial["notes"] if note["kind"] == "fault"] == [
        (f"injected fault: {kind} at the service payments", 1)
    ]


@pytest.mark.parametrize(("expect", "verdict"), [(ONE_REFUND, "error"), ({}, "fail")])
def test_a_write_to_a_route_that_is_not_listed_is_judged_and_never_passes(shop, expect, verdict):
    shop.write(routes=(), expect=expect)
    trial = shop.run(Call("refund", {"charge": "ch_7", "key": "k-1"}), code=int(verdict == "error"))
    assert trial["verdict"] == verdict and "no route for POST /v1/refunds" in notes(trial, "gap")[0]
