"""The other side of a conversation: a task's scripted turns, or a model that plays the user."""

from collections.abc import Awaitable
from typing import TypeGuard

from providers.protocol import Message, Provider, ProviderError, ProviderSetupError, Request
from recorder.agents.model import Agent, ask
from recorder.errors import TrialFault
from recorder.records.events import Event, Said
from recorder.records.runs import TrialRecord
from recorder.trial.live import LiveTrial
from recorder.trial.runner import TrialRunner, TrialSpec

STOP = "###STOP###"
_CLOSINGS = (STOP, "<DONE>")  # tau-bench's and ThinkingBox's
ADDED = {"trialscope": "added"}
"""The `native` of a message that a person added at a fork, which is not one of the user's scripted turns."""
_GREETING = "Hello. How can I help you?"
_SYSTEM = f"""You play a person who is talking to a company's assistant. This is your situation:

{{instructions}}

Write only that person's next message, in your own words. Give details when they are needed, not all at \
once. If you are asked for something that is not above, say that you do not know it. When you have what you \
came for, or it is clear that you will not get it, write {STOP} and nothing else."""


def run_trial(agent: Agent, runner: TrialRunner, spec: TrialSpec) -> Awaitable[TrialRecord]:
    """An agent behind the relay has work to do before the trial's session opens, so it runs the trial."""
    return agent.run_trial(runner, spec) if hasattr(agent, "run_trial") else runner.run(spec)


async def converse(trial: LiveTrial, agent: Agent, simulator: Provider | None) -> None:
    """Take turns until the user has nothing more to say. A forked trial has its first messages already."""
    if not trial.events:
        opening = Said("user", trial.task.prompt) if trial.task.prompt else await _next(trial, simulator)
        if opening:
            trial.say(opening)
    while True:
        await agent.take_turn(trial)
        await trial.end_turn()
        if message := None if _closed(trial) else await _next(trial, simulator):
            trial.say(message)
        if message is None or STOP in message.text or _closed(trial):
            return await trial.end_turn(last=True)


def _closed(trial: LiveTrial) -> bool:
    last = next(filter(_is_spoken, reversed(trial.events)), None)
    return last is not None and last.text.rstrip().endswith(_CLOSINGS)


def _spoken(trial: LiveTrial) -> list[Said]:
    return list(filter(_is_spoken, trial.events))


def _is_spoken(event: Event) -> TypeGuard[Said]:
    return isinstance(event, Said) and event.role != "system" and not event.relayed


async def _next(trial: LiveTrial, simulator: Provider | None) -> Said | None:
    user = trial.task.user
    if user is None:
        return None
    spoken = _spoken(trial)
    turns = sum(message.role == "user" for message in spoken)
    if user.turns is not None:
        added = sum(message.role == "user" and message.native == ADDED for message in spoken)
        index = turns - added - bool(trial.task.prompt)
        return Said("user", user.turns[index]) if index < len(user.turns) else None
    if simulator is None or turns >= user.max_turns:
        return None
    await trial.checkpoint()
    system, messages = _SYSTEM.format(instructions=user.instructions), _from_the_users_side(spoken)
    try:
        reply = await ask(
            "user", simulator, Request(system, messages, task=trial.task.id, repeat=trial.repeat), trial
        )
    except ProviderSetupError:
        raise
    except ProviderError as error:
        raise TrialFault(f"the simulated user failed: {error}") from None
    if reply.stop != "done" or not reply.message.text.strip():
        raise TrialFault(f"the simulated user's reply was {'empty' if reply.stop == 'done' else reply.stop}")
    if reply.usage:
        trial.spend(reply.usage)
    return Said("user", reply.message.text.strip())


def _from_the_users_side(spoken: list[Said]) -> list[Message]:
    """The roles are swapped, and the agent's calls are hidden."""
    messages = [Message("user", _GREETING)]
    for said in spoken:
        if said.role == "user":
            messages.append(Message("assistant", said.text))
        elif said.text and messages[-1].role == "user":
            messages[-1] = Message("user", f"{messages[-1].text}\n\n{said.text}")
        elif said.text:
            messages.append(Message("user", said.text))
    return messages if messages[-1].role == "user" else [*messages, Message("user", "(no reply)")]
