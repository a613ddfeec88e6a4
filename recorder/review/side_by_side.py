"""Any number of runs in one table: tasks or tags by runs. The last is also compared with the first."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

from recorder.errors import BadInput
from recorder.records.runs import RunRecord
from recorder.review.comparison import Comparison, compare_graded
from recorder.review.graded_run import ComparedRun, GradedRun
from recorder.review.report import Report
from recorder.review.statistics import Score
from recorder.state.codec import Json
from recorder.store.database import Store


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
