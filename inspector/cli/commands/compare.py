import click

from inspector.cli.options import common_options
from inspector.cli.output import print_json, print_table, say, warn
from inspector.text import counted, one_line, percent
from recorder.errors import BadInput
from recorder.review.comparison import CHANGES, ComparedRun, Comparison, compare_runs, find_grading
from recorder.store.database import Store


@click.command()
@click.argument("before", metavar="RUN")
@click.argument("after", metavar="RUN")
@click.option("--ruled", is_flag=True, help="Count a ruling in place of the machine's verdict.")
@click.option("--fail-if-worse", is_flag=True, help="Exit 1 if the second run is worse, beyond noise.")
@common_options
def command(
    before: str, after: str, ruled: bool, fail_if_worse: bool, location: str | None, as_json: bool
) -> int:
    """Compare the second RUN with the first, task by task. RUN@1 is a run under its first grading."""
    with Store(location) as store:
        comparison = compare_runs(store, find_grading(store, before), find_grading(store, after), ruled=ruled)
    if not comparison.tasks:
        raise BadInput(one_line(" ".join([comparison.finding, *comparison.notes]), 600))
    if as_json:
        print_json(comparison.to_json())
    else:
        _print(comparison)
    if fail_if_worse and comparison.conclusion in ("worse", "unknown"):
        warn(f"Gate not met: {comparison.finding}")
        return 1
    return 0


def _print(comparison: Comparison) -> None:
    columns = [_column(comparison.before), _column(comparison.after)]
    rows = [(name, *(column[name] or "-" for column in columns)) for name in columns[0]]
    print_table(None, [row for row in rows if row[1:] != ("-", "-")])
    say(f"\n{comparison.finding}\n")
    groups = {change: [each for each in comparison.tasks if each.change == change] for change in CHANGES}
    counts = ", ".join(f"{len(tasks):,} {change}" for change, tasks in groups.items())
    say(f"{counted(len(comparison.tasks), 'task')}: {counts}")
    moved = [each for change in CHANGES[:3] for each in groups[change] if each.before != each.after]
    if moved:
        print_table(
            None, [(t.change, t.task, "{}/{} -> {}/{}".format(*t.before, *t.after)) for t in moved], "  "
        )
    if causes := [each for each in comparison.causes if each.change != "both"]:
        say("\nCauses:")
        causes.sort(key=lambda each: each.change != "new")
        print_table(None, [(c.change, *c.cause, counted(c.before or c.after, "trial")) for c in causes], "  ")
    if comparison.notes:
        say("\n" + "\n".join(one_line(note, 600) for note in comparison.notes))


def _column(side: ComparedRun) -> dict[str, str | None]:
    cost, tokens = side.cost_per_success, side.tokens_per_success
    return {
        "run": side.name,
        "model": side.model,
        "passed": f"{side.passed:,} of {side.scored:,}",
        "pass@1": percent(side.pass_at_1),
        "cost per success": None if cost is None else f"{cost:,.4f}",
        "tokens per success": None if tokens is None else f"{tokens:,.0f}",
    }
