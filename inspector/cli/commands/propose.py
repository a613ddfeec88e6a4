import asyncio
from pathlib import Path

import click

from inspector.cli.options import choice, common_options, suite_option, trial_argument
from inspector.cli.output import print_json, say
from inspector.cli.text.regrade import print_proposal, print_written
from recorder.repair.forking import suite_file_of
from recorder.repair.proposals import KINDS, propose_edits
from recorder.store.database import Store
from recorder.store.runs import get_run
from recorder.store.trials import find_trial, load_trial


@click.command()
@trial_argument
@click.option("--discrepancy", metavar="ID", help="Default: all that are labelled check_wrong or acceptable.")
@click.option("--write", "kind", type=choice(*KINDS), help="Write this proposal to the suite.")
@suite_option
@common_options
def command(
    reference: str,
    discrepancy: str | None,
    kind: str | None,
    suite: Path | None,
    location: str | None,
    as_json: bool,
) -> None:
    """Propose edits to the checks that excuse what is labelled check_wrong or acceptable in TRIAL.

    Each is shown with the verdicts that it would flip in the whole run.
    """
    with Store(location) as store:
        trial = load_trial(store, find_trial(store, reference))
        file = suite_file_of(get_run(store, trial.summary.run_id), suite)
        proposals = asyncio.run(propose_edits(store, trial, file, discrepancy, [kind] if kind else KINDS))
    if kind:
        proposals[0].edit.write()
    if as_json:
        print_json([{**proposal.to_json(), "written": bool(kind)} for proposal in proposals])
        return
    for proposal in proposals:
        print_proposal(proposal)
        say()
    if kind:
        print_written(proposals[0])
    else:
        say(f"Nothing was written. Take one with --write {'|'.join(each.kind for each in proposals)}.")
