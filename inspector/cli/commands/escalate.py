import click

from inspector.cli.options import choice, common_options, reviewer_option, trial_argument
from inspector.cli.output import print_json, say, warn
from inspector.cli.text.escalations import tell_of
from recorder.errors import BadInput
from recorder.records.labels import SEVERITIES, Severity
from recorder.review.decisions import check_discrepancy, reviewer_name
from recorder.review.escalating import EscalationPreview, escalate, preview_escalation, problem_of
from recorder.store.database import Store
from recorder.store.trials import find_trial, load_trial, run_of
from recorder.text import one_line


@click.command()
@trial_argument
@click.option(
    "--by",
    type=choice("path", "why"),
    default="path",
    help="Take in the failures with the same discrepancy (the default), or with the same cause.",
)
@click.option("--discrepancy", metavar="ID", help="For --by path, its id from `show`. Default: the worst.")
@click.option("--title", help="For a new escalation. Default: the problem in words.")
@click.option("--owner", metavar="NAME", help="Who must act.")
@click.option("--severity", type=choice(*SEVERITIES))
@click.option("--note")
@click.option(
    "--dry-run", is_flag=True, help="Only say what it would open or join, and with how many trials."
)
@reviewer_option
@common_options
def command(
    reference: str,
    by: str,
    discrepancy: str | None,
    title: str | None,
    owner: str | None,
    severity: Severity | None,
    note: str | None,
    dry_run: bool,
    reviewer: str | None,
    location: str | None,
    as_json: bool,
) -> None:
    """Open an escalation for TRIAL's failure, or join the one that its problem has. Labels stay."""
    if by == "why" and discrepancy:
        raise click.UsageError("--discrepancy is for --by path.")
    with Store(location) as store:
        trial = load_trial(store, find_trial(store, reference))
        name, run = trial.summary.id, run_of(store, trial.summary.id)
        check_discrepancy(trial, discrepancy)
        problem = problem_of(store, run, name, by == "why", discrepancy)
        if by == "why" and not problem.by_why:
            raise BadInput(f"trial {name} is not a failure, so it has no cause; use --by path")
        if dry_run:
            _print_preview(preview_escalation(store, run, problem, [name]), as_json)
            return
        changed = escalate(
            store,
            run,
            [name],
            reviewer_name(reviewer),
            problem=problem,
            title=title,
            owner=owner,
            severity=severity,
            note=note,
        )
    tell_of(changed, name, as_json)
    escalation = changed.escalation
    if title and not changed.opened and title.strip() != escalation.title:
        other = "" if problem.by_why else " If this is another problem, give --by why or --discrepancy ID."
        warn(f"Its title stays; `trialscope escalations {escalation.id} --title` changes it.{other}")
    if as_json:
        print_json({**escalation.to_json(with_history=True), "opened": changed.opened})


def _print_preview(preview: EscalationPreview, as_json: bool) -> None:
    if as_json:
        print_json({**preview._asdict(), "joins": preview.joins and preview.joins.id})
    else:
        say(one_line(preview.in_words, 1000))
