import sys

import click

from inspector.cli.options import common_options
from inspector.cli.output import print_json, say
from inspector.cli.text.escalations import warn_of
from recorder.review.escalating import note_regressions
from recorder.store.database import Store
from recorder.store.runs import delete_run, find_run
from recorder.text import one_line


@click.command()
@click.argument("names", metavar="RUN...", nargs=-1, required=True)
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
@common_options
def command(names: tuple[str, ...], yes: bool, location: str | None, as_json: bool) -> None:
    """Delete each RUN with its trials and labels. This cannot be undone. Escalations stay."""
    with Store(location) as store:
        runs = [find_run(store, name) for name in dict.fromkeys(names)]
        listed = one_line(", ".join(run.name for run in runs))
        if not yes and not sys.stdin.isatty():
            raise click.UsageError("There is no terminal to ask on. Add --yes to delete.")
        if not yes and not click.confirm(f"Delete {listed}, with all trials and labels?", err=True):
            runs = []
        if runs:
            warn_of(note_regressions(store))  # while the runs can still show them
        for run in runs:
            delete_run(store, run.id)
    if as_json:
        print_json({"deleted": [run.name for run in runs]})
    else:
        say(f"Deleted {listed}." if runs else "Nothing was deleted.")
