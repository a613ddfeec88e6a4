"""The calls that a task requires: those of its reference, or else of a repeat that passed."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from recorder.diagnosis.calls.effects import Effects
from recorder.diagnosis.trial_index import MadeCall, TrialIndex, is_named_as_read
from recorder.records.checks import Checks
from recorder.records.runs import TrialRecord
from recorder.state.codec import Json
from recorder.state.values import values_in


class Call(NamedTuple):
    step: int
    tool: str
    args: Json
    writes: bool
    """This is false only where the tool is known to be `read`."""
    answer: str | None = None
    failed: bool = False


@dataclass(frozen=True, eq=False)
class RequiredCall:
    tool: str
    args: Json
    order: int

    @cached_property
    def arg_values(self) -> set[str]:
        return values_in(self.args)


class Solution(NamedTuple):
    """The writes of one way to pass the task. There may be other ways."""

    name: str
    """What it is called in a sentence: "the reference", or "repeat 2"."""
    calls: list[RequiredCall]


def reference_calls(trial: TrialRecord, checks: Checks | None = None) -> list[Call] | None:
    """The calls of the reference that a trial came nearest to, or None if that outcome has no reference.

    `checks` stand in for the stored ones, as when the suite has been edited since.
    """
    checks = checks or trial.task.checks or Checks()
    outcome = checks.outcome_named(trial.judgement.outcome)
    if outcome is None or outcome.reference is None:
        return None
    reading = {
        *checks.read_tools,
        *(step.called.tool for step in trial.steps if step.called.effect == "read"),
    }
    moves = [move for move in outcome.reference if move.get("tool")]
    return [
        Call(number, move["tool"], move.get("args") or {}, move["tool"] not in reading)
        for number, move in enumerate(moves, 1)
    ]


def solution_for(index: TrialIndex, passing: TrialIndex | None) -> Solution | None:
    """The known way to pass a trial's task, or None if only its expected state is known."""
    if (moves := reference_calls(index.trial)) is not None:
        writing = {call.tool for call in index.calls if call.wrote}
        moves = [m for m in moves if m.writes and (m.tool in writing or not is_named_as_read(m.tool))]
        return Solution("the reference", [RequiredCall(move.tool, move.args, move.step) for move in moves])
    if passing is None or passing.trial.judgement.outcome != index.trial.judgement.outcome:
        return None
    effects = Effects(passing)
    has_worker = passing.trial.history is not None and any(
        each.outside for each in passing.trial.history.writes
    )

    def is_required(call: MadeCall) -> bool:
        """A call that changed nothing judged may have queued what a worker then did."""
        has_queued = has_worker and call.wrote and not effects.counted(call)
        return bool(has_queued or effects.needed(call)) if passing.stepwise else call.wrote

    writes = filter(is_required, passing.calls)
    name = f"repeat {passing.trial.summary.repeat}"
    return Solution(name, [RequiredCall(call.tool, call.args, call.step) for call in writes])
