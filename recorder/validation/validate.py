"""Validates a suite file, one task after another."""

from collections.abc import Callable, Sequence
from pathlib import Path

from recorder.runs.setup import chosen_tasks
from recorder.suite.loading import suite_file, suite_from
from recorder.suite.yaml_reader import read_yaml
from recorder.trial.runner import TrialRunner
from recorder.validation.findings import SuiteProblems, TaskResult, Validation
from recorder.validation.task_check import TaskCheck
from recorder.validation.typos import Typos

_NO_TASKS = "the suite has no tasks, so its form was checked, and not the tools and paths that it names"
_NO_TOOLS = (
    "the agent brings its own tools, so no call was tried. That the reset is clean, that doing nothing fails "
    "and that patterns name something was checked; that a task can pass, and the names of tools and "
    "arguments, were not"
)


async def validate(
    file: Path,
    task_ids: Sequence[str] = (),
    *,
    mutate: bool = True,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Validation:
    """Raises `BadInput` for a suite that cannot be loaded, and `TrialFault` if its system cannot start."""
    document = read_yaml(suite_file(file))
    suite = suite_from(document, needs="rules")
    tasks = chosen_tasks(suite, task_ids)
    findings, results = SuiteProblems(document, suite), list[TaskResult]()
    if not suite.tasks:
        findings.add("unproven", None, (), _NO_TASKS, "warning")
        return Validation(findings.in_order(), results)
    suite_typos = Typos(findings, suite)
    async with TrialRunner(suite) as runner:
        if runner.environment.agent_has_tools:
            findings.add("unproven", None, ("environment",), _NO_TOOLS, "warning")
        for task in tasks:
            check, task_typos = TaskCheck(runner, task, findings, mutate=mutate), Typos(findings, task)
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
