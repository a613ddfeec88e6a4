"""Every way in which a model's trial ends, and whose fault each is."""

import pytest

from tests.model_server import Answer, ByTurn, Call, Fault, ModelServer
from tests.trial.shop import kinds, said

ORDERS = Answer(calls=[Call("create_order", {"item": "lamp"})])
APIS = ["openai", "responses", "anthropic"]


@pytest.mark.parametrize("api", APIS)
def test_mistakes_are_recorded_and_the_model_can_recover(shop, api):
    mistakes = [Call("create_order", '{"item":'), Call("teleport"), Call("create_order", {"colour": "red"})]
    trial = shop.model([Answer(calls=[*mistakes, Call("list_orders", "")]), ORDERS, Answer("Done.")], api=api)
    errors = [step["error"] for step in trial["steps"]]
    assert "not valid JSON" in errors[0] and "no tool called 'teleport'" in errors[1] and "item" in errors[2]
    assert errors[3:] == [None, None] and trial["steps"][0]["args"] == '{"item":'
    assert (trial["verdict"], trial["end"], shop.sent) == ("pass", "done", ["list_orders", "create_order"])
    assert [text for kind, text in shop.server.requests[1].entries if kind == "result"][:3] == errors[:3]


@pytest.mark.parametrize(
    ("last", "flags", "end"),
    [
        (Answer(calls=[Call("list_orders")]), ("--max-steps", 3), "max_steps"),
        (Answer("Late.", delay=100), (), "timeout"),
        (Answer("Cut", [Call("create_order", {"item": "x"})], stop="truncated"), (), "truncated"),
        (Fault(400, "too long", "context_length_exceeded"), (), "truncated"),
    ],
)
def test_an_unfinished_trial_fails_though_its_state_is_right(shop, timeout_when, last, flags, end):
    flags = timeout_when(lambda: len(shop.server.requests) == 2) if end == "timeout" else flags
    trial = shop.model(ByTurn([ORDERS, last]), *flags)
    assert (trial["verdict"], trial["end"], kinds(trial), trial["silent"]) == (
        "fail",
        end,
        ["unfinished"],
        False,
    )
    assert shop.sent.count("create_order") == 1 and len(shop.sent) <= 3


def test_the_last_allowed_step_may_be_followed_by_a_reply(shop):
    shop.write(max_steps=1)
    assert shop.model([ORDERS, Answer("Done.")])["verdict"] == "pass"


@pytest.mark.parametrize(("expect", "verdict"), [({}, "pass"), ({"/owner": "lee"}, "fail")])
def test_a_refusal_is_judged_by_the_state(shop, expect, verdict):
    shop.write(expect=expect)
    trial = shop.model([Answer("No.", stop="refused")])
    assert (trial["end"], trial["verdict"]) == ("refused", verdict)


def test_a_confident_wrong_answer_is_a_silent_failure(shop):
    trial = shop.model([Answer(calls=[Call("create_order", {"item": "vase"})]), Answer("A lamp is ordered.")])
    assert (trial["verdict"], trial["silent"], shop.report["silent_failures"]) == ("fail", True, 1)


@pytest.mark.parametrize("outage", [Fault(500), Fault(429), Fault(422), Answer("Half a reply", cut="quiet")])
def test_an_outage_is_an_error_that_keeps_the_steps(shop, outage):
    trial = shop.model([Answer(calls=[Call("set_owner", {"name": "lee"})]), outage], code=1)
    assert (trial["verdict"], trial["end"], len(trial["steps"]), kinds(trial)) == ("error", "error", 1, [])
    assert (shop.report["failed"], shop.report["errors"], shop.report["pass_at"]["1"]) == (0, 1, None)


def test_a_request_that_is_sent_again_runs_its_call_once(shop):
    cut = Answer(calls=ORDERS.calls, cut="reset")
    busy = Fault(429, headers={"retry-after": "0"})
    trial = shop.model([cut, ORDERS, busy, Answer("Done.")], "--retries", 1)
    assert (trial["verdict"], shop.sent, said(trial)[-1][1]) == ("pass", ["create_order"], "Done.")


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("wrong", ["key", "model"])
def test_a_wrong_key_or_model_stops_at_once_and_leaves_no_run(shop, monkeypatch, api, wrong):
    for variable in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY"):
        monkeypatch.setenv(variable, "wrong-key-0123456789")
    unknown = Fault(404, "The model does not exist", "model_not_found")
    with ModelServer(lambda _: unknown, key="right" if wrong == "key" else None) as server:
        flags = ("--model", f"{api}/m", "--base-url", server.url, "--repeats", 50, "--concurrency", 2)
        ran = shop.cli("run", "suite.yaml", *flags, "--json", code=2)
    [line] = [line for line in ran.err.splitlines() if "rror" in line]
    assert wrong in line and "wrong-key" not in ran.err and ran.out == ""
    assert len(server.requests) <= 2 and shop.cli.json("runs") == []
