"""Escalations as plain lines."""

from collections.abc import Collection, Sequence

from inspector.cli.output import print_table, say, warn
from recorder.review.escalating import Changed
from recorder.review.escalations import Escalation
from recorder.text import counted, one_line, percent

_MOST_TRIALS = 10


def print_escalations(found: Sequence[Escalation]) -> None:
    rows = [
        (e.id, e.status, e.severity, e.owner, len(e.trials), len(e.runs), e.suite, e.title) for e in found
    ]
    print_table(("id", "status", "severity", "owner", "trials", "runs", "suite", "title"), rows)


def print_escalation(escalation: Escalation, undelivered: Collection[str]) -> None:
    say(f"Escalation {escalation.id}: {one_line(escalation.title, 500)}")
    trials = escalation.trials
    rest = f" and {len(trials) - _MOST_TRIALS:,} more" if len(trials) > _MOST_TRIALS else ""
    facts = {
        "status": escalation.status,
        "owner": escalation.owner,
        "severity": escalation.severity,
        "suite": escalation.suite,
        "cause" if escalation.by_why else "symptom": " ".join(filter(None, escalation.cause)),
        "trials": " ".join(trials[-_MOST_TRIALS:]) + rest,
    }
    print_table(None, [(name, value or "-") for name, value in facts.items()], "  ")
    if escalation.rates:
        say()
        rows = [
            (r.run.name, f"{len(r.trials):,} of {r.scored:,}", percent(r.share))
            if r.scored
            else (r.run.name, "scored none of its tasks", "-")
            for r in escalation.rates
        ]
        print_table(("run", "trials", "rate"), rows, "  ")
    say()
    for event in escalation.history:
        note = f": {event.note}" if event.note else ""
        owed = " (the webhook was not told)" if event.id in undelivered else ""
        say(
            f"  {event.at[:16].replace('T', ' ')}  "
            + one_line(f"{event.by}  {event.in_words}{owed}{note}", 2000)
        )


def tell_of(changed: Changed, trial: str, as_json: bool) -> None:
    """What became of an escalated trial. Beside JSON it goes to stderr."""
    escalation, tell = changed.escalation, warn if as_json else say
    size = f"{counted(len(escalation.trials), 'trial')} in {counted(len(escalation.runs), 'run')}"
    done = "Opened" if changed.opened else "Joined"
    tell(f"{done} escalation {escalation.id} ({escalation.status}, {size}): {one_line(escalation.title)}")
    if trial not in escalation.trials:
        warn(f"Trial {trial} does not count towards it, since it was ruled a pass or replaced by a rerun.")
    warn_of(changed.problems)


def warn_of(problems: Sequence[str]) -> None:
    for problem in problems:
        warn(problem)
