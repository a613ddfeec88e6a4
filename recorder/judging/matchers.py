"""Whether a value is the expected one. An expectation is a whole value that may hold matchers anywhere."""

from collections.abc import Mapping
from fractions import Fraction
from typing import Final, TypeAlias

from recorder.errors import TrialFault
from recorder.judging.pairing import all_pair_up
from recorder.limits import REGEX_SECONDS
from recorder.state.codec import Json
from recorder.state.keys import key_text
from recorder.state.values import ABSENT, same

Bindings: TypeAlias = Mapping[str, str] | None
"""The record key for each `$as` name. With None, any `$ref` matches."""

MATCHERS: Final = (
    *("$absent", "$in", "$regex", "$contains", "$count", "$approx", "$tol"),
    *("$unordered", "$eq", "$added", "$ref"),
)
_OPERATORS: Final = frozenset(MATCHERS)
ANYTHING: Final = object()
"""Matches every value, and none."""


def is_matcher(expected: Json) -> bool:
    return isinstance(expected, dict) and not _OPERATORS.isdisjoint(expected)


def matches(expected: Json, actual: Json, bindings: Bindings = None) -> bool:
    """`$added` is passed over here: it needs the initial state."""
    if isinstance(expected, dict):
        if is_matcher(expected):
            return all(_holds(operator, expected, actual, bindings) for operator in expected)
        return (
            isinstance(actual, dict)
            and actual.keys() <= expected.keys()
            and not unmatched_fields(expected, actual, bindings)
        )
    if isinstance(expected, list):
        return (
            isinstance(actual, list)
            and len(actual) == len(expected)
            and all(matches(want, item, bindings) for want, item in zip(expected, actual, strict=True))
        )
    return expected is ANYTHING or same(expected, actual)


def unmatched_fields(fields: dict[str, Json], record: dict[str, Json], bindings: Bindings) -> list[str]:
    return [name for name, want in fields.items() if not matches(want, record.get(name, ABSENT), bindings)]


def has_fields(expected: Json, record: Json, bindings: Bindings) -> bool:
    """Like `matches`, but a record may have more fields than are given."""
    if isinstance(expected, dict) and isinstance(record, dict) and not is_matcher(expected):
        return not unmatched_fields(expected, record, bindings)
    return matches(expected, record, bindings)


def search(pattern: str, text: str) -> bool:
    import regex  # unlike `re`, it can be given a time limit

    try:
        return regex.search(pattern, text, timeout=REGEX_SECONDS) is not None
    except TimeoutError:
        raise TrialFault(f"the regex {pattern!r} ran past the limit of {REGEX_SECONDS:g} s") from None
    except regex.error as error:
        raise TrialFault(f"the regex {pattern!r} is broken: {error}") from None


def _holds(operator: str, matcher: dict[str, Json], actual: Json, bindings: Bindings) -> bool:
    operand = matcher[operator]
    match operator:
        case "$absent":
            return (actual is ABSENT) == (operand is not False)
        case "$eq":
            return same(operand, actual)
        case "$in":
            return any(matches(option, actual, bindings) for option in operand)
        case "$regex":
            return isinstance(actual, str) and search(operand, actual)
        case "$contains":
            return _contains(operand, actual, bindings)
        case "$count":
            return isinstance(actual, list | dict) and matches(operand, len(actual), bindings)
        case "$approx":
            # In decimal, as written: with floats 1.1 is more than 0.1 away from 1.0.
            number = type(actual) in (int, float)
            return number and abs(_exact(actual) - _exact(operand)) <= _exact(matcher.get("$tol", 0))
        case "$unordered":
            return isinstance(actual, list) and all_pair_up(
                operand, actual, lambda a, b: matches(a, b, bindings)
            )
        case "$ref":
            return type(actual) in (str, int) and (
                bindings is None or bindings.get(operand) == key_text([actual])
            )
    return operator in ("$tol", "$added")


def _contains(operand: Json, actual: Json, bindings: Bindings) -> bool:
    if isinstance(actual, str):
        return isinstance(operand, str) and operand in actual
    if isinstance(actual, dict):
        if isinstance(operand, str) and operand in actual:
            return True
        actual = list(actual.values())
    return isinstance(actual, list) and any(has_fields(operand, item, bindings) for item in actual)


def _exact(number: float) -> Fraction:
    return Fraction(str(number))
