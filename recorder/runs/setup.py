"""Loads and checks what a run needs, so that a mistake shows before anything is stored."""

import re
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Protocol, runtime_checkable

from providers.protocol import Throttle
from recorder.agents.model import Agent
from recorder.agents.participants import Participants, build_participants, move_player, relayed_agent
from recorder.environments.protocol import Environment
from recorder.environments.registry import create_environment
from recorder.errors import BadInput, TrialFault
from recorder.inputs.api_keys import unmasked_command, unmasked_settings
from recorder.records.runs import RunRecord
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


@runtime_checkable
class _NeedsStarting(Protocol):
    async def start(self, environment: Environment) -> None: ...


@asynccontextmanager
async def set_up_run(
    settings: RunSettings, agent: Agent | None = None, throttle: Throttle | None = None
) -> AsyncIterator[RunSetup]:
    settings = RunSettings.from_json(unmasked_settings(asdict(settings)))
    suite = load_suite(Path(settings.suite_file))
    settings = settings if agent else with_suite_agent(settings, suite)
    edits = {"prompt": settings.fork_prompt, "system": settings.fork_system}
    edits = {name: text for name, text in edits.items() if text is not None}
    tasks = [task.model_copy(update=edits) for task in chosen_tasks(suite, settings.tasks, settings.tags)]
    if create_environment(suite).agent_has_tools:
        _check_for_own_tools(settings, suite, tasks, agent)
        settings = replace(settings, relay=bool(settings.agent))
    elif settings.agent and (settings.scripted or settings.replay):
        settings = replace(settings, relay=True)
    participants = build_participants(settings, suite, tasks, agent, throttle)
    try:
        async with TrialRunner(suite, participants.judge) as runner:
            if isinstance(participants.agent, _NeedsStarting):
                await participants.agent.start(runner.environment)
            runner.tasks.player = move_player(participants.agent)
            yield RunSetup(settings, suite, tasks, runner, participants)
    finally:
        await participants.aclose()


@asynccontextmanager
async def open_runner(
    suite: Suite, agent: str | None = None, run: RunRecord | None = None
) -> AsyncIterator[TrialRunner]:
    """A runner for trying calls outside a run. An agent with its own tools gets a script as its model.

    That agent is the command `agent`, or else the one that `run` was recorded with here, or else the suite's.
    """
    own = run.settings if run and run.source is None and not run.watching and not agent else {}
    settings = RunSettings(
        str(suite.file), "scripted/noop", agent, folder=own.get("folder") or str(Path.cwd())
    )
    async with TrialRunner(suite) as runner, AsyncExitStack() as stack:
        if runner.environment.agent_has_tools:
            if own.get("agent") and not own.get("suite_agent"):
                settings = replace(settings, agent=unmasked_command(own["agent"]))
            if (settings := with_suite_agent(settings, suite)).agent:
                relayed = relayed_agent(replace(settings, relay=True), suite, None)
                stack.push_async_callback(relayed.aclose)
                await relayed.start(runner.environment)
                runner.tasks.player = move_player(relayed)
        elif agent:
            raise BadInput("has tools of its own, so its calls need no --agent", suite.file)
        yield runner


def with_suite_agent(settings: RunSettings, suite: Suite) -> RunSettings:
    """Chooses the suite's own agent, unless the run names a program or a model that is not scripted."""
    if (settings.agent and not settings.suite_agent) or (settings.model and not settings.scripted):
        return settings
    if (own := suite.agent) is None:
        if settings.suite_agent or not settings.model:
            raise BadInput("has no `agent`, so give either --model or --agent", suite.file)
        if settings.relay:
            raise BadInput("--relay is for --agent; the messages of a --model are always recorded")
        return settings
    name = own if isinstance(own, str) else own.service or re.sub(r"(?<=//)[^/]*@|\?.*", "", own.url or "")
    return replace(settings, agent=name, suite_agent=True)


def chosen_tasks(suite: Suite, ids: Sequence[str], tags: Sequence[str] = ()) -> list[Task]:
    """The tasks with one of the ids and one of the tags, in order. An empty list excludes none."""
    known, wanted = dict.fromkeys(task.id for task in suite.tasks), set(ids)
    for name in ids:
        if name not in known:
            raise BadInput(f"has no task {name!r}{did_you_mean(name, known)}", suite.file)
    known_tags = sorted({tag for task in suite.tasks for tag in task.tags})
    for tag in tags:
        if tag not in known_tags:
            raise BadInput(f"has no task with the tag {tag!r}{did_you_mean(tag, known_tags)}", suite.file)
    named = [task for task in suite.tasks if not ids or task.id in wanted]
    if not (chosen := [task for task in named if not tags or set(tags) & set(task.tags)]) and tags:
        raise BadInput("no task is chosen by both --task and --tag", suite.file)
    return chosen


def _check_for_own_tools(
    settings: RunSettings, suite: Suite, tasks: Sequence[Task], agent: Agent | None
) -> None:
    if not (agent or settings.agent or settings.model == "scripted/noop"):
        cause = "has no tools for a --model to call; give --agent, a program that brings its own"
        raise BadInput(cause, suite.file, "environment")
    for task in tasks:
        if any(fault.tool for fault in task.faults):
            cause = "faults cannot be injected into an agent's own tools, only into an smtp or http `service`"
            raise BadInput(cause, suite.file, f"task {task.id}, faults")


async def check_breakpoints(setup: RunSetup, breakpoints: Sequence[str]) -> None:
    """Refuse a breakpoint on no tool. Tasks may differ in their tools, so several may be opened."""
    if setup.runner.environment.agent_has_tools:
        return  # only the agent knows its tools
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
        if fault.tool and fault.tool not in (offered := [tool.name for tool in trial.tools]):
            place = f"task {trial.task.id}, faults"
            raise BadInput(no_such_tool(fault.tool, offered), suite.file, place)
