"""The trials on which people, logs and checks disagree, with both sides, and the state of the review."""

import asyncio
from functools import partial

from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical

from inspector.actions import bindings_of
from inspector.drawing.figures import ruled_figures
from inspector.drawing.lines import Line, spread
from inspector.drawing.marks import trial_row
from inspector.messages import OpenTrial
from inspector.models.live_run import RunFeed, RunUpdate
from inspector.screens.actions.filtering import FilterActions
from inspector.screens.actions.fixing import FixActions
from inspector.screens.actions.reviewing import ReviewActions
from inspector.screens.base import RunScreenBase
from inspector.widgets.page import Page
from inspector.widgets.preview import Preview
from inspector.widgets.rows import Rows
from recorder.records.runs import TrialSummary
from recorder.review.report import report_of


class DisputesScreen(RunScreenBase):
    PLACE = "disputes"
    ABOUT = (
        "A trial is disputed if two reviewers label the same thing differently, if a failure is labelled "
        "check_wrong or acceptable, or if its log gave another verdict. A ruling settles it. Ungraded "
        "trials wait here for a ruling too, and settled ones stay at the end of the list."
    )
    BINDINGS = bindings_of(PLACE)

    def __init__(self, feed: RunFeed) -> None:
        super().__init__(feed)
        self.trials: Rows[TrialSummary] = Rows("Disputes", _row, "disputes", "No trial is disputed.")
        self.details, self.preview = Page("Machine and ruled figures", "review"), Preview(feed)
        self.details.can_focus = False
        ReviewActions(self)
        FixActions(self)
        FilterActions(self)

    def body(self) -> ComposeResult:
        yield Horizontal(Vertical(self.trials, self.details), self.preview)

    def breadcrumb(self) -> Line:
        return self.below("disputes")

    def current(self) -> TrialSummary | None:
        return self.trials.item

    async def on_mount(self) -> None:
        await self.attempt(self._show(set()))

    async def show_update(self, update: RunUpdate) -> None:
        if update.changed - self.live_run.activity.keys():
            await self._show(update.changed)

    def on_pane_moved(self) -> None:
        self.preview.aim_at(self.current())

    def action_open(self) -> None:
        among = [trial.id for trial in self.trials.items]
        self.app.post_message(OpenTrial(self.feed, self.chosen_trial().id, among=among))

    async def _show(self, changed: set[str]) -> None:
        every = self.live_run.in_order()
        listed = [trial for trial in every if _is_open(trial) or trial.ruling]
        self.trials.show(sorted(listed, key=lambda trial: not _is_open(trial)))
        self.preview.aim_at(trial := self.current(), changed=bool(trial and trial.id in changed))
        report = await asyncio.to_thread(report_of, self.review.store, self.live_run.run)
        self.details.show(partial(ruled_figures, report))


def _is_open(trial: TrialSummary) -> bool:
    return trial.disputed or (trial.verdict == "ungraded" and not trial.ruling)


def _row(trial: TrialSummary, width: int) -> Line:
    waiting = "handed off" if trial.end == "handed_off" else "ungraded"
    state = ("disputed" if trial.disputed else waiting, "warn")
    return spread(
        trial_row(trial), [state if _is_open(trial) else (f"ruled {trial.ruling}", "accent")], width
    )
