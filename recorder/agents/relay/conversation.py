"""Records one conversation between an agent and its model in a trial, under `run` and `watch` alike."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from recorder.agents.relay.calls import ModelExchange, RelayedCalls
from recorder.agents.relay.forwarding import RelayedReply
from recorder.agents.relay.reported import InTurn, ReportedCalls
from recorder.messages.wire import RelayedRequest
from recorder.records.events import Said
from recorder.trial.live import LiveTrial


class Conversation:
    """Run its coroutines through `in_turn`, so that only one of them uses the trial at a time."""

    def __init__(self, trial: LiveTrial, in_turn: InTurn, own_tools: bool = True) -> None:
        """With `own_tools`, the calls in the model's replies are steps."""
        self.trial, self.in_turn, self._own_tools = trial, in_turn, own_tools
        self.relayed, self.reported = RelayedCalls(trial), ReportedCalls(trial, in_turn)
        self.busy = 0
        """How many of its requests are open."""
        self.last_active = time.monotonic()
        self._unrecorded: list[Said] = []

    @contextmanager
    def in_use(self) -> Iterator[None]:
        self.busy += 1
        try:
            yield
        finally:
            self.busy, self.last_active = self.busy - 1, time.monotonic()

    async def on_request(self, request: RelayedRequest | None, retried: bool) -> ModelExchange:
        self.record_messages()
        self.trial.model_use.add_request(request.tools if request else ())
        if not self._own_tools:
            return ModelExchange.of(request or RelayedRequest())
        return await self.relayed.on_request(request, retried)

    async def on_reply(self, exchange: ModelExchange, reply: RelayedReply) -> str | None:
        """Returns why the agent must not get the reply, if a person refused one of its calls."""
        if not self._own_tools:
            self._unrecorded.append(reply.message)
            return None
        self.record_messages()
        await self.relayed.on_hosted(exchange, reply.hosted, reply.results)
        masked, said = self.trial.masked, reply.message
        calls = tuple(replace(call, arguments=masked(call.arguments)) for call in said.calls)
        self._on_message(replace(said, text=masked(said.text), calls=calls, agent=exchange.agent))
        refusal = await self.relayed.on_reply(exchange, reply.id, said.calls)
        if calls:
            await self.trial.committed()  # so that after a crash a person can see what was in flight
        return refusal

    def on_answer(self, answer: Said) -> None:
        """Records what the agent told its user. If the model wrote it, it keeps its reasoning and usage."""
        if answer.text and self._unrecorded and self._unrecorded[-1].text.strip() == answer.text:
            answer = replace(self._unrecorded.pop(), text=answer.text, relayed=False, agent="")
        self.record_messages()
        if answer.text or answer.reasoning:
            self.trial.say(answer)

    def record_messages(self) -> None:
        while self._unrecorded:
            self.trial.say(self._unrecorded.pop(0))

    def _on_message(self, message: Said) -> None:
        """A message without calls waits for the agent's next act, since it may turn out to be its answer."""
        self._unrecorded.append(message)
        if message.calls:
            self.record_messages()
