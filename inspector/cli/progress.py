"""A progress bar on stderr."""

import logging
import sys
import time
from collections import Counter

from inspector.cli.output import warn
from recorder.records.runs import RunRecord, TrialSummary
from recorder.runs.progress import Progress
from recorder.text import counted, one_line

_BAR = 24
_REDRAW_SECONDS = 0.1
_LOGGED_SECONDS = 10.0
_MOST_ERRORS = 5
_TOLD = {"error": "is an error", "crashed": "crashed"}


class _SetUpLines(logging.Handler):
    """What an environment says during a long set-up. Each text is written once."""

    def __init__(self) -> None:
        super().__init__()
        self._said: set[str] = set()
        self._last = -_LOGGED_SECONDS

    def emit(self, record: logging.LogRecord) -> None:
        is_due = sys.stderr.isatty() or time.monotonic() - self._last >= _LOGGED_SECONDS
        if (text := one_line(record.getMessage())) not in self._said and (is_due or not record.args):
            self._said.add(text)
            self._last = time.monotonic()
            warn(text)


def show_set_up() -> None:
    log = logging.getLogger("trialscope.setup")
    log.handlers, log.propagate = [_SetUpLines()], False
    log.setLevel(logging.INFO)


class ProgressBar(Progress):
    """A run's progress bar. Without a terminal it writes a plain line now and then."""

    def __init__(self) -> None:
        self.run: RunRecord | None = None
        self._verdicts: Counter[str] = Counter()
        self._errors: set[str] = set()
        self._total, self._began, self._drawn = 0, 0.0, 0.0
        self._on_terminal = sys.stderr.isatty()
        show_set_up()

    def started(self, run: RunRecord, trials: int) -> None:
        self.clear()
        self._verdicts.clear()
        self.run, self._total = run, trials
        self._began = self._drawn = time.monotonic()
        warn(f"Recording {run.name}: {counted(trials, 'trial')} with {one_line(run.shown_model)}")
        if self._on_terminal and trials:
            self._draw()

    def finished(self, trial: TrialSummary) -> None:
        self._verdicts[trial.verdict] += 1
        told = "is an error" if trial.verdict == "error" else _TOLD.get(trial.end or "")
        if told and trial.error not in self._errors and len(self._errors) < _MOST_ERRORS:
            self._errors.add(trial.error or "")
            self.clear()
            warn(one_line(f"{trial.task}/{trial.repeat} {told}: {trial.error}", 600))
        pause = _REDRAW_SECONDS if self._on_terminal else _LOGGED_SECONDS
        if time.monotonic() - self._drawn >= pause or self._verdicts.total() == self._total:
            self._draw()

    def clear(self) -> None:
        if self._on_terminal:
            sys.stderr.write("\r\x1b[K")

    def _draw(self) -> None:
        self._drawn, done = time.monotonic(), self._verdicts.total()
        filled = _BAR * done // self._total
        counts = "  ".join(f"{count} {verdict}" for verdict, count in self._verdicts.items())
        left = round((self._drawn - self._began) / done * (self._total - done)) if done else 0
        line = (
            f"[{'#' * filled:-<{_BAR}}] {done}/{self._total}  {counts}"
            + f"  {left // 60}:{left % 60:02} left" * (left > 0)
        )
        self.clear()
        sys.stderr.write(line[:79] if self._on_terminal else line + "\n")
        sys.stderr.flush()
