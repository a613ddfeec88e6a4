from typing import Any

import click

from inspector.cli.options import choice, common_options, reviewer_option
from inspector.cli.output import print_json, say
from inspector.cli.text.escalations import print_escalation, print_escalations, warn_of
from recorder.records.escalations import STATUSES
from recorder.records.labels import SEVERITIES
from recorder.review.decisions import reviewer_name
from recorder.review.escalating import change_escalation, resend
from recorder.review.escalations import get_escalation, list_escalations
from recorder.store.database import Store
from recorder.store.escalations import undelivered_events
from recorder.store.trials import find_trial
from recorder.text import counted


@click.command()
@click.argument("number", metavar="[ID]", type=click.IntRange(1), required=False)
@click.option("--status", type=choice(*STATUSES), help="Set it. Without an ID, list only those that have it.")
@click.option("--owner", metavar="NAME", help="Assign it; '' for nobody. Without an ID, list only theirs.")
@click.option("--title")
@click.option("--severity", type=choice(*SEVERITIES))
@click.option("--note", help="Add this to its history.")
@click.option(
    "--take-out", multiple=True, metavar="TRIAL", help="This trial shows another problem. Repeatable."
)
@click.option("--resend", "again", is_flag=True, help="Send the webhook the events that it did not take.")
@reviewer_option
@common_options
def command(
    number: int | None,
    take_out: tuple[str, ...],
    again: bool,
    reviewer: str | None,
    location: str | None,
    as_json: bool,
    **options: Any,
) -> int:
    """List the escalations, or show or change the one with this ID."""
    given = {name: value for name, value in options.items() if value is not None}
    if again and (number or given or take_out):
        raise click.UsageError("--resend takes no ID and no change.")
    if number is None and (take_out or given.keys() - {"status", "owner"}):
        raise click.UsageError("Give the ID of the escalation to change.")
    with Store(location) as store:
        if again:
            return _resend(store, as_json)
        if number is None:
            _list(store, given, as_json)
            return 0
        if given or take_out:
            trials = [find_trial(store, reference) for reference in take_out]
            changed = change_escalation(store, number, reviewer_name(reviewer), take_out=trials, **given)
            warn_of(changed.problems)
            escalation = changed.escalation
        else:
            escalation = get_escalation(store, number)
        if as_json:
            print_json(escalation.to_json(with_history=True))
        else:
            print_escalation(escalation, undelivered_events(store))
    return 0


def _list(store: Store, wanted: dict[str, str], as_json: bool) -> None:
    found = [
        each
        for each in list_escalations(store)
        if all((getattr(each, name) or "") == value for name, value in wanted.items())
    ]
    if as_json:
        print_json([each.to_json() for each in found])
    elif found:
        print_escalations(found)
    else:
        say(
            "No escalation matches."
            if wanted
            else "No escalations yet. `trialscope escalate TRIAL` opens one."
        )


def _resend(store: Store, as_json: bool) -> int:
    owed, problems = resend(store)
    warn_of(problems)
    if as_json:
        print_json({"sent": owed - len(problems), "failed": len(problems)})
    else:
        say(f"Sent {counted(owed - len(problems), 'event')} of {owed:,}.")
    return 1 if problems else 0
