"""A run as one HTML file. It holds no script and may load nothing, so it is safe to send to anyone."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from importlib.resources import files
from itertools import groupby

from recorder.formats.html_trial import MARKS, escaped, trial_section
from recorder.formats.wording import MEANINGS
from recorder.labels import Label, current_labels
from recorder.records import Run, TrialSummary
from recorder.review.metrics import Figures
from recorder.review.queue import Group, queue_of
from recorder.review.report import Report, report_of
from recorder.store.database import Store
from recorder.store.reviews import label_history, ruling_history
from recorder.store.trials import each_trial, list_trials

MOST_DETAILED = 1000
_MOST_CAUSES = 8
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


def write(store: Store, run: Run) -> Iterator[str]:
    report, summaries = report_of(store, run), list_trials(store, run)
    labels: defaultdict[str, list[Label]] = defaultdict(list)
    for label in current_labels(label_history(store, run)):
        labels[label.trial].append(label)
    detailed = sorted(summaries, key=lambda t: (t.verdict == "pass" and not t.labelled, t.verdict != "fail"))
    detailed = detailed[:MOST_DETAILED]
    linked = {summary.id for summary in detailed}
    causes = _causes(queue_of(store, run), linked)
    style = files(__package__).joinpath("html_page.css").read_text("utf-8")
    about = [run.model, run.suite, f"{run.tasks:,} tasks × {run.repeats:,} repeats", run.created[:10]]
    about += [run.status] * (run.status != "finished")
    yield (
        f'<!doctype html>\n<html lang="en"><head><meta charset="utf-8"><title>{escaped(run.name)}</title>'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        f'<meta name="viewport" content="width=device-width, initial-scale=1"><style>{style}</style></head>'
        f"<body><header><h1>{escaped(run.name)}</h1><p>{escaped(' · '.join(filter(None, about)))}</p>"
        f'<p>{_counts(report)}</p></header>\n<div class="figures">{"".join(_cards(report))}</div>\n'
        f'<div class="panels"><section><h2>Chance of passing in k tries</h2>{_plot(report.machine)}</section>'
        f"<section><h2>Failures by cause, worst first</h2>{causes}</section></div>\n"
        '<div class="trials"><nav><h2>Tasks × repeats</h2><table>'
    )
    yield from _grid(summaries, linked)
    yield "</table></nav><main>\n"
    for trial in each_trial(store, run, detailed):
        rulings = ruling_history(store, run, trial.summary.id) if trial.summary.ruling else []
        yield trial_section(trial, labels[trial.summary.id], rulings)
    cut = f"The first {MOST_DETAILED:,} trials can be opened, failures first. " * (
        len(summaries) > len(linked)
    )
    legend = " &ensp; ".join(f"{mark} {verdict}" for verdict, mark in MARKS.items())
    yield f"</main></div><footer>{cut}{legend} &ensp; Written by trialscope.</footer></body></html>\n"


def _counts(report: Report) -> str:
    figures, review = report.machine, report.review
    counts = {"passed": figures.passed, "failed": figures.failed, "in error": figures.errors}
    counts |= {name: getattr(figures, name) for name in ("ungraded", "interrupted", "running", "steered")}
    counts |= {"reviewed": review.reviewed, "disputed": review.disputed}
    listed = ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)
    return f"{figures.trials:,} trials" + (f": {listed}" if listed else "")


def _cards(report: Report) -> Iterator[str]:
    k, interval = report.run.repeats, report.machine.interval
    spread = " (95%: {:.0%} to {:.0%})".format(*interval) if interval else ""
    cards = [
        ("pass@1", f"share of attempts that pass{spread}"),
        (f"pass@{k}", "tasks solved at least once"),
        (f"observed {k}/{k}", "tasks solved every time"),
        ("silent failures", "ended well, wrote, and gave no error"),
    ]
    for at, (machine, ruled) in enumerate(zip(_values(report.machine), _values(report.ruled), strict=True)):
        if k > 1 or at not in (1, 2):
            beside = f"<p>with rulings: <b>{ruled}</b></p>" if report.review.rulings else ""
            name, meaning = cards[at]
            yield f"<section><h2>{name}</h2><strong>{machine}</strong><p>{meaning}</p>{beside}</section>"


def _values(figures: Figures) -> list[str]:
    first = figures.pass_at.get("1")
    shares = [(figures.solved_once, figures.tasks), (figures.solved_always, figures.tasks)]
    shares.append((figures.silent_failures, figures.failed))
    return ["–" if first is None else f"{first:.1%}", *(f"{a:,} <small>of {b:,}</small>" for a, b in shares)]


def _plot(figures: Figures) -> str:
    last = figures.repeats

    def x(k: int) -> float:
        return round(60 + 360 * ((k - 1) / (last - 1) if last > 1 else 0.5), 1)

    def y(share: float) -> float:
        return round(180 - 165 * share, 1)

    parts = [
        f'<path class="rule" d="M44 {y(share)}H440"/>'
        f'<text x="36" y="{y(share) + 4}" class="end">{share:.0%}</text>'
        for share in (0, 0.25, 0.5, 0.75, 1)
    ]
    ticks = [k for k in range(1, last + 1) if k == 1 or k % -(-last // 10) == 0]
    parts += [f'<text x="{x(k)}" y="200">{k}</text>' for k in ticks]
    for name, curve, lift in (("any", figures.pass_at, -9), ("all", figures.pass_all, 16)):
        points = [(int(k), share) for k, share in curve.items() if share is not None]
        parts.append(f'<polyline class="{name}" points="{" ".join(f"{x(k)},{y(s)}" for k, s in points)}"/>')
        for k, share in (point for point in points if point[0] in ticks):
            parts.append(f'<circle class="{name}" cx="{x(k)}" cy="{y(share)}" r="3.5"/>')
            if (k > 1 or name == "any") and y(share) + lift < 190:
                parts.append(f'<text class="{name}" x="{x(k)}" y="{y(share) + lift}">{share:.0%}</text>')
    return (
        f'<svg viewBox="0 -8 450 214" role="img" aria-label="pass@k and pass^k against k">'
        f"{''.join(parts)}</svg>"
        '<p><b class="any">── pass@k</b> any of k tries passes &ensp; '
        '<b class="all">╌╌ pass^k</b> all of them pass</p>'
    )


def _causes(groups: Sequence[Group], linked: set[str]) -> str:
    if not groups:
        return "<p>No trial failed.</p>"
    most, rows = max(len(group.trials) for group in groups), []
    common = sorted(groups, key=lambda group: -len(group.trials))[:_MOST_CAUSES]
    for group in (group for group in groups if group in common):
        kind, pattern, tool = group.cause
        what = f"<code>{escaped(pattern)}</code>" if pattern else MEANINGS[kind]
        what += f" <small>by {escaped(tool)}</small>" if tool else ""
        example = next((f' href="#t{trial}"' for trial in group.trials if trial in linked), "")
        bar = f'<i style="width:{len(group.trials) / most:.0%}"></i>'
        rows.append(f"<tr><th>{kind}<td><a{example}>{what}</a><td>{len(group.trials):,}<td>{bar}")
    rest = f"<p>and {len(groups) - len(common):,} rarer causes</p>" * (len(groups) > len(common))
    return f'<table class="causes">{"".join(rows)}</table>{rest}'


def _grid(summaries: Sequence[TrialSummary], linked: set[str]) -> Iterator[str]:
    for task, trials in groupby(summaries, lambda summary: summary.task):
        cells, last = [], 0
        for trial in trials:
            cells += ['<a class="gap"></a>'] * min(trial.repeat - last - 1, 50)
            link = f' href="#t{trial.id}"' * (trial.id in linked)
            title = f"repeat {trial.repeat}: {trial.verdict}" + ", silent" * trial.silent
            cells.append(f'<a class="{trial.verdict}" title="{title}"{link}>{MARKS[trial.verdict]}</a>')
            last = trial.repeat
        yield f"<tr><th>{escaped(task)}<td>{''.join(cells)}\n"
