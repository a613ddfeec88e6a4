import asyncio
import re
import shlex
from pathlib import Path

import click

from inspector.cli.options import common_options, trial_argument
from inspector.cli.output import print_json, print_table, say
from recorder.repair.promotion import Promotion, promote_trial
from recorder.repair.reproduction import Reproduction, reproduce
from recorder.store.database import Store
from recorder.store.runs import get_run
from recorder.store.trials import find_trial, load_trial
from recorder.suite.loading import suite_file
from recorder.text import counted, one_line


@click.command()
@trial_argument
@click.option("--to", "suite", required=True, type=click.Path(path_type=Path), help="The suite to add it to.")
@click.option("--id", "task", required=True, metavar="ID", help="The new task's id.")
@click.option(
    "--env",
    multiple=True,
    metavar="NAME=VALUE",
    help="A variable for the task's agent and services, such as who is logged in. Repeatable.",
)
@click.option(
    "--agent", metavar="CMD", help="The agent to try the task with. Default: the suite's, else the run's."
)
@click.option("--dry-run", is_flag=True, help="Show the new task, and neither write nor try it.")
@common_options
def command(
    reference: str,
    suite: Path,
    task: str,
    env: tuple[str, ...],
    agent: str | None,
    dry_run: bool,
    location: str | None,
    as_json: bool,
) -> None:
    """Add TRIAL to a suite as a task, with its user's turns and the checks that judged it.

    The task starts from the records that the trial needed, as they then were and without their secrets.
    It is then run once, with a script in the model's place, to see that it shows the bug.
    """
    if not all(re.match(r"[A-Za-z_]\w*=", each, re.ASCII) for each in env):
        raise click.UsageError("--env takes NAME=VALUE.")
    with Store(location) as store:
        trial = load_trial(store, find_trial(store, reference))
        run = get_run(store, trial.summary.run_id)
    file = suite_file(suite)
    promotion = asyncio.run(promote_trial(trial, run, file, task, dict(each.split("=", 1) for each in env)))
    if not as_json:
        _print(promotion)
    tried = Reproduction(None, "Nothing was written, and the task was not tried.")
    if not dry_run:
        promotion.edit.write()
        tried = asyncio.run(reproduce(trial, run, promotion.edit.suite, task, agent))
    if as_json:
        print_json(
            {**promotion.to_json(), "written": not dry_run, "shows_bug": tried.shows_bug, "tried": tried.text}
        )
        return
    if not dry_run:
        say(f"Written. Run it with: trialscope run {shlex.quote(str(file))} --task {shlex.quote(task)}")
    say(one_line(tried.text, 1000))


def _print(promotion: Promotion) -> None:
    say("\n".join(f"  {line}" for line in promotion.edit.diff.split("\n")))
    say(f"Task {one_line(promotion.task)} takes {counted(len(promotion.records), 'record')} from the trial:")
    print_table(None, list(promotion.records.items()), "  ")
    if promotion.secrets:
        say(f"Secrets that were left out: {one_line(', '.join(promotion.secrets), 1000)}.")
    for note in promotion.notes:
        say(one_line(note, 600))
