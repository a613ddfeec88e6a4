"""Rows of the lists that describe a run."""

from collections.abc import Sequence

from inspector.drawing.lines import Line, joined, meter, pad, spread, width_of
from inspector.drawing.marks import HELD, STANDINGS, VERDICTS, cause_spans, trial_name
from inspector.models.live_run import LiveRun
from recorder.records.runs import TrialSummary
from recorder.review.queue import Group, standing_counts


def group_row(groups: Sequence[Group], group: Group, width: int) -> Line:
    """`groups` are all that the list holds."""
    count, most = len(group.trials), max(len(each.trials) for each in groups)
    line: Line = [(f"{count:,} ".rjust(len(f"{most:,} ")), "bold")]
    roomy = width > 60
    if highest := max(each.escalation or 0 for each in groups):
        line += pad(_standing(group, roomy), len(str(highest)) + (12 if roomy else 2))
    elif roomy and not group.by_why:
        line += [*meter(count / most, 8, "bad"), (" ", "")]
    done = len(group.reviewed)
    review = [("⚑ all", "good") if done == count else (f"{count - done:,} left", "agent")] if done else []
    room = width - width_of(line + review)
    return spread(
        line + ([(group.words, "")] if group.by_why else cause_spans(group.cause, room)), review, width
    )


def standings(groups: Sequence[Group]) -> Line:
    """As in "2 new, 5 known, 1 regressed"."""
    parts = standing_counts(groups).split(", ")
    tones = ("muted" if part.startswith("0 ") else STANDINGS[part.split()[1]][1] for part in parts)
    return joined(zip(parts, tones, strict=True), ", ")


def _standing(group: Group, roomy: bool) -> Line:
    mark, tone = STANDINGS[group.standing]
    if group.escalation is None:
        return [(group.standing, tone)] if roomy else []
    return [(f"{group.standing} #{group.escalation}" if roomy else f"{mark}{group.escalation}", tone)]


def running_row(live_run: LiveRun, trial: TrialSummary, width: int) -> Line:
    activity = live_run.activity.get(trial.id)
    held = next((call for call in live_run.held if call.trial == trial.id), None)
    line = [HELD if held else VERDICTS["running"], (f" {trial_name(trial)} ", "bold")]
    if held:
        return [*line, (f"waits to call {held.tool}", "warn")]
    if activity is None:
        return line
    line.append((f"{activity.step} ", "muted"))
    if activity.streamed:
        room = max(width - sum(len(text) for text, _ in line) - 1, 1)
        return [*line, (" ".join(activity.streamed.split())[-room:] + "▍", "agent italic")]
    return [*line, (activity.latest, "")]
