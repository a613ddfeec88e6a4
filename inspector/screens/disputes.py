"""The trials on which people, logs and checks disagree, with both sides, and the state of the review."""

import asyncio
from functools import partial

from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical

from inspector.actions import bindings_of
from inspector.drawing.lines import Line, prose, spread
from inspector.drawing.marks import trial_row
from inspector.drawing.run import ruled_figures
from inspector.messages import OpenTrial
from inspector.models.live_run import RunFeed, RunUpdate
from inspector.screens.actions.filtering import FilterActions
from inspector.screens.actions.fixing import FixActions
from inspector.screens.actions.reviewing import ReviewActions
from inspector.screens.base import RunScreenBase
from inspector.widgets.page import Page
from inspector.widgets.pane import RowList
from inspector.widgets.preview import Preview
from recorder.records.runs import TrialSummary
from recorder.review.report import report_of

_BLIND = "A blind review shows no figures, since they come from others' labels too."


class DisputesScreen(RunScreenBase):
    PLACE = "disputes"
    ABOUT = (
        "A trial is disputed if two reviewers label the same thing differently, if a failure is labelled "
        "check_wrong or acceptable, or if its log gave another verdict. A ruling settles it, and can say "
        "which label stands. Ungraded trials wait here for a ruling too, and settled ones stay in the list."
    )
    BINDINGS = bindings_of(PLACE)

    def __init__(self, feed: RunFeed) -> None:
        super().__init__(feed)
        self.trials: RowList[TrialSummary] = RowList("Disputes", _row, "disputes")
        self.details, self.preview = Page("Figures of the whole run", "review"), Preview(feed)
        self.details.can_focus = False
        self._places: dict[str, tuple[bool, int]] = {}
        """Open ones come first. A trial keeps the place that it had when it was first listed."""
        ReviewActions(self)
        FixActions(self)
        FilterActions(self, partial(self._list, set()))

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

    def action_unreviewed(self) -> None:
        after, trials = self.trials.index + 1, self.trials.items
        rows = (*range(after, len(trials)), *range(min(after - 1, len(trials))))
        if (row := next((row for row in rows if _is_open(trials[row])), None)) is None:
            self.tell("No other dispute is open.")
        else:
            self.trials.go_to(row)

    async def _show(self, changed: set[str]) -> None:
        self._list(changed)
        if self.review.blind:
            self.details.show(partial(prose, _BLIND))
        else:
            report = await asyncio.to_thread(report_of, self.review.store, self.live_run.run)
            self.details.show(partial(ruled_figures, report))

    def _list(self, changed: set[str]) -> None:
        live_run = self.live_run
        listed = [trial for trial in live_run.in_order() if _is_open(trial) or trial.ruling]
        for trial in listed:
            self._places.setdefault(trial.id, (not _is_open(trial), len(self._places)))
        listed.sort(key=lambda trial: self._places[trial.id])
        hidden = sum(
            each.newest and _is_open(each) and not live_run.shows(each) for each in live_run.trials.values()
        )
        beyond = f"{hidden:,} more outside the filter" if hidden else ""
        self.trials.entitle("Disputes", beyond)
        self.trials.empty = (
            f"No dispute matches {live_run.query}. It hides {hidden:,}; / changes it."
            if hidden
            else "No trial is disputed."
        )
        self.trials.show_keeping(listed, lambda trial: trial.id)
        self.preview.aim_at(chosen := self.current(), changed=bool(chosen and chosen.id in changed))


def _is_open(trial: TrialSummary) -> bool:
    return trial.disputed or (trial.verdict == "ungraded" and not trial.ruling)


def _row(trial: TrialSummary, width: int) -> Line:
    waiting = "handed off" if trial.end == "handed_off" else "ungraded"
    state = ("disputed" if trial.disputed else waiting, "warn")
    return spread(
        trial_row(trial), [state if _is_open(trial) else (f"ruled {trial.ruling}", "accent")], width
    )
