"""Follows an agent's calls in its model traffic: a reply asks for them, and a later request has the results.

Ids cannot be trusted to be unique, nor a history to be whole, so a result is matched by all that is known
of its call. A request that answers nothing is a retry, a sub-agent's, or has had its results trimmed away.
A call that is written in a reply's text is answered by the text of the same agent's next request.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import NamedTuple, Self

from providers.protocol import ToolCall
from recorder.messages.entries import Result, read_arguments
from recorder.messages.wire import RelayedRequest
from recorder.messages.written import WrittenCall, holds_a_result, unknown_calls, written_results
from recorder.records.coverage import BlindSpot
from recorder.records.events import Said
from recorder.state.codec import Json
from recorder.state.values import leaves
from recorder.trial.live import LiveTrial
from recorder.trial.own_calls import OwnCall

_KEPT_EXCHANGES = 50
_WORDS = re.compile(r"(?a)\b(?!True|False|None)\w+")
_SAME_ID, _SAME_CALL, _SAME_ID_AND_CALL = 1, 2, 3


class Answer(NamedTuple):
    """A result in a request, with its call unless the history leaves that out."""

    call: ToolCall | None
    result: Result


class Identity(NamedTuple):
    """Hashes of the system prompt and the tools, which tell one agent from another."""

    system: int
    tools: int


@dataclass(eq=False, slots=True)
class ModelExchange:
    """One request, and the calls that its reply asked for."""

    digest: int
    identity: Identity
    opening: str
    last_answer: Answer | None
    agent: str = ""
    parent: OwnCall | None = None
    reply_id: str | None = None
    lost: bool = False
    wrote_calls: bool = False
    """Whether its reply's calls were written as text."""
    answers_written: bool = False
    """Whether its newest user messages hold the results of such calls, and so are not the user's words."""
    asked: list[tuple[ToolCall, OwnCall]] = field(default_factory=list)

    @classmethod
    def of(cls, request: RelayedRequest, answers: Sequence[Answer] = ()) -> Self:
        return cls(
            digest_of(request), _identity(request), _opening(request), answers[-1] if answers else None
        )


class Match(NamedTuple):
    strength: int
    exchange: ModelExchange
    results: dict[OwnCall, Result]

    @property
    def is_exact(self) -> bool:
        return self.strength == _SAME_ID_AND_CALL


class RelayedCalls:
    """Finds the calls in the traffic of one conversation. Its coroutines must not run at the same time."""

    def __init__(self, trial: LiveTrial) -> None:
        self._trial, self._calls = trial, trial.own_calls
        self._exchanges: list[ModelExchange] = []
        self._hosted: list[OwnCall] = []
        """The provider's own calls that have had no result yet."""

    async def on_request(self, request: RelayedRequest | None, retried: bool = False) -> ModelExchange:
        """Call before the request is passed on. With `retried`, the client says that it sent it before."""
        if request is None:
            cause = "a request to the model could not be read, so its results were not seen"
            self._trial.report(BlindSpot(cause, hides="result"))
            request = RelayedRequest()
        answers = answers_in(request)
        new = ModelExchange.of(request, answers)
        self._calls.offered.update(tool.name for tool in request.tools or request.described)
        live = [each for each in self._exchanges if each.parent is None or each.parent in self._calls.open]
        repeated = next((each for each in reversed(live) if each.digest == new.digest), None)
        match = self.match(request, answers)
        if match and repeated and (retried or not match.is_exact):
            match = None
        for call in match.results if match else ():
            call.doubtful = False
        await self._trial.record_changes()
        if match:
            earlier = match.exchange
            self._conclude(earlier, new, request, match.results)
        elif repeated:
            earlier = repeated
            for since in live[live.index(repeated) :]:
                for call in self._unanswered(since) if since.parent is repeated.parent else ():
                    self._calls.doubt(call, "the agent sent an earlier request again")
        else:
            earlier = self._continued(request, new, live) or self._begun(request, new)
            self._conclude(earlier, new, request, {})
        new.agent, new.parent = earlier.agent, earlier.parent
        old, recent = self._exchanges[:-_KEPT_EXCHANGES], self._exchanges[-_KEPT_EXCHANGES:]
        self._exchanges = [*filter(self._unanswered, old), *recent, new]
        return new

    async def on_hosted(
        self, exchange: ModelExchange, asked: Sequence[ToolCall], results: Sequence[Result]
    ) -> None:
        """Records the calls that the provider ran during a reply. A result may come in a later one."""
        if not (asked or results):
            return
        calls = [self._call(exchange, call) for call in asked]
        self._calls.open += calls
        self._hosted += calls
        await self._trial.record_changes()
        for result in results:
            if call := next((each for each in self._hosted if each.id == result.call_id), None):
                self._hosted.remove(call)
                self._finish(call, result)

    async def on_reply(
        self,
        exchange: ModelExchange,
        reply_id: str | None,
        asked: Sequence[ToolCall],
        written: Sequence[WrittenCall],
    ) -> str | None:
        """Call before the agent gets the reply. Returns why it must not get it, if a person said so."""
        exchange.reply_id = reply_id
        if not asked:
            return None
        calls = [self._call(exchange, call) for call in asked]
        for call, each in zip(calls, written, strict=False):
            call.unseen, call.presumed, call.if_withdrawn = (
                list(each.unseen),
                bool(each.presumed),
                each.presumed,
            )
        for call in calls if self._hosted else ():  # the provider's code is waiting for these
            call.parent = self._hosted[-1]
        exchange.wrote_calls = bool(written)
        if (refusal := await self._trial.admit(calls)) is None:
            exchange.asked += zip(asked, calls, strict=True)
            self._trial.stream(f"running {', '.join(call.tool for call in calls)}")
        if exchange.lost:
            self.on_lost(exchange)
        return refusal

    def on_lost(self, exchange: ModelExchange) -> None:
        """The agent hung up before it had the reply."""
        exchange.lost = True
        for call in self._unanswered(exchange):
            self._calls.doubt(call, "the agent did not wait for its model")

    def match(self, request: RelayedRequest, answers: Sequence[Answer]) -> Match | None:
        """The exchange whose calls a request answers best, the newest on a tie."""
        best = None
        for exchange in self._exchanges:
            follows = request.previous is not None and request.previous == exchange.reply_id
            if not any(self._awaits(call) for _, call in exchange.asked):
                continue
            if request.previous and not follows and any(each.call is None for each in answers):
                continue
            strength, results = _matched(exchange, answers[-len(exchange.asked) :], follows)
            if results and (best is None or strength >= best.strength):
                best = Match(strength, exchange, results)
        return best

    def follows_written_calls(self, request: RelayedRequest) -> int:
        """How far a request opens as the one whose written calls it repeats and answers. 0 if it does not."""
        last = next((each for each in reversed(self._exchanges) if not each.agent), None)
        if not (last and last.wrote_calls and last.identity == _identity(request)):
            return 0
        texts = [each.text for each in request.messages]
        if all(each.role == "user" for each in request.messages) and not holds_a_result(texts):
            return 0
        texts += [
            f"{call.name} {call.arguments}"
            for each in request.messages
            if isinstance(each, Said)
            for call in each.calls
        ]
        asked = (read_arguments(call.arguments)[0] for call, _ in last.asked)
        words = (word for args in asked for _, value in leaves(args) for word in _WORDS.findall(str(value)))
        told = "\n".join(texts)
        alike = takewhile(lambda pair: pair[0] == pair[1], zip(last.opening, _opening(request), strict=False))
        return sum(1 for _ in alike) if all(word in told for word in words) else 0

    def delegating(self, request: RelayedRequest) -> list[OwnCall]:
        """The running calls whose arguments a request's first message quotes, as a sub-agent's does."""
        opening = _opening(request)
        quoted = {call: _longest_quoted(call.args, opening) for call in self._running()}
        longest = max(quoted.values(), default=0)
        # An agent's own first message often holds an argument too, but as a small part.
        is_itself = self.is_main_agents(request) or (request.tools and not self.has_other_tools(request))
        if not longest or (is_itself and 2 * longest < len(opening)):
            return []
        return [call for call, length in quoted.items() if length == longest]

    def is_main_agents(self, request: RelayedRequest) -> bool:
        identity = _identity(request)
        return any(each.identity == identity and not each.agent for each in self._exchanges)

    def has_other_tools(self, request: RelayedRequest) -> bool:
        """Whether a request offers other tools than the main agent does, whose system prompt may vary."""
        tools = _identity(request).tools
        return all(each.identity.tools != tools for each in self._exchanges if not each.agent)

    def _continued(
        self, request: RelayedRequest, new: ModelExchange, live: list[ModelExchange]
    ) -> ModelExchange | None:
        """The exchange that a request follows without answering it."""
        for exchange in reversed(live):
            if request.previous and request.previous == exchange.reply_id:
                return exchange
            if (exchange.identity, exchange.opening) == (new.identity, new.opening) and (
                not exchange.agent or len(request.messages) > 1
            ):
                return exchange
        if self.delegating(request):
            return None
        return next(
            (each for each in reversed(live) if each.identity == new.identity and not each.agent), None
        )

    def _begun(self, request: RelayedRequest, new: ModelExchange) -> ModelExchange:
        """A request that follows none is a sub-agent's if a call is running."""
        running = self._running()
        told = [request.system] if request.system != self._trial.system else []
        if running:
            innermost = [call for call in running if not any(other.parent is call for other in running)]
            parents = self.delegating(request) or innermost
            unused = [call for call in parents if not any(each.parent is call for each in self._exchanges)]
            is_known = len(parents) == 1 or self.delegating(request)
            new.parent = (unused or parents)[0] if is_known else None
            new.agent = new.parent.tool if new.parent else "sub-agent"
            told = [request.system, new.opening]
        said = Said(
            "system", self._trial.masked("\n\n".join(filter(None, told))), relayed=True, agent=new.agent
        )
        if said.text and said not in self._trial.events:
            self._trial.say(said)
        return new

    def _conclude(
        self,
        earlier: ModelExchange,
        new: ModelExchange,
        request: RelayedRequest,
        results: dict[OwnCall, Result],
    ) -> None:
        """Ends the calls of an exchange that a request follows."""
        calls = self._unanswered(earlier)
        new.answers_written = earlier.wrote_calls
        if earlier.wrote_calls and not results and request.tools:  # its framework wanted a real call
            calls = [call for call in calls if not (call.presumed and self._calls.withdraw(call))]
        elif earlier.wrote_calls and not results:
            found = written_results([asked for asked, _ in earlier.asked], request.newest_from_user())
            results = {call: result for (_, call), result in zip(earlier.asked, found, strict=False)}
            if len(found) > 1 and all(each.error and each == found[0] for each in found):
                for call in calls:
                    call.unseen.append(unknown_calls(call.tool, "the model's code failed at one of several"))
        for call in calls:
            self._finish(call, results.get(call))

    def _running(self) -> list[OwnCall]:
        return [call for call in self._calls.open if not call.doubtful]

    def _awaits(self, call: OwnCall) -> bool:
        """A call that reported its own end is still answered in the next request."""
        return not call.answered and (call.reported or call in self._calls.open)

    def _unanswered(self, exchange: ModelExchange) -> list[OwnCall]:
        return [call for _, call in exchange.asked if self._awaits(call)]

    def _call(self, exchange: ModelExchange, asked: ToolCall) -> OwnCall:
        call = self._trial.own_call(asked.name, read_arguments(asked.arguments)[0])
        return replace(call, id=asked.id, agent=exchange.agent, parent=exchange.parent)

    def _finish(self, call: OwnCall, result: Result | None) -> None:
        call.answered = True
        # A sub-agent may write a call beside its final answer, and then no request follows that call.
        for inner in (each for each in self._exchanges if each.parent is call and each.wrote_calls):
            for last in self._unanswered(inner):
                if not (last.reported or (last.presumed and self._calls.withdraw(last))):
                    self._calls.finish_unseen(last, "its sub-agent sent its model nothing more")
        if result is None:
            if not call.doubtful:
                self._calls.finish_unseen(call, "the agent's next request did not hold it")
            return
        self._trial.finish_own_call(call, result.value if result.error is None else None, result.error)


def answers_in(request: RelayedRequest) -> list[Answer]:
    """Calls that share an id, or have none, are answered in order."""
    answers: list[Answer] = []
    waiting: list[ToolCall] = []
    for message in request.messages:
        if isinstance(message, Said):
            waiting = list(message.calls) or waiting
        else:
            call = next((call for call in waiting if call.id == message.call_id), None)
            if call:
                waiting.remove(call)
            answers.append(Answer(call, message))
    return answers


def digest_of(request: RelayedRequest) -> int:
    said = tuple(
        (each.role, each.text, each.calls if isinstance(each, Said) else each.call_id)
        for each in request.messages
    )
    return hash((request.system, request.previous, request.conversation, said))


def _matched(
    exchange: ModelExchange, answers: Sequence[Answer], follows: bool
) -> tuple[int, dict[OwnCall, Result]]:
    """Pairs an exchange's calls with results. Returns the strength of the best pair, and the pairs."""
    left, results, strongest = list(answers), {}, 0
    # A history that ends as it did before has nothing new, unless the very same call was made again.
    stale = bool(left) and left[-1].call is not None and left[-1] == exchange.last_answer
    for wanted in (_SAME_ID_AND_CALL,) if stale else (_SAME_ID_AND_CALL, _SAME_CALL, _SAME_ID):
        for asked, call in exchange.asked:
            answer = next((each for each in left if _strength(asked, each, follows) == wanted), None)
            if answer and call not in results:
                left.remove(answer)
                results[call], strongest = answer.result, max(strongest, wanted)
    return strongest, results


def _strength(asked: ToolCall, answer: Answer, follows: bool) -> int:
    same_id = asked.id == answer.result.call_id
    if answer.call is None:
        return (_SAME_ID_AND_CALL if follows else _SAME_ID) if same_id else 0
    if answer.call.name != asked.name:
        return 0
    if read_arguments(answer.call.arguments)[0] == read_arguments(asked.arguments)[0]:
        return _SAME_ID_AND_CALL if same_id else _SAME_CALL
    return _SAME_ID if same_id else 0


def _identity(request: RelayedRequest) -> Identity:
    return Identity(hash(request.system), hash(frozenset(tool.name for tool in request.tools)))


def _opening(request: RelayedRequest) -> str:
    return next((message.text for message in request.messages if message.role == "user"), "")


def _longest_quoted(args: Json, message: str) -> int:
    texts = (value.strip() for _, value in leaves(args) if isinstance(value, str))
    return max((len(text) for text in texts if text in message), default=0)
