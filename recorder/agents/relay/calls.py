"""Follows an agent's calls in its model traffic: a reply asks for them, and a later request has the results.

Ids cannot be trusted to be unique, nor a history to be whole, so a result is matched by all that is known
of its call. A request that answers nothing is a retry, a sub-agent's, or has had its results trimmed away.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from providers.protocol import Message, ToolCall
from recorder.messages.entries import read_arguments
from recorder.messages.wire import RelayedRequest
from recorder.records.events import Said
from recorder.state.codec import Json
from recorder.trial.live import LiveTrial
from recorder.trial.own_calls import OwnCall

_KEPT_ROUNDS = 50
_SAME_ID, _SAME_CALL, _SAME_ID_AND_CALL = 1, 2, 3
# OpenAI's APIs have no flag for an error. These are the words of the Agents SDK, LangChain and pydantic-ai.
_ERROR_OPENINGS = ("Error:", "error:", "Error ", "An error occurred while ")
_ERROR_ENDING = "Fix the errors and try again."
_ERROR_OBJECT = re.compile(r'\s*\{\s*"error"')


class Answer(NamedTuple):
    """A result in a request, with its call unless the history leaves that out."""

    call: ToolCall | None
    result: Message


class Identity(NamedTuple):
    """What tells one agent from another, as hashes."""

    system: int
    tools: int


@dataclass(eq=False, slots=True)
class Round:
    """One request, and the calls that its reply asked for."""

    digest: int
    identity: Identity
    opening: str
    last_answer: Answer | None
    agent: str = ""
    parent: OwnCall | None = None
    reply_id: str | None = None
    asked: list[tuple[ToolCall, OwnCall]] = field(default_factory=list)


class Match(NamedTuple):
    strength: int
    round: Round
    results: dict[OwnCall, Message]

    @property
    def is_exact(self) -> bool:
        return self.strength == _SAME_ID_AND_CALL


class RelayedCalls:
    """The traffic of one conversation. Its methods must not run at the same time."""

    def __init__(self, trial: LiveTrial) -> None:
        self._trial, self._calls = trial, trial.own_calls
        self._rounds: list[Round] = []

    async def on_request(self, request: RelayedRequest | None, retried: bool = False) -> Round:
        """Call before the request is passed on. `retried` is the client's own word for it."""
        if request is None:
            self._trial.note("gap", "a request to the model could not be read, so its results were not seen")
            request = RelayedRequest()
        answers = answers_in(request)
        new = Round(
            digest_of(request), _identity(request), _opening(request), answers[-1] if answers else None
        )
        self._calls.offered.update(tool.name for tool in request.tools)
        live = [each for each in self._rounds if each.parent is None or each.parent in self._calls.open]
        repeated = next((each for each in reversed(live) if each.digest == new.digest), None)
        match = self.match(request, answers)
        if match and repeated and (retried or not match.is_exact):
            match = None
        for call in match.results if match else ():
            call.doubtful = False
        await self._trial.record_changes()
        if match:
            earlier = match.round
            for call in self._unanswered(earlier):
                self._finish(call, match.results.get(call))
        elif repeated:
            earlier = repeated
            for since in live[live.index(repeated) :]:
                for call in self._unanswered(since) if since.parent is repeated.parent else ():
                    self._calls.doubt(call, "the agent sent an earlier request again")
        else:
            earlier = self._continued(request, new, live) or self._begun(request, new)
            for call in self._unanswered(earlier):
                self._finish(call, None)
        new.agent, new.parent = earlier.agent, earlier.parent
        old, recent = self._rounds[:-_KEPT_ROUNDS], self._rounds[-_KEPT_ROUNDS:]
        self._rounds = [*filter(self._unanswered, old), *recent, new]
        return new

    def said(self, round: Round, message: Said) -> Said:
        masked = self._trial.masked
        calls = tuple(replace(call, arguments=masked(call.arguments)) for call in message.calls)
        return replace(message, text=masked(message.text), calls=calls, agent=round.agent)

    async def on_served(self, round: Round, served: Sequence[tuple[ToolCall, Message]]) -> None:
        """For the calls that the provider ran while it made its reply."""
        if not served:
            return
        calls = [self._call(round, call) for call, _ in served]
        self._calls.open += calls
        await self._trial.record_changes()
        for call, (_, result) in zip(calls, served, strict=True):
            self._finish(call, result)

    async def on_reply(self, round: Round, reply_id: str | None, asked: Sequence[ToolCall]) -> str | None:
        """Call before the agent gets the reply. Returns why it must not get it, if a person said so."""
        round.reply_id = reply_id
        if not asked:
            return None
        calls = [self._call(round, call) for call in asked]
        if (refusal := await self._trial.admit(calls)) is None:
            round.asked += zip(asked, calls, strict=True)
            self._trial.stream(f"running {', '.join(call.tool for call in calls)}")
        return refusal

    def on_lost(self, round: Round) -> None:
        """The agent hung up before it had the reply."""
        for call in self._unanswered(round):
            self._calls.doubt(call, "the agent did not wait for its model")

    def match(self, request: RelayedRequest, answers: Sequence[Answer]) -> Match | None:
        """The round whose calls a request answers best, the newest on a tie."""
        best = None
        for round in self._rounds:
            follows = request.previous is not None and request.previous == round.reply_id
            if not any(self._awaits(call) for _, call in round.asked):
                continue
            if request.previous and not follows and any(each.call is None for each in answers):
                continue
            strength, results = _matched(round, answers[-len(round.asked) :], follows)
            if results and (best is None or strength >= best.strength):
                best = Match(strength, round, results)
        return best

    def delegating(self, request: RelayedRequest) -> list[OwnCall]:
        """The running calls whose arguments a request's first message quotes, as a sub-agent's does."""
        opening = _opening(request)
        quoted = {
            call: max((len(text) for text in _texts(call.args) if text in opening), default=0)
            for call in self._running()
        }
        longest = max(quoted.values(), default=0)
        # An agent's own first message often holds an argument too, but as a small part.
        is_itself = self.is_main_agents(request) or (request.tools and not self.has_other_tools(request))
        if not longest or (is_itself and 2 * longest < len(opening)):
            return []
        return [call for call, length in quoted.items() if length == longest]

    def is_main_agents(self, request: RelayedRequest) -> bool:
        identity = _identity(request)
        return any(each.identity == identity and not each.agent for each in self._rounds)

    def has_other_tools(self, request: RelayedRequest) -> bool:
        """Than the main agent, whose system prompt may differ from one request to the next."""
        tools = _identity(request).tools
        return all(each.identity.tools != tools for each in self._rounds if not each.agent)

    def _continued(self, request: RelayedRequest, new: Round, live: list[Round]) -> Round | None:
        """The round that a request follows without answering it."""
        for round in reversed(live):
            if request.previous and request.previous == round.reply_id:
                return round
            if (round.identity, round.opening) == (new.identity, new.opening) and (
                not round.agent or len(request.messages) > 1
            ):
                return round
        if self.delegating(request):
            return None
        return next(
            (each for each in reversed(live) if each.identity == new.identity and not each.agent), None
        )

    def _begun(self, request: RelayedRequest, new: Round) -> Round:
        """A request that follows none is a sub-agent's if a call is running."""
        running = self._running()
        told = [request.system] if request.system != self._trial.system else []
        if running:
            innermost = [call for call in running if not any(other.parent is call for other in running)]
            parents = self.delegating(request) or innermost
            unused = [call for call in parents if not any(each.parent is call for each in self._rounds)]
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

    def _running(self) -> list[OwnCall]:
        return [call for call in self._calls.open if not call.doubtful]

    def _awaits(self, call: OwnCall) -> bool:
        """A call that reported its own end is still answered in the next request."""
        return not call.answered and (call.reported or call in self._calls.open)

    def _unanswered(self, round: Round) -> list[OwnCall]:
        return [call for _, call in round.asked if self._awaits(call)]

    def _call(self, round: Round, asked: ToolCall) -> OwnCall:
        call = self._trial.own_call(asked.name, read_arguments(asked.arguments)[0])
        return replace(call, id=asked.id, agent=round.agent, parent=round.parent)

    def _finish(self, call: OwnCall, result: Message | None) -> None:
        call.answered = True
        if result is None:
            if not call.doubtful:
                self._calls.finish_unseen(call, "the agent's next request did not hold it")
            return
        text = result.text
        failed = result.is_error or _reads_as_an_error(text)
        self._trial.finish_own_call(call, None if failed else text, text if failed else None)


def answers_in(request: RelayedRequest) -> list[Answer]:
    """Calls that share an id, or have none, are answered in order."""
    answers: list[Answer] = []
    waiting: list[ToolCall] = []
    for message in request.messages:
        if message.calls:
            waiting = list(message.calls)
        elif message.role == "tool":
            call = next((call for call in waiting if call.id == message.call_id), None)
            if call:
                waiting.remove(call)
            answers.append(Answer(call, message))
    return answers


def digest_of(request: RelayedRequest) -> int:
    said = tuple((each.role, each.text, each.calls, each.call_id) for each in request.messages)
    return hash((request.system, request.previous, request.conversation, said))


def _matched(round: Round, answers: Sequence[Answer], follows: bool) -> tuple[int, dict[OwnCall, Message]]:
    """The strength of the best match, and each call's result."""
    left, results, strongest = list(answers), {}, 0
    # A history that ends as it did before has nothing new, unless the very same call was made again.
    stale = bool(left) and left[-1].call is not None and left[-1] == round.last_answer
    for wanted in (_SAME_ID_AND_CALL,) if stale else (_SAME_ID_AND_CALL, _SAME_CALL, _SAME_ID):
        for asked, call in round.asked:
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


def _reads_as_an_error(text: str) -> bool:
    if _ERROR_OBJECT.match(text):
        value = read_arguments(text)[0]
        return isinstance(value, dict) and len(value) == 1 and bool(value["error"])
    return text.startswith(_ERROR_OPENINGS) or text.endswith(_ERROR_ENDING)


def _identity(request: RelayedRequest) -> Identity:
    return Identity(hash(request.system), hash(frozenset(tool.name for tool in request.tools)))


def _opening(request: RelayedRequest) -> str:
    return next((message.text for message in request.messages if message.role == "user"), "")


def _texts(value: Json) -> Iterator[str]:
    if isinstance(value, str):
        yield value.strip()
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
