import click

from inspector.cli.options import choice, common_options, markdown_option, refuse_both
from inspector.cli.output import print_json, print_table, say, warn
from recorder.errors import BadInput
from recorder.formats.exporters.summary import comparison_summary
from recorder.review.comparison import CHANGES, Comparison, SideBySide, side_by_side
from recorder.review.graded_run import find_grading
from recorder.store.database import Store
from recorder.text import counted, one_line
from recorder.wording.figures import figure_rows, score_text


@click.command()
@click.argument("names", metavar="RUN RUN...", nargs=-1, required=True)
@click.option(
    "--by",
    type=choice("task", "tag"),
    help="Print a table of these by runs. With three runs or more, the default is task.",
)
@click.option("--tag", "tags", multiple=True, metavar="T", help="Only the tasks with this tag. Repeatable.")
@click.option("--ruled", is_flag=True, help="Count a ruling in place of the machine's verdict.")
@click.option("--fail-if-worse", is_flag=True, help="Exit 1 if the last run is worse, beyond noise.")
@click.option(
    "--max-broken",
    type=click.IntRange(0),
    metavar="N",
    help="Exit 1 if more tasks than this passed every time in the first run, and not in the last.",
)
@markdown_option
@common_options
def command(
    names: tuple[str, ...],
    by: str | None,
    tags: tuple[str, ...],
    ruled: bool,
    fail_if_worse: bool,
    max_broken: int | None,
    markdown: bool,
    location: str | None,
    as_json: bool,
) -> int:
    """Set runs side by side, and compare the last with the first. RUN@1 is a run under its first grading."""
    refuse_both(as_json, markdown)
    if len(names) < 2:
        raise click.UsageError("Give two runs or more.")
    with Store(location) as store:
        compared = side_by_side(store, [find_grading(store, name) for name in names], ruled=ruled, tags=tags)
        comparison = compared.comparison
        if not comparison.tasks:
            raise BadInput(one_line(" ".join([comparison.finding, *comparison.notes]), 600))
        if as_json:
            print_json(compared.to_json())
        elif markdown:
            say(comparison_summary(compared).rstrip())
        else:
            _print_tables(compared, by or ("task" if len(names) > 2 else None))
            _print_changes(comparison)
    unmet = [comparison.finding] if fail_if_worse and comparison.conclusion in ("worse", "unknown") else []
    if max_broken is not None and len(broken := comparison.tasks_that_are("broken")) > max_broken:
        listed = one_line(", ".join(each.task for each in broken))
        unmet.append(f"{counted(len(broken), 'task')} broken, where at most {max_broken} may be: {listed}")
    if max_broken is not None and comparison.left_out:
        unseen = counted(len(comparison.left_out), "task")
        warn(f"--max-broken could not judge {unseen}, which the first or the last run has not scored.")
    for reason in unmet:
        warn(f"Gate not met: {reason}")
    return 1 if unmet else 0


def _print_tables(compared: SideBySide, by: str | None) -> None:
    names = [column.name for column in compared.columns]
    models = ["model", *(column.shown_model for column in compared.columns)]
    print_table(["run", *names], [models, *figure_rows(compared.columns)])
    if len(names) > 2 and compared.shared < len(compared.by_task):
        say(f"These figures cover the {counted(compared.shared, 'task')} that every run has scored.")
    if by:
        say()
        if rows := compared.by_task if by == "task" else compared.by_tag:
            print_table([by, *names], [[name, *map(score_text, scores)] for name, scores in rows.items()])
        else:
            say("No task has a tag.")
    if len(names) > 2:
        say(f"\n{one_line(names[-1])} against {one_line(names[0])}:")


def _print_changes(comparison: Comparison) -> None:
    say(f"\n{comparison.finding}\n")
    groups = {change: comparison.tasks_that_are(change) for change in CHANGES}
    counts = ", ".join(f"{len(tasks):,} {change}" for change, tasks in groups.items())
    say(f"{counted(len(comparison.tasks), 'task')}: {counts}")
    moved = [each for change in CHANGES[:3] for each in groups[change] if each.before != each.after]
    if moved:
        print_table(
            None,
            [(t.change, t.task, f"{score_text(t.before)} -> {score_text(t.after)}") for t in moved],
            "  ",
        )
    if causes := [each for each in comparison.causes if each.change != "both"]:
        say("\nSymptoms:")
        causes.sort(key=lambda each: each.change != "new")
        print_table(None, [(c.change, *c.cause, counted(c.before or c.after, "trial")) for c in causes], "  ")
    if comparison.notes:
        say("\n" + "\n".join(one_line(note, 600) for note in comparison.notes))
