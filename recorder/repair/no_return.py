"""Finds a failed trial's point of no return by trying calls in fresh environments. It needs no model.

That is the step after which making the rest of the reference's calls no longer passes.
"""

from recorder.diagnosis.calls.required import Call, reference_calls
from recorder.diagnosis.evidence import Evidence
from recorder.diagnosis.mentions import quoted, shown
from recorder.diagnosis.trial_index import MadeCall, TrialIndex
from recorder.errors import BadInput, TrialFault
from recorder.records.runs import TrialRecord
from recorder.state.values import same
from recorder.suite.checks import checks_of
from recorder.suite.model import Move, Task
from recorder.trial.runner import TrialRunner, dry_run

_MOST_TRIES = 50


async def point_of_no_return(runner: TrialRunner, trial: TrialRecord) -> list[Evidence]:
    """Raises `TrialFault` if the environment fails. Only the state counts here, and no reply or rule."""
    task = next((each for each in runner.suite.tasks if each.id == trial.summary.task), None)
    if task is None:
        raise BadInput(f"has no task {trial.summary.task!r}", runner.suite.file)
    if not runner.can_make_calls:
        raise BadInput("its calls are the agent's own, so name that with --agent", runner.suite.file)
    index, reference = TrialIndex(trial), reference_calls(trial, checks_of(runner.suite, task))
    writes = [call for call in index.calls if call.wrote and isinstance(call.args, dict)]
    if reference is None or not writes:
        return []
    lost: tuple[MadeCall, TrialRecord] | None = None
    # From the end, since an earlier mistake may have been put right.
    for kept in reversed(range(max(len(writes) - _MOST_TRIES, 0), len(writes) + 1)):
        tried = await _finish(runner, task, writes[:kept], reference)
        if any(
            step.returned and step.returned.error and not step.returned.patch for step in tried.steps[:kept]
        ):
            return [_note(0, "the trial's own calls fail on this suite, so nothing could be tried")]
        if not any(each.is_difference for each in tried.judgement.discrepancies):
            if lost is None:
                return [
                    _note(writes[-1].step, "the rest of the reference still passes after this last write")
                ]
            return [_lost(*lost, kept + 1)]
        if not kept:
            return [Evidence("no_return", "task", 0, None, "the task's own reference does not pass")]
        lost = writes[kept - 1], tried
    return [_note(writes[-_MOST_TRIES].step, "the task could not be passed even before this step")]


async def _finish(
    runner: TrialRunner, task: Task, made: list[MadeCall], reference: list[Call]
) -> TrialRecord:
    rest = list(reference)
    for call in made:
        done = next((move for move in rest if move.tool == call.tool and same(move.args, call.args)), None)
        if done:
            rest.remove(done)
    calls: list[MadeCall | Call] = [*made, *rest]
    tried = await dry_run(runner, task, [Move(tool=call.tool, args=call.args) for call in calls])
    if tried.summary.verdict in ("error", "ungraded"):
        raise TrialFault(f"the calls could not be tried: {tried.summary.error}")
    return tried


def _lost(call: MadeCall, tried: TrialRecord, kept: int) -> Evidence:
    for step in tried.steps[kept:]:
        # A second go at the same tool fails for the plain reason that the first was made.
        if (
            step.returned
            and step.returned.error
            and step.called.effect != "read"
            and step.called.tool != call.tool
        ):
            needed = f"{step.called.tool} {shown(step.called.args)}"
            text = f"tried afresh: after this step, {needed} fails with {quoted(step.returned.error)}"
            return Evidence("blocked", "agent", call.step, None, text, call.tool)
    text = "tried afresh: the rest of the reference passes before this step, and not after it"
    return Evidence("no_return", "agent", call.step, None, text, call.tool)


def _note(step: int, text: str) -> Evidence:
    return Evidence("unexplained", "agent", step, None, f"tried afresh: {text}", thin=True)
