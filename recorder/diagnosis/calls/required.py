"""The calls that a task requires."""

from typing import NamedTuple

from recorder.records.checks import Checks
from recorder.records.runs import TrialRecord
from recorder.state.codec import Json


class Call(NamedTuple):
    step: int
    tool: str
    args: Json
    writes: bool
    """False only where the tool is known to be `read`."""
    answer: str | None = None
    failed: bool = False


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
