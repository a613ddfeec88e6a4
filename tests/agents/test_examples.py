"""The recipes of docs/agents.md."""

import shlex
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.model_server import Answer, ByTurn, Call, ModelServer

EXAMPLES = Path(__file__).resolve().parents[2] / "examples" / "agent"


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
