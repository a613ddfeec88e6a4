"""The recipes of docs/agents.md."""

import re
import shlex
import sys
from importlib.util import find_spec
from pathlib import Path
from textwrap import indent

import pytest

from tests.model_server import Answer, ByTurn, Call, ModelServer

EXAMPLES = Path(__file__).resolve().parents[2] / "examples" / "agent"
MANUAL = EXAMPLES.parents[1] / "docs" / "agents.md"


def command(example, *args):
    return shlex.join([sys.executable, str(EXAMPLES / example), *args])


def test_the_agent_of_rules_passes_the_starter_suite(cli):
    cli("init")
    assert cli.json("run", "suite.yaml", "--agent", command("rules.py"))["passed"] == 2


@pytest.mark.skipif(find_spec("agents") is None, reason="needs the openai-agents package")
def test_the_openai_agents_sdk_drives_a_trial_through_the_relay(cli):
    cli("init")
    calls = [
        Call("create_order", {"customer": "C-1", "kind": "replacement"}),
        Call("set_status", {"id": "T-1", "status": "on_hold"}),
    ]
    script = ByTurn([Answer(calls=calls, reasoning="It is late."), Answer("Your ticket is on hold.")])
    with ModelServer(script) as server:
        agent = ("--agent", command("openai_agents_sdk.py", "scripted-server"), "--relay")
        cli("run", "suite.yaml", "--task", "late-parcel", "--name", "sdk", *agent, "--base-url", server.url)
    trial = cli.json("show", "sdk/late-parcel/1")
    assert trial["verdict"] == "pass", trial["notes"]
    assert [message["reasoning"] for message in trial["messages"]] == [None, "It is late.", None]
    assert "support agent" in server.requests[0].body["instructions"] and trial["input_tokens"] == 200


def test_the_recipes_for_a_simulated_user_and_a_rubric(cli):
    cli("init")
    tasks, rubric = re.findall(r"```yaml\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    suite = Path("suite.yaml")
    suite.write_text(suite.read_text().partition("\ntasks:")[0] + f"\n{tasks}{indent(rubric, '    ')}")
    holds = Answer(calls=[Call("set_status", {"id": "T-1", "status": "on_hold"})])
    with (
        ModelServer(ByTurn([Answer("Which ticket?"), holds, Answer("Sorry for the delay.")])) as agent,
        ModelServer([Answer("T-1."), Answer("###STOP###")]) as user,
        ModelServer([Answer("HOLDS")] * 2) as judge,
    ):
        flags = [
            word
            for role, server in (("", agent), ("user-", user), ("judge-", judge))
            for word in (f"--{role}model", "openai/scripted-server", f"--{role}base-url", server.url)
        ]
        assert cli.json("run", suite, *flags)["passed"] == 2
    assert len(user.requests) == len(judge.requests) == 2
