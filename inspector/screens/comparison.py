"""Two runs, task by task."""

import asyncio
from collections.abc import Iterator

from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical

from inspector.actions import bindings_of
from inspector.drawing.lines import Line, meter, pad, prose, spread, wrap
from inspector.drawing.marks import cause_spans
from inspector.messages import OpenRun
from inspector.screens.base import BaseScreen
from inspector.widgets.page import Page
from inspector.widgets.pane import RowList
from recorder.records.runs import RunRecord
from recorder.review.comparison import CHANGES, Comparison, TaskChange
from recorder.store.database import Store
from recorder.store.filtering import TrialFilter
from recorder.store.trials import list_trials
from recorder.text import percent

_TONES = {"broken": "bad bold", "fixed": "good bold", "flaky": "warn", "failing": "bad", "passing": "muted"}
_CONCLUSIONS = {"better": "good bold", "worse": "bad bold"}


class ComparisonScreen(BaseScreen):
    PLACE = "comparison"
    ABOUT = (
        "A task is fixed or broken when it begins or ceases to pass every time. The interval is paired over "
        "the tasks that both runs scored; if it holds zero, the difference could be noise."
    )
    BINDINGS = bindings_of(PLACE)

    def __init__(self, store: Store, comparison: Comparison, after: RunRecord) -> None:
        super().__init__()
        self._store, self._comparison, self._after = store, comparison, after
        self.tasks: RowList[TaskChange] = RowList(
            "Tasks", _task_row, "tasks", "The runs share no scored task."
        )
        self.tasks.show(sorted(comparison.tasks, key=lambda each: CHANGES.index(each.change)))
        self.finding, self.causes = Page("Finding", "finding"), Page("Causes that are new or gone")
        self.finding.show(self._finding_lines)
        self.causes.show(self._cause_lines)

    def body(self) -> ComposeResult:
        yield Horizontal(self.tasks, Vertical(self.finding, self.causes))

    def breadcrumb(self) -> Line:
        return [
            (self._comparison.before.name, "bold"),
            (" → ", "muted"),
            (self._comparison.after.name, "bold"),
        ]

    async def action_open(self) -> None:
        if task := self.tasks.item:
            wanted = TrialFilter.of(task=[task.task])
            found = await asyncio.to_thread(list_trials, self._store, self._after, wanted)
            first = min(found, key=lambda trial: trial.verdict != "fail")
            self.app.post_message(OpenRun(self._after, first.id))

    def _finding_lines(self, width: int) -> Iterator[Line]:
        comparison = self._comparison
        yield from prose(comparison.finding, width, _CONCLUSIONS.get(comparison.conclusion, "bold"))
        for side in (comparison.before, comparison.after):
            yield []
            yield from wrap([(side.name, "bold"), (f"  {side.model}", "muted")], width)
            yield [
                (f"{percent(side.pass_at_1):>6} ", "accent bold"),
                *meter(side.pass_at_1 or 0, width - 8, "accent"),
            ]
            spent = [f"cost {side.cost_per_success:,.4f}"] if side.cost_per_success is not None else []
            spent += [f"{side.tokens_per_success:,.0f} tokens"] if side.tokens_per_success is not None else []
            if spent:
                yield from prose("For each success: " + ", ".join(spent), width)
        for note in comparison.notes:
            yield from prose(note, width)

    def _cause_lines(self, width: int) -> Iterator[Line]:
        moved = [each for each in self._comparison.causes if each.change != "both"]
        for each in sorted(moved, key=lambda each: each.change != "new"):
            change = (f"{each.change:<5}", "bad bold" if each.change == "new" else "good bold")
            count = (f"{each.before or each.after:,}", "muted")
            yield spread([change, *cause_spans(each.cause, width - 9)], [count], width)
        if not moved:
            yield from prose("None.", width)


def _task_row(task: TaskChange, width: int) -> Line:
    scores = "{}/{} → {}/{}".format(*task.before, *task.after)
    return spread([*pad([(task.change, _TONES[task.change])], 8), (task.task, "")], [(scores, "")], width)
