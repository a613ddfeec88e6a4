"""Changes, discrepancies and diagnoses as plain lines."""

from collections.abc import Sequence

from inspector.cli.output import say
from recorder.diagnosis.evidence import Diagnosis, Evidence
from recorder.records.runs import TrialRecord
from recorder.records.verdicts import Discrepancy
from recorder.review.trial_reader import summarised_discrepancies
from recorder.state.diff import Change
from recorder.state.summary import ListChanges, Summary, row_changes, rows_against, summarised_changes
from recorder.state.values import brief
from recorder.text import counted, one_line
from recorder.wording.diagnoses import place_of, tag_of, why_sections
from recorder.wording.discrepancies import by_call, differences_inside, sides_of
from recorder.wording.mail import readable_mail

_MOST = 160
_MOST_INSIDE = 8
_LONGEST_EVIDENCE = 500


def print_changes(
    changes: Sequence[Change], indent: str = "", most: int = _MOST, *, full: bool = False
) -> None:
    for change in changes if full else summarised_changes(changes):
        if isinstance(change, Summary):
            say(f"{indent}* {one_line(change.text)}  (--full lists them)")
        elif rows := row_changes(change.before, change.after):
            say(f"{indent}~ {one_line(change.path)}  {rows.in_words('went', 'came')}")
            _print_rows(rows, f"{indent}    ", ("-", "+"), most * 4, full)
        elif change.op == "add" and (mail := readable_mail(change.after)):
            say(f"{indent}+ {one_line(change.path)}  {one_line(mail.summary)}")
            for line in mail.lines if full else [one_line(mail.body, most * 4)]:
                say(f"{indent}    {line}")
        else:
            before, after = brief(change.before, most), brief(change.after, most)
            marks = {"add": ("+", after), "remove": ("-", before), "replace": ("~", f"{before} -> {after}")}
            say(f"{indent}{marks[change.op][0]} {one_line(change.path)}  {marks[change.op][1]}")


def print_discrepancies(
    trial: TrialRecord,
    discrepancies: Sequence[Discrepancy],
    cause: Evidence | None = None,
    *,
    full: bool = False,
) -> None:
    if not discrepancies:
        say("No discrepancy: all is as required.")
        return
    say(counted(len(discrepancies), "discrepancy", "discrepancies") + ":")
    for group in by_call(trial, cause, discrepancies if full else summarised_discrepancies(discrepancies)):
        say(one_line(group.title) + (f" {brief(group.call.args, _MOST)}" if group.call else ""))
        for found in group.found:
            if isinstance(found, Summary):
                say(f"  {found.members[0].kind}  {one_line(found.text)}  (--full lists them)")
                continue
            say(f"  {found.id}  {found.kind}  {one_line(found.subject)}".rstrip())
            if rows := rows_against(found.expected, found.actual):
                say(f"    {rows.in_words('lacking', 'surplus')}")
                _print_rows(rows, "    ", ("lacking ", "surplus "), _MOST, full)
            else:
                _print_sides(found, trial.task.initial is not None)


def _print_sides(found: Discrepancy, initial_known: bool) -> None:
    for side in sides_of(found, knows_start=initial_known):
        text = one_line(side.value, _LONGEST_EVIDENCE) if side.is_prose else side.text(_MOST)
        say(f"    {side.name:<8}  {text}")
    for path, now, wanted in differences_inside(found):
        held, wanted = brief(now, _MOST // 2, "absent"), brief(wanted, _MOST // 2, "nothing")
        say(f"      {one_line(path)} is {held}, expected {wanted}")


def _print_rows(rows: ListChanges, indent: str, marks: tuple[str, str], most: int, full: bool) -> None:
    for mark, own in zip(marks, (rows.went, rows.came), strict=True):
        for row in own if full else own[:_MOST_INSIDE]:
            say(f"{indent}{mark} {brief(row, most)}")
        if not full and len(own) > _MOST_INSIDE:
            say(f"{indent}{mark} and {len(own) - _MOST_INSIDE:,} more (--full lists them)")


def print_why(diagnosis: Diagnosis, *, cause_only: bool = False) -> None:
    """With `cause_only`, neither the story of the cause nor any other mistake is printed."""
    for place, (title, lines, is_opinion) in enumerate(why_sections(diagnosis)):
        if place == 0 or is_opinion or not cause_only:
            say(one_line(title) + (f" · {diagnosis.cause.kind}" if diagnosis.cause and place == 0 else ""))
            for line in [diagnosis.cause] if diagnosis.cause and cause_only and not is_opinion else lines:
                text = one_line(line.text, _LONGEST_EVIDENCE * (1 + is_opinion))
                say(f"  {place_of(line):<11} {tag_of(line):<13} {text}")
