"""The passes of judging. Each looks at a trial in one way, and gives the discrepancies that it finds."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from recorder.judging.causes import pattern_of
from recorder.judging.compare_states import Mismatch
from recorder.judging.expectations import Expectations
from recorder.judging.replies import was_said
from recorder.records.events import Event, replies
from recorder.records.verdicts import UNFINISHED, Discrepancy, End
from recorder.state.history import History, Timelines
from recorder.state.paths import Path, format_path, starts_with
from recorder.state.values import ABSENT


@dataclass(frozen=True, slots=True)
class Facts:
    """A trial as far as `step`."""

    history: History
    step: int
    timelines: Timelines
    events: Sequence[Event] = ()
    end: End | None = None


OutcomePass: TypeAlias = Callable[[Facts, Expectations], Iterable[Discrepancy]]
TrialPass: TypeAlias = Callable[[Facts], Iterable[Discrepancy]]


def forbidden_changes(facts: Facts, expected: Expectations) -> Iterator[Discrepancy]:
    seen: list[Path] = []
    for step in facts.history.writing_steps(facts.step):
        for mismatch in expected.forbidden(facts.history.initial, facts.history.at(step)):
            if not any(starts_with(mismatch.path, path) for path in seen):
                seen.append(mismatch.path)
                yield _discrepancy(mismatch, step, facts, expected)


def state_differences(facts: Facts, expected: Expectations) -> Iterator[Discrepancy]:
    for mismatch in expected.findings(facts.history.initial, facts.history.at(facts.step), facts.timelines):
        yield _discrepancy(mismatch, _blame(mismatch, facts.timelines), facts, expected)


def unsaid_phrases(facts: Facts, expected: Expectations) -> Iterator[Discrepancy]:
    said = replies(facts.events)
    return (Discrepancy("unsaid", None, each) for each in expected.outcome.says if not was_said(each, said))


def unfinished_trial(facts: Facts) -> Iterator[Discrepancy]:
    if facts.end in UNFINISHED:
        yield Discrepancy("unfinished", None, "done", facts.end)


STATE_PASSES: tuple[OutcomePass, ...] = (forbidden_changes, state_differences)
OUTCOME_PASSES: tuple[OutcomePass, ...] = (*STATE_PASSES, unsaid_phrases)
"""Run for each outcome, to find the nearest."""
TRIAL_PASSES: tuple[TrialPass, ...] = (unfinished_trial,)
"""Run once, whatever the outcome."""


def _blame(mismatch: Mismatch, timelines: Timelines) -> int:
    if mismatch.kind == "missing":
        return 0
    if mismatch.was is ABSENT and mismatch.expected is ABSENT and isinstance(mismatch.actual, dict):
        return timelines.creation(mismatch.path)
    # A field that a new record never had is the fault of the call that made the record.
    return timelines.last_change(mismatch.path) or timelines.creation(mismatch.path[:-1])


def _discrepancy(mismatch: Mismatch, step: int, facts: Facts, expected: Expectations) -> Discrepancy:
    history, path = facts.history, mismatch.path
    pattern = pattern_of(path, (history.at(step), history.initial, expected.reference), expected.keys)
    values = mismatch.expected, mismatch.actual, mismatch.was
    blamed = step if step and history.stepwise else None
    return Discrepancy(mismatch.kind, format_path(path), *values, step=blamed, pattern=pattern)
