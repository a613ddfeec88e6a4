"""Cursors, lines and alignment, without a screen."""

import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from inspector.actions import ACTIONS, MOVES, actions_of
from inspector.drawing.help import help_lines
from inspector.drawing.lines import clip, plain, width_of, wrap
from inspector.drawing.values import marked
from inspector.models.reviewed_trial import load_reviewed_trial
from inspector.models.timeline import Cursor
from inspector.screens import calls, compare, conversation, escalations, queue, run, runs, trial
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
    conversation.ConversationScreen,
    escalations.EscalationsScreen,
    compare.CompareScreen,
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


def test_a_trial_opens_on_the_call_of_its_cause_or_else_on_its_first_wrong_call(reviewed_trials):
    for reviewed in reviewed_trials:
        cursor, cause = Cursor(reviewed), reviewed.why.cause
        blamed = {found.step: found.tool for found in reviewed.trial.judgement.discrepancies if found.step}
        if blamed:
            of_its_tool = [step for step, tool in blamed.items() if tool == cause.tool]
            step = cause.step if cause.step in blamed else min(of_its_tool or blamed)
            assert (cursor.step, cursor.entry.call.called.tool) == (step, blamed[step])
        elif cause is None:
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
        assert not action.keys or f"`{action.shown_key}`" in manual


@pytest.mark.parametrize("screen", SCREENS)
def test_each_help_fits_one_page_at_80_by_24_with_nothing_cut(screen):
    lines = [plain(line) for line in help_lines(actions_of(screen.PLACE), screen.ABOUT, 76)]
    assert len(lines) <= 21 and "…" not in "".join(lines)


def test_a_key_has_one_meaning():
    keys = [
        key for listed in (*(a.keys for a in ACTIONS), *(m.key for m in MOVES)) for key in listed.split(",")
    ]
    assert [key for key in keys if key and keys.count(key) > 1] == []
