"""Where a mistake was decided, who is at fault, and what is only a reading."""

import json

import pytest

from tests.diagnosis import library
from tests.diagnosis.library import BRANCHES, DROP_OFF, LOAN, MEMBER, RENEW, call, say

HARBOUR = call("book_drop_off", loan="L-12", branch="B-21")
AT_HILLSIDE = {"/loans/L-12/phase": "coming back", "/loans/L-12/branch": "B-22"}


@pytest.fixture
def why(cli, tmp_path):
    """`user` is what a simulated user says after the prompt."""

    def explain(script, user=(), instructions="Return it at Hillside.", **task):
        lines = map(say, ["(the prompt)", *user, "###STOP###"])
        (tmp_path / "user.json").write_text(json.dumps({"t": list(lines)}))
        flags = ("--user-model", "scripted/user.json")
        library.record(cli, tmp_path, script, flags=flags, user={"instructions": instructions}, **task)
        return cli.json("why", "library/t/1")

    return explain


def story(found):
    """The first three lines, as their roles and places."""
    return [(line["role"], line["step"] or line["message"], line["thin"]) for line in found["evidence"][:3]]


def blame(found):
    return found["cause"]["kind"], found["cause"]["party"]


@pytest.mark.parametrize("task", [{"reference": [DROP_OFF]}, {"expect": AT_HILLSIDE}])
@pytest.mark.parametrize("offer", ["Shall I book Harbour?", "Hillside is far away, so I suggest Harbour."])
def test_a_user_who_accepts_the_agents_suggestion_is_not_at_fault(why, task, offer):
    found = why([BRANCHES, say(offer), HARBOUR, say("Booked.")], ["Yes, Harbour, please."], **task)
    assert blame(found) == ("wrong_choice", "agent")
    assert story(found) == [("written", 2, False), ("decided", 1, True), ("agreed", 2, True)]
    assert [line["quote"] for line in found["evidence"][1:3]] == [offer, "Yes, Harbour, please."]


@pytest.mark.parametrize("task", [{"reference": [RENEW]}, {"expect": {"/loans/L-12/weeks": 6}}])
@pytest.mark.parametrize("asks", ["Renew L-11.", "I have L-11 and L-12. Please renew L-11."])
def test_an_agent_that_obeys_a_user_who_gives_the_wrong_id_is_not_choosing(why, task, asks):
    script = [MEMBER, say("How can I help?"), say("Shall I renew L-11?"), call("renew", loan="L-11", weeks=6)]
    found = why([*script, say("Done.")], [asks, "Yes."], "Have Persuasion renewed.", **task)
    assert blame(found) == ("misled", "user")
    assert story(found) == [("asked", 2, True), ("agreed", 3, True), ("written", 2, False)]


def test_a_surplus_change_was_decided_in_the_first_offer_that_the_user_took_up(why, cli):
    script = [say("I can renew it. Which loan is it?"), LOAN, say("I can renew it for a fee. Shall I?")]
    script += [say("I can renew it for free."), say("To confirm: I will renew it."), RENEW, say("Renewed.")]
    found = why(script, ["Persuasion.", "That is too much.", "Yes, please.", "Go ahead."], expect={})
    assert story(found) == [("written", 2, False), ("decided", 5, True), ("offered", 3, True)]
    lines = cli("why", "library/t/1").out.splitlines()[2:6]
    assert [line.split()[:4] for line in lines] == [
        ["message", "3", "offered,", "thin"],
        ["message", "5", "decided,", "thin"],
        ["message", "6", "agreed,", "thin"],
        ["step", "2", "written", "the"],
    ]
    assert '<dd class="thin">(thin) the agent proposed it' in cli("export", "--format", "html", "-o", "-").out
    cli("escalate", "library/t/1")
    assert (
        "thin" in cli("export", "--format", "escalations", "-o", "-").out.partition("At message 5: ")[2][:9]
    )


def test_a_write_that_was_never_made_goes_back_to_the_first_refusal_of_it(why):
    script = [say("I cannot find you without a number."), LOAN, say("That loan cannot be renewed.")]
    script += [say("Sorry, it is not possible."), say("Goodbye.")]
    found = why(script, ["Renew L-12, please.", "Are you sure?", "Oh."], reference=[RENEW])
    assert story(found) == [("refused", 3, True), ("asked", 2, True), ("refused", 5, True)]
    assert found["cause"]["quote"] == "That loan cannot be renewed."


def test_a_refusal_after_a_failed_attempt_is_the_cause_only_if_the_agent_could_have_gone_on(why):
    script = [LOAN, call("renew", loan="L-12"), say("That failed. Shall I renew it for six weeks?")]
    found = why([*script, say("That is not allowed.")], ["Yes, please."], reference=[RENEW])
    assert blame(found) == ("gave_up", "agent")
    assert [place for _, place, _ in story(found)] == [3, 2, 2] and found["evidence"][1]["step"] == 2


def test_an_attempt_that_the_agent_never_got_past_stays_the_cause(why):
    script = [LOAN, call("renew", loan="L-12"), say("I cannot renew it."), say("It is not possible.")]
    assert why(script, ["Are you sure?"], reference=[RENEW])["cause"]["step"] == 2


def test_a_write_that_was_passed_over_stands_where_the_work_stopped_and_has_three_places(why):
    script = [say("Which loan is it?"), LOAN, say("Persuasion is out."), say("You are welcome.")]
    found = why(script, ["L-12.", "Thanks."], reference=[RENEW])
    places = [(line["step"], line["message"]) for line in found["evidence"][:3]]
    assert places[0] == (None, 3) and len(set(places)) == 3


def test_a_second_mistake_is_read_before_a_bare_yes(why):
    script = [LOAN, say("Shall I renew it?"), RENEW, call("charge", member="M-1", fee=5), say("Renewed.")]
    found = why(script, ["Yes."], expect={})
    assert [(line["step"], line["message"]) for line in found["evidence"][:3]] == [
        (2, None),
        (None, 1),
        (3, None),
    ]


def test_a_farewell_turns_nothing_down(why):
    script = [
        LOAN,
        say("Persuasion (L-12) is out, and could go to Hillside (B-22). Anything else?"),
        say("Bye."),
    ]
    found = why(script, ["No, that covers everything."], reference=[DROP_OFF])
    assert blame(found) == ("gave_up", "agent") and {line["party"] for line in found["evidence"]} == {"agent"}


@pytest.mark.parametrize(
    "reply",
    [
        "Please confirm the phase, which I assume is coming back.",
        "Could you give the branch, which I assume is B-22?",
        "Once it has been booked, I will tell you.",
        "I have checked the drop-off, and it has not been booked.",
        "I have gathered your details, but I cannot go on.",
        "Please give the pages, which I assume is 740.",
    ],
)
def test_a_question_a_guess_and_a_promise_claim_nothing(why, reply):
    found = why([LOAN, say(reply)], expect=AT_HILLSIDE, says=["860"])
    assert "false_claim" not in {line["kind"] for line in found["evidence"]}


def test_a_call_of_the_reference_that_the_tool_refuses_requires_nothing(why):
    refused = call("renew", loan="L-99", weeks=9)
    found = why([MEMBER, RENEW], reference=[refused])
    assert blame(found) == ("unrequired", "agent") and "L-99" not in json.dumps(found)


def test_a_call_that_was_made_is_never_said_not_to_have_been_tried(why):
    first, second = (call("charge", member="M-1", fee=fee) for fee in (10, 25))
    found = why([second], reference=[first, second])
    assert found["cause"]["text"] == "charge went through once on M-1, and the reference calls it twice"
    assert story(found)[0] == ("written", 1, False) and "never" not in json.dumps(found)
