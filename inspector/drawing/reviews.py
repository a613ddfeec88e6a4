"""What people have said about a trial."""

from collections.abc import Iterator

from inspector.drawing.lines import Line, joined, wrap
from inspector.drawing.marks import ESCALATION_STATUSES, label_spans, moment
from inspector.models.reviewed_trial import ReviewedTrial


def review_lines(reviewed: ReviewedTrial, width: int) -> Iterator[Line]:
    """All that reviewers said, except of the discrepancies, which carry their own labels."""
    if reviewed.suspicion:
        yield from wrap(
            [(f"The task may be at fault: {reviewed.suspicion}", "warn")], width, [("† ", "warn bold")]
        )
    for each in reviewed.escalations:
        state = each.state
        mark, tone = ESCALATION_STATUSES[state.status]
        about = [
            (f"escalation {each.id}, {state.status}", tone),
            (state.owner or "", "agent"),
            (state.title or "", ""),
        ]
        yield from wrap(joined(about), width, [(f"{mark} ", tone)])
    for reason in reviewed.disputes:
        yield from wrap([(reason, "warn")], width, [("≠ ", "warn bold")])
    for ruling in reviewed.rulings[-1:]:
        who = [(ruling.reviewer, "muted"), (moment(ruling.at), "muted"), (ruling.note, "italic")]
        stands = f"{ruling.label} stands" if ruling.label else "", "agent"
        yield from wrap(joined([(f"§ ruled {ruling.verdict}", "accent bold"), stands, *who]), width)
    standing = {found.id for found in reviewed.trial.judgement.discrepancies}
    for label in reviewed.labels:
        if label.discrepancy not in standing:
            step = "the trial" if label.step is None else f"step {label.step}"
            subject = "a discrepancy of an earlier grading" if label.discrepancy else step
            yield from wrap([*label_spans(label), (f" (on {subject})", "muted")], width)
