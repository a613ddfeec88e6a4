"""Validates a suite file, several tasks at a time where their trials share nothing."""

import asyncio
import os
from collections.abc import Callable, Sequence
from pathlib import Path

from recorder.errors import as_raised
from recorder.runs.setup import chosen_tasks, open_runner
from recorder.suite.loading import suite_file, suite_from
from recorder.suite.yaml_reader import read_yaml
from recorder.validation.findings import SuiteProblems, TaskResult, Validation
from recorder.validation.task_check import TaskCheck
from recorder.validation.typos import Typos

_NO_TASKS = "the suite has no tasks, so its form was checked, and not the tools and paths that it names"
_NO_AGENT = (
    "the agent brings its own tools, and neither --agent nor the suite's `agent` names it, so no call was "
    "tried. That a task can pass, and the names of tools and arguments, were not checked"
)
_MOST_AT_ONCE = 8


async def validate(
    file: Path,
    task_ids: Sequence[str] = (),
    *,
    mutate: bool = True,
    agent: str | None = None,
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
    async with open_runner(suite, agent) as runner:
        if not runner.can_make_calls:
            findings.add("unproven", None, ("environment",), _NO_AGENT, "warning")
        waiting = iter(tasks)

        async def check_tasks() -> None:
            for task in waiting:
                check, task_typos = TaskCheck(runner, task, findings, mutate=mutate), Typos(findings, task)
                await check.run()
                runner.tasks.forget(task.id)
                for typos in (suite_typos, task_typos):
                    typos.look_at(check.states, check.keys, check.tools)
                task_typos.report()
                results.append(check.result)
                progress(len(results), len(tasks))

        width = min(os.cpu_count() or 1, _MOST_AT_ONCE // 2) * 2 if runner.environment.isolated else 1
        try:
            async with asyncio.TaskGroup() as group:
                for _ in range(width):
                    group.create_task(check_tasks())
        except ExceptionGroup as errors:
            raise as_raised(errors) from None
    places = {task.id: place for place, task in enumerate(tasks)}
    results.sort(key=lambda result: places[result.task])
    # A pattern of the whole suite may be meant for a task that was left out.
    suite_typos.report("error" if len(tasks) == len(suite.tasks) else "warning")
    return Validation(findings.in_order(), results)
