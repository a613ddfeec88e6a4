import sys
from pathlib import Path

import click

from inspector.cli.options import choice, common_options, run_argument
from inspector.cli.output import print_json, warn, while_read
from recorder.formats.exporting import WRITERS, encoded, export_run, format_for
from recorder.store.database import Store
from recorder.store.runs import find_run


@click.command()
@run_argument
@click.option("--format", "format_name", type=choice(*WRITERS), help="Default: by the file's suffix.")
@click.option(
    "-o",
    "--output",
    "file",
    metavar="FILE",
    required=True,
    type=click.Path(allow_dash=True, readable=False),
    help="A name that ends in .gz is compressed. - is stdout.",
)
@common_options
def command(
    run_name: str | None, format_name: str | None, file: str, location: str | None, as_json: bool
) -> None:
    """Write RUN to a file.

    \b
    jsonl        everything, labels included; `import` reads it
    csv          a row for each trial
    junit        a test case for each trial, for a CI server
    html         one page with the grid, plots and diffs
    escalations  what reviewers escalated, as Markdown
    """
    if not (format_name := format_name or format_for(Path(file))):
        raise click.UsageError(f"Give --format, one of: {', '.join(WRITERS)}.")
    if file == "-" and as_json:
        raise click.UsageError("--json and `-o -` would both write to stdout.")
    with Store(location) as store:
        run = find_run(store, run_name)
        if file == "-":
            with while_read(sys.stdout):
                sys.stdout.buffer.writelines(encoded(store, run, format_name))
            return
        export_run(store, run, format_name, Path(file))
    warn(f"Wrote {run.name} to {file}")
    if as_json:
        print_json({"run": run.name, "format": format_name, "file": file})
