import click

from inspector.cli.options import choice, common_options, reviewer_option, trial_argument
from inspector.cli.output import print_json, say
from recorder.records.labels import LABELS, SEVERITIES, Label, LabelName, Severity
from recorder.review.decisions import give_label, reviewer_name
from recorder.store.database import Store
from recorder.store.trials import find_trial, load_trial


@click.command()
@trial_argument
@click.option("--as", "name", type=choice(*LABELS))
@click.option("--remove", is_flag=True, help="Take back your label instead. The history keeps both.")
@click.option("--discrepancy", metavar="ID", help="Label one discrepancy, by its id from `show`.")
@click.option("--step", type=click.IntRange(0), help="Label one step.")
@click.option("--severity", type=choice(*SEVERITIES))
@click.option("--note")
@reviewer_option
@common_options
def command(
    reference: str,
    name: LabelName | None,
    remove: bool,
    discrepancy: str | None,
    step: int | None,
    severity: Severity | None,
    note: str | None,
    reviewer: str | None,
    location: str | None,
    as_json: bool,
) -> None:
    """Label TRIAL, or a part of it. Your later label on the same thing replaces this one."""
    if (name is None) != remove:
        raise click.UsageError("Give either --as LABEL or --remove.")
    with Store(location) as store:
        trial = load_trial(store, find_trial(store, reference))
        label = Label(trial.summary.id, name, reviewer_name(reviewer), discrepancy, step, severity, note)
        give_label(store, trial, label)
    if as_json:
        print_json(label.to_json())
    else:
        say(f"{label.reviewer} {f'labelled it {name}' if name else 'took back their label'} ({label.trial}).")
