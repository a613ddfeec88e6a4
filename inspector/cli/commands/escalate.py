import click

from inspector.cli.options import choice, common_options, reviewer_option, trial_argument
from inspector.cli.output import print_json
from inspector.cli.text.escalations import tell_of
from recorder.records.labels import SEVERITIES, Severity
from recorder.review.decisions import check_discrepancy, reviewer_name
from recorder.review.escalating import escalate
from recorder.store.database import Store
from recorder.store.trials import find_trial, load_trial, run_of


@click.command()
@trial_argument
@click.option("--discrepancy", metavar="ID", help="The problem, by its id from `show`. Default: the worst.")
@click.option("--title", help="Default: the cause in words.")
@click.option("--owner", metavar="NAME", help="Who must act.")
@click.option("--severity", type=choice(*SEVERITIES))
@click.option("--note")
@reviewer_option
@common_options
def command(
    reference: str,
    discrepancy: str | None,
    title: str | None,
    owner: str | None,
    severity: Severity | None,
    note: str | None,
    reviewer: str | None,
    location: str | None,
    as_json: bool,
) -> None:
    """Open an escalation for the cause of TRIAL's failure, or join the one that has it. Labels stay."""
    with Store(location) as store:
        trial = find_trial(store, reference)
        check_discrepancy(load_trial(store, trial), discrepancy)
        changed = escalate(
            store,
            run_of(store, trial),
            [trial],
            reviewer_name(reviewer),
            discrepancy=discrepancy,
            title=title,
            owner=owner,
            severity=severity,
            note=note,
        )
    tell_of(changed, trial, as_json)
    if as_json:
        print_json({**changed.escalation.to_json(with_history=True), "opened": changed.opened})
