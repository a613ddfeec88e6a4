"""`rules`: what must come before a call, and how often it may be made. They need events, and no state."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from recorder.judging.matchers import Scope, has_fields, is_matcher, matches
from recorder.judging.replies import was_said
from recorder.records.checks import CallRule
from recorder.records.events import Called, Event, Returned, Said
from recorder.records.verdicts import Discrepancy
from recorder.state.codec import Json, to_text
from recorder.state.values import ABSENT, same
from recorder.text import shortened

_QUOTED_CHARACTERS = 200


@dataclass(slots=True)
class _Tally:
    """What one rule has seen so far."""

    rule: CallRule
    counted: list[int] = field(default_factory=list)
    """The steps that the rule is about."""
    earlier: list[tuple[Called, bool]] = field(default_factory=list)
    """Each call to a tool that `after` names, and whether it gave no error."""


class RuleChecker:
    """Reads one trial's events in order. `wrote` says whether a step changed the state."""

    def __init__(self, rules: Sequence[CallRule], wrote: Callable[[Returned], bool]) -> None:
        self._tallies = [_Tally(rule) for rule in rules]
        self._wrote = wrote
        self._read = 0
        self._message: str | None = None
        self._in_flight: dict[int, tuple[Called, str | None]] = {}
        """The calls that have not returned, each with the user's latest message before it."""
        self._succeeded: set[int] = set()

    def read(self, events: Sequence[Event], scope: Scope) -> Iterator[Discrepancy]:
        """The rules broken by the events that it has not read before."""
        while self._read < len(events):
            event = events[self._read]
            self._read += 1
            if isinstance(event, Said) and event.role == "user" and not event.relayed:
                self._message = event.text
            elif isinstance(event, Called):
                self._in_flight[event.step] = event, self._message
            elif isinstance(event, Returned) and event.step in self._in_flight:
                yield from self._check(*self._in_flight.pop(event.step), event, scope)

    def finish(self, scope: Scope) -> Iterator[Discrepancy]:
        """The breaks that only the trial's end shows. A call that never returned may have taken effect."""
        for called, message in self._in_flight.values():
            yield from self._check(called, message, None, scope)
        for tally in self._tallies:
            rule = tally.rule
            if len(tally.counted) < rule.at_least:
                needed = f"at least {_calls(rule.at_least, rule)}"
                yield _broken(rule, None, needed, f"the trial made {len(tally.counted) or 'none'}")

    def _check(
        self, called: Called, message: str | None, returned: Returned | None, scope: Scope
    ) -> Iterator[Discrepancy]:
        succeeded = returned is not None and returned.error is None
        if succeeded:
            self._succeeded.add(called.step)
        for tally in self._tallies:
            rule = tally.rule
            is_about = called.tool in rule.tools and _has_args(rule.args, called, scope)
            if is_about and (rule.attempts or returned is None or succeeded or self._took_effect(returned)):
                tally.counted.append(called.step)
                lacks = [
                    *_too_many(tally),
                    *_no_call(tally, called, scope),
                    *_no_message(rule, message, scope),
                ]
                if lacks:
                    needed, found = (", and ".join(parts) for parts in zip(*lacks, strict=True))
                    yield _broken(rule, called, needed, found)
            if called.tool in rule.earlier_tools:
                tally.earlier.append((called, succeeded))

    def _took_effect(self, failed: Returned) -> bool:
        """Whether a failed call changed the state, where no successful call may have made that change."""
        return self._succeeded.isdisjoint(failed.together) and self._wrote(failed)


def _too_many(tally: _Tally) -> Iterator[tuple[str, str]]:
    rule, before = tally.rule, tally.counted[:-1]
    if rule.at_most == len(before):
        if before:
            found = f"this was number {len(before) + 1}, after the one at step {before[-1]}"
            yield f"at most {_calls(rule.at_most, rule)}", found
        else:
            yield f"no call to {_names(rule.tools)}{_with(rule.args)}", "this was one"


def _no_call(tally: _Tally, called: Called, scope: Scope) -> Iterator[tuple[str, str]]:
    rule = tally.rule
    if not rule.earlier_tools:
        return
    shared = {theirs: _argument(called, ours) for ours, theirs in rule.same.items()}
    nearest = "there was none"
    for other, succeeded in tally.earlier[::-1]:
        if other.step > called.step:
            continue
        fits = all(same(value, _argument(other, name)) for name, value in shared.items())
        if fits and _has_args(rule.earlier_args, other, scope):
            if succeeded:
                return
            nearest = f"the one at step {other.step} gave an error"
        elif nearest == "there was none":
            had = {name: _argument(other, name) for name in (*rule.earlier_args, *shared)}
            nearest = f"the one at step {other.step} was{_with(had)}"
    yield f"an earlier call to {_names(rule.earlier_tools)}{_with(rule.earlier_args | shared)}", nearest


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
