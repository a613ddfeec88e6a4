"""Forks of an agent that runs its own tools: a replay up to a step, and then a model."""

import json
from pathlib import Path

from tests.agents.desk import CLOSE, HOLD, LOOK, MAIL, steps
from tests.model_server import Answer, ByTurn, Call
from tests.replay.conftest import MAILED, mailing_model

FIXED = [{"tool": call.name, "args": call.arguments} for call in (LOOK, HOLD)]


def test_a_fork_replays_under_another_prompt_and_follows_generated_ids(studio):
    studio.desk.write(expect=MAILED)
    source = "print(Chat('anthropic', system=os.environ['TRIALSCOPE_SYSTEM'] or 'Be slow.').run())"
    parent = studio.record(mailing_model, source)
    flags = ("--step", 2, "--system", "Be brief.", "--say", "Hurry.")
    fork = studio.trial_of("fork", parent["id"], *flags, model=[Answer("Sent already.")])
    assert (fork["verdict"], fork["parent"], len(fork["steps"])) == ("pass", parent["id"], 2)
    (asked,) = studio.server.requests
    assert (asked.body["system"], asked.entries[-1]) == ("Be brief.", ("user", "Hurry."))
    assert (studio.report["input_tokens"], studio.report["replay_of"]) == (100, None)
    assert [message["text"] for message in fork["messages"]][-2:] == ["Hurry.", "Sent already."]


def test_a_fork_is_refused_inside_a_reply_or_where_the_state_differs(studio):
    parent = studio.record([Answer(calls=[LOOK]), Answer(calls=[CLOSE, MAIL]), Answer("Done.")])
    assert "fork after step 1 or step 3" in studio.cli("fork", parent["id"], "--step", 2, code=2).err
    studio.agent("TOOLS['set_status'] = lambda ticket, status: set_status(ticket, 'lost')\nChat().run()")
    ran = studio.cli("fork", parent["id"], "--step", 3, "--model", "scripted/noop", code=2)
    assert "the state differs at /desk/T-1.json/status" in ran.err
    assert (
        "leave out --model"
        in studio.cli("fork", parent["id"], "--step", 1, "--model", "openai/x", code=2).err
    )
    Path("seed/T-2.json").write_text('{"status": "new"}')
    ran = studio.cli("fork", parent["id"], "--step", 1, "--model", "scripted/noop", code=2)
    assert "initial state now differs at /desk/T-2.json/status" in ran.err
    assert len(studio.cli.json("runs")) == 1


def test_a_script_goes_on_from_a_fork_and_bisect_names_the_step(studio):
    stray = Call("set_status", {"ticket": "T-2", "status": "closed"})
    parent = studio.record(ByTurn([Answer(calls=[LOOK]), Answer(calls=[LOOK, stray]), Answer("Done.")]))
    Path("fixed.json").write_text(json.dumps({"late": FIXED}))
    fork = studio.trial_of("fork", parent["id"], "--step", 1, "--model", "scripted/fixed.json")
    assert (fork["verdict"], [tool for tool, _ in steps(fork)]) == ("pass", ["get_ticket", "set_status"])
    found = studio.cli.json("bisect", parent["id"], "--model", "scripted/fixed.json", "--repeats", 1)
    assert (found["culprit"], [probe["step"] for probe in found["probes"]]) == (3, [0, 1, 3])


def test_a_real_model_takes_over_from_a_script_of_the_suites_agent(studio):
    studio.agent("print(Chat('responses', True).run())")
    studio.desk.write({"agent": studio.command})
    Path("looks.json").write_text(json.dumps({"late": FIXED[:1]}))
    parent = studio.trial_of("run", "suite.yaml", "--model", "scripted/looks.json")
    Path("agent.py").rename("renamed.py")
    studio.desk.write({"agent": studio.command.replace("agent.py", "renamed.py")})
    fork = studio.trial_of("fork", parent["id"], "--step", 1, model=[Answer(calls=[HOLD]), Answer("Held.")])
    assert (parent["verdict"], fork["verdict"], len(studio.server.requests)) == ("fail", "pass", 2)
