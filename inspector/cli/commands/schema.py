import click

from inspector.cli.options import common_options
from inspector.cli.output import print_json, say
from recorder.state.codec import to_text
from recorder.suite.schema import suite_schema


@click.command()
@common_options
def command(location: str | None, as_json: bool) -> None:
    """Print the JSON Schema of a suite, for an editor to complete and check its keys."""
    if as_json:
        print_json(suite_schema())
    else:
        say(to_text(suite_schema(), indent=2))
