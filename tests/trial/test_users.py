import pytest

from tests.model_server import Answer, ByTurn, Call, Fault, ModelServer
from tests.trial.shop import said

SIMULATED = {"instructions": "You want a {green} lamp. Your code is 4711.", "max_turns": 3}
ORDERS = Answer(calls=[Call("create_order", {"item": "lamp"})])


def converse(shop, agent, user, code=0):
    with ModelServer(user) as shop.user:
        flags = ("--user-model", "anthropic/scripted-server", "--user-base-url", shop.user.url)
        return shop.model(agent, *flags, code=code)


def test_scripted_turns_follow_each_reply(shop):
    shop.write(user={"turns": ["Green.", "Thanks."]})
    trial = shop.model([Answer("Which?"), ORDERS, Answer("Done."), Answer("Bye.")])
    assert [text for _, text in said(trial)[1:]] == ["Which?", "Green.", "Done.", "Thanks.", "Bye."]
    assert trial["verdict"] == "pass" and "Green" not in str(shop.server.requests[0].body)


def test_each_side_of_a_simulated_conversation_sees_only_its_own(shop):
    shop.write(user=SIMULATED)
    trial = converse(
        shop, [Answer("Which?"), ORDERS, Answer("Done.")], [Answer("Green."), Answer("###STOP###")]
    )
    assert (trial["verdict"], trial["end"]) == ("pass", "done")
    assert "4711" not in str([asked.body for asked in shop.server.requests])
    last = shop.user.requests[-1]
    assert "{green} lamp" in str(last.body["system"]) and "O-1" not in str(last.body)
    assert last.entries[-3:] == [("user", "Which?"), ("assistant", "Green."), ("user", "Done.")]


def test_the_simulated_user_opens_where_there_is_no_prompt_and_stops_at_max_turns(shop):
    shop.write(user=SIMULATED, prompt="", expect={})
    trial = converse(shop, ByTurn([Answer("Go on.")]), ByTurn([Answer("Well.")]))
    assert said(trial) == [("user", "Well."), ("assistant", "Go on.")] * 3 and trial["end"] == "done"


def test_the_agent_can_close_the_conversation(shop):
    shop.write(user=SIMULATED)
    assert converse(shop, [ORDERS, Answer("Done. <DONE>")], [])["verdict"] == "pass"


@pytest.mark.parametrize("failure", [Fault(503), Answer(" "), Answer("I wou", stop="truncated")])
def test_a_simulated_user_that_fails_is_an_error(shop, failure):
    shop.write(user=SIMULATED)
    trial = converse(shop, [Answer("Which?")], [failure], code=1)
    assert trial["verdict"] == "error" and "simulated user" in trial["error"]


def test_a_simulated_user_needs_a_model(shop):
    shop.write(user=SIMULATED)
    assert "--user-model" in shop.cli("run", "suite.yaml", "--agent", "true", code=2).err
    assert not (shop.folder / "trialscope.db").exists()


@pytest.mark.parametrize("role", ["user", "judge"])
def test_a_supporting_model_with_no_key_names_its_own_flags(shop, role):
    ran = shop.cli("run", "suite.yaml", "--model", "scripted/noop", f"--{role}-model", "openai/x", code=2)
    assert f"--{role}-model: No API key" in ran.err and f"give --{role}-base-url" in ran.err
