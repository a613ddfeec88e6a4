"""Validates a suite file, one task after another."""

from collections.abc import Callable, Sequence
from pathlib import Path

from recorder.runs.setup import chosen_tasks
from recorder.suite.loading import suite_from
from recorder.suite.yaml_reader import read_yaml
from recorder.trial.runner import TrialRunner
from recorder.validation.findings import SuiteProblems, Validation
from recorder.validation.task_check import TaskCheck
from recorder.validation.typos import Typos


async def validate(
    file: Path,
    task_ids: Sequence[str] = (),
    *,
    mutate: bool = True,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Validation:
    """Raises `BadInput` for a suite that cannot be loaded, and `TrialFault` if its system cannot start."""
    document = read_yaml(file)
    suite = suite_from(document)
    tasks = chosen_tasks(suite, task_ids)
    findings, results = SuiteProblems(document, suite), []
    suite_typos = Typos(findings, None)
    async with TrialRunner(suite) as runner:
        for task in tasks:
            check, task_typos = TaskCheck(runner, task, findings, mutate=mutate), Typos(findings, task.id)
            await check.run()
            runner.tasks.forget(task.id)
            for typos in (suite_typos, task_typos):
                typos.look_at(check.states, check.keys, check.tools)
            task_typos.report()
            results.append(check.result)
            progress(len(results), len(tasks))
    # A pattern of the whole suite may be meant for a task that was left out.
    suite_typos.report("error" if len(tasks) == len(suite.tasks) else "warning")
    return Validation(findings.in_order(), results)
