"""The options that say who the agent is and how far it may go. Their names are fields of `RunSettings`."""

from typing import Any

import click

from inspector.cli.options import Number, together
from recorder.limits import REPEATS
from recorder.state.codec import Json, parse

_PRICES = ("input", "output", "cached", "cache_write")
_POSITIVE = Number(0, min_open=True)


def _options(
    _context: click.Context, _parameter: click.Parameter, given: tuple[str, ...]
) -> dict[str, Json] | None:
    options = {}
    for pair in given:
        name, equals, text = pair.partition("=")
        if not name or not equals:
            raise click.BadParameter(f"{pair!r} is not NAME=VALUE")
        try:
            options[name] = parse(text)
        except ValueError:
            options[name] = text
    return options or None


def _prices(context: click.Context, parameter: click.Parameter, given: str | None) -> dict[str, float] | None:
    if given is None:
        return None
    if not 2 <= len(parts := given.split(",")) <= len(_PRICES):
        raise click.BadParameter("give at least two prices, such as 2.5,10")
    return {
        name: Number(0).convert(part, parameter, context) for name, part in zip(_PRICES, parts, strict=False)
    }


price_option = click.option(
    "--price", "prices", callback=_prices, metavar="IN,OUT[,CACHED[,WRITE]]", help="Per million tokens."
)

limit_options = together(
    click.option("--concurrency", type=click.IntRange(1, 1024), help="Trials at once. Default: 16."),
    click.option("--rate-limit", type=_POSITIVE, metavar="PER_MINUTE", help="Most requests to the model."),
    click.option("--max-cost", type=_POSITIVE, help="Stop the run at this cost. Needs --price."),
    click.option("--max-tokens", type=click.IntRange(1), help="Stop the run at this many tokens in all."),
)

agent_options = together(
    click.option(
        "--model", help="openai/NAME, responses/NAME, anthropic/NAME, or scripted/reference|noop|FILE."
    ),
    click.option("--agent", metavar="CMD", help="Your own agent program, in place of --model."),
    click.option("--relay", is_flag=True, default=None, help="Record the model traffic of --agent."),
    click.option("--base-url", metavar="URL", help="A compatible server. It needs no key."),
    click.option(
        "--option",
        "options",
        multiple=True,
        callback=_options,
        metavar="NAME=VALUE",
        help="A request field, such as temperature=0.",
    ),
    click.option("--stream/--no-stream", default=None, help="Default: stream."),
    click.option("--retries", type=click.IntRange(0), help="Of a failed model request. Default: 5."),
    price_option,
    click.option("--user-model", metavar="MODEL", help="Plays the user in tasks that have `instructions`."),
    click.option("--user-base-url", metavar="URL"),
    click.option("--judge-model", metavar="MODEL", help="Judges each task's `rubric`."),
    click.option("--judge-base-url", metavar="URL"),
    click.option("--repeats", type=click.IntRange(1, REPEATS), help="Trials of each task. Default: 1."),
    click.option("--max-steps", type=click.IntRange(1), help="Calls in a trial. Default: 100."),
    click.option("--timeout", type=_POSITIVE, metavar="SECONDS", help="For a whole trial. --agent: 600."),
    limit_options,
)


def given(options: dict[str, Any]) -> dict[str, Any]:
    """The options that the user set."""
    return {name: value for name, value in options.items() if value is not None}


def require_one_agent(options: dict[str, Any]) -> None:
    """With neither, the suite's own agent is run."""
    if options["model"] and options["agent"] and not options["model"].startswith("scripted/"):
        raise click.UsageError("Give either --model or --agent. Only a scripted model goes with an agent.")
