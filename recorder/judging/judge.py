"""Gives a trial its discrepancies, the step behind each, and its verdict."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from recorder.judging.causes import pattern_of
from recorder.judging.compare_states import Claims, Mismatch, StateComparer
from recorder.judging.expectations import Expectations
from recorder.judging.replies import was_said
from recorder.records.checks import Checks, Outcome
from recorder.records.events import Called, Event, replies
from recorder.records.verdicts import UNFINISHED, WORST_FIRST, Discrepancy, End, Judgement, Verdict
from recorder.state.codec import Json
from recorder.state.history import History, Timelines
from recorder.state.keys import Keys
from recorder.state.paths import Path, Patterns, format_path, starts_with
from recorder.state.values import ABSENT

_UNSCORED: dict[End | None, Verdict] = {"error": "error", "handed_off": "ungraded", None: "interrupted"}


class Judge:
    """Judges any number of trials of one task."""

    def __init__(self, checks: Checks, task_initial: Json) -> None:
        self.checks = checks
        self.keys = Keys(checks.keys)
        self.outcomes = [
            Expectations(checks, outcome, self.keys, task_initial) for outcome in checks.outcomes
        ]
        self._forbid = Patterns(checks.forbid)
        self._unordered = Patterns(checks.unordered)

    def judge(
        self,
        history: History,
        events: Sequence[Event],
        end: End | None,
        failed_checks: Sequence[Discrepancy] = (),
    ) -> Judgement:
        """`end` is None for a trial that was interrupted. Raises `TrialFault` if a check cannot be run."""
        self.keys.problems.clear()
        outcome, found = self.nearest(history, history.steps, replies(events))
        if end in _UNSCORED:
            found = [discrepancy for discrepancy in found if discrepancy.kind == "forbidden"]
        else:
            found += failed_checks
            if end in UNFINISHED:
                found.append(Discrepancy("unfinished", None, "done", end))
        tools = {event.step: event.tool for event in events if isinstance(event, Called)}
        found = [replace(item, tool=tools.get(item.step)) if item.step else item for item in found]
        warnings = [f"{path} was compared whole: {cause}" for path, cause in self.keys.problems.items()]
        verdict = "fail" if found else _UNSCORED.get(end, "pass")
        return Judgement(verdict, _in_order(found), outcome.name, warnings)

    def nearest(
        self, history: History, step: int, said: Sequence[str] | None = None
    ) -> tuple[Outcome, list[Discrepancy]]:
        """The outcome nearest to the state after a step, and how they differ. `says` needs `said`."""
        timelines = Timelines(history, self.keys, step)
        candidates = [
            (each.outcome, self._against(each, history, step, timelines, said)) for each in self.outcomes
        ]
        outcome, found = min(candidates, key=lambda candidate: len(candidate[1]), default=(Outcome(), []))
        return outcome, _in_order(found)

    def against(self, outcome: str, history: History, step: int) -> list[Discrepancy]:
        """How the state after a step differs from the outcome of this name."""
        chosen = next(each for each in self.outcomes if each.outcome.name == outcome)
        return _in_order(self._against(chosen, history, step, Timelines(history, self.keys, step), None))

    def forbidden_paths(self, initial: Json, state: Json) -> set[Path]:
        """The changes that fail a trial under every outcome."""
        if not self._forbid:
            return set()
        found = [
            {item.path for item in self._forbidden(each.claims, initial, state)} for each in self.outcomes
        ]
        return found[0].intersection(*found) if found else set()

    def _against(
        self,
        expected: Expectations,
        history: History,
        step: int,
        timelines: Timelines,
        said: Sequence[str] | None,
    ) -> list[Discrepancy]:
        initial, state = history.initial, history.at(step)
        forbidden: dict[Path, tuple[Mismatch, int]] = {}
        for writing in history.writing_steps(step) if self._forbid else ():
            for finding in self._forbidden(expected.claims, initial, history.at(writing)):
                if not any(starts_with(finding.path, path) for path in forbidden):
                    forbidden[finding.path] = finding, writing
        blamed = list(forbidden.values()) + [
            (finding, _blame(finding, timelines))
            for finding in expected.findings(initial, state, timelines)
            if finding.path not in forbidden
        ]
        found = [
            Discrepancy(
                finding.kind,
                format_path(finding.path),
                finding.expected,
                finding.actual,
                finding.was,
                step=(culprit or None) if history.stepwise else None,
                pattern=pattern_of(
                    finding.path, (history.at(culprit), initial, expected.reference), self.keys
                ),
            )
            for finding, culprit in blamed
        ]
        if said is not None:
            found += [
                Discrepancy("unsaid", None, entry)
                for entry in expected.outcome.says
                if not was_said(entry, said)
            ]
        return found

    def _forbidden(self, claims: Claims, initial: Json, state: Json) -> Iterator[Mismatch]:
        walk = StateComparer(
            self.keys,
            self._unordered,
            claims,
            lambda path: not self._forbid.reaches(path),
            self._forbid.covers,
        )
        for finding in walk.findings(initial, state, initial, required=False):
            yield replace(finding, kind="forbidden")


def _blame(finding: Mismatch, timelines: Timelines) -> int:
    if finding.kind == "missing":
        return 0
    if finding.was is ABSENT and finding.expected is ABSENT and isinstance(finding.actual, dict):
        return timelines.creation(finding.path)
    # A field that a new record never had is the fault of the call that made the record.
    return timelines.last_change(finding.path) or timelines.creation(finding.path[:-1])


def _in_order(found: list[Discrepancy]) -> list[Discrepancy]:
    """Worst first. Two identical expected records can both be missing, so repeated ids get a suffix."""
    seen: dict[str, int] = {}
    ordered = []
    for discrepancy in sorted(found, key=lambda item: WORST_FIRST.index(item.kind)):
        count = seen[discrepancy.id] = seen.get(discrepancy.id, 0) + 1
        ordered.append(discrepancy if count == 1 else replace(discrepancy, id=f"{discrepancy.id}-{count}"))
    return ordered
