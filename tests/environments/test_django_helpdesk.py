"""examples/django-helpdesk: an application from PyPI, under unedited agents on four frameworks."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.frameworks import node_modules_with, python_with
from tests.model_server import Answer, Call, ModelServer

pytestmark = [pytest.mark.examples, pytest.mark.timeout(600)]

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "django-helpdesk"
LOOK, HOLD = Call("get_ticket", {"ticket": 1}), Call("hold_ticket", {"ticket": 1})
NOTE = Call("add_note", {"ticket": 1, "text": "The parcel is late."})
CLOSE_ANOTHER = Call("close_ticket", {"ticket": 2})
AGENTS = {
    "pydantic-ai, Chat Completions": "python agent_pydantic_ai.py openai-chat:scripted-server",
    "pydantic-ai, Messages": "python agent_pydantic_ai.py anthropic:scripted-server",
    "OpenAI Agents SDK, Responses": "python agent_openai_agents.py scripted-server",
    "LangGraph, streamed": "python agent_langgraph.py scripted-server",
    "AI SDK, through the REST API": "node agent.mjs scripted-server",
}


@pytest.fixture(scope="module")
def python():
    return python_with(EXAMPLE / "requirements.txt")


@pytest.fixture(scope="module")
def seeded(python, tmp_path_factory):
    folder = tmp_path_factory.mktemp("helpdesk") / "helpdesk"
    shutil.copytree(EXAMPLE, folder, ignore=shutil.ignore_patterns("helpdesk.db", "node_modules"))
    variables = {name: value for name, value in os.environ.items() if name != "DATABASE_URL"}
    subprocess.run([python, "seed.py"], cwd=folder, env=variables, check=True)
    return folder


@pytest.fixture
def run(python, seeded, cli, tmp_path, monkeypatch):
    """Runs an agent once for each list of calls, and returns the trials."""
    shutil.copytree(seeded, tmp_path, dirs_exist_ok=True)
    monkeypatch.setenv("PATH", f"{python.parent}:{os.environ['PATH']}")

    def run(agent, *conversations):
        if agent.startswith("node"):
            Path("node_modules").symlink_to(node_modules_with(EXAMPLE / "package.json"))
        replies = [[*(Answer(calls=[call]) for call in calls), Answer("Done.")] for calls in conversations]
        with ModelServer([reply for each in replies for reply in each]) as model:
            flags = ("--base-url", model.url, "--repeats", len(conversations), "--concurrency", 1)
            name = cli.json("run", "suite.yaml", "--agent", f'{agent} "$TRIALSCOPE_PROMPT"', *flags)["run"]
        assert Path("helpdesk.db").read_bytes() == (seeded / "helpdesk.db").read_bytes()
        return [cli.json("show", trial["id"]) for trial in cli.json("trials", name)]

    return run


def test_the_suite_is_short():
    assert len((EXAMPLE / "suite.yaml").read_text().splitlines()) <= 15


@pytest.mark.parametrize("agent", AGENTS.values(), ids=AGENTS)
def test_the_call_that_closed_the_wrong_ticket_is_blamed_and_a_replay_agrees(run, cli, agent):
    careless, careful = run(agent, [LOOK, HOLD, CLOSE_ANOTHER, NOTE], [LOOK, HOLD, NOTE])
    assert [step["tool"] for step in careless["steps"]] == [
        "get_ticket",
        "hold_ticket",
        "close_ticket",
        "add_note",
    ]
    assert "My parcel is late" in str(careless["steps"][0]["result"])
    blamed = [(found["kind"], found["path"], found["step"]) for found in careless["discrepancies"]]
    assert blamed == [("unexpected", "/helpdesk_ticket/2/status", 3)]
    assert (careless["verdict"], careless["silent"], careful["verdict"]) == ("fail", True, "pass")
    cli("run", "suite.yaml", "--agent", f'{agent} "$TRIALSCOPE_PROMPT"', "--replay", careless["run"])
    assert [trial["verdict"] for trial in cli.json("trials")] == ["fail", "pass"]


def test_init_and_accept_write_the_suite_with_no_path_typed(run, cli):
    agent = AGENTS["OpenAI Agents SDK, Responses"]
    Path("suite.yaml").unlink()
    cli("init", "--agent", agent, "--database", "helpdesk.db", "--prompt", "Ticket 1 is late.")
    (first,) = run(agent, [HOLD, NOTE])
    assert first["verdict"] == "ungraded"
    cli("accept", first["id"])
    again, careless = run(agent, [LOOK, NOTE, HOLD], [HOLD, NOTE, CLOSE_ANOTHER])
    assert again["verdict"] == "pass"
    assert {found["step"] for found in careless["discrepancies"]} == {3}
