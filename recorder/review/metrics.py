"""A run's figures, from the summaries of its trials. The store can count them, or a viewer can hold them."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass

from recorder.records.runs import RunRecord, TrialSummary
from recorder.review.statistics import Score, pass_curves, pass_interval
from recorder.state.codec import Json
from recorder.store.totals import TrialClass


def kind_of(t: TrialSummary) -> TrialClass:
    flags = (t.silent, t.attempt == 1, t.newest, t.steered, t.forbidden, t.disputed, t.labelled)
    return TrialClass(t.task, t.verdict, t.ruling, *flags)


@dataclass(frozen=True, slots=True)
class Figures:
    """A run's metrics. Steered trials are left out of all but `trials` and `steered`."""

    tasks: int
    repeats: int
    trials: int
    passed: int
    failed: int
    errors: int
    ungraded: int
    interrupted: int
    running: int
    steered: int
    silent_failures: int
    forbidden: int
    pass_at: dict[str, float | None]
    pass_all: dict[str, float | None]
    tasks_at: dict[str, int]
    solved_once: int
    solved_always: int
    interval: tuple[float, float] | None
    retried: int
    pass_at_1_floor: float | None

    def to_json(self) -> dict[str, Json]:
        return {**asdict(self), "interval": self.interval and list(self.interval)}


def count_kinds(summaries: Iterable[TrialSummary]) -> Counter[TrialClass]:
    """Counts the trials of each class. `summaries` must hold every attempt, not only the newest."""
    return Counter(map(kind_of, summaries))


def figures(run: RunRecord, kinds: Counter[TrialClass], *, ruled: bool = False) -> Figures:
    verdicts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    first_attempts: defaultdict[str, Counter[bool]] = defaultdict(Counter)
    totals: Counter[str] = Counter()
    for kind, count in kinds.items():
        verdict = (ruled and kind.ruling) or kind.verdict
        totals["retried"] += 0 if kind.first else count
        if kind.first and not kind.steered and verdict != "running":
            first_attempts[kind.task][verdict == "pass"] += count
        if kind.newest:
            verdict = "steered" if kind.steered else verdict
            verdicts[kind.task][verdict] += count
            totals[verdict] += count
            totals["trials"] += count
            totals["silent"] += count * (kind.silent and verdict == "fail")
            totals["forbidden"] += count * (kind.forbidden and verdict == "fail")
    scores = [Score(seen["pass"], seen["pass"] + seen["fail"]) for seen in verdicts.values()]
    ks = [str(k) for k in range(1, run.repeats + 1)]
    any_passes, all_pass, tasks_at = pass_curves(scores, run.repeats)
    floors = [seen[True] / seen.total() for seen in first_attempts.values()]
    return Figures(
        tasks=run.tasks,
        repeats=run.repeats,
        trials=totals["trials"],
        passed=totals["pass"],
        failed=totals["fail"],
        errors=totals["error"],
        ungraded=totals["ungraded"],
        interrupted=totals["interrupted"],
        running=totals["running"],
        steered=totals["steered"],
        silent_failures=totals["silent"],
        forbidden=totals["forbidden"],
        pass_at=dict(zip(ks, any_passes, strict=True)),
        pass_all=dict(zip(ks, all_pass, strict=True)),
        tasks_at=dict(zip(ks, tasks_at, strict=True)),
        solved_once=sum(score.passed > 0 for score in scores),
        solved_always=sum(score.passed >= run.repeats for score in scores),
        interval=pass_interval(scores),
        retried=totals["retried"],
        pass_at_1_floor=round(sum(floors) / len(floors), 12) if floors else None,
    )
