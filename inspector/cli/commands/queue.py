from collections.abc import Sequence

import click

from inspector.cli.options import choice, common_options, filter_option, reviewer_option, run_argument
from inspector.cli.output import print_json, print_table, say
from recorder.review.queue import Group, new_first, queue_by_why, queue_of, standing_counts
from recorder.review.selection import selected_ids
from recorder.store.database import Store
from recorder.store.filtering import TrialFilter
from recorder.store.runs import find_run
from recorder.text import one_line


@click.command()
@run_argument
@click.option(
    "--by",
    type=choice("path", "why"),
    default="path",
    help="Group by symptom (the default), or put each failure in the one group of its cause.",
)
@filter_option
@click.option("--unreviewed", is_flag=True, help="Only the trials that you have not labelled.")
@reviewer_option
@common_options
def command(
    run_name: str | None,
    by: str,
    query: str,
    unreviewed: bool,
    reviewer: str | None,
    location: str | None,
    as_json: bool,
) -> None:
    """Group the failures of RUN, so that one decision settles many. Hand-offs come first."""
    wanted = TrialFilter.parse(f"unreviewed:me {query}" if unreviewed else query)
    with Store(location) as store:
        run = find_run(store, run_name)
        grouped = queue_by_why if by == "why" else queue_of
        groups = grouped(store, run, selected_ids(store, run, wanted, reviewer))
    if as_json:
        print_json([group.to_json() for group in groups])
    elif groups:
        _print(groups, by)
    else:
        say("No failure matches the filter." if wanted.parts else "Nothing to review: no trial failed.")


def _print(groups: Sequence[Group], by: str) -> None:
    about = ("tool", "party", "kind", "why") if by == "why" else ("kind", "pattern", "tool")
    header, rows = ["trials", "reviewed", *about, "for example"], []
    if escalated := any(group.escalation for group in groups):
        say(standing_counts(groups))
        header.append("escalation")
    for group in new_first(groups):
        cause = (group.cause.tool, group.party, group.cause.kind, group.words) if by == "why" else group.cause
        standing = [f"{group.standing} {group.escalation or ''}"] if escalated else []
        rows.append([len(group.trials), len(group.reviewed), *cause, group.trials[0], *standing])
    print_table(header, rows)
    if handed_off := [entry for group in groups for entry in group.known.items()]:
        say("\nHanded off, until you `rule` on them:")
        for trial, known in handed_off:
            say(f"{trial}  {one_line(known, 1000)}")
