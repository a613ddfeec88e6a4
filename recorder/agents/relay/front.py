"""The relay's front: takes each request of an agent to its conversation, and passes model requests on."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractContextManager, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from typing import NoReturn

from starlette.requests import Request
from starlette.types import Receive, Scope, Send

from providers.outages import Outages
from recorder.agents.relay.calls import ModelExchange
from recorder.agents.relay.client import Relay
from recorder.agents.relay.conversation import Conversation
from recorder.agents.relay.forwarding import RelayedReply, ReplySink, Traffic
from recorder.agents.relay.reported import CallReport
from recorder.agents.relay.server import json_response, report_of, route_of
from recorder.messages.wire import RelayedRequest
from recorder.records.coverage import BlindSpot
from recorder.state.codec import Json

Headers = Mapping[str, str]


class Front(ABC):
    """`run` and `watch` differ in how a conversation is found, and in what a fault and a refusal do."""

    def __init__(self, relay: Relay, url: str) -> None:
        self.traffic = Traffic(relay, url, self)

    @abstractmethod
    async def conversation_of_request(
        self, request: RelayedRequest | None, headers: Headers
    ) -> Conversation | None:
        """Returns None to pass the request on unrecorded. `request` is None if it could not be read."""

    @abstractmethod
    async def conversation_of_report(
        self, call_id: str, report: CallReport, headers: Headers
    ) -> Conversation | None:
        """Returns None to let the call run unrecorded."""

    @abstractmethod
    def recording(self, conversation: Conversation) -> AbstractContextManager[None]:
        """Decides what becomes of an exception that is raised while a conversation is being recorded."""

    @abstractmethod
    async def refuse(self, reason: str) -> NoReturn:
        """Raises the `Refusal` that the agent gets in place of a reply whose call a person refused."""

    @abstractmethod
    def on_unrelayed(self, spot: BlindSpot) -> None:
        """The agent has asked for something that the relay refuses."""

    @property
    def outages(self) -> Outages:
        """Where failed requests are noted. By default they are forgotten."""
        return Outages()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        route, rest = route_of(scope)
        request = Request(scope, receive)
        if route == "calls":
            answer = await self._on_report(rest, await report_of(request, rest), request.headers)
            await json_response(answer)(scope, receive, send)
        else:
            await self.traffic.forward(route, rest, request, send)

    @asynccontextmanager
    async def listening(
        self, request: RelayedRequest | None, headers: Headers
    ) -> AsyncIterator[ReplySink | None]:
        if (conversation := await self.conversation_of_request(request, headers)) is None:
            yield None
            return

        async def before_it_is_sent() -> ModelExchange:
            exchange = await conversation.on_request(request, is_retry(headers))
            await conversation.trial.checkpoint()
            return exchange

        sink = None
        with conversation.in_use():
            with self.recording(conversation):
                sink = _Sink(self, conversation, request, await conversation.in_turn(before_it_is_sent))
            yield sink

    def is_open(self, conversation: Conversation) -> bool:
        return True

    async def _on_report(self, call_id: str, report: CallReport, headers: Headers) -> dict[str, Json]:
        if conversation := await self.conversation_of_report(call_id, report, headers):
            with conversation.in_use(), self.recording(conversation):
                return await conversation.on_report(call_id, report)
        return {"call": None, "error": None}


@dataclass(slots=True)
class _Sink:
    front: Front
    conversation: Conversation
    request: RelayedRequest | None
    exchange: ModelExchange

    def stream(self, text: str) -> None:
        if self.front.is_open(self.conversation):
            self.conversation.trial.stream(text)

    def on_unread(self, cause: str) -> None:
        if self.front.is_open(self.conversation):
            self.conversation.on_unread(cause)

    async def on_reply(self, reply: RelayedReply) -> None:
        conversation, refusal = self.conversation, None
        if not self.front.is_open(conversation):
            return
        with conversation.in_use(), self.front.recording(conversation):
            try:
                refusal = await conversation.in_turn(
                    partial(conversation.on_reply, self.exchange, self.request, reply)
                )
            except asyncio.CancelledError:  # the agent has hung up
                conversation.relayed.on_lost(self.exchange)
                raise
        if refusal:
            await self.front.refuse(refusal)


def is_retry(headers: Headers) -> bool:
    """OpenAI's and Anthropic's SDKs count their retries in a header."""
    return headers.get("x-stainless-retry-count", "0") != "0"
