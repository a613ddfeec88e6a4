import click

from inspector.cli.options import common_options, reviewer_option, run_argument
from inspector.cli.output import print_json, print_table, say
from recorder.records.labels import current_labels, visible_to
from recorder.review.decisions import reviewer_name
from recorder.store.database import Store
from recorder.store.reviews import label_history
from recorder.store.runs import find_run


@click.command()
@run_argument
@click.option("--history", is_flag=True, help="Every label ever given, replaced and taken back ones too.")
@click.option("--blind", is_flag=True, help="Hide what others said of the trials that you have not labelled.")
@reviewer_option
@common_options
def command(
    run_name: str | None,
    history: bool,
    blind: bool,
    reviewer: str | None,
    location: str | None,
    as_json: bool,
) -> None:
    """List each reviewer's current labels in RUN."""
    with Store(location) as store:
        given = label_history(store, find_run(store, run_name))
    if blind:
        given = visible_to(reviewer_name(reviewer), given)
    shown = given if history else current_labels(given)
    if as_json:
        print_json([label.to_json() for label in shown])
    elif shown:
        rows = [
            (
                x.trial,
                x.name or "(taken back)",
                x.reviewer,
                x.discrepancy,
                x.step,
                x.severity,
                x.at[:16],
                x.note,
            )
            for x in shown
        ]
        print_table(
            ("trial", "label", "reviewer", "discrepancy", "step", "severity", "at (UTC)", "note"), rows
        )
    else:
        say("No labels yet.")
