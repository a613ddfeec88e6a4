"""What a reader is told of a replay: its counts, and the two requests where it diverged."""

from recorder.records.recordings import Divergence
from recorder.records.runs import TrialSummary
from recorder.review.report import Report
from recorder.text import counted
from recorder.wording.discrepancies import Side

_LEAD = 60
"""How many characters before the first difference are shown."""


def replay_notes(report: Report) -> list[str]:
    if (counts := report.replay) is None:
        return []
    requests = f"{counted(counts.replayed, 'request')} replayed, {counts.sent:,} sent to a model"
    diverged = f"; {counted(counts.diverged, 'trial')} diverged" if counts.diverged else ""
    return [f"A replay, and so no new sample of the model: {requests}{diverged}."]


def divergence_title(summary: TrialSummary) -> str | None:
    if not summary.diverged:
        return None
    found = Divergence(**summary.diverged)
    return f"diverged at request {found.request}: {found.where}"


def replay_remarks(summary: TrialSummary) -> list[str]:
    """For a trial whose `error` does not say already that it diverged."""
    if summary.replayed is None or (summary.diverged and summary.end == "error" and not summary.sent):
        return []
    counts = f"{counted(summary.replayed, 'request')} replayed, {summary.sent or 0:,} sent to a model"
    title = divergence_title(summary)
    return [f"A replay that {title}. {counts.capitalize()}." if title else f"A replay: {counts}."]


def divergence_sides(summary: TrialSummary, lead: int = _LEAD) -> list[Side]:
    """The recorded request and the new one, each from `lead` characters before their first difference."""
    if not summary.diverged:
        return []
    found = Divergence(**summary.diverged)
    if found.recorded is None and found.now is None:
        return []
    lead = min(lead, *found.offsets)
    recorded, now = (
        "(nothing)" if text is None else "…" * (offset > lead) + text[offset - lead :]
        for text, offset in zip((found.recorded, found.now), found.offsets, strict=True)
    )
    return [Side("recorded", recorded, "expected", is_prose=True), Side("now", now, "now", is_prose=True)]


def difference_places(summary: TrialSummary, lead: int = _LEAD) -> list[int]:
    """Where the first difference stands in each of `divergence_sides`."""
    offsets = Divergence(**summary.diverged).offsets if summary.diverged else []
    lead = min([lead, *offsets])
    return [lead + (offset > lead) for offset in offsets]
