"""Replays of runs made with --model, with a simulated user and a judge, and how a replay is counted."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.model_server import Answer, ByTurn, Call, ModelServer
from trialscope import TrialscopeError, record

TOOLS = '''
import uuid

def open_case(state):
    """Open a case."""
    state["cases"][key := uuid.uuid4().hex] = {"status": "open"}
    return {"case": key, "fee": 5}

def close_case(state, case: str):
    """Close a case."""
    state["cases"][case]["status"] = "closed"
'''
TASK = {"id": "case", "prompt": "Help.", "expect": {"/cases": {"$added": [{"status": "closed"}]}}}
EARLIER = Path(__file__).parents[1] / "store" / "released" / "export-2.jsonl"


def write_suite(*tasks, folder=".", **more):
    environment = {"kind": "python", "tools": "tools.py", "state": {"cases": {}}}
    Path(folder, "tools.py").write_text(TOOLS)
    Path(folder, "suite.yaml").write_text(
        json.dumps({"name": "cases", "environment": environment, "tasks": tasks, **more})
    )


def model(asked):
    if asked.body["model"] != "agent":
        return Answer(
            "It HOLDS" if asked.body["model"] == "judge" else ["Close it.", "###STOP###"][asked.turn - 1]
        )
    results = [text for kind, text in asked.entries if kind == "result"]
    case = json.loads(results[0])["case"] if results else None
    replies = [
        Answer(calls=[Call("open_case")]),
        Answer(f"It is {case}."),
        Answer(calls=[Call("close_case", {"case": case})]),
    ]
    return ByTurn([*replies, Answer("Closed.")])(asked)


def record_with(cli, script, *flags, name="first"):
    with ModelServer(script) as server:
        urls = [each for role in ("", "user-", "judge-") for each in (f"--{role}base-url", server.url)]
        models = ("--model", "openai/agent", "--user-model", "openai/user", "--judge-model", "openai/judge")
        return cli.json("run", "suite.yaml", *models, *urls, "--name", name, *flags), server.requests


@pytest.fixture
def talk(cli):
    task = TASK | {"user": {"instructions": "Have it closed."}, "rubric": ["It is polite."]}
    write_suite(task)
    assert record_with(cli, model, "--repeats", 2)[0]["passed"] == 2
    return task


def test_the_agent_the_user_and_the_judge_are_all_replayed(cli, talk):
    report = cli.json("run", "suite.yaml", "--replay", "first", "--name", "again")
    assert (report["passed"], report["model"], report["requests"]) == (
        2,
        "openai/agent",
        {"replayed": 14, "sent": 0},
    )
    old, new = (cli.json("show", f"{run}/case/1")["steps"][1]["args"] for run in ("first", "again"))
    assert old != new
    assert "leave out --repeats" in cli("run", "suite.yaml", "--replay", "first", "--repeats", 3, code=2).err


@pytest.mark.parametrize(
    ("edit", "where"),
    [
        ({"user": {"instructions": "Have it kept."}}, "for the simulated user, the system prompt"),
        ({"rubric": ["It is brief."]}, "for the judge, a user's message"),
        ({"prompt": "Help!"}, "a user's message"),
    ],
)
def test_each_models_changed_request_diverges(cli, talk, edit, where):
    write_suite(talk | edit)
    assert cli.json("run", "suite.yaml", "--replay", "first", code=1)["errors"] == 2
    assert all(trial["diverged"]["where"].startswith(where) for trial in cli.json("trials"))


def test_a_task_that_the_recording_lacks_is_an_error_or_is_run_live(cli, talk):
    write_suite(talk, talk | {"id": "new"})
    cli("run", "suite.yaml", "--replay", "first", code=1)
    assert [trial["verdict"] for trial in cli.json("trials")] == ["pass", "pass", "error", "error"]
    report, requests = record_with(cli, model, "--replay", "first", "--live", name="mixed")
    assert (report["passed"], report["requests"], len(requests)) == (4, {"replayed": 14, "sent": 14}, 14)


def test_workers_and_the_python_api_replay_too(cli, talk):
    cli("export", "first", "--format", "jsonl", "-o", "first.jsonl")
    assert cli.json("run", "suite.yaml", "--replay", "first.jsonl", "--workers", 1)["passed"] == 2
    run = record("suite.yaml", replay=Path("first.jsonl"))
    run.assert_passed()
    assert run.report["replay_of"] == "first"
    with pytest.raises(TrialscopeError, match="do not pass the relay"):
        record("suite.yaml", lambda turn: "Done.", replay="first")


def test_a_replay_is_marked_everywhere_and_is_no_new_sample(cli):
    write_suite(TASK)
    record_with(cli, [Answer("No.")])
    cli("escalate", "first/case/1")
    cli("escalations", 1, "--status", "fixed")
    assert (
        cli.json("run", "suite.yaml", "--replay", "first", "--name", "again", "--max-regressed", 0)["failed"]
        == 1
    )
    (escalation,) = cli.json("escalations")
    assert (escalation["status"], escalation["runs"], len(escalation["trials"])) == ("fixed", ["first"], 1)
    compare = ("compare", "first", "again")
    for command in (
        ("runs",),
        ("report",),
        ("report", "--markdown"),
        ("show", "again/case/1"),
        compare,
        (*compare, "--markdown"),
    ):
        assert "replay of first" in cli(*command).out, command
    for form in ("csv", "junit", "html"):
        cli("export", "again", "--format", form, "-o", form)
        assert "replay of first" in Path(form).read_text(), form


def test_each_database_keeps_a_recording_and_a_divergence(cli, store_location, monkeypatch):
    monkeypatch.setenv("TRIALSCOPE_STORE", store_location)
    write_suite(TASK)
    Path("script.json").write_text(json.dumps({"case": [{"tool": "open_case"}]}))
    cli("run", "suite.yaml", "--model", "scripted/script.json", "--name", "first")
    Path("script.json").unlink()
    assert cli.json("run", "suite.yaml", "--replay", "first")["failed"] == 1
    Path("tools.py").write_text(TOOLS.replace('"fee": 5', '"fee": "\\0"'))
    assert cli.json("run", "suite.yaml", "--replay", "first", code=1)["diverged"] == 1
    assert cli.json("trials")[0]["diverged"]["where"].startswith("the result of open_case")


def test_a_run_of_an_earlier_release_is_refused(cli):
    write_suite(TASK)
    assert "an earlier release" in cli("run", "suite.yaml", "--replay", EARLIER, code=2).err


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_the_manuals_job_replays_without_a_key_and_calls_the_model_only_with_one(cli):
    manual = (Path(__file__).parents[2] / "docs" / "comparing.md").read_text()
    (job,) = yaml.safe_load(manual.partition("```yaml")[2].partition("```")[0])["jobs"].values()
    script = next(step["run"] for step in job["steps"] if "env" in step)
    Path("evals").mkdir()
    write_suite(TASK, folder="evals")
    solves = ByTurn([Answer(calls=[Call("open_case")]), Answer("Opened.")])

    def job_with(key, **edit):
        write_suite(TASK | edit, folder="evals")
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        variables = {
            "PATH": path,
            "OPENAI_API_KEY": key,
            "GITHUB_STEP_SUMMARY": "summary.md",
            "TRIALSCOPE_STORE": f"ci{key}.db",
        }
        return subprocess.run(
            ["bash", "-e", "-c", script], env=os.environ | variables, capture_output=True, text=True
        )

    with ModelServer(solves) as server, pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPENAI_BASE_URL", server.url)
        cli("run", "evals/suite.yaml", "--model", "openai/agent")
        cli("export", "--format", "jsonl", "-o", "evals/recording.jsonl")
        server.requests.clear()
        without = job_with("", prompt="Help!")
        assert without.returncode == 1 and "diverged at request 1" in without.stderr and not server.requests
        assert job_with("x", prompt="Help!").returncode == 0 and len(server.requests) == 2
    assert "replay of recorded" in Path("summary.md").read_text() and Path("junit.xml").exists()
