"""Estimates over tasks. Repeats of one task are not independent, so the task is the unit throughout."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from statistics import quantiles
from typing import NamedTuple

_NEGLIGIBLE = 1e-30


class Score(NamedTuple):
    """How many of one task's scored trials passed."""

    passed: int
    scored: int


class Latency(NamedTuple):
    """Percentiles of a trial's seconds. None where no trial says."""

    p50: float | None = None
    p95: float | None = None


def latency_of(seconds: Iterable[float | None]) -> Latency:
    """The percentiles of some durations, interpolated between the two nearest trials."""
    known = [each for each in seconds if each is not None]
    if len(known) < 2:
        return Latency(*known, *known)
    cuts = quantiles(known, n=20, method="inclusive")
    return Latency(round(cuts[9], 6), round(cuts[18], 6))


def pass_curves(
    scores: Sequence[Score], most: int
) -> tuple[list[float | None], list[float | None], list[int]]:
    """Unbiased pass@k and pass^k for k from 1, and how many tasks have the k trials that each needs."""
    any_sums, all_sums, counts = [0.0] * most, [0.0] * most, [0] * most
    for (passed, scored), tasks in Counter(scores).items():
        all_fail = all_pass = 1.0
        for drawn in range(min(scored, most)):
            all_fail *= max(scored - passed - drawn, 0) / (scored - drawn)
            all_pass *= max(passed - drawn, 0) / (scored - drawn)
            any_sums[drawn] += tasks * (1 - all_fail)
            all_sums[drawn] += tasks * all_pass
            counts[drawn] += tasks

    def means(sums: list[float]) -> list[float | None]:
        return [
            round(total / count, 12) if count else None for total, count in zip(sums, counts, strict=True)
        ]

    return means(any_sums), means(all_sums), counts


def pass_interval(scores: Sequence[Score]) -> tuple[float, float] | None:
    """The 95% interval of pass@1: Wilson's, at the sample size that the spread between tasks is worth.

    A plain t interval has no width when all tasks score alike, and leaves [0, 1] near its ends.
    """
    rates = [passed / scored for passed, scored in scores if scored]
    if len(rates) < 2:
        return None
    mean = sum(rates) / len(rates)
    variance = sum((rate - mean) ** 2 for rate in rates) / (len(rates) - 1) / len(rates)
    size: float = len(rates)
    if 0 < mean < 1:
        trials = sum(scored for _, scored in scores)
        size = max(size, min(mean * (1 - mean) / variance, trials) if variance else trials)
    pull = t_critical(len(rates) - 1) ** 2 / size
    centre = (mean + pull / 2) / (1 + pull)
    reach = math.sqrt(pull * mean * (1 - mean) + pull**2 / 4) / (1 + pull)
    return max(0.0, round(centre - reach, 12)), min(1.0, round(centre + reach, 12))


def paired_interval(differences: Sequence[float]) -> tuple[float, float] | None:
    """The 95% t interval of the mean change in a task's pass rate, after adding a task of +1 and one of -1.

    That is Bonett and Price's adjustment. Without it a few tasks that happen to agree would look certain.
    """
    if len(differences) < 2:
        return None
    padded = [*differences, -1.0, 1.0]
    centre = sum(padded) / len(padded)
    variance = sum((each - centre) ** 2 for each in padded) / (len(padded) - 1) / len(padded)
    reach = t_critical(len(padded) - 1) * math.sqrt(variance)
    return max(-1.0, round(centre - reach, 12)), min(1.0, round(centre + reach, 12))


def fisher_p(higher: Score, lower: Score) -> float:
    """The chance that `higher` would get this many of the passes, or more, if both had one pass rate."""
    return within_tasks_p([(higher, lower)])


def within_tasks_p(pairs: Sequence[tuple[Score, Score]]) -> float:
    """The chance that the first of each task's two scores would get this many passes in all, or more.

    It supposes that each task has one pass rate, and is exact: Fisher's test, with a stratum for each task.
    """
    chances = {0: 1.0}
    for first, second in pairs:
        passes = first.passed + second.passed
        ways = math.comb(first.scored + second.scored, passes)
        following: defaultdict[int, float] = defaultdict(float)
        for own in range(max(0, passes - second.scored), min(passes, first.scored) + 1):
            chance = math.comb(first.scored, own) * math.comb(second.scored, passes - own) / ways
            for total, so_far in chances.items():
                following[total + own] += so_far * chance
        chances = {total: chance for total, chance in following.items() if chance > _NEGLIGIBLE}
    seen = sum(first.passed for first, _ in pairs)
    return sum(chance for total, chance in chances.items() if total >= seen)


@cache
def t_critical(freedom: int, confidence: float = 0.95) -> float:
    """The two-sided critical value of Student's t. SciPy is too heavy to load for one number."""
    low, high = 0.0, math.pi / 2
    for _ in range(48):
        middle = (low + high) / 2
        low, high = (middle, high) if _t_mass(middle, freedom) < confidence else (low, middle)
    return math.sqrt(freedom) * math.tan(low)


def _t_mass(angle: float, freedom: int) -> float:
    """P(|T| < t) where t = sqrt(freedom) tan(angle), by the finite series for whole degrees of freedom."""
    odd, cosine = freedom % 2, math.cos(angle)
    term, total = cosine**odd, 0.0
    for power in range(odd, freedom - 1, 2):
        total += term
        term *= cosine**2 * (power + 1) / (power + 2)
    return 2 / math.pi * (angle + math.sin(angle) * total) if odd else math.sin(angle) * total
