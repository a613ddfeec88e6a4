"""Opens the store, and makes the moves between screens that the app is asked for."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from typing import TYPE_CHECKING, Any, cast
from urllib.parse import urlencode

from textual.app import App
from textual.worker import Worker

from inspector.drawing.lines import Line, plain
from inspector.launching import ViewOptions
from inspector.messages import (
    Alert,
    CompareRun,
    LeaveTrial,
    Navigate,
    OpenDisputes,
    OpenEscalations,
    OpenQueue,
    OpenRun,
    OpenRuns,
    OpenSideBySide,
    OpenTrial,
    ShowTrial,
    Tell,
    VisitTrial,
)
from inspector.models.live_run import LiveRun, RunFeed
from inspector.models.places import LINKED_SCREENS, Place, find_place
from inspector.models.review_session import NameNeeded, Reviewer, ReviewSession
from inspector.screens.base import BaseScreen, RunScreenBase
from inspector.screens.dialogs import Answers, Field, Form, Menu, Then
from inspector.screens.run import RunScreen
from recorder.errors import BadInput, NoStore, StoreFailure, TrialscopeError
from recorder.records.runs import RunRecord
from recorder.store.database import Store
from recorder.store.runs import list_runs
from recorder.text import one_line

if TYPE_CHECKING:
    from inspector.screens.trial import TrialScreen

_RETRY_SECONDS = 5
_MOST_RUNS = 8
_REPORT_SECONDS = 0.2
_LINKED: dict[str, Callable[[RunFeed], Navigate]] = {
    "queue": OpenQueue,
    "disputes": OpenDisputes,
    "escalations": lambda _: OpenEscalations(),
}


class Navigator:
    """The screens beyond the first are imported when they are wanted."""

    def __init__(
        self, app: App[Any], location: str | None, reviewer: str | None, options: ViewOptions
    ) -> None:
        self._app, self._location, self._options = app, location, options
        self._reviewer = Reviewer(reviewer, must_be_asked=bool(options.address))
        self._review: ReviewSession | None = None
        self._following: Worker[None] | None = None
        self._reported = ""

    def review(self) -> ReviewSession:
        """Raises `NoStore` for as long as there is none."""
        if self._review is None:
            self._review = ReviewSession(Store(self._location), self._reviewer, self._options.blind)
        return self._review

    def close(self) -> None:
        if self._review:
            self._review.store.close()

    async def start(self, target: str | None) -> None:
        place = await asyncio.to_thread(self._resolve, target)
        self._show_reviewer()
        await (self._open_place(place) if place else self.go(OpenRuns()))
        if self._options.reports_place:
            self._report_place()
            self._app.set_interval(_REPORT_SECONDS, self._report_place)
        # DeepDiff is slow to import, and the first trial that is opened will need it.
        warming = threading.Thread(target=import_module, args=["deepdiff"])
        self._app.set_timer(0.2, warming.start)

    async def go(self, move: Navigate) -> None:
        match move:
            case OpenRun(run, trial):
                await self._open_place(Place(run, trial))
            case OpenTrial(feed, trial, cause, among):
                from inspector.screens.trial import TrialScreen

                await self._app.push_screen(TrialScreen(feed, await feed.reviewed(trial), cause, among))
            case LeaveTrial(last):
                self._app.pop_screen()
                if isinstance(self._app.screen, RunScreen):  # the reviewer may have gone on to other trials
                    self._app.screen.grid.select(last)
            case VisitTrial(run, trial, cause, among):
                await self.go(OpenTrial(await self._feed_of(run), trial, cause, among))
            case ShowTrial(feed, wanted):
                if isinstance(screen := self._app.screen, RunScreen):
                    screen.set_focus(screen.grid)
                    screen.grid.select(wanted)
                elif isinstance(screen, RunScreenBase) and screen.chosen_trial().id != wanted.id:
                    await self._app.pop_screen()
                    await self.go(OpenTrial(feed, wanted.id))
            case OpenEscalations(chosen):
                from inspector.screens.escalations import EscalationsScreen

                await self._app.push_screen(EscalationsScreen(self.review(), chosen))
            case OpenSideBySide(runs):
                await self._side_by_side(runs)
            case OpenRuns(current):
                from inspector.screens.runs import RunsScreen

                await self._app.push_screen(RunsScreen(lambda: self.review().store, current))
            case OpenQueue(feed, cause):
                from inspector.screens.queue import QueueScreen

                await self._app.push_screen(QueueScreen(feed, cause))
            case OpenDisputes(feed):
                from inspector.screens.disputes import DisputesScreen

                await self._app.push_screen(DisputesScreen(feed))
            case CompareRun(run):
                await self._compare(run)

    def report(self, error: TrialscopeError, retry: Callable[[], object]) -> None:
        """An action has failed. One that needs the reviewer's name is run again once they give it."""
        if isinstance(error, NameNeeded):
            self.ask_for_name(retry)
        else:
            self._app.post_message(Alert(str(error)))

    def ask_for_name(self, then: Then = None) -> None:
        async def submit(given: Answers) -> Then:
            self._reviewer.rename(given["name"])
            self._show_reviewer()
            if self._review:
                self._review.forget_undo()
            screens = (screen for screen in self._app.screen_stack if isinstance(screen, RunScreenBase))
            for feed in {screen.feed for screen in screens}:
                feed.live_run.forget()
                await feed.read_again()
            return then

        about = "Your labels, rulings and escalations carry this name."
        self._app.push_screen(
            Form("Who is reviewing?", [Field("name", self._reviewer.known)], submit, about, quick=True)
        )

    def copy_link(self) -> None:
        if place := self._place():
            address = self._options.address
            text = place.link(address) if address else place.command(self.review().store)
            self._app.copy_to_clipboard(text)
            self._app.post_message(Tell(f"Copied {text}"))

    def _place(self) -> Place | None:
        """That of the topmost screen that shows a run."""
        screens = [screen for screen in self._app.screen_stack if isinstance(screen, BaseScreen)]
        run = next((each.live_run.run for each in reversed(screens) if isinstance(each, RunScreenBase)), None)
        if run is None:
            return None
        for screen in reversed(screens):
            if screen.PLACE == "trial":
                panes = cast("TrialScreen", screen).panes
                return Place(run, panes.reviewed.id, panes.cursor.step)
            if screen.PLACE in LINKED_SCREENS:
                return Place(run, screen=screen.PLACE)
        return Place(run)

    def _report_place(self) -> None:
        """The page puts the link in the address bar, and keeps the name for a reload."""
        address, place = self._options.address or "", self._place()
        screens = [screen for screen in self._app.screen_stack if isinstance(screen, BaseScreen)]
        where = plain(screens[-1].breadcrumb()).partition("  ")[0] if screens else ""
        about = urlencode({"title": one_line(f"{where} · trialscope"), "reviewer": self._reviewer.known})
        if (link := f"{place.link(address) if place else address}#{about}") != self._reported:
            self._reported = link
            self._app.open_url(link, new_tab=False)

    def _show_reviewer(self) -> None:
        """Wherever it could be in doubt whose name a label gets."""
        in_doubt = self._options.address or self._options.blind or self._reviewer.renamed
        name = one_line(self._reviewer.known, 16) or "no name: @"
        self._app.sub_title = (f"{name} · blind" if self._options.blind else name) if in_doubt else ""
        for screen in self._app.screen_stack:
            if isinstance(screen, BaseScreen):
                screen.redraw()

    async def _feed_of(self, run: RunRecord) -> RunFeed:
        return RunFeed(self.review(), await asyncio.to_thread(LiveRun, self.review(), run))

    async def _side_by_side(self, runs: list[RunRecord]) -> None:
        from inspector.screens.side_by_side import SideBySideScreen
        from recorder.review.comparison import side_by_side

        store, chosen = self.review().store, runs[0]
        if len(runs) == 1:
            others = [
                run
                for run in await asyncio.to_thread(list_runs, store)
                if run.suite == chosen.suite and run.id != chosen.id and not (run.parent or run.watching)
            ]
            runs = [chosen, *others[: _MOST_RUNS - 1]]
        if len(runs) == 1:
            raise BadInput(
                "This suite has no other run. In the list of runs (r), space marks those to compare."
            )
        compared = await asyncio.to_thread(
            side_by_side, store, sorted(runs, key=lambda run: (run.created, run.grading))
        )
        await self._app.push_screen(SideBySideScreen(store, compared))

    async def _open_place(self, place: Place) -> None:
        feed = await self._feed_of(place.run)
        reviewed = await feed.reviewed(place.trial) if place.trial else None
        if self._following:
            self._following.cancel()
        with self._app.batch_update():
            while len(self._app.screen_stack) > 1:
                await self._app.pop_screen()
            mounted = self._app.push_screen(RunScreen(feed, place.trial))
            if reviewed:  # covers the run at once, or its preview would read the trial too
                from inspector.screens.trial import TrialScreen

                await self._app.push_screen(screen := TrialScreen(feed, reviewed))
                screen.panes.go_to_step(place.step)
            await mounted
            if place.screen and not reviewed:
                await self.go(_LINKED[place.screen](feed))
        self._following = self._app.run_worker(self._follow(feed))

    async def _compare(self, after: RunRecord) -> None:
        """Asks for the run, or the earlier grading, to set before this one."""
        store = self.review().store
        others = [replace(after, grading=number) for number in range(after.grading - 1, 0, -1)]
        runs = [run for run in await asyncio.to_thread(list_runs, store) if run.id != after.id]
        others += sorted(runs, key=lambda run: run.suite != after.suite)
        if not others:
            raise BadInput("There is no other run or grading to compare with.")

        def row(run: RunRecord, _width: int) -> Line:
            return [
                (run.name, "bold"),
                (f"  grading {run.grading}" if run.id == after.id else "", ""),
                (f"  {run.model}", "muted"),
            ]

        def chosen(before: RunRecord | None) -> None:
            if before:
                self._app.post_message(OpenSideBySide([before, after]))

        self._app.push_screen(Menu(f"Compare {after.name} with", others, row), chosen)

    def _resolve(self, target: str | None) -> Place | None:
        if target is None:
            with suppress(NoStore):
                return next(map(Place, list_runs(self.review().store)), None)
            return None
        return find_place(self.review().store, target, self._options.step)._replace(
            screen=self._options.screen
        )

    async def _follow(self, feed: RunFeed) -> None:
        while True:
            try:
                await feed.follow()
            except TrialscopeError as error:
                self._app.post_message(Alert(str(error)))
                if not isinstance(error, StoreFailure):
                    return
                await asyncio.sleep(_RETRY_SECONDS)
