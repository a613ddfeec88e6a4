"""The figures of runs that are uneven, from rows written as an import writes them."""

import pytest

from recorder.records.runs import RunRecord, TaskRecord, TrialRecord, TrialSummary, new_id
from recorder.records.verdicts import Judgement
from recorder.review.decisions import give_ruling
from recorder.review.metrics import count_kinds, figures
from recorder.review.report import report_of
from recorder.store.runs import insert_run, next_revision
from recorder.store.trial_writes import add_trials
from recorder.store.trials import find_trial, list_trials, load_trial

VERDICTS = {"P": "pass", "F": "fail", "E": "error", "I": "interrupted", "U": "ungraded", "S": "pass"}


def run_of(store, **tasks):
    """A word is one repeat's attempts, oldest first. S is a pass that was steered."""
    run = RunRecord("study", "scripted/test", repeats=3, tasks=len(tasks))
    with store.writing() as connection:
        insert_run(store, connection, run, [TaskRecord(task) for task in tasks], exact_name=True)
        for task, words in tasks.items():
            for repeat, word in enumerate(words.split(), 1):
                for attempt, letter in enumerate(word, 1):
                    summary = TrialSummary(new_id(), run.id, task, repeat, attempt, verdict=VERDICTS[letter])
                    summary = summary._replace(steered=letter == "S", input_tokens=2**31, output_tokens=1)
                    trial = TrialRecord(summary, TaskRecord(task), [], Judgement(summary.verdict))
                    add_trials(connection, run, next_revision(connection, run.id), [trial])
    return run


def test_each_k_averages_the_tasks_with_that_many_scored_trials(store):
    run = run_of(store, a="P P P", b="P F E", c="P S I", d="E U E")
    report = report_of(store, run)
    got = report.machine
    assert (got.trials, got.passed, got.failed, got.errors, got.steered) == (12, 5, 1, 3, 1)
    assert got.tasks_at == {"1": 3, "2": 2, "3": 1}
    assert got.pass_at == pytest.approx({"1": (1 + 1 / 2 + 1) / 3, "2": 1, "3": 1})
    assert got.pass_all == pytest.approx({"1": (1 + 1 / 2 + 1) / 3, "2": 1 / 2, "3": 1})
    assert (got.solved_once, got.solved_always) == (3, 1)
    assert got.pass_at_1_floor == pytest.approx((1 + 1 / 3 + 1 / 2 + 0) / 4)
    assert got == figures(run, count_kinds(list_trials(store, run, all_attempts=True)))
    assert report.to_json()["input_tokens"] == 12 * 2**31


def test_reruns_count_once_and_do_not_lift_the_floor(store):
    run = run_of(store, a="EP EEP P", b="IP F P")
    got = report_of(store, run).machine
    assert (got.trials, got.passed, got.errors, got.retried, got.solved_always) == (6, 5, 0, 4, 1)
    assert (got.pass_at["1"], got.pass_at_1_floor) == pytest.approx((5 / 6, 1 / 3))
    assert load_trial(store, find_trial(store, "study/a/2")).summary.attempt == 3


def test_with_nothing_scored_there_is_no_figure(store):
    got = report_of(store, run_of(store, a="E E", b="")).machine
    assert got.pass_at == got.pass_all == {"1": None, "2": None, "3": None}
    assert (got.interval, got.pass_at_1_floor) == (None, 0)


def test_rulings_change_only_the_ruled_figures(store):
    run = run_of(store, a="P F U", b="P P P")
    before = report_of(store, run).machine
    for place, verdict in (("a/2", "pass"), ("a/3", "pass"), ("b/1", "fail"), ("b/2", "fail")):
        give_ruling(store, load_trial(store, find_trial(store, f"study/{place}")), verdict, "why", "one")
    report = report_of(store, run)
    assert report.machine == before
    assert (report.ruled.passed, report.ruled.failed, report.ruled.ungraded) == (4, 2, 0)
    assert report.ruled.pass_at["1"] == pytest.approx((1 + 1 / 3) / 2)
