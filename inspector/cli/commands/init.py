import shlex
from pathlib import Path

import click

from inspector.cli.options import common_options
from inspector.cli.output import print_json, say
from recorder.starter import write_starter


@click.command()
@click.argument("folder", metavar="[DIR]", default=".", type=click.Path(path_type=Path))
@common_options
def command(folder: Path, location: str | None, as_json: bool) -> None:
    """Write a small working suite to edit, in DIR or here. It never overwrites a file."""
    files = [str(file) for file in write_starter(folder)]
    if as_json:
        print_json({"files": files})
        return
    suite = shlex.quote(str(folder / "suite.yaml"))
    script = shlex.quote(f"scripted/{folder / 'script.yaml'}")
    say(f"Wrote {', '.join(files)}. Next:\n")
    say(f"  trialscope validate {suite}")
    say(f"  trialscope run {suite} --model {script} --repeats 4")
    say("  trialscope view")
