"""The runs of a store, newest first. With none, it says how to get one, and waits."""

import asyncio
from collections.abc import Callable, Sequence

from textual.app import ComposeResult

from inspector.actions import bindings_of
from inspector.drawing.lines import Line, meter, pad
from inspector.drawing.marks import moment, run_name
from inspector.drawing.run import STATUSES
from inspector.messages import CompareRun, OpenRun, OpenSideBySide
from inspector.models.sorting import Sorting
from inspector.screens.base import BaseScreen
from inspector.widgets.canvas import Banner
from inspector.widgets.pane import RowList
from recorder.errors import BadInput, NoStore
from recorder.records.runs import RunRecord
from recorder.review.metrics import Figures
from recorder.review.report import figures_of
from recorder.store.database import Store
from recorder.store.runs import list_runs
from recorder.text import natural_key, percent

_LOOK_SECONDS = 1.0
_NO_RUNS = """
There are no runs here yet. In another terminal, or after q:

trialscope demo
    records three small suites with scripted agents; it needs no key
trialscope init
    writes a suite of your own to edit and run
trialscope import FILE
    reads a log from tau-bench, ThinkingBox, Inspect and others

A run shows here as soon as it starts. For another store, give --store."""


class RunsScreen(BaseScreen):
    PLACE = "runs"
    ABOUT = "Every run in the store, newest first. Mark some with +, and C sets them side by side."
    BINDINGS = bindings_of(PLACE)

    def __init__(self, open_store: Callable[[], Store], current: RunRecord | None = None) -> None:
        super().__init__()
        self.runs: RowList[RunRecord] = RowList("Runs", self._row, "runs")
        self._open_store, self._opened = open_store, current
        self._figures: dict[str, tuple[RunRecord, Figures]] = {}
        self._marked: set[str] = set()
        self._sorting: Sorting[RunRecord] = Sorting(
            {
                "start": None,
                "name": lambda run: natural_key(run.name),
                "model": lambda run: natural_key(run.model),
                "pass@1": self._shortfall,
            }
        )

    def body(self) -> ComposeResult:
        yield Banner(self._header, "summary")
        yield self.runs

    def breadcrumb(self) -> Line:
        return [("runs", "bold")]

    def offers(self, action: str) -> bool:
        return (
            self._opened is not None
            if action == "back"
            else action not in ("open", "compare", "mark", "sort", "escalations") or bool(self.runs.items)
        )

    async def on_mount(self) -> None:
        await self.attempt(self._list(self._opened))
        self.run_worker(self.attempt(self._keep_up()))

    def action_open(self) -> None:
        self.app.post_message(OpenRun(self.chosen_run()))

    def action_compare(self) -> None:
        marked = [run for run in self.runs.items if run.id in self._marked]
        run = marked[0] if marked else self.chosen_run()
        self.app.post_message(OpenSideBySide(marked) if len(marked) > 1 else CompareRun(run))

    def action_mark(self) -> None:
        self._marked ^= {self.chosen_run().id}
        self.runs.entitle("Runs", f"{len(self._marked)} marked · C compares them" if self._marked else "")
        self.runs.action_move(1)

    async def action_sort(self) -> None:
        self.tell(self._sorting.turn())
        if self._sorting.name == "pass@1":
            await self._read_figures(self.runs.items)
        await self._list(None)

    def chosen_run(self) -> RunRecord:
        if self.runs.item is None:
            raise BadInput("There is no run yet.")
        return self.runs.item

    async def _list(self, chosen: RunRecord | None) -> None:
        try:
            runs = await asyncio.to_thread(lambda: list_runs(self._open_store()))
        except NoStore:
            runs = []
        runs = self._sorting.applied_to(runs)
        chosen, ids = chosen or self.runs.item, [run.id for run in runs]
        self.runs.empty = _NO_RUNS
        self.runs.show(runs, ids.index(chosen.id) if chosen and chosen.id in ids else 0)
        self.redraw()

    async def _keep_up(self) -> None:
        while True:
            if self.is_active:  # only those in view, since a store may hold thousands
                await self._read_figures(
                    self.runs.items[self.runs.top : self.runs.top + self.app.size.height]
                )
            await asyncio.sleep(_LOOK_SECONDS)
            await self._list(None)

    async def _read_figures(self, runs: Sequence[RunRecord]) -> None:
        for run in runs:
            if run.id not in self._figures or self._figures[run.id][0] != run:
                self._figures[run.id] = run, await asyncio.to_thread(figures_of, self._open_store(), run)
                self.runs.redraw()

    def _shortfall(self, run: RunRecord) -> float:
        return -(self._figures[run.id][1].pass_at.get("1") or 0) if run.id in self._figures else 0

    def _header(self, width: int, _height: int) -> list[Line]:
        names = ("run", "model", "pass@1", "trials", "failed", "started (UTC)")
        header = [(" ", ""), *_columns([[(name, "muted")] for name in names], width - 2)]
        return [header] if self.runs.items else []

    def _row(self, run: RunRecord, width: int) -> Line:
        cells: list[Line] = [
            [("■ " * (run.id in self._marked), "accent"), *run_name(run, "bold")],
            [(run.shown_model, "")],
            [],
            [],
            [],
            [(moment(run.created), "muted")],
        ]
        if run.status != "finished":
            cells[5] = [STATUSES[run.status]]
        if run.id in self._figures:
            figures = self._figures[run.id][1]
            share = figures.pass_at.get("1")
            bar = meter(share or 0, 12, "accent") if width > 110 else []
            cells[2] = [(f"{percent(share):>6} ", "accent bold"), *bar]
            cells[3:5] = [(f"{figures.trials:>6,}", "")], [(f"{figures.failed:>6,}", "bad")]
        return _columns(cells, width)


def _columns(cells: list[Line], width: int) -> Line:
    fixed = [21 if width > 110 else 8, 8, 8, 19]
    free = min(width - sum(fixed), 100)
    widths = [free // 2, free - free // 2, *fixed]
    return [
        span for cell, room in zip(cells, widths, strict=True) for span in [*pad(cell, room - 1), (" ", "")]
    ]
