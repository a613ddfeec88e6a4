"""A run as the screens show it, kept up to date from the store."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from typing import NamedTuple

from inspector.models.notices import Notice, NoticeFinder
from inspector.models.review_session import ReviewSession
from inspector.models.reviewed_trial import ReviewedTrial, load_reviewed_trial, without_reviews
from inspector.models.run_queue import RunQueue
from inspector.models.sorting import Sorting
from recorder.records.runs import RunRecord, TrialSummary
from recorder.review.causes import causes_in
from recorder.review.metrics import Figures, figures, kind_of
from recorder.review.queue import Group
from recorder.review.report import Report, report_of
from recorder.store.reviews import labelled_by
from recorder.store.tasks import task_ids
from recorder.store.totals import TrialClass
from recorder.store.watching import Activity, HeldCall, Update, Watcher
from recorder.text import natural_key
from recorder.threads import ToolThread
from recorder.wording.coverage import never_applied
from recorder.wording.replays import replay_notes

_REGROUP_SECONDS = 0.5
_REGROUP_SHARE = 0.2
"""The most of a live viewer's time that regrouping may take."""
_MANY_TASKS = 500
"""In a run with more tasks, the figures are worked out only when the failures are regrouped."""
_LIVE_SECONDS = 1 / 40
_IDLE_SECONDS = 0.5
"""A finished run still changes, when a colleague labels it or it is resumed."""
_GROUP_ORDERS: dict[str, Callable[[Group], object] | None] = {
    "urgency": None,
    "tool": lambda group: (group.cause.tool is None, natural_key(group.cause.tool or "")),
    "party": lambda group: group.party or "",
    "kind": lambda group: group.cause.kind,
}


class Reading(NamedTuple):
    """What `LiveRun.read` found. The last four are None where they were not read again."""

    update: Update
    changed: list[TrialSummary]
    """The summaries that have changed, as this reviewer may see them."""
    escalated: bool
    """Whether an escalation has changed."""
    figures: Figures | None = None
    tasks: list[str] | None = None
    queue: RunQueue | None = None
    report: Report | None = None


class RunUpdate(NamedTuple):
    changed: set[str]
    """Trials with a new summary, or with new events."""
    notices: list[Notice]
    held: list[HeldCall]
    """Calls that wait for a person, where none did before."""


class LiveRun:
    """`read` waits on the store and belongs in a thread; `apply` and all else belong to the screen's."""

    def __init__(self, review: ReviewSession, run: RunRecord, by_why: bool = False) -> None:
        self.run = run
        self.trials: dict[str, TrialSummary] = {}
        self.tasks: list[str] = []
        """The tasks that the filter leaves, in the chosen order."""
        self.queue = RunQueue()
        self.by_why = by_why
        """Whether failures are grouped by why, and not by path."""
        self.diagnosed = False
        """Whether each failure has been read once. Until then there are no groups by why."""
        self.groups: list[Group] = []
        self.group_of: dict[str, Group] = {}
        """For each task, the first group that holds one of its failures."""
        self._group_order = Sorting(_GROUP_ORDERS)
        self._task_order: Sorting[str] = Sorting(
            {"suite": None, "name": natural_key, "failures": self._passes}
        )
        self._all_tasks: list[str] = []
        self.suspects: dict[str, str] = {}
        """Tasks that may themselves be at fault, each with the reason."""
        self.cautions: list[str] = []
        """What a reader must know before they trust the figures."""
        self.activity: dict[str, Activity] = {}
        self.held: list[HeldCall] = []
        self._review, self._watcher = review, Watcher(review.store, run.id)
        self._cells: dict[tuple[str, int], TrialSummary] = {}
        self._classes: dict[str, TrialClass] = {}
        self._kinds: Counter[TrialClass] = Counter()
        self._notices = NoticeFinder()
        self._stale, self._next_regroup, self._escalation_events = True, 0.0, 0
        self._reported_at: int | None = run.grading
        self.figures: Figures = figures(run, self._kinds)
        self.apply(self.read())
        self._reported_at = None  # the report waits for the second reading, so that the first frame does not
        self._pace = time.monotonic(), self.done

    @property
    def query(self) -> str:
        return self.queue.query

    def read(self, query: str | None = None) -> Reading:
        """With a `query`, that becomes the filter, and the queue is read whether or not it is due."""
        review, began, by_why = self._review, time.monotonic(), self.by_why and self.diagnosed
        # A bad filter must fail before the poll, which gives each change only once.
        is_new = query is not None and query != self.query
        queue = self.queue.read(review, self.run, query or "", by_why) if is_new else None
        update = self._watcher.poll()
        run, changed = update.run, update.changed
        if review.blind and any(each.labelled or each.disputed or each.ruling for each in changed):
            mine = labelled_by(review.store, run, review.who.known)
            changed = [each if each.id in mine else without_reviews(each) for each in changed]
        escalated = update.escalation_events != self._escalation_events
        self._stale |= bool(changed) or escalated
        self._escalation_events = update.escalation_events
        due = self._stale and (not run.live or began >= self._next_regroup)
        due = not is_new and (due or query is not None)
        if due:
            queue, self._stale = self.queue.read(review, run, self.query, by_why), False
        tasks = None if queue is None else task_ids(review.store, run)
        self._count(changed)
        counted = queue is not None or (changed and len(self._classes) <= _MANY_TASKS * run.repeats)
        totals = figures(run, +self._kinds) if counted else None
        if due:
            self._next_regroup = began + max(_REGROUP_SECONDS, (time.monotonic() - began) / _REGROUP_SHARE)
        return Reading(update, changed, escalated, totals, tasks, queue, self._read_report(run))

    def apply(self, reading: Reading) -> RunUpdate | None:
        """Takes in a reading, and returns what has changed, or None if nothing has."""
        update, queue = reading.update, reading.queue
        now = update.run, update.activity, update.held
        if now == (self.run, self.activity, self.held) and not (reading.changed or queue or reading.report):
            return None
        was_live = self.run.live
        moved = {trial for trial, each in update.activity.items() if each.position != self._position(trial)}
        moved |= {
            call.trial for call in self.held + update.held if (call in self.held) != (call in update.held)
        }
        held = [] if self.held else update.held
        self.run, self.activity, self.held = now
        for trial in reading.changed:
            self.trials[trial.id] = trial
            if trial.newest:
                self._cells[trial.task, trial.repeat] = trial
        self.figures = reading.figures or self.figures
        if queue is not None and reading.tasks is not None:
            self.queue, self._all_tasks = queue, reading.tasks
            self._arrange()
        if reading.report:
            suspects = {each.task: each.reason for each in reading.report.suspect_tasks}
            moved |= {each.id for task in {*self.suspects, *suspects} for each in self.repeats_of(task)}
            self.suspects, self.cautions = (
                suspects,
                [*replay_notes(reading.report), *never_applied(reading.report)],
            )
        if reading.escalated:
            moved |= {trial for group in self.queue.groups for trial in group.trials} | self._review.touched
        notices = list(self._notices.new_in(update, queue.groups if queue else (), self.trials))
        return RunUpdate(moved | {trial.id for trial in reading.changed}, notices if was_live else [], held)

    def forget(self) -> None:
        """Forgets what was read, so that the next reading gives every trial again."""
        self._watcher = Watcher(self._review.store, self.run.id)

    def sort_groups(self) -> str:
        """Puts the groups in their next order, and says which that is."""
        words = self._group_order.turn()
        self._arrange()
        return words

    def sort_tasks(self) -> str:
        words = self._task_order.turn()
        self._arrange()
        return words

    def at(self, task: str, repeat: int) -> TrialSummary | None:
        return self._cells.get((task, repeat))

    def repeats_of(self, task: str) -> list[TrialSummary]:
        return [trial for repeat in range(1, self.run.repeats + 1) if (trial := self.at(task, repeat))]

    def shows(self, trial: TrialSummary) -> bool:
        return self.queue.matching is None or trial.id in self.queue.matching

    def wants_review(self, trial: TrialSummary) -> bool:
        mine = self.queue.mine
        done = trial.labelled or trial.ruling if mine is None else trial.id in mine
        return trial.verdict in ("fail", "ungraded") and not done

    def in_order(self) -> Iterator[TrialSummary]:
        tasks = reversed(self.tasks) if self.run.watching else self.tasks
        return (trial for task in tasks for trial in self.repeats_of(task) if self.shows(trial))

    def next_after(
        self,
        trial: str | None,
        wanted: Callable[[TrialSummary], bool],
        by: int = 1,
        among: list[str] | None = None,
    ) -> TrialSummary | None:
        """Finds the next wanted trial, going round the end. `among` replaces the grid's order."""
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
        """Estimates the time left from the pace seen since the run was opened."""
        since, done_then = self._pace
        if self.done <= done_then or self.run.watching:
            return None
        return (time.monotonic() - since) / (self.done - done_then) * (self.planned - self.done)

    def _read_report(self, run: RunRecord) -> Report | None:
        """The report is read once for each grading, after the run has ended."""
        if run.live or self._reported_at == run.grading:
            return None
        self._reported_at = run.grading
        return report_of(self._review.store, run)

    def _arrange(self) -> None:
        queue = self.queue
        groups = (queue.by_why or []) if self.by_why else queue.groups
        self.groups = self._group_order.applied_to(groups)
        members = ((group, self.trials.get(trial)) for group in reversed(groups) for trial in group.trials)
        self.group_of = {trial.task: group for group, trial in members if trial}
        left = {self.trials[trial].task for trial in queue.matching or () if trial in self.trials}
        tasks = self._all_tasks if queue.matching is None else (t for t in self._all_tasks if t in left)
        self.tasks = self._task_order.applied_to(tasks)

    def _passes(self, task: str) -> int:
        return sum(trial.verdict == "pass" for trial in self.repeats_of(task))

    def _position(self, trial: str) -> int | None:
        return self.activity[trial].position if trial in self.activity else None

    def _count(self, changed: list[TrialSummary]) -> None:
        for trial in changed:
            if earlier := self._classes.get(trial.id):
                self._kinds[earlier] -= 1
            self._classes[trial.id] = kind = kind_of(trial)
            self._kinds[kind] += 1


def awaits_ruling(trial: TrialSummary) -> bool:
    return trial.disputed or (trial.verdict == "ungraded" and not trial.ruling)


def has_failed(trial: TrialSummary) -> bool:
    return trial.verdict in ("fail", "ungraded", "error")


class RunFeed:
    """Polls the store for one run, and tells the screens that show it what has changed."""

    def __init__(self, review: ReviewSession, live_run: LiveRun) -> None:
        self.review, self.live_run = review, live_run
        self.listeners: list[Callable[[RunUpdate], Awaitable[None]]] = []
        self.suite_file = ""
        """The suite file that the reviewer last named for this run."""
        self._one_at_a_time, self._diagnosed = asyncio.Lock(), asyncio.Event()

    async def catch_up(self, query: str | None = None) -> None:
        async with self._one_at_a_time:
            if update := self.live_run.apply(await asyncio.to_thread(self.live_run.read, query)):
                for listener in list(self.listeners):
                    await listener(update)

    async def follow(self) -> None:
        """Runs until it is cancelled, or the store fails."""
        while True:
            await asyncio.sleep(_LIVE_SECONDS if self.live_run.run.live else _IDLE_SECONDS)
            await self.catch_up()

    async def diagnose(self) -> None:
        """Reads each failure for its cause. In a large run that takes a while, and must hold nothing up."""
        thread = ToolThread()
        try:
            await thread.run(partial(causes_in, self.review.store, self.live_run.run), math.inf)
            self.live_run.diagnosed = True
            await self.read_again()
        finally:
            thread.close()
            self._diagnosed.set()

    async def grouped(self) -> None:
        """Returns once the failures are in their groups."""
        if self.live_run.by_why:
            await self._diagnosed.wait()

    async def regroup(self) -> None:
        """Changes from groups by why to groups by path, or back."""
        self.live_run.by_why = not self.live_run.by_why
        await self.read_again()

    async def filter(self, query: str) -> None:
        self.review.touched.clear()
        await self.catch_up(query)

    async def read_again(self) -> None:
        """Reads the queue at once. A decision must show without delay, even while the run records."""
        await self.catch_up(self.live_run.query)

    async def reviewed(self, trial: str) -> ReviewedTrial:
        review, live_run = self.review, self.live_run
        blind_to = review.who.known if review.blind else None
        reviewed = await asyncio.to_thread(load_reviewed_trial, review.store, live_run.run, trial, blind_to)
        reviewed.held = next((call.step for call in live_run.held if call.trial == trial), None)
        reviewed.suspicion = live_run.suspects.get(reviewed.trial.summary.task, "")
        return reviewed
