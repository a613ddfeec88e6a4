import click

from inspector.cli.options import choice, common_options, reviewer_option, trial_argument
from inspector.cli.output import print_json, say
from recorder.records.runs import Ruled, summary_json
from recorder.review.decisions import give_ruling, reviewer_name
from recorder.store.database import Store
from recorder.store.trials import find_trial, load_trial


@click.command()
@trial_argument
@click.option("--verdict", required=True, type=choice("pass", "fail"))
@click.option("--note", required=True, help="Why.")
@reviewer_option
@common_options
def command(
    reference: str, verdict: Ruled, note: str, reviewer: str | None, location: str | None, as_json: bool
) -> None:
    """Settle TRIAL. The machine's verdict stays beside the ruling."""
    with Store(location) as store:
        trial = load_trial(store, find_trial(store, reference))
        give_ruling(store, trial, verdict, note, reviewer_name(reviewer))
        summary = load_trial(store, trial.summary.id).summary
    if as_json:
        print_json(summary_json(summary))
    else:
        say(f"{summary.id} is ruled {verdict}. The machine's verdict is {summary.verdict}.")
