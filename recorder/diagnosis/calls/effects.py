"""What each call changed, whether the task needed that change, and which calls lie behind a discrepancy."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from recorder.diagnosis.trial_index import MadeCall, TrialIndex
from recorder.errors import TrialFault
from recorder.judging.compare_states import StateComparer
from recorder.judging.matchers import Scope, matches
from recorder.records.checks import Checks, Outcome
from recorder.records.verdicts import Discrepancy
from recorder.state.codec import Json
from recorder.state.history import narrowed
from recorder.state.links import stems
from recorder.state.paths import Path, Patterns, overlap, parse_path
from recorder.state.rows import NotKept
from recorder.state.values import ABSENT, or_null, same, text_of, values_in

_MOST_CHANGES = 200
"""A call that changes 50,000 rows is explained by its first few."""


class Edit(NamedTuple):
    """A changed field, or a record that was added or removed."""

    path: Path
    was: Json
    now: Json


class Effects:
    """It knows of no change where a log did not keep the state after each step."""

    def __init__(self, index: TrialIndex) -> None:
        self._index, trial = index, index.trial
        checks = trial.task.checks or Checks()
        self._outcome = checks.outcome_named(trial.judgement.outcome) or Outcome()
        self._excused = Patterns([*checks.ignore, *self._outcome.allow])
        self._scope = Scope(trial.history and trial.history.initial, index.keys)
        self._edits: dict[MadeCall, list[Edit]] = {}

    def of(self, call: MadeCall) -> list[Edit]:
        """The changes that a call made. Of calls that ran together, each gets those that fit it best."""
        if call not in self._edits:
            group = self._group(call)
            edits = self._made_by(group) if call.wrote and self._index.stepwise else []
            for member in group:
                self._edits[member] = [e for e in edits if member in _likeliest(group, e.path, e.now)]
        return self._edits.setdefault(call, [])

    def needed(self, call: MadeCall) -> list[Edit]:
        """The changes of a call that the task requires, and that were right when they were made."""
        return [edit for edit in self.of(call) if self._is_expected(edit) and self._was_right(call, edit)]

    def unjudged(self, call: MadeCall) -> list[Edit]:
        """The changes of a call that the task neither requires nor objects to."""
        return [e for e in self.of(call) if self._excused.covers(e.path) and not self._is_expected(e)]

    def counted(self, call: MadeCall) -> bool:
        """Whether a call changed anything that the task judges."""
        return call.wrote and not (self._index.stepwise and len(self.unjudged(call)) == len(self.of(call)))

    def writers_of(self, found: Discrepancy) -> list[MadeCall]:
        """The calls that may be at fault for a discrepancy, in order. It blames only the last writer."""
        index, path = self._index, parse_path(found.path or "")
        if found.kind == "missing":
            return []
        if not index.stepwise:
            about = {*path, *values_in(or_null(found.actual))}
            return [call for call in index.calls if call.wrote and call.arg_values & about]
        blamed = _likeliest([index.calls[step - 1] for step in found.steps], path, found.actual)
        is_overwritten = not isinstance(found.actual, list) and any(
            text_of(or_null(found.actual)) in call.arg_values for call in blamed
        )
        if not blamed or found.kind in ("duplicate", "forbidden") or found.was is ABSENT or is_overwritten:
            return blamed
        earlier: list[MadeCall] = []
        for call in self._writers_below.get(path[:2], ()):
            if call.step < min(found.steps) and any(overlap(edit.path, path) for edit in self.of(call)):
                earlier = [] if self.is_met(found, call.step) else [*earlier, call]
        return earlier + blamed

    def is_met(self, found: Discrepancy, step: int) -> bool:
        """Whether a discrepancy's path held the expected value after a step."""
        history = self._index.trial.history
        with suppress(TrialFault, NotKept):
            if history and self._index.stepwise:
                held = self._index.keys.get(history.at(step), parse_path(found.path or ""))
                if held is ABSENT or found.expected is ABSENT:
                    return held is found.expected
                return matches(found.expected, held, self._scope, found.was)
        return False

    def _group(self, call: MadeCall) -> list[MadeCall]:
        return [each for each in self._sharing_a_read(call) if each.wrote and call.wrote] or [call]

    def _sharing_a_read(self, call: MadeCall) -> list[MadeCall]:
        """An earlier call whose background work went on beside this one has had its own read."""
        beside = (self._index.calls[step - 1] for step in call.together)
        return [each for each in beside if each.together] or [call]

    def _made_by(self, group: list[MadeCall]) -> list[Edit]:
        trial, edits = self._index.trial, list[Edit]()
        comparer = StateComparer(self._index.keys, Patterns(), {}, lambda path: False)
        for step in (each.step for each in self._sharing_a_read(group[0])):
            returned = trial.steps[step - 1].returned
            if trial.history and returned and returned.patch:
                patch = returned.patch[: _MOST_CHANGES * 10]
                was, now = narrowed(trial.history.before(step), trial.history.at(step), patch)
                with suppress(NotKept):
                    for found in islice(comparer.findings(was, now, was, required=False), _MOST_CHANGES):
                        edits += islice(_itemised(Edit(found.path, found.was, found.actual)), _MOST_CHANGES)
        return edits

    def _is_expected(self, edit: Edit) -> bool:
        if self._outcome.expect is None:
            return self._outcome.reference_patch is not None and not self._excused.covers(edit.path)
        return any(overlap(edit.path, parse_path(pointer)) for pointer in self._outcome.expect)

    def _was_right(self, call: MadeCall, edit: Edit) -> bool:
        near = self._judged_below.get(edit.path[:2], []) + self._judged_below.get(edit.path[:1], [])
        if objections := [each for each in near if overlap(edit.path, parse_path(each.path or ""))]:
            return all(each.kind == "wrong" and self.is_met(each, call.step) for each in objections)
        history = self._index.trial.history
        last = self._index.keys.get(history.final, edit.path) if history else ABSENT
        return not same(last, edit.was)  # A change that was undone was never needed.

    @cached_property
    def _judged_below(self) -> dict[Path, list[Discrepancy]]:
        """The discrepancies that something was written for, by the first two parts of their paths."""
        found: dict[Path, list[Discrepancy]] = {}
        for each in self._index.trial.judgement.discrepancies:
            is_unmade_record = each.kind == "missing" and each.was is ABSENT and each.actual is ABSENT
            if each.is_difference and not is_unmade_record:
                found.setdefault(parse_path(each.path or "")[:2], []).append(each)
        return found

    @cached_property
    def _writers_below(self) -> dict[Path, dict[MadeCall, None]]:
        """The calls that wrote below each path of one or two parts."""
        found: dict[Path, dict[MadeCall, None]] = {}
        for call in self._index.calls:
            for edit in self.of(call):
                for depth in (1, 2):
                    found.setdefault(edit.path[:depth], {})[call] = None
        return found


def _itemised(edit: Edit) -> Iterator[Edit]:
    """A list without keys changes as one value, but the items that were appended to it are new records."""
    path, was, now = edit
    if isinstance(was, list) and isinstance(now, list) and same(now[: len(was)], was):
        yield from (Edit((*path, str(at)), ABSENT, now[at]) for at in range(len(was), len(now)))
    else:
        yield edit


def _likeliest(calls: Sequence[MadeCall], path: Path, value: Json) -> list[MadeCall]:
    """Of calls that ran together, those whose arguments and tool have most in common with a change."""
    if len(calls) < 2:
        return list(calls)
    held = {*path, *values_in(or_null(value))}
    named = {stem for each in (*path, text_of(or_null(value))) for stem in stems(each[:40])}

    def fit(call: MadeCall) -> int:
        by_name = sum(any(stem in each or each in stem for each in named) for stem in stems(call.tool))
        return 2 * by_name + len(call.arg_values & held)

    best = max(map(fit, calls))
    return [call for call in calls if fit(call) == best]
