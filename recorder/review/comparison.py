"""Compares runs: two of them task by task, or several side by side."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Literal, TypeAlias

from recorder.errors import BadInput
from recorder.judging.symptoms import Signature
from recorder.records.runs import RunRecord
from recorder.records.verdicts import RANKS
from recorder.review.graded_run import ComparedRun, GradedRun
from recorder.review.report import Report
from recorder.review.statistics import Score, paired_interval, within_tasks_p
from recorder.state.codec import Json
from recorder.store.database import Store

Change: TypeAlias = Literal["broken", "fixed", "flaky", "failing", "passing"]
Conclusion: TypeAlias = Literal["better", "worse", "noise", "unknown"]
CHANGES: tuple[Change, ...] = ("broken", "fixed", "flaky", "failing", "passing")
_NAMED_TASKS = 5
_ENOUGH_TASKS = 20
_ONE_SIDE = 0.025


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
class SymptomChange:
    """A kind of discrepancy, with the number of failed trials that have it in each run."""

    cause: Signature
    before: int
    after: int

    @property
    def change(self) -> Literal["new", "gone", "both"]:
        return "new" if not self.before else "gone" if not self.after else "both"

    def to_json(self) -> dict[str, Json]:
        return {**self.cause._asdict(), "change": self.change, "before": self.before, "after": self.after}


@dataclass(frozen=True)
class Comparison:
    before: ComparedRun
    after: ComparedRun
    tasks: list[TaskChange]
    causes: list[SymptomChange]
    difference: float | None
    """The change in pass@1: after minus before."""
    interval: tuple[float, float] | None
    left_out: list[str]
    """Tasks without a scored trial on both sides."""
    notes: list[str]

    def tasks_that_are(self, change: Change) -> list[TaskChange]:
        return [each for each in self.tasks if each.change == change]

    @cached_property
    def conclusion(self) -> Conclusion:
        """By the interval over tasks. With few tasks that is too wide, so their repeats are tested too."""
        if self.interval and (self.interval[0] > 0 or self.interval[1] < 0):
            return "better" if self.interval[0] > 0 else "worse"
        if len(self.tasks) >= _ENOUGH_TASKS:
            return "noise"
        if not self.interval or self.difference is None:
            return "unknown"
        pairs = [(each.before, each.after) for each in self.tasks]
        if self.difference < 0 and within_tasks_p(pairs) < _ONE_SIDE:
            return "worse"
        if self.difference > 0 and within_tasks_p([pair[::-1] for pair in pairs]) < _ONE_SIDE:
            return "better"
        collapse = [(before, Score(0, after.scored)) for before, after in pairs]
        return "unknown" if self.difference < 0 and within_tasks_p(collapse) >= _ONE_SIDE else "noise"

    @property
    def finding(self) -> str:
        if self.difference is None:
            return "No task has a scored trial in both runs."
        moved = f"pass@1 moves by {self.difference * 100:+.1f} points"
        if self.interval is None:
            return f"{moved}. One task is too few for an interval."
        low, high = (100 * end for end in self.interval)
        meaning = f"That is {self.conclusion}, beyond noise"
        if self.conclusion == "noise":
            meaning = "That could be noise"
        elif self.conclusion == "unknown":
            meaning = "There are too few trials to tell even the worst fall from noise"
        elif low <= 0 <= high:
            meaning = (
                f"The tasks are few, but their repeats show that they are {self.conclusion}, beyond noise"
            )
        return f"{moved} (95%: {low:+.1f} to {high:+.1f}). {meaning}."

    def to_json(self) -> dict[str, Json]:
        return {
            "before": self.before.to_json(),
            "after": self.after.to_json(),
            "difference": self.difference,
            "interval": self.interval and list(self.interval),
            "conclusion": self.conclusion,
            **{change: [each.task for each in self.tasks_that_are(change)] for change in CHANGES[:3]},
            "tasks": [each.to_json() for each in self.tasks],
            "causes": [each.to_json() for each in self.causes],
            "left_out": self.left_out,
            "notes": self.notes,
        }


def compare_runs(store: Store, before: RunRecord, after: RunRecord, *, ruled: bool = False) -> Comparison:
    """A run whose `grading` is set back stands for that earlier grading. `ruled` applies the rulings."""
    return compare_graded(GradedRun(store, before, ruled), GradedRun(store, after, ruled))


def compare_graded(old: GradedRun, new: GradedRun, only: Collection[str] | None = None) -> Comparison:
    """Compares two runs task by task. `only` narrows the comparison to these tasks."""
    wanted = [task for task in old.tasks | new.tasks if only is None or task in only]
    shared = {task: None for task in wanted if task in old.scores and task in new.scores}
    tasks = [TaskChange(task, old.scores[task], new.scores[task]) for task in shared]
    differences = [_rate(each.after) - _rate(each.before) for each in tasks]
    was, now = old.causes(shared), new.causes(shared)
    causes = [SymptomChange(cause, was[cause], now[cause]) for cause in was | now]
    causes.sort(key=lambda each: (RANKS[each.cause.kind], -abs(each.after - each.before), str(each.cause)))
    return Comparison(
        old.figures(shared),
        new.figures(shared),
        tasks,
        causes,
        round(fmean(differences), 12) if tasks else None,
        paired_interval(differences),
        [task for task in wanted if task not in shared],
        list(_notes(old, new, wanted, shared)),
    )


def _notes(old: GradedRun, new: GradedRun, wanted: Sequence[str], shared: Collection[str]) -> Iterator[str]:
    for graded, other in ((old, new), (new, old)):
        if only := [task for task in wanted if task not in other.tasks]:
            yield f"Left out, since only {graded.name} has them: {_listed(only)}."
    both = [task for task in wanted if task in old.tasks and task in new.tasks]
    if unscored := [task for task in both if task not in shared]:
        yield f"Left out, since one side has no scored trial: {_listed(unscored)}."
    for graded in (old, new):
        if graded.run.replay_of:
            yield f"{graded.name} is a replay of {graded.run.replay_of}, and so no new sample of the model."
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


@dataclass(frozen=True)
class SideBySide:
    runs: Sequence[GradedRun]
    only: Collection[str] | None
    """The tasks that tags narrowed the comparison to."""
    columns: list[ComparedRun]
    """Each run's figures, over the tasks that every run has scored."""
    by_task: dict[str, list[Score | None]]
    by_tag: dict[str, list[Score | None]]
    """A score for each run, or None where it scored nothing there."""
    comparison: Comparison

    @property
    def shared(self) -> int:
        """How many tasks every run has scored."""
        return sum(None not in scores for scores in self.by_task.values())

    @cached_property
    def reports(self) -> list[Report]:
        """Each run's report, which is read from the store when it is first asked for."""
        return [run.report(self.only) for run in self.runs]

    def to_json(self) -> dict[str, Json]:
        def table(rows: dict[str, list[Score | None]]) -> Json:
            return {name: [score and score._asdict() for score in scores] for name, scores in rows.items()}

        return {
            **self.comparison.to_json(),
            "runs": [report.to_json() for report in self.reports],
            "columns": [column.to_json() for column in self.columns],
            "by_task": table(self.by_task),
            "by_tag": table(self.by_tag),
        }


def side_by_side(
    store: Store, runs: Sequence[RunRecord], *, ruled: bool = False, tags: Collection[str] = ()
) -> SideBySide:
    """A task has a tag if it has it in any of the runs, since an earlier run may be older than the tags."""
    graded = [GradedRun(store, run, ruled) for run in runs]
    tagged: dict[str, set[str]] = {}
    for run in graded:
        for tag, tasks in run.tags.items():
            tagged.setdefault(tag, set()).update(tasks)
    for tag in (tag for tag in tags if tag not in tagged):
        known = f"their tags are {', '.join(sorted(tagged)[:20])}" if tagged else "their tasks have no tags"
        raise BadInput(f"no task of these runs has the tag {tag!r}; {known}")
    only = {task for tag in tags for task in tagged[tag]} if tags else None
    by_task = {
        task: [each.scores.get(task) for each in graded]
        for run in graded
        for task in run.tasks
        if only is None or task in only
    }
    shared = {task: None for task, scores in by_task.items() if None not in scores}
    by_tag = {tag: [_total(run, tagged[tag]) for run in graded] for tag in sorted(tags or tagged)}
    columns = [run.figures(shared) for run in graded]
    return SideBySide(graded, only, columns, by_task, by_tag, compare_graded(graded[0], graded[-1], only))


def _total(run: GradedRun, tasks: Collection[str]) -> Score | None:
    scores = [run.scores[task] for task in tasks if task in run.scores]
    return Score(sum(each.passed for each in scores), sum(each.scored for each in scores)) if scores else None
