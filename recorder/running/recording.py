"""Starts, resumes and forks runs."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeAlias

from providers.protocol import ProviderSetupError
from recorder.errors import BadInput
from recorder.records import Run, TrialSummary
from recorder.running.agents import Agent
from recorder.running.crew import Slot
from recorder.running.ownership import owning
from recorder.running.pool import OnTrial, record_here
from recorder.running.preparation import outline_of
from recorder.running.production import Production, produce
from recorder.running.recovery import close_abandoned_trials, slots_left
from recorder.running.restoring import first_steps
from recorder.running.settings import RunSettings
from recorder.running.tool_names import check_breakpoints
from recorder.store import claims, steering
from recorder.store.database import Store
from recorder.store.runs import check_name, delete_run, get_run, insert_run
from recorder.store.search import index_run
from recorder.store.tables import trials
from recorder.store.tasks import get_task, task_ids
from recorder.store.trials import list_trials, load_trial

Executor: TypeAlias = Callable[[Store, Run, Production, Sequence[Slot], OnTrial], Awaitable[str | None]]
"""Records the slots, here or on a cluster, and returns why it stopped early, if it did."""


class Progress:
    """Told of each trial once it is in the store."""

    def started(self, run: Run, trials: int) -> None:
        pass

    def finished(self, trial: TrialSummary) -> None:
        pass


@dataclass(frozen=True, slots=True)
class Recorded:
    run: Run
    stopped: str | None = None
    """Why it stopped before its last trial."""


async def record_run(
    location: str | Path | None,
    settings: RunSettings,
    name: str | None = None,
    progress: Progress | None = None,
    *,
    agent: Agent | None = None,
    breakpoints: Sequence[str] = (),
    parent: str | None = None,
    default_name: str | None = None,
    executor: Executor = record_here,
) -> Recorded:
    """`agent` replaces the one that the settings name, and `settings.model` is then only its name."""
    if name is not None:
        check_name(name)
    async with produce(settings, agent) as production:
        await check_breakpoints(production, breakpoints)
        suite, tasks = production.stage.suite, production.tasks
        run = Run(
            name or default_name or suite.name,
            settings.agent_name,
            suite.name,
            settings.repeats,
            len(tasks),
            status="running",
            settings=settings.to_json(),
            parent=parent,
            breakpoints=list(breakpoints),
        )
        with Store(location, create=True) as store:
            with store.writing() as connection:
                outlines = [outline_of(suite, task) for task in tasks]
                run = insert_run(store, connection, run, outlines, exact_name=name is not None)
            slots = [Slot(task.id, repeat) for task in tasks for repeat in range(1, settings.repeats + 1)]
            try:
                return await _record(store, run, production, slots, progress or Progress(), executor)
            except (BadInput, ProviderSetupError):
                if not list_trials(store, run, trials.c.verdict.in_(("pass", "fail", "ungraded"))):
                    delete_run(store, run.id)
                raise


async def resume_run(
    store: Store,
    run: Run,
    progress: Progress | None = None,
    *,
    executor: Executor = record_here,
    **changed: object,
) -> Recorded:
    """`changed` replaces those of the run's settings for this sitting."""
    settings = RunSettings.from_json(
        {**own_settings(run).to_json(), **changed, "tasks": task_ids(store, run)}
    )
    async with produce(settings) as production:
        for task in production.tasks:
            stored, current = get_task(store, run, task.id), outline_of(production.stage.suite, task)
            if (stored.prompt, stored.system) != (current.prompt, current.system):
                cause = "its prompt has changed since the run began, so start a new run"
                raise BadInput(cause, settings.suite_file, f"task {task.id}")
        run = steering.take_over(store, run.id)
        with owning(store, run):
            claims.withdraw(store, run.id)  # a cluster's workers may have outlived the last process
            close_abandoned_trials(store, run)
            slots = slots_left(store, run)
        return await _record(store, run, production, slots, progress or Progress(), executor)


async def fork_trial(
    store: Store,
    trial_id: str,
    step: int,
    settings: RunSettings,
    name: str | None = None,
    progress: Progress | None = None,
) -> Recorded:
    trial = load_trial(store, trial_id)
    first_steps(trial, step)  # refuses a step that cannot be restored
    parent = get_run(store, trial.summary.run_id)
    settings = replace(settings, tasks=[trial.summary.task], fork_step=step)
    default = f"{parent.name[:150]}-fork-{trial_id[:6]}-{step}"
    return await record_run(store.location, settings, name, progress, parent=trial_id, default_name=default)


def own_settings(run: Run) -> RunSettings:
    """Refused for an imported run: nothing that a log names may be run."""
    if run.source is not None:
        raise BadInput(f"the run {run.name!r} was imported, so it has no suite or agent of its own here")
    return RunSettings.from_json(run.settings)


async def _record(
    store: Store,
    run: Run,
    production: Production,
    slots: Sequence[Slot],
    progress: Progress,
    executor: Executor,
) -> Recorded:
    with owning(store, run):
        progress.started(run, len(slots))
        stopped = await executor(store, run, production, slots, progress.finished)
        await asyncio.to_thread(index_run, store, run)
        await asyncio.to_thread(steering.let_go, store, run.id, "stopped" if stopped else "finished")
    return Recorded(get_run(store, run.id), stopped)
