"""Tells apart the conversations in the traffic of one long-lived agent: by a header, or else by history."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Collection
from dataclasses import replace
from functools import partial
from itertools import takewhile
from typing import NamedTuple, Self, TypeVar

from recorder.agents.relay.calls import Answer, ModelExchange, answers_in, digest_of
from recorder.agents.relay.conversation import Conversation
from recorder.agents.relay.forwarding import RelayedReply
from recorder.agents.relay.reported import CallReport
from recorder.messages.entries import Result
from recorder.messages.wire import RelayedRequest
from recorder.records.coverage import BlindSpot
from recorder.records.events import Said
from recorder.trial.live import LiveTrial

T = TypeVar("T")
_COMPARED_MESSAGES = 20


class _Past(NamedTuple):
    """What a request holds before the user's newest messages."""

    last: Said | Result | None
    user_said: list[str]
    """The user's messages, the newest first."""
    answers: list[Answer]

    @classmethod
    def of(cls, request: RelayedRequest) -> Self:
        earlier = request.messages[: len(request.messages) - len(request.newest_from_user())]
        user_said = [message.text for message in reversed(earlier) if message.role == "user"]
        return cls(earlier[-1] if earlier else None, user_said, answers_in(request))


class WatchedConversation(Conversation):
    """A watched conversation, whose user's words and agent's answers are taken from the traffic."""

    knows_turns = False

    def __init__(self, trial: LiveTrial, session: str | None) -> None:
        # The lock is not taken by a method, whose reference cycle would keep an ended conversation in memory.
        super().__init__(trial, partial(_with_lock, asyncio.Lock()))
        self.session = session
        self.unanswered = False
        """Whether its last request has had no reply."""
        self.joined_late = False
        """Whether it had made calls before its first request that we saw."""
        self._last_request: int | None = None
        self._awaits_results = False
        self._last_answers: list[Answer] = []
        self._last_reply: str | None = None
        self._user_said: deque[str] = deque(maxlen=_COMPARED_MESSAGES)
        self._reply_ids: deque[str] = deque(maxlen=_COMPARED_MESSAGES)

    async def on_request(self, request: RelayedRequest | None, retried: bool) -> ModelExchange:
        assert request is not None
        is_first, digest = self._last_request is None, digest_of(request)
        is_repeat = digest == self._last_request and (retried or self._last_reply is None)
        self._last_request, self.unanswered = digest, True
        exchange = await super().on_request(request, retried)
        if not exchange.agent:
            self._last_answers = [exchange.last_answer] if exchange.last_answer else []
        if is_first and (request.previous or exchange.last_answer):
            self.joined_late = True
            cause = "the conversation began earlier, and the calls that it made then are not steps"
            self.trial.report(BlindSpot(cause, hides="result"))
        if not (exchange.agent or is_repeat or exchange.answers_written):
            for message in (
                request.messages if is_first else map(partial(Said, "user"), request.newest_from_user())
            ):
                self._say(message, is_first)
        return exchange

    async def on_reply(
        self, exchange: ModelExchange, request: RelayedRequest | None, reply: RelayedReply
    ) -> str | None:
        if reply.id:
            self._reply_ids.append(reply.id)
        return await super().on_reply(exchange, request, reply)

    def _on_message(self, message: Said) -> None:
        """A message of the main agent that asks for no call is taken to be what its user reads."""
        self.unanswered, is_reply = False, not (message.agent or message.calls)
        self._awaits_results = not is_reply or bool(self.trial.own_calls.open)
        if is_reply:
            self._last_reply = message.text.strip()
        self.trial.say(replace(message, relayed=not is_reply))

    def fit(self, request: RelayedRequest, past: _Past) -> tuple[int, ...] | None:
        """How well a request goes on from this conversation. None if it does not."""
        if request.previous and request.previous in self._reply_ids:
            return (2, bool(self.relayed.match(request, past.answers)), not self.busy)
        if self._awaits_results and (alike := self.relayed.follows_written_calls(request)):
            return (1, alike, not self.busy)
        if past.last is None:
            return None
        if past.last.role == "tool":
            match = self.relayed.match(request, past.answers) if self._awaits_results else None
            if match and (
                match.is_exact or past.user_said[-1:] in ([], [match.exchange.opening]) or self._shared(past)
            ):
                return (1, self._shared(past), match.strength, not self.busy)
        elif past.last.text.strip() == self._last_reply and (self._shared(past) or not past.user_said):
            return (1, self._shared(past), past.answers[-1:] == self._last_answers, not self.busy)
        return None

    def is_sent_again(self, digest: int, is_telling: bool) -> bool:
        """Two people may well open with the same words, so being the same is not always telling."""
        return digest == self._last_request and (is_telling or (self.unanswered and not self.busy))

    def _shared(self, past: _Past) -> int:
        """How many of the user's latest messages are the same in both."""
        pairs = zip(past.user_said, reversed(self._user_said), strict=False)
        return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))

    def _say(self, message: Said | Result, is_history: bool) -> None:
        if isinstance(message, Result):
            return
        if message.role == "user":
            is_new = is_history or self._last_reply is not None or message.text not in self._user_said
            if is_new:
                self._user_said.append(message.text)
                self._last_reply = None
                self.trial.say(Said("user", self.trial.masked(message.text)))
        elif message.role == "assistant" and message.text:
            self.trial.say(Said("assistant", self.trial.masked(message.text), relayed=bool(message.calls)))


def conversation_of_request(
    conversations: Collection[WatchedConversation], request: RelayedRequest, retried: bool
) -> WatchedConversation | None:
    """Returns None for a request that begins a new conversation."""
    past, digest = _Past.of(request), digest_of(request)
    fits = {each: fit for each in conversations if (fit := each.fit(request, past))}
    if retried or not fits:
        is_first = not (past.last or request.previous)
        if again := [each for each in conversations if each.is_sent_again(digest, retried or not is_first)]:
            return max(again, key=lambda each: (each.unanswered, not each.busy))
    if fits:
        return max(fits, key=lambda each: (fits[each], each.last_active))
    running = [each for each in conversations if each.trial.own_calls.open]
    others = [each for each in running if not each.relayed.is_main_agents(request)]
    quoting = [each for each in others if each.relayed.delegating(request)]
    if quoting:
        return min(quoting, key=lambda each: each.busy)
    return others[0] if len(running) == 1 and others and others[0].relayed.has_other_tools(request) else None


def conversation_of_report(
    conversations: Collection[WatchedConversation], report: CallReport
) -> WatchedConversation | None:
    running = [each for each in conversations if each.trial.own_calls.open]
    if inside := [each for each in running if each.reported.knows(report.parent)]:
        return inside[0]
    asked = {each: call for each in running if (call := each.reported.asked_for(report))}
    if asked:
        return min(asked, key=lambda each: (not asked[each].fits(report.args), each.busy))
    return running[0] if len(running) == 1 else None


async def _with_lock(lock: asyncio.Lock, job: Callable[[], Awaitable[T]]) -> T:
    async with lock:
        return await job()
