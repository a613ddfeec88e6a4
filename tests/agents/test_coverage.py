"""A pass needs every check to have been tested on something that was seen."""

import json
from pathlib import Path

import pytest

from recorder.environments.system.session import SystemSession
from recorder.errors import TrialFault
from recorder.records.coverage import BlindSpot
from tests.agents.desk import HOLD, LOOK, MAIL, LenientServer, blame
from tests.model_server import Answer

NO_MAIL = {"id": "no-mail", "call": "send_mail", "at_most": 0}
OFFERING = "Chat().offering_tools().run()"
BY_ITSELF = "set_status('T-1', 'on_hold')"


def holding(asked):
    return Answer(calls=[HOLD]) if asked.entries[-1][0] == "user" else Answer("Done.")


def verdicts(desk):
    return [trial["verdict"] for trial in desk.cli.json("trials")]


def test_an_agent_that_uses_no_model_passes_by_state_alone_but_not_by_a_rule(desk):
    assert desk.run([], BY_ITSELF)["verdict"] == "pass" and "cache" in desk.ran.err
    desk.write({"rules": [NO_MAIL]})
    assert desk.cli.json("regrade", "desk", "--suite", "suite.yaml", code=1)["flips"][0]["after"] == "error"

    desk.write({"rules": [NO_MAIL, {"id": "hold", "call": "set_status", "at_least": 1}]})
    trial = desk.run([], BY_ITSELF, code=1)
    assert (trial["verdict"], trial["discrepancies"]) == ("error", [])
    assert "rule no-mail" in trial["error"] and "no model traffic passed the relay" in trial["error"]
    assert trial["error"][:100] in desk.ran.err and "resume" not in desk.ran.err
    assert desk.run([], "set_status('T-1', 'closed')")["discrepancies"][0]["kind"] == "wrong"


@pytest.mark.parametrize(
    ("typo", "nearest"),
    [({"call": "send_email"}, "send_mail"), ({"args": {"txt": {"$regex": "Sorry"}}}, "text")],
)
def test_a_rule_with_a_name_that_the_agent_lacks_passes_nothing_until_it_is_corrected(desk, typo, nearest):
    desk.write({"rules": [NO_MAIL | typo]})
    trial = desk.run(holding, OFFERING, code=1)
    assert trial["verdict"] == "error" and "rule no-mail" in trial["error"]
    assert f"did you mean {nearest!r}" in trial["error"] and f"did you mean {nearest!r}" in desk.ran.err
    assert json.loads(desk.ran.out)["errors"] == 1 and "resume" not in desk.ran.err
    desk.cli("regrade", "--suite", "suite.yaml", code=1)
    assert verdicts(desk) == ["error"]

    for rule in (NO_MAIL, NO_MAIL | typo | {"optional": True}):
        desk.write({"rules": [rule]})
        desk.cli("regrade", "--suite", "suite.yaml")
        assert [(trial["verdict"], trial["error"]) for trial in desk.cli.json("trials")] == [("pass", None)]

    desk.write({"rules": [NO_MAIL | typo]})
    assert desk.run(holding, OFFERING, "--task", "late")["verdict"] == "pass"
    assert f"did you mean {nearest!r}" in desk.ran.err


def test_where_the_agents_tools_are_not_known_an_unknown_name_only_warns(desk):
    desk.write({"rules": [NO_MAIL]})
    trial = desk.run([], "from trialscope import traced\ntraced(set_status)('T-1', 'on_hold')")
    assert trial["verdict"] == "pass" and "'send_mail'" in desk.ran.err


def test_a_repeat_that_a_cache_answered_is_not_scored_even_after_resume(desk):
    source = f"""
        if Path("cache").exists():
            {BY_ITSELF}
        else:
            Path("cache").touch()
            Chat().run()
    """
    with LenientServer(holding) as server:
        agent = "--agent", desk.command(source), "--base-url", server.url
        ran = desk.cli("run", "suite.yaml", *agent, "--repeats", 3, "--concurrency", 1, code=1)
        assert verdicts(desk) == ["pass", "error", "error"] and "cache" in ran.err and "resume" not in ran.err
        Path("cache").unlink()
        desk.cli("resume", "desk", code=1)
    assert verdicts(desk) == ["pass", "pass", "error"]
    assert "used no model" in desk.cli.json("show", "desk/late/3")["error"]
    assert desk.cli.json("regrade", "desk", code=1)["flips"] == []


def test_a_look_in_the_same_reply_is_too_late(desk):
    desk.write({"rules": [{"id": "look", "call": "set_status", "after": {"call": "get_ticket"}}]})
    assert blame(desk.run([Answer(calls=[LOOK, HOLD]), Answer("Done.")])) == [("rule", 2, [2])]
    assert blame(desk.run([Answer(calls=[LOOK]), Answer(calls=[HOLD]), Answer("Done.")])) == []


def test_the_report_and_show_say_what_each_rule_was_tested_on(desk):
    rules = [NO_MAIL, {"id": "once", "call": "set_status", "at_most": 1}]
    desk.write({"rules": rules, "always": {"/desk/*/status": {"$in": ["on_hold"]}, "/desk/*/owner": "Kim"}})
    trial = desk.run(holding)
    tested = {each["check"]: each["tested_on"] for each in trial["checks"]}
    assert (tested["rule once"], tested["always /desk/*/status"]) == ("1 call", "1 changed value")
    assert tested["rule no-mail"].startswith("nothing") and "expect /desk/T-1.json/status" in tested
    assert "rule no-mail" in desk.cli("show", trial["id"]).out
    assert json.loads(desk.ran.out)["rules"] == {
        "no-mail": {"applied": 0, "broken": 0},
        "once": {"applied": 1, "broken": 0},
    }
    for flags in ((), ("--markdown",)):
        assert "never applied, and so were not tested: no-mail, /desk/" in desk.cli("report", *flags).out


@pytest.mark.parametrize(
    ("spot", "calls", "verdict"),
    [
        (BlindSpot("a new kind of trouble"), [HOLD], "error"),
        (BlindSpot("a new kind of trouble"), [], "fail"),
        (BlindSpot("a table was not read", hides="changes"), [], "error"),
        (BlindSpot("a table was not read", hides="changes"), [MAIL], "fail"),
        (BlindSpot("a call was not seen", hides="calls"), [HOLD], "pass"),
    ],
)
def test_a_blind_spot_stops_a_pass_but_no_failure_that_was_seen(desk, monkeypatch, spot, calls, verdict):
    async def blind_spots(session):
        return [spot]

    monkeypatch.setattr(SystemSession, "blind_spots", blind_spots)
    trial = desk.run([Answer("", calls=calls), Answer("Done.")], code=int(verdict == "error"))
    assert trial["verdict"] == verdict
    assert trial["error"] == (f"expect could not be tested: {spot.cause}" if verdict == "error" else None)


def test_a_rule_that_was_broken_before_the_state_could_not_be_read_still_fails(desk, monkeypatch):
    observe = SystemSession.observe

    async def unreliable(session):
        if "on_hold" in json.dumps(state := await observe(session)):
            raise TrialFault("the disk is gone")
        return state

    monkeypatch.setattr(SystemSession, "observe", unreliable)
    desk.write({"rules": [NO_MAIL]})
    assert blame(desk.run([Answer(calls=[MAIL]), Answer(calls=[HOLD]), Answer("Done.")])) == [
        ("rule", 1, [1])
    ]
    assert "the disk is gone" in desk.run(holding, code=1)["error"] and "trialscope resume" in desk.ran.err
