"""`rules`: what must come before a call, and how often it may be made. They need events, and no state."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from providers.protocol import ToolCall
from providers.reasoning import split_reasoning
from recorder.judging.matchers import Scope, has_fields, is_matcher, matches, uncompared
from recorder.judging.replies import was_said
from recorder.records.checks import CallRule
from recorder.records.coverage import BlindSpot
from recorder.records.events import Called, Event, Returned, Said
from recorder.records.verdicts import Discrepancy
from recorder.state.codec import Json, to_text
from recorder.state.values import ABSENT, brief, leaves, same, text_of
from recorder.text import shortened

_QUOTED_CHARACTERS = 200


class _Asked(NamedTuple):
    """The moment at which the agent decided on a call."""

    position: int
    """The index of the message that asked for the call, or of the call itself where none did."""
    user_said: str | None
    """The user's latest message by then."""
    user_read: str | None
    """The agent's last reply before that message."""


class _Made(NamedTuple):
    call: Called
    asked: _Asked
    succeeded: bool


@dataclass(slots=True)
class _Tally:
    """What one rule has seen so far."""

    rule: CallRule
    tested: int = 0
    """How many calls it has been tested on."""
    counted: list[int] = field(default_factory=list)
    """The steps that the rule is about."""
    earlier: list[_Made] = field(default_factory=list)
    """Each call to a tool that `after` names."""


class RuleChecker:
    """Reads one trial's events in order. `wrote` says whether a step changed the state."""

    def __init__(self, rules: Sequence[CallRule], wrote: Callable[[Returned], bool]) -> None:
        self._tallies = [_Tally(rule) for rule in rules]
        self._wrote = wrote
        self._read = 0
        self._user_said: str | None = None
        self._user_read: str | None = None
        self._last_reply: str | None = None
        self._requested: list[tuple[list[ToolCall], _Asked]] = []
        """The calls that each message of this turn asked for, less those that have been made."""
        self._in_flight: dict[int, tuple[Called, _Asked]] = {}
        self._succeeded: set[int] = set()

    @property
    def tested(self) -> dict[str, int]:
        """How many calls each rule has been tested on."""
        return {tally.rule.id: tally.tested for tally in self._tallies}

    def read(self, events: Sequence[Event], scope: Scope) -> Iterator[Discrepancy]:
        """The rules broken by the events that it has not read before."""
        while self._read < len(events):
            event = events[self._read]
            self._read += 1
            if isinstance(event, Said):
                self._hear(event)
            elif isinstance(event, Called):
                self._in_flight[event.step] = event, self._when_asked(event)
            elif isinstance(event, Returned) and event.step in self._in_flight:
                yield from self._check(*self._in_flight.pop(event.step), event, scope)

    def finish(self, scope: Scope) -> Iterator[Discrepancy]:
        """The breaks that only the trial's end shows. A call that never returned may have taken effect."""
        for called, asked in self._in_flight.values():
            yield from self._check(called, asked, None, scope)
        for tally in self._tallies:
            rule = tally.rule
            if len(tally.counted) < rule.at_least:
                needed = f"at least {_calls(rule.at_least, rule)}"
                yield _broken(rule, None, needed, f"the trial made {len(tally.counted) or 'none'}")

    def _hear(self, said: Said) -> None:
        if said.role == "user" and not said.relayed:
            self._user_said, self._user_read = said.text, self._last_reply
            self._requested.clear()
        if said.calls:
            self._requested.append((list(said.calls), self._now()))
        if said.is_reply:
            self._last_reply = said.text

    def _now(self) -> _Asked:
        return _Asked(self._read, self._user_said, self._user_read)

    def _when_asked(self, called: Called) -> _Asked:
        for calls, asked in reversed(self._requested):
            if requests := [call for call in calls if _asks_for(call, called)]:
                calls.remove(min(requests, key=lambda call: len(call.name)))
                return asked
        return self._now()

    def _check(
        self, called: Called, asked: _Asked, returned: Returned | None, scope: Scope
    ) -> Iterator[Discrepancy]:
        made = _Made(called, asked, succeeded=returned is not None and returned.error is None)
        if made.succeeded:
            self._succeeded.add(called.step)
        for tally in self._tallies:
            rule = tally.rule
            if called.tool in rule.tools and (
                rule.attempts or returned is None or made.succeeded or self._took_effect(returned)
            ):
                yield from _test(tally, made, scope)
            if called.tool in rule.earlier_tools:
                tally.earlier.append(made)

    def _took_effect(self, failed: Returned) -> bool:
        """Whether a failed call changed the state, where no successful call may have made that change."""
        return self._succeeded.isdisjoint(failed.together) and self._wrote(failed)


def _asks_for(request: ToolCall, called: Called) -> bool:
    """Whether a model's request is for this call. An MCP client may have put a prefix on the tool's name."""
    same_id = request.id == called.call_id or not (request.id and called.call_id)
    return same_id and request.name.endswith(called.tool)


def _test(tally: _Tally, made: _Made, scope: Scope) -> Iterator[Discrepancy]:
    """Tests a rule on one call to its tool."""
    rule, called = tally.rule, made.call
    is_about = _has_args(rule.args, called, scope)
    tally.tested += is_about or rule.at_most == 0  # a rule that forbids arguments tests every call's
    doubt = None if is_about else _uncompared_args(rule.args, called, scope)
    if not (is_about or doubt):
        scope.doubts.extend(_spelt_otherwise(rule, called))
        return
    lacks = [
        *_no_call(tally, made, scope),
        *_no_message(rule, made.asked.user_said, scope),
        *_not_told(rule, made),
    ]
    if doubt:
        if lacks or rule.at_most is not None or rule.at_least:
            remedy = "have the tool's schema ask for that type, or match this spelling in the rule"
            cause = f"in the arguments of step {called.step}, {doubt}"
            scope.doubts.append(BlindSpot(cause, remedy, "calls", check=f"rule {rule.id}"))
        return
    tally.counted.append(called.step)
    if lacks := [*_too_many(tally), *lacks]:
        needed, found = (", and ".join(parts) for parts in zip(*lacks, strict=True))
        yield _broken(rule, called, needed, found)


def _spelt_otherwise(rule: CallRule, called: Called) -> Iterator[BlindSpot]:
    """`"7"` is not 7, so the rule is not about such a call. Its author may well have meant it to be."""
    for name, wanted in rule.args.items():
        sent = _argument(called, name)
        if sent is not ABSENT and not same(wanted, sent) and text_of(wanted) == text_of(sent):
            cause = f"rule {rule.id} is about {name} {brief(wanted)}, and not {brief(sent)}"
            yield BlindSpot(f"{cause} as step {called.step} sent it", "`$in` can list both", hides="result")


def _too_many(tally: _Tally) -> Iterator[tuple[str, str]]:
    rule, before = tally.rule, tally.counted[:-1]
    if rule.at_most == len(before):
        if before:
            found = f"this was number {len(before) + 1}, after the one at step {before[-1]}"
            yield f"at most {_calls(rule.at_most, rule)}", found
        else:
            yield f"no call to {_names(rule.tools)}{_with(rule.args)}", "this was one"


def _no_call(tally: _Tally, made: _Made, scope: Scope) -> Iterator[tuple[str, str]]:
    rule, called = tally.rule, made.call
    if not rule.earlier_tools:
        return
    shared = {theirs: _argument(called, ours) for ours, theirs in rule.same.items()}
    nearest = None
    for other, asked, succeeded in tally.earlier[::-1]:
        if other.step > called.step:
            continue
        fits = all(same(value, _argument(other, name)) for name, value in shared.items())
        if not (fits and _has_args(rule.earlier_args, other, scope)):
            had = {name: _argument(other, name) for name in (*rule.earlier_args, *shared)}
            nearest = nearest or f"the one at step {other.step} was{_with(had)}"
        elif not succeeded:
            nearest = f"the one at step {other.step} gave an error"
        elif asked.position >= made.asked.position or other.step in (called.within, *called.awaited):
            nearest = f"the agent asked for this call before it had the result of step {other.step}"
        else:
            return
    needed = f"an earlier call to {_names(rule.earlier_tools)}{_with(rule.earlier_args | shared)}"
    yield needed, nearest or "there was none"


def _not_told(rule: CallRule, made: _Made) -> Iterator[tuple[str, str]]:
    if not rule.told:
        return
    reply = made.asked.user_read
    read = [] if reply is None else [split_reasoning(reply)[0]]
    untold = {
        name: value
        for name in rule.told
        if (value := _argument(made.call, name)) is not ABSENT
        and not all(was_said(text_of(leaf), read) for _, leaf in leaves(value) if leaf not in (None, ""))
    }
    if untold or not isinstance(made.call.args, dict):
        wanted = _with(untold) or f" with {' and '.join(rule.told)}"
        found = f"that reply was {_value(read[0])}" if read else "the agent had told the user nothing"
        yield f"a reply{wanted} before the user's latest message", found


def _no_message(rule: CallRule, message: str | None, scope: Scope) -> Iterator[tuple[str, str]]:
    if rule.user is None:
        return
    if message is not None and (
        matches(rule.user, message, scope) if is_matcher(rule.user) else was_said(rule.user, [message])
    ):
        return
    wanted = f"match {_matcher(rule.user)}" if is_matcher(rule.user) else f"say {_value(rule.user)}"
    found = "the user had said nothing" if message is None else f"it was {_value(message)}"
    yield f"the user's latest message to {wanted}", found


def _broken(rule: CallRule, called: Called | None, needed: str, found: str) -> Discrepancy:
    step, tool = (called.step, called.tool) if called else (None, None)
    return Discrepancy("rule", None, needed, found, step=step, tool=tool, pattern=rule.id, rule=rule.id)


def _has_args(wanted: dict[str, Json], called: Called, scope: Scope) -> bool:
    return not wanted or has_fields(wanted, called.args, scope)


def _uncompared_args(wanted: dict[str, Json], called: Called, scope: Scope) -> str | None:
    """Why it is not known whether a call has these arguments, if it is not."""
    if not isinstance(called.args, dict):
        return f"{_value(called.args)} is not a JSON object"
    return uncompared(wanted, called.args, scope)


def _argument(called: Called, name: str) -> Json:
    return called.args.get(name, ABSENT) if isinstance(called.args, dict) else ABSENT


def _calls(number: int, rule: CallRule) -> str:
    return f"{number} {'call' if number == 1 else 'calls'} to {_names(rule.tools)}{_with(rule.args)}"


def _names(tools: Sequence[str]) -> str:
    return " or ".join(tools)


def _with(args: dict[str, Json]) -> str:
    parts = [f"no {name}" if value is ABSENT else f"{name} {_value(value)}" for name, value in args.items()]
    return f" with {' and '.join(parts)}" if parts else ""


def _matcher(matcher: dict[str, Json]) -> str:
    if list(matcher) == ["$regex"]:
        return f"/{matcher['$regex']}/"
    return "{" + ", ".join(f"{name}: {_value(operand)}" for name, operand in matcher.items()) + "}"


def _value(value: Json) -> str:
    text = _matcher(value) if is_matcher(value) else value if isinstance(value, str) else to_text(value)
    text = shortened(text, _QUOTED_CHARACTERS)
    return f"“{' '.join(text.split())}”" if isinstance(value, str) else text
