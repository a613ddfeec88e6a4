"""One run at a glance: its metrics, the grid of trials, the failures in groups, and what is running."""

import time
from collections.abc import Callable, Sequence

from textual.app import ComposeResult
from textual.containers import Container, Vertical

from inspector.actions import bindings_of
from inspector.drawing.lines import Line
from inspector.drawing.marks import run_name, trial_name
from inspector.drawing.run import headline, plot_lines, progress, running_row
from inspector.messages import CompareRun, OpenQueue, OpenRuns, OpenTrial
from inspector.models.live_run import RunFeed, RunUpdate, has_failed
from inspector.models.notices import Notice, NoticeLimit
from inspector.models.places import Place
from inspector.screens.actions.filtering import FilterActions, FilterForm
from inspector.screens.actions.fixing import FixActions
from inspector.screens.actions.reviewing import ReviewActions
from inspector.screens.actions.steering import SteerActions
from inspector.screens.base import RunScreenBase
from inspector.screens.dialogs import Sheet
from inspector.widgets.canvas import Banner
from inspector.widgets.failures import FailureGroups
from inspector.widgets.grid import Conversations, Grid
from inspector.widgets.page import Page
from inspector.widgets.pane import Pane, RowList
from inspector.widgets.preview import Preview
from recorder.errors import BadInput
from recorder.records.runs import TrialSummary
from recorder.review.queue import Group, standing_counts
from recorder.text import counted, one_line

_LEGEND = "✓ pass · ✗ fail · ⊘ forbidden"
_PLOT, _PLOT_ROWS = "pass@k and pass^k", 15
_LONGEST_NOTICE = 120


class RunScreen(RunScreenBase):
    PLACE = "run"
    ABOUT = (
        "A row for each task and a cell for each repeat, and then the failures in groups. pass@1 is the "
        "share of attempts that pass, pass@k the tasks solved at least once, and observed k/k those solved "
        "every time. A silent failure ended normally, wrote something, and showed no error."
    )
    BINDINGS = bindings_of(PLACE)

    def __init__(self, feed: RunFeed, trial: str | None = None) -> None:
        super().__init__(feed)
        live_run = self.live_run
        self.grid = Conversations(live_run) if live_run.run.watching else Grid(live_run)
        self.preview = Preview(feed)
        self.groups = FailureGroups(live_run)
        self.running: RowList[TrialSummary] = RowList(
            "Running",
            lambda each, width: running_row(live_run, each, width),
            "running",
            "No trial is running.",
        )
        self.plot = Page(_PLOT, "plot")
        self.plot.can_focus = False
        self.cautions = Banner(self._cautions, "cautions")
        self._behind = False
        self._first = live_run.trials.get(trial or "")
        self._opened_on: str | None = None
        """The trial that is selected where a link names none."""
        self._limit = NoticeLimit()
        ReviewActions(self, self._label_target)
        SteerActions(self)
        FixActions(self)
        self._filter = FilterActions(self, self._filtered)

    def body(self) -> ComposeResult:
        yield Banner(lambda width, height: headline(self.live_run, width, height), "headline")
        yield self.cautions
        with Container(id="overview"):
            yield Vertical(self.grid, self.groups, id="trials")
            yield Vertical(self.preview, self.running, self.plot, id="beside")

    def breadcrumb(self) -> Line:
        run = self.live_run.run
        grading = f"  grading {run.grading}" if run.grading > 1 else ""
        return [*run_name(run, "bold"), *self.filter_spans(), (f"  {run.shown_model}{grading}", "muted")]

    def status(self) -> Line:
        return progress(self.live_run)

    def current(self) -> TrialSummary | None:
        if group := self._chosen_group():
            return self.live_run.trials.get(group.trials[0])
        return (self.focused is self.running and self.running.item) or self.grid.trial

    def place(self, below: Place | None) -> Place:
        trial = self.grid.trial
        return self.run_place._replace(at=trial.id if trial and trial.id != self._opened_on else None)

    async def escalation_in_view(self) -> int | None:
        group = self._chosen_group()
        return (group and group.escalation) or await super().escalation_in_view()

    def offers(self, action: str) -> bool:
        return action != "back" or bool(self.live_run.query)

    def on_mount(self) -> None:
        live_run = self.live_run
        failed = live_run.next_after(None, lambda trial: trial.verdict == "fail")
        self.grid.select(None if live_run.run.live else failed)
        self._opened_on = self.grid.trial and self.grid.trial.id
        self.grid.select(self._first)
        self._show()
        self.set_interval(1, self._raise)  # for those that were held back

    async def show_update(self, update: RunUpdate) -> None:
        self._raise(update.notices)
        for call in update.held[:1]:
            name = trial_name(self.live_run.trials[call.trial])
            self.alert(f"{name} wants to call {call.tool}. Press A to answer.", "warning", "◆ Breakpoint")
        self._behind = not self.is_current  # a covered screen leaves the time to the one in view
        if not self._behind:
            self._show(changed=bool((chosen := self.current()) and chosen.id in update.changed))

    def on_screen_resume(self) -> None:
        if self._behind:
            self._behind = False
            self._show(changed=True)

    def on_pane_moved(self, _: Pane.Moved) -> None:
        self._follow_cursor()

    def on_descendant_focus(self) -> None:
        self._follow_cursor()

    def on_resize(self) -> None:
        self.call_after_refresh(self._follow_cursor)

    def action_open(self) -> None:
        if self._chosen_group():
            self.action_queue()
        else:
            self.app.post_message(OpenTrial(self.feed, self.chosen_trial().id))

    def action_queue(self) -> None:
        group = self._chosen_group()
        self.app.post_message(OpenQueue(self.feed, group.cause if group else None))

    def action_runs(self) -> None:
        self.app.post_message(OpenRuns(self.live_run.run))

    def action_compare(self) -> None:
        self.app.post_message(CompareRun(self.live_run.run))

    def action_find(self) -> None:
        self.app.push_screen(FilterForm(self._filter))

    async def action_group_by(self) -> None:
        await self.feed.regroup()

    def action_sort(self) -> None:
        by_group = self.focused is self.groups or self.live_run.run.watching
        self.tell(self.live_run.sort_groups() if by_group else self.live_run.sort_tasks())
        self._show()
        self.redraw()

    def action_plot(self) -> None:
        self.app.push_screen(Sheet(_PLOT, lambda width: plot_lines(self.live_run.figures, width, _PLOT_ROWS)))

    def action_next(self, by: int) -> None:
        self._seek(has_failed, by, "No other trial has failed.")

    def action_undecided(self) -> None:
        self._seek(self.live_run.wants_review, 1, "No other failure is left to review.")

    def action_back(self) -> None:
        self.app.call_next(self.attempt, self._filter.apply(""))

    def _raise(self, notices: Sequence[Notice] = ()) -> None:
        shown, more = self._limit.let_through(notices, time.monotonic())
        for trial, title, text in shown:
            name = trial.task if self.live_run.run.watching else trial_name(trial)
            self.alert(one_line(f"{name}: {text}", _LONGEST_NOTICE), "error", title)
        if more:
            self.alert(f"{counted(more, 'more notice')}. Q groups the failures.", "warning")

    def _chosen_group(self) -> Group | None:
        return self.groups.item if self.focused is self.groups else None

    def _label_target(self) -> Group | None:
        if self.focused is self.grid and isinstance(self.grid, Conversations) and self.grid.following:
            self.grid.following = False
            raise BadInput(
                "The list was moving, and has now stopped. Check the conversation, and press again."
            )
        return self._chosen_group()

    def _filtered(self) -> None:
        live_run, here = self.live_run, self.grid.trial
        if live_run.query and not (here and live_run.shows(here) and has_failed(here)):
            self.grid.select(live_run.next_after(None, has_failed) or next(live_run.in_order(), None))
        self.set_focus(self.grid)  # enter then opens what was asked for
        self._show()
        self.redraw()

    def _seek(self, wanted: Callable[[TrialSummary], bool], by: int, otherwise: str) -> None:
        here = self.grid.trial
        if found := self.live_run.next_after(here.id if here else None, wanted, by):
            self.set_focus(self.grid)
            self.grid.select(found)
        else:
            self.tell(otherwise)

    def _show(self, changed: bool = False) -> None:
        live_run, run = self.live_run, self.live_run.run
        name, matching = "Conversations" if run.watching else "Trials", live_run.queue.matching
        unfinished = run.status in ("interrupted", "stopped") and run.source is None and not run.watching
        self.grid.entitle(
            name if matching is None else f"{name}: {len(matching):,} match {live_run.query}",
            "trialscope resume finishes it" if unfinished else _LEGEND,
        )
        self.grid.renew()
        self.set_class(run.live, "-live")
        self.cautions.styles.height = len(live_run.cautions)
        self.running.display, self.plot.display = run.live, not run.live and not run.watching
        running = [live_run.trials[trial] for trial in sorted(live_run.activity, key=self._started)]
        self.running.show_keeping(running, lambda trial: trial.id)
        self.running.entitle("Running", " ".join(f"◆ {tool}" for tool in run.breakpoints))
        if not run.live:
            self.plot.show(lambda width: plot_lines(live_run.figures, width, self.plot.size.height))
            if self.focused is self.running:
                self.set_focus(self.grid)
        self._follow_cursor(changed)

    def _follow_cursor(self, changed: bool = False) -> None:
        groups, group = self.live_run.groups, self._chosen_group()
        if group:
            self.groups.renew(f"labels go to its {counted(len(group.trials), 'trial')}")
        else:
            self.groups.renew(standing_counts(groups) if any(each.escalation for each in groups) else "")
        if self.has_class("-wide"):
            self.preview.aim_at(self.current(), changed=changed)

    def _cautions(self, _width: int, _height: int) -> list[Line]:
        return [[(caution, "warn")] for caution in self.live_run.cautions]

    def _started(self, trial: str) -> tuple[str, str]:
        return self.live_run.trials[trial].started or "", trial
