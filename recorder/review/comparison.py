"""Two runs, task by task. Only tasks with a scored trial on both sides are compared, and each counts once."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from statistics import fmean
from typing import Literal, TypeAlias

from recorder.errors import BadInput
from recorder.judging.causes import Cause, causes_of
from recorder.records.checks import Checks
from recorder.records.runs import RunRecord, TrialSummary
from recorder.records.verdicts import RANKS, Judgement
from recorder.review.queue import queue_of
from recorder.review.statistics import Score, paired_interval
from recorder.state.codec import Json
from recorder.store.database import Store
from recorder.store.runs import find_run, get_run, list_runs
from recorder.store.tasks import get_task, task_ids
from recorder.store.transcripts import judgements_of
from recorder.store.trials import list_trials

Change: TypeAlias = Literal["broken", "fixed", "flaky", "failing", "passing"]
Conclusion: TypeAlias = Literal["better", "worse", "noise", "unknown"]
CHANGES: tuple[Change, ...] = ("broken", "fixed", "flaky", "failing", "passing")
_NAMED_TASKS = 5


@dataclass(frozen=True, slots=True)
class ComparedRun:
    """Over the tasks that are compared. What errors and their reruns spent is counted."""

    name: str
    model: str
    passed: int
    scored: int
    unscored: int
    pass_at_1: float | None
    cost_per_success: float | None
    tokens_per_success: float | None
    """Both are None without a success, or unless every scored trial says what it spent."""


def find_grading(store: Store, name: str) -> RunRecord:
    """The run of this name. `NAME@2` is that run under its second grading."""
    base, _, number = name.rpartition("@")
    if not (base and number.isascii() and number.isdigit()) or any(r.name == name for r in list_runs(store)):
        return find_run(store, name)
    run = find_run(store, base)
    if len(number) > 9 or not 1 <= int(number) <= run.grading:
        raise BadInput(f"the run {run.name!r} has no grading {number}; its latest is {run.grading}")
    return replace(run, grading=int(number))


class _GradedRun:
    """What a comparison needs of one run, under one of its gradings."""

    def __init__(self, store: Store, run: RunRecord, ruled: bool) -> None:
        self.run, self._store = run, store
        earlier = run.grading < get_run(store, run.id).grading
        self.name = f"{run.name}@{run.grading}" if earlier else run.name
        self.tasks = dict.fromkeys(task_ids(store, run))
        self._attempts = list_trials(store, run, all_attempts=True)
        newest = [trial for trial in self._attempts if trial.newest]
        self._causes: defaultdict[str, list[Cause]] = defaultdict(list)
        if earlier:
            judged = judgements_of(store, [trial.id for trial in newest], run.grading)
            newest = [self._as_graded(trial, judged.get(trial.id, Judgement("ungraded"))) for trial in newest]
        else:
            for group in queue_of(store, run):
                for trial_id in group.trials:
                    self._causes[trial_id].append(group.cause)
        self._counted = [
            (trial, "steered" if trial.steered else (ruled and trial.ruling) or trial.verdict)
            for trial in newest
        ]
        self._verdicts: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for trial, verdict in self._counted:
            self._verdicts[trial.task][verdict] += 1
        self.scores = {
            task: Score(seen["pass"], scored)
            for task, seen in self._verdicts.items()
            if (scored := seen["pass"] + seen["fail"])
        }

    def floor(self, task: str) -> Score:
        """With every trial that is not a pass counted as a failure."""
        return Score(self._verdicts[task]["pass"], self._verdicts[task].total())

    def unscored(self, tasks: Collection[str]) -> Counter[str]:
        seen = sum((self._verdicts[task] for task in tasks), Counter[str]())
        return Counter({verdict: count for verdict, count in seen.items() if verdict not in ("pass", "fail")})

    def causes(self, tasks: Collection[str]) -> Counter[Cause]:
        failed = (trial for trial, verdict in self._counted if verdict == "fail" and trial.task in tasks)
        return Counter(cause for trial in failed for cause in self._causes[trial.id])

    def checks(self, task: str) -> Checks | None:
        """As they were written: what a reference leaves may vary from run to run."""
        checks = get_task(self._store, self.run, task).checks
        outcomes = [replace(each, reference_patch=None) for each in checks.outcomes] if checks else []
        return checks and replace(checks, outcomes=outcomes, premise=None)

    def figures(self, tasks: Collection[str]) -> ComparedRun:
        scores = [self.scores[task] for task in tasks]
        passed = sum(score.passed for score in scores)
        spent = [trial for trial in self._attempts if trial.task in tasks and not trial.steered]
        judged = [trial for trial in spent if trial.verdict in ("pass", "fail")]
        cost = sum(trial.cost or 0 for trial in spent)
        tokens = sum((trial.input_tokens or 0) + (trial.output_tokens or 0) for trial in spent)
        return ComparedRun(
            self.name,
            self.run.model,
            passed,
            sum(score.scored for score in scores),
            self.unscored(tasks).total(),
            round(fmean(score.passed / score.scored for score in scores), 12) if scores else None,
            cost / passed if passed and all(trial.cost is not None for trial in judged) else None,
            tokens / passed if passed and all(trial.input_tokens is not None for trial in judged) else None,
        )

    def _as_graded(self, trial: TrialSummary, judgement: Judgement) -> TrialSummary:
        self._causes[trial.id] = causes_of(judgement, trial.end, ())
        return trial._replace(verdict=judgement.verdict)


@dataclass(frozen=True, slots=True)
class TaskChange:
    task: str
    before: Score
    after: Score

    @property
    def change(self) -> Change:
        """A task is `fixed` or `broken` when it begins or ceases to pass every time."""
        was, now = (score.passed == score.scored for score in (self.before, self.after))
        if was or now:
            return "passing" if was and now else "fixed" if now else "broken"
        return "flaky" if self.before.passed or self.after.passed else "failing"

    def to_json(self) -> dict[str, Json]:
        scores = {"before": self.before._asdict(), "after": self.after._asdict()}
        return {"task": self.task, "change": self.change, **scores}


@dataclass(frozen=True, slots=True)
class CauseChange:
    """With the number of failed trials that have it."""

    cause: Cause
    before: int
    after: int

    @property
    def change(self) -> Literal["new", "gone", "both"]:
        return "new" if not self.before else "gone" if not self.after else "both"

    def to_json(self) -> dict[str, Json]:
        return {**self.cause._asdict(), "change": self.change, "before": self.before, "after": self.after}


@dataclass(frozen=True, slots=True)
class Comparison:
    before: ComparedRun
    after: ComparedRun
    tasks: list[TaskChange]
    causes: list[CauseChange]
    difference: float | None
    """In pass@1, after minus before."""
    interval: tuple[float, float] | None
    left_out: list[str]
    """Tasks without a scored trial on both sides."""
    notes: list[str]

    @property
    def conclusion(self) -> Conclusion:
        if self.interval is None:
            return "unknown"
        return "better" if self.interval[0] > 0 else "worse" if self.interval[1] < 0 else "noise"

    @property
    def finding(self) -> str:
        if self.difference is None:
            return "No task has a scored trial in both runs."
        moved = f"pass@1 moves by {self.difference * 100:+.1f} points"
        if self.interval is None:
            return f"{moved}. One task is too few for an interval."
        low, high = (100 * end for end in self.interval)
        meaning = "could be noise" if self.conclusion == "noise" else f"is {self.conclusion}, beyond noise"
        return f"{moved} (95%: {low:+.1f} to {high:+.1f}). That {meaning}."

    def to_json(self) -> dict[str, Json]:
        return {
            "before": asdict(self.before),
            "after": asdict(self.after),
            "difference": self.difference,
            "interval": self.interval and list(self.interval),
            "conclusion": self.conclusion,
            **{change: [each.task for each in self.tasks if each.change == change] for change in CHANGES[:3]},
            "tasks": [each.to_json() for each in self.tasks],
            "causes": [each.to_json() for each in self.causes],
            "left_out": self.left_out,
            "notes": self.notes,
        }


def compare_runs(store: Store, before: RunRecord, after: RunRecord, *, ruled: bool = False) -> Comparison:
    """A run whose `grading` is set back stands for that earlier grading. `ruled` applies the rulings."""
    old, new = _GradedRun(store, before, ruled), _GradedRun(store, after, ruled)
    shared = {task: None for task in old.scores if task in new.scores}
    tasks = [TaskChange(task, old.scores[task], new.scores[task]) for task in shared]
    differences = [_rate(each.after) - _rate(each.before) for each in tasks]
    was, now = old.causes(shared), new.causes(shared)
    causes = [CauseChange(cause, was[cause], now[cause]) for cause in was | now]
    causes.sort(key=lambda each: (RANKS[each.cause.kind], -abs(each.after - each.before), str(each.cause)))
    return Comparison(
        old.figures(shared),
        new.figures(shared),
        tasks,
        causes,
        round(fmean(differences), 12) if tasks else None,
        paired_interval(differences),
        [task for task in dict.fromkeys([*old.tasks, *new.tasks]) if task not in shared],
        list(_notes(old, new, shared)),
    )


def _notes(old: _GradedRun, new: _GradedRun, shared: Collection[str]) -> Iterator[str]:
    for graded, other in ((old, new), (new, old)):
        if only := [task for task in graded.tasks if task not in other.tasks]:
            yield f"Left out, since only {graded.name} has them: {_listed(only)}."
    both = [task for task in old.tasks if task in new.tasks]
    if unscored := [task for task in both if task not in shared]:
        yield f"Left out, since one side has no scored trial: {_listed(unscored)}."
    for graded in (old, new):
        if graded.run.status != "finished":
            yield f"{graded.name} is {graded.run.status}."
        if counts := graded.unscored(both):
            listed = ", ".join(f"{count:,} {verdict}" for verdict, count in counts.items())
            yield f"Not scored in {graded.name}: {listed}."
    if (old.unscored(both) or new.unscored(both)) and (
        tried := [t for t in both if old.floor(t).scored * new.floor(t).scored]
    ):
        floor = fmean(_rate(new.floor(task)) - _rate(old.floor(task)) for task in tried)
        yield f"With those counted as failures, pass@1 moves by {floor * 100:+.1f} points."
    sizes = {graded.scores[task].scored for graded in (old, new) for task in shared}
    if len(sizes) > 1:
        yield f"Repeats are uneven, from {min(sizes)} to {max(sizes)} scored trials. Each task counts once."
    if edited := [task for task in shared if old.checks(task) != new.checks(task)]:
        yield f"The checks differ for {_listed(edited)}."


def _rate(score: Score) -> float:
    return score.passed / score.scored


def _listed(tasks: Sequence[str]) -> str:
    rest = len(tasks) - _NAMED_TASKS
    noun = "task" if len(tasks) == 1 else "tasks"
    return f"{noun} {', '.join(tasks[:_NAMED_TASKS])}" + (f" and {rest:,} more" if rest > 0 else "")
