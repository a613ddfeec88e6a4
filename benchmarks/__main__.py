"""Runs the benchmarks and prints a Markdown table."""

import os
import platform
import sys
import tempfile
from importlib import import_module
from pathlib import Path

import click

from benchmarks.measuring import Bench, Row, Skipped

NAMES = (
    "throughput",
    "sdk",
    "step",
    "growth",
    "databases",
    "disk",
    "study",
    "why",
    "own_tools",
    "replay",
    "services",
    "screen",
    "startup",
)


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(NAMES))
@click.option(
    "--tau-bench",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    envvar="TAU_BENCH_CHECKOUT",
    help="A checkout of sierra-research/tau-bench, for its airline data and its GPT-4o log.",
)
@click.option("--inspect-python", default=sys.executable, help="A Python that has inspect-ai.")
def main(names: tuple[str, ...], tau_bench: Path | None, inspect_python: str) -> None:
    """Run the named benchmarks, or all."""
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each start of a program would time the compiler
    click.echo(f"Python {platform.python_version()}, {os.cpu_count()} cores, {platform.system()}\n")
    click.echo("| Work | Ours | Beside | Theirs | Ratio | Goal | Met |\n|---|--:|---|--:|--:|--:|---|")
    for name in names or NAMES:
        with tempfile.TemporaryDirectory() as folder:
            try:
                for row in import_module(f"benchmarks.{name}").rows(
                    Bench(Path(folder), tau_bench, inspect_python)
                ):
                    click.echo(_line(row))
            except Skipped as reason:
                click.echo(f"Skipped in {name}: it {reason}.", err=True)


def _line(row: Row) -> str:
    ours, theirs = (f"{_figure(value)} {row.unit}" for value in (row.ours, row.theirs))
    goal = f"{'≥' if row.at_least else '≤'} {row.goal:,g}x"
    cells = (
        row.work,
        ours,
        row.beside,
        theirs,
        f"{_figure(row.ratio)}x",
        goal,
        "yes" if row.met else "**no**",
    )
    return f"| {' | '.join(cells)} |"


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


main()
