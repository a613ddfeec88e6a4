import click

from inspector.cli.options import choice, common_options, reviewer_option, trial_argument
from inspector.cli.output import print_json, say
from inspector.cli.text.escalations import tell_of
from recorder.records.labels import LABELS, SEVERITIES, Label, Severity, parse_label
from recorder.review.decisions import give_label, reviewer_name
from recorder.review.escalating import escalate_labels
from recorder.store.database import Store
from recorder.store.trials import find_trial, load_trial, run_of


@click.command()
@trial_argument
@click.option(
    "--as",
    "name",
    metavar="LABEL[/WORD]",
    shell_complete=lambda _context, _parameter, start: [each for each in LABELS if each.startswith(start)],
    help=f"One of {', '.join(LABELS)}. Your own word may follow, as in agent_error/never_looked_up.",
)
@click.option("--remove", is_flag=True, help="Take back your label instead. The history keeps both.")
@click.option("--discrepancy", metavar="ID", help="Label one discrepancy, by its id from `show`.")
@click.option("--step", type=click.IntRange(0), help="Label one step.")
@click.option("--severity", type=choice(*SEVERITIES))
@click.option("--note")
@reviewer_option
@common_options
def command(
    reference: str,
    name: str | None,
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
    kind, detail = (None, None) if name is None else parse_label(name)
    with Store(location) as store:
        trial = load_trial(store, find_trial(store, reference))
        label = Label(
            trial.summary.id, kind, reviewer_name(reviewer), discrepancy, step, severity, note, detail=detail
        )
        give_label(store, trial, label)
        escalated = escalate_labels(store, run_of(store, label.trial), [label])
    if as_json:
        print_json(label.to_json())
    else:
        done = f"labelled it {label.name}" if kind else "took back their label"
        say(f"{label.reviewer} {done} ({label.trial}).")
    for changed in escalated:
        tell_of(changed, label.trial, as_json)
