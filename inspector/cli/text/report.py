"""A report in words that keep the three pass figures apart."""

from inspector.cli.output import print_json, print_table, say
from recorder.review.metrics import Figures
from recorder.review.report import Report
from recorder.text import counted, percent
from recorder.wording.coverage import never_applied
from recorder.wording.figures import Metric, metrics_of, pass_at_1, review_notes, solved_always, unscored
from recorder.wording.replays import replay_notes

_MOST_COLUMNS = 10
_MOST_ROWS = 10


def print_report(report: Report, as_json: bool) -> None:
    if as_json:
        print_json(report.to_json())
        return
    run, figures = report.run, report.machine
    size = f"{counted(run.tasks, 'task')} x {counted(run.repeats, 'repeat')}"
    status = "" if run.status == "finished" else f" · {run.status}"
    say(f"{run.name} · {run.shown_model} · {size}{status}")
    say(_counts(figures) + "\n")
    if _scored(figures) or _scored(report.ruled):
        _headline(report)
    else:
        say("No trial was scored, so there are no figures.")
    if run.repeats > 1 and _scored(figures):
        say()
        _curves(figures)
    if report.by_tag is not None:
        say()
        _tags(report.by_tag)
    if notes := _notes(report):
        say("\n" + "\n".join(notes))
    _listing("Broken rules:", [(rule, counted(n, "trial")) for rule, n in report.broken_rules.items()])
    _listing("Tasks that may be at fault:", [(each.task, each.reason) for each in report.suspect_tasks])


def _scored(figures: Figures) -> int:
    return figures.passed + figures.failed


def _tags(by_tag: dict[str, Report]) -> None:
    rows = [
        (
            tag,
            each.machine.tasks,
            f"{each.machine.passed:,} of {_scored(each.machine):,}" if _scored(each.machine) else "-",
            _in_full(pass_at_1(each.machine)),
            _in_full(solved_always(each.machine)),
        )
        for tag, each in by_tag.items()
    ]
    if rows:
        print_table(("tag", "tasks", "passed", "pass@1", "solved every time"), rows, "  ")
    else:
        say("No task has a tag.")


def _listing(title: str, rows: list[tuple[str, str]]) -> None:
    if rows:
        say(f"\n{title}")
        print_table(None, rows[:_MOST_ROWS], "  ")
    if len(rows) > _MOST_ROWS:
        say(f"  and {len(rows) - _MOST_ROWS:,} more, which --json lists")


def _counts(figures: Figures) -> str:
    others = ", ".join(f"{count:,} {name}" for name, count in unscored(figures).items())
    scored = f"{counted(figures.trials, 'trial')}: {figures.passed:,} passed, {figures.failed:,} failed"
    return scored + (f"; not scored: {others}" if others else "")


def _headline(report: Report) -> None:
    columns = [report.machine, report.ruled] if report.review.rulings else [report.machine]
    header = ("", "", "machine", "with rulings") if report.review.rulings else None
    rows = zip(*map(metrics_of, columns), strict=True)
    print_table(header, [(row[0].name, row[0].meaning, *map(_in_full, row)) for row in rows], "  ")


def _in_full(metric: Metric) -> str:
    return metric.value + metric.remark


def _curves(figures: Figures) -> None:
    ks = list(figures.pass_at)
    if len(ks) > _MOST_COLUMNS // 2 + 1:
        ks = [k for k in ("1", "2", "3", "5", "10") if int(k) < len(ks)] + ks[-1:]

    def row(name: str, values: dict[str, float | None]) -> list[str]:
        return [name, *("-" if values[k] is None else f"{values[k]:.3f}" for k in ks)]

    rows = [
        row("pass@k  any of k tries passes", figures.pass_at),
        row("pass^k  all of k tries pass", figures.pass_all),
    ]
    if len(set(figures.tasks_at.values())) > 1:
        rows.append(["tasks with k scored trials", *(str(figures.tasks_at[k]) for k in ks)])
    print_table(["estimated for k =", *ks], rows, "  ")


def _notes(report: Report) -> list[str]:
    figures, spending = report.machine, report.spending
    notes = replay_notes(report)
    if (figures.errors or figures.retried) and _scored(figures):
        reruns = f" ({counted(figures.retried, 'rerun')} left out)" if figures.retried else ""
        notes.append(
            f"First attempts with errors as failures{reruns}: pass@1 {percent(figures.pass_at_1_floor)}."
        )
    if figures.forbidden:
        notes.append(f"Forbidden changes: {counted(figures.forbidden, 'trial')}.")
    if report.regressed:
        numbers = ", ".join(map(str, report.regressed))
        notes.append(f"Regressed: {counted(len(report.regressed), 'escalation')} ({numbers}).")
    if report.seconds.p50 is not None:
        notes.append(
            "Seconds a trial: {:,.2f} at the median, {:,.2f} at the 95th percentile.".format(*report.seconds)
        )
    if spending.input_tokens is not None:
        notes.append(f"Tokens: {spending.input_tokens:,} in, {spending.output_tokens or 0:,} out.")
    if spending.cost is not None:
        notes.append(f"Cost: {spending.cost:,.4f}.")
    return [*notes, *never_applied(report), *review_notes(report)]
