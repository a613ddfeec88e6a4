import asyncio
from pathlib import Path

import click

from inspector.cli.options import common_options, suite_option, trial_argument
from inspector.cli.output import print_json, say
from inspector.cli.text.regrade import print_proposal, print_written
from recorder.repair.accepting import accept_trial
from recorder.repair.forking import suite_file_of
from recorder.store.database import Store
from recorder.store.runs import get_run
from recorder.store.trials import find_trial, load_trial


@click.command()
@trial_argument
@suite_option
@click.option("--dry-run", is_flag=True, help="Show the edit and its effect, and write nothing.")
@common_options
def command(reference: str, suite: Path | None, dry_run: bool, location: str | None, as_json: bool) -> None:
    """Write what TRIAL changed as its task's expect, and its calls as the reference.

    It must have passed, been ruled a pass, or be labelled acceptable or check_wrong.
    """
    with Store(location) as store:
        trial = load_trial(store, find_trial(store, reference))
        file = suite_file_of(get_run(store, trial.summary.run_id), suite)
        proposal = asyncio.run(accept_trial(store, trial, file))
    if not dry_run:
        proposal.edit.write()
    if as_json:
        print_json({**proposal.to_json(), "written": not dry_run})
        return
    print_proposal(proposal)
    if dry_run:
        say("Nothing was written.")
    else:
        print_written(proposal)
