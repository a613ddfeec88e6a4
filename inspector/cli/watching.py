"""Shows a run in the inspector while this process records it.

The viewer is a process of its own that only reads the store, so nothing that it does can harm the run.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import threading

from inspector.cli.output import warn
from inspector.cli.recording import Record, record_until_stopped
from inspector.launching import own_command
from recorder.records import Run, TrialSummary
from recorder.running.recording import Progress, Recorded


class Viewer(Progress):
    """Opens when the run starts. What this process prints is held back until the viewer closes."""

    def __init__(self, location: str | None, progress: Progress) -> None:
        self.closed = threading.Event()
        self._location, self._progress = location, progress
        self._process: subprocess.Popen[bytes] | None = None
        self._recording = True

    def started(self, run: Run, trials: int) -> None:
        self._progress.started(run, trials)
        sys.stdout.flush()
        output, errors, held = os.dup(1), os.dup(2), tempfile.TemporaryFile()  # noqa: SIM115 - the thread closes it
        arguments, environment = own_command(self._location, "view", "--", run.name)
        process = self._process = subprocess.Popen(arguments, env=environment, stdout=errors, stderr=errors)
        for number in (1, 2):
            os.dup2(held.fileno(), number)

        def give_back_the_terminal() -> None:
            process.wait()
            for saved, number in ((output, 1), (errors, 2)):
                os.dup2(saved, number)
                os.close(saved)
            with held, open(2, "wb", closefd=False) as terminal:
                held.seek(0)
                shutil.copyfileobj(held, terminal)
            if self._recording:
                warn("\nThe viewer is closed, and the run goes on. `trialscope view` opens it again.")
            self.closed.set()

        threading.Thread(target=give_back_the_terminal, name="trialscope-viewer", daemon=True).start()

    def finished(self, trial: TrialSummary) -> None:
        self._progress.finished(trial)

    def record(self, record: Record) -> Recorded:
        """Returns once the run is over and the viewer has been closed."""
        try:
            return record_until_stopped(record, self)
        except BaseException:
            self._recording = False
            if self._process:
                self._process.terminate()
            raise
        finally:
            self._recording = False
            if self._process:
                self.closed.wait()


def can_watch() -> bool:
    """Standard output may be a pipe, for --json."""
    return sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()


def watched(record: Record, location: str | None, progress: Progress) -> Recorded:
    if can_watch():
        return Viewer(location, progress).record(record)
    warn("--watch needs a terminal, so the run goes on without it.")
    return record_until_stopped(record, progress)
