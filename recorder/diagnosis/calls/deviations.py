"""Turns a trial's discrepancies into the calls behind them: writes that were wrong, and writes not made.

One wrong argument often spoils several fields. Setting the calls beside the required ones finds it.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice, zip_longest
from typing import NamedTuple

from recorder.diagnosis.mentions import is_distinctive, words
from recorder.diagnosis.trial_index import MadeCall, TrialIndex
from recorder.records.verdicts import Discrepancy
from recorder.state.codec import Json
from recorder.state.history import Timelines
from recorder.state.keys import all_names
from recorder.state.paths import Path, parse_path
from recorder.state.values import ABSENT, leaves, name_at, or_null, same, text_of, values_in

_OF_THE_STATE = ("forbidden", "wrong", "unexpected", "missing")
_MOST_FOLLOWED = 50
"""Discrepancies. One call that changes 50,000 rows is explained by its first few."""


@dataclass(frozen=True, eq=False)
class RequiredCall:
    """A write of the reference, or of a passing repeat. With no tool, it is known only by its effect."""

    tool: str | None
    args: Json
    order: int = 0

    @cached_property
    def arg_values(self) -> set[str]:
        return values_in(self.args)


class Difference(NamedTuple):
    """`used` is ABSENT for something left out, and `wanted` for something surplus."""

    field: str
    used: Json
    wanted: Json


class WrongWrite(NamedTuple):
    call: MadeCall
    differences: list[Difference]
    """The likeliest culprit first. None at all where the call should not have been made."""
    discrepancies: list[Discrepancy]


class MissingWrite(NamedTuple):
    required: RequiredCall
    record: Path
    """The record that had to change, if it is known."""
    discrepancies: list[Discrepancy]


@dataclass(slots=True)
class Deviations:
    required: Sequence[RequiredCall]
    wrong: list[WrongWrite] = field(default_factory=list)
    missing: list[MissingWrite] = field(default_factory=list)
    counterparts: dict[MadeCall, RequiredCall] = field(default_factory=dict)
    """The required call that each write made, rightly or wrongly."""


def deviations_of(index: TrialIndex, required: Sequence[RequiredCall] | None) -> Deviations:
    """`required` is None where neither a reference nor a passing repeat shows the way."""
    judged = index.trial.judgement.discrepancies
    found = [each for each in judged if each.kind in _OF_THE_STATE and not each.outside][:_MOST_FOLLOWED]
    deviations = Deviations(required or ())
    # A log that only a rule fails may differ from the required calls in any way, and be none the worse.
    log_failed_it = index.trial.summary.source_verdict == "fail"
    by_calls_alone = index.trial.history is None and required is not None and log_failed_it
    if not found and not by_calls_alone:
        return deviations
    writes = [call for call in index.calls if call.wrote]
    _pair(writes, deviations, exactly=True)
    unmatched = [call for call in writes if call not in deviations.counterparts]
    spoiled = _spoiled_by(index, found, unmatched)
    suspects = unmatched if by_calls_alone else [call for call in unmatched if call in spoiled]
    _pair(suspects, deviations, exactly=False)
    for call in suspects:
        own = spoiled.get(call, [])
        counterpart = deviations.counterparts.get(call)
        if counterpart:
            differences = list(differences_in(call.args, counterpart.args))
        elif required is None or any(each.tool == call.tool for each in required):
            differences = list(_from_discrepancies(call, own, found))
        else:
            differences = []
        deviations.wrong.append(WrongWrite(call, ranked(differences, found), own))
    _pair([call for call in unmatched if call not in suspects], deviations, exactly=False, near=True)
    deviations.missing = list(_missing(index, deviations, found, by_calls_alone))
    return deviations


def differences_in(used: Json, wanted: Json, name: str = "") -> Iterator[Difference]:
    if same(used, wanted) or _is_matcher(wanted) or (used is None and wanted is ABSENT):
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
    else:
        yield Difference(name, ABSENT if used is None else _first_value(used), _first_value(wanted))


def ranked(differences: list[Difference], found: Sequence[Discrepancy]) -> list[Difference]:
    """Those that show in the state come first. An amount usually follows from a choice, so it comes last."""
    paths = {part for each in found for part in parse_path(each.path or "")}
    held = values_in([[or_null(each.actual), or_null(each.expected)] for each in found])

    def rank(difference: Difference) -> tuple[bool, bool, bool]:
        values = [value for value in difference[1:] if value is not ABSENT]
        texts = set(map(text_of, values))
        is_amount = all(not isinstance(value, str) and is_distinctive(value) for value in values)
        return texts.isdisjoint(paths), texts.isdisjoint(held) and difference.field not in paths, is_amount

    return sorted(differences, key=lambda each: (rank(each), each.field not in paths))


def _pair(calls: list[MadeCall], deviations: Deviations, *, exactly: bool, near: bool = False) -> None:
    """Each call with the most alike required call to its tool. `near` asks for a value in common."""
    candidates = [
        (-len(call.arg_values & required.arg_values) / (len(required.arg_values) or 1), call.step, at, call)
        for at, required in enumerate(deviations.required)
        for call in calls
        if call.tool == required.tool and (not exactly or not any(differences_in(call.args, required.args)))
    ]
    taken = set(deviations.counterparts.values())
    for likeness, _, at, call in sorted(candidates, key=lambda each: each[:3]):
        required = deviations.required[at]
        if call not in deviations.counterparts and required not in taken and (likeness or not near):
            deviations.counterparts[call] = required
            taken.add(required)


def _spoiled_by(
    index: TrialIndex, found: list[Discrepancy], calls: list[MadeCall]
) -> dict[MadeCall, list[Discrepancy]]:
    """A discrepancy blames the last call that wrote its path, but an earlier one may be the wrong one."""
    spoiled: dict[MadeCall, list[Discrepancy]] = {}
    history = index.trial.history
    timelines = Timelines(history, index.keys) if history and index.stepwise else None
    for each in found:
        path = parse_path(each.path or "")
        if timelines is None:
            about = {*path, *values_in(or_null(each.actual))}
            writers = [call for call in calls if each.kind != "missing" and call.arg_values & about]
        else:
            steps = set(each.steps)
            if each.kind == "wrong":
                steps |= {step for step, _ in timelines.of(path)}
            writers = [call for call in calls if call.step in steps]
        for call in writers:
            spoiled.setdefault(call, []).append(each)
    return spoiled


def _from_discrepancies(
    call: MadeCall, own: list[Discrepancy], found: list[Discrepancy]
) -> Iterator[Difference]:
    """With no required call to set beside it, only the state says what the call should have passed."""
    for each in own:
        path = parse_path(each.path or "")
        if each.kind == "wrong":
            inside = differences_in(each.actual, each.expected, path[-1] if path else "")
            passed = [d for d in inside if d.used is not ABSENT and text_of(d.used) in call.arg_values]
            yield from (as_argument(call, difference) for difference in passed)
            continue
        for other in found:  # the right change to the wrong record
            if (
                other.kind == "missing"
                and other.pattern == each.pattern
                and same(other.expected, each.actual)
            ):
                parts = zip(("id", *path), path, parse_path(other.path or ""), strict=False)
                for collection, used, wanted in parts:
                    if used != wanted and used in call.arg_values:
                        yield as_argument(call, Difference(collection, used, wanted))


def as_argument(call: MadeCall, difference: Difference) -> Difference:
    """By the name and type that the call gave it. A key in a path is always text."""
    field, used, wanted = difference
    passed = [
        (name_at(route), value) for route, value in leaves(call.args) if text_of(value) == text_of(used)
    ]
    name, value = max(passed, key=lambda each: words(field) in words(each[0]))
    is_number = isinstance(value, int) and isinstance(wanted, str) and re.fullmatch(r"[0-9]{1,20}", wanted)
    return Difference(name or field, value, int(wanted) if is_number else wanted)


def _missing(
    index: TrialIndex, deviations: Deviations, found: list[Discrepancy], by_calls_alone: bool
) -> Iterator[MissingWrite]:
    made = set(deviations.counterparts.values())
    made_wrongly = {deviations.counterparts.get(write.call) for write in deviations.wrong}
    unmet = [each for each in found if each.kind in ("missing", "wrong")]
    explained = {each.id for write in deviations.wrong for each in write.discrepancies}
    untied, some_unmade = [], False
    for required in deviations.required:
        tied = sorted(unmet, key=lambda each: _tie(required, each), reverse=True)
        tied = [each for each in tied if _tie(required, each)]
        if required in made:
            explained.update(each.id for each in tied if required in made_wrongly)
        elif tied:
            some_unmade = True
            explained.update(each.id for each in tied)
            new = [each for each in tied if _would_create(required, each)]
            yield MissingWrite(
                required, () if new else _record_path(tied[0], required.arg_values), new + tied
            )
        elif by_calls_alone:  # with no state to say so, a call's first argument names its record
            yield MissingWrite(required, tuple(text_of(v) for _, v in islice(leaves(required.args), 1)), [])
        else:
            untied.append(required)
    rest = [each for each in unmet if each.kind == "missing" and each.id not in explained]
    if rest and untied:  # a call such as one that publishes names nothing that it changes
        yield MissingWrite(untied[0], (), rest)
    if untied or some_unmade:
        return
    chosen_wrongly = {
        text_of(d.wanted) for w in deviations.wrong for d in w.differences if d.wanted is not ABSENT
    }
    by_record: dict[Path, list[Discrepancy]] = {}
    for each in rest:
        by_record.setdefault(_record_path(each, set()), []).append(each)
    for record, own in by_record.items():
        if not chosen_wrongly.intersection(record[-1:]):
            effect = [*record[-1:], *(or_null(each.expected) for each in own)]
            yield MissingWrite(RequiredCall(None, effect), record, own)


def _tie(required: RequiredCall, discrepancy: Discrepancy) -> int:
    """How much a call has to do with a discrepancy. Naming its record and its field counts most."""
    path = parse_path(discrepancy.path or "")
    names = set(required.args) if isinstance(required.args, dict) else set()
    values = required.arg_values & (values_in(or_null(discrepancy.expected)) - {"null"})
    return 3 * len(required.arg_values.intersection(path)) + 2 * len(names.intersection(path)) + bool(values)


def _would_create(required: RequiredCall, discrepancy: Discrepancy) -> bool:
    """The missing record holds most of the call's arguments."""
    held = values_in(discrepancy.expected) if isinstance(discrepancy.expected, dict) else set()
    is_named = not required.arg_values.isdisjoint(parse_path(discrepancy.path or ""))
    return not is_named and 2 * len(required.arg_values & held) > len(required.arg_values)


def _record_path(discrepancy: Discrepancy, values: set[str]) -> Path:
    """Up to the record's key. None for a record that was to be made."""
    path, pattern = parse_path(discrepancy.path or ""), parse_path(discrepancy.pattern or "")
    keys = [at for at, part in enumerate(path) if part in values or pattern[at : at + 1] == ("*",)]
    is_new = not keys or (discrepancy.was is ABSENT and keys[0] == len(path) - 1)
    return () if is_new else path[: keys[0] + 1]


def _agrees(item: Json, other: Json, name: str) -> bool:
    return not any(differences_in(item, other, name or "item"))


def _is_matcher(value: Json) -> bool:
    return isinstance(value, dict) and any(key.startswith("$") for key in value)


def _first_value(value: Json) -> Json:
    """A record that is surplus or left out is known by its first field."""
    while isinstance(value, dict | list) and value:
        value = next(iter(value.values() if isinstance(value, dict) else value))
    return value
