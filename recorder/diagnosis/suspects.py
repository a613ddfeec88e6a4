"""Signs that a task is at fault, and not the agent."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from recorder.records.events import Noted, Returned
from recorder.records.runs import TrialRecord
from recorder.state.codec import digest, dumps
from recorder.state.values import or_null

_FEWEST_TRIALS = 2
"""One trial says nothing about a task."""


class ScoredTrial(NamedTuple):
    """What the signs need of one trial. The last two fields are None where the store does not know them."""

    task: str
    passed: bool
    write_rejected: bool | None
    end_state: str | None


class SuspectTask(NamedTuple):
    task: str
    reason: str
    kind: str


def had_write_rejected(trial: TrialRecord) -> bool:
    """Whether a write was refused, and none went through afterwards. An injected fault does not count."""
    if all(event.error is None for event in trial.events if type(event) is Returned):
        return False
    rejected: dict[str, int] = {}
    for step in trial.steps:
        if step.called.effect != "read" and step.returned:
            if step.returned.error is not None and not step.returned.patch:
                rejected[step.called.tool] = step.called.step
            elif step.returned.patch or trial.history is None:
                rejected.clear()
            else:
                rejected.pop(step.called.tool, None)
    if not rejected:
        return False
    ours = {e.step for e in trial.events if isinstance(e, Noted) and e.kind in ("fault", "steered")}
    return not ours.issuperset(rejected.values())


def wrong_end_state(trial: TrialRecord) -> str | None:
    """A digest of the wrong state that a trial left, if that state could be the right one.

    It could not if nothing wrong was written, a record was made twice, or an injected fault brought it about.
    """
    found = [each for each in trial.judgement.discrepancies if each.path is not None]
    kinds = {each.kind for each in found}
    had_fault = any(isinstance(event, Noted) and event.kind == "fault" for event in trial.events)
    if kinds <= {"missing"} or "duplicate" in kinds or had_fault:
        return None
    return digest(dumps(sorted(([each.path, or_null(each.actual)] for each in found), key=lambda e: e[0])))[
        :12
    ]


def suspect_tasks(trials: Iterable[ScoredTrial], passed_elsewhere: Collection[str]) -> list[SuspectTask]:
    """One entry a task, with all its reasons. `passed_elsewhere` holds the tasks that some run has passed."""
    by_task = defaultdict(list)
    for trial in trials:
        by_task[trial.task].append(trial)
    signs = {task: dict(_signs(own, task in passed_elsewhere)) for task, own in by_task.items()}
    return [SuspectTask(task, "; ".join(own.values()), next(iter(own))) for task, own in signs.items() if own]


def _signs(trials: list[ScoredTrial], passed_elsewhere: bool) -> Iterator[tuple[str, str]]:
    passes = [trial for trial in trials if trial.passed]
    # One such pass is a sign only beside a failure in which a wrong write went through.
    is_enough = len(passes) >= _FEWEST_TRIALS or any(trial.end_state for trial in trials if not trial.passed)
    if passes and is_enough and all(trial.write_rejected for trial in passes):
        yield "write_rejected", "every pass had a write rejected, so it may have passed by luck"
    if passes or len(trials) < _FEWEST_TRIALS:
        return
    if trials[0].end_state and all(trial.end_state == trials[0].end_state for trial in trials):
        yield "other_end_state", f"all {len(trials)} repeats agree on another end state"
    if not passed_elsewhere:
        yield "never_passed", "no run has ever passed it"
