"""Runs the passes over a trial, picks the nearest outcome, and gives the verdict."""

from collections.abc import Sequence
from dataclasses import replace

from recorder.judging.expectations import Expectations
from recorder.judging.passes import OUTCOME_PASSES, STATE_PASSES, TRIAL_PASSES, Facts, OutcomePass
from recorder.records.checks import Checks
from recorder.records.events import Called, Event, Said
from recorder.records.verdicts import RANKS, Discrepancy, End, Judgement, Verdict
from recorder.state.codec import Json
from recorder.state.history import History, Timelines
from recorder.state.keys import Keys
from recorder.state.paths import Path

_UNSCORED: dict[End | None, Verdict] = {"error": "error", "handed_off": "ungraded", None: "interrupted"}


class Judge:
    """Judges any number of trials of one task."""

    def __init__(self, checks: Checks, task_initial: Json) -> None:
        self.checks = checks
        self.keys = Keys(checks.keys)
        self.outcomes = [
            Expectations(checks, outcome, self.keys, task_initial) for outcome in checks.outcomes
        ]

    def judge(
        self,
        history: History,
        events: Sequence[Event],
        end: End | None,
        failed_checks: Sequence[Discrepancy] = (),
    ) -> Judgement:
        """`end` is None for a trial that was interrupted. Raises `TrialFault` if a check cannot be run."""
        self.keys.problems.clear()
        facts = Facts(history, history.steps, Timelines(history, self.keys), events, end)
        candidates = [(each.outcome.name, _run(OUTCOME_PASSES, facts, each)) for each in self.outcomes]
        outcome, found = min(candidates, key=lambda candidate: len(candidate[1]), default=("", []))
        if end in _UNSCORED:
            found = [discrepancy for discrepancy in found if discrepancy.kind == "forbidden"]
        else:
            found += [*failed_checks, *(each for look in TRIAL_PASSES for each in look(facts))]
        tools = {event.step: event.tool for event in events if isinstance(event, Called)}
        found = [replace(item, tool=tools.get(item.step)) if item.step else item for item in found]
        warnings = [f"{path} was compared whole: {cause}" for path, cause in self.keys.problems.items()]
        verdict = "fail" if found else _UNSCORED.get(end, "pass")
        return Judgement(verdict, _in_order(found), outcome, warnings)

    def nearest(self, history: History, step: int, said: Sequence[str]) -> None:
        self.judge(history, [Said("assistant", text or " ") for text in said], "done")

    def against(self, outcome: str, history: History, step: int) -> list[Discrepancy]:
        """How the state after a step differs from the outcome of this name."""
        chosen = next(each for each in self.outcomes if each.outcome.name == outcome)
        return _in_order(
            _run(STATE_PASSES, Facts(history, step, Timelines(history, self.keys, step)), chosen)
        )

    def forbidden_paths(self, initial: Json, state: Json) -> set[Path]:
        """The changes that fail a trial under every outcome."""
        found = [{item.path for item in each.forbidden(initial, state)} for each in self.outcomes]
        return found[0].intersection(*found) if found else set()


def _run(passes: Sequence[OutcomePass], facts: Facts, expected: Expectations) -> list[Discrepancy]:
    """A path that had a forbidden change is not reported again for how it ended."""
    found = [each for look in passes for each in look(facts, expected)]
    forbidden = {each.path for each in found if each.kind == "forbidden"}
    return [each for each in found if each.kind == "forbidden" or each.path not in forbidden]


def _in_order(found: list[Discrepancy]) -> list[Discrepancy]:
    """Worst first. Two identical expected records can both be missing, so repeated ids get a suffix."""
    seen: dict[str, int] = {}
    ordered = []
    for discrepancy in sorted(found, key=lambda item: RANKS[item.kind]):
        count = seen[discrepancy.id] = seen.get(discrepancy.id, 0) + 1
        ordered.append(discrepancy if count == 1 else replace(discrepancy, id=f"{discrepancy.id}-{count}"))
    return ordered
