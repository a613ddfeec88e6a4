"""Plays a list of moves as a trial that is judged but not stored."""

from collections.abc import Sequence
from functools import partial

from recorder.records import Trial, TrialSummary, new_id
from recorder.running.preparation import move_json, play_moves
from recorder.running.stage import Plan, Stage
from recorder.suite.model import Move, Task


async def rehearse(stage: Stage, task: Task, moves: Sequence[Move]) -> Trial:
    """From a fresh state and without the task's faults. A failure of the environment gives an `error`."""
    play = partial(play_moves, moves=[move_json(move) for move in moves])
    return await stage.perform(Plan(TrialSummary(new_id(), "", task.id, 1), task, play, with_faults=False))
