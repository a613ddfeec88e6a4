"""Loads and starts what a run's settings name, so that a mistake shows before anything is stored."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from providers.protocol import Throttle
from recorder.errors import BadInput
from recorder.running.agents import Agent
from recorder.running.cast import Cast, cast_for
from recorder.running.settings import RunSettings
from recorder.running.stage import Stage
from recorder.suite.loading import load_suite
from recorder.suite.model import Suite, Task
from recorder.suite.sections import did_you_mean


@dataclass(frozen=True, slots=True)
class Production:
    settings: RunSettings
    tasks: Sequence[Task]
    stage: Stage
    cast: Cast


@asynccontextmanager
async def produce(
    settings: RunSettings, agent: Agent | None = None, throttle: Throttle | None = None
) -> AsyncIterator[Production]:
    suite = load_suite(Path(settings.suite_file))
    edits = {"prompt": settings.fork_prompt, "system": settings.fork_system}
    edits = {name: text for name, text in edits.items() if text is not None}
    tasks = [task.model_copy(update=edits) for task in chosen_tasks(suite, settings.tasks)]
    cast = cast_for(settings, suite, tasks, agent, throttle)
    try:
        async with Stage(suite, cast.judge) as stage:
            yield Production(settings, tasks, stage, cast)
    finally:
        await cast.aclose()


def chosen_tasks(suite: Suite, ids: Sequence[str]) -> list[Task]:
    """In the suite's order. With no ids, all."""
    known = [task.id for task in suite.tasks]
    for name in ids:
        if name not in known:
            raise BadInput(f"has no task {name!r}{did_you_mean(name, known)}", suite.file)
    return [task for task in suite.tasks if not ids or task.id in ids]
