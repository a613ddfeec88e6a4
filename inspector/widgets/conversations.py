"""The conversations of a `watch` run, newest first. It stands where other runs have their grid."""

from inspector.drawing.lines import Line, pad, spread
from inspector.drawing.marks import HELD, cause_spans, review_mark, verdict_mark
from inspector.models.live_run import LiveRun
from inspector.text import counted
from inspector.widgets.rows import RowList
from recorder.records.runs import TrialSummary


class Conversations(RowList[str]):
    def __init__(self, live_run: LiveRun) -> None:
        super().__init__("Conversations", self._row, "conversations")
        self._live_run = live_run
        self._listed: list[str] | None = None
        self.following = live_run.run.live
        """The cursor stays on the newest, until it is moved."""

    @property
    def trial(self) -> TrialSummary | None:
        return self._live_run.at(self.item or "", 1)

    def select(self, trial: TrialSummary | None) -> None:
        self.renew()
        if trial and trial.task in self.items:
            self.go_to(self.items.index(trial.task))

    def go_to(self, index: int) -> None:
        self.following = False
        super().go_to(index)

    def follow(self) -> None:
        self.go_to(0)
        self.following = True

    def renew(self) -> None:
        """As others arrive above it, the chosen conversation keeps its line on the screen."""
        live_run = self._live_run
        self.following &= live_run.run.live
        self.empty = (
            "No conversation matches. Press esc to clear the filter." if live_run.query else "None yet."
        )
        if self._listed is not live_run.tasks:
            self._listed, tasks = live_run.tasks, live_run.tasks[::-1]
            index = tasks.index(self.item) if not self.following and self.item in tasks else 0
            self.top = max(0, self.top + index - self.index)
            self.show(tasks, index)

    def _row(self, task: str, width: int) -> Line:
        live_run = self._live_run
        if (trial := live_run.at(task, 1)) is None:
            return [(f"   {task}", "muted")]
        held = any(call.trial == trial.id for call in live_run.held)
        line = [HELD if held else verdict_mark(trial), review_mark(trial), (" ", "")]
        if width > 56:
            line.append((f"{(trial.started or '')[11:19]} ", "muted"))
        line += pad([(task, "")], min(max(len(task), 18), width // 2) + 1)
        cause = live_run.worst.get(task)
        steps = [] if cause or trial.verdict == "running" else [(counted(trial.steps, "step"), "muted")]
        return spread(line + (cause_spans(cause, width // 2) if cause else []), steps, width)
