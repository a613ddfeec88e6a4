import asyncio
from pathlib import Path

import click

from inspector.cli.options import common_options, run_argument, suite_option
from inspector.cli.output import print_json, say
from inspector.cli.progress import show_set_up
from inspector.cli.text.escalations import warn_of
from inspector.cli.text.regrade import print_regrade
from recorder.repair.forking import suite_file_of
from recorder.repair.regrade import apply_regrade, preview_regrade
from recorder.review.escalating import note_regressions
from recorder.store.database import Store
from recorder.store.runs import find_run
from recorder.suite.loading import load_suite


@click.command()
@run_argument
@suite_option
@click.option("--dry-run", is_flag=True, help="Show what would flip, and store nothing.")
@common_options
def command(
    run_name: str | None, suite: Path | None, dry_run: bool, location: str | None, as_json: bool
) -> int:
    """Judge the stored states of RUN by the suite's checks as they are now. No model is called.

    Earlier gradings and all labels stay. A changed reference is run in a fresh environment. A changed
    prompt or initial state is refused. A suite of rules alone judges any log, even one with no states.
    """
    show_set_up()
    with Store(location) as store:
        run = find_run(store, run_name)
        regrade = asyncio.run(
            preview_regrade(store, run, load_suite(suite_file_of(run, suite), needs="rules"))
        )
        if not dry_run:
            run = apply_regrade(store, regrade)
            warn_of(note_regressions(store))
    if as_json:
        print_json({**regrade.to_json(), "grading": run.grading, "stored": not dry_run})
    else:
        print_regrade(regrade)
        say("Nothing was stored." if dry_run else f"Stored as grading {run.grading} of {run.name}.")
    return 1 if regrade.unseen else 0
