"""Starts, resumes and forks runs."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeAlias

from providers.protocol import ProviderSetupError
from recorder.agents.model import Agent
from recorder.environments.registry import create_environment
from recorder.errors import BadInput, StoreError
from recorder.inputs.secrets import unmasked
from recorder.records.runs import RunRecord, TrialRecord
from recorder.records.settings import RunSettings
from recorder.runs.coverage import agent_warnings, weigh_run
from recorder.runs.progress import Progress
from recorder.runs.recovery import close_abandoned_trials, owning, trials_left
from recorder.runs.replaying import fork_point
from recorder.runs.setup import RunSetup, check_breakpoints, set_up_run
from recorder.runs.worker import PendingTrial, record_locally
from recorder.store import claims, steering
from recorder.store.database import Store
from recorder.store.filtering import TrialFilter
from recorder.store.recordings import PackedPlayback, insert_playbacks, recording_of
from recorder.store.runs import check_name, delete_run, get_run, insert_run
from recorder.store.search import index_run
from recorder.store.tasks import get_task, task_ids
from recorder.store.trials import list_trials, load_trial
from recorder.suite.loading import load_suite
from recorder.trial.preparation import outline_of
from recorder.trial.restore import first_steps

Executor: TypeAlias = Callable[
    [Store, RunRecord, RunSetup, Sequence[PendingTrial], Progress], Awaitable[str | None]
]
"""Records the pending trials, here or on a cluster, and returns why it stopped early, if it did."""


@dataclass(frozen=True, slots=True)
class Recorded:
    run: RunRecord
    stopped: str | None = None
    """Why it stopped before its last trial."""
    warnings: Sequence[str] = ()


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
    executor: Executor = record_locally,
    playbacks: Sequence[PackedPlayback] = (),
) -> Recorded:
    """Record a new run. `agent` replaces the settings' own, and `settings.model` is then only its name."""
    if name is not None:
        check_name(name)
    async with set_up_run(settings, agent) as setup:
        await check_breakpoints(setup, breakpoints)
        suite, tasks = setup.suite, setup.tasks
        settings = (
            replace(settings, agent=setup.settings.agent, suite_agent=True)
            if setup.settings.suite_agent
            else settings
        )
        run = RunRecord(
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
                insert_playbacks(connection, run, playbacks)
            planned = [
                PendingTrial(task.id, repeat) for task in tasks for repeat in range(1, settings.repeats + 1)
            ]
            try:
                return await _record(store, run, setup, planned, progress or Progress(), executor)
            except (BadInput, ProviderSetupError):
                if not list_trials(store, run, TrialFilter.of(verdict=("pass", "fail", "ungraded"))):
                    delete_run(store, run.id)
                raise


async def resume_run(
    store: Store,
    run: RunRecord,
    progress: Progress | None = None,
    *,
    executor: Executor = record_locally,
    **changed: object,
) -> Recorded:
    """Record the trials that a run still lacks. `changed` overrides its settings for this call."""
    settings = RunSettings.from_json(
        {**own_settings(run).to_json(), **changed, "tasks": task_ids(store, run), "tags": []}
    )
    async with set_up_run(settings) as setup:
        for task in setup.tasks:
            stored, current = get_task(store, run, task.id), outline_of(setup.suite, task)
            if unmasked([stored.prompt, stored.system]) != unmasked([current.prompt, current.system]):
                cause = "its prompt has changed since the run began, so start a new run"
                raise BadInput(cause, settings.suite_file, f"task {task.id}")
        run = steering.take_over(store, run.id)
        with owning(store, run):
            claims.withdraw(store, run.id)  # a cluster's workers may have outlived the last process
            close_abandoned_trials(store, run)
            planned = trials_left(store, run)
        return await _record(store, run, setup, planned, progress or Progress(), executor)


async def fork_trial(
    store: Store,
    trial_id: str,
    step: int,
    settings: RunSettings,
    name: str | None = None,
    progress: Progress | None = None,
) -> Recorded:
    trial = load_trial(store, trial_id)
    check_fork(store, trial, step, settings)
    parent = get_run(store, trial.summary.run_id)
    settings = replace(settings, tasks=[trial.summary.task], tags=[], fork_step=step)
    default = f"{parent.name[:150]}-fork-{trial_id[:6]}-{step}"
    return await record_run(store.location, settings, name, progress, parent=trial_id, default_name=default)


def check_fork(store: Store, trial: TrialRecord, step: int, settings: RunSettings) -> None:
    """Refuses a step that cannot be restored."""
    first_steps(trial, step)
    if step and has_own_tools(settings):
        fork_point(store, trial, step)


def forkable_steps(store: Store, trial: TrialRecord, settings: RunSettings) -> list[int]:
    """An agent with its own tools can be forked only after a step that it told its model of."""
    last = sum(step.returned is not None for step in trial.steps)
    check_fork(store, trial, last, settings)
    recording = recording_of(store, trial.summary.id) if has_own_tools(settings) else None
    return recording.steps_asked_after(last) if recording else list(range(last + 1))


def has_own_tools(settings: RunSettings) -> bool:
    return create_environment(load_suite(Path(settings.suite_file))).agent_has_tools


def own_settings(run: RunRecord) -> RunSettings:
    """The settings that a run was recorded with. An imported run is refused: what a log names never runs."""
    if run.source is not None:
        raise BadInput(f"the run {run.name!r} was imported, so it has no suite or agent of its own here")
    if run.watching:
        raise BadInput(f"the run {run.name!r} was watched, so it has no trials to make; use `watch` again")
    return RunSettings.from_json(run.settings)


async def _record(
    store: Store,
    run: RunRecord,
    setup: RunSetup,
    planned: Sequence[PendingTrial],
    progress: Progress,
    executor: Executor,
) -> Recorded:
    settings = setup.settings
    with owning(store, run):
        progress.started(run, len(planned))
        try:
            stopped = await executor(store, run, setup, planned, progress)
        except BaseException:
            with suppress(StoreError):  # an interrupted run must not keep a pass that it does not bear out
                weigh_run(store, run, relayed=settings.relay)
            raise
        warnings = await asyncio.to_thread(weigh_run, store, run, relayed=settings.relay)
        await asyncio.to_thread(index_run, store, run)
        await asyncio.to_thread(steering.let_go, store, run.id, "stopped" if stopped else "finished")
    run = get_run(store, run.id)
    if settings.agent or settings.relay:
        has_agent_env = bool(setup.suite.environment.get("agent_env"))
        warnings += agent_warnings(store, run, relayed=settings.relay, has_agent_env=has_agent_env)
    return Recorded(run, stopped, warnings)
