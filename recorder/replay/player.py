"""Answers a trial's requests from a recording, for as long as they are the recorded ones."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache, cached_property
from itertools import islice

from recorder.inputs import secrets
from recorder.judging.times import TimeSpan
from recorder.records.recordings import OWN_ROUTE, Divergence, Speaker, StoredReply
from recorder.records.unmasking import masks_in
from recorder.replay.changed_records import ChangedRecord, records_changed
from recorder.replay.deltas import identical, whole_requests
from recorder.replay.generated import GeneratedValues, Trials, ValuePair
from recorder.replay.matching import Comparer, divergence_at, messages_of, newest_part
from recorder.replay.playback import Playback, PresentTrial
from recorder.replay.tokens import Token, tokens_of
from recorder.state.codec import Json, dumps, loads
from recorder.state.keys import Keys
from recorder.state.links import Records
from recorder.state.paths import parse_path
from recorder.state.tables import with_bytes_changed
from recorder.state.values import leaves, text_of

_WHOSE: dict[Speaker, str] = {"agent": "", "user": "for the simulated user, ", "judge": "for the judge, "}
_WRITTEN = ("text", "content", "refusal", "arguments", "partial_json", "delta", "input")
"""The fields of a reply whose text the model wrote."""
_ARGUMENTS = ("input", "args", "arguments", "action", "actions", "operation")
_SIGNED = ("reasoning_details", "thinking", "summary")
"""A model refuses its own reasoning if it comes back changed."""
_MODELS_OWN = ("reasoning", "function_call")
_NOT_TOLD = ("tools", "call_id", "tool_call_id", "tool_use_id", "follows")
_NEAREST_OF, _MOST_DIFFERENCES = 8, 20


class Player:
    def __init__(self, playback: Playback, ignore: Sequence[str] = ()) -> None:
        self.present, self.started = PresentTrial(), datetime.now(UTC)
        self.unused = list(range(len(playback.recording.exchanges)))
        self._playback, self._exchanges = playback, playback.recording.exchanges
        self.services = {each.route.partition(" ")[2].partition("/")[0] for each in self._exchanges}
        self._requests = whole_requests(self._exchanges)
        self._values = GeneratedValues(
            Trials(
                playback.span,
                self._span,
                playback.records,
                self._records,
                self._is_given,
                self._is_initial,
                self._collections_in,
                lambda value: value in self.present.issued(),
            )
        )
        self.comparer = Comparer(self._values, ignore)
        self._asked: Counter[Speaker] = Counter()
        self._answered: list[tuple[int, Json]] = []
        """The exchanges that were used, each with the request that it was used for while that matters."""
        self._changed: tuple[Json, list[ChangedRecord]] = None, []

    def begin(self, present: PresentTrial) -> None:
        self.present, recorded = present, self._playback.recording.places
        self._values.places = {
            old: new for name, old in recorded.items() if (new := present.places.get(name, old)) != old
        }

    def answer(
        self, speaker: Speaker, route: str, request: Json, *, retried: bool = False, loosely: bool = False
    ) -> StoredReply | Divergence:
        """`retried` is the client's own word. With `loosely`, the nearest recorded request is near enough."""
        self._asked[speaker] += 1
        if (masked := secrets.masked_state(request)) is not request:
            # A reply gets a secret back only if the agent itself shows it to its model.
            self._values.learn([ValuePair(mask, secrets.unmasked(mask)) for mask in masks_in(masked)])
        waiting = [at for at in self.unused if self._is_for(at, speaker, route)]
        # The agent gave up on some requests. If it sent one again, only the answer that it took matters.
        waiting.sort(key=lambda at: self._exchanges[at].reply.ending == "abandoned")
        again = [at for at, _ in reversed(self._answered) if retried or self._exchanges[at].at_start]
        found = self._match(waiting, masked) or self._match(
            [at for at in again if self._is_for(at, speaker, route)], masked
        )
        if found is None:
            if not waiting:
                return self._unexpected(speaker, route, secrets.masked(masked))
            nearest = self._nearest(waiting, masked)
            if not loosely:
                return self._divergence(speaker, self._requests[nearest], masked)
            found = nearest, self._pairs_despite_differences(self._requests[nearest], masked)
        self._values.learn(found[1])
        return self._use(found[0], masked)

    def left_over(self) -> Divergence | None:
        """The first request that the recorded trial made and this one did not. The judge's come later."""
        for at in self.unused:
            each = self._exchanges[at]
            if each.speaker != "judge" and each.reply.ending != "abandoned" and not each.at_start:
                where = f"{_WHOSE[each.speaker]}one request fewer than was recorded"
                return Divergence(
                    self._asked[each.speaker] + 1, where, newest_part(self._requests[at]), None, [0, 0]
                )
        return None

    def _is_for(self, at: int, speaker: Speaker, route: str) -> bool:
        recorded = self._exchanges[at]
        return recorded.speaker == speaker and recorded.route == route

    def _match(self, candidates: list[int], request: Json) -> tuple[int, list[ValuePair]] | None:
        """Sub-agents send their requests in any order. One that needs no new pair is the surer match."""
        candidates = [at for at in candidates if _length(self._requests[at]) == _length(request)]
        first = None
        for at in candidates:
            if identical(self._requests[at], request):
                return at, []
        for at in candidates:
            pairs: list[ValuePair] = []
            if not any(self.comparer.requests(self._requests[at], request, pairs)):
                if not pairs:
                    return at, pairs
                first = first or (at, pairs)
        return first

    def _pairs_despite_differences(self, recorded: Json, request: Json) -> list[ValuePair]:
        """A fork's prompts may have gained or lost messages, so the lists are lined up at their ends."""
        pairs: list[ValuePair] = []
        was, now = messages_of(recorded), messages_of(request)
        shared = min(len(was), len(now))
        list(self.comparer.values(was[len(was) - shared :], now[len(now) - shared :], pairs))
        return pairs

    def _nearest(self, waiting: list[int], request: Json) -> int:
        def distance(at: int) -> int:
            return len(
                list(islice(self.comparer.requests(self._requests[at], request, []), _MOST_DIFFERENCES))
            )

        # A request can only be the next of its own conversation.
        unused = set(self.unused)
        ready = [at for at in waiting if not self._follows(at, unused)] or waiting
        return min(ready[:_NEAREST_OF], key=distance)

    def _follows(self, at: int, unused: set[int]) -> bool:
        base = self._exchanges[at].base
        if self._exchanges[at].route == OWN_ROUTE:
            return any(
                other < at and self._exchanges[other].speaker == self._exchanges[at].speaker
                for other in unused
            )
        return (
            base is not None
            and base in unused
            and _length(self._requests[at]) > _length(self._requests[base])
        )

    def _divergence(self, speaker: Speaker, recorded: Json, request: Json) -> Divergence:
        # Keys are masked before a text is cut. Only if they are all that differs is it done afterwards.
        versions = secrets.masked(request), request
        first = next(found for each in versions for found in self.comparer.requests(recorded, each, []))
        divergence = divergence_at(self._asked[speaker], first, recorded, request)
        return divergence._replace(where=_WHOSE[speaker] + divergence.where)

    def _unexpected(self, speaker: Speaker, route: str, request: Json) -> Divergence:
        other = next(
            (self._exchanges[at] for at in self.unused if self._exchanges[at].speaker == speaker), None
        )
        if other and not other.at_start:
            return Divergence(self._asked[speaker], "the kind of request", other.route, route, [0, 0])
        where = f"{_WHOSE[speaker]}one request more than was recorded"
        return Divergence(self._asked[speaker], where, None, newest_part(request), [0, 0])

    def _use(self, at: int, request: Json) -> StoredReply:
        if at in self.unused:
            self.unused.remove(at)
        if (
            self._answered
            and _length(request) > _length(self._answered[-1][1]) > 0
            and _holds_history(request)
        ):
            self._answered[-1] = self._answered[-1][0], None  # This request repeats all of that one.
        self._answered.append((at, request))
        reply = self._exchanges[at].reply
        if reply.form in ("text", "base64") or not (self._values.pairs or self._values.places):
            return reply
        tools = [str(name) for route, name in leaves(reply.body) if route[-1:] == ("name",)]
        read_as = cache(self._read_as)

        def rewrite(text: str, holder: str) -> str:
            return self._values.rewritten(text, holder, tools, read_as)

        return replace(reply, body=_rewritten(reply.body, rewrite))

    def _span(self) -> TimeSpan:
        return TimeSpan(self.started, datetime.now(UTC))

    def _records(self) -> list[ChangedRecord]:
        if (state := self.present.state()) is not self._changed[0]:
            self._changed = (
                state,
                records_changed(self.present.initial, state, Keys(self.present.checks.keys)),
            )
        return self._changed[1]

    def _collections_in(self, name: str) -> set[str]:
        beside = {parse_path(record.collection) for record in self._playback.records}
        return Records(self.present.initial, Keys(self.present.checks.keys), beside).collections_in(name)

    def _is_given(self, value: str) -> bool:
        def keep(text: str, _holder: str) -> str:
            written.append(text)
            return text

        written = [self.present.task_text]
        for at, _ in self._answered:
            if value in dumps(body := self._exchanges[at].reply.body).decode():
                _rewritten(body, keep)
        return any(_holds(text, value) for text in written)

    def _is_initial(self, value: str) -> bool:
        return any(_holds(part, value) for part in self._initial_parts)

    @cached_property
    def _initial_parts(self) -> list[str]:
        parts: list[str] = []

        def keep(part: bytes) -> bytes:
            parts.append(part.decode())
            return part

        with_bytes_changed(self.present.initial, keep)
        return parts

    def _read_as(self, value: str) -> list[Token]:
        told = (each for _, request in self._answered for each in _told(request) if value in each[0])
        return [token for text, holder in told for token in tokens_of(text, holder) if token.text == value]


def _holds(text: str, value: str) -> bool:
    """Whether the value stands in the text, and not only as a part of a longer one."""
    pattern = rf"(?:(?<![\w.-])|(?<=\\[nt])){re.escape(value)}(?![\w-]|\.\d)"
    return value in text and re.search(pattern, text, re.ASCII) is not None


def _length(request: Json) -> int:
    return len(messages_of(request))


def _holds_history(request: dict[str, Json]) -> bool:
    return not any(request.get(name) for name in ("previous_response_id", "conversation", "follows"))


def _told(value: Json, holder: str = "") -> Iterator[tuple[str, str]]:
    """Each text that the system prompt, the user or a tool told the model, with the name of its field."""
    if isinstance(value, list):
        yield from (text for item in value for text in _told(item, holder))
    elif not isinstance(value, dict):
        yield text_of(value), holder
    elif value.get("role") not in ("assistant", "model") and value.get("type") not in _MODELS_OWN:
        for name, member in value.items():
            if name not in _NOT_TOLD:
                yield from _told(member, name)


def _rewritten(
    value: Json, rewrite: Callable[[str, str], str], name: str = "", in_arguments: bool = False
) -> Json:
    """A reply's body, with all that the model wrote in it put through `rewrite`."""
    if isinstance(value, list):
        return [_rewritten(item, rewrite, name, in_arguments) for item in value]
    if isinstance(value, dict):
        inner = in_arguments or name in _ARGUMENTS
        return {
            rewrite(key, "") if inner else key: (
                member if key in _SIGNED and not inner else _rewritten(member, rewrite, key, inner)
            )
            for key, member in value.items()
        }
    if isinstance(value, str) and (in_arguments or name in _WRITTEN):
        return rewrite(value, name if in_arguments else "")
    if in_arguments and type(value) in (int, float):
        text = rewrite(text_of(value), name)
        return loads(text) if text != text_of(value) and re.fullmatch(r"[1-9]\d*(\.\d+)?", text) else value
    return value
