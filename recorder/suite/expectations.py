"""Finds the mistakes in expected values, their matchers and `says`, before anything runs."""

from collections.abc import Iterator
from typing import TypeAlias

from recorder.judging.matchers import COMPARISONS, MATCHERS
from recorder.judging.times import moment_of, time_of_day
from recorder.state.codec import Json
from recorder.state.paths import parse_path
from recorder.suite.errors import did_you_mean, shown

Place: TypeAlias = tuple[str | int, ...]
Mistakes: TypeAlias = Iterator[tuple[Place, str]]

_LITERAL = "; to expect a key that starts with '$', wrap the mapping in $eq"
_UNPLACED = ("$contains", "$unordered", "$delta")
"""The matchers whose operands stand for no one place in the state, and so have no initial value."""


class ExpectationReader:
    """Reads expected values, and collects the names that they bind and use."""

    def __init__(self) -> None:
        self.bound: list[tuple[Place, str]] = []
        self.used: list[tuple[Place, str]] = []

    def mistakes(
        self, value: Json, at: Place, *, is_whole: bool = False, has_initial: bool = True
    ) -> Mistakes:
        """The mistakes in a value that `is_whole` at a path of `expect`, or `has_initial` for `$delta`."""
        if _looks_like_matcher(value):
            yield from self._matcher(value, at, is_whole, has_initial)
        elif isinstance(value, dict | list):
            for key, member in value.items() if isinstance(value, dict) else enumerate(value):
                yield from self.mistakes(member, (*at, key), has_initial=has_initial)

    def unbound(self) -> Mistakes:
        names: set[str] = set()
        for at, name in self.bound:
            if name in names:
                yield at, f"$as binds {name!r} twice"
            names.add(name)
        for at, name in self.used:
            if name not in names:
                yield at, f"$ref names {name!r}, which no $as binds{did_you_mean(name, names)}"

    def _matcher(self, matcher: dict[str, Json], at: Place, is_whole: bool, has_initial: bool) -> Mistakes:
        for name in matcher:
            if name == "$as":
                yield (*at, name), "$as belongs at the top of a record in $added"
            elif name.startswith("$") and name not in MATCHERS:
                hint = did_you_mean(name, MATCHERS) or f"; the matchers are {', '.join(MATCHERS)}{_LITERAL}"
                yield (*at, name), f"unknown matcher {name}{hint}"
        for name, operand in matcher.items():
            if not name.startswith("$"):
                yield (*at, name), f"the field {name!r} cannot stand beside a matcher{_LITERAL}"
            elif name == "$added" and not is_whole:
                yield (*at, name), "$added belongs directly under the path of a collection, in expect"
            elif name == "$delta" and not has_initial:
                yield (
                    (*at, name),
                    "$delta is measured from the initial value at a path, and here there is none",
                )
            elif wanted := _wanted(name, operand):
                yield (*at, name), f"{name} takes {wanted}, not {shown(operand)}"
            else:
                yield from self._operand(name, operand, (*at, name), has_initial and name not in _UNPLACED)
        is_near = "$approx" in matcher or (_is_amount(matcher.get("$delta")) and "$tol" in matcher)
        if is_near != ("$tol" in matcher):
            yield (
                at,
                "$approx and $tol go together, as in {$approx: 9.99, $tol: 0.01}; a $delta may take $tol too",
            )
        if matcher.get("$absent") is True and len(matcher) > 1:
            yield at, "an absent value can meet no other matcher"

    def _operand(self, name: str, operand: Json, at: Place, has_initial: bool) -> Mistakes:
        if name == "$regex":
            yield from regex_mistakes(operand, at)
        elif name == "$was":
            yield from path_mistakes(operand, at, wildcards=False)
        elif name == "$ref":
            self.used.append((at, operand))
        elif name == "$added":
            for index, record in enumerate(operand):
                yield from self._record(record, (*at, index))
        elif name != "$eq":
            yield from self.mistakes(operand, at, has_initial=has_initial)

    def _record(self, record: Json, at: Place) -> Mistakes:
        if not isinstance(record, dict):
            yield at, f"each record of $added is a mapping of fields, not {shown(record)}"
            return
        if "$as" in record:
            if isinstance(record["$as"], str) and record["$as"]:
                self.bound.append(((*at, "$as"), record["$as"]))
            else:
                yield (*at, "$as"), f"$as takes a name, not {shown(record['$as'])}"
        fields = {key: value for key, value in record.items() if key != "$as"}
        yield from self.mistakes(fields, at, has_initial=False)


def value_mistakes(value: Json, at: Place, *, has_initial: bool = False) -> Mistakes:
    """The mistakes in an expected value outside `expect`, where no `$as` binds a name."""
    reader = ExpectationReader()
    yield from reader.mistakes(value, at, has_initial=has_initial)
    yield from reader.unbound()


def path_mistakes(pointer: str, at: Place, *, wildcards: bool = True) -> Mistakes:
    try:
        path = parse_path(pointer)
    except ValueError as error:
        yield at, str(error)
    else:
        if not wildcards and {"*", "**"} & set(path):
            yield at, f"{pointer} must name one value, with no wildcard"


def says_mistakes(entry: str | dict[str, str], at: Place) -> Mistakes:
    if isinstance(entry, str):
        if not entry.strip():
            yield at, "an entry of says is empty"
    elif list(entry) != ["$regex"]:
        yield at, "an entry of says is text or {$regex: PATTERN}; quote text that holds ': '"
    else:
        yield from regex_mistakes(entry["$regex"], at)


def _wanted(name: str, operand: Json) -> str | None:
    """What a matcher takes, if its operand is something else."""
    kind = type(operand)
    match name:
        case "$absent" if kind is not bool:
            return "true or false"
        case "$in" if kind is not list or not operand:
            return "a list of at least one value"
        case "$unordered" if kind is not list:
            return "a list"
        case "$added" if kind is not list:
            return "a list of records"
        case "$regex" | "$ref" if kind is not str:
            return "text"
        case "$was" if kind is not str:
            return "a path"
        case "$approx" if kind not in (int, float):
            return "a number"
        case "$tol" if kind not in (int, float) or operand < 0:
            return "a number of 0 or more"
        case "$count" if not (operand >= 0 if kind is int else _looks_like_matcher(operand)):
            return "a whole number of 0 or more, or a matcher"
        case "$delta" if not (_is_amount(operand) or _looks_like_matcher(operand)):
            return "a number or a matcher"
        case "$during" if operand != "trial":
            return "the word trial"
        case _ if name in COMPARISONS and not (_is_amount(operand) or _is_time(operand)):
            return "a number, an ISO time such as 2026-01-05T09:30:00Z, or {$was: PATH}"
    return None


def _is_amount(operand: Json) -> bool:
    return type(operand) in (int, float) or (isinstance(operand, dict) and list(operand) == ["$was"])


def _is_time(operand: Json) -> bool:
    return moment_of(operand) is not None or time_of_day(operand) is not None


def _looks_like_matcher(value: Json) -> bool:
    return isinstance(value, dict) and any(key.startswith("$") for key in value)


def regex_mistakes(pattern: str, at: Place) -> Mistakes:
    import regex  # slow to import, and most suites have no $regex

    try:
        regex.compile(pattern)
    except Exception as error:  # beside its own error it raises RecursionError, OverflowError and others
        yield at, f"{shown(pattern)} is not a regular expression: {error}"
