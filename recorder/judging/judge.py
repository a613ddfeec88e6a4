"""Runs the passes over a trial, picks the nearest outcome, and gives the verdict."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

from recorder.errors import TrialFault
from recorder.judging.column_types import ColumnTypes
from recorder.judging.coverage import in_the_way, really_seen
from recorder.judging.expectations import Expectations
from recorder.judging.matchers import Scope
from recorder.judging.passes import (
    OUTCOME_PASSES,
    STATE_PASSES,
    TRIAL_PASSES,
    Facts,
    ForbiddenScan,
    OutcomePass,
    broken_invariants,
    forbidden_changes,
    rule_checker,
)
from recorder.judging.times import TimeSpan, moment_of
from recorder.records.checks import Checks, Outcome
from recorder.records.events import Event, Noted, blind_spots
from recorder.records.verdicts import RANKS, Discrepancy, End, Judgement, Verdict
from recorder.state.codec import Json
from recorder.state.history import History
from recorder.state.keys import Keys
from recorder.state.patches import Patch
from recorder.state.paths import Path, parse_path

_UNSCORED: dict[End | None, Verdict] = {"error": "error", "handed_off": "ungraded", None: "interrupted"}
_ANY_TIME = TimeSpan(datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC))


class Judge:
    """Judges any number of trials of one task. With no initial state, it judges by `rules` alone."""

    def __init__(self, checks: Checks, task_initial: Json = None) -> None:
        self.checks = checks
        self.keys, self._types = Keys(checks.keys), ColumnTypes(checks.types)
        outcomes = [Outcome()] if checks.watched else checks.outcomes
        self.outcomes = [
            Expectations(checks, outcome, self.keys, self._types, task_initial) for outcome in outcomes
        ]

    def judge(
        self,
        history: History | None,
        events: Sequence[Event],
        end: End | None,
        failed_checks: Sequence[Discrepancy] = (),
        span: TimeSpan | None = None,
        monitor: "Monitor | None" = None,
    ) -> Judgement:
        """Judge a trial, whose `end` is None if it was interrupted.

        What its `monitor` has searched is not searched again. Raises `TrialFault` if a check cannot be run.
        """
        self.keys.problems = dict(monitor.key_problems) if monitor else {}
        spots, unscored = blind_spots(events), unscored_verdict(end, events)
        # An unscored trial is failed only by what it had done already, so it need not have a span.
        facts = self.facts(history or History(None), events, span or (_ANY_TIME if unscored else None))
        facts = replace(facts, end=end, found_elsewhere=failed_checks, scans=monitor.scans if monitor else {})
        outcome, found = self._nearest_outcome(facts) if history else ("", [])
        in_full = not unscored or any(spot.hides == "ending" for spot in spots)
        if in_full:
            found += [each for look in TRIAL_PASSES for each in look(facts)]
            spots += facts.scope.doubts
            found = really_seen(found, spots, self.checks)
        else:
            found = [discrepancy for discrepancy in found if discrepancy.kind == "forbidden"]
        unseen = [] if found or not in_full or end is None else in_the_way(spots, self.checks)
        verdict: Verdict = "ungraded" if self.checks.draft else "pass"
        verdict = "fail" if found else "error" if unseen else unscored or verdict
        warnings = [f"{path} was compared whole: {cause}" for path, cause in self.keys.problems.items()]
        near_misses = [str(doubt) for doubt in facts.scope.doubts if doubt.hides == "result"]
        tested = facts.tested if in_full else None
        return Judgement(
            verdict,
            _in_order(found),
            outcome,
            warnings,
            unseen=unseen,
            tested=tested,
            near_misses=near_misses,
        )

    def _nearest_outcome(self, facts: Facts) -> tuple[str, list[Discrepancy]]:
        """The name of the outcome with the fewest discrepancies, and those. Its doubts stay in the scope."""
        passes = (forbidden_changes,) if self.checks.watched or self.checks.draft else OUTCOME_PASSES
        doubts, candidates = facts.scope.doubts, []
        for each in self.outcomes:
            candidates.append((each.outcome.name, _run(passes, facts, each), doubts.copy()))
            doubts.clear()
        name, found, doubts[:] = min(
            candidates, key=lambda each: (len(each[1]), not each[1] and bool(each[2])), default=("", [], [])
        )
        return name, found

    def against(
        self,
        outcome: str,
        history: History,
        step: int,
        events: Sequence[Event] = (),
        span: TimeSpan | None = None,
    ) -> list[Discrepancy]:
        """How the state after a step differs from the outcome of this name. No `span` means any time."""
        chosen = next(each for each in self.outcomes if each.outcome.name == outcome)
        facts = self.facts(history, events, span or _ANY_TIME)
        facts = replace(facts, versions=range(1, history.version_at(step) + 1))
        passes = (forbidden_changes,) if self.checks.watched or self.checks.draft else STATE_PASSES
        return _in_order(_run(passes, facts, chosen))

    def breaks(self, before: Json, patch: Patch) -> list[str]:
        """The paths at which one change is forbidden, or breaks `always`."""
        history = History(before, [patch])
        return list(dict.fromkeys(str(found.path) for found in Monitor(self, history).new_breaks((), None)))

    def facts(self, history: History, events: Sequence[Event], span: TimeSpan | None) -> Facts:
        scope = Scope(history.initial, self.keys, span, types=self._types)
        return Facts(self.checks, scope, history, range(1, len(history.writes) + 1), events)


class Monitor:
    """Follows one running trial, and finds what has already gone wrong whatever follows."""

    def __init__(self, judge: Judge, history: History) -> None:
        self._judge, self._history = judge, history
        self._rules = rule_checker(judge.checks, history)
        self.scans: dict[Expectations, ForbiddenScan] = {}
        self.key_problems: dict[str, str] = {}
        self._version = 0
        self._reported: set[tuple[str | None, Path]] = set()

    def new_breaks(self, events: Sequence[Event], started: str | None) -> list[Discrepancy]:
        """Forbidden changes and broken rules since the last call. `events` are all of the trial's so far."""
        checks, history = self._judge.checks, self._history
        if not (checks.forbid or checks.always or checks.rules):
            return []
        start = moment_of(started)
        facts = self._judge.facts(history, events, TimeSpan(start, datetime.now(UTC)) if start else _ANY_TIME)
        facts = replace(facts, versions=range(self._version + 1, len(history.writes) + 1), scans=self.scans)
        self._judge.keys.problems = self.key_problems
        self._version = len(history.writes)
        found: list[Discrepancy] = []
        with suppress(TrialFault):  # the verdict will report a check that cannot be run
            found += filter(self._is_new, self._forbidden(facts))
            found += filter(self._is_new, broken_invariants(facts))
            found += self._rules.read(events, facts.scope)
        return found

    def _forbidden(self, facts: Facts) -> list[Discrepancy]:
        """The changes that every outcome forbids. One outcome may expect what another forbids."""
        each = [list(forbidden_changes(facts, outcome)) for outcome in self._judge.outcomes]
        others = [{found.path for found in listed} for listed in each[1:]]
        return [found for found in each[0] if all(found.path in paths for paths in others)] if each else []

    def _is_new(self, found: Discrepancy) -> bool:
        key = found.rule, parse_path(found.path or "")
        is_new = key not in self._reported
        self._reported.add(key)
        return is_new


def unscored_verdict(end: End | None, events: Sequence[Event]) -> Verdict | None:
    """The verdict of a trial that only a forbidden change can fail. None for one that is judged in full."""
    has_unread_part = any(isinstance(event, Noted) and event.kind == "unread" for event in events)
    return _UNSCORED.get(end, "ungraded" if has_unread_part else None)


def _run(passes: Sequence[OutcomePass], facts: Facts, expected: Expectations) -> list[Discrepancy]:
    """What the passes find under one outcome. A path with a forbidden change is reported only for that."""
    found = [each for look in passes for each in look(facts, expected)]
    forbidden = {each.path for each in found if each.kind == "forbidden"}
    return [each for each in found if each.kind == "forbidden" or each.path not in forbidden]


def _in_order(found: list[Discrepancy]) -> list[Discrepancy]:
    """The discrepancies, worst first. A repeated id, as of two like missing records, gets a suffix."""
    seen: dict[str, int] = {}
    ordered = []
    for discrepancy in sorted(found, key=lambda item: RANKS[item.kind]):
        count = seen[discrepancy.id] = seen.get(discrepancy.id, 0) + 1
        ordered.append(discrepancy if count == 1 else replace(discrepancy, id=f"{discrepancy.id}-{count}"))
    return ordered
