"""Builds a store the size of the ThinkingBox study, from copies of the 200 real trials."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from benchmarks.real_trials import RUN
from recorder.records.runs import RunRecord, TrialRecord, new_id
from recorder.store.database import Store
from recorder.store.runs import find_run, insert_run, next_revision
from recorder.store.trial_writes import add_trials
from recorder.store.trials import each_trial, list_trials

RUNS, TASKS, REPEATS = 12, 507, 20
_TASKS_AT_ONCE = 10


def build_study(real: Path, file: Path) -> str:
    """Returns the name of a run from the middle."""
    by_task: defaultdict[str, list[TrialRecord]] = defaultdict(list)
    with Store(real) as store:
        source = find_run(store, RUN)
        for trial in each_trial(store, source, list_trials(store, source)):
            by_task[trial.summary.task].append(trial)
    real_tasks = list(by_task.values())
    originals = {str(task): real_tasks[task % len(real_tasks)] for task in range(TASKS)}
    tasks = [replace(trials[0].task, id=task) for task, trials in originals.items()]
    with Store(file, create=True) as store:
        for number in range(RUNS):
            run = RunRecord(
                f"copy-{number}", "copies of real trials", repeats=REPEATS, tasks=TASKS, source="benchmark"
            )
            with store.writing() as connection:
                run = insert_run(store, connection, run, tasks, exact_name=True)
                for first in range(0, TASKS, _TASKS_AT_ONCE):
                    copies = [
                        _copy(originals[task.id], run, task.id, repeat)
                        for task in tasks[first : first + _TASKS_AT_ONCE]
                        for repeat in range(1, REPEATS + 1)
                    ]
                    add_trials(connection, run, next_revision(connection, run.id), copies)
    return f"copy-{RUNS // 2}"


def _copy(originals: list[TrialRecord], run: RunRecord, task: str, repeat: int) -> TrialRecord:
    trial = originals[repeat % len(originals)]
    return replace(
        trial, summary=trial.summary._replace(id=new_id(), run_id=run.id, task=task, repeat=repeat)
    )
