"""Opens the store, and makes the moves between screens that the app is asked for."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode

from textual.app import App

from inspector.drawing.lines import Line, plain
from inspector.launching import ViewOptions
from inspector.messages import (
    Alert,
    CompareRun,
    LeaveTrial,
    Navigate,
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
from inspector.models.places import Place, find_place, place_in_link
from inspector.models.review_session import NameNeeded, Reviewer, ReviewSession
from inspector.models.reviewed_trial import ReviewedTrial
from inspector.screens.base import BaseScreen, RunScreenBase
from inspector.screens.dialogs import Answers, Field, Form, Menu, Then
from inspector.screens.run import RunScreen
from inspector.widgets.failures import DISPUTES
from recorder.errors import BadInput, NoStore, StoreFailure, TrialscopeError
from recorder.judging.symptoms import Signature
from recorder.records.runs import RunRecord
from recorder.store.database import Store
from recorder.store.runs import list_runs
from recorder.text import counted, one_line

if TYPE_CHECKING:
    from inspector.screens.trial import TrialScreen

_RETRY_SECONDS = 5
_MOST_RUNS = 8
_REPORT_SECONDS = 0.2
_DIAGNOSIS_SECONDS = 5
"""How long the queue waits for the causes before it opens without them."""


class Navigator:
    """The screens beyond the first are imported when they are wanted."""

    def __init__(
        self, app: App[Any], location: str | None, reviewer: str | None, options: ViewOptions
    ) -> None:
        self._app, self._location, self._options = app, location, options
        self._reviewer = Reviewer(reviewer, must_be_asked=bool(options.address))
        self._review: ReviewSession | None = None
        self._reported = ""
        self._reported_page: object = None

    def review(self) -> ReviewSession:
        """The reviewer's session, opened on first use. It raises `NoStore` for as long as there is no
        store."""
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
            case OpenTrial(feed, trial, symptom, among):
                await self._open_trial(feed, await feed.reviewed(trial), symptom, among)
            case LeaveTrial(last):
                self._app.pop_screen()
                if isinstance(self._app.screen, RunScreen):  # the reviewer may have gone on to other trials
                    self._app.screen.grid.select(last)
            case VisitTrial(run, trial, symptom, among):
                feed = await self._feed_of(run, by_why=False)
                visit = await self._open_trial(feed, await feed.reviewed(trial), symptom, among)
                visit.run_worker(self._follow(feed))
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
            case OpenSideBySide(runs, by_tag):
                from inspector.screens.compare import CompareScreen
                from recorder.review.comparison import side_by_side

                store, runs = self.review().store, sorted(runs, key=lambda run: (run.created, run.grading))
                compared = await asyncio.to_thread(side_by_side, store, runs)
                await self._app.push_screen(CompareScreen(store, compared, by_tag))
            case OpenRuns(current):
                from inspector.screens.runs import RunsScreen

                await self._app.push_screen(RunsScreen(lambda: self.review().store, current))
            case OpenQueue(feed, group, trial):
                from inspector.screens.queue import QueueScreen

                with suppress(TimeoutError):
                    await asyncio.wait_for(feed.grouped(), _DIAGNOSIS_SECONDS)
                await self._app.push_screen(QueueScreen(feed, group, trial))
            case CompareRun(run):
                await self._compare(run)

    def may_quit(self) -> bool:
        """False if there is something to say first: that typed text is not saved, or that calls are held."""
        screen, stack = self._app.screen, self._app.screen_stack
        if isinstance(screen, Form):
            return not screen.warns_of_loss()
        held = {id(call) for each in stack if isinstance(each, RunScreenBase) for call in each.live_run.held}
        if not held:
            return True

        async def leave(_: Answers) -> None:
            self._app.exit()

        about = (
            f"{counted(len(held), 'call waits', 'calls wait')} for an answer, and the run cannot end without "
            "one. Close this and press A to answer now. Later, `trialscope steer` lists and answers held "
            "calls, and so does the inspector."
        )
        self._app.push_screen(Form("Quit while calls are held?", [], leave, about, "quit"))
        return False

    def report(self, error: TrialscopeError, retry: Callable[[], object]) -> None:
        """Reports a failed action. One that needs the reviewer's name is run again once they give it."""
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
        place = None
        for screen in self._app.screen_stack:
            place = screen.place(place) if isinstance(screen, BaseScreen) else place
        return place

    def _report_place(self) -> None:
        """The page puts the link in the address bar, and keeps the name for a reload. Another screen or
        trial is a new entry in the browser's history, so that Back returns to the last."""
        address, place = self._options.address or "", self._place()
        screens = [screen for screen in self._app.screen_stack if isinstance(screen, BaseScreen)]
        if not screens:
            return
        where = plain(screens[-1].breadcrumb()).partition("  ")[0]
        about = urlencode({"title": one_line(f"{where} · trialscope"), "reviewer": self._reviewer.known})
        if (link := f"{place.link(address) if place else address}#{about}") != self._reported:
            page = screens[-1].PLACE, place and (place.run.id, place.trial)
            is_new_page = self._reported_page not in (None, page)
            self._reported, self._reported_page = link, page
            self._app.open_url(link + "&push=1" * is_new_page, new_tab=False)

    def _show_reviewer(self) -> None:
        """Shows the reviewer's name in the top bar, if there could be doubt whose name a label gets."""
        in_doubt = self._options.address or self._options.blind or self._reviewer.renamed
        name = one_line(self._reviewer.known, 16) or "no name"
        self._app.sub_title = (f"{name} · blind" if self._options.blind else name) if in_doubt else ""
        for screen in self._app.screen_stack:
            if isinstance(screen, BaseScreen):
                screen.redraw()

    async def _feed_of(self, run: RunRecord, *, by_why: bool) -> RunFeed:
        return RunFeed(self.review(), await asyncio.to_thread(LiveRun, self.review(), run, by_why))

    async def _open_trial(
        self,
        feed: RunFeed,
        reviewed: ReviewedTrial,
        symptom: Signature | None = None,
        among: list[str] | None = None,
    ) -> "TrialScreen":
        from inspector.screens.trial import TrialScreen

        await self._app.push_screen(screen := TrialScreen(feed, reviewed, symptom, among))
        return screen

    async def _open_place(self, place: Place) -> None:
        feed = await self._feed_of(place.run, by_why=place.by != "path")
        if place.filter:
            with suppress(NameNeeded):  # `unreviewed:me` means nothing until they have given one
                await feed.filter(place.filter)
        reviewed = await feed.reviewed(place.trial) if place.trial else None
        with self._app.batch_update():
            while len(self._app.screen_stack) > 1:
                await self._app.pop_screen()
            mounted = self._app.push_screen(screen := RunScreen(feed, place.trial or place.at))
            if reviewed:  # covers the run at once, or its preview would read the trial too
                await (await self._open_trial(feed, reviewed)).restore(place)
            await mounted
        self._app.screen.refresh(layout=True)  # Textual drops what a screen painted during the batch.
        screen.run_worker(self._follow(feed))
        screen.run_worker(screen.attempt(feed.diagnose()))
        moves = {
            "queue": OpenQueue(feed, trial=place.at),
            "disputes": OpenQueue(feed, DISPUTES, place.at),
            "escalations": OpenEscalations(place.escalation),
            "runs": OpenRuns(place.run),
            "compare": OpenSideBySide([*place.runs], place.by == "tag")
            if place.runs
            else CompareRun(place.run),
        }
        if place.screen in moves:
            await self.go(moves[place.screen])

    async def _compare(self, run: RunRecord) -> None:
        """Offers the suite's latest runs together, then each earlier grading, and then each other run."""
        others = [
            each for each in await asyncio.to_thread(list_runs, self.review().store) if each.id != run.id
        ]
        others.sort(key=lambda each: each.suite != run.suite)
        latest = [each for each in others if each.suite == run.suite and not (each.parent or each.watching)]
        choices = [latest[: _MOST_RUNS - 1]] if len(latest) > 1 else []
        choices += [[replace(run, grading=number)] for number in range(run.grading - 1, 0, -1)]
        choices += [[each] for each in others]
        if not choices:
            raise BadInput("There is no other run or grading to compare with.")

        def row(choice: list[RunRecord], _width: int) -> Line:
            if len(choice) > 1:
                return [(f"the {len(choice)} latest other runs of {run.suite}", "bold")]
            grading = f"  grading {choice[0].grading}" if choice[0].id == run.id else ""
            return [(choice[0].name, "bold"), (grading, ""), (f"  {choice[0].shown_model}", "muted")]

        def chosen(choice: list[RunRecord] | None) -> None:
            if choice:
                self._app.post_message(OpenSideBySide([*choice, run]))

        await self._app.push_screen(Menu(f"Compare {run.name} with", choices, row), chosen)

    def _resolve(self, target: str | None) -> Place | None:
        link = self._options.place or {}
        if link.get("trial") or link.get("run"):
            return place_in_link(self.review().store, link)
        if target is not None:
            return find_place(self.review().store, target, self._options.step)
        with suppress(NoStore):
            return next(map(Place, list_runs(self.review().store)), None)
        return None

    async def _follow(self, feed: RunFeed) -> None:
        while True:
            try:
                await feed.follow()
            except TrialscopeError as error:
                self._app.post_message(Alert(str(error)))
                if not isinstance(error, StoreFailure):
                    return
                await asyncio.sleep(_RETRY_SECONDS)
