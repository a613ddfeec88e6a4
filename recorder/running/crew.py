"""All that one process needs to record trials of a run: its stage, its cast and its journal."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from recorder.events import Said
from recorder.records import Run, TaskRecord, Trial, TrialSummary, new_id, now
from recorder.running.live import LiveTrial
from recorder.running.preparer import TaskKeeper
from recorder.running.production import Production
from recorder.running.restoring import first_steps
from recorder.running.settings import DEFAULT_MAX_STEPS, RunSettings
from recorder.running.stage import Plan
from recorder.running.supervisor import Supervisor
from recorder.running.tool_names import check_faults
from recorder.running.users import ADDED, converse
from recorder.store.database import Store
from recorder.store.journal import Journal
from recorder.store.tasks import complete_task, get_task
from recorder.store.trials import load_trial


class Slot(NamedTuple):
    """One trial that is still to be made."""

    task: str
    repeat: int
    attempt: int = 1


class Crew:
    def __init__(self, store: Store, run: Run, production: Production, supervisor: Supervisor) -> None:
        self.run, self.production = run, production
        self.journal = Journal(store, run)
        self.supervisor = supervisor
        self._tasks = {task.id: task for task in production.tasks}
        self._kept = _kept_part(store, run, production.settings)
        production.stage.tasks.keeper = _StoredTasks(store, run)

    async def record(self, slot: Slot) -> Trial:
        """Returns once the trial is in the store."""
        settings, task = self.production.settings, self._tasks[slot.task]
        summary = TrialSummary(new_id(), self.run.id, slot.task, slot.repeat, slot.attempt, started=now())
        entry = self.journal.begin(summary)
        max_steps = settings.max_steps or task.max_steps or (None if settings.scripted else DEFAULT_MAX_STEPS)
        plan = Plan(
            summary,
            task,
            self._play,
            max_steps,
            settings.trial_timeout,
            kept=self._kept,
            log=entry,
            control=self.supervisor,
            on_finish=partial(self.journal.finish, entry),
        )
        trial = await self.production.stage.perform(plan)
        await self.journal.committed()
        return trial

    async def _play(self, trial: LiveTrial) -> None:
        settings, cast = self.production.settings, self.production.cast
        check_faults(trial)
        if self._kept:
            trial.note("forked", f"forked from trial {self._kept.summary.id} after step {settings.fork_step}")
            if not trial.inherited and trial.task.prompt:
                trial.say(Said("user", trial.task.prompt))
            if settings.fork_say:
                trial.say(Said("user", settings.fork_say, native=ADDED))
        await converse(trial, cast.agent, cast.user)


@asynccontextmanager
async def crew_for(
    store: Store, run: Run, production: Production, supervisor: Supervisor | None = None
) -> AsyncIterator[Crew]:
    crew = Crew(store, run, production, supervisor or Supervisor(store, run, production.settings))
    try:
        yield crew
    finally:
        await crew.journal.close()


def _kept_part(store: Store, run: Run, settings: RunSettings) -> Trial | None:
    if run.parent is None or settings.fork_step is None:
        return None
    kept = first_steps(load_trial(store, run.parent), settings.fork_step)
    events = list(kept.events)
    first = next(
        (at for at, event in enumerate(events) if isinstance(event, Said) and event.role == "user"), None
    )
    if settings.fork_prompt is not None and first is not None:
        events[first] = Said("user", settings.fork_prompt)
    return replace(kept, events=events)


class _StoredTasks(TaskKeeper):
    def __init__(self, store: Store, run: Run) -> None:
        self._store, self._run = store, run

    async def stored(self, task: str) -> TaskRecord | None:
        record = await asyncio.to_thread(get_task, self._store, self._run, task)
        return None if record.initial is None else record

    async def keep(self, record: TaskRecord) -> TaskRecord:
        return await asyncio.to_thread(complete_task, self._store, self._run, record)
