"""`why --suite`, `why --model`, and tasks that may be at fault."""

import json

import pytest

from recorder.diagnosis.calls.required import reference_calls
from recorder.review.alignment import align, calls_of
from recorder.store.database import Store
from recorder.store.trials import find_trial, load_trial
from tests.diagnosis import library
from tests.diagnosis.library import BRANCHES, DROP_OFF, LOAN, RENEW, call, say
from tests.model_server import Answer, Fault, ModelServer

HARBOUR = call("book_drop_off", loan="L-12", branch="B-21")
OPINION = {"kind": "broke_rule", "party": "agent", "step": 2, "message": None, "text": "It did not ask."}


def test_trying_calls_finds_a_write_that_blocked_one_never_tried(cli, tmp_path):
    library.record(cli, tmp_path, [LOAN, DROP_OFF, say("Goodbye.")], reference=[RENEW, DROP_OFF])
    assert cli.json("why", "library/t/1")["cause"]["kind"] == "gave_up"
    cause = cli.json("why", "library/t/1", "--suite", "suite.yaml")["cause"]
    assert (cause["kind"], cause["step"]) == ("blocked", 2) and "only a loan that is out" in cause["text"]
    cli("export", "-o", "run.jsonl")
    cli("import", "run.jsonl", "--store", "other.db")
    assert cli.json("why", "library/t/1", "--store", "other.db")["cause"] == cause


def test_trying_calls_says_when_the_trial_could_still_have_passed(cli, tmp_path):
    library.record(cli, tmp_path, [BRANCHES, HARBOUR], reference=[DROP_OFF])
    found = cli.json("why", "library/t/1", "--suite", "suite.yaml")
    assert found["cause"]["kind"] == "wrong_choice" and "still passes" in found["evidence"][-1]["text"]


def ask(cli, *outcomes, code=0):
    with ModelServer(list(outcomes)) as server:
        ran = cli(
            "why", "library/t/1", "--model", "openai/scripted", "--base-url", server.url, "--json", code=code
        )
        return json.loads(ran.out), ran.err, server.requests


def test_a_models_opinion_is_marked_stored_and_changes_nothing_else(cli, tmp_path):
    library.record(cli, tmp_path, [BRANCHES, HARBOUR], reference=[DROP_OFF])
    before = cli.json("why", "library/t/1"), cli.json("trials")
    nowhere = Answer(json.dumps(OPINION | {"step": 9}))
    found, _, requests = ask(cli, nowhere, Answer(f"Here:\n```json\n{json.dumps(OPINION)}\n```"))
    assert found["opinion"].items() >= {**OPINION, "model": "openai/scripted"}.items()
    assert all(part in requests[0].prompt for part in ("library's desk", "find_branches", "wrong_choice"))
    assert (found["cause"], cli.json("trials")) == (before[0]["cause"], before[1])
    assert "A model's opinion (openai/scripted)" in cli("show", "library/t/1").out


@pytest.mark.parametrize(
    ("outcome", "complaint"),
    [
        (Answer(json.dumps(OPINION | {"step": None, "message": 40})), "points to no step or message"),
        (Answer("The agent was careless."), "not a JSON object"),
        (Fault(400, "bad request"), "gave no opinion"),
    ],
)
def test_an_opinion_with_no_real_place_is_not_kept(cli, tmp_path, outcome, complaint):
    library.record(cli, tmp_path, [BRANCHES, HARBOUR], reference=[DROP_OFF])
    found, err, _ = ask(cli, outcome, outcome, code=1)
    assert complaint in err and found["cause"] and "opinion" not in found


@pytest.mark.parametrize(
    ("scripts", "reference", "reasons"),
    [
        ([[HARBOUR], [HARBOUR]], [DROP_OFF], ["agree on another end state", "no run has ever passed"]),
        ([[HARBOUR], [LOAN]], [DROP_OFF], ["no run has ever passed"]),
        ([[call("renew", loan="L-99", weeks=6)], [RENEW]], [LOAN], ["write rejected"]),
        ([[call("renew", loan="L-99", weeks=6), RENEW], [LOAN]], [RENEW], []),
        ([[call("renew", loan="L-99", weeks=6), DROP_OFF], [HARBOUR]], [DROP_OFF], []),
        ([[call("renew", loan="L-99", weeks=6)]], [LOAN], []),
        ([[HARBOUR], [HARBOUR], [DROP_OFF]], [DROP_OFF], []),
    ],
)
def test_suspect_tasks(cli, tmp_path, scripts, reference, reasons):
    suspects = library.record(cli, tmp_path, *scripts, reference=reference)["suspect_tasks"]
    given = [part for each in suspects for part in each["reason"].split("; ")]
    assert len(given) == len(reasons) and all(
        words in part for words, part in zip(reasons, given, strict=True)
    )


def test_the_inspector_and_the_diagnosis_agree_on_which_calls_of_a_reference_write(cli, tmp_path):
    """The trial never calls the reference's read tool, so only the suite says that it reads."""
    library.record(cli, tmp_path, [say("Goodbye.")], reference=[LOAN, RENEW])
    with Store(None) as store:
        trial = load_trial(store, find_trial(store, "library/t/1"))
    pairs = align(calls_of(trial), reference_calls(trial))
    assert [pair.right.tool for pair in pairs if pair.writes] == ["renew"]
    assert cli.json("why", "library/t/1")["cause"]["text"].count("get_loan") == 0
