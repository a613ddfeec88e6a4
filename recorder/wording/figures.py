"""A run's figures, each with its name and what it means."""

from collections.abc import Sequence
from typing import NamedTuple

from recorder.review.graded_run import ComparedRun
from recorder.review.metrics import Figures
from recorder.review.report import Report
from recorder.review.statistics import Latency, Score
from recorder.text import counted, percent


class Metric(NamedTuple):
    name: str
    meaning: str
    share: float | None
    fraction: tuple[int, int] | None = None
    """The part and the whole, where the share is one of tasks or of failures."""
    interval: tuple[float, float] | None = None

    @property
    def value(self) -> str:
        if self.fraction is None:
            return percent(self.share)
        return "{:,} of {:,}".format(*self.fraction) if self.fraction[1] else "-"

    @property
    def remark(self) -> str:
        """What follows the value where there is room: its interval, or its share."""
        if self.interval:
            return " (95%: {:.0%} to {:.0%})".format(*self.interval)
        return f" ({self.share:.0%})" if self.fraction and self.share is not None else ""


def metrics_of(figures: Figures) -> list[Metric]:
    """The headline figures. With one repeat, the two that count tasks would only say pass@1 again."""
    by_task = [solved_once(figures), solved_always(figures)] if figures.repeats > 1 else []
    silent = counting(
        "silent failures", "ended well, wrote, no error", figures.silent_failures, figures.failed
    )
    return [pass_at_1(figures), *by_task, silent]


def pass_at_1(figures: Figures) -> Metric:
    return Metric("pass@1", "share of attempts that pass", figures.pass_at.get("1"), None, figures.interval)


def solved_once(figures: Figures) -> Metric:
    name, tasks = f"pass@{figures.repeats}", figures.tasks_at.get("1", 0)
    return counting(name, "tasks solved at least once", figures.solved_once, tasks)


def solved_always(figures: Figures) -> Metric:
    name, tasks = f"observed {figures.repeats}/{figures.repeats}", figures.tasks_at.get("1", 0)
    return counting(name, "tasks solved every time", figures.solved_always, tasks)


def unscored(figures: Figures) -> dict[str, int]:
    """The trials that the figures leave out, counted by the reason."""
    counts = {
        "in error": figures.errors,
        "ungraded": figures.ungraded,
        "interrupted": figures.interrupted,
        "running": figures.running,
        "steered": figures.steered,
    }
    return {reason: count for reason, count in counts.items() if count}


def review_notes(report: Report) -> list[str]:
    """How far the review has come, and how far the reviewers agree. Empty before anyone has begun."""
    review, notes = report.review, []
    if review.reviewers or review.disputed or review.rulings:
        done = f"{review.reviewed:,} of {review.to_review:,} reviewed"
        notes.append(f"Review: {done}, {review.disputed:,} disputed, {counted(review.rulings, 'ruling')}.")
    if review.compared:
        kappa = "" if review.kappa is None else f" (kappa {review.kappa:.2f})"
        pairs = counted(review.compared, "pair")
        notes.append(f"Reviewers agree on {percent(review.agreement, 0)} of {pairs}{kappa}.")
    return notes


def figure_rows(columns: Sequence[ComparedRun]) -> list[list[str]]:
    """A name, and then a figure for each run. A row that no run has a figure for is left out."""
    rows = {
        "passed": [f"{each.passed:,} of {each.scored:,}" if each.scored else "-" for each in columns],
        "pass@1": [percent(each.pass_at_1) for each in columns],
        "cost per success": [_figure(each.cost_per_success, ",.4f") for each in columns],
        "tokens per success": [_figure(each.tokens_per_success, ",.0f") for each in columns],
        "seconds, p50 / p95": [latency_text(each.seconds) for each in columns],
    }
    return [[name, *cells] for name, cells in rows.items() if set(cells) != {"-"}]


def latency_text(seconds: Latency) -> str:
    return "-" if seconds.p50 is None else "{:,.2f} / {:,.2f}".format(*seconds)


def score_text(score: Score | None) -> str:
    return "{}/{}".format(*score) if score else "-"


def counting(name: str, meaning: str, part: int, whole: int) -> Metric:
    return Metric(name, meaning, part / whole if whole else None, (part, whole))


def _figure(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)
