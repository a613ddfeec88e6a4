import asyncio
import shlex
from pathlib import Path

import click

from inspector.cli.options import common_options, trial_argument
from inspector.cli.output import print_json, say
from recorder.repair.promotion import promote_trial
from recorder.store.database import Store
from recorder.store.trials import find_trial, load_trial
from recorder.suite.loading import suite_file
from recorder.text import counted, one_line


@click.command()
@trial_argument
@click.option("--to", "suite", required=True, type=click.Path(path_type=Path), help="The suite to add it to.")
@click.option("--id", "task", required=True, metavar="ID", help="The new task's id.")
@click.option("--dry-run", is_flag=True, help="Show the new task, and write nothing.")
@common_options
def command(
    reference: str, suite: Path, task: str, dry_run: bool, location: str | None, as_json: bool
) -> None:
    """Add TRIAL to a suite as a task, with its user's turns and the checks that judged it.

    The task starts from the records that the trial touched, as they then were.
    """
    with Store(location) as store:
        trial = load_trial(store, find_trial(store, reference))
    file = suite_file(suite)
    promotion = asyncio.run(promote_trial(trial, file, task))
    if not dry_run:
        promotion.edit.write()
    if as_json:
        print_json({**promotion.to_json(), "written": not dry_run})
        return
    say(f"Task {one_line(task, 200)} starts from {counted(len(promotion.records), 'record')} of the trial.")
    say("\n".join(f"  {line}" for line in promotion.edit.diff.split("\n")))
    for note in promotion.notes:
        say(one_line(note, 600))
    run = f"trialscope run {shlex.quote(str(file))} --task {shlex.quote(task)} --agent CMD"
    say("Nothing was written." if dry_run else f"Written. Run it with: {run}")
