"""A run as the screens show it, kept up to date from the store."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from typing import NamedTuple

from inspector.models.review_session import ReviewSession
from inspector.models.reviewed_trial import ReviewedTrial, load_reviewed_trial
from recorder.judging.causes import Cause
from recorder.records.runs import RunRecord, TrialSummary
from recorder.review.metrics import figures, kind_of
from recorder.review.queue import Group, queue_of
from recorder.store.filtering import TrialFilter
from recorder.store.tasks import task_ids
from recorder.store.totals import TrialClass
from recorder.store.trials import list_trials
from recorder.store.watching import Activity, HeldCall, Update, Watcher

_REGROUP_SECONDS = 0.5
_LIVE_SECONDS = 1 / 40
_IDLE_SECONDS = 0.5
"""A finished run still changes, when a colleague labels it or it is resumed."""


class Reading(NamedTuple):
    """What `LiveRun.read` found. The last three are None where they were not read again."""

    update: Update
    tasks: list[str] | None = None
    groups: list[Group] | None = None
    matching: set[str] | None = None


class RunUpdate(NamedTuple):
    changed: set[str]
    """Trials with a new summary, or with new events."""
    alerts: list[tuple[TrialSummary, str]]
    held: list[HeldCall]
    """Calls that wait for a person, where none did before."""


class LiveRun:
    """`read` waits on the store and belongs in a thread; `apply` and all else belong to the screen's."""

    def __init__(self, review: ReviewSession, run: RunRecord) -> None:
        self.run, store = run, review.store
        self.trials: dict[str, TrialSummary] = {}
        self.tasks: list[str] = []
        """Those that the filter leaves, in the suite's order."""
        self.groups: list[Group] = []
        self.worst: dict[str, Cause] = {}
        """Each task's worst cause of failure."""
        self.activity: dict[str, Activity] = {}
        self.held: list[HeldCall] = []
        self.query = ""
        self.matching: set[str] | None = None
        self._store, self._watcher = store, Watcher(store, run.id)
        self._all_tasks: list[str] = []
        self._cells: dict[tuple[str, int], TrialSummary] = {}
        self._kinds: Counter[TrialClass] = Counter()
        self._alerted: dict[str, int] = {}
        self._stale, self._grouped = True, float("-inf")
        self.figures = figures(run, self._kinds)
        self.apply(self.read())
        self._pace = time.monotonic(), self.done

    def read(self) -> Reading:
        update = self._watcher.poll()
        self._stale |= bool(update.changed)
        if not self._stale or (update.run.live and time.monotonic() - self._grouped < _REGROUP_SECONDS):
            return Reading(update)
        self._stale, self._grouped = False, time.monotonic()
        store, run = self._store, update.run
        return Reading(update, task_ids(store, run), queue_of(store, run), self.find(self.query))

    def apply(self, reading: Reading) -> RunUpdate | None:
        """None if nothing has changed."""
        update = reading.update
        now = update.run, update.activity, update.held
        if not update.changed and reading.groups is None and now == (self.run, self.activity, self.held):
            return None
        watched = self.run.live and bool(self._all_tasks)
        moved = {trial for trial, each in update.activity.items() if each.position != self._position(trial)}
        held = [] if self.held else update.held
        self.run, self.activity, self.held = now
        for trial in update.changed:
            self._keep(trial)
        if update.changed:
            self.figures = figures(self.run, +self._kinds)
        if reading.tasks is not None and reading.groups is not None:
            self._all_tasks, self.groups = reading.tasks, reading.groups
            known = (
                (group.cause, self.trials.get(trial)) for group in self.groups[::-1] for trial in group.trials
            )
            self.worst = {trial.task: cause for cause, trial in known if trial}
            self.narrow(self.query, reading.matching)
        alerts = list(self._alerts(update))
        return RunUpdate(moved | {trial.id for trial in update.changed}, alerts if watched else [], held)

    def find(self, query: str) -> set[str] | None:
        """The trials that a filter leaves, or None for all. It waits on the store."""
        wanted = TrialFilter.parse(query)
        return {trial.id for trial in list_trials(self._store, self.run, wanted)} if wanted.parts else None

    def narrow(self, query: str, matching: set[str] | None) -> None:
        self.query, self.matching = query, matching
        left = {self.trials[trial].task for trial in matching or () if trial in self.trials}
        self.tasks = [task for task in self._all_tasks if matching is None or task in left]

    def at(self, task: str, repeat: int) -> TrialSummary | None:
        return self._cells.get((task, repeat))

    def repeats_of(self, task: str) -> list[TrialSummary]:
        return [trial for repeat in range(1, self.run.repeats + 1) if (trial := self.at(task, repeat))]

    def shows(self, trial: TrialSummary) -> bool:
        return self.matching is None or trial.id in self.matching

    def in_order(self) -> Iterator[TrialSummary]:
        return (trial for task in self.tasks for trial in self.repeats_of(task) if self.shows(trial))

    def next_after(
        self,
        trial: str | None,
        wanted: Callable[[TrialSummary], bool],
        by: int = 1,
        among: list[str] | None = None,
    ) -> TrialSummary | None:
        """Goes round the end. `among` replaces the grid's order."""
        order = (among or [each.id for each in self.in_order()])[::by]
        start = order.index(trial) + 1 if trial in order else 0
        others = (self.trials[each] for each in order[start:] + order[: max(start - 1, 0)])
        return next(filter(wanted, others), None)

    @property
    def planned(self) -> int:
        return max(self.run.tasks * self.run.repeats, self.figures.trials)

    @property
    def done(self) -> int:
        return self.figures.trials - self.figures.running - self.figures.interrupted

    def seconds_left(self) -> float | None:
        """At the pace seen since the run was opened."""
        since, done_then = self._pace
        if self.done <= done_then:
            return None
        return (time.monotonic() - since) / (self.done - done_then) * (self.planned - self.done)

    def _position(self, trial: str) -> int | None:
        return self.activity[trial].position if trial in self.activity else None

    def _keep(self, trial: TrialSummary) -> None:
        if earlier := self.trials.get(trial.id):
            self._kinds[kind_of(earlier)] -= 1
        self._kinds[kind_of(trial)] += 1
        self.trials[trial.id] = trial
        if trial.newest:
            self._cells[trial.task, trial.repeat] = trial

    def _alerts(self, update: Update) -> Iterator[tuple[TrialSummary, str]]:
        for trial, activity in update.activity.items():
            yield from ((self.trials[trial], text) for text in activity.alerts[self._alerted.get(trial, 0) :])
            self._alerted[trial] = len(activity.alerts)
        for summary in update.changed:  # a quick trial ends between two readings
            if summary.forbidden and not self._alerted.get(summary.id):
                self._alerted[summary.id] = 1
                yield summary, "forbidden change"


def has_failed(trial: TrialSummary) -> bool:
    return trial.verdict in ("fail", "ungraded", "error")


def wants_review(trial: TrialSummary) -> bool:
    return trial.verdict in ("fail", "ungraded") and not trial.labelled and not trial.ruling


class RunFeed:
    """Polls the store for one run, and tells the screens that show it what has changed."""

    def __init__(self, review: ReviewSession, live_run: LiveRun) -> None:
        self.review, self.live_run = review, live_run
        self.listeners: list[Callable[[RunUpdate], Awaitable[None]]] = []
        self.suite_file = ""
        """The last that the reviewer named for this run."""
        self._one_at_a_time = asyncio.Lock()

    async def catch_up(self) -> None:
        async with self._one_at_a_time:
            if update := self.live_run.apply(await asyncio.to_thread(self.live_run.read)):
                for listener in list(self.listeners):
                    await listener(update)

    async def follow(self) -> None:
        """Runs until it is cancelled, or the store fails."""
        while True:
            await asyncio.sleep(_LIVE_SECONDS if self.live_run.run.live else _IDLE_SECONDS)
            await self.catch_up()

    async def filter(self, query: str) -> None:
        async with self._one_at_a_time:
            self.live_run.narrow(query, await asyncio.to_thread(self.live_run.find, query))

    async def read_again(self) -> None:
        await self.catch_up()

    async def reviewed(self, trial: str) -> ReviewedTrial:
        return await asyncio.to_thread(load_reviewed_trial, self.review.store, self.live_run.run, trial)
