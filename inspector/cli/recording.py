"""Records a run with a progress bar or a live view, then prints its report and gives the exit code."""

import asyncio
import contextlib
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Awaitable, Callable
from typing import TypeAlias, TypeVar

import click
from sqlalchemy import make_url

from inspector.cli.gates import Gates
from inspector.cli.options import together
from inspector.cli.output import warn
from inspector.cli.progress import ProgressBar
from inspector.cli.text.escalations import warn_of
from inspector.cli.text.replays import first_divergences
from inspector.cli.text.report import print_report
from inspector.launching import own_command
from recorder.errors import StoreFailure
from recorder.inputs import secrets
from recorder.records.runs import RunRecord, TrialSummary
from recorder.review.escalating import note_regressions
from recorder.review.report import report_of
from recorder.runs.coverage import resume_can_help
from recorder.runs.progress import Progress
from recorder.runs.recording import Executor, Recorded
from recorder.runs.worker import record_locally
from recorder.store.database import Store
from recorder.store.trials import list_trials
from recorder.store.watching import Watcher
from recorder.text import one_line

T = TypeVar("T")
Record: TypeAlias = Callable[[Progress], Awaitable[Recorded]]

_MOST_ALERTS = 5

watch_option = click.option("--watch", is_flag=True, help="Show the run live in the inspector.")
cluster_options = together(
    click.option("--scheduler", metavar="ADDRESS", help="Run the trials on this Dask cluster."),
    click.option("--workers", type=click.IntRange(1), help="Run them on a local Dask cluster of this size."),
)


def executor_for(scheduler: str | None, workers: int | None) -> Executor:
    if scheduler is None and workers is None:
        return record_locally
    from recorder.cluster import on_cluster

    return on_cluster(scheduler, workers)


def record_and_report(
    record: Record, location: str | None, as_json: bool, gates: Gates, watch: bool = False
) -> int:
    bar = AlertingBar()
    try:
        if watch:
            recorded = record_while_watching(record, location, bar)
        else:
            recorded = record_until_stopped(record, bar)
    except (KeyboardInterrupt, asyncio.CancelledError, StoreFailure) as stop:
        bar.clear()
        if bar.run:
            warn(f"Interrupted. What was recorded is kept. Go on with: {_resume(bar.run.name, location)}")
        if isinstance(stop, StoreFailure):
            raise
        return 130
    finally:
        bar.clear()
    with Store(location) as store:
        warn_of(note_regressions(store))
        report = report_of(store, recorded.run)
        can_resume = bool(report.machine.errors) and resume_can_help(store, recorded.run)
        diverged = first_divergences(list_trials(store, recorded.run)) if recorded.run.replay_of else []
    print_report(report, as_json)
    for line in diverged:
        warn(line)
    for warning in recorded.warnings:
        warn(f"Warning: {warning}")
    if recorded.stopped:
        warn(f"The run stopped early: {recorded.stopped}. Go on with: {_resume(recorded.run.name, location)}")
    elif can_resume:
        warn(f"Errors are not scored. Run them again with: {_resume(recorded.run.name, location)}")
    elif report.machine.errors:
        warn("Errors are not scored. `trialscope show` says of each what to change.")
    return 0 if gates.met_by(report) and not recorded.stopped and not report.machine.errors else 1


def record_until_stopped(record: Callable[[Progress], Awaitable[T]], progress: Progress) -> T:
    """SIGTERM, which CI sends, cleans up as Ctrl-C does."""

    async def guarded() -> T:
        task = asyncio.current_task()
        if task and threading.current_thread() is threading.main_thread():
            with contextlib.suppress(NotImplementedError):
                asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
        return await record(progress)

    return asyncio.run(guarded())


def _resume(name: str, location: str | None) -> str:
    """A command that can be pasted, and that shows no password."""
    command = f"trialscope resume {shlex.quote(name)}"
    if not location or location == os.environ.get("TRIALSCOPE_STORE"):
        return command
    if (public := _without_password(location)) == location:
        return f"{command} --store {shlex.quote(location)}"
    if variable := next(
        (key for key, value in os.environ.items() if value == location and key.isidentifier()), None
    ):
        return f'{command} --store "${variable}"'
    return f"{command} --store {shlex.quote(public)}  # with its password in PGPASSWORD"


def _without_password(location: str) -> str:
    if "://" not in location:
        return location
    url = make_url(location)
    public = url._replace(password=None).difference_update_query(["password"])
    return location if public == url else public.render_as_string()


class AlertingBar(ProgressBar):
    """Says at once what a person should hear of. After the first few it leaves the rest to the report."""

    alerts_left: float = _MOST_ALERTS

    def alert(self, task: str, repeat: int, text: str) -> None:
        self.alerts_left -= 1
        if self.alerts_left >= 0:
            self.clear()
            warn(one_line(f"{task}/{repeat}: {secrets.masked(text)}", 600))


class Viewer(Progress):
    """Opens when the run starts. What this process prints is held back until the viewer closes."""

    def __init__(self, location: str | None, progress: Progress) -> None:
        self.closed = threading.Event()
        self._location, self._progress = location, progress
        self._process: subprocess.Popen[bytes] | None = None
        self._recording = True

    def started(self, run: RunRecord, trials: int) -> None:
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
                self._say_what_waits(run)
            self.closed.set()

        threading.Thread(target=give_back_the_terminal, name="trialscope-viewer", daemon=True).start()

    def _say_what_waits(self, run: RunRecord) -> None:
        """Without this, a run whose calls are held would show a bar that seems stuck."""
        with Store(self._location) as store:
            now = Watcher(store, run.id).poll()
        steer = f"trialscope steer {shlex.quote(run.name)}"
        if now.held or now.run.breakpoints:
            tools = ", ".join(dict.fromkeys([*now.run.breakpoints, *(call.tool for call in now.held)]))
            warn(f"Calls to {tools} wait for an answer ({len(now.held):,} now). `{steer}` lists them.")
            warn("Answer one with `trialscope steer --approve TRIAL`, or with `--refuse`.")
        elif now.run.status == "paused":
            warn(f"It is paused. `{steer} --continue` lets it go on.")

    def finished(self, trial: TrialSummary) -> None:
        self._progress.finished(trial)

    def alert(self, task: str, repeat: int, text: str) -> None:
        self._progress.alert(task, repeat, text)

    def warn(self, text: str) -> None:
        self._progress.warn(text)

    def record(self, record: Callable[[Progress], Awaitable[T]]) -> T:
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


def record_while_watching(record: Record, location: str | None, progress: Progress) -> Recorded:
    if can_watch():
        return Viewer(location, progress).record(record)
    warn("--watch needs a terminal, so the run goes on without it.")
    return record_until_stopped(record, progress)
