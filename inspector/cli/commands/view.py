import json
import os
import signal
import sys
from pathlib import Path

import click

from inspector.cli.options import reviewer_option, store_option
from inspector.launching import TAB_VARIABLE, ViewOptions

_NO_TERMINAL = (
    "the inspector needs a terminal. `trialscope view --web` serves it to a browser, "
    "and these commands print: runs, report, trials, show, diff, state, queue, labels"
)


@click.command()
@click.argument("target", metavar="[RUN|TRIAL|FILE]", required=False)
@click.option("--step", type=click.IntRange(0), help="Open the TRIAL at this step.")
@click.option("--blind", is_flag=True, help="Hide others' labels on a trial until you have given yours.")
@click.option("--web", is_flag=True, help="Serve it to a browser on this machine.")
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="For --web. Default: any free one.")
@reviewer_option
@store_option
def command(
    target: str | None,
    step: int | None,
    blind: bool,
    web: bool,
    port: int,
    reviewer: str | None,
    location: str | None,
) -> None:
    """Open the inspector, by default on the newest run. A FILE is a store, or a log that `import` reads."""
    if tab := json.loads(os.environ.pop(TAB_VARIABLE, "null")):
        _inspect(location, tab["target"], tab["reviewer"], ViewOptions(**tab["options"]))
        return
    if step is not None and (not target or os.path.isfile(target)):
        raise click.UsageError("--step needs a TRIAL.")
    options = ViewOptions(step, blind=blind)
    if not web and not has_terminal() and "TEXTUAL_DRIVER" not in os.environ:
        from recorder.errors import BadInput

        raise BadInput(_NO_TERMINAL)

    def show(location: str | None, target: str | None) -> None:
        if web:
            from inspector.web.server import serve

            serve(location, target, reviewer, options, port)
        else:
            _inspect(location, target, reviewer, options)

    if target and os.path.isfile(target):
        from inspector.cli.loose_files import store_holding

        with store_holding(Path(target), location) as (held_in, run):
            show(held_in, run)
    else:
        show(location, target)


def has_terminal() -> bool:
    return all(stream is not None and stream.isatty() for stream in (sys.stdin, sys.stdout, sys.stderr))


def _inspect(location: str | None, target: str | None, reviewer: str | None, options: ViewOptions) -> None:
    from inspector.app import Inspector

    app = Inspector(location, target, reviewer, options)
    signal.signal(signal.SIGTERM, lambda *_: app.call_later(app.exit))  # so that the terminal is put back
    if error := app.run():
        raise error
    if app.return_code:
        sys.exit(app.return_code)
