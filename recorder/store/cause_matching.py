"""Recognises a cause of failure in another run, and names the cause that a person means by a trial."""

from sqlalchemy import Connection, select

from recorder.judging.causes import Cause, cause_of
from recorder.state.links import same_pattern
from recorder.store.tables import judgements, trials
from recorder.store.totals import parse_causes
from recorder.store.transcripts import read_judgement

REPORTED = "reported"
"""The kind of an escalation about a trial in which the checks found nothing. Its pattern is the task."""
_WITHOUT_PATHS = ("check", "rule", REPORTED)


def same_cause(one: Cause, other: Cause) -> bool:
    """Whether two causes are one, though their patterns may have been guessed differently."""
    if one == other:
        return True
    if (one.kind, one.tool) != (other.kind, other.tool) or one.kind in _WITHOUT_PATHS:
        return False
    if not (one.pattern and other.pattern and one.pattern[0] == other.pattern[0] == "/"):
        return False
    return same_pattern(one.pattern, other.pattern)


def cause_meant(connection: Connection, trial: str, discrepancy: str | None, step: int | None) -> Cause:
    """That of the discrepancy, else of the worst one that the step made, else the trial's worst."""
    task, listed = connection.execute(
        select(trials.c.task, trials.c.causes).where(trials.c.id == trial)
    ).one()
    if discrepancy or step:
        # A regrade may have removed the discrepancy that a label names.
        numbers = select(judgements.c.grading).where(judgements.c.trial == trial)
        latest_first = sorted(connection.scalars(numbers), reverse=True)
        for number in latest_first if discrepancy else latest_first[:1]:
            judgement = read_judgement(connection, trial, number)
            for found in judgement.discrepancies if judgement else ():
                if found.id == discrepancy if discrepancy else found.step == step:
                    return cause_of(found)
    return parse_causes(listed)[0] if listed else Cause(REPORTED, task)
