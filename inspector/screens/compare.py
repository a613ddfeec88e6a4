"""Runs side by side: tasks or tags by runs, under each run's figures, and the last against the first."""

import asyncio
from collections.abc import Iterator

from textual.app import ComposeResult
from textual.containers import Container

from inspector.actions import bindings_of
from inspector.drawing.lines import Line, clip, cut_in_middle, heading, prose, spread
from inspector.drawing.marks import symptom_spans
from inspector.messages import VisitTrial
from inspector.models.places import Place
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


class CompareScreen(BaseScreen):
    PLACE = "compare"
    ABOUT = (
        "A column for each run, oldest first, and a row for each task or tag. The figures count only the "
        "tasks that every run has scored. The last run is also set against the first: a task is fixed or "
        "broken when it begins or ceases to pass every time. To choose runs, mark them in their list."
    )
    BINDINGS = bindings_of(PLACE)

    def __init__(self, store: Store, compared: SideBySide, by_tag: bool = False) -> None:
        super().__init__()
        self._store, self._compared, self._by_tag = store, compared, by_tag and bool(compared.by_tag)
        self._figures = figure_rows(compared.columns)
        self.table, self.head = RunTable(len(compared.columns)), Banner(self._head, "figures")
        self.head.styles.height = len(self._figures) + 2 + any(each.run.replay_of for each in compared.runs)
        comparison = compared.comparison
        self.finding = Page(f"{comparison.after.name} against {comparison.before.name}", "finding")
        self.finding.show(self._finding_lines)
        self._show()

    def body(self) -> ComposeResult:
        yield self.head
        yield Container(self.table, self.finding, id="compared")

    def breadcrumb(self) -> Line:
        return [(f"{len(self._compared.columns)} runs side by side", "bold")]

    def status(self) -> Line:
        shared, tasks = self._compared.shared, len(self._compared.by_task)
        words = f"figures over the {counted(shared, 'shared task')}"
        return [(words, "warn")] if shared < tasks else []

    def place(self, below: Place | None) -> Place | None:
        runs = tuple(each.run for each in self._compared.runs)
        return below and Place(below.run, screen=self.PLACE, runs=runs, by="tag" if self._by_tag else None)

    def offers(self, action: str) -> bool:
        return action != "group_by" or bool(self._compared.by_tag)

    def on_resize(self) -> None:
        self.call_after_refresh(self.redraw)  # the figures take their columns from the table

    def on_pane_moved(self) -> None:
        self.head.redraw()

    def action_group_by(self) -> None:
        self._by_tag = not self._by_tag
        self._show()
        self.redraw()

    def action_sort(self) -> None:
        self.tell(self.table.sorting.turn())
        self._show()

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
        compared = self._compared
        self.table.entitle("Tags" if self._by_tag else "Tasks", "✓ all passed · ± some · ✗ none")
        if self._by_tag:
            self.table.show_scores(compared.by_tag, {})
        else:
            self.table.show_scores(compared.by_task, {t.task: t.change for t in compared.comparison.tasks})

    def _head(self, width: int, _height: int) -> list[Line]:
        columns, room = self._compared.columns, self.table.cell_width - 1

        replays = [each.run.replay_of or "" for each in self._compared.runs]

        def line(name: str, texts: list[str], tone: str) -> Line:
            cells = [[(f" {cut_in_middle(text, room)}", tone)] for text in texts]
            return clip([("  ", ""), *self.table.columns([(name, "muted")], cells)], width)

        return [
            line("run", [each.name for each in columns], "bold"),
            line("model", [each.shown_model for each in columns], "muted"),
            *([line("replay of", replays, "warn bold")] if any(replays) else []),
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
            yield spread([change, *symptom_spans(each.cause, width - 9)], [count], width)
