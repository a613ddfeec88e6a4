"""Has an agent with its own tools make given moves, such as a reference's, with a script as its model."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from providers.scripted import ScriptedMove, ScriptedProvider
from recorder.agents.conversation import converse
from recorder.agents.relay.trial_front import RelayedAgent
from recorder.errors import TrialFault
from recorder.records.settings import DEFAULT_PROGRAM_TIMEOUT
from recorder.replay.models import TrialModels
from recorder.replay.scripts import ScriptedSource
from recorder.suite.model import Move, Task
from recorder.trial.live import LiveTrial
from recorder.trial.preparation import Act, MovePlayer


class AgentMovePlayer(MovePlayer):
    uses_agent = True

    def __init__(self, agent: RelayedAgent) -> None:
        self._agent = agent

    @contextmanager
    def playing(self, trial_id: str, task: Task, moves: Sequence[Move]) -> Iterator[Act]:
        script = {task.id: [[ScriptedMove(move.tool, move.args, move.say) for move in moves]]}
        answered = [task.id] if task.user and task.user.turns is not None else []
        source = ScriptedSource(ScriptedProvider(script, answered), task.id, 1)
        with self._agent.fronting(trial_id, TrialModels(), source) as front:
            yield partial(front.serve, partial(self._converse, calls=any(move.tool for move in moves)))

    async def _converse(self, trial: LiveTrial, calls: bool) -> None:
        try:
            async with asyncio.timeout(DEFAULT_PROGRAM_TIMEOUT):
                await converse(trial, self._agent, None)
        except TimeoutError:
            raise TrialFault(f"the agent did not end within {DEFAULT_PROGRAM_TIMEOUT:g} s") from None
        if calls and not trial.model_use.requests:
            raise TrialFault(
                "no script could play the agent's model, since no request of it reached the relay"
            )
