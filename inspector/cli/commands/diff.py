import click

from inspector.cli.options import common_options, trial_argument
from inspector.cli.output import print_json, say
from inspector.cli.text.diff import print_changes, print_discrepancies
from recorder.review.trial_reader import TrialReader
from recorder.state.diff import changes
from recorder.store.database import Store
from recorder.store.trials import find_trial, load_trial


@click.command()
@trial_argument
@click.option("--step", type=click.IntRange(0), help="Default: the last.")
@click.option(
    "--against",
    default="expected",
    metavar="expected|initial|previous|TRIAL",
    help="Another trial stands for its last state. Default: expected.",
)
@click.option("--full", is_flag=True, help="List every row of a large change.")
@common_options
def command(
    reference: str, step: int | None, against: str, full: bool, location: str | None, as_json: bool
) -> None:
    """Compare the state of TRIAL after a step with another."""
    with Store(location) as store:
        reader = TrialReader(load_trial(store, find_trial(store, reference)))
        state = reader.state(step)
        if against.lower() == "expected":
            found = reader.against_expected(step)
            if not (found or as_json or reader.judge):
                say("Its log has no expected state. Try --against initial, or `import --suite`.")
                return
            if as_json:
                print_json([each.to_json() for each in found])
            else:
                print_discrepancies(reader.trial, found, full=full)
            return
        if against.lower() == "initial":
            changed = reader.against_initial(step)
        elif against.lower() == "previous":
            changed = reader.against_previous(step)
        else:
            changed = changes(
                TrialReader(load_trial(store, find_trial(store, against))).state(), state, reader.keys
            )
    if as_json:
        print_json([change.to_json() for change in changed])
    elif changed:
        print_changes(changed, full=full)
    else:
        say("The states are the same.")
