"""Opens the store, and makes the moves between screens that the app is asked for."""

import asyncio
import threading
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from typing import Any

from textual.app import App
from textual.worker import Worker

from inspector.drawing.lines import Line
from inspector.messages import (
    Alert,
    CompareRun,
    LeaveTrial,
    Navigate,
    OpenDisputes,
    OpenQueue,
    OpenRun,
    OpenRuns,
    OpenTrial,
)
from inspector.models.live_run import LiveRun, RunFeed
from inspector.models.review_session import ReviewSession
from inspector.models.targets import find_target
from inspector.screens.dialogs import Menu
from inspector.screens.run import RunScreen
from recorder.errors import BadInput, NoStore, StoreFailure, TrialscopeError
from recorder.records.runs import RunRecord
from recorder.store.database import Store
from recorder.store.runs import list_runs

_RETRY_SECONDS = 5


class Navigator:
    """The screens beyond the first are imported when they are wanted."""

    def __init__(self, app: App[Any], location: str | None, reviewer: str | None) -> None:
        self._app, self._location, self._reviewer = app, location, reviewer
        self._review: ReviewSession | None = None
        self._following: Worker[None] | None = None

    def review(self) -> ReviewSession:
        """Raises `NoStore` for as long as there is none."""
        self._review = self._review or ReviewSession(Store(self._location), self._reviewer)
        return self._review

    def close(self) -> None:
        if self._review:
            self._review.store.close()

    async def start(self, target: str | None) -> None:
        run, trial = await asyncio.to_thread(self._resolve, target)
        await self.go(OpenRun(run, trial) if run else OpenRuns())
        # DeepDiff is slow to import, and the first trial that is opened will need it.
        warming = threading.Thread(target=import_module, args=["deepdiff"])
        self._app.set_timer(0.2, warming.start)

    async def go(self, move: Navigate) -> None:
        match move:
            case OpenRun(run, trial):
                await self._open_run(run, trial)
            case OpenTrial(feed, trial, cause, among):
                from inspector.screens.trial import TrialScreen

                await self._app.push_screen(TrialScreen(feed, await feed.reviewed(trial), cause, among))
            case LeaveTrial(last):
                self._app.pop_screen()
                if isinstance(self._app.screen, RunScreen):  # the reviewer may have gone on to other trials
                    self._app.screen.grid.go_to(last)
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

    async def _open_run(self, run: RunRecord, trial: str | None) -> None:
        review = self.review()
        feed = RunFeed(review, await asyncio.to_thread(LiveRun, review.store, run))
        if self._following:
            self._following.cancel()
        with self._app.batch_update():
            while len(self._app.screen_stack) > 1:
                await self._app.pop_screen()
            await self._app.push_screen(RunScreen(feed, trial))
            if trial:
                await self.go(OpenTrial(feed, trial))
        self._following = self._app.run_worker(self._follow(feed))

    async def _compare(self, after: RunRecord) -> None:
        """Asks for the run, or the earlier grading, to set before this one."""
        from inspector.screens.comparison import ComparisonScreen
        from recorder.review.comparison import compare_runs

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

        async def chosen(before: RunRecord | None) -> None:
            try:
                if before:
                    comparison = await asyncio.to_thread(compare_runs, store, before, after)
                    self._app.push_screen(ComparisonScreen(store, comparison, after))
            except TrialscopeError as error:
                self._app.post_message(Alert(str(error)))

        self._app.push_screen(Menu(f"Compare {after.name} with", others, row), chosen)

    def _resolve(self, target: str | None) -> tuple[RunRecord | None, str | None]:
        if target is None:
            with suppress(NoStore):
                return next(iter(list_runs(self.review().store)), None), None
            return None, None
        return find_target(self.review().store, target)

    async def _follow(self, feed: RunFeed) -> None:
        while True:
            try:
                await feed.follow()
            except TrialscopeError as error:
                self._app.post_message(Alert(str(error)))
                if not isinstance(error, StoreFailure):
                    return
                await asyncio.sleep(_RETRY_SECONDS)
