"""Many runs in one table: tasks or tags by runs, under each run's figures."""

import asyncio
from collections.abc import Iterator

from textual.app import ComposeResult

from inspector.actions import bindings_of
from inspector.drawing.lines import Line, clip, cut_in_middle, heading, prose, spread
from inspector.drawing.marks import cause_spans
from inspector.messages import VisitTrial
from inspector.screens.base import BaseScreen
from inspector.widgets.canvas import Banner
from inspector.widgets.page import Page
from inspector.widgets.run_table import RunTable
from recorder.errors import BadInput
from recorder.review.comparison import CHANGES, SideBySide
from recorder.store.database import Store
from recorder.store.filtering import TrialFilter
from recorder.store.trials import list_trials
from recorder.text import counted
from recorder.wording.figures import figure_rows

_CONCLUSIONS = {"better": "good bold", "worse": "bad bold"}


class SideBySideScreen(BaseScreen):
    PLACE = "side_by_side"
    ABOUT = (
        "A column for each run, oldest first, and a row for each task or tag. A cell says how many trials "
        "passed: ✓ all, ± some, ✗ none. Rows on which the runs differ most come first. The figures on top "
        "count only the tasks that every run has scored. p50 is the median time of a trial, and 95% take no "
        "longer than p95. To choose the runs, mark them with space in the list of runs."
    )
    BINDINGS = bindings_of(PLACE)

    def __init__(self, store: Store, compared: SideBySide) -> None:
        super().__init__()
        self._store, self._compared, self._by_tag = store, compared, False
        self._figures = figure_rows(compared.columns)
        self.table, self.head = RunTable(len(compared.columns)), Banner(self._head, "figures")
        self.head.styles.height = len(self._figures) + 2
        comparison = compared.comparison
        self.finding = Page(f"{comparison.after.name} against {comparison.before.name}", "finding")
        self.finding.show(self._finding_lines)
        self._show()

    def body(self) -> ComposeResult:
        yield self.head
        yield from (self.table, self.finding)

    def breadcrumb(self) -> Line:
        return [(f"{len(self._compared.columns)} runs side by side", "bold")]

    def status(self) -> Line:
        shared, tasks = self._compared.shared, len(self._compared.by_task)
        words = f"figures over the {counted(shared, 'task')} that all have scored"
        return [(words, "warn")] if shared < tasks else []

    def offers(self, action: str) -> bool:
        tagged = bool(self._compared.by_tag)
        return {"by_tag": tagged and not self._by_tag, "by_task": self._by_tag}.get(action, True)

    def on_resize(self) -> None:
        self.call_after_refresh(self.redraw)  # the figures take their columns from the table

    def on_pane_moved(self) -> None:
        self.head.redraw()

    def action_by_tag(self) -> None:
        self._by_tag = not self._by_tag
        self._show()
        self.redraw()

    action_by_task = action_by_tag

    async def action_open(self) -> None:
        if (name := self.table.item) is None:
            return
        run = self._compared.runs[self.table.column].run
        tasks = (
            {task for each in self._compared.runs for task in each.tags.get(name, ())}
            if self._by_tag
            else {name}
        )
        found = await asyncio.to_thread(list_trials, self._store, run, TrialFilter.of(task=tasks))
        if not found:
            raise BadInput(f"{run.name} has no trial of {name}.")
        among = [trial.id for trial in sorted(found, key=lambda trial: trial.verdict != "fail")]
        self.app.post_message(VisitTrial(run, among[0], among=among))

    def _show(self) -> None:
        self.table.entitle("Tags" if self._by_tag else "Tasks", "✓ all passed · ± some · ✗ none")
        self.table.show_scores(self._compared.by_tag if self._by_tag else self._compared.by_task)

    def _head(self, width: int, _height: int) -> list[Line]:
        columns, room = self._compared.columns, self.table.cell_width - 1

        def line(name: str, texts: list[str], tone: str) -> Line:
            cells = [[(f" {cut_in_middle(text, room)}", tone)] for text in texts]
            return clip([("  ", ""), *self.table.columns([(name, "muted")], cells)], width)

        return [
            line("run", [each.name for each in columns], "bold"),
            line("model", [each.model for each in columns], "muted"),
            *(line(name, cells, "accent bold" if name == "pass@1" else "") for name, *cells in self._figures),
        ]

    def _finding_lines(self, width: int) -> Iterator[Line]:
        comparison = self._compared.comparison
        yield from prose(comparison.finding, width, _CONCLUSIONS.get(comparison.conclusion, "bold"))
        counts = {change: len(comparison.tasks_that_are(change)) for change in CHANGES}
        yield from prose(", ".join(f"{count:,} {change}" for change, count in counts.items()), width, "")
        for note in comparison.notes:
            yield from prose(note, width)
        if moved := [each for each in comparison.causes if each.change != "both"]:
            yield heading("Symptoms that are new or gone", width)
        for each in sorted(moved, key=lambda each: each.change != "new"):
            change = (f"{each.change:<5}", "bad bold" if each.change == "new" else "good bold")
            count = (f"{each.before or each.after:,}", "muted")
            yield spread([change, *cause_spans(each.cause, width - 9)], [count], width)
