"""A report or a comparison as a short Markdown summary for a pull request."""

from collections.abc import Iterator

from recorder.formats.exporters.markdown import code, document, prose, table
from recorder.judging.causes import Cause, cause_of
from recorder.records.runs import TrialRecord
from recorder.records.verdicts import MEANINGS
from recorder.review.comparison import SideBySide
from recorder.review.escalations import get_escalation
from recorder.review.queue import new_first, queue_of, standing_counts
from recorder.review.report import Report
from recorder.state.values import brief
from recorder.store.database import Store
from recorder.store.trials import load_trial
from recorder.wording.discrepancies import sides_of
from recorder.wording.figures import figure_rows, latency_text, pass_at_1, score_text, solved_always

# With these, a summary stays under GitHub's limit of 65,536 characters for a comment.
_MOST_ITEMS = 20
_MOST_CHARACTERS = 160


def report_summary(store: Store, report: Report) -> str:
    return document(_report_blocks(store, report))


def comparison_summary(compared: SideBySide) -> str:
    return document(_comparison_blocks(compared))


def _report_blocks(store: Store, report: Report) -> Iterator[str]:
    run, figures = report.run, report.machine
    yield f"### {_name(run.name)} with {_name(run.model)}"
    if run.status != "finished":
        yield f"The run is **{run.status}**."
    if figures.passed + figures.failed:
        parts = {"all tasks": report} | {_name(tag): each for tag, each in (report.by_tag or {}).items()}
        header = ("", "pass@1", "passed", "tasks solved every time", "silent failures", "seconds, p50 / p95")
        yield table(
            header, [[name, *_report_cells(each)] for name, each in [*parts.items()][: _MOST_ITEMS + 1]]
        )
        yield _rest(len(parts) - 1, "tags")
    else:
        yield "No trial was scored, so there are no figures."
    if unscored := figures.trials - figures.passed - figures.failed:
        yield f"Trials that were not scored: {unscored:,}, of which {figures.errors:,} ended in error."
    if report.spending.cost is not None:
        yield f"Cost: {report.spending.cost:,.4f}."
    regressed = (get_escalation(store, number) for number in report.regressed[:_MOST_ITEMS])
    yield from (f"**Regressed:** escalation {each.id}, {_name(each.title)}" for each in regressed)
    if groups := queue_of(store, run):
        escalated = any(group.escalation for group in groups)
        yield "#### What failed" + (f": {standing_counts(groups)}" if escalated else "")
        yield "\n".join(
            f"- Trials: {len(group.trials):,}"
            + (f", {group.standing}" if escalated else "")
            + f". In {_name(trial.summary.task)}: {_what_went_wrong(trial, group.cause)}"
            for group in new_first(groups)[:_MOST_ITEMS]
            for trial in [load_trial(store, group.trials[0])]
        )
        yield _rest(len(groups), "causes")
    if report.suspect_tasks:
        yield "#### Tasks that may be at fault"
        yield "\n".join(f"- {_name(t.task)}: {prose(t.reason)}" for t in report.suspect_tasks[:_MOST_ITEMS])
        yield _rest(len(report.suspect_tasks), "tasks")


def _report_cells(report: Report) -> list[str]:
    figures = report.machine
    if not (scored := figures.passed + figures.failed):
        return ["-"] * 5
    first = pass_at_1(figures)
    return [
        first.value + first.remark,
        f"{figures.passed:,} of {scored:,}",
        solved_always(figures).value,
        f"{figures.silent_failures:,}",
        latency_text(report.seconds),
    ]


def _comparison_blocks(compared: SideBySide) -> Iterator[str]:
    comparison, names = compared.comparison, [_name(column.name) for column in compared.columns]
    broken, fixed = comparison.tasks_that_are("broken"), comparison.tasks_that_are("fixed")
    yield f"### {names[-1]} against {names[0]}: {len(broken):,} broken, {len(fixed):,} fixed"
    models = ["model", *(_name(column.model) for column in compared.columns)]
    yield table(["", *names], [models, *figure_rows(compared.columns)])
    yield comparison.finding
    if broken:
        yield "#### Broken"
        yield "\n".join(
            f"- {_name(each.task)}, {score_text(each.before)} → {score_text(each.after)}"
            + (
                f": {_what_went_wrong(trial)}"
                if (trial := compared.runs[-1].first_failure(each.task))
                else ""
            )
            for each in broken[:_MOST_ITEMS]
        )
        yield _rest(len(broken), "tasks")
    if fixed:
        yield "#### Fixed"
        yield ", ".join(_name(each.task) for each in fixed[:_MOST_ITEMS])
        yield _rest(len(fixed), "tasks")
    if tags := list(compared.by_tag.items()):
        yield table(["tag", *names], [[_name(tag), *map(score_text, row)] for tag, row in tags[:_MOST_ITEMS]])
        yield _rest(len(tags), "tags")
    yield "\n".join(f"- {prose(note)}" for note in comparison.notes)


def _what_went_wrong(trial: TrialRecord, cause: Cause | None = None) -> str:
    """The wrong field and the call, of the worst discrepancy or of the one with this cause."""
    found = next((each for each in trial.judgement.discrepancies if cause in (None, cause_of(each))), None)
    if found is None:
        return MEANINGS[cause.kind] + "." if cause else "the checks name no discrepancy."
    subject = found.subject or found.pattern
    values = ", ".join(f"{side.name} {code(side.text(_MOST_CHARACTERS))}" for side in sides_of(found))
    words = (f"{_name(subject)}, " if subject else "") + f"{MEANINGS[found.kind]}: {values}."
    if not found.step or found.step > len(trial.steps):
        return words
    called = trial.steps[found.step - 1].called
    call = f"{called.tool[:_MOST_CHARACTERS]} {brief(called.args, _MOST_CHARACTERS)}"
    return f"{words} Step {found.step}: {code(call)}" + (
        " (or a call made with it)" if len(found.steps) > 1 else ""
    )


def _name(text: str) -> str:
    return code(text, _MOST_CHARACTERS)


def _rest(count: int, noun: str) -> str:
    return f"More {noun}, not shown: {count - _MOST_ITEMS:,}." if count > _MOST_ITEMS else ""
