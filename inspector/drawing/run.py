"""The panes of a run: its figures, the curves of pass@k, and the rows of its failures and running trials."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from rich.cells import cell_len

from inspector.drawing.lines import (
    Line,
    Span,
    clip,
    cut_in_middle,
    joined,
    meter,
    pad,
    prose,
    spread,
    width_of,
)
from inspector.drawing.marks import HELD, STANDINGS, VERDICTS, duration, symptom_spans, trial_name
from inspector.models.live_run import LiveRun
from recorder.records.runs import TrialSummary
from recorder.review.metrics import Figures
from recorder.review.queue import Group, standing_counts
from recorder.review.report import Report
from recorder.wording.figures import Metric, counting, metrics_of, review_notes, unscored

_ROOMY = 108
_TONES = ("accent", "good", "agent")
STATUSES = {
    "running": ("● recording", "accent bold"),
    "paused": ("‖ paused", "warn bold"),
    "stopped": ("■ stopped", "warn bold"),
    "interrupted": ("◌ dead: interrupted", "bad bold"),
    "finished": ("", ""),
}
_AXIS = 5
_DOTS = ((0x01, 0x08), (0x02, 0x10), (0x04, 0x20), (0x40, 0x80))
_CURVES = (("pass_all", "■", "agent"), ("pass_at", "●", "good"))


def headline(live_run: LiveRun, width: int, height: int) -> Iterator[Line]:
    watching = live_run.run.watching
    metrics = _watched_metrics(live_run) if watching else metrics_of(live_run.figures)
    tones = ("accent", "good", "bad", "bad") if watching else (*_TONES[: len(metrics) - 1], "bad")
    if width < _ROOMY or height < 3:
        titles = [_title(metric, tone) for metric, tone in zip(metrics, tones, strict=True)]
        if interval := metrics[0].interval:
            titles[0].append((" ({:.0%} to {:.0%})".format(*interval), "muted"))
        yield clip([span for title in titles for span in (*title, ("  ", ""))][:-1], width)
        return
    room = width // len(metrics) - 3
    tiles = [
        (
            [*_title(each, tone), (each.remark, "muted")],
            meter(each.share or 0, room, tone),
            [(each.meaning, "muted")],
        )
        for each, tone in zip(metrics, tones, strict=True)
    ]
    for parts in zip(*tiles, strict=True):
        yield [span for part in parts for span in (*pad(part, room), ("   ", ""))]


def progress(live_run: LiveRun, *, brief: bool = False) -> Line:
    """A `brief` line says only whether the run records, and whether calls wait for a person."""
    run, figures = live_run.run, live_run.figures
    parts = [STATUSES[run.status]]
    held = f"◆ {len(live_run.held)} held" if live_run.held else "", "warn bold"
    if run.watching and run.status == "running":
        parts = [("● watching", "accent bold")]
    if brief:
        return joined([*parts, held])
    if run.status != "finished" and not run.watching:
        parts.append((f"{live_run.done:,}/{live_run.planned:,}", ""))
    if run.status == "running" and (left := live_run.seconds_left()) is not None:
        parts.append((f"{duration(left) if left >= 60 else f'{left:.0f}s'} left", "muted"))
    parts.append(held)
    if not run.live:
        parts += [(f"{figures.passed:,} passed", "good"), (f"{figures.failed:,} failed", "bad")]
    left_out = unscored(figures).items()
    parts += [
        (f"{count:,} {name}", "warn") for name, count in left_out if name not in ("running", "interrupted")
    ]
    return joined(parts)


def ruled_figures(report: Report, width: int) -> Iterator[Line]:
    yield [*pad([], 16), *pad([("machine", "muted")], 11), ("with rulings", "muted")]
    for machine, ruled in zip(metrics_of(report.machine), metrics_of(report.ruled), strict=True):
        tone = "accent bold" if ruled.value != machine.value else ""
        yield [*pad([(machine.name, "")], 16), *pad([(machine.value, "")], 11), (ruled.value, tone)]
    for note in review_notes(report):
        yield from prose(note, width, "")


def decided(groups: Sequence[Group], width: int) -> Line:
    """Counts the failures that have a label or a ruling, or that belong to a known problem."""
    settled = (group.trials if group.standing == "known" else group.reviewed for group in groups)
    done = len({trial for trials in settled for trial in trials})
    total = len({trial for group in groups for trial in group.trials})
    words = f"{done:,} of {total:,} decided "
    return clip([(words, ""), *meter(done / (total or 1), min(20, width - len(words)), "good")], width)


def _watched_metrics(live_run: LiveRun) -> list[Metric]:
    """A conversation has no task to solve. It can only do what it must not."""
    figures = live_run.figures
    judged = figures.passed + figures.failed
    counts = {
        ("ended", "of all conversations"): (live_run.done, figures.trials),
        ("clean", "broke nothing"): (figures.passed, judged),
        ("failed", "by a rule or a change"): (figures.failed, judged),
        ("forbidden", "made a forbidden change"): (figures.forbidden, judged),
    }
    return [counting(*words, *count) for words, count in counts.items()]


def _title(metric: Metric, tone: str) -> Line:
    name = metric.name.removesuffix(" failures")
    return [(name + " ", "bold"), (metric.value.replace(" of ", "/"), f"{tone} bold")]


class GroupColumns(NamedTuple):
    """The widths that line up the rows of one list of groups."""

    size: int
    escalation: int
    tool: int
    party: int

    @classmethod
    def fitting(cls, groups: Sequence[Group]) -> "GroupColumns":
        def widest(texts: Iterable[str]) -> int:
            return max(map(cell_len, texts), default=0)

        return cls(
            widest(f"{len(each.trials):,}" for each in groups),
            widest(_standing(each)[0] for each in groups),
            widest(each.cause.tool or "" for each in groups),
            widest(each.party or "" for each in groups),
        )


def group_row(group: Group, columns: GroupColumns, width: int) -> Line:
    count, done = len(group.trials), len(group.reviewed)
    tool_width = min(columns.tool, width * 2 // 5)
    cells = (
        (_standing(group), columns.escalation),
        (
            (cut_in_middle(group.cause.tool or "-", tool_width), "accent" if group.cause.tool else "faint"),
            tool_width,
        ),
        ((group.party or "", "agent" if group.party == "agent" else "warn bold"), columns.party),
    )
    line: Line = [(f"{count:>{columns.size},} ", "bold")]
    line += [span for cell, room in cells if room for span in pad([cell], room + 1)]
    review = [("⚑ all", "good") if done == count else (f"{count - done:,} left", "agent")] if done else []
    return spread(line + _group_words(group, width - width_of(line + review)), review, width)


def group_spans(group: Group, width: int) -> Line:
    """A group in few words, for the row of a task or a conversation."""
    if not group.by_why:
        return symptom_spans(group.cause, width)
    return joined([(group.cause.tool or "", "accent"), (group.cause.kind, "bad")], " ")


def _group_words(group: Group, width: int) -> Line:
    """The party stands just before these words, and mostly reads as their subject."""
    if not group.by_why:
        return symptom_spans(group.cause._replace(tool=None), width)
    words = group.words.removeprefix(f"The {group.party} ")
    if words == group.words:
        words = f"· {words[:1].lower()}{words[1:]}"
    return [(words, "muted" if group.standing == "known" else "")]


def standings(groups: Sequence[Group]) -> Line:
    """Counts the groups by their standing, as in "2 new, 5 known, 1 regressed"."""
    parts = standing_counts(groups).split(", ")
    tones = ("muted" if part.startswith("0 ") else STANDINGS[part.split()[1]][1] for part in parts)
    return joined(zip(parts, tones, strict=True), ", ")


def _standing(group: Group) -> Span:
    mark, tone = STANDINGS[group.standing]
    return "" if group.escalation is None else f"{mark}{group.escalation}", tone


def running_row(live_run: LiveRun, trial: TrialSummary, width: int) -> Line:
    activity = live_run.activity.get(trial.id)
    held = next((call for call in live_run.held if call.trial == trial.id), None)
    line = [HELD if held else VERDICTS["running"], (f" {trial_name(trial)} ", "bold")]
    if held:
        return [*line, (f"waits to call {held.tool}", "warn")]
    if activity is None:
        return line
    line.append((f"{activity.step} ", "muted"))
    if activity.streamed:
        room = max(width - sum(len(text) for text, _ in line) - 1, 1)
        return [*line, (" ".join(activity.streamed.split())[-room:] + "▍", "agent italic")]
    return [*line, (activity.latest, "")]


def plot_lines(figures: Figures, width: int, height: int) -> Iterator[Line]:
    most, columns, rows = figures.repeats, width - _AXIS - 6, height - 2
    if most < 2 or figures.pass_at.get("2") is None or columns < 4 or rows < 2:
        yield from prose("The curves need a task with 2 or more scored repeats.", width)
        return
    cells: dict[tuple[int, int], Span] = {}
    ends: dict[int, Span] = {}
    marks: dict[tuple[int, int], Span] = {}
    for name, mark, tone in _CURVES:
        known = [(int(k), share) for k, share in getattr(figures, name).items() if share is not None]
        points = [(2 * _column(k, most, columns), round((1 - share) * (4 * rows - 1))) for k, share in known]
        for (left, start), (right, end) in pairwise(points):
            for x in range(left, right):
                y = round(start + (end - start) * (x - left) / (right - left))
                dots = ord(cells.get((y // 4, x // 2), ("\u2800", ""))[0]) | _DOTS[y % 4][x % 2]
                cells[y // 4, x // 2] = chr(dots), tone
        marks |= {(y // 4, x // 2): (mark, tone) for x, y in points if most <= columns // 3}
        ends[points[-1][1] // 4] = f" {known[-1][1]:.0%}", f"{tone} bold"
    cells |= marks
    for row in range(rows):
        tick = {rows // 2: "50%" if rows % 2 else "", 0: "100%", rows - 1: "0%"}.get(row, "")
        drawn = (cells.get((row, column), (" ", "")) for column in range(columns))
        yield [(f"{tick:>4}", "muted"), ("┤" if tick else "│", "faint"), *drawn, ends.get(row, ("", ""))]
    ticks = ""
    every = 1 if most <= 8 else 5 * -(-most // 40)
    for k in sorted({1, *range(every, most + 1, every)}):
        if (column := _column(k, most, columns)) > len(ticks) or k == 1:
            ticks = ticks.ljust(column) + str(k)
    yield [("   k " + ticks, "muted")]
    meanings = (" any of k tries passes  ", " all k pass") if width > 52 else (" any of k  ", " all k")
    legend = [("● pass@k", "good"), (meanings[0], "muted"), ("■ pass^k", "agent"), (meanings[1], "muted")]
    yield clip(legend, width)


def _column(k: int, most: int, columns: int) -> int:
    return round((k - 1) / (most - 1) * (columns - 1))
