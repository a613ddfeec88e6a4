"""A report or a comparison as a short Markdown summary for a pull request."""

from collections.abc import Iterable, Iterator
from itertools import islice

from recorder.diagnosis.evidence import Evidence
from recorder.formats.exporters.markdown import code, document, prose, table
from recorder.records.runs import TrialRecord
from recorder.records.verdicts import MEANINGS
from recorder.review.comparison import SideBySide, TaskChange
from recorder.review.escalations import get_escalation
from recorder.review.graded_run import GradedRun
from recorder.review.queue import Group, new_first, queue_by_why, standing_counts
from recorder.review.report import Report
from recorder.review.why import why_of
from recorder.state.summary import Summary
from recorder.state.values import brief
from recorder.store.database import Store
from recorder.store.trials import load_trial
from recorder.text import counted, shortened
from recorder.wording.coverage import never_applied
from recorder.wording.discrepancies import Listed, by_call, differences_inside, sides_of
from recorder.wording.figures import figure_rows, latency_text, pass_at_1, score_text, solved_always

# With these, a summary stays under GitHub's limit of 65,536 characters for a comment.
_MOST_ITEMS = 20
_MOST_CALLS = _MOST_UNDER_A_CALL = 4
_MOST_CHARACTERS = 160
_LONGEST_LIST = 40_000


def report_summary(store: Store, report: Report) -> str:
    return document(_report_blocks(store, report))


def comparison_summary(compared: SideBySide) -> str:
    return document(_comparison_blocks(compared))


def _report_blocks(store: Store, report: Report) -> Iterator[str]:
    run, figures = report.run, report.machine
    yield f"### {_name(run.name)} with {_name(run.shown_model)}"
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
    yield from map(prose, never_applied(report))
    if report.spending.cost is not None:
        yield f"Cost: {report.spending.cost:,.4f}."
    regressed = (get_escalation(store, number) for number in report.regressed[:_MOST_ITEMS])
    yield from (f"**Regressed:** escalation {each.id}, {_name(each.title)}" for each in regressed)
    if groups := queue_by_why(store, run):
        escalated = any(group.escalation for group in groups)
        yield "#### What failed" + (f": {standing_counts(groups)}" if escalated else "")
        items = (_group_item(store, group, escalated) for group in new_first(groups))
        yield from _as_many_as_fit(items, len(groups), "groups")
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
    models = ["model", *(_name(column.shown_model) for column in compared.columns)]
    yield table(["", *names], [models, *figure_rows(compared.columns)])
    yield comparison.finding
    if broken:
        yield "#### Broken"
        items = (_broken_item(compared.runs[-1], each) for each in broken)
        yield from _as_many_as_fit(items, len(broken), "tasks")
    if fixed:
        yield "#### Fixed"
        yield ", ".join(_name(each.task) for each in fixed[:_MOST_ITEMS])
        yield _rest(len(fixed), "tasks")
    if tags := list(compared.by_tag.items()):
        yield table(["tag", *names], [[_name(tag), *map(score_text, row)] for tag, row in tags[:_MOST_ITEMS]])
        yield _rest(len(tags), "tags")
    yield "\n".join(f"- {prose(note)}" for note in comparison.notes)


def _group_item(store: Store, group: Group, with_standing: bool) -> str:
    """The group's cause, with its first trial as the example."""
    trial = load_trial(store, group.trials[0])
    standing = f", {group.standing} (escalation {group.escalation})" if group.escalation else ", new"
    tool = f"{_name(group.cause.tool)}: " if group.cause.tool else ""
    size = counted(len(group.trials), "trial") + (standing if with_standing else "")
    head = (
        f"- {size}. {tool}{prose(shortened(group.words, _MOST_CHARACTERS))}. In {_name(trial.summary.task)}:"
    )
    return "\n".join([head, *_wrong_calls(trial, why_of(store, trial).cause)])


def _broken_item(last: GradedRun, change: TaskChange) -> str:
    head = f"- {_name(change.task)}, {score_text(change.before)} → {score_text(change.after)}"
    trial = last.first_failure(change.task)
    return "\n".join([f"{head}:", *_wrong_calls(trial, last.cause_of(trial))]) if trial else head


def _wrong_calls(trial: TrialRecord, cause: Evidence | None) -> Iterator[str]:
    """A line for each call that made a discrepancy, with those discrepancies under it."""
    groups = by_call(trial, cause)
    for title, call, listed in groups[:_MOST_CALLS]:
        made = f" {code(brief(call.args, _MOST_CHARACTERS))}" if call else ""
        yield f"  - {prose(shortened(title, _MOST_CHARACTERS))}{made}"
        yield from (f"    - {_discrepancy(each)}" for each in listed[:_MOST_UNDER_A_CALL])
        if len(listed) > _MOST_UNDER_A_CALL:
            yield f"    - and {len(listed) - _MOST_UNDER_A_CALL:,} more"
    if rest := groups[_MOST_CALLS:]:
        yield f"  - and {prose(shortened('; '.join(group.title for group in rest), 4 * _MOST_CHARACTERS))}"
    if not groups:
        yield "  - The checks name no discrepancy."


def _discrepancy(found: Listed) -> str:
    if isinstance(found, Summary):
        return _name(found.text)
    subject = found.subject or found.pattern
    values = ", ".join(f"{side.name} {code(side.text(_MOST_CHARACTERS))}" for side in sides_of(found))
    if inside := list(islice(differences_inside(found), _MOST_UNDER_A_CALL)):
        # Two long lists look alike once they are cut, so only the parts that differ are given.
        parts = (
            [_name(path), *(code(brief(side, _MOST_CHARACTERS)) for side in sides)] for path, *sides in inside
        )
        values = "; ".join("{} is {}, expected {}".format(*part) for part in parts)
    return (f"{_name(subject)}, " if subject else "") + f"{MEANINGS[found.kind]}: {values}"


def _as_many_as_fit(items: Iterable[str], count: int, noun: str) -> Iterator[str]:
    shown: list[str] = []
    for item in islice(items, _MOST_ITEMS):
        if shown and sum(map(len, shown)) + len(item) > _LONGEST_LIST:
            break
        shown.append(item)
    yield "\n".join(shown)
    yield _rest(count, noun, len(shown))


def _name(text: str) -> str:
    return code(text, _MOST_CHARACTERS)


def _rest(count: int, noun: str, shown: int = _MOST_ITEMS) -> str:
    return f"More {noun}, not shown: {count - shown:,}." if count > shown else ""
