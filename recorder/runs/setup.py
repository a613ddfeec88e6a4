"""Loads and checks what a run needs, so that a mistake shows before anything is stored."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from providers.protocol import Throttle
from recorder.agents.model import Agent
from recorder.agents.participants import Participants, build_participants
from recorder.errors import BadInput, TrialFault
from recorder.records.settings import RunSettings
from recorder.suite.errors import did_you_mean, no_such_tool
from recorder.suite.loading import load_suite
from recorder.suite.model import Suite, Task
from recorder.trial.live import LiveTrial
from recorder.trial.runner import TrialRunner


@dataclass(frozen=True, slots=True)
class RunSetup:
    settings: RunSettings
    suite: Suite
    tasks: Sequence[Task]
    runner: TrialRunner
    participants: Participants


@asynccontextmanager
async def set_up_run(
    settings: RunSettings, agent: Agent | None = None, throttle: Throttle | None = None
) -> AsyncIterator[RunSetup]:
    suite = load_suite(Path(settings.suite_file))
    edits = {"prompt": settings.fork_prompt, "system": settings.fork_system}
    edits = {name: text for name, text in edits.items() if text is not None}
    tasks = [task.model_copy(update=edits) for task in chosen_tasks(suite, settings.tasks)]
    participants = build_participants(settings, suite, tasks, agent, throttle)
    try:
        async with TrialRunner(suite, participants.judge) as runner:
            yield RunSetup(settings, suite, tasks, runner, participants)
    finally:
        await participants.aclose()


def chosen_tasks(suite: Suite, ids: Sequence[str]) -> list[Task]:
    """In the suite's order. With no ids, all."""
    known = [task.id for task in suite.tasks]
    for name in ids:
        if name not in known:
            raise BadInput(f"has no task {name!r}{did_you_mean(name, known)}", suite.file)
    return [task for task in suite.tasks if not ids or task.id in ids]


async def check_breakpoints(setup: RunSetup, breakpoints: Sequence[str]) -> None:
    """Tasks may differ in their tools, so it opens them until it has seen every name."""
    offered: set[str] = set()
    for task in setup.tasks:
        if offered.issuperset(breakpoints):
            return
        try:
            async with setup.runner.environment.open(task) as session:
                offered.update(tool.name for tool in session.tools)
        except TrialFault:
            return  # the trials will report it
    for name in breakpoints:
        if name not in offered:
            raise BadInput(f"--break-on: {no_such_tool(name, offered)}")


def check_faults(suite: Suite, trial: LiveTrial) -> None:
    for fault in trial.task.faults:
        if fault.tool not in (offered := [tool.name for tool in trial.tools]):
            place = f"task {trial.task.id}, faults"
            raise BadInput(no_such_tool(fault.tool, offered), suite.file, place)
