"""A run as one HTML file. It holds no script and may load nothing, so it is safe to send to anyone."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from html import escape
from importlib.resources import files
from itertools import groupby

from recorder.formats.exporters.wording import MEANINGS, cleaned, differences_inside, remarks, shown, sides
from recorder.records.events import Called, Noted, Returned, Said
from recorder.records.labels import Label, Ruling, current_labels
from recorder.records.runs import RunRecord, TrialRecord, TrialSummary
from recorder.records.verdicts import Discrepancy
from recorder.review.metrics import Figures
from recorder.review.queue import Group, queue_of
from recorder.review.report import Report, report_of
from recorder.review.trial_reader import TrialReader
from recorder.state.codec import Json
from recorder.store.database import Store
from recorder.store.reviews import label_history, ruling_history
from recorder.store.trials import each_trial, list_trials

MARKS = {"pass": "✓", "fail": "✗", "error": "!", "ungraded": "?", "interrupted": "–", "running": "●"}
_MOST_ROWS = 30
_VALUE = 700


def escaped(text: str, most: int = 4000) -> str:
    return escape(cleaned(text, most))


def trial_section(trial: TrialRecord, labels: Sequence[Label], rulings: Sequence[Ruling]) -> str:
    summary, reader, found = trial.summary, TrialReader(trial), trial.judgement.discrepancies
    marks = ["silent" * summary.silent, "disputed" * summary.disputed, "steered" * summary.steered]
    marks += [f"ended {summary.end}" * (summary.end not in (None, "done")), summary.id]
    parts = [
        f'<article id="t{summary.id}"><h2><span class="badge {summary.verdict}">{summary.verdict}</span>',
        f" Task {escaped(summary.task)}, repeat {summary.repeat} ",
        f"<small>{' · '.join(filter(None, marks))}</small></h2>",
        *(f"<p>{escape(line)}</p>" for line in remarks(trial)),
        *(_review(label.reviewer, f"labelled it {label.label}", label.note) for label in labels),
        *(_review(ruling.reviewer, f"ruled it a {ruling.verdict}", ruling.note) for ruling in rulings),
    ]
    if found:
        parts += ["<h3>What is wrong</h3>", *map(_discrepancy, found[:_MOST_ROWS]), _more(len(found))]
    if claim := reader.last_claim():
        parts.append(f"<h3>The agent's last reply</h3><blockquote>{escaped(claim, _VALUE)}</blockquote>")
    parts += ['<h3>Conversation</h3><div class="talk">', *_conversation(reader), "</div></article>\n"]
    return "".join(parts)


def _review(reviewer: str, did: str, note: str | None) -> str:
    return f'<p class="review"><b>{escaped(reviewer)}</b> {did}{": " + escaped(note) if note else ""}</p>'


def _more(count: int) -> str:
    return f"<p>and {count - _MOST_ROWS:,} more</p>" * (count > _MOST_ROWS)


def _value(value: Json, most: int = _VALUE) -> str:
    return escape(shown(value, most))


def _discrepancy(found: Discrepancy) -> str:
    blame = f" · step {found.step}, {escaped(found.tool or '')}" if found.step else ""
    rows = [f'<dt>{name}<dd class="{name}">{_value(value)}' for name, value in sides(found)]
    rows += [
        f"<dt>within<dd>{escaped(path)} is <del>{_value(now, 200)}</del>, "
        f"expected <ins>{_value(wanted, 200)}</ins>"
        for path, now, wanted in differences_inside(found)
    ]
    return (
        f'<div class="found"><b>{found.kind}</b> <code>{escaped(found.path or "")}</code> '
        f"<small>{MEANINGS[found.kind]}{blame}</small><dl>{''.join(rows)}</dl></div>"
    )


def _conversation(reader: TrialReader) -> Iterator[str]:
    blamed = {found.step for found in reader.trial.judgement.discrepancies}
    for event in reader.trial.events:
        if isinstance(event, Said) and event.text:
            speaker = "agent" if event.role == "assistant" else event.role
            yield f"<b>{speaker}</b><div>{escaped(event.text)}</div>"
        elif isinstance(event, Noted):
            yield f"<b>note</b><div><small>{escaped(event.text)}</small></div>"
        elif isinstance(event, Called):
            returned, at_fault = reader.trial.steps[event.step - 1].returned, event.step in blamed
            yield f'<b>step {event.step}</b><div class="step{" blamed" * at_fault}">'
            yield f"<code><b>{escaped(event.tool)}</b> {_value(event.args)}</code>"
            yield from _result(reader, returned) if returned else ["<p>No result was recorded.</p>"]
            yield "</div>"


def _result(reader: TrialReader, returned: Returned) -> Iterator[str]:
    if returned.error is not None:
        yield f"<p><del>error: {escaped(returned.error, _VALUE)}</del></p>"
    else:
        differs = " (the replay gave another)" * (returned.replayed is not None)
        yield f"<details><summary>result{differs}</summary>"
        yield f"<code>{escaped(returned.text, 1500)}</code></details>"
    changes = reader.against_previous(returned.step) if returned.patch and reader.stepwise else []
    for change in changes[:_MOST_ROWS]:
        before = f"<del>− {_value(change.before, 300)}</del> " * (change.op != "add")
        after = f"<ins>+ {_value(change.after, 300)}</ins>" * (change.op != "remove")
        yield f'<p class="change"><code><b>{escaped(change.path)}</b> {before}{after}</code></p>'
    yield _more(len(changes))


MOST_DETAILED = 1000
_MOST_CAUSES = 8
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


def write(store: Store, run: RunRecord) -> Iterator[str]:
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
