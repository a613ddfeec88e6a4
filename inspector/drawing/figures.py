"""A run's figures: the headline metrics, the progress of a recording, and the state of the review."""

from collections.abc import Iterator
from typing import NamedTuple

from inspector.drawing.lines import Line, clip, heading, joined, meter, pad, prose
from inspector.drawing.marks import duration
from inspector.models.live_run import LiveRun
from inspector.text import counted, percent
from recorder.review.metrics import Figures
from recorder.review.report import Report
from recorder.review.statistics import Score, pass_interval

STATUSES = {
    "running": ("● recording", "accent bold"),
    "paused": ("‖ paused", "warn bold"),
    "stopped": ("■ stopped", "warn bold"),
    "interrupted": ("◌ dead: interrupted", "bad bold"),
    "finished": ("", ""),
}


class _Metric(NamedTuple):
    name: str
    meaning: str
    short_meaning: str
    value: str
    share: float | None
    interval: tuple[float, float] | None
    tone: str


def headline(live_run: LiveRun, width: int, height: int) -> Iterator[Line]:
    metrics = _watched_metrics(live_run) if live_run.run.watching else _metrics(live_run.figures)
    shares = [25, 26, 29, 20] if len(metrics) == 4 and width < 108 else [100 // len(metrics)] * len(metrics)
    columns = [width * share // 100 for share in shares]
    tiles = [
        _tile(metric, column - 3, height > 2 and width >= 108)
        for metric, column in zip(metrics, columns, strict=True)
    ]
    for parts in zip(*tiles, strict=True):
        yield [span for part, column in zip(parts, columns, strict=True) for span in pad(part, column)]


def progress(live_run: LiveRun) -> Line:
    run, figures = live_run.run, live_run.figures
    parts = [STATUSES[run.status]]
    if run.watching:
        parts = [("● watching", "accent bold")] if run.status == "running" else parts
    elif run.status != "finished":
        parts.append((f"{live_run.done:,}/{live_run.planned:,}", ""))
    if run.status == "running" and (left := live_run.seconds_left()) is not None:
        parts.append((f"{duration(left) if left >= 60 else f'{left:.0f}s'} left", "muted"))
    if live_run.held:
        parts.append((f"◆ {len(live_run.held)} held", "warn bold"))
    if not run.live:
        parts += [(f"{figures.passed:,} passed", "good"), (f"{figures.failed:,} failed", "bad")]
    unscored = {"in error": figures.errors, "ungraded": figures.ungraded, "steered": figures.steered}
    parts += [(f"{count:,} {name}", "warn") for name, count in unscored.items() if count]
    return joined(parts)


def ruled_figures(report: Report, width: int) -> Iterator[Line]:
    review = report.review
    yield [*pad([], 15), *pad([("machine", "muted")], 9), ("with rulings", "muted")]
    for machine, ruled in zip(_metrics(report.machine), _metrics(report.ruled), strict=True):
        tone = "accent bold" if ruled.value != machine.value else ""
        yield [*pad([(machine.name, "")], 15), *pad([(machine.value, "")], 9), (ruled.value, tone)]
    yield heading("Review", width)
    yield reviewed(review.reviewed, review.to_review, width)
    yield from prose(f"{review.disputed:,} disputed, {counted(review.rulings, 'ruling')}", width, "")
    people = counted(review.reviewers, "reviewer")
    if review.compared:
        kappa = "" if review.kappa is None else f" (kappa {review.kappa:.2f})"
        people += f" agree on {percent(review.agreement, 0)} of {counted(review.compared, 'pair')}{kappa}"
    yield from prose(people, width, "")


def reviewed(done: int, total: int, width: int) -> Line:
    words = f"{done:,} of {total:,} reviewed "
    return clip([(words, ""), *meter(done / (total or 1), min(20, width - len(words)), "good")], width)


def _metrics(figures: Figures) -> list[_Metric]:
    k, tasks = figures.repeats, figures.tasks
    first = figures.pass_at.get("1")
    attempts = _Metric(
        "pass@1", "attempts that pass", "of attempts", percent(first), first, figures.interval, "accent"
    )
    silent = _Metric(
        "silent",
        "failures with no error",
        "of failures",
        f"{figures.silent_failures:,}/{figures.failed:,}",
        figures.silent_failures / figures.failed if figures.failed else None,
        None,
        "bad",
    )
    if k < 2:
        return [attempts, silent]

    def of_tasks(name: str, meaning: str, short: str, count: int, tone: str) -> _Metric:
        complete = not figures.running and figures.tasks_at.get("1") == tasks  # or untried tasks would count
        interval = pass_interval([Score(int(task < count), 1) for task in range(tasks)]) if complete else None
        return _Metric(name, meaning, short, f"{count:,}/{tasks:,}", count / (tasks or 1), interval, tone)

    once = of_tasks(f"pass@{k}", "tasks solved at least once", "solved once", figures.solved_once, "good")
    always = of_tasks(
        f"observed {k}/{k}", "tasks solved every time", "solved always", figures.solved_always, "agent"
    )
    return [attempts, once, always, silent]


def _watched_metrics(live_run: LiveRun) -> list[_Metric]:
    """A conversation has no task to solve. It can only do what it must not."""
    figures = live_run.figures
    judged = figures.passed + figures.failed

    def share(name: str, meaning: str, short: str, count: int, tone: str) -> _Metric:
        return _Metric(name, meaning, short, f"{count:,}", count / judged if judged else None, None, tone)

    ended = live_run.done / (figures.trials or 1)
    going = f"{figures.running:,} going on"
    return [
        _Metric("all", f"conversations, {going}", going, f"{figures.trials:,}", ended, None, "accent"),
        share("clean", "broke nothing", "broke nothing", figures.passed, "good"),
        share("failed", "by a rule or a change", "rule or change", figures.failed, "bad"),
        share("forbidden", "made a forbidden change", "of those", figures.forbidden, "bad"),
    ]


def _tile(metric: _Metric, width: int, roomy: bool) -> list[Line]:
    title = [(metric.name + " ", "bold"), (metric.value, f"{metric.tone} bold")]
    low, high = (round(100 * end) for end in metric.interval or (0, 0))
    if not roomy:
        interval = f" {low}–{high}%" if metric.interval else ""
        return [title, [(metric.short_meaning + interval, "muted")]]
    if metric.interval:
        title.append((f"  95%: {low}–{high}%" if width > 32 else f" {low}–{high}%", "muted"))
    return [
        clip(title, width),
        meter(metric.share or 0, width, metric.tone),
        clip([(metric.meaning, "muted")], width),
    ]
