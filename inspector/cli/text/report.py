"""A report in words that keep the three pass figures apart."""

from collections.abc import Callable

from inspector.cli.output import print_json, print_table, say
from inspector.text import counted, percent
from recorder.review.metrics import Figures
from recorder.review.report import Report

_MOST_COLUMNS = 10


def print_report(report: Report, as_json: bool) -> None:
    if as_json:
        print_json(report.to_json())
        return
    run, figures = report.run, report.machine
    status = "" if run.status == "finished" else f" · {run.status}"
    say(f"{run.name} · {run.model} · {counted(run.tasks, 'task')} x {counted(run.repeats, 'repeat')}{status}")
    say(_counts(figures) + "\n")
    _headline(report)
    if run.repeats > 1:
        say()
        _curves(figures)
    if notes := _notes(report):
        say("\n" + "\n".join(notes))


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
            (f"pass@{k}", "tasks solved at least once", lambda f: _share(f.solved_once, f.tasks)),
            (f"observed {k}/{k}", "tasks solved every time", lambda f: _share(f.solved_always, f.tasks)),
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
    return f"{count:,} of {total:,}" + (f" ({count / total:.0%})" if total else "")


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
    if figures.errors or figures.retried:
        reruns = f" ({counted(figures.retried, 'rerun')} left out)" if figures.retried else ""
        notes.append(
            f"First attempts with errors as failures{reruns}: pass@1 {percent(figures.pass_at_1_floor)}."
        )
    if figures.forbidden:
        notes.append(f"Forbidden changes: {counted(figures.forbidden, 'trial')}.")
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
