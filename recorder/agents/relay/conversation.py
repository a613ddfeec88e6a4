"""Records one conversation between an agent and its model in a trial, under `run` and `watch` alike."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from recorder.agents.relay.calls import ModelExchange, RelayedCalls
from recorder.agents.relay.forwarding import RelayedReply
from recorder.agents.relay.reported import CallReport, InTurn, ReportedCalls
from recorder.messages.wire import RelayedRequest
from recorder.messages.written import TRACE_THEM, written_calls
from recorder.records.coverage import BlindSpot
from recorder.records.events import Said
from recorder.state.codec import Json
from recorder.trial.live import LiveTrial
from recorder.trial.own_calls import OwnCall

UNPARSED = "text"
"""The tool of a step that is a whole reply."""


class Conversation:
    """Run its coroutines through `in_turn`, so that only one of them uses the trial at a time."""

    knows_turns = True
    """Whether it is told when the user speaks. Otherwise a pause after a reply may be the user's time."""

    def __init__(self, trial: LiveTrial, in_turn: InTurn, own_tools: bool = True) -> None:
        """With `own_tools`, the calls in the model's replies are steps."""
        self.trial, self.in_turn, self._own_tools = trial, in_turn, own_tools
        self.relayed, self.reported = RelayedCalls(trial), ReportedCalls(trial, in_turn)
        self.busy = 0
        """How many of its requests are open."""
        self.last_active = time.monotonic()
        self._unrecorded: list[Said] = []
        self._calls_are_seen = False
        """Whether the agent has shown how it calls tools. Until then, any reply may hold a call."""
        self._unparsed: OwnCall | None = None
        """The newest reply, as a call. It is a step if the state changes before the next request."""

    @contextmanager
    def in_use(self) -> Iterator[None]:
        self.busy += 1
        try:
            yield
        finally:
            self.busy, self.last_active = self.busy - 1, time.monotonic()

    async def on_request(self, request: RelayedRequest | None, retried: bool) -> ModelExchange:
        self.record_messages()
        tools = request.tools or request.described if request else ()
        self.trial.model_use.add_request(tools)
        self._calls_are_seen |= bool(request and request.tools)
        if not self._own_tools:
            return ModelExchange.of(request or RelayedRequest())
        if self._unparsed and request and not self._calls_are_seen:
            await self._record_unparsed(self._unparsed, request)
        return await self.relayed.on_request(request, retried)

    async def on_reply(
        self, exchange: ModelExchange, request: RelayedRequest | None, reply: RelayedReply
    ) -> str | None:
        """Returns why the agent must not get the reply, if a person refused one of its calls."""
        if not self._own_tools:
            self._unrecorded.append(reply.message)
            return None
        self.record_messages()
        masked, said = self.trial.masked, replace(reply.message, agent=exchange.agent)
        if reply.is_compaction:
            self.trial.say(said)
            return None
        for text in reply.unread:
            self.on_unread(text)
        await self.relayed.on_hosted(exchange, reply.hosted, reply.results)
        self._calls_are_seen |= bool(said.calls or reply.hosted)
        written = (
            []
            if said.calls or not request
            else written_calls(said.text, request.prompt, request.described, request.tools)
        )
        asked = said.calls or tuple(each.call for each in written)
        calls = tuple(replace(call, arguments=masked(call.arguments)) for call in asked)
        self._on_message(replace(said, text=masked(said.text), calls=calls))
        refusal = await self.relayed.on_reply(exchange, reply.id, asked, written)
        if calls:
            await self.trial.committed()  # so that after a crash a person can see what was in flight
        elif self.knows_turns and not (self._calls_are_seen or self.trial.own_calls.open):
            await self.trial.record_changes()
            self._unparsed = replace(self.trial.own_call(UNPARSED, {"text": said.text}), presumed=True)
        return refusal

    async def on_report(self, call_id: str, report: CallReport) -> dict[str, Json]:
        self.record_messages()
        self._calls_are_seen, self._unparsed = True, None
        return await self.reported.on_report(call_id, report)

    def on_unread(self, cause: str) -> None:
        """Reports traffic that may hold a call and was not understood."""
        if self._own_tools:
            self.trial.report(BlindSpot(cause, TRACE_THEM, "calls"))

    def on_prompt(self) -> None:
        """The user has spoken, so what follows is not the doing of an earlier reply."""
        self._unparsed = None

    def on_answer(self, answer: Said) -> None:
        """Records what the agent told its user. If the model wrote it, it keeps its reasoning and usage."""
        self._unparsed = None
        if answer.text and self._unrecorded and self._unrecorded[-1].text.strip() == answer.text:
            answer = replace(self._unrecorded.pop(), text=answer.text, relayed=False, agent="")
        self.record_messages()
        if answer.text or answer.reasoning:
            self.trial.say(answer)

    def record_messages(self) -> None:
        while self._unrecorded:
            self.trial.say(self._unrecorded.pop(0))

    async def _record_unparsed(self, call: OwnCall, request: RelayedRequest) -> None:
        self._unparsed, calls = None, self.trial.own_calls
        calls.open.append(call)
        await self.trial.record_changes()
        if not calls.withdraw(call):
            cause = "the agent acted on a reply whose calls are written in a form that is not known"
            call.unseen.append(BlindSpot(cause, TRACE_THEM, "calls"))
            self.trial.finish_own_call(call, "\n".join(request.newest_from_user()), None)

    def _on_message(self, message: Said) -> None:
        """A message without calls waits for the agent's next act, since it may turn out to be its answer."""
        self._unrecorded.append(message)
        if message.calls:
            self.record_messages()
