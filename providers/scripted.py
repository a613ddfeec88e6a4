"""An agent that follows a script, one call a reply, whatever the tools answer."""

import json
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

from providers.protocol import Message, Reply, Request, ToolCall


@dataclass(frozen=True, slots=True)
class ScriptedMove:
    """One entry of a script: a call, or something said to the user."""

    tool: str | None = None
    args: dict[str, Any] = field(default_factory=dict)
    say: str | None = None


class _ScriptedReply(NamedTuple):
    """One reply. Without a tool it ends the turn."""

    text: str
    tool: str | None = None
    arguments: str = ""


class ScriptedProvider:
    """`scripts` maps a task id to its variants, which the repeats take in rotation.

    In a `conversational` task each `say` ends the turn, and the script goes on when the user has
    answered. Elsewhere nobody answers, so a `say` before a call is the text of that call's message.
    """

    def __init__(
        self, scripts: Mapping[str, Sequence[Sequence[ScriptedMove]]], conversational: Container[str] = ()
    ) -> None:
        self._variants = {
            task: [list(_replies(moves, task in conversational)) for moves in variants]
            for task, variants in scripts.items()
        }

    async def complete(self, request: Request) -> Reply:
        variants = self._variants.get(request.task)
        replies = variants[(request.repeat - 1) % len(variants)] if variants else []
        # The id holds the place in the script, and differs from every id that a fork inherited.
        id_prefix = f"script_{request.inherited}_"
        position = _position(request, replies, id_prefix)
        if position >= len(replies):
            return Reply(Message("assistant"))
        return _as_reply(replies[position], f"{id_prefix}{position}")

    async def aclose(self) -> None:
        pass


@lru_cache(maxsize=1024)
def _as_reply(reply: _ScriptedReply, call_id: str) -> Reply:
    """A scripted reply as a model gives one. The repeats of a task share it."""
    calls = () if reply.tool is None else (ToolCall(call_id, reply.tool, reply.arguments),)
    return Reply(Message("assistant", reply.text, calls=calls))


def _replies(moves: Sequence[ScriptedMove], conversational: bool) -> Iterator[_ScriptedReply]:
    said: list[str] = []
    for move in moves:
        if move.say:
            said.append(move.say)
        if move.tool is not None:
            yield _ScriptedReply(
                "\n\n".join(said), move.tool, json.dumps(move.args, ensure_ascii=False, default=str)
            )
            said.clear()
        elif conversational:
            yield _ScriptedReply("\n\n".join(said))
            said.clear()
    if said:
        yield _ScriptedReply("\n\n".join(said))


def _position(request: Request, replies: Sequence[_ScriptedReply], id_prefix: str) -> int:
    """Looks back only as far as our last call, so a step of a long trial costs no more than the first."""
    replies_since = 0
    for index in range(len(request.messages) - 1, request.inherited - 1, -1):
        message = request.messages[index]
        if message.role == "assistant":
            replies_since += 1
            if message.calls and message.calls[0].id.startswith(id_prefix):
                return int(message.calls[0].id.removeprefix(id_prefix)) + replies_since
    return _already_done(replies, request.messages[: request.inherited]) + replies_since


def _already_done(replies: Sequence[_ScriptedReply], inherited: Sequence[Message]) -> int:
    """How many leading replies occur among the inherited messages, in order."""
    done = 0
    for message in inherited:
        if message.role != "assistant":
            continue
        if done < len(replies) and replies[done] == _ScriptedReply(message.text):
            done += 1
        for call in message.calls:
            if done < len(replies) and _same_call(replies[done], call):
                done += 1
    return done


def _same_call(reply: _ScriptedReply, call: ToolCall) -> bool:
    return reply.tool == call.name and _canonical(reply.arguments) == _canonical(call.arguments)


def _canonical(arguments: str) -> str:
    try:
        return json.dumps(json.loads(arguments or "{}"), sort_keys=True)
    except (ValueError, RecursionError):
        return arguments
