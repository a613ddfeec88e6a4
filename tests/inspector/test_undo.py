"""Undoing any series of review actions restores the queue, the escalations and every gate, step by step."""

import random
from itertools import product

import pytest

from inspector.cli.gates import Gates
from inspector.models.review_session import Reviewer, ReviewSession, Subject
from recorder.errors import BadInput
from recorder.records.escalations import STATUSES
from recorder.records.labels import LABELS, PARTIES, SEVERITIES, current_labels
from recorder.review.escalations import list_escalations
from recorder.review.queue import queue_by_why, queue_of
from recorder.review.report import report_of
from recorder.store.database import Store
from recorder.store.reviews import label_history
from recorder.store.runs import list_runs
from recorder.store.trials import list_trials, load_trial
from tests.store.stockroom import Stockroom
from tests.store.test_causes import mixed_run

pytestmark = pytest.mark.slow

GATES = [Gates(max_regressed=0), Gates(max_regressed=1), Gates(fail_under=0.3), Gates(max_forbidden=3)]


def all_that_shows(store):
    shown = [each.to_json() for each in list_escalations(store)]
    for run in list_runs(store):
        report = report_of(store, run)
        shown += [report.to_json(), [gate.met_by(report) for gate in GATES], list_trials(store, run)]
        shown += [group.to_json() for group in (*queue_of(store, run), *queue_by_why(store, run))]
        shown += current_labels(label_history(store, run))
    return shown


def act(session, dice):
    store, pick = session.store, dice.choice
    run = pick(list_runs(store))
    trial = load_trial(store, pick([each for each in list_trials(store, run) if each.repeat == 1]).id)
    name, escalation = trial.summary.id, pick(list_escalations(store))
    parts = [None, *(found.id for found in trial.judgement.discrepancies)]
    target = pick(
        [Subject(name, pick(parts), None, ""), pick(queue_of(store, run) + queue_by_why(store, run))]
    )
    about = {"title": f"Title {dice.random()}", "owner": pick(["", "stores"]), "severity": pick(SEVERITIES)}
    actions = [
        lambda: session.label(run, target, pick(LABELS), severity=about["severity"]),
        lambda: session.label(run, target, "escalate"),
        lambda: session.escalate(run, target, **about),
        lambda: session.rule(run, trial, pick(["pass", "fail"]), "A reason.", pick([None, *LABELS])),
        lambda: session.withdraw_ruling(run, name),
        lambda: session.set_cause(
            run, name, pick(["invented", "unrequired"]), pick(PARTIES), step=pick([1, 2])
        ),
        lambda: session.change(escalation, status=pick(STATUSES)),
        lambda: session.change(escalation, status="fixed"),
        lambda: session.change(escalation, **about),
        lambda: session.change(escalation, take_out=escalation.trials[-pick([1, 2, 4]) :]),
    ]
    pick(actions)()


@pytest.mark.parametrize("seed", [1, 2])
def test_undo_restores_everything_after_random_actions(cli, tmp_path, seed):
    stockroom = Stockroom(cli, tmp_path)
    mixed_run(stockroom, "before")
    for number, by in ((1, "why"), (2, "path")):
        cli("escalate", "before/b2/1", "--by", by)
        cli("escalations", number, "--status", "fixed")
    mixed_run(stockroom, "after")
    # These settled disputes would reopen if an undo gave an old label a new date.
    for run, task in product(("before", "after"), ("a1", "b2")):
        cli("label", f"{run}/{task}/1", "--as", "acceptable", "--reviewer", "one")
        cli("rule", f"{run}/{task}/1", "--verdict", "fail", "--note", "It is wrong.")
    dice, done, changes = random.Random(seed), [], 0
    with Store() as store:
        sessions = [ReviewSession(store, Reviewer(name)) for name in ("one", "two")]
        shown = all_that_shows(store)
        for turn in range(70):
            if turn < 45 and (not done or dice.random() < 0.7):
                try:
                    act(session := dice.choice(sessions), dice)
                except BadInput:
                    assert all_that_shows(store) == shown
                    continue
                done.append((session, shown))
                shown = all_that_shows(store)
                changes += shown != done[-1][1]
            elif done:
                session, shown = done.pop()
                session.undo()
                assert all_that_shows(store) == shown
    assert not done and changes > 15
    assert cli.json("report", "after", "--max-regressed", 1, code=1)["regressed"] == [1, 2]
