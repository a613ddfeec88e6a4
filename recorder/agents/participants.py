"""Builds the agent, the simulated user and the rubric's judge that a run's settings name."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, cast

from providers import scripted
from providers.protocol import (
    ModelSettings,
    Provider,
    ProviderError,
    ProviderSetupError,
    Reply,
    Request,
    Throttle,
)
from providers.registry import create_provider
from recorder.agents.model import Agent, ModelAgent
from recorder.errors import BadInput
from recorder.records.settings import FUNCTION_PREFIX, RunSettings
from recorder.suite.errors import did_you_mean
from recorder.suite.model import ChatService, Move, Suite, Task
from recorder.suite.scripts import load_script
from recorder.trial.preparation import MovePlayer

if TYPE_CHECKING:
    from recorder.agents.relay.trial_front import RelayedAgent


@dataclass(frozen=True, slots=True)
class Participants:
    agent: Agent
    user: Provider | None = None
    judge: Provider | None = None

    async def aclose(self) -> None:
        for participant in (self.agent, self.user, self.judge):
            if participant:
                await participant.aclose()


class _NoModel:
    """Takes a model's place where a recording gives every reply."""

    async def complete(self, request: Request) -> Reply:
        raise ProviderError("a replay reaches no model")

    async def aclose(self) -> None:
        pass


def build_participants(
    settings: RunSettings,
    suite: Suite,
    tasks: Sequence[Task],
    agent: Agent | None = None,
    throttle: Throttle | None = None,
) -> Participants:
    """Raises `BadInput` or `ProviderSetupError` before anything is stored."""
    if not settings.scripted:
        for task in tasks:
            if task.user and task.user.instructions is not None and not settings.user_model:
                raise BadInput(
                    "has a simulated user, so the run needs --user-model", suite.file, f"task {task.id}"
                )
            if task.rubric and not settings.judge_model:
                raise BadInput("has a rubric, so the run needs --judge-model", suite.file, f"task {task.id}")
    throttle = throttle or (_spaced(60 / settings.rate_limit) if settings.rate_limit else None)
    return Participants(
        agent or _agent(settings, suite, tasks, throttle),
        supporting_model("user", settings.user_model, settings.user_base_url, settings),
        supporting_model("judge", settings.judge_model, settings.judge_base_url, settings),
    )


def move_player(agent: Agent) -> MovePlayer:
    """Whoever can make a reference's calls: we, or the agent whose own tools they are."""
    if not getattr(agent, "own_tools", False):
        return MovePlayer()
    from recorder.agents.scripted_moves import AgentMovePlayer

    return AgentMovePlayer(cast("RelayedAgent", agent))


def supporting_model(
    role: str, model: str | None, base_url: str | None, settings: RunSettings
) -> Provider | None:
    if model and settings.only_replays:
        return _NoModel()
    if model and model.startswith("scripted/"):
        scripts = load_script(Path(settings.folder or "") / model.removeprefix("scripted/"))
        return _scripted(scripts, set(scripts))
    try:
        return create_provider(model, ModelSettings(base_url, retries=settings.retries)) if model else None
    except ProviderSetupError as error:  # a provider knows only the agent's flags
        cause = str(error).replace("--base-url", f"--{role}-base-url")
        raise ProviderSetupError(f"--{role}-model: {cause}") from None


def reference_of(task: Task) -> list[Move] | None:
    """The task's own reference, or else that of its first outcome that has one."""
    return next((each.reference for each in (task, *task.any_of) if each.reference is not None), None)


def _agent(settings: RunSettings, suite: Suite, tasks: Sequence[Task], throttle: Throttle | None) -> Agent:
    if settings.agent:
        relayed = relayed_agent(settings, suite, throttle)
        if settings.scripted and not settings.only_replays:
            relayed.script = scripted_provider(settings, suite, tasks)
        return relayed
    if (settings.model or "").startswith(FUNCTION_PREFIX):
        raise BadInput(f"{settings.model} was a function given to the Python API, so only that can run it")
    if settings.only_replays:
        return ModelAgent(_NoModel())
    if not settings.scripted:
        return ModelAgent(create_provider(settings.model or "", settings.model_settings(), throttle))
    return ModelAgent(scripted_provider(settings, suite, tasks))


def relayed_agent(settings: RunSettings, suite: Suite, throttle: Throttle | None) -> "RelayedAgent":
    """Builds the agent that runs outside this process. It loads a web server, so it is imported late."""
    if settings.suite_agent and isinstance(suite.agent, ChatService):
        from recorder.agents.service import ServiceAgent

        return ServiceAgent(settings, suite, suite.agent, throttle)
    from recorder.agents.program.agent import ProgramAgent

    if settings.suite_agent:
        settings = replace(settings, agent=str(suite.agent), folder=str(suite.file.parent))
    return ProgramAgent(settings, throttle)


def scripted_provider(settings: RunSettings, suite: Suite, tasks: Sequence[Task]) -> Provider:
    answered = {
        task.id for task in tasks if task.user and (task.user.turns is not None or settings.user_model)
    }
    return _scripted(_scripts(settings, suite, tasks), answered)


def _scripts(settings: RunSettings, suite: Suite, tasks: Sequence[Task]) -> dict[str, list[list[Move]]]:
    name = (settings.model or "").removeprefix("scripted/")
    if name == "noop":
        return {}
    if name == "reference":
        references = {task.id: reference_of(task) for task in tasks}
        for task in tasks:
            if references[task.id] is None and task.expect != {}:
                raise BadInput(
                    "has no reference for scripted/reference to follow", suite.file, f"task {task.id}"
                )
        return {task: [moves or []] for task, moves in references.items()}
    file = Path(settings.folder or "") / name
    if not file.exists() and (suite.file.parent / name).exists():
        file = suite.file.parent / name
    scripts = load_script(file)
    known = [task.id for task in suite.tasks]
    if scripts and not scripts.keys() & set(known):
        first = next(iter(scripts))
        raise BadInput(f"names no task of the suite{did_you_mean(first, known)}", file, first)
    return scripts


def _scripted(scripts: dict[str, list[list[Move]]], answered: set[str]) -> Provider:
    moves_by_task = {
        task: [
            [scripted.ScriptedMove(move.tool, move.args, move.say) for move in moves] for moves in variants
        ]
        for task, variants in scripts.items()
    }
    return scripted.ScriptedProvider(moves_by_task, answered)


def _spaced(seconds: float) -> Throttle:
    free_at = 0.0

    async def throttle() -> None:
        nonlocal free_at
        turn = max(free_at, time.monotonic())
        free_at = turn + seconds
        await asyncio.sleep(turn - time.monotonic())

    return throttle
