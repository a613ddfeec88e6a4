"""How a model's failure ends a whole trial."""

import pytest

from recorder import record
from tests.model_server import Answer, ByTurn, Call, Fault, ModelServer, Raw
from tests.trial.shop import kinds

ORDER = Answer(calls=[Call("create_order", {"item": "lamp"})])


@pytest.mark.parametrize(
    ("outage", "cause"),
    [
        (Answer(delay=60), "had not answered"),
        (Answer("Half of it", cut="stalled"), "the model at"),
        (Fault(429, headers={"retry-after": "60"}), "HTTP 429"),
    ],
)
def test_a_timeout_in_an_outage_is_an_error_that_resume_runs_again(shop, outage, cause):
    with ModelServer([outage, ORDER, Answer("Done.")]) as server:
        trial = shop.run("--model", "openai/m", "--base-url", server.url, "--timeout", 2, code=1)
        assert trial["verdict"] == "error" and cause in trial["error"] and "time ran out" in trial["error"]
        assert shop.cli.json("resume", shop.report["run"], code=None)["retried"] == 1


def test_a_timeout_while_the_simulated_user_hangs_is_an_error(shop):
    shop.write(user={"instructions": "You want a lamp."})
    with ModelServer([Answer(delay=60)]) as server:
        flags = ("--user-model", "openai/m", "--user-base-url", server.url, "--timeout", 1)
        assert shop.script({"say": "Which?"}, flags=flags, code=1)["verdict"] == "error"


def test_a_model_that_never_stops_calling_fails_by_its_timeout(shop, timeout_when):
    script = ByTurn([Answer(calls=[Call("list_orders")])])
    trial = shop.model(script, *timeout_when(lambda: len(shop.server.requests) > 2))
    assert (trial["verdict"], trial["end"]) == ("fail", "timeout")


def test_a_call_that_the_server_rejects_is_a_tool_error_and_is_not_run(shop):
    generation = '{"name": "create_order", "arguments": {"item": "lamp"}}'
    error = {
        "message": "Failed to call a function.",
        "code": "tool_use_failed",
        "failed_generation": generation,
    }
    trial = shop.model([Raw({"error": error}, 400), Answer("I could not.")])
    assert (trial["verdict"], trial["end"], shop.sent) == ("fail", "done", [])
    assert [(step["tool"], step["error"]) for step in trial["steps"]] == [
        ("create_order", "HTTP 400: Failed to call a function.")
    ]


def test_a_filtered_request_is_refused_and_scored(shop):
    trial = shop.model([Fault(400, "Filtered.", "content_filter")])
    assert (trial["verdict"], trial["end"], trial["error"]) == ("fail", "refused", "HTTP 400: Filtered.")


def test_reasoning_is_no_reply_whoever_the_agent_is(shop):
    shop.write(expect={}, says=["on hold"])
    reply = "<think>It is on hold.</think>Delivered."
    record("suite.yaml", agent=lambda turn: reply, name="function", store="trialscope.db")
    function = shop.cli.json("show", "function/lamp/1")
    for trial in (shop.model([Answer(reply)]), shop.program(f"print({reply!r})"), function):
        assert kinds(trial) == ["unsaid"]
        assert trial["messages"][-1] == {
            "role": "assistant",
            "text": "Delivered.",
            "reasoning": "It is on hold.",
        }
