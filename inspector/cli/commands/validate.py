import asyncio
import time
from pathlib import Path

import click

from inspector.cli.options import common_options
from inspector.cli.output import print_json, say, warn
from inspector.cli.progress import show_set_up
from recorder.text import counted, one_line
from recorder.trial.state_tracker import named
from recorder.validation.findings import Validation
from recorder.validation.validate import validate

_PROGRESS_SECONDS = 5.0
_LINE_CHARACTERS = 2000


@click.command()
@click.argument("file", metavar="SUITE", type=click.Path(path_type=Path))
@click.option("--task", "tasks", metavar="ID", multiple=True, help="Only this task. May be repeated.")
@click.option(
    "--no-mutants", is_flag=True, help="Do not look for holes with wrong versions of the reference."
)
@click.option("--agent", metavar="CMD", help="Your agent with its own tools. A script plays its model.")
@click.option("--strict", is_flag=True, help="Exit 1 on a warning too, such as a hole.")
@common_options
def command(
    file: Path,
    tasks: tuple[str, ...],
    no_mutants: bool,
    agent: str | None,
    strict: bool,
    location: str | None,
    as_json: bool,
) -> int:
    """Prove a suite's checks: the reference passes, doing nothing fails, the reset is clean, and no
    pattern or tool name is a typo. Exit 1 if not.

    It calls the suite's tools, from a fresh state each time. It calls no model and stores nothing.
    """
    show_set_up()
    shown = time.monotonic()

    def progress(done: int, total: int) -> None:
        nonlocal shown
        if time.monotonic() - shown >= _PROGRESS_SECONDS:
            shown = time.monotonic()
            warn(f"{done}/{total} tasks")

    validation = asyncio.run(validate(file, tasks, mutate=not no_mutants, agent=agent, progress=progress))
    if as_json:
        print_json(validation.to_json(strict=strict))
    else:
        _print(validation, file)
    return 0 if validation.passes(strict=strict) else 1


def _print(validation: Validation, file: Path) -> None:
    for finding in validation.findings:
        place = f"{file}:{finding.line}" if finding.line else file
        task = "" if finding.task is None else f"task {finding.task}: "
        say(
            one_line(f"{place}: {finding.level}: {task}{finding.text}", _LINE_CHARACTERS)
            + f" [{finding.kind}]"
        )
    told = {finding.task for finding in validation.findings if finding.kind == "varies"}
    for result in validation.tasks:
        if result.varies and result.task not in told:
            text = f"two runs of the reference differ at {named(result.varies)}"
            say(one_line(f"{file}: note: task {result.task}: {text}", _LINE_CHARACTERS))
    errors = sum(finding.level == "error" for finding in validation.findings)
    warnings = len(validation.findings) - errors
    tasks = counted(len(validation.tasks), "task")
    summary = f"{tasks}: {counted(errors, 'error')}, {counted(warnings, 'warning')}."
    if mutants := sum(result.mutants for result in validation.tasks):
        caught = sum(result.caught for result in validation.tasks)
        summary += f" The checks caught {caught:,} of {counted(mutants, 'wrong version')} of the references."
    say(summary)
