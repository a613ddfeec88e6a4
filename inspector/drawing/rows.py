"""Rows of the lists that describe a run."""

from inspector.drawing.lines import Line, meter, spread, width_of
from inspector.drawing.marks import HELD, VERDICTS, cause_spans, trial_name
from inspector.models.live_run import LiveRun
from recorder.records.runs import TrialSummary
from recorder.review.queue import Group


def group_row(live_run: LiveRun, group: Group, width: int) -> Line:
    count, most = len(group.trials), max(len(each.trials) for each in live_run.groups)
    line: Line = [(f"{count:,} ".rjust(len(f"{most:,} ")), "bold")]
    if width > 60:
        line += [*meter(count / most, 8, "bad"), (" ", "")]
    done = len(group.reviewed)
    review = [("⚑ all", "good") if done == count else (f"{count - done:,} left", "agent")] if done else []
    return spread([*line, *cause_spans(group.cause, width - width_of(line + review))], review, width)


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
