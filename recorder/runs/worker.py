"""Records a run's trials in this process, several at a time."""

import asyncio
import gc
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeAlias

from recorder.agents.conversation import ADDED, converse, run_trial
from recorder.agents.model import ModelAgent
from recorder.records.events import Said
from recorder.records.runs import RunRecord, TaskRecord, TrialRecord, TrialSummary, new_id, now
from recorder.records.settings import DEFAULT_MAX_STEPS, RunSettings
from recorder.records.unmasking import Unmasker
from recorder.runs.progress import Progress
from recorder.runs.replaying import RunModels
from recorder.runs.setup import RunSetup, check_faults
from recorder.runs.supervisor import Supervisor
from recorder.store.database import Store
from recorder.store.journal import Journal
from recorder.store.steering import as_owner
from recorder.store.tasks import complete_task, get_task
from recorder.store.trials import load_trial
from recorder.suite.checks import checks_of
from recorder.trial.hooks import RunStopped
from recorder.trial.live import LiveTrial
from recorder.trial.preparation import TaskStorage
from recorder.trial.restore import check_same_start, first_steps
from recorder.trial.runner import TrialSpec


class PendingTrial(NamedTuple):
    """One trial that is still to be made."""

    task: str
    repeat: int
    attempt: int = 1


OnTrial: TypeAlias = Callable[[TrialSummary], None]
NextTrial: TypeAlias = Callable[[], Awaitable[PendingTrial | None]]


class Worker:
    def __init__(self, store: Store, run: RunRecord, setup: RunSetup, supervisor: Supervisor) -> None:
        self.journal, self.supervisor = Journal(store, run), supervisor
        self._run, self._suite, self._settings = run, setup.suite, setup.settings
        self._runner, self._preparer = setup.runner, setup.runner.tasks
        self._agent, self._user = setup.participants.agent, setup.participants.user
        self._running: Counter[str] = Counter()
        self._tasks = {task.id: task for task in setup.tasks}
        self._models = RunModels(store, run, setup)
        self._kept = None if self._models.fork else _kept_part(store, run, setup.settings)
        self._preparer.storage = _StoredTasks(store, run)

    async def take_trials(self, next_trial: NextTrial, on_trial: OnTrial) -> None:
        while pending := await next_trial():
            try:
                await self.supervisor.wait()
            except RunStopped:
                return
            self._running[pending.task] += 1
            self._forget_idle_tasks()
            summary = (await self._record(pending)).summary
            self._running[pending.task] -= 1
            on_trial(summary)

    def _forget_idle_tasks(self) -> None:
        """Free the tasks that no trial is using. Trials come task by task, so memory stays flat."""
        for task in [task for task, count in self._running.items() if not count]:
            del self._running[task]
            self._preparer.forget(task)

    async def _record(self, pending: PendingTrial) -> TrialRecord:
        """Run one trial, and return it once it is in the store."""
        settings, task = self._settings, self._tasks[pending.task]
        models = await self._models.of_trial(pending.task, pending.repeat)
        summary = TrialSummary(new_id(), self._run.id, *pending, started=now())
        entry = self.journal.begin(summary)
        max_steps = settings.max_steps or task.max_steps or (None if settings.scripted else DEFAULT_MAX_STEPS)
        spec = TrialSpec(
            summary,
            task,
            self._act,
            max_steps,
            settings.trial_timeout,
            own_agent=not isinstance(self._agent, ModelAgent),
            kept=self._kept,
            log=entry,
            control=self.supervisor,
            models=models,
            on_finish=partial(self.journal.finish, entry),
        )
        trial = await run_trial(self._agent, self._runner, spec)
        await self.journal.committed()
        return trial

    async def _act(self, trial: LiveTrial) -> None:
        check_faults(self._suite, trial)
        trial.models.check()
        if self._kept:
            self._mark_fork(trial)
        elif fork := self._models.fork:
            check_same_start(trial.history.initial, fork.initial, checks_of(self._suite, trial.task))
            trial.models.on_takeover = partial(self._mark_fork, trial)
        await converse(trial, self._agent, self._user)

    def _mark_fork(self, trial: LiveTrial) -> None:
        trial.note("forked", f"forked from trial {self._run.parent} after step {self._settings.fork_step}")
        if self._kept and not trial.inherited and trial.task.prompt:
            trial.say(Said("user", trial.task.prompt))
        if self._settings.fork_say:
            trial.say(Said("user", self._settings.fork_say, native=ADDED))


@asynccontextmanager
async def open_worker(
    store: Store, run: RunRecord, setup: RunSetup, supervisor: Supervisor
) -> AsyncIterator[Worker]:
    worker = Worker(store, run, setup, supervisor)
    try:
        yield worker
    finally:
        await worker.journal.close()


def _kept_part(store: Store, run: RunRecord, settings: RunSettings) -> TrialRecord | None:
    if run.parent is None or settings.fork_step is None:
        return None
    kept = first_steps(Unmasker().states_of(load_trial(store, run.parent)), settings.fork_step)
    events = list(kept.events)
    prompts = [at for at, event in enumerate(events) if isinstance(event, Said) and event.role == "user"]
    if settings.fork_prompt is not None and prompts:
        events[prompts[0]] = Said("user", settings.fork_prompt)
    return replace(kept, events=events)


class _StoredTasks(TaskStorage):
    def __init__(self, store: Store, run: RunRecord) -> None:
        self._store, self._run, self._unmasker = store, run, Unmasker()

    async def stored(self, task: str) -> TaskRecord | None:
        record = await asyncio.to_thread(get_task, self._store, self._run, task)
        return None if record.initial is None else self._unmasker.task(record)

    async def keep(self, record: TaskRecord) -> TaskRecord:
        kept = await asyncio.to_thread(complete_task, self._store, self._run, record)
        return kept if kept is record else self._unmasker.task(kept)


async def record_locally(
    store: Store, run: RunRecord, setup: RunSetup, planned: Sequence[PendingTrial], progress: Progress
) -> str | None:
    """Record the planned trials in this process. Returns why the run stopped early, if it did."""
    waiting, unfinished = iter(planned), len(planned)

    async def next_trial() -> PendingTrial | None:
        return next(waiting, None)

    def count(trial: TrialSummary) -> None:
        nonlocal unfinished
        unfinished -= trial.end is not None
        progress.finished(trial)

    store = as_owner(store, run.id)
    supervisor = Supervisor(store, run, setup.settings, progress=progress)
    async with open_worker(store, run, setup, supervisor) as worker:
        await work_through(worker, min(trials_at_once(setup), len(planned)), next_trial, count)
        return supervisor.stopped if unfinished else None


def trials_at_once(setup: RunSetup) -> int:
    return setup.settings.concurrency if setup.runner.environment.isolated else 1


async def work_through(worker: Worker, width: int, next_trial: NextTrial, on_trial: OnTrial) -> None:
    """Records `width` trials at a time, until none is left or the supervisor stops the run."""
    loops = [asyncio.create_task(worker.take_trials(next_trial, on_trial)) for _ in range(width)]

    def cancel() -> None:
        for each in loops:
            if not each.cancelling():  # a second cancel would cut its clean-up short
                each.cancel()

    # States are many small containers with no cycles, which Python's default of 700 scans again and again.
    thresholds = gc.get_threshold()
    gc.set_threshold(thresholds[0] and max(thresholds[0], 10_000))
    polling = asyncio.create_task(worker.supervisor.poll_orders(cancel))
    try:
        if loops:
            await asyncio.wait(loops, return_when=asyncio.FIRST_EXCEPTION)
    finally:
        gc.set_threshold(*thresholds)
        polling.cancel()
        cancel()
        outcomes = await asyncio.gather(*loops, return_exceptions=True)
    for outcome in outcomes:
        if isinstance(outcome, Exception):
            raise outcome
