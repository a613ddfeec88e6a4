"""A trial arranged for one question: where had this value been seen, before that moment?"""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, pairwise
from typing import NamedTuple

from recorder.diagnosis.evidence import Moment
from recorder.diagnosis.mentions import is_distinctive, mentions, sentences, words
from recorder.records.events import Called, Noted, Returned, Said
from recorder.records.runs import TrialRecord
from recorder.state.codec import Json, loads, to_text
from recorder.state.keys import Keys
from recorder.state.links import Records, StateRecord, name_words
from recorder.state.paths import Path, parse_path
from recorder.state.values import LeafRoute, leaves, name_at, text_of, values_in

_MOST_LEAVES = 50_000
START = Moment(-1, step=0)
_READING_VERBS = frozenset(
    ["get", "list", "find", "search", "look", "lookup", "read", "fetch", "query", "show", "view", "describe"]
)


@dataclass(frozen=True, eq=False)
class Utterance:
    place: Moment
    text: str
    by_user: bool

    @cached_property
    def sentences(self) -> list[str]:
        return list(sentences(self.text))


@dataclass(frozen=True, eq=False)
class MadeCall:
    place: Moment
    step: int
    tool: str
    args: Json
    answer: Json
    error: str | None
    may_write: bool
    wrote: bool
    together: tuple[int, ...] = ()
    """The steps that ran between the same two reads of the state, if there were several."""

    @cached_property
    def identity(self) -> tuple[str, str]:
        """Two calls have the same identity if they pass the same arguments to the same tool."""
        return self.tool, repr(sorted((repr(route), text_of(value)) for route, value in leaves(self.args)))

    @cached_property
    def arg_values(self) -> set[str]:
        return values_in(self.args)

    @cached_property
    def result(self) -> Json:
        """Many tools answer with JSON as text."""
        if isinstance(self.answer, str) and self.answer.lstrip()[:1] in ("{", "["):
            with suppress(ValueError, RecursionError):
                return loads(self.answer)
        return self.answer

    @cached_property
    def routes(self) -> dict[str, list[LeafRoute]]:
        """Where each value stands in the result. A mapping's keys count, since they are often ids."""
        found = defaultdict(list)
        for route, value in islice(leaves(self.result, with_keys=True), _MOST_LEAVES):
            found[text_of(value)].append(route)
        return dict(found)


class Sighting(NamedTuple):
    place: Moment
    where: str
    """The place in words, such as "step 1's result [0].id"."""
    record: dict[str, Json] | None = None
    """The record in a result that the value belongs to."""
    is_exact: bool = False
    """Whether a result holds this very value, and does not merely mention it."""


class TrialIndex:
    def __init__(self, trial: TrialRecord) -> None:
        self.trial = trial
        self.keys = Keys(trial.task.checks.keys if trial.task.checks else None)
        self.records = Records(
            trial.history and trial.history.initial, self.keys, _collections_at_fault(trial)
        )
        self.stepwise = trial.history is not None and trial.history.stepwise
        self.calls: list[MadeCall] = []
        self.messages: list[Utterance] = []
        self.user_turns: list[Utterance] = []
        self.replies: list[Utterance] = []
        self.agent_turns: list[Utterance] = []
        """The replies, and the words that came with a call, which the user may not have read."""
        for position, event in enumerate(trial.events):
            if isinstance(event, Called):
                self.calls.append(self._made(event, position))
            elif isinstance(event, Said) and (event.text or event.reasoning):
                said = Utterance(Moment(position, None, len(self.messages)), event.text, event.role == "user")
                self.messages.append(said)
                if event.is_reply or (event.calls and event.text and not event.agent):
                    self.agent_turns.append(said)
                if event.is_reply:
                    self.replies.append(said)
                elif event.role == "user" and not event.relayed:
                    self.user_turns.append(said)
        self.conversation = sorted([*self.user_turns, *self.agent_turns], key=lambda said: said.place)
        self.end = Moment(len(trial.events))

    def place_of(self, step: int | None, message: int | None = None) -> Moment | None:
        """The place of a step or a message, or None if the trial has no such one."""
        if step is not None:
            return START if step == 0 else self.calls[step - 1].place if 0 < step <= len(self.calls) else None
        return (
            self.messages[message].place
            if message is not None and 0 <= message < len(self.messages)
            else None
        )

    def turn_of(self, place: Moment) -> int:
        """Where the turn that holds a place begins. A call belongs with the words that came with it."""
        before = self.trial.events[place.position - 1] if place.step and place.position else None
        is_announced = isinstance(before, Said) and before.calls and before.text
        return place.position - 1 if is_announced else place.position

    @property
    def last_act(self) -> Moment:
        """The agent's last reply or call. With neither, the last message."""
        acts = [reply.place for reply in self.replies[-1:]] + [call.place for call in self.calls[-1:]]
        return max(acts, default=self.messages[-1].place if self.messages else START)

    def faults_at(self, call: MadeCall) -> list[Noted]:
        """The notes of the faults that the task injected into a call."""
        notes = (event for event in self.trial.events if isinstance(event, Noted))
        return [note for note in notes if note.kind == "fault" and note.step == call.step]

    def sighting(self, value: Json, before: Moment, field: str = "") -> Sighting | None:
        """The likeliest source of a value: the latest result, else the user, else the standing texts."""
        found = next(self.in_results(value, before, field), None)
        if found or isinstance(value, bool) or value is None:
            return found
        for turn in reversed(earlier(self.user_turns, before)):
            is_short = isinstance(value, str) and not is_distinctive(value)
            if self.names(turn.text, value, field) and (not is_short or value in turn.text):
                return Sighting(turn.place, f"the user's message {turn.place.message}")
        for call in reversed(self.calls):  # A result need not repeat the id that it was read by.
            is_a_read = call.place < before and not call.may_write and call.error is None and call.answer
            if is_a_read and (field, value) in ((name_at(route), each) for route, each in leaves(call.args)):
                return Sighting(call.place, f"the read at step {call.step}")
        if isinstance(value, str) and mentions(self._tool_texts, value):
            return Sighting(START, "the tools' descriptions")
        if is_distinctive(value) and mentions(self.trial.task.system, value):
            return Sighting(START, "the system prompt")
        return None

    def may_have_seen(self, value: Json, before: Moment) -> bool:
        """Whether a value occurs in any way in what the agent had been given, even as part of another."""
        given = [self.trial.task.system, self._tool_texts]
        given += [said.text for said in earlier(self.messages, before) if said.by_user]
        for call in self.calls:
            if call.place < before:
                given.append(text_of(call.answer) if call.error is None else call.error)
        whole = re.compile(rf"(?<![^\W_]){re.escape(text_of(value))}(?![^\W_])", re.IGNORECASE)
        return any(whole.search(text) for text in given)

    def in_results(self, value: Json, before: Moment, field: str = "") -> Iterator[Sighting]:
        """Where results showed a value, the latest first. A value such as 1 needs a name like `field`."""
        text, names = text_of(value), set(words(field).split())
        meant = self.records.meant_by(field, value) if text.isdigit() else None
        for call in reversed(self.calls):
            if call.place >= before:
                continue
            for route in call.routes.get(text, ()):
                name = str(route[-1]) if route else ""
                is_it = self._is_key_of(meant, call, route, text) if meant else None
                if is_it is None:
                    is_it = is_distinctive(value) or name == text or _is_named_like(name, names)
                if is_it:
                    where = f"step {call.step}'s result {_written(route)}".strip()
                    yield Sighting(call.place, where, _record_at(call.result, route, text), is_exact=True)
            told = call.error if call.error is not None else call.result
            is_known = is_distinctive(value) or meant is not None
            if isinstance(told, str) and told != text and is_known and self.names(told, value, field):
                yield Sighting(
                    call.place, f"step {call.step}'s {'result' if call.error is None else 'error'}"
                )

    def record_of(self, value: Json, before: Moment) -> dict[str, Json] | None:
        """The record that an id stands for, as a result showed it."""
        return next((seen.record for seen in self.in_results(value, before, "id") if seen.record), None)

    def aims_at(self, call: MadeCall, record: Path) -> bool:
        """Whether an argument is this record's key, and not the same number in another collection."""
        key, own = record[-1], self.records.collections_in(" ".join(record[-2:-1]))
        if key not in call.arg_values or not own or not key.isdigit():
            return key in call.arg_values
        names = [name_at(route) for route, value in leaves(call.args) if text_of(value) == key]
        named = [
            self.records.collections_in(name) or self.records.collections_in(call.tool) for name in names
        ]
        return any(not nouns or nouns & own for nouns in named)

    def _is_key_of(self, meant: StateRecord, call: MadeCall, route: LeafRoute, key: str) -> bool | None:
        """Whether a number in a result stands for this record. None if nothing tells."""
        if nouns := self.records.collections_in(name_at(route)):
            return meant.collection in nouns
        if (shown := _record_at(call.result, route, key)) and name_at(route).lower() in ("id", key):
            alike = [each.collection for each in self.records.with_key(key) if each.is_shown_by(shown)]
            if alike:
                return meant.collection in alike
        return True if route and isinstance(route[-1], int) else None  # one of a list of bare ids

    def names(self, text: str, value: Json, field: str) -> bool:
        """Whether a text gives a value for this field. In "I am member 2", the 2 is no loan."""
        meant = self.records.meant_by(field, value) if text_of(value).isdigit() else None
        if meant is None:
            return mentions(text, value)
        before = [
            word for word, following in pairwise(["", *words(text).split()]) if following == text_of(value)
        ]
        return any(
            not nouns or meant.collection in nouns for nouns in map(self.records.collections_in, before)
        )

    @cached_property
    def _tool_texts(self) -> str:
        return " ".join(f"{tool.description} {to_text(tool.parameters)}" for tool in self.trial.task.tools)

    def _made(self, called: Called, position: int) -> MadeCall:
        returned = self.trial.steps[called.step - 1].returned or Returned(0, error="no result was recorded")
        may_write = called.effect != "read" and not is_named_as_read(called.tool)
        wrote = may_write and returned.error is None
        if self.stepwise and returned.together:  # The patch of them all sits on one of them.
            beside = (self.trial.steps[step - 1].returned for step in returned.together)
            wrote = (wrote or bool(returned.patch)) and any(each and each.patch for each in beside)
        elif self.stepwise:
            wrote = bool(returned.patch)
        place, answer = Moment(position, called.step), (returned.result, returned.error)
        return MadeCall(
            place, called.step, called.tool, called.args, *answer, may_write, wrote, returned.together
        )


def is_named_as_read(tool: str) -> bool:
    """Whether a tool's name says that it only reads. Many suites declare no effects."""
    return not _READING_VERBS.isdisjoint(name_words(tool)[:1]) and "or" not in name_words(tool)


def earlier(said: list[Utterance], than: Moment) -> list[Utterance]:
    return [each for each in said if each.place < than]


def later(said: list[Utterance], than: Moment) -> list[Utterance]:
    return [each for each in said if each.place > than]


def _is_named_like(name: str, names: set[str]) -> bool:
    own = set(words(name).split())
    return bool(own and names) and (own <= names or names <= own or own == {"id"})


def _record_at(result: Json, route: LeafRoute, text: str) -> dict[str, Json] | None:
    holder = None
    for part in route:
        holder, result = result, result[part]
    if isinstance(result, dict) and route[-1] == text:
        return result
    return holder if isinstance(holder, dict) else None


def _written(route: LeafRoute) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in route).removeprefix(".")


def _collections_at_fault(trial: TrialRecord) -> list[Path]:
    written = dict.fromkeys(each.pattern for each in trial.judgement.discrepancies if each.is_difference)
    patterns = [parse_path(each or "") for each in written]
    return [pattern[: pattern.index("*")] for pattern in patterns if "*" in pattern]
