"""What `run`, `resume` and `fork` share: progress, interruption, the closing report and the exit code."""

import asyncio
import contextlib
import shlex
import signal
import threading
from collections.abc import Awaitable, Callable
from typing import TypeAlias, TypeVar

import click

from inspector.cli.gates import Gates
from inspector.cli.options import together
from inspector.cli.output import warn
from inspector.cli.progress import ProgressBar
from inspector.cli.report_text import print_report
from recorder.errors import StoreFailure
from recorder.review.report import report_of
from recorder.running.pool import record_here
from recorder.running.recording import Executor, Progress, Recorded
from recorder.store.database import Store

T = TypeVar("T")
Record: TypeAlias = Callable[[Progress], Awaitable[Recorded]]

watch_option = click.option("--watch", is_flag=True, help="Show the run live in the inspector.")
cluster_options = together(
    click.option("--scheduler", metavar="ADDRESS", help="Run the trials on this Dask cluster."),
    click.option("--workers", type=click.IntRange(1), help="Run them on a local Dask cluster of this size."),
)


def executor_for(scheduler: str | None, workers: int | None) -> Executor:
    if scheduler is None and workers is None:
        return record_here
    from recorder.cluster import on_cluster

    return on_cluster(scheduler, workers)


def record_and_report(
    record: Record, location: str | None, as_json: bool, gates: Gates, watch: bool = False
) -> int:
    bar = ProgressBar()
    try:
        if watch:
            from inspector.cli.view import record_while_watching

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
        report = report_of(store, recorded.run)
    print_report(report, as_json)
    if recorded.stopped:
        warn(f"The run stopped early: {recorded.stopped}. Go on with: {_resume(recorded.run.name, location)}")
    elif report.machine.errors:
        warn(f"Errors are not scored. Run them again with: {_resume(recorded.run.name, location)}")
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
    store = f" --store {shlex.quote(location)}" if location and "://" not in location else ""
    return f"trialscope resume {shlex.quote(name)}{store}"
