"""The passes of judging. Each looks at a trial in one way, and gives the discrepancies that it finds."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeAlias

from providers.reasoning import split_reasoning
from recorder.judging.compare_states import Mismatch, StateComparer
from recorder.judging.expectations import Expectations
from recorder.judging.invariants import Invariants
from recorder.judging.late_changes import LateChanges
from recorder.judging.matchers import Scope
from recorder.judging.replies import was_said
from recorder.judging.rules import RuleChecker
from recorder.records.checks import Checks
from recorder.records.coverage import Tested
from recorder.records.events import Called, Event, Returned, replies
from recorder.records.verdicts import UNFINISHED, Discrepancy, End
from recorder.state.history import History, Timelines, Write, narrowed
from recorder.state.keys import Keys
from recorder.state.links import pattern_of
from recorder.state.paths import Path, Patterns, format_path, parse_path
from recorder.state.tables import abridged
from recorder.state.values import ABSENT


@dataclass(slots=True)
class ForbiddenScan:
    """How far a history has been searched for the changes that one outcome forbids, and what was found."""

    version: int = 0
    found: dict[Path, tuple[Mismatch, int]] = field(default_factory=dict)
    """Each change by its path, with the version that made it."""


@dataclass(frozen=True)
class Facts:
    """A trial, and what it is judged by. A trial with no state has an empty history."""

    checks: Checks
    scope: Scope
    history: History
    versions: range
    """The versions of the state to look at. The last is the one that is compared with an outcome."""
    events: Sequence[Event] = ()
    end: End | None = None
    found_elsewhere: Sequence[Discrepancy] = ()
    """The discrepancies found by Python checks, by a model, or by the tool that wrote the log."""
    scans: dict[Expectations, ForbiddenScan] = field(default_factory=dict)
    """The searches for forbidden changes. Every look at one history shares them, so none is made twice."""
    tested: Tested = field(default_factory=Tested)
    """Where the passes count what they were tested on."""

    @cached_property
    def timelines(self) -> Timelines:
        return Timelines(self.history, self.scope.keys, self.versions.stop - 1)

    @cached_property
    def calls(self) -> dict[int, Called]:
        return {event.step: event for event in self.events if isinstance(event, Called)}

    @cached_property
    def late_changes(self) -> LateChanges:
        return LateChanges(
            self.history, {} if self.checks.watched else self.calls
        )  # under watch, others write too

    def writes(self, after: int = 0) -> Iterator[tuple[int, Write]]:
        """Each write with the version that it made. Under `watch`, outside changes are other people's."""
        for version in range(max(self.versions.start, after + 1), self.versions.stop):
            write = self.history.writes[version - 1]
            if not (write.outside and self.checks.watched):
                yield version, write

    def blamed(self, found: Discrepancy, version: int) -> Discrepancy:
        """A discrepancy, with the call or calls that may have made this version of the state."""
        if not version or not self.history.stepwise:
            return found
        write = self.history.writes[version - 1]
        if write.outside:
            found, path = replace(found, outside=True), parse_path(found.path or "")
            call = self.late_changes.probable_call(version, path, found.actual)
            return replace(found, probable_step=call.step, probable_tool=call.tool) if call else found
        steps = write.together or (write.step,)
        acting = tuple(step for step in steps if step not in self.calls or self.calls[step].effect != "read")
        steps = acting or steps
        return self.at_step(replace(found, together=steps if len(steps) > 1 else ()), steps[-1])

    def at_step(self, found: Discrepancy, step: int) -> Discrepancy:
        return replace(found, step=step, tool=self.calls[step].tool if step in self.calls else None)


OutcomePass: TypeAlias = Callable[[Facts, Expectations], Iterable[Discrepancy]]
TrialPass: TypeAlias = Callable[[Facts], Iterable[Discrepancy]]


def forbidden_changes(facts: Facts, expected: Expectations) -> Iterator[Discrepancy]:
    if not facts.checks.forbid:
        return
    history, scan = facts.history, facts.scans.setdefault(expected, ForbiddenScan())
    for version, write in facts.writes(after=scan.version):
        before = history.version(version - 1) if facts.checks.watched else history.initial
        for mismatch in expected.forbidden(*narrowed(before, history.version(version), write.patch)):
            if not any(mismatch.path[:depth] in scan.found for depth in range(len(mismatch.path) + 1)):
                scan.found[mismatch.path] = mismatch, version
    scan.version = facts.versions.stop - 1
    for mismatch, version in scan.found.values():
        if version in facts.versions:
            yield _discrepancy(mismatch, version, facts, expected)


def state_differences(facts: Facts, expected: Expectations) -> Iterator[Discrepancy]:
    state = facts.history.version(facts.versions.stop - 1)
    for mismatch in expected.findings(state, facts.timelines, facts.scope):
        yield _discrepancy(mismatch, _version_to_blame(mismatch, facts.timelines), facts, expected)


def unsaid_phrases(facts: Facts, expected: Expectations) -> Iterator[Discrepancy]:
    # A run or a log of an earlier release may have reasoning in the text of a reply.
    said = [split_reasoning(reply)[0] for reply in replies(facts.events)] if expected.outcome.says else []
    return (Discrepancy("unsaid", None, each) for each in expected.outcome.says if not was_said(each, said))


def broken_invariants(facts: Facts) -> Iterator[Discrepancy]:
    if not facts.checks.always:
        return
    history, invariants, seen = facts.history, Invariants(facts.checks), set[tuple[int, Path]]()
    for version, write in facts.writes():
        before, after = history.version(version - 1), history.version(version)
        for invariant, path, was, now in invariants.breaches(before, after, write.patch, facts.scope):
            if (key := (id(invariant), path)) not in seen:
                seen.add(key)
                name = invariant.pattern
                values = invariant.expected, abridged(now), abridged(was)
                found = Discrepancy("rule", format_path(path), *values, pattern=name, rule=name)
                yield facts.blamed(found, version)
    facts.tested.always = invariants.tested


def broken_rules(facts: Facts) -> Iterator[Discrepancy]:
    if facts.checks.rules:
        checker = rule_checker(facts.checks, facts.history)
        yield from checker.read(facts.events, facts.scope)
        yield from checker.finish(facts.scope)
        facts.tested.rules = checker.tested


def failed_checks(facts: Facts) -> Iterator[Discrepancy]:
    """What was found elsewhere. A check that names a path and no step blames that path's last change."""
    for found in facts.found_elsewhere:
        if found.step:
            yield facts.at_step(found, found.step)
        elif found.kind == "check" and found.path is not None:
            yield facts.blamed(found, facts.timelines.last_change(parse_path(found.path)))
        else:
            yield found


def unfinished_trial(facts: Facts) -> Iterator[Discrepancy]:
    if facts.end in UNFINISHED and not facts.checks.watched:
        yield Discrepancy("unfinished", None, "done", facts.end)


STATE_PASSES: tuple[OutcomePass, ...] = (forbidden_changes, state_differences)
OUTCOME_PASSES: tuple[OutcomePass, ...] = (*STATE_PASSES, unsaid_phrases)
"""The passes that run for each outcome, to find the nearest."""
TRIAL_PASSES: tuple[TrialPass, ...] = (broken_invariants, broken_rules, failed_checks, unfinished_trial)
"""The passes that run once, whatever the outcome."""


def noise_comparer(checks: Checks) -> StateComparer:
    """A comparer that passes over what the checks ignore, and nothing else."""
    return StateComparer(Keys(checks.keys), Patterns(checks.unordered), {}, Patterns(checks.ignore).covers)


def rule_checker(checks: Checks, history: History) -> RuleChecker:
    def wrote(returned: Returned) -> bool:
        step, patch = returned.step, returned.patch
        if not patch or history.initial is None or step > history.steps:
            return bool(patch)
        return noise_comparer(checks).differs(*narrowed(history.before(step), history.at(step), patch), ())

    return RuleChecker(checks.rules, wrote)


def _version_to_blame(mismatch: Mismatch, timelines: Timelines) -> int:
    if mismatch.kind == "missing":
        return 0
    if mismatch.was is ABSENT and mismatch.expected is ABSENT and isinstance(mismatch.actual, dict):
        return timelines.creation(mismatch.path)
    # A field that a new record never had is the fault of the call that made the record.
    return timelines.last_change(mismatch.path) or timelines.creation(mismatch.path[:-1])


def _discrepancy(mismatch: Mismatch, version: int, facts: Facts, expected: Expectations) -> Discrepancy:
    history, path = facts.history, mismatch.path
    pattern = pattern_of(path, (history.version(version), history.initial, expected.reference), expected.keys)
    values = abridged(mismatch.expected), abridged(mismatch.actual), abridged(mismatch.was)
    return facts.blamed(Discrepancy(mismatch.kind, format_path(path), *values, pattern=pattern), version)
