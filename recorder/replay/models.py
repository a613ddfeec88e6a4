"""The model traffic of one trial. It records every exchange, and in a replay answers from the recording."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Self, TypeAlias

from providers.protocol import Message, ProviderError, Reply, Request, ToolCall
from recorder.errors import BadInput
from recorder.inputs import secrets
from recorder.records.coverage import BlindSpot, Unseen
from recorder.records.events import Called, Said, conversation
from recorder.records.recordings import (
    OWN_ROUTE,
    Divergence,
    RecordedExchange,
    Recording,
    Speaker,
    StoredReply,
)
from recorder.records.runs import TrialRecord
from recorder.replay.deltas import RequestEncoder
from recorder.replay.playback import PresentTrial
from recorder.state.codec import Json

if TYPE_CHECKING:  # A run that only records does not pay for loading these.
    from recorder.replay.forks import ForkPoint
    from recorder.replay.player import Player

Ask: TypeAlias = Callable[[Request], Awaitable[Reply]]
UNANSWERED = StoredReply(status=0, ending="abandoned")
_NAMED_PATHS = 3


class TrialModels:
    """As it is made, it only records. `replaying` and `forking` make ones that answer too."""

    def __init__(self) -> None:
        self.exchanges: list[RecordedExchange] = []
        self.replayed = 0
        """How many of the first exchanges came from the recording."""
        self.on_takeover: Callable[[], None] = lambda: None
        """Called when a fork has reached its step."""
        self.added_message: str | None = None
        """What a person has the user say at a fork. The agent does not know of it, so the relay adds it."""
        self.services: set[str] = set()
        """The model services for which the agent needs no key, since a recording answers for them."""
        self._player: Player | None = None
        self._fork: ForkPoint | None = None
        self._is_replay, self._is_live = False, True
        self._present: PresentTrial | None = None
        self._encoder = RequestEncoder()
        self._diverged: Divergence | None = None
        self._standing: dict[Speaker, tuple[str, object]] = {}

    @classmethod
    def replaying(cls, player: "Player | None", *, live: bool) -> Self:
        """There is no `player` for a trial that the recording lacks. With `live`, the model takes over."""
        models = cls()
        models._player, models._is_replay, models._is_live = player, True, live
        models._diverged = (
            None if player else Divergence(1, "the recording lacks this trial", None, None, [0, 0])
        )
        models.services = player.services if player and not live else set()
        return models

    @classmethod
    def forking(cls, player: "Player", fork: "ForkPoint", added_message: str | None) -> Self:
        models = cls()
        models._player, models._fork, models.added_message = player, fork, added_message
        return models

    def begin(self, present: PresentTrial) -> None:
        self._present = present
        if self._player:
            self._player.begin(present)

    def open(
        self, speaker: Speaker, route: str, request: Json, *, retried: bool = False
    ) -> tuple[int, StoredReply | None]:
        """Records a request. Returns its number for `close`, and its reply unless a model must give it.

        Raises `Unseen` if a replay has diverged, and `BadInput` if a fork did not reach the recorded state.
        """
        reply = self._recorded_reply(speaker, route, request, retried)
        number, base = len(self.exchanges), None
        if route != OWN_ROUTE:  # What is masked later would move the places that a delta counts from.
            base, request = self._encoder.encode(number, route, secrets.masked(request))
        steps = self._present.steps() if self._present else 0
        self.exchanges.append(
            RecordedExchange(speaker, route, request, reply or UNANSWERED, base, steps, not self._present)
        )
        self.replayed += reply is not None
        return number, reply

    def close(self, number: int, reply: StoredReply) -> None:
        self.exchanges[number] = replace(self.exchanges[number], reply=reply)

    def ask(self, speaker: Speaker, model: Ask, request: Request) -> Awaitable[Reply]:
        """Answers a request of our own loop, of the simulated user or of the judge."""
        return self._exchange(speaker, model, request)

    async def _exchange(self, speaker: Speaker, model: Ask, request: Request) -> Reply:
        number, recorded = self.open(speaker, OWN_ROUTE, self._new_in(speaker, request))
        if recorded:
            await asyncio.sleep(0)  # Otherwise a replayed trial would keep all others waiting.
            return reply_from(recorded)
        try:
            reply = await model(request)
        except ProviderError as error:
            self.close(number, StoredReply(str(error), status=0))
            raise
        self.close(number, StoredReply(_reply_json(reply)))
        return reply

    def end(self) -> None:
        """Call when the conversation is over. It raises as `open` does, for a request that was not made."""
        if self._player and self._fork:
            self._take_over()
        elif self._player:
            self._diverged = self._diverged or self._player.left_over()
        self.check()

    def check(self) -> None:
        """Raises `Unseen` if the replay has diverged and no model may take over."""
        if self._diverged and not self._is_live:
            cause = f"the replay diverged at request {self._diverged.request}: {self._diverged.where}"
            raise Unseen(BlindSpot(cause, "if that change is meant, record again or add --live", "ending"))

    def added_to(self, trial: TrialRecord) -> TrialRecord:
        """The trial with its recording, and with how its replay went."""
        if self._is_replay:
            diverged = self._diverged and secrets.masked(self._diverged._asdict())
            sent = len(self.exchanges) - self.replayed
            trial = replace(
                trial, summary=trial.summary._replace(diverged=diverged, replayed=self.replayed, sent=sent)
            )
        if trial.summary.end is None or self._present is None:
            return trial
        return replace(trial, recording=Recording(self.exchanges, self._present.places))

    def _recorded_reply(
        self, speaker: Speaker, route: str, request: Json, retried: bool
    ) -> StoredReply | None:
        self.check()
        if self._player is None or self._diverged:
            return None
        if self._fork and self._player.left_over() is None and self._present:
            self._take_over()
            return None
        answer = self._player.answer(speaker, route, request, retried=retried, loosely=self._fork is not None)
        if isinstance(answer, StoredReply):
            return answer
        if self._fork:
            raise BadInput(f"cannot fork: request {answer.request} is not in the recording ({answer.where})")
        self._diverged = answer
        self.check()
        return None

    def _take_over(self) -> None:
        assert self._player and self._fork and self._present
        replayed = f"cannot fork: after the replies up to step {self._fork.step} were replayed"
        if paths := self._fork.differing_paths(self._present, self._player.comparer):
            more = f" and {len(paths) - _NAMED_PATHS} more" if len(paths) > _NAMED_PATHS else ""
            raise BadInput(f"{replayed}, the state differs at {', '.join(paths[:_NAMED_PATHS])}{more}")
        if self._player.left_over():
            raise BadInput(f"{replayed}, the agent had stopped after step {self._present.steps()}")
        self._player = None
        self.on_takeover()

    def _new_in(self, speaker: Speaker, request: Request) -> dict[str, Json]:
        """The messages since the model's last reply, and the system prompt and the tools if they changed."""
        start = len(request.messages)
        while start and request.messages[start - 1].role != "assistant":
            start -= 1
        system, tools = self._standing.get(speaker, ("", ()))
        self._standing[speaker] = request.system, tuple(request.tools)
        new: dict[str, Json] = {"follows": start} if start else {}
        if request.system != system:
            new["system"] = request.system
        if tuple(request.tools) != tools:
            new["tools"] = [
                {"name": t.name, "description": t.description, "parameters": t.parameters}
                for t in request.tools
            ]
        names = {call.id: call.name for call in request.messages[start - 1].calls} if start else {}
        new["messages"] = [
            {"role": said.role, "content": said.text}
            | ({"name": names.get(said.call_id), "is_error": said.is_error} if said.role == "tool" else {})
            for said in request.messages[start:]
        ]
        return new


class ScriptedModels(TrialModels):
    """For a trial whose only model is a script in our own loop. Its events are its recording."""

    def ask(self, speaker: Speaker, model: Ask, request: Request) -> Awaitable[Reply]:
        return model(request)

    def added_to(self, trial: TrialRecord) -> TrialRecord:
        if trial.summary.end is None or self._present is None:
            return trial
        return replace(trial, recording=Recording([], self._present.places, in_events=True))


def with_exchanges(recording: Recording, trial: TrialRecord) -> Recording:
    """A recording with its exchanges, which for a script are rebuilt from the trial's events."""
    if not recording.in_events:
        return recording
    models, steps = TrialModels(), 0
    models.begin(PresentTrial(steps=lambda: steps))
    for index, event in enumerate(trial.events):
        steps += isinstance(event, Called)
        if isinstance(event, Said) and event.role == "assistant":
            request = Request(trial.task.system, conversation(trial.events[:index]), trial.task.tools)
            number, _ = models.open("agent", OWN_ROUTE, models._new_in("agent", request))
            reply = Reply(Message("assistant", event.text, event.reasoning, event.calls))
            models.close(number, StoredReply(_reply_json(reply)))
    return Recording(models.exchanges, recording.places)


def _reply_json(reply: Reply) -> dict[str, Json]:
    said = reply.message
    calls = [{"id": call.id, "name": call.name, "arguments": call.arguments} for call in said.calls]
    fields = {"text": said.text, "reasoning": said.reasoning, "calls": calls, "native": said.native}
    fields |= {"stop": None if reply.stop == "done" else reply.stop, "cause": reply.cause}
    return {name: value for name, value in fields.items() if value}


def reply_from(stored: StoredReply) -> Reply:
    """What one of our own requests got. It has no usage, since a replay costs nothing."""
    if not stored.status:
        raise ProviderError(f"as was recorded, {stored.body or 'the model did not answer'}")
    said = stored.body
    calls = tuple(ToolCall(**call) for call in said.get("calls", ()))
    message = Message(
        "assistant", said.get("text", ""), said.get("reasoning", ""), calls, native=said.get("native")
    )
    return Reply(message, said.get("stop", "done"), None, said.get("cause", ""))
