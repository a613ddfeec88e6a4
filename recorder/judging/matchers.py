"""Whether a value is the expected one. An expectation is a whole value that may hold matchers anywhere."""

import operator
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from itertools import chain
from typing import Any, Final

from recorder.errors import TrialFault
from recorder.judging.column_types import UNTYPED, ColumnTypes
from recorder.judging.pairing import all_pair_up
from recorder.judging.times import TimeSpan, is_during, moment_of, time_of_day
from recorder.limits import REGEX_SECONDS
from recorder.records.coverage import BlindSpot
from recorder.state.codec import Json
from recorder.state.keys import Keys, key_text
from recorder.state.paths import Path, parse_path
from recorder.state.rows import Rows
from recorder.state.values import ABSENT, brief

COMPARISONS: Final[dict[str, Callable[[Any, Any], bool]]] = {
    "$gt": operator.gt,
    "$gte": operator.ge,
    "$lt": operator.lt,
    "$lte": operator.le,
}
MATCHERS: Final = (
    *("$absent", "$in", "$regex", "$contains", "$count", "$approx", "$tol", "$unordered", "$eq"),
    *("$added", "$ref", *COMPARISONS, "$not", "$delta", "$was", "$during"),
)
ANYTHING: Final = object()
"""Matches every value, and none."""

_OPERATORS: Final = frozenset(MATCHERS)
# Databases and web APIs write a decimal as text where a float would lose its digits.
_DECIMAL_TEXT = re.compile(r"-?[0-9]{1,2000}\.[0-9]{1,2000}")
_NUMBER_TEXT = re.compile(r"[-+]?([0-9]{1,2000}(\.[0-9]{0,2000})?|\.[0-9]{1,2000})([eE][-+]?[0-9]{1,3})?")
_READS: Final[dict[str, tuple[type, ...]]] = {
    "$regex": (str,),
    "$contains": (str, list, dict),
    "$count": (list, dict),
    "$approx": (int, float),
    "$unordered": (list,),
}
"""The kinds of value that each of these matchers can say anything about."""
_QUOTED_CHARACTERS = 80


@dataclass(frozen=True, slots=True)
class Scope:
    """What a matcher may refer to beside the value itself."""

    initial: Json = None
    keys: Keys = field(default_factory=Keys)
    span: TimeSpan | None = None
    bindings: Mapping[str, str] | None = None
    """The record key for each `$as` name. With None, any `$ref` matches."""
    doubts: list[BlindSpot] = field(default_factory=list)
    """Where a check reports each value that it could not compare, and that would else pass in silence."""
    types: ColumnTypes = UNTYPED
    """The types of the whole state."""
    here: ColumnTypes = UNTYPED
    """The types of the value that is being matched."""

    def bound(self, bindings: Mapping[str, str] | None) -> "Scope":
        return Scope(self.initial, self.keys, self.span, bindings, self.doubts, self.types, self.here)

    def at(self, path: Path) -> "Scope":
        """The scope for the value at this path of the state."""
        return self if (here := self.types.at(*path)) is self.here else replace(self, here=here)

    def inside(self, name: str = "*") -> "Scope":
        """The scope for a member of the value that is being matched."""
        return self if self.here is UNTYPED else replace(self, here=self.here.at(name))

    def was(self, pointer: str) -> Json:
        if self.initial is None:
            raise TrialFault(f"$was needs the initial state for {pointer}, and none was kept")
        return self.keys.get(self.initial, parse_path(pointer))


def is_matcher(expected: Json) -> bool:
    return isinstance(expected, dict) and not _OPERATORS.isdisjoint(expected)


def exactly(value: Json) -> Json:
    """The expectation that only this value meets, whatever its keys look like."""
    if value is ABSENT or value is ANYTHING:
        return {"$absent": value is ABSENT}
    if isinstance(value, dict):
        return {"$eq": value} if needs_quoting(value) else {key: exactly(item) for key, item in value.items()}
    return [exactly(item) for item in value] if isinstance(value, list) else value


def needs_quoting(mapping: dict[str, Json]) -> bool:
    """Whether a mapping would be read as a matcher unless it stood under `$eq`."""
    return any(name.startswith("$") for name in mapping)


def operands_of(name: str, expected: Json) -> Iterator[Json]:
    """What each use of one matcher is given, at any depth: for `$was`, the paths that it names."""
    if isinstance(expected, dict | list):
        for key, member in expected.items() if isinstance(expected, dict) else enumerate(expected):
            if key == name:
                yield member
            if key != "$eq":
                yield from operands_of(name, member)


def matches(expected: Json, actual: Json, scope: Scope | None = None, was: Json = ABSENT) -> bool:
    """Whether a value meets an expectation, `$added` aside. `was` is the initial value at the same place."""
    scope = scope or Scope()
    if isinstance(expected, dict):
        if is_matcher(expected):
            return all(_holds(name, expected, actual, scope, was) for name in expected)
        return (
            isinstance(actual, dict)
            and actual.keys() <= expected.keys()
            and not unmatched_fields(expected, actual, scope, was)
        )
    if isinstance(expected, list):
        earlier = dict(enumerate(was)) if isinstance(was, list) else {}
        return (
            isinstance(actual, list)
            and len(actual) == len(expected)
            and all(
                matches(want, actual[index], scope.inside(), earlier.get(index, ABSENT))
                for index, want in enumerate(expected)
            )
        )
    return expected is ANYTHING or scope.here.meets(expected, actual)


def unmatched_fields(
    fields: dict[str, Json], record: dict[str, Json], scope: Scope, was: Json = ABSENT
) -> list[str]:
    earlier = was if isinstance(was, dict) else {}
    return [
        name
        for name, want in fields.items()
        if not matches(want, record.get(name, ABSENT), scope.inside(name), earlier.get(name, ABSENT))
    ]


def has_fields(expected: Json, record: Json, scope: Scope, was: Json = ABSENT) -> bool:
    """Whether a record meets an expectation on the fields that it gives. The record may have more."""
    if isinstance(expected, dict) and isinstance(record, dict) and not is_matcher(expected):
        return not unmatched_fields(expected, record, scope, was)
    return matches(expected, record, scope, was)


def uncompared(expected: Json, actual: Json, scope: Scope) -> str | None:
    """Why a value does not meet an expectation, if the reason is only that it could not be compared.

    Null and an absent value are known to meet no matcher. `"$500"` may well be more than 100.
    """
    if actual is None or actual is ABSENT or not isinstance(expected, dict):
        return None
    if is_matcher(expected):
        unmet = (name for name in expected if not _holds(name, expected, actual, scope, ABSENT))
        causes = [_unreadable(name, expected[name], actual, scope) for name in unmet]
    elif isinstance(actual, dict):
        unmet = (name for name in unmatched_fields(expected, actual, scope))
        causes = [uncompared(expected[name], actual.get(name, ABSENT), scope.inside(name)) for name in unmet]
    else:
        is_json_text = isinstance(actual, str) and actual.lstrip().startswith("{")
        causes = [f"{brief(actual, _QUOTED_CHARACTERS)} is text, not a mapping"] if is_json_text else []
    return causes[0] if causes and all(causes) else None


def _unreadable(name: str, operand: Json, actual: Json, scope: Scope) -> str | None:
    """Why one matcher that does not hold could not read this value, if it could not."""
    if name == "$in":
        return next(filter(None, (uncompared(option, actual, scope) for option in operand)), None)
    if name == "$contains" and isinstance(actual, list):
        return next(filter(None, (uncompared(operand, item, scope) for item in actual)), None)
    if name in COMPARISONS:
        can_read = _orderable(actual, _resolved(operand, scope)) is not None
    elif name in ("$delta", "$during"):
        can_read = number_of(actual) is not None or (name == "$during" and moment_of(actual) is not None)
    elif name == "$contains" and isinstance(actual, str):
        can_read = isinstance(_resolved(operand, scope), str)
    else:
        can_read = name not in _READS or isinstance(actual, _READS[name])
    return None if can_read else f"{name} cannot compare {brief(actual, _QUOTED_CHARACTERS)}"


def search(pattern: str, text: str) -> bool:
    import regex  # unlike `re`, it can be given a time limit

    try:
        return regex.search(pattern, text, timeout=REGEX_SECONDS) is not None
    except TimeoutError:
        raise TrialFault(f"the regex {pattern!r} ran past the limit of {REGEX_SECONDS:g} s") from None
    except regex.error as error:
        raise TrialFault(f"the regex {pattern!r} is broken: {error}") from None


def number_of(value: Json) -> Fraction | None:
    """A number's exact decimal value, or None. With floats, 1.1 is more than 0.1 away from 1.0."""
    if type(value) in (int, float) or (type(value) is str and _DECIMAL_TEXT.fullmatch(value)):
        return Fraction(str(value))
    return None


def _holds(name: str, matcher: dict[str, Json], actual: Json, scope: Scope, was: Json) -> bool:
    operand = matcher[name]
    match name:
        case "$absent":
            return (actual is ABSENT) == (operand is not False)
        case "$eq":
            return scope.here.meets(operand, actual)
        case "$not":
            if matches(operand, actual, scope, was):
                return False
            if cause := uncompared(operand, actual, scope):
                scope.doubts.append(BlindSpot(cause, "give `$not` a matcher for such values", check="$not"))
            return True
        case "$in":
            return any(matches(option, actual, scope, was) for option in operand)
        case "$regex":
            return isinstance(actual, str) and search(operand, actual)
        case "$contains":
            return _contains(operand, actual, scope)
        case "$count":
            counted = len(was) if isinstance(was, list | dict) else ABSENT
            return isinstance(actual, list | dict) and matches(operand, len(actual), scope, counted)
        case "$approx":
            return type(actual) in (int, float) and _is_near(number_of(actual), operand, matcher)
        case "$gt" | "$gte" | "$lt" | "$lte":
            return _is_in_order(COMPARISONS[name], actual, _resolved(operand, scope))
        case "$delta":
            return _has_delta(matcher, actual, was, scope)
        case "$was":
            return actual is not ABSENT and scope.here.meets(scope.was(operand), actual)
        case "$during":
            if scope.span is None:
                raise TrialFault("$during needs the trial's start and end, and its log kept none")
            return is_during(actual, scope.span, scope.here.zone)
        case "$unordered":
            return isinstance(actual, list) and all_pair_up(
                operand, actual, lambda a, b: matches(a, b, scope.inside())
            )
        case "$ref":
            return type(actual) in (str, int) and (
                scope.bindings is None or scope.bindings.get(operand) == key_text([actual])
            )
    return name in ("$tol", "$added")


def _contains(operand: Json, actual: Json, scope: Scope) -> bool:
    if isinstance(actual, str):
        part = _resolved(operand, scope)
        return isinstance(part, str) and part in actual
    if isinstance(actual, dict):
        if isinstance(operand, str) and operand in actual:
            return True
        # In a large table the rows that the trial wrote are at hand, and the likeliest.
        written = (
            (actual[key] for key in actual.written() if key in actual) if isinstance(actual, Rows) else ()
        )
        rows = chain(written, actual.values())
        return any(has_fields(operand, row, scope.inside()) for row in rows)
    return isinstance(actual, list) and any(has_fields(operand, item, scope.inside()) for item in actual)


def _resolved(operand: Json, scope: Scope) -> Json:
    """An operand's value, which for `{$was: PATH}` is the initial value at that path."""
    return scope.was(operand["$was"]) if isinstance(operand, dict) and list(operand) == ["$was"] else operand


def _is_in_order(holds: Callable[[Any, Any], bool], actual: Json, bound: Json) -> bool:
    pair = _orderable(actual, bound)
    return pair is not None and holds(*pair)


def _orderable(actual: Json, bound: Json) -> tuple[Any, Any] | None:
    """A value and its bound as two numbers or two times. None if the value is not of the bound's kind."""
    for read in (_number_even_as_text, moment_of, time_of_day):
        if (limit := read(bound)) is not None:
            return None if (value := read(actual)) is None else (value, limit)
    return None


def _number_even_as_text(value: Json) -> Fraction | None:
    is_text = type(value) is str and _NUMBER_TEXT.fullmatch(value.strip())
    return Fraction(value.strip()) if is_text else number_of(value)


def _has_delta(matcher: dict[str, Json], actual: Json, was: Json, scope: Scope) -> bool:
    now, before, wanted = number_of(actual), number_of(was), _resolved(matcher["$delta"], scope)
    if now is None or before is None:
        return False
    delta = now - before
    if is_matcher(wanted):
        return matches(wanted, int(delta) if delta.denominator == 1 else float(delta), scope)
    return _is_near(delta, wanted, matcher)


def _is_near(number: Fraction | None, wanted: Json, matcher: dict[str, Json]) -> bool:
    goal, tolerance = number_of(wanted), number_of(matcher.get("$tol")) or 0
    return number is not None and goal is not None and abs(number - goal) <= tolerance
