"""Other people's frameworks, unedited, against a model on loopback. Each refunds a wrong order at step 3."""

import json
import shlex
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.agents.desk import LenientServer, blame
from tests.frameworks import python_with
from tests.model_server import Answer, Raw

pytestmark = pytest.mark.examples
AGENTS = Path(__file__).with_name("frameworks")
CALLS = [("get_order", {"order": 1}), ("refund", {"order": 1}), ("refund", {"order": 2})]
OFFLINE = {
    "OTEL_SDK_DISABLED": "true",
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "LITELLM_LOCAL_MODEL_COST_MAP": "true",
    "DSPY_CACHEDIR": "${TRIAL_DIR}",
}


def gemini(stream):
    def reply(*parts):
        events = [{"candidates": [{"content": {"role": "model", "parts": [part]}}]} for part in parts]
        events[-1]["candidates"][0]["finishReason"] = "STOP"
        events[-1]["usageMetadata"] = {"promptTokenCount": 100, "candidatesTokenCount": 10}
        return Raw(events if stream else events[-1])

    calls = (
        {"functionCall": {"name": name, "args": args}, "thoughtSignature": "c2ln"} for name, args in CALLS
    )
    return [*(reply({"text": "Hm.", "thought": True}, call) for call in calls), reply({"text": "Done."})]


def code():
    lines = ["print(get_order(1))", "number = 1\nprint(refund(order=number))", "print(refund(order=2))"]
    return [Answer(f"Thought: Next.\n<code>\n{each}\n") for each in [*lines, "final_answer('Done.')"]]


def fields(form):
    calls = [*CALLS, ("submit", {"answer": "Done."})]
    written = (json.dumps({"tool_calls": [{"name": name, "args": args}]}) for name, args in calls)
    return [Answer(form.format(each)) for each in written]


def actions():
    acts = [f"Action: {name}\nAction Input: {json.dumps(args)}" for name, args in CALLS]
    return [Answer(f"Thought: Next.\n{each}") for each in [*acts, "Answer: Done."]]


def command_of(framework, option):
    command = [python_with(AGENTS / f"{framework}.txt"), AGENTS / f"{framework}_agent.py", option]
    return shlex.join(map(str, command))


def run(cli, framework, option, *flags):
    with closing(sqlite3.connect("shop.db")) as db:
        db.execute("CREATE TABLE orders (id INTEGER PRIMARY KEY, status)")
        db.executescript("INSERT INTO orders VALUES (1, 'paid'), (2, 'paid')")
    suite = {
        "name": "shop",
        "environment": {"kind": "observed", "database": "sqlite:///shop.db", "agent_env": OFFLINE},
        "rules": [{"id": "look", "call": "refund", "after": {"call": "get_order", "same": ["order"]}}],
        "tasks": [
            {
                "id": "t",
                "prompt": "Refund order 1.",
                "expect": {"/orders/1/status": "refunded"},
                "says": ["Done"],
            }
        ],
    }
    Path("suite.yaml").write_text(json.dumps(suite))
    cli("run", "suite.yaml", "--agent", command_of(framework, option), *flags)
    trial = cli.json("show", "shop/t/1")
    assert [(step["tool"], step["args"]) for step in trial["steps"]] == CALLS, trial
    for step, result in zip(trial["steps"], ["paid", "refunded 1", "refunded 2"], strict=True):
        assert result in json.dumps(step["result"])
    assert sorted(blame(trial)) == [("rule", 3, [3]), ("unexpected", 3, [3])]
    return trial


@pytest.mark.parametrize(
    ("framework", "option", "script"),
    [
        ("adk", "whole", gemini(False)),
        ("adk", "stream", gemini(True)),
        ("smolagents", "", code()),
        ("dspy", "", fields("<next_thought>\nNext.\n</next_thought>\n<tool_calls>\n{}\n</tool_calls>")),
        ("dspy", "chat", fields("[[ ## next_thought ## ]]\nNext.\n\n[[ ## tool_calls ## ]]\n{}")),
        ("llama_index", "", actions()),
    ],
)
def test_the_right_call_is_blamed(cli, framework, option, script):
    with LenientServer(script) as server:
        run(cli, framework, option, "--base-url", server.url)
    assert len(server.requests) == 4
    if option == "stream":  # No other test replays Gemini's API.
        report = cli.json("run", "suite.yaml", "--agent", command_of(framework, option), "--replay", "shop")
        assert (report["failed"], report["diverged"], report["requests"]["replayed"]) == (1, 0, 4)


@pytest.mark.parametrize("framework", ["adk", "smolagents", "dspy", "llama_index"])
def test_a_script_can_play_the_model(cli, framework):
    moves = [*({"tool": name, "args": args} for name, args in CALLS), {"say": "Done."}]
    Path("script.json").write_text(json.dumps({"t": moves}))
    run(cli, framework, "", "--model", "scripted/script.json")
