"""Answers a watched agent's requests. Whatever goes wrong on our side, its traffic is passed on."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from starlette.requests import Request
from starlette.types import Receive, Scope, Send

from providers.outages import Outages
from recorder.agents.relay.calls import Round
from recorder.agents.relay.conversations import (
    Conversation,
    conversation_of_report,
    conversation_of_request,
)
from recorder.agents.relay.forwarding import SESSION_HEADER, Relay, RelayedReply, Traffic, is_retry
from recorder.agents.relay.reported import CallReport
from recorder.agents.relay.server import Refusal, json_response, report_of, route_of
from recorder.errors import describe
from recorder.messages.wire import RelayedRequest
from recorder.runs.progress import Progress
from recorder.runs.watch.trials import WatchedTrials
from recorder.state.codec import Json
from recorder.trial.hooks import RunStopped

_REPORTS_ALONE = "reported-calls"
"""The session of the calls that an agent reports when no conversation can be found for them."""


class WatchedAgent:
    def __init__(self, trials: WatchedTrials, relay: Relay, progress: Progress) -> None:
        self.traffic = Traffic(relay, self)
        self._trials, self._progress = trials, progress

    @property
    def outages(self) -> Outages:
        """Nothing is kept: a conversation is judged by what it did, not by how it ended."""
        return Outages()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        route, rest = route_of(scope)
        request = Request(scope, receive)
        if route == "calls":
            answer = await self._on_report(rest, await report_of(request, rest), request.headers)
            await json_response(answer)(scope, receive, send)
        else:
            await self.traffic.forward(route, rest, request, send)

    async def on_request(
        self, request: RelayedRequest | None, headers: Mapping[str, str]
    ) -> "_WatchSink | None":
        if request is None:
            self._progress.warn("a request to the model could not be read, so it was passed on unrecorded")
            return None
        retried, session = is_retry(headers), headers.get(SESSION_HEADER) or request.conversation
        conversation = None
        with self.recording(None):
            known = (
                self._named(session)
                if session
                else conversation_of_request(self._trials.open, request, retried)
            )
            conversation = known or await self._begin(request, session)
        if conversation is None:
            return None
        with self.recording(conversation):
            round: Round = await conversation.in_turn(lambda: conversation.on_request(request, retried))
            await conversation.trial.checkpoint()
            return _WatchSink(self, conversation, round)
        return None

    @contextmanager
    def recording(self, conversation: Conversation | None) -> Iterator[None]:
        """Swallows any fault of ours. The trial ends there, and the next request begins another."""
        if conversation:
            conversation.busy += 1
        try:
            yield
        except RunStopped:
            pass
        except Exception as error:
            self._progress.warn(f"a request was passed on unrecorded: {describe(error)}")
            if conversation:
                self._trials.end(conversation, error)
        finally:
            if conversation:
                conversation.busy, conversation.last_active = conversation.busy - 1, time.monotonic()

    def is_open(self, conversation: Conversation) -> bool:
        return conversation in self._trials.open

    async def _on_report(
        self, call_id: str, report: CallReport, headers: Mapping[str, str]
    ) -> dict[str, Json]:
        conversation = None
        with self.recording(None):
            if call_id:
                conversation = next(
                    (each for each in self._trials.open if each.reported.knows(call_id)), None
                )
            else:
                session = headers.get(SESSION_HEADER)
                known = None if session else conversation_of_report(self._trials.open, report)
                session = session or _REPORTS_ALONE
                conversation = (
                    known
                    or self._named(session)
                    or await self._begin(RelayedRequest(), session, not report.has_ended)
                )
        if conversation:
            with self.recording(conversation):
                return await conversation.reported.on_report(call_id, report)
        return {"call": None, "error": None}

    def _named(self, session: str) -> Conversation | None:
        return next((each for each in self._trials.open if each.session == session), None)

    async def _begin(
        self, request: RelayedRequest, session: str | None, looking: bool = True
    ) -> Conversation:
        """A trial starts from the state as it is now."""
        if looking:
            await self._trials.system.record_changes()
        return (self._named(session) if session else None) or self._trials.begin(request, session)


class _WatchSink:
    def __init__(self, agent: WatchedAgent, conversation: Conversation, round: Round) -> None:
        self._agent, self._conversation, self._round = agent, conversation, round
        conversation.busy += 1

    def stream(self, text: str) -> None:
        if self._agent.is_open(self._conversation):
            self._conversation.trial.stream(text)

    async def on_reply(self, reply: RelayedReply) -> None:
        conversation, refusal = self._conversation, None

        async def record() -> str | None:
            await conversation.relayed.on_served(self._round, reply.served)
            conversation.on_reply(self._round, reply.message, reply.id)
            return await conversation.relayed.on_reply(self._round, reply.id, reply.message.calls)

        if self._agent.is_open(conversation):
            with self._agent.recording(conversation):
                refusal = await conversation.in_turn(record)
        if refusal:
            raise Refusal(403, refusal)

    def on_end(self) -> None:
        self._conversation.busy -= 1
        self._conversation.last_active = time.monotonic()
