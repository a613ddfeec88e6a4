"""Cursors, lines and alignment, without a screen."""

import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from inspector.actions import actions_of
from inspector.drawing.lines import clip, plain, width_of, wrap
from inspector.drawing.values import marked
from inspector.models.reviewed_trial import load_reviewed_trial
from inspector.models.timeline import Cursor
from inspector.screens import calls, disputes, escalations, queue, run, runs, side_by_side, trial
from inspector.screens.base import SharedActions
from recorder.diagnosis.calls.required import Call
from recorder.review.alignment import align, first_divergence
from recorder.store.database import Store
from recorder.store.runs import list_runs
from recorder.store.trials import list_trials

SCREENS = [
    run.RunScreen,
    runs.RunsScreen,
    trial.TrialScreen,
    calls.CallsScreen,
    queue.QueueScreen,
    disputes.DisputesScreen,
    escalations.EscalationsScreen,
    side_by_side.SideBySideScreen,
]
spans = st.lists(st.tuples(st.text("ab 漢\n\x1b\t\r", max_size=30), st.sampled_from(["", "bad"])), max_size=5)
call_lists = st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 2)), max_size=12).map(
    lambda moves: [Call(step, tool, {"n": n}, True) for step, (tool, n) in enumerate(moves, 1)]
)


@pytest.fixture(scope="module")
def reviewed_trials(samples):
    with Store(samples) as store:
        return [
            load_reviewed_trial(store, run, each.id)
            for run in list_runs(store)
            for each in list_trials(store, run)
        ]


@given(spans, st.integers(4, 40))
def test_lines_fit_and_wrapping_loses_no_letter(line, width):
    assert width_of(clip(line, width)) <= width
    wrapped = list(wrap(line, width))
    assert all(width_of(each) <= width and plain(each).isprintable() for each in wrapped)
    assert re.findall("[ab漢]", "".join(map(plain, wrapped))) == re.findall("[ab漢]", plain(line))


def test_only_the_words_that_differ_are_marked():
    line = marked("lorem " * 500 + "ships on Monday by air", "lorem " * 500 + "ships on Friday by air", "bad")
    assert [text for text, tone in line if tone] == ["Monday"]


@given(call_lists, call_lists)
def test_alignment_keeps_every_call_in_order(left, right):
    pairs = align(left, right)
    assert [pair.left for pair in pairs if pair.left] == left
    assert [pair.right for pair in pairs if pair.right] == right
    assert all(pair.left.tool == pair.right.tool for pair in pairs if pair.left and pair.right)
    shared = next((n for n, (a, b) in enumerate(zip(left, right, strict=False)) if a != b), None)
    if shared is None and len(left) != len(right):
        shared = min(len(left), len(right))
    assert first_divergence(pairs) == shared


def test_a_trial_opens_on_the_call_behind_its_worst_discrepancy(reviewed_trials):
    for reviewed in reviewed_trials:
        cursor, found = Cursor(reviewed), reviewed.trial.judgement.discrepancies
        if found and found[0].step:
            assert (cursor.step, cursor.entry.call.called.tool) == (found[0].step, found[0].tool)
        else:
            assert cursor.entry is cursor.entries[-1]


def test_the_quick_standing_agrees_with_the_full_judgement_at_every_step(reviewed_trials):
    for reviewed in reviewed_trials:
        for step in range(reviewed.reader.last_step + 1):
            quick, full = reviewed.reader.standing(step), reviewed.reader.state_discrepancies(step)
            assert {each.id for each in quick} == {each.id for each in full}


@pytest.mark.parametrize("screen", SCREENS)
def test_every_action_exists_and_is_documented(screen):
    manual = (Path(__file__).parents[2] / "docs" / "inspector.md").read_text("utf-8")
    owners = {"": screen} | {each.NAME: each for each in SharedActions.__subclasses__()}
    for action in actions_of(screen.PLACE):
        assert action.owner == "app" or hasattr(owners[action.owner], "action_" + action.method)
        assert f"`{action.shown_keys[0]}`" in manual
