"""The `Agent` protocol, and the agent that is a model."""

import time
from collections.abc import Awaitable
from functools import partial
from typing import Protocol

from providers.protocol import Message, Provider, Reply, Request
from providers.reasoning import reasoning_apart
from recorder.records.events import Said, conversation
from recorder.records.recordings import Speaker
from recorder.trial.hooks import TrialEnded
from recorder.trial.live import LiveTrial


class Agent(Protocol):
    """One instance serves all trials of a run at once."""

    async def take_turn(self, trial: LiveTrial) -> None:
        """Act through `trial.call` and `trial.say` until it is the user's turn."""

    async def aclose(self) -> None:
        """Release everything."""


class ModelAgent:
    """Asks a model for its next message, and runs its calls one after another in the order given."""

    def __init__(self, provider: Provider) -> None:
        self._provider = provider

    async def take_turn(self, trial: LiveTrial) -> None:
        messages = conversation(trial.events)
        inherited = len(conversation(trial.events[: trial.inherited]))
        while True:
            await trial.checkpoint()
            started = time.perf_counter()
            request = Request(
                trial.system, messages, trial.tools, trial.stream, trial.task.id, trial.repeat, inherited
            )
            reply = await ask("agent", self._provider, request, trial)
            message, seconds = reasoning_apart(reply.message), round(time.perf_counter() - started, 3)
            text, calls = message.text, message.calls
            trial.say(Said("assistant", text, message.reasoning, calls, message.native, reply.usage, seconds))
            if reply.stop != "done":
                raise TrialEnded(reply.stop, reply.cause or None)
            if not calls:
                return
            messages.append(message)
            for call in calls:
                returned = await trial.call(call.name, call.arguments, call.id, mistake=reply.cause or None)
                messages.append(
                    Message("tool", returned.text, call_id=call.id, is_error=returned.error is not None)
                )

    async def aclose(self) -> None:
        await self._provider.aclose()


def ask(speaker: Speaker, provider: Provider, request: Request, trial: LiveTrial) -> Awaitable[Reply]:
    """If the trial has a timeout the request is watched, since a server's silence may be what uses it up."""
    timed = trial.deadline is not None and trial.deadline.when() is not None
    return trial.models.ask(
        speaker, partial(trial.outages.ask, provider) if timed else provider.complete, request
    )
