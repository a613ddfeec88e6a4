import json

import click

from inspector.cli.options import common_options, trial_argument
from inspector.cli.output import print_json, say, warn
from recorder.review.trial_reader import TrialReader
from recorder.state.tables import kept_part
from recorder.store.database import Store
from recorder.store.trials import find_trial, load_trial


@click.command()
@trial_argument
@click.option("--step", type=click.IntRange(0), help="0 is the initial state. Default: the last.")
@common_options
def command(reference: str, step: int | None, location: str | None, as_json: bool) -> None:
    """Print the whole state of TRIAL after a step, as JSON."""
    with Store(location) as store:
        state = TrialReader(load_trial(store, find_trial(store, reference))).state(step)
    state, note = kept_part(state)
    if note:
        warn(note)
    if as_json:
        print_json(state)
    else:
        say(json.dumps(state, indent=2))
