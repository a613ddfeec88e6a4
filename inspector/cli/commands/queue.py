import click

from inspector.cli.options import common_options, run_argument
from inspector.cli.output import print_json, print_table, say
from inspector.text import one_line
from recorder.review.queue import queue_of
from recorder.store.database import Store
from recorder.store.runs import find_run


@click.command()
@run_argument
@common_options
def command(run_name: str | None, location: str | None, as_json: bool) -> None:
    """Group the failures of RUN by cause, worst first. Hand-offs come before all."""
    with Store(location) as store:
        groups = queue_of(store, find_run(store, run_name))
    if as_json:
        print_json([group.to_json() for group in groups])
    elif groups:
        rows = [(len(group.trials), len(group.reviewed), *group.cause, group.trials[0]) for group in groups]
        print_table(("trials", "reviewed", "kind", "pattern", "tool", "for example"), rows)
        if handed_off := [entry for group in groups for entry in group.known.items()]:
            say("\nHanded off, until you `rule` on them:")
            for trial, known in handed_off:
                say(f"{trial}  {one_line(known, 1000)}")
    else:
        say("Nothing to review: no trial failed.")
