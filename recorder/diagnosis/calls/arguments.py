"""Finds the argument of a call that is wrong: beside a required call, or from the expected state alone."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import zip_longest
from typing import NamedTuple

from recorder.diagnosis.calls.effects import Edit
from recorder.diagnosis.mentions import is_distinctive
from recorder.diagnosis.trial_index import MadeCall
from recorder.judging.matchers import is_matcher, number_of
from recorder.records.verdicts import Discrepancy
from recorder.state.codec import Json
from recorder.state.keys import all_names
from recorder.state.links import Records, stems
from recorder.state.paths import parse_path
from recorder.state.values import ABSENT, leaves, name_at, or_null, same, text_of, values_in

_UNITS = (1, -1, 100, -100)
"""An amount is added or taken away, as it was passed or in hundredths."""


class Difference(NamedTuple):
    """One argument. `used` is ABSENT for something left out, and `wanted` for something surplus."""

    field: str
    used: Json
    wanted: Json


def differences_in(used: Json, wanted: Json, name: str = "") -> Iterator[Difference]:
    if same(used, wanted) or is_matcher(wanted) or (used is None and wanted is ABSENT):
        return
    if isinstance(used, dict) and isinstance(wanted, dict):
        # A tool may ignore a field that the reference leaves out, but not a whole argument.
        for key in wanted if name else all_names(wanted, used):
            yield from differences_in(used.get(key, ABSENT), wanted.get(key, ABSENT), key)
    elif isinstance(used, list) and isinstance(wanted, list):
        surplus, omitted = [], list(wanted)
        for item in used:
            twin = next((at for at, other in enumerate(omitted) if _agrees(item, other, name)), None)
            surplus.append(item) if twin is None else omitted.pop(twin)
        for ours, theirs in zip_longest(surplus, omitted, fillvalue=ABSENT):
            yield from differences_in(ours, theirs, name)
    elif not _is_spelling_of(used, wanted):
        yield Difference(name, ABSENT if used is None else _first_value(used), _first_value(wanted))


def shows_in(difference: Difference, found: Sequence[Discrepancy]) -> bool:
    """Whether the discrepancies bear a difference out. Free text often differs, and does no harm."""
    name, used, wanted = difference
    for each in found:
        path = parse_path(each.path or "")
        held, expected = (values_in(or_null(side)) for side in (each.actual, each.expected))
        is_unmade = each.kind == "missing"
        if used is not ABSENT and not is_unmade and text_of(used) in {*path, *held} - expected:
            return True
        if wanted is not ABSENT and text_of(wanted) in {*(path if is_unmade else ()), *expected} - held:
            return True
        if name in path[-1:] or _accounts_for(difference, each):
            return True
    return False


def ranked(differences: Sequence[Difference], found: Sequence[Discrepancy]) -> list[Difference]:
    """The likeliest culprit first: a record's key, then what shows in the state, and last an amount."""
    paths = {part for each in found for part in parse_path(each.path or "")}

    def rank(difference: Difference) -> tuple[bool, ...]:
        values = [value for value in difference[1:] if value is not ABSENT]
        is_amount = all(not isinstance(value, str) and is_distinctive(value) for value in values)
        is_key = not paths.isdisjoint(map(text_of, values))
        return not shows_in(difference, found), not is_key, is_amount, difference.field not in paths

    return sorted(dict.fromkeys(differences) if _are_scalars(differences) else differences, key=rank)


def from_state(
    records: Records,
    call: MadeCall,
    edits: Sequence[Edit],
    own: Sequence[Discrepancy],
    found: Sequence[Discrepancy],
) -> Iterator[Difference]:
    """What a call should have passed, as far as the expected state says. `own` are the call's own faults."""
    unmade = [each for each in found if each.kind == "missing"]
    for each in own:
        if each.kind == "wrong":
            name = name_at(parse_path(each.path or "")) or "value"
            yield from list(_passed(records, call, each.actual, each.expected, name)) or _amount(
                call, edits, each
            )
        for other in unmade:
            yield from other_record(records, call, each, other)
            if isinstance(other.expected, dict) and stands_for(each, other):
                yield from _passed(records, call, each.actual, other.expected, "value")


def stands_for(made: Discrepancy, unmade: Discrepancy) -> bool:
    """Whether a new record stands in the collection that lacks an expected one."""
    ours, wanted = parse_path(made.path or ""), parse_path(unmade.path or "")
    return made.was is ABSENT and unmade.was is ABSENT and ours[:-1] in (wanted, wanted[:-1])


def as_argument(call: MadeCall, difference: Difference) -> Difference:
    """A difference under the name and type that the call gave it. A key in a path is always text."""
    field, used, wanted = difference
    passed = [(name_at(route), value) for route, value in leaves(call.args) if _is_spelling_of(value, used)]
    name, value = max(passed, key=lambda each: len({*stems(field)}.intersection(stems(each[0]))))
    is_number = type(value) is int and isinstance(wanted, str) and wanted.isdecimal() and len(wanted) < 20
    return Difference(name or field, value, int(wanted) if is_number else wanted)


def passes(call: MadeCall, value: Json) -> bool:
    return value is not ABSENT and any(_is_spelling_of(leaf, value) for _, leaf in leaves(call.args))


def _passed(
    records: Records, call: MadeCall, actual: Json, expected: Json, name: str
) -> Iterator[Difference]:
    """The wrong values that the call itself passed."""
    if is_matcher(expected) and "$delta" not in expected and not isinstance(actual, dict | list):
        inside = [Difference(name, actual, expected.get("$eq", expected.get("$approx", expected)))]
    else:
        inside = list(differences_in(actual, expected, name))
    for difference in inside:
        is_passed_too = is_distinctive(difference.wanted) and passes(call, difference.wanted)
        if passes(call, difference.used) and not is_passed_too:
            argument = as_argument(call, difference)
            # A number such as 1 is passed for many reasons, so its name must fit too.
            if is_distinctive(argument.used) or {*stems(argument.field)} & {*stems(difference.field)}:
                yield argument
                continue
        ours, theirs = (records.meant_by(difference.field, or_null(value)) for value in difference[1:])
        if ours and theirs:
            yield from _by_another_field(call, ours.fields, theirs.fields)


def _amount(call: MadeCall, edits: Sequence[Edit], found: Discrepancy) -> Iterator[Difference]:
    """A total is wrong, and the call moved it by one of its arguments."""
    path, excess = parse_path(found.path or ""), _excess(found)
    for edit in edits if excess else ():
        now = edit.now
        for part in path[len(edit.path) :]:  # The total may be a field of a new record.
            now = now.get(part) if isinstance(now, dict) else None
        before, after = Fraction(0) if edit.was is ABSENT else _number(edit.was), _number(now)
        if path[: len(edit.path)] != edit.path or before is None or after is None or excess is None:
            continue
        for route, value in leaves(call.args):
            amount = number_of(value) if text_of(value) not in path else None
            if (
                amount
                and (unit := (after - before) / amount) in _UNITS
                and (right := amount - excess / unit) > 0
            ):
                yield Difference(
                    name_at(route), value, int(right) if right.denominator == 1 else float(right)
                )


def other_record(
    records: Records, call: MadeCall, made: Discrepancy, unmade: Discrepancy
) -> Iterator[Difference]:
    """A change was made to one record, and another record lacks the same change."""
    ours, theirs = parse_path(made.path or ""), parse_path(unmade.path or "")
    is_member = made.was is ABSENT and unmade.was is ABSENT and len(ours) == len(theirs) + 1
    apart = [at for at, pair in enumerate(zip(ours, theirs, strict=False)) if pair[0] != pair[1]]
    if (len(ours) != len(theirs) and not is_member) or len(apart) != 1 or not (at := apart[0]):
        return
    is_key = any(parse_path(each.pattern or "")[at : at + 1] == ("*",) for each in (made, unmade))
    is_alike = same(made.actual, unmade.expected)
    if isinstance(made.actual, list) and isinstance(unmade.expected, list):  # Each list had its own items.
        added = values_in(unmade.expected) - values_in(or_null(unmade.was))
        is_alike = is_alike or (bool(added) and added <= values_in(made.actual))
    elif made.kind != "wrong":
        is_alike = is_alike or is_matcher(unmade.expected) or isinstance(made.actual, dict | int | float)
    if is_key and is_alike and ours[at] in call.arg_values:
        yield as_argument(call, Difference(ours[at - 1], ours[at], theirs[at]))
    elif is_key and is_alike:
        yield from _by_another_field(call, records.at(ours[: at + 1]), records.at(theirs[: at + 1]))


def _by_another_field(call: MadeCall, used: dict[str, Json], wanted: dict[str, Json]) -> Iterator[Difference]:
    """A call may name a record by a field that is not its key, such as a number or an address."""
    for name, value in used.items():
        if is_distinctive(value) and passes(call, value) and wanted.get(name) not in (None, value):
            yield as_argument(call, Difference(name, value, wanted[name]))
            return


def _accounts_for(difference: Difference, found: Discrepancy) -> bool:
    """Whether a total is off by just as much as the argument is."""
    used, wanted, excess = _number(difference.used), _number(difference.wanted), _excess(found)
    return bool(excess and used is not None and wanted is not None and (used - wanted) / excess in _UNITS)


def _excess(found: Discrepancy) -> Fraction | None:
    """By how much a number is above the expected one."""
    actual, expected = _number(found.actual), _number(found.expected)
    if is_matcher(found.expected):
        was, delta = _number(found.was), _number(found.expected.get("$delta"))
        expected = None if was is None or delta is None else was + delta
    return None if actual is None or expected is None else actual - expected


def _number(value: Json) -> Fraction | None:
    """A number, which may have been sent as text."""
    is_digits = isinstance(value, str) and value.isascii() and value.isdigit() and len(value) < 20
    return Fraction(value) if is_digits else number_of(value)


def _is_spelling_of(one: Json, other: Json) -> bool:
    """Whether two scalars are one value, as 7 and "7" are, or 8.1 and "8.10"."""
    if one is ABSENT or other is ABSENT or isinstance(one, dict | list) or isinstance(other, dict | list):
        return False
    return text_of(one) == text_of(other) or (
        number_of(one) is not None and number_of(one) == number_of(other)
    )


def _are_scalars(differences: Sequence[Difference]) -> bool:
    return not any(isinstance(value, dict | list) for each in differences for value in each)


def _agrees(item: Json, other: Json, name: str) -> bool:
    return not any(differences_in(item, other, name or "item"))


def _first_value(value: Json) -> Json:
    """A record that is surplus or left out is known by its first field."""
    return next((leaf for _, leaf in leaves(value)), value)
