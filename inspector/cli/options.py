"""Options that many commands share. Each module of this package names its command `command`."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import click

Decorator: TypeAlias = Callable[[Callable[..., Any]], Callable[..., Any]]

store_option = click.option(
    "--store",
    "location",
    metavar="PATH_OR_URL",
    help="A file or a postgresql:// URL. Default: TRIALSCOPE_STORE, else ./trialscope.db.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
markdown_option = click.option("--markdown", is_flag=True, help="Print a summary for a pull request.")
filter_option = click.option("--filter", "query", default="", help="As typed after / in the inspector.")
reviewer_option = click.option(
    "--reviewer", help="Who decides. Default: TRIALSCOPE_REVIEWER, else your login."
)
suite_option = click.option(
    "--suite", type=click.Path(path_type=Path), help="Default: the run's own. An imported run has none."
)
trial_argument = click.argument("reference", metavar="TRIAL")


def together(*decorators: Decorator) -> Decorator:
    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def _keep_run(context: click.Context, _parameter: click.Parameter, name: str | None) -> None:
    context.meta["run"] = name


def _either_run(context: click.Context, _parameter: click.Parameter, name: str | None) -> str | None:
    flagged: str | None = context.meta.get("run")
    if None not in (name, flagged) and name != flagged:
        raise click.UsageError("Give either RUN or --run.")
    return flagged if name is None else name


common_options = together(store_option, json_option)
run_argument = together(
    click.argument("run_name", metavar="[RUN]", required=False, callback=_either_run),
    click.option(
        "--run", metavar="RUN", is_eager=True, expose_value=False, callback=_keep_run, help="The same as RUN."
    ),
)


def refuse_both(as_json: bool, markdown: bool) -> None:
    if as_json and markdown:
        raise click.UsageError("Give either --json or --markdown.")


def choice(*names: str) -> click.Choice[str]:
    return click.Choice(names, case_sensitive=False)


class Number(click.FloatRange):
    """A range of numbers that also refuses NaN, which Click lets through."""

    name = "number"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        number: float = super().convert(value, param, ctx)
        if not math.isfinite(number):
            self.fail(f"{value} is not a number.", param, ctx)
        return number
