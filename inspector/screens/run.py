"""One run at a glance: its metrics, the grid of trials, the causes of failure, and what is running."""

from collections.abc import Callable

from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical

from inspector.actions import bindings_of
from inspector.drawing.figures import headline, progress
from inspector.drawing.lines import Line
from inspector.drawing.marks import trial_name
from inspector.drawing.plot import plot_lines
from inspector.drawing.rows import group_row, running_row
from inspector.models.board import News, has_failed, wants_review
from inspector.models.desk import Subject
from inspector.models.feed import Feed
from inspector.screens.dialogs import Answers, Field, Form
from inspector.screens.fixing import Fixing
from inspector.screens.reviewing import Reviewing
from inspector.screens.steering import Steering
from inspector.widgets.canvas import Banner
from inspector.widgets.grid import Grid
from inspector.widgets.page import Page
from inspector.widgets.pane import Pane
from inspector.widgets.preview import Preview
from inspector.widgets.rows import Rows
from recorder.records import TrialSummary
from recorder.review.queue import Group

_MOST_NOTICES = 3
_LEGEND = "✓ pass · ✗ fail · ⊘ forbidden"
_FILTERS = """\
word, "some words"  in a message, a call or a result
verdict:fail        or pass, error, ungraded, running, interrupted
tool:NAME  task:ID  called this tool; is of this task
path:/orders/*      has a discrepancy there
label:escalate      or another label, any, none
is:silent           or disputed, ruled, steered"""


class RunScreen(Steering, Reviewing, Fixing):
    PLACE = "run"
    ABOUT = (
        "A row for each task and a cell for each repeat. Open a trial to find the wrong field and the call "
        "that wrote it. pass@1 is the share of attempts that pass, pass@k the tasks solved at least once, "
        "and observed k/k the tasks solved every time. Ranges are 95% intervals over tasks. A silent "
        "failure ended normally, wrote something, and showed no error."
    )
    BINDINGS = bindings_of(PLACE)

    def __init__(self, feed: Feed, trial: str | None = None) -> None:
        super().__init__(feed)
        self.grid, self.preview = Grid(self.board), Preview(feed)
        self.causes: Rows[Group] = Rows(
            "Failures by cause",
            lambda group, width: group_row(self.board, group, width),
            "causes",
            "No failures.",
        )
        self.running: Rows[TrialSummary] = Rows(
            "Running",
            lambda each, width: running_row(self.board, each, width),
            "running",
            "No trial is running.",
        )
        self.plot = Page("pass@k and pass^k", "plot")
        self.plot.can_focus = False
        self._behind = False
        self._first = self.board.trials.get(trial or "")

    def body(self) -> ComposeResult:
        yield Banner(lambda width, height: headline(self.board.figures, width, height), "headline")
        with Horizontal():
            yield Vertical(self.grid, self.causes)
            yield Vertical(self.preview, self.running, self.plot)

    def whereabouts(self) -> Line:
        run = self.board.run
        grading = f"  grading {run.grading}" * (run.grading > 1)
        return [(run.name, "bold"), (f"  {run.model}{grading}", "muted")]

    def status(self) -> Line:
        return progress(self.board)

    def current(self) -> TrialSummary | None:
        if self.focused is self.causes and self.causes.item:
            return self.board.trials.get(self.causes.item.trials[0])
        return (self.focused is self.running and self.running.item) or self.grid.trial

    def label_target(self) -> Subject | Group:
        return (self.focused is self.causes and self.causes.item) or super().label_target()

    def offers(self, action: str) -> bool:
        return bool(self.board.query) if action == "back" else super().offers(action)

    def on_mount(self) -> None:
        board = self.board
        failed = board.next_after(None, lambda trial: trial.verdict == "fail")
        self.grid.go_to(self._first or (None if board.run.live else failed))
        self._show()

    async def hear(self, news: News) -> None:
        for culprit, text in news.alerts[:_MOST_NOTICES]:
            self.inspector.alert(f"{trial_name(culprit)}: {text}", "error", "⊘ Forbidden change")
        for call in news.held[:1]:
            waiting = (
                f"{trial_name(self.board.trials[call.trial])} wants to call {call.tool}. Press A to answer."
            )
            self.inspector.alert(waiting, "warning", "◆ Breakpoint")
        self._behind = not self.is_current  # a covered screen leaves the time to the one in view
        if not self._behind:
            self._show(changed=bool((trial := self.current()) and trial.id in news.changed))

    def on_screen_resume(self) -> None:
        if self._behind:
            self._behind = False
            self._show(changed=True)

    def on_pane_moved(self, _: Pane.Moved) -> None:
        self.preview.aim_at(self.current())

    def on_descendant_focus(self) -> None:
        self.preview.aim_at(self.current())

    async def action_open(self) -> None:
        if self.focused is self.causes and self.causes.item:
            await self.action_queue()
        else:
            await self.inspector.navigator.open_trial(self.feed, self.chosen_trial().id)

    async def action_queue(self) -> None:
        group = self.causes.item if self.focused is self.causes else None
        await self.inspector.navigator.open_queue(self.feed, group.cause if group else None)

    async def action_runs(self) -> None:
        await self.inspector.navigator.open_runs(self.board.run)

    async def action_compare(self) -> None:
        await self.inspector.navigator.compare(self.board.run)

    def action_next(self, by: int) -> None:
        self._seek(has_failed, by, "No other trial has failed.")

    def action_unreviewed(self) -> None:
        self._seek(wants_review, 1, "No other failure is left to review.")

    def action_filter(self) -> None:
        async def submit(given: Answers) -> None:
            await self._filter(given["filter"])

        fields = [Field("filter", self.board.query, hint="such as: refund verdict:fail is:silent")]
        self.app.push_screen(Form("Filter trials", fields, submit, _FILTERS, "filter"))

    def action_back(self) -> None:
        self.run_worker(self._filter(""))

    async def _filter(self, query: str) -> None:
        here = self.grid.trial
        await self.feed.filter(query)
        self.grid.go_to(here if here and self.board.shows(here) else next(self.board.in_order(), None))
        self._show()
        self.redraw()

    def _seek(self, wanted: Callable[[TrialSummary], bool], by: int, otherwise: str) -> None:
        here = self.grid.trial
        if found := self.board.next_after(here.id if here else None, wanted, by):
            self.grid.focus()
            self.grid.go_to(found)
        else:
            self.inspector.tell(otherwise)

    def _show(self, changed: bool = False) -> None:
        board = self.board
        matches = (
            f"Trials: {len(board.matching):,} match {board.query}" if board.matching is not None else "Trials"
        )
        unfinished = board.run.status in ("interrupted", "stopped") and board.run.source is None
        self.grid.entitle(matches, "trialscope resume finishes it" if unfinished else _LEGEND)
        self.grid.styles.height = max(len(board.tasks), 2) + 2
        self.causes.show(board.groups)
        self.running.display, self.plot.display = board.run.live, not board.run.live
        self.running.show([board.trials[trial] for trial in sorted(board.activity, key=self._started)])
        self.running.entitle("Running", " ".join(f"◆ {tool}" for tool in board.run.breakpoints))
        if not board.run.live:
            self.plot.show(lambda width: plot_lines(board.figures, width, self.plot.size.height))
            if self.focused is self.running:
                self.grid.focus()
        self.preview.aim_at(self.current(), changed=changed)

    def _started(self, trial: str) -> tuple[str, str]:
        return self.board.trials[trial].started or "", trial
