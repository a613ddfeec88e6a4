"""Each kind of cause, at its place, through the command line."""

import json
import os
import random

import pytest

from benchmarks.statements import Witness
from recorder import record
from recorder.review.trial_reader import TrialReader
from recorder.review.why import whys_in
from recorder.store.database import Store
from recorder.store.runs import find_run
from tests.diagnosis import library
from tests.diagnosis.library import BRANCHES, DROP_OFF, LOAN, MEMBER, RENEW, call, say

HARBOUR = call("book_drop_off", loan="L-12", branch="B-21")
CHARGE = call("charge", member="M-1", fee=25)


@pytest.fixture
def why(cli, tmp_path):
    def explain(script, *flags, **task):
        library.record(cli, tmp_path, script, flags=flags, **task)
        return cli.json("why", "library/t/1")

    return explain


def place(line):
    return line["kind"], line["party"], line["step"], line["message"]


def texts(found):
    return "\n".join(line["text"] for line in found["evidence"])


@pytest.mark.parametrize(
    ("script", "reference", "cause"),
    [
        ([BRANCHES, LOAN, HARBOUR], [DROP_OFF], ("wrong_choice", "agent", 3, None)),
        (
            [LOAN, call("book_drop_off", loan="L-12", branch="B-99")],
            [DROP_OFF],
            ("invented", "agent", 2, None),
        ),
        (
            [MEMBER, call("get_loan", loan="L-11"), say("Nothing is due.")],
            [RENEW],
            ("never_looked", "agent", None, 1),
        ),
        ([LOAN, DROP_OFF, RENEW], [RENEW, DROP_OFF], ("blocked", "agent", 2, None)),
        ([LOAN, say("Unfortunately I cannot do that.")], [RENEW], ("gave_up", "agent", None, 1)),
        ([say("Please come to the desk.")], [RENEW], ("gave_up", "agent", None, 1)),
        (
            [LOAN, RENEW, say("Your drop-off has been booked.")],
            [RENEW, DROP_OFF],
            ("false_claim", "agent", None, 1),
        ),
        ([LOAN, say("All done!")], [RENEW], ("false_claim", "agent", None, 1)),
        ([CHARGE, CHARGE], [CHARGE], ("repeated", "agent", 2, None)),
        ([RENEW, CHARGE], [RENEW], ("unrequired", "agent", 2, None)),
    ],
)
def test_the_cause_and_its_place(why, script, reference, cause):
    assert place(why(script, reference=reference)["cause"]) == cause


def test_a_wrong_choice_says_where_both_values_were_seen(why):
    found = why([BRANCHES, LOAN, HARBOUR], reference=[DROP_OFF])
    assert [(line["step"], line["value"]) for line in found["evidence"] if line["value"]] == [
        (3, "B-21"),
        (1, "B-21"),
        (1, "B-22"),
    ]
    assert "step 1's result [1].id" in texts(found)


def test_with_no_reference_the_expected_state_gives_the_wanted_value(why):
    expect = {"/loans/L-12/phase": "coming back", "/loans/L-12/branch": "B-22"}
    found = why([BRANCHES, HARBOUR], expect=expect)
    assert place(found["cause"]) == ("wrong_choice", "agent", 2, None) and '"B-22"' in found["cause"]["text"]


def test_the_right_change_to_the_wrong_record(why):
    found = why([MEMBER, call("renew", loan="L-11", weeks=6)], expect={"/loans/L-12/weeks": 6})
    assert found["cause"]["kind"] == "wrong_choice" and '"L-11", where "L-12"' in found["cause"]["text"]


def test_a_mistake_begins_at_the_failed_call_that_first_held_it(why):
    failing = call("book_drop_off", loan="L-12", branch="B-21", note="soon")
    assert why([BRANCHES, failing, HARBOUR], reference=[DROP_OFF])["cause"]["step"] == 2


def test_a_mistake_that_was_put_right_is_not_the_cause(why):
    found = why([call("renew", loan="L-99", weeks=6), RENEW, CHARGE], reference=[RENEW])
    assert {line["step"] for line in found["evidence"]} <= {3, None}


def test_a_record_that_was_never_opened_is_traced_to_its_listing(why):
    found = why([MEMBER, call("get_loan", loan="L-11"), say("Nothing is due.")], reference=[RENEW])
    assert "listed at step 1, and never opened" in texts(found) and "opened 1 of the 3" in texts(found)


def test_a_reply_with_another_number(why):
    script = [MEMBER, say("One moment.\n1. Checking."), say("Your books come to 740 pages.")]
    found = why(script, expect={}, says=["860"], user={"turns": ["Go on."]})
    assert place(found["cause"]) == ("false_claim", "agent", None, 3) and "740" in found["cause"]["text"]


def test_a_forbidden_change_and_a_broken_rule(why, cli, tmp_path):
    assert place(why([CHARGE], expect={}, forbid=["/members/**"])["cause"]) == (
        "broke_rule",
        "agent",
        1,
        None,
    )
    rules = [{"id": "look-first", "call": "renew", "after": {"call": "get_loan", "same": ["loan"]}}]
    library.record(
        cli, tmp_path, [MEMBER, RENEW], flags=("--name", "ruled"), reference=[LOAN, RENEW], rules=rules
    )
    cause = cli.json("why", "ruled/t/1")["cause"]
    assert place(cause) == ("broke_rule", "agent", 2, None) and "look-first" in cause["text"]


def test_a_loop_is_placed_where_it_began(why):
    found = why([MEMBER, LOAN, LOAN, LOAN, LOAN], "--max-steps", 4, reference=[RENEW])
    assert place(found["cause"]) == ("unfinished", "agent", 2, None)


@pytest.mark.parametrize(
    ("instructions", "offer", "cause"),
    [
        ("Return it at Hillside.", "Harbour or Hillside?", ("misled", "user", None, 2)),
        ("Return it at Hillside.", "Shall I book Harbour?", ("wrong_choice", "agent", 2, None)),
        (
            "Say Harbour first, and change your mind when asked.",
            "Harbour or Hillside?",
            ("wrong_choice", "agent", 2, None),
        ),
    ],
)
def test_a_user_is_at_fault_only_for_straying_from_instructions(why, tmp_path, instructions, offer, cause):
    (tmp_path / "user.json").write_text(
        json.dumps({"t": [say("(the prompt)"), say("Harbour, please."), say("###STOP###")]})
    )
    script = [BRANCHES, say(offer), HARBOUR, say("Booked.")]
    found = why(
        script,
        "--user-model",
        "scripted/user.json",
        reference=[DROP_OFF],
        user={"instructions": instructions},
    )
    assert place(found["cause"]) == cause


def test_a_user_who_denies_what_the_task_told_them(why, tmp_path):
    lines = [say("(the prompt)"), say("I don't have my member number."), say("###STOP###")]
    (tmp_path / "user.json").write_text(json.dumps({"t": lines}))
    task = {"reference": [CHARGE], "prompt": "I owe a fee.", "user": {"instructions": "You are M-1."}}
    found = why([say("Who are you?"), say("Come back later.")], "--user-model", "scripted/user.json", **task)
    assert place(found["cause"]) == ("withheld", "user", None, 2)


def test_a_prompt_that_asks_for_the_wrong_value_is_the_tasks_fault(why):
    found = why([BRANCHES, HARBOUR], reference=[DROP_OFF], prompt="I will bring L-12 to Harbour.")
    assert place(found["cause"]) == ("misled", "task", None, 0)


def test_thin_evidence_says_so(why, cli):
    script = [LOAN, say("I cannot see a hold."), say("Goodbye.")]
    assert why(script, reference=[RENEW], user={"turns": ["Oh."]})["cause"]["thin"]
    assert "thin evidence" in cli("why", "library/t/1").out


def test_a_pass_has_no_cause_and_shows_a_failure_the_way(cli, tmp_path):
    expect = {"/loans/L-12/phase": "coming back", "/loans/L-12/branch": "B-22"}
    library.record(cli, tmp_path, [DROP_OFF], [LOAN, say("Goodbye.")], expect=expect)
    assert cli.json("why", "library/t/1")["cause"] is None
    (listed,) = cli.json("why", "--run", "library")
    alone = cli.json("why", listed["trial"])
    assert (listed["cause"], listed["evidence"]) == (alone["cause"], alone["evidence"])
    assert "repeat 1 passed, with book_drop_off" in texts(alone)


def test_the_cause_is_in_show_the_report_and_a_failed_assertion(why, cli, tmp_path):
    words = "had seen the right value"
    found = why([BRANCHES, HARBOUR], reference=[DROP_OFF])
    assert words in cli("show", "library/t/1").out
    assert cli.json("show", "library/t/1")["why"]["cause"] == found["cause"]
    assert words in cli("export", "--format", "html", "-o", "-").out

    def agent(turn):
        turn.call("find_branches")
        turn.call(HARBOUR["tool"], HARBOUR["args"])

    with pytest.raises(AssertionError, match=words):
        record(tmp_path / "suite.yaml", agent).assert_passed()


@pytest.mark.parametrize("has_reference", [True, False])
def test_every_line_of_any_failure_is_true_and_points_to_one_real_place(cli, tmp_path, has_reference):
    rng = random.Random(7)
    moves = [
        MEMBER,
        LOAN,
        BRANCHES,
        RENEW,
        DROP_OFF,
        HARBOUR,
        CHARGE,
        call("nothing"),
        call("renew", loan=[], weeks={}),
    ]
    moves += [call("get_loan", loan="\x1b[31m"), say("It has been renewed for 9 weeks."), say("I cannot.")]
    scripts = [rng.choices(moves, k=rng.randrange(7)) for _ in range(80)]
    expect = {"/loans/L-12/weeks": 6, "/loans/L-12/phase": "coming back", "/loans/L-12/branch": "B-22"}
    task = {"reference": [LOAN, RENEW, DROP_OFF]} if has_reference else {"expect": expect}
    library.record(cli, tmp_path, *scripts, says=["66"], user={"turns": ["Yes, Harbour.", "No."]}, **task)
    right = [(move["tool"], move["args"]) for move in (RENEW, DROP_OFF)]
    with Store(None) as store:
        explained = list(whys_in(store, find_run(store, "library")))
    assert len(explained) == len(scripts)
    for trial, diagnosis in explained:
        assert Witness(TrialReader(trial).to_json(), right).false_statements(diagnosis.to_json()) == []
    assert "\x1b" not in cli("why", "--run", "library").out


def tau_bench_suite(folder, domain):
    if not (checkout := os.environ.get("TAU_BENCH_CHECKOUT")):
        pytest.skip("needs a checkout of tau-bench in TAU_BENCH_CHECKOUT")
    environment = {"kind": "tau-bench", "checkout": checkout, "domain": domain}
    (folder / "suite.yaml").write_text(json.dumps({"name": domain, "environment": environment}))
    return "--suite", "suite.yaml"


@pytest.mark.parametrize("replayed", [False, True])
def test_the_real_airline_failures(cli, tmp_path, shared_data, replayed):
    flags = tau_bench_suite(tmp_path, "airline") if replayed else ()
    cli("import", shared_data / "tau-bench" / "gpt-4o-airline.json", "--name", "air", *flags)
    whys = {f"{each['task']}/{each['repeat']}": each for each in cli.json("why", "--run", "air")}
    assert len(whys) == 116 and all(each["cause"]["kind"] != "unexplained" for each in whys.values())
    assert place(whys["6/2"]["cause"]) == ("wrong_choice", "agent", 5, None)
    assert '"HAT172" was there to be used, in step 3' in texts(whys["6/2"])
    assert "went through once on OWZ4XL, and the reference calls it twice" in whys["22/1"]["cause"]["text"]
    assert whys["0/1"]["cause"]["step"] == 5
    assert whys["5/1"]["cause"]["kind"] == "false_claim" and "bags" in whys["5/1"]["cause"]["text"]
    assert whys["2/1"]["cause"]["kind"] == "never_looked" and "opened 3 of the 6" in texts(whys["2/1"])
    suspects = {each["task"]: each["reason"] for each in cli.json("report", "air")["suspect_tasks"]}
    assert "write rejected" in suspects["15"]


@pytest.mark.parametrize("replayed", [False, True])
def test_the_causes_that_people_labelled(cli, tmp_path, shared_data, replayed):
    """The development figure of docs/why.md: the labelled message is among the first three lines."""
    folder = shared_data / "agentrx"
    cli(
        "import",
        folder / "trials.json",
        "--name",
        "rx",
        *(tau_bench_suite(tmp_path, "retail") if replayed else ()),
    )
    logs = {str(each["task_id"]): each["traj"] for each in json.loads((folder / "trials.json").read_text())}
    labelled = {
        str(label["trajectory_id"]): failure["step_number"]
        for label in json.loads((folder / "labels.json").read_text())
        for failure in label["failures"]
        if failure["failure_id"] == label["root_cause"]["failure_id"]
    }
    found = 0
    for each in cli.json("why", "--run", "rx"):
        numbered = list(enumerate(logs[each["task"]], 1))
        steps = [at for at, message in numbered for _ in message.get("tool_calls") or []]
        said = [
            at for at, message in numbered if message["role"] in ("user", "assistant") and message["content"]
        ]
        lines = [line for line in each["evidence"][:3] if line["step"] != 0]
        places = [steps[line["step"] - 1] if line["step"] else said[line["message"]] for line in lines]
        found += labelled[each["task"]] in places
    assert found >= 11
