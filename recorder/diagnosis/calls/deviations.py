"""Turns a trial's discrepancies into the calls behind them: writes that were wrong, and writes not made.

One wrong argument often spoils several fields, and a right call often shares a field with a wrong one.
"""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from recorder.diagnosis.calls.arguments import (
    Difference,
    differences_in,
    from_state,
    other_record,
    ranked,
    shows_in,
    stands_for,
)
from recorder.diagnosis.calls.effects import Effects
from recorder.diagnosis.calls.required import RequiredCall, Solution
from recorder.diagnosis.trial_index import MadeCall, TrialIndex
from recorder.records.verdicts import Discrepancy
from recorder.state.links import stems
from recorder.state.paths import Path, parse_path
from recorder.state.values import ABSENT, leaves, or_null, text_of, values_in

_MOST_FOLLOWED = 50
"""Only this many discrepancies are followed back, the worst first, and as many calls, the earliest first."""


class WrongWrite(NamedTuple):
    call: MadeCall
    discrepancies: list[Discrepancy]
    differences: list[Difference]
    """The arguments that are wrong, the likeliest culprit first. A call that was surplus has none."""
    repeats: MadeCall | None = None
    """The earlier call that had already done the same."""


class MissingWrite(NamedTuple):
    required: RequiredCall | None
    """The call is None where only the expected state is known."""
    record: Path
    """The record that had to change. It is empty for a new one, and where it is not known."""
    discrepancies: list[Discrepancy]

    @property
    def values(self) -> set[str]:
        """The values that a call for it would pass."""
        if self.required:
            return self.required.arg_values
        return {*self.record[-1:], *values_in([or_null(each.expected) for each in self.discrepancies])}


class Deviations:
    def __init__(self, index: TrialIndex, solution: Solution | None) -> None:
        self.index, self.solution, self.effects = index, solution, Effects(index)
        judged = index.trial.judgement.discrepancies
        self.found = list(islice((each for each in judged if each.is_difference), _MOST_FOLLOWED))
        self.counterparts: dict[MadeCall, RequiredCall] = {}
        """The required call that each write made, rightly or wrongly."""
        self.wrong: list[WrongWrite] = []
        self.missing: list[MissingWrite] = []
        self.unaccounted: list[Discrepancy] = []
        """The discrepancies that are blamed on a call which the solution makes too, just as it was made."""
        # A log that only a rule fails may differ from the required calls in any way, and be none the worse.
        log_failed_it = index.trial.summary.source_verdict == "fail"
        self.by_calls_alone = index.trial.history is None and solution is not None and log_failed_it
        if self.found or self.by_calls_alone:
            self._find()

    @property
    def unmade(self) -> list[RequiredCall]:
        made = set(self.counterparts.values())
        return [each for each in self.solution.calls if each not in made] if self.solution else []

    def _find(self) -> None:
        set_off = {each.probable_step for each in self.found}
        writes = [call for call in self.index.calls if call.wrote or call.step in set_off]
        self._pair(writes)
        first: dict[tuple[str, str], MadeCall] = {}
        self._repeats = {c: e for c in writes if (e := first.setdefault(c.identity, c)) is not c}
        unmatched = [call for call in writes if call not in self.counterparts]
        suspects = (
            {call: list[Discrepancy]() for call in unmatched} if self.by_calls_alone else self._suspects()
        )
        self._pair([call for call in unmatched if call not in self._repeats], suspects)
        followed = [call for call in writes if call in suspects][:_MOST_FOLLOWED]
        wrong = [self._wrong_write(call, suspects[call]) for call in followed]
        self.wrong = [write for write in wrong if not self._is_bystander(write, wrong)]
        self.missing = list(self._missing())
        explained = {each.id for write in self.missing for each in write.discrepancies}
        self.unaccounted = [each for each in self.unaccounted if each.id not in explained]

    def _suspects(self) -> dict[MadeCall, list[Discrepancy]]:
        """Each write that is at fault, with the discrepancies that it has a part in."""
        writers = [(each, self._candidates(each)) for each in self.found]
        alone = {calls[0] for _, calls in writers if len(calls) == 1}
        suspects: dict[MadeCall, list[Discrepancy]] = {}
        for found, calls in writers:
            if repeats := [call for call in calls if call in self._repeats]:
                calls = [call for call in calls if call in alone or call in repeats]
            elif self.solution is None and len(calls) > 1:
                calls = self._without_solution(found, calls, alone)
            if not calls and found.step:
                self.unaccounted.append(found)
            for call in calls:
                suspects.setdefault(call, []).append(found)
        return suspects

    def _candidates(self, found: Discrepancy) -> list[MadeCall]:
        if found.outside:
            return self._behind_late_change(found)
        calls = self.effects.writers_of(found)
        is_needed = all(call in self.counterparts or self._is_needed_once(call) for call in calls)
        if found.kind == "duplicate" and calls and is_needed and (maker := self._surplus_original(found)):
            return [maker]
        return [call for call in calls if call not in self.counterparts]

    def _behind_late_change(self, found: Discrepancy) -> list[MadeCall]:
        """The call that probably set a change off, if something else shows that call to be wrong too."""
        call = self.index.calls[found.probable_step - 1] if found.probable_step else None
        if call is None:
            return []
        if call not in self.counterparts:
            passed = from_state(self.index.records, call, [], [found], self.found)
            if self.solution or call in self._repeats or any(passed):
                return [call]
        # Beside a call that did the required work, one that only queued work of its own was surplus.
        writes = [each for each in self.index.calls if each.wrote]
        queueing = [c for c in writes if c not in self.counterparts and not self.effects.counted(c)]
        if found.was is not ABSENT or found.kind == "wrong" or not any(map(self.effects.needed, writes)):
            return []
        if call in queueing:
            return [call]
        return queueing if found.kind == "duplicate" and len(queueing) == 1 else []

    def _is_needed_once(self, call: MadeCall) -> bool:
        return call not in self._repeats and bool(self.effects.needed(call))

    def _surplus_original(self, copy: Discrepancy) -> MadeCall | None:
        """The earlier call that made nothing but the original, where a needed call made the copy."""
        collection = parse_path(copy.path or "")[:-1]
        for call in reversed(self.index.calls[: (copy.step or 1) - 1]):
            needed = self.effects.needed(call) if call not in self.counterparts else []
            if needed and all(edit.was is ABSENT and edit.path[:-1] == collection for edit in needed):
                return call
        return None

    def _without_solution(
        self, found: Discrepancy, calls: list[MadeCall], alone: set[MadeCall]
    ) -> list[MadeCall]:
        """Picks from a value's writers those at fault anyway, else by an argument, else the last."""
        if sure := [call for call in calls if call in alone]:
            return sure
        held, expected = (values_in(or_null(side)) for side in (found.actual, found.expected))
        surplus = held - expected - values_in(or_null(found.was))
        return [call for call in calls if call.arg_values & surplus] or calls[-1:]

    def _pair(self, calls: list[MadeCall], suspects: dict[MadeCall, list[Discrepancy]] | None = None) -> None:
        """Pairs each call with the most alike required call. Without `suspects`, only equal calls pair."""
        candidates = []
        for required in self.unmade:
            for call in (call for call in calls if call.tool == required.tool):
                shared = len(call.arg_values & required.arg_values) / (len(required.arg_values) or 1)
                if suspects is None:
                    fits = not any(differences_in(call.args, required.args))
                elif call in suspects:
                    fits = self._is_wanted(required, call, suspects[call])
                else:  # It did no harm, so it stands for a required call only if it did that call's work.
                    fits = bool(self.effects.needed(call) if self.index.stepwise else shared)
                if fits:
                    tie = max((_tie(required, each) for each in self.found), default=0)
                    candidates.append(((-shared, -tie, call.step, required.order), call, required))
        taken = set()
        for _, call, required in sorted(candidates, key=lambda each: each[0]):
            if call not in self.counterparts and required not in taken:
                self.counterparts[call] = required
                taken.add(required)

    def _is_wanted(self, required: RequiredCall, call: MadeCall, own: list[Discrepancy]) -> bool:
        """Whether a wrong call stood in for this one. A call that the tool refuses requires nothing."""
        if self.by_calls_alone or self.effects.needed(call) or any(each.kind == "wrong" for each in own):
            return True
        unmade = [each for each in self.found if each.kind == "missing"]
        return any(_tie(required, each) for each in unmade) or (bool(unmade) and len(self.unmade) == 1)

    def _wrong_write(self, call: MadeCall, own: list[Discrepancy]) -> WrongWrite:
        if repeats := self._repeats.get(call) or self._maker_of_original(call, own):
            return WrongWrite(call, own, [], repeats)
        differences: list[Difference] = []
        if counterpart := self.counterparts.get(call):
            differences = list(differences_in(call.args, counterpart.args))
        elif not self.is_surplus(call, own):
            differences = list(from_state(self.index.records, call, self.effects.of(call), own, self.found))
        return WrongWrite(call, own, ranked(differences, self.bearing_on(own)))

    def bearing_on(self, own: list[Discrepancy]) -> list[Discrepancy]:
        """A call's own discrepancies, and the changes that it may have been meant to make."""
        return own + [each for each in self.found if each.kind == "missing"]

    def is_surplus(self, call: MadeCall, own: list[Discrepancy]) -> bool:
        """Whether the task had no use for this call, whatever its arguments."""
        if call in self.counterparts:
            return False
        if self.solution and (self.by_calls_alone or not self.unmade):
            return True
        if any(each.kind == "duplicate" and each.step and call.step not in each.steps for each in own):
            return True  # It made by itself what a needed call makes anyway.
        unmade = [each for each in self.found if each.kind == "missing"]
        if any(any(other_record(self.index.records, call, made, other)) for made in own for other in unmade):
            return False
        wrong = [each for each in own if each.kind == "wrong"]
        if wrong and all(self.effects.is_met(each, call.step - 1) for each in wrong):
            return True  # It spoiled what was already right.
        if self.effects.needed(call):
            return False
        unasked = [
            e for e in own if e.kind == "unexpected" and not any(stands_for(e, other) for other in unmade)
        ]
        adds_a_record = any(each.was is ABSENT and isinstance(each.actual, dict) for each in unasked)
        return adds_a_record or (bool(unasked) and all(len(self.effects.writers_of(e)) > 1 for e in wrong))

    def _maker_of_original(self, call: MadeCall, own: list[Discrepancy]) -> MadeCall | None:
        """The earlier call to the same tool that made the record of which this call made a copy."""
        copied = {parse_path(each.path or "")[:-1] for each in own if each.kind == "duplicate"}
        for other in reversed(self.index.calls[: call.step - 1] if copied else []):
            made = {edit.path[:-1] for edit in self.effects.of(other) if edit.was is ABSENT}
            if other.tool == call.tool and made & copied and other.arg_values & call.arg_values:
                return other
        return None

    def _is_bystander(self, write: WrongWrite, all_writes: list[WrongWrite]) -> bool:
        """Whether a required call differs harmlessly, and only shares a field with a call that is wrong."""

        def is_harmless(each: WrongWrite) -> bool:
            shown = (shows_in(d, self.bearing_on(each.discrepancies)) for d in each.differences)
            return each.call in self.counterparts and not any(shown)

        if not write.discrepancies or not is_harmless(write):
            return False
        others = {d.id for each in all_writes if not is_harmless(each) for d in each.discrepancies}
        return others.issuperset(each.id for each in write.discrepancies)

    def _missing(self) -> Iterator[MissingWrite]:
        if self.by_calls_alone:  # With no state to say so, a call's first argument names its record.
            for call in self.unmade:
                yield MissingWrite(call, tuple(text_of(v) for _, v in islice(leaves(call.args), 1)), [])
            return
        blamed = {each.id for write in self.wrong for each in write.discrepancies}
        unmet = [e for e in self.found if e.kind == "missing" or (e.kind == "wrong" and e.id not in blamed)]
        tried = [self.counterparts[write.call] for write in self.wrong if write.call in self.counterparts]
        unmade, tied, rest = self.unmade, dict[RequiredCall, list[Discrepancy]](), []
        for found in unmet:
            ties = {call: _tie(call, found) for call in [*tried, *unmade]}
            best = max(ties.values(), default=0)
            closest = [call for call in unmade if best and ties[call] == best]
            # Each of two like records that are missing needs a call of its own.
            for call in [call for call in closest if call not in tied][:1] or closest[:1]:
                tied.setdefault(call, []).append(found)
            if not best and found.kind == "missing":
                rest.append(found)
        for call in (call for call in unmade if call in tied):
            own = sorted(tied[call], key=lambda each: (each.kind != "missing", -_tie(call, each)))
            new = [each for each in own if _would_create(call, each)]
            yield MissingWrite(call, () if new else _record_path(own[0], call.arg_values), new + own)
        if rest and unmade and not tied:  # A call such as one that publishes names nothing that it changes.
            yield MissingWrite(unmade[0], (), rest)
        elif not tied and not tried:
            yield from self._missing_from_state(rest)

    def _missing_from_state(self, unmet: list[Discrepancy]) -> Iterator[MissingWrite]:
        """One missing write for each record, unless a call that was meant for it went elsewhere."""
        if any(write.differences for write in self.wrong):
            meant = {text_of(or_null(d.wanted)) for write in self.wrong for d in write.differences}
            touched = {each.pattern or "" for write in self.wrong for each in write.discrepancies}
            touched |= {each.removesuffix("/*") for each in touched}  # It made another record in its place.
            unmet = [
                each
                for each in unmet
                if each.pattern not in touched
                and meant.isdisjoint({*parse_path(each.path or ""), *values_in(or_null(each.expected))})
            ]
        groups: dict[tuple[Path, str | None], list[Discrepancy]] = {}
        for each in unmet:
            record = _record_path(each, set())
            groups.setdefault((record, None if record else each.path), []).append(each)
        yield from (MissingWrite(None, record, own) for (record, _), own in groups.items())


def _tie(required: RequiredCall, found: Discrepancy) -> int:
    """How much a call has to do with a discrepancy. Naming its record and its field counts most."""
    path = parse_path(found.path or "")
    names = set(required.args) if isinstance(required.args, dict) else set()
    values = required.arg_values & (values_in(or_null(found.expected)) - {"null"})
    direct = 6 * len(required.arg_values.intersection(path)) + 4 * len(names.intersection(path))
    direct += 2 * min(len(values), 2)
    spoken = {stem for part in (*path, text_of(or_null(found.expected))[:40]) for stem in stems(part)}
    by_name = sum(any(each.startswith(stem) for each in spoken) for stem in stems(required.tool))
    return direct + by_name if direct else 0


def _would_create(required: RequiredCall, found: Discrepancy) -> bool:
    """Whether a missing record holds most of the call's arguments."""
    held = values_in(found.expected) if isinstance(found.expected, dict) else set()
    is_named = not required.arg_values.isdisjoint(parse_path(found.path or ""))
    return not is_named and 2 * len(required.arg_values & held) > len(required.arg_values)


def _record_path(found: Discrepancy, values: set[str]) -> Path:
    """A discrepancy's path as far as its record's key. It is empty for a record that was to be made."""
    path, pattern = parse_path(found.path or ""), parse_path(found.pattern or "")
    keys = [at for at, part in enumerate(path) if part in values or pattern[at : at + 1] == ("*",)]
    is_new = not keys or (found.was is ABSENT and keys[0] == len(path) - 1)
    return () if is_new else path[: keys[0] + 1]
