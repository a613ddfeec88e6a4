"""The statistics against SciPy, against brute force, and by how often an interval holds the truth."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from recorder.records.runs import RunRecord, TrialSummary
from recorder.review.comparison import Comparison, TaskChange
from recorder.review.metrics import count_kinds, figures
from recorder.review.statistics import (
    Score,
    fisher_p,
    paired_interval,
    pass_curves,
    pass_interval,
    t_critical,
    within_tasks_p,
)

scores = st.integers(1, 12).flatmap(lambda n: st.builds(Score, st.integers(0, n), st.just(n)))
STUDIES = 1000
LEAST_COVERAGE = 0.93  # three standard errors under 95%
RATES = {
    "spread": lambda rng, size: rng.beta(2, 2, size),
    "all or nothing": lambda rng, size: rng.beta(0.2, 0.3, size),
    "mostly solved": lambda rng, size: rng.beta(4.5, 0.5, size),
    "alike": lambda rng, size: np.full(size, 0.3),
}
MEANS = {"spread": 0.5, "all or nothing": 0.4, "mostly solved": 0.9, "alike": 0.3}
SIZES = [(5, 1), (5, 20), (20, 4), (50, 1), (50, 4)]


@pytest.mark.parametrize("freedom", [1, 2, 3, 4, 9, 49, 506, 5001])
def test_t_agrees_with_scipy(freedom):
    assert t_critical(freedom) == pytest.approx(stats.t.ppf(0.975, freedom), rel=1e-9)


@settings(max_examples=30)
@given(scores, scores)
def test_fisher_agrees_with_scipy(higher, lower):
    table = [[score.passed, score.scored - score.passed] for score in (higher, lower)]
    assert fisher_p(higher, lower) == pytest.approx(stats.fisher_exact(table, alternative="greater").pvalue)


@settings(max_examples=30)
@given(st.lists(st.tuples(scores, scores), min_size=2, max_size=30))
def test_the_paired_interval_is_scipys_with_two_tasks_added(pairs):
    before, after = ([score.passed / score.scored for score in side] for side in zip(*pairs, strict=True))
    differences = np.subtract(after, before)
    low, high = paired_interval(differences.tolist())
    theirs = stats.ttest_rel([*after, 0, 1], [*before, 1, 0]).confidence_interval()
    assert (low, high) == pytest.approx(tuple(np.clip(theirs, -1, 1)), abs=1e-9)
    assert low <= differences.mean() <= high


@settings(max_examples=30)
@given(scores, st.integers(1, 12))
def test_pass_curves_agree_with_the_hypergeometric(score, k):
    any_passes, all_pass, counts = (curve[k - 1] for curve in pass_curves([score], 12))
    if k > score.scored:
        assert (any_passes, all_pass, counts) == (None, None, 0)
    else:
        theirs = stats.hypergeom.pmf([0, k], score.scored, score.passed, k)
        assert (1 - any_passes, all_pass) == pytest.approx(tuple(theirs), abs=1e-9)


@settings(max_examples=30)
@given(st.lists(st.lists(st.sampled_from(["pass", "fail", "error"]), min_size=4, max_size=4), min_size=1))
def test_a_runs_figures_agree_with_counting_every_subset(grid):
    summaries = [
        TrialSummary("", "", str(task), repeat, verdict=verdict)
        for task, row in enumerate(grid)
        for repeat, verdict in enumerate(row, 1)
    ]
    ours = figures(RunRecord("r", "m", repeats=4, tasks=len(grid)), count_kinds(summaries))
    rows = [[verdict == "pass" for verdict in row if verdict != "error"] for row in grid]
    for k in range(1, 5):
        for curve, holds in ((ours.pass_at, any), (ours.pass_all, all)):
            shares = [np.mean([*map(holds, combinations(row, k))]) for row in rows if len(row) >= k]
            assert curve[str(k)] == (pytest.approx(np.mean(shares)) if shares else None)
    assert ours.solved_always == sum(row == ["pass"] * 4 for row in grid)
    assert ours.pass_at_1_floor == pytest.approx(np.mean(np.array(grid) == "pass"))


@pytest.mark.parametrize("passed", [0, 1, 21, 50])
def test_with_one_repeat_the_interval_is_wilsons_at_the_level_of_t(passed):
    level = 2 * stats.norm.cdf(stats.t.ppf(0.975, 49)) - 1
    theirs = stats.binomtest(passed, 50).proportion_ci(level, method="wilson")
    assert pass_interval([Score(int(task < passed), 1) for task in range(50)]) == pytest.approx(tuple(theirs))


@pytest.mark.parametrize("shape", RATES)
@pytest.mark.parametrize(("tasks", "repeats"), SIZES)
def test_the_interval_of_pass_at_1_holds_the_truth(shape, tasks, repeats):
    rng = np.random.default_rng(1)
    studies = rng.binomial(repeats, RATES[shape](rng, (STUDIES, tasks))).tolist()
    intervals = [pass_interval([Score(passed, repeats) for passed in study]) for study in studies]
    assert np.mean([low <= MEANS[shape] <= high for low, high in intervals]) >= LEAST_COVERAGE


def paired_intervals(shape, tasks, repeats, share_fixed):
    """The second agent always solves a share of the tasks, and is run an uneven number of times."""
    rng = np.random.default_rng(2)
    before = RATES[shape](rng, (STUDIES, tasks))
    after = np.where(rng.random(before.shape) < share_fixed, 1, before)
    uneven = rng.integers(1, repeats + 1, before.shape)
    differences = rng.binomial(uneven, after) / uneven - rng.binomial(repeats, before) / repeats
    return [paired_interval(study) for study in differences.tolist()]


@pytest.mark.parametrize("shape", RATES)
@pytest.mark.parametrize(("tasks", "repeats"), SIZES)
@pytest.mark.parametrize("share_fixed", [0, 0.1, 0.6])
def test_the_paired_interval_holds_the_truth(shape, tasks, repeats, share_fixed):
    truth = share_fixed * (1 - MEANS[shape])
    intervals = paired_intervals(shape, tasks, repeats, share_fixed)
    assert np.mean([low <= truth <= high for low, high in intervals]) >= LEAST_COVERAGE


def test_the_paired_interval_finds_a_real_gain():
    assert np.mean([low > 0 for low, _ in paired_intervals("spread", 50, 4, 0.5)]) > 0.9


def test_the_test_within_tasks_counts_every_way_to_share_out_each_tasks_passes():
    assert within_tasks_p([(Score(2, 2), Score(0, 2))] * 2) == pytest.approx(1 / 36)
    assert within_tasks_p([(Score(1, 1), Score(0, 1)), (Score(0, 1), Score(1, 1))]) == pytest.approx(3 / 4)
    assert within_tasks_p([(Score(5, 5), Score(5, 5))]) == 1


@pytest.mark.parametrize(
    ("scores", "conclusion"),
    [
        ([(10, 0, 10)] * 3, "worse"),
        ([(10, 0, 10)] * 4 + [(10, 10, 10)] * 4, "worse"),
        ([(0, 10, 10)] * 3, "better"),
        ([(9, 8, 10)] * 3, "noise"),
        ([(1, 0, 1)] * 3, "unknown"),
        ([(1, 1, 1)] * 3, "noise"),
    ],
)
def test_few_tasks_are_compared_by_their_repeats(scores, conclusion):
    tasks = [TaskChange("", Score(was, n), Score(now, n)) for was, now, n in scores]
    changes = [(now - was) / n for was, now, n in scores]
    found = Comparison(None, None, tasks, [], sum(changes) / len(changes), paired_interval(changes), [], [])
    assert found.conclusion == conclusion
