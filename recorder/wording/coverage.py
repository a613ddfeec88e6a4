"""What each check of a trial was tested on, and which of a run's rules were never put to the test."""

from collections.abc import Iterator
from typing import NamedTuple

from recorder.records.events import replies
from recorder.records.runs import TrialRecord
from recorder.review.report import Report
from recorder.state.values import brief
from recorder.text import counted

_LONGEST_PHRASE = 60


class TestedCheck(NamedTuple):
    check: str
    tested_on: str


def tested_checks(trial: TrialRecord) -> list[TestedCheck]:
    """Each check of a trial that was judged in full, with what there was to test it on."""
    return [TestedCheck(*each) for each in _tested_checks(trial)]


def _tested_checks(trial: TrialRecord) -> Iterator[tuple[str, str]]:
    checks, tested, history = trial.task.checks, trial.judgement.tested, trial.history
    unseen = () if trial.judgement.unseen_in_run else trial.judgement.unseen
    is_cut_short = trial.summary.end == "error" or any(spot.hides != "calls" for spot in unseen)
    if checks is None or tested is None or is_cut_short:
        return
    said = counted(len(replies(trial.events)), "reply", "replies")
    outcome = next((each for each in checks.outcomes if each.name == trial.judgement.outcome), None)
    if history and outcome:
        changes = sum(
            bool(write.patch) and not (checks.watched and write.outside) for write in history.writes
        )
        if not (checks.watched or checks.draft):
            last = f"the last state, after {counted(changes, 'change')}"
            yield from ((f"expect {path}", last) for path in outcome.expect or ())
            yield (
                ("reference" if outcome.expect is None and outcome.reference else "nothing else changes"),
                last,
            )
            yield from ((f"says {brief(entry, _LONGEST_PHRASE)}", said) for entry in outcome.says)
        yield from (
            (f"forbid {pattern}", f"{counted(changes, 'change')} of the state") for pattern in checks.forbid
        )
        yield from ((f"check {name}", "the states and the calls") for name in checks.functions)
        for statement in checks.rubric:
            is_judged = statement not in trial.judgement.unjudged
            yield (
                f"rubric {brief(statement, _LONGEST_PHRASE)}",
                said if is_judged else "nothing: no model judged it",
            )
    for pattern, values in tested.always.items():
        yield (
            f"always {pattern}",
            counted(values, "changed value") if values else "nothing: no such value changed",
        )
    for rule, calls in tested.rules.items():
        yield f"rule {rule}", counted(calls, "call") if calls else "nothing: no such call was seen"


def never_applied(report: Report) -> list[str]:
    """A sentence that names the rules which no trial put to the test, if there are any."""
    idle = [name for name, use in (*report.rules.items(), *report.always.items()) if use.applied == 0]
    return [f"Rules that never applied, and so were not tested: {', '.join(idle)}."] if idle else []
