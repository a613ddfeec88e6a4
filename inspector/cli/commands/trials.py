from typing import get_args

import click

from inspector.cli.options import choice, common_options, filter_option, reviewer_option, run_argument
from inspector.cli.output import print_json, print_table, say
from recorder.diagnosis.evidence import KIND_IN_WORDS
from recorder.records.labels import PARTIES
from recorder.records.runs import TrialSummary, summary_json
from recorder.records.verdicts import Verdict
from recorder.review.selection import select_trials
from recorder.store.database import Store
from recorder.store.filtering import TrialFilter
from recorder.store.runs import find_run


@click.command()
@run_argument
@click.option("--verdict", multiple=True, type=choice(*get_args(Verdict)))
@click.option("--task", multiple=True, metavar="ID")
@click.option("--tag", multiple=True, metavar="T", help="Trials of the tasks with this tag.")
@click.option("--silent", is_flag=True, help="Failures that ended well, wrote, and showed no last error.")
@click.option("--disputed", is_flag=True, help="Trials that wait for a ruling.")
@click.option("--search", "text", multiple=True, help="Text in a message, call or result.")
@click.option("--tool", multiple=True, metavar="NAME", help="Trials that called this tool.")
@click.option("--path", multiple=True, metavar="PATTERN", help="Trials with a discrepancy at or below this.")
@click.option(
    "--label", multiple=True, metavar="LABEL", help="Trials with this current label, or `any`, or `none`."
)
@click.option(
    "--why",
    multiple=True,
    type=choice(*KIND_IN_WORDS),
    metavar="KIND",
    help="Failures with this cause, as `why` gives it.",
)
@click.option("--party", multiple=True, type=choice(*PARTIES), help="Failures whose cause names this party.")
@click.option("--escalation", multiple=True, metavar="ID", help="Trials that belong to this escalation.")
@filter_option
@click.option("--all-attempts", is_flag=True, help="Also the attempts that `resume` replaced.")
@reviewer_option
@common_options
def command(
    run_name: str | None,
    silent: bool,
    disputed: bool,
    query: str,
    all_attempts: bool,
    reviewer: str | None,
    location: str | None,
    as_json: bool,
    **given: tuple[str, ...],
) -> None:
    """List the trials of RUN, or of the newest run. Every filter given must hold."""
    parts = [(key, value) for key, values in given.items() for value in values]
    parts += [("is", name) for name, wanted in (("silent", silent), ("disputed", disputed)) if wanted]
    wanted = TrialFilter((*parts, *TrialFilter.parse(query).parts))
    with Store(location) as store:
        found = select_trials(store, find_run(store, run_name), wanted, reviewer, all_attempts=all_attempts)
    if as_json:
        print_json([summary_json(trial) for trial in found])
    elif found:
        rows = [(t.id, t.task, t.repeat, t.verdict, t.end, t.steps, _remarks(t)) for t in found]
        print_table(("id", "task", "repeat", "verdict", "end", "steps", ""), rows)
    else:
        say("No trial matches.")


def _remarks(trial: TrialSummary) -> str:
    flags = [
        name for name in ("silent", "forbidden", "disputed", "steered", "labelled") if getattr(trial, name)
    ]
    replaced = "" if trial.newest else f"attempt {trial.attempt}, replaced"
    return ", ".join(filter(None, [*flags, trial.ruling and f"ruled {trial.ruling}", replaced, trial.error]))
