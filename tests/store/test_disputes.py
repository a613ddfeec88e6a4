"""Labels, and each way in which a dispute opens, is settled and reopens."""

import json

from recorder.records.labels import Label
from recorder.records.runs import RunRecord, TaskRecord, TrialRecord, TrialSummary, new_id
from recorder.records.verdicts import Judgement
from recorder.store.reviews import add_reviews
from recorder.store.runs import find_run, insert_run
from recorder.store.trial_writes import add_trials
from recorder.store.trials import find_trial
from tests.store.conftest import on_sqlite

FAILED, PASSED = "ledger/flaky/2", "ledger/steady/1"


def disputed_after(cli, trial, reviewer, label, *args):
    cli("label", trial, "--reviewer", reviewer, *(["--as", label] if label else ["--remove"]), *args)
    return cli.json("show", trial)["disputed"]


def rule(cli, trial, verdict):
    return cli.json("rule", trial, "--verdict", verdict, "--note", "Read it again.")


def test_labels_are_kept_with_who_and_when(cli, recorded):
    shown = cli.json("show", FAILED)
    found = shown["discrepancies"][0]["id"]
    cli("label", FAILED, "--as", "escalate", "--discrepancy", found)
    cli("label", FAILED, "--as", "agent_error", "--discrepancy", found, "--severity", "high", "--note", "7")
    [label] = cli.json("labels")
    expected = {"trial": shown["id"], "label": "agent_error", "reviewer": "tester", "discrepancy": found}
    assert label.items() >= (expected | {"step": None, "severity": "high", "note": "7"}).items()
    earlier, later = cli.json("labels", "--history")
    assert (earlier["label"], later) == ("escalate", label) and earlier["at"] < later["at"]

    for wrong in (["--discrepancy", "none"], ["--step", 2], ["--step", 10**20], ["--severity", "huge"]):
        cli("label", FAILED, "--as", "escalate", *wrong, code=2)
    cli("label", FAILED, code=2)
    cli("rule", FAILED, "--verdict", "pass", "--note", " ", code=2)
    assert len(cli.json("labels", "--history")) == 2


def test_reviewers_who_differ_on_the_same_thing(cli, recorded):
    assert not disputed_after(cli, FAILED, "one", "agent_error")
    assert not disputed_after(cli, FAILED, "one", "environment_fault")
    assert not disputed_after(cli, FAILED, "two", "agent_error", "--step", 1)
    assert disputed_after(cli, FAILED, "two", "agent_error")
    assert cli.json("report")["review"]["agreement"] == 0
    assert not disputed_after(cli, FAILED, "two", "escalate")
    assert cli.json("report")["review"]["agreement"] == 1
    assert disputed_after(cli, FAILED, "three", "agent_error")
    assert not disputed_after(cli, FAILED, "three", None)


def test_an_excused_failure_is_disputed_until_ruled_on_and_reopens(cli, recorded):
    assert not disputed_after(cli, PASSED, "one", "acceptable")
    assert disputed_after(cli, "ledger/reckless/1", "one", "acceptable")
    assert disputed_after(cli, FAILED, "one", "check_wrong")
    ruled = rule(cli, FAILED, "fail")
    assert (ruled["disputed"], ruled["ruling"]) == (False, "fail")
    assert not disputed_after(cli, FAILED, "two", "agent_error", "--step", 1)
    assert disputed_after(cli, FAILED, "three", "acceptable", "--step", 0)
    ruled = rule(cli, FAILED, "pass")
    assert (ruled["disputed"], ruled["ruling"], ruled["verdict"]) == (False, "pass", "fail")
    report = cli.json("report")
    assert (report["passed"], report["ruled"]["passed"]) == (3, 4)
    assert disputed_after(cli, FAILED, "two", "agent_error")


def test_a_label_from_a_slow_clock_still_comes_after_the_ruling(cli, recorded, store):
    rule(cli, FAILED, "fail")
    late = Label(find_trial(store, FAILED), "acceptable", "one", at="2001-01-01T00:00:00.000000+00:00")
    add_reviews(store, find_run(store).id, [late])
    assert cli.json("show", FAILED)["disputed"]


def test_a_regrade_reopens_only_where_the_discrepancies_change(cli, recorded):
    rule(cli, FAILED, "fail")
    rule(cli, "ledger/reckless/1", "fail")
    suite = json.loads(recorded.suite.read_text())
    suite["tasks"][1]["says"] = ["receipt"]
    recorded.suite.write_text(json.dumps(suite))
    cli("regrade", "ledger", "--suite", recorded.suite)
    assert [(trial["task"], trial["repeat"]) for trial in cli.json("trials", "--disputed")] == [("flaky", 2)]


def test_a_verdict_that_differs_from_the_logs(cli, store):
    run, task = RunRecord("log", "scripted/test", repeats=2, tasks=1), TaskRecord("a")
    summaries = [
        TrialSummary(new_id(), run.id, "a", repeat, verdict="fail", source_verdict=logged)
        for repeat, logged in enumerate(("pass", "fail"), 1)
    ]
    with store.writing() as connection:
        insert_run(store, connection, run, [task], exact_name=True)
        add_trials(connection, run, 0, [TrialRecord(each, task, [], Judgement("fail")) for each in summaries])
    assert [trial["disputed"] for trial in cli.json("trials")] == [True, False]
    assert not rule(cli, "log/a/1", "fail")["disputed"]


@on_sqlite
def test_a_label_on_a_trial_is_about_each_of_its_discrepancies(cli, recorded):
    part = "--discrepancy", cli.json("show", FAILED)["discrepancies"][0]["id"]
    assert not disputed_after(cli, FAILED, "one", "agent_error")
    assert not disputed_after(cli, FAILED, "two", "escalate", *part)
    assert disputed_after(cli, FAILED, "two", "environment_fault", *part)
    assert not disputed_after(cli, FAILED, "one", "environment_fault", *part)


@on_sqlite
def test_a_label_may_carry_the_teams_own_word(cli, recorded):
    given = cli.json("label", FAILED, "--as", "Agent_Error/Wrong/amount", "--reviewer", "one")
    assert (given["label"], given["detail"]) == ("agent_error", "Wrong/amount")
    assert not disputed_after(cli, FAILED, "two", "agent_error/guessed")
    for name, count in (("agent_error", 1), ("agent_error/wrong/amount", 1), ("agent_error/other", 0)):
        assert len(cli.json("trials", "--label", name)) == count
    for wrong in ("agent_error/", "typo/word", "/word", "agent_error/a\x1b", "agent_error/" + "x" * 101):
        cli("label", FAILED, "--as", wrong, code=2)


def test_a_ruling_says_which_label_stands_and_can_be_undone(cli, recorded):
    disputed_after(cli, FAILED, "one", "agent_error")
    assert disputed_after(cli, FAILED, "two", "check_wrong")
    assert not cli.json("rule", FAILED, "--verdict", "fail", "--label", "agent_error", "--note", "So.")[
        "disputed"
    ]
    assert not disputed_after(cli, FAILED, "three", "agent_error")
    assert rule(cli, FAILED, "pass")["ruling"] == "pass"
    assert cli.json("rule", FAILED, "--undo")["ruling"] == "fail"
    assert disputed_after(cli, FAILED, "three", "environment_fault")
    disputed_after(cli, FAILED, "three", None)
    undone = cli.json("rule", FAILED, "--undo")
    assert (undone["ruling"], undone["disputed"], len(cli.json("labels"))) == (None, True, 2)
    assert "no ruling" in cli("rule", FAILED, "--undo", code=2).err
    cli("rule", FAILED, "--verdict", "pass", code=2)


@on_sqlite
def test_a_second_reviewer_sees_nothing_of_a_trial_before_labelling_it(cli, recorded):
    def waiting():
        return {trial for group in cli.json("queue", "--unreviewed") for trial in group["trials"]}

    failed = {trial["id"] for trial in cli.json("trials", "--verdict", "fail")}
    for trial in (FAILED, "ledger/reckless/1"):
        disputed_after(cli, trial, "other", "agent_error")
    assert cli.json("labels", "--blind") == [] and waiting() == failed
    own = cli.json("label", FAILED, "--as", "agent_error")["trial"]
    assert [label["trial"] for label in cli.json("labels", "--blind")] == [own, own]
    assert waiting() == failed - {own}
