"""A report in words that keep the three pass figures apart."""

from collections.abc import Callable

from inspector.cli.output import print_json, print_table, say
from inspector.text import counted, percent
from recorder.review.metrics import Figures
from recorder.review.report import Report

_MOST_COLUMNS = 10
_MOST_ROWS = 10


def print_report(report: Report, as_json: bool) -> None:
    if as_json:
        print_json(report.to_json())
        return
    run, figures = report.run, report.machine
    status = "" if run.status == "finished" else f" · {run.status}"
    say(f"{run.name} · {run.model} · {counted(run.tasks, 'task')} x {counted(run.repeats, 'repeat')}{status}")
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
            _pass_at_1(each.machine),
            _share(each.machine.solved_always, _scored_tasks(each.machine)),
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
    others = {
        "in error": figures.errors,
        "ungraded": figures.ungraded,
        "interrupted": figures.interrupted,
        "running": figures.running,
        "steered": figures.steered,
    }
    unscored = ", ".join(f"{count:,} {name}" for name, count in others.items() if count)
    scored = f"{counted(figures.trials, 'trial')}: {figures.passed:,} passed, {figures.failed:,} failed"
    return scored + (f"; not scored: {unscored}" if unscored else "")


def _headline(report: Report) -> None:
    k = report.run.repeats
    lines: list[tuple[str, str, Callable[[Figures], str]]] = [
        ("pass@1", "share of attempts that pass", _pass_at_1)
    ]
    if k > 1:
        lines += [
            (f"pass@{k}", "tasks solved at least once", lambda f: _share(f.solved_once, _scored_tasks(f))),
            (
                f"observed {k}/{k}",
                "tasks solved every time",
                lambda f: _share(f.solved_always, _scored_tasks(f)),
            ),
        ]
    lines.append(
        ("silent failures", "ended well, wrote, no error", lambda f: _share(f.silent_failures, f.failed))
    )
    columns = [report.machine, report.ruled] if report.review.rulings else [report.machine]
    header = ("", "", "machine", "with rulings") if report.review.rulings else None
    print_table(header, [(name, meaning, *map(value, columns)) for name, meaning, value in lines], "  ")


def _pass_at_1(figures: Figures) -> str:
    spread = " (95%: {:.0%} to {:.0%})".format(*figures.interval) if figures.interval else ""
    return percent(figures.pass_at.get("1")) + spread


def _share(count: int, total: int) -> str:
    return f"{count:,} of {total:,} ({count / total:.0%})" if total else "-"


def _scored_tasks(figures: Figures) -> int:
    return figures.tasks_at.get("1", 0)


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
    figures, review, spending = report.machine, report.review, report.spending
    notes = []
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
    if review.reviewers or review.disputed or review.rulings:
        done = f"{review.reviewed:,} of {review.to_review:,} reviewed"
        notes.append(f"Review: {done}, {review.disputed:,} disputed, {counted(review.rulings, 'ruling')}.")
    if review.compared:
        kappa = "" if review.kappa is None else f" (kappa {review.kappa:.2f})"
        notes.append(
            f"Reviewers agree on {percent(review.agreement, 0)} of {counted(review.compared, 'pair')}{kappa}."
        )
    return notes
