"""Escalations: each as a row with its rate across runs, and one in full."""

from collections.abc import Iterator, Sequence

from inspector.drawing.lines import Line, cut_in_middle, heading, joined, meter, pad, prose, spread, wrap
from inspector.drawing.marks import ESCALATION_STATUSES, moment
from recorder.review.escalations import Escalation, Rate, cause_in_words
from recorder.text import counted, percent

_BARS = "▁▂▃▄▅▆▇"  # no full block, which would run into the row above
_ROOMY = 100
_MOST_RUNS = 20


def escalation_row(escalation: Escalation, width: int) -> Line:
    roomy = width >= _ROOMY
    mark, tone = ESCALATION_STATUSES[escalation.status]
    left = [(f"{escalation.id:>3} ", "muted"), *pad([(f"{mark} {escalation.status}", tone)], 12)]
    latest = next((rate.share for rate in reversed(escalation.rates) if rate.share is not None), None)
    right = [
        *pad(
            [(escalation.owner or "no owner", "agent" if escalation.owner else "muted")], 16 if roomy else 9
        ),
        *(pad([(escalation.severity or "", "warn")], 7) if roomy else []),
        *pad(rate_plot(escalation.rates[-(_MOST_RUNS if roomy else 8) :]), _MOST_RUNS if roomy else 8),
        (f"{percent(latest, 0):>5}", "bold"),
    ]
    return spread([*left, (escalation.title, "")], right, width)


def rate_plot(rates: Sequence[Rate]) -> Line:
    """A bar for each run, against the worst of them. A dot is a run that did not show it."""
    worst = max((rate.share or 0 for rate in rates), default=0)

    def bar(share: float | None) -> tuple[str, str]:
        if not share:
            return (" ", "") if share is None else ("·", "good")
        return _BARS[round(share / worst * (len(_BARS) - 1))], "bad"

    return [bar(rate.share) for rate in rates]


def escalation_lines(escalation: Escalation, width: int) -> Iterator[Line]:
    yield from prose(escalation.title, width, "bold")
    if (problem := cause_in_words(escalation.cause, escalation.by_why)) != escalation.title:
        yield from prose(problem, width)
    severity = f"{escalation.severity} severity" if escalation.severity else ""
    owner = f"owner {escalation.owner}" if escalation.owner else "no owner"
    yield from wrap(
        joined([(owner, "agent"), (severity, "warn"), (f"suite {escalation.suite}", "muted")]), width
    )
    yield heading("Share of each run's trials", width)
    rates = escalation.rates[-_MOST_RUNS:]
    if earlier := len(escalation.rates) - len(rates):
        yield from prose(f"… after {counted(earlier, 'earlier run')}", width)
    worst = max((rate.share or 0 for rate in rates), default=0) or 1
    names = min(max((len(rate.run.name) for rate in rates), default=0), width // 3)
    counts = [f"{len(rate.trials):,}/{rate.scored:,}" if rate.scored else "" for rate in rates]
    for rate, count in zip(rates, counts, strict=True):
        figures = f" {percent(rate.share, 0):>4} {count:>{max(map(len, counts))}}"
        bar = meter((rate.share or 0) / worst, min(width - names - len(figures) - 1, 30), "bad")
        yield [*pad([(cut_in_middle(rate.run.name, names), "")], names + 1), *bar, (figures, "")]
    yield heading("History", width)
    for event in reversed(escalation.history):
        said = [
            (event.in_words, ""),
            (event.by, "agent"),
            (moment(event.at), "muted"),
            (event.note or "", "italic"),
        ]
        yield from wrap(joined(said), width, [("• ", "muted")])
