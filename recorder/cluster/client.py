"""The client's side: offers a run's trials, starts a job on each worker, and replaces those that die."""

import asyncio
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from distributed import KilledWorker

from providers.protocol import ProviderSetupError
from recorder.cluster.connect import WORKER_WAIT_SECONDS, Cluster, Connect
from recorder.cluster.suite_files import pack_files
from recorder.cluster.worker import Job, run_job
from recorder.errors import TrialFault, TrialscopeError, describe
from recorder.records.runs import RunRecord, TrialSummary, new_id
from recorder.records.settings import RunSettings
from recorder.runs.progress import Progress
from recorder.runs.recovery import close_abandoned_trials, take_lease
from recorder.runs.setup import RunSetup
from recorder.runs.worker import PendingTrial, trials_at_once
from recorder.store import claims, steering
from recorder.store.claims import MOST_LOSSES
from recorder.store.database import Store
from recorder.store.liveness import this_process
from recorder.store.watching import Watcher

_POLL_SECONDS = 0.1
_CLEAN_UP_SECONDS = 10.0
_FETCH_SECONDS = 10.0


class _RunningJob(NamedTuple):
    job: Job
    worker: str
    future: Any


class WorkerPool:
    """Keeps each job on a worker of its own. Left to Dask, a dead worker's job would queue behind another."""

    def __init__(
        self, cluster: Cluster, store: Store, run: RunRecord, jobs: Sequence[Job], files: bytes | None
    ) -> None:
        self.stopped: str | None = None
        """Why a job was given up, if one was."""
        self._cluster, self._store, self._run = cluster, store, run
        # A task, since Dask can make its result again when the worker that held it dies.
        self._files = files and cluster.client.submit(bytes, files, key=f"trialscope-files-{new_id()}")
        self._waiting = list(jobs)
        self._running: list[_RunningJob] = []
        self._deaths: Counter[int] = Counter()
        self._last_busy = time.monotonic()

    @property
    def busy(self) -> bool:
        return any(not running.future.done() for running in self._running)

    def note_progress(self) -> None:
        self._deaths.clear()

    async def maintain(self) -> bool:
        """Collect the jobs that are over and start those that wait. False once nothing more can happen."""
        if any(running.future.cancelled() for running in self._running):
            raise ConnectionError("the scheduler has gone, or it cancelled the work")
        workers = await self._cluster.workers()
        for running in [each for each in self._running if each.future.done() or each.worker not in workers]:
            self._running.remove(running)
            try:
                await self._collect(running)
            finally:
                running.future.release()
        taken = {running.worker for running in self._running}
        for worker in [each for each in workers if each not in taken][: len(self._waiting)]:
            job = self._waiting.pop()
            future = self._cluster.client.submit(
                run_job, job, self._files, key=f"trialscope-{new_id()}", workers=[worker]
            )
            self._running.append(_RunningJob(job, worker, future))
        if self._running:
            self._last_busy = time.monotonic()
        elif self._waiting and time.monotonic() - self._last_busy > WORKER_WAIT_SECONDS:
            self.stopped, self._waiting = "no worker was left", []
        return bool(self._running or self._waiting)

    async def _collect(self, running: _RunningJob) -> None:
        if running.future.status in ("finished", "error"):
            try:
                # A result that was lost with its worker would be waited for without end.
                outcome: str | Exception | None = await asyncio.wait_for(running.future, _FETCH_SECONDS)
            except (KilledWorker, TimeoutError):
                pass
            else:
                if isinstance(outcome, Exception):
                    raise outcome
                self.stopped = outcome or self.stopped
                return
        # Shuts the worker out in case it still lives, and lets the other workers have its trials.
        worker_index = running.job.worker_index
        await asyncio.to_thread(take_lease, self._store, self._run, running.job.owner, worker_index)
        self._deaths[worker_index] += 1
        if self._deaths[worker_index] <= MOST_LOSSES:
            self._waiting.append(running.job)


async def record_on_cluster(
    connect: Connect,
    store: Store,
    run: RunRecord,
    setup: RunSetup,
    planned: Sequence[PendingTrial],
    progress: Progress,
) -> str | None:
    if not planned:
        return None
    async with connect(store) as cluster:
        width = min(trials_at_once(setup), len(planned))
        pool = await _worker_pool(cluster, store, run, setup.settings, width)
        try:
            claims.offer(store, run.id, planned)
            stopped = await _follow(pool, store, run, planned, progress)
        except BaseException:
            with suppress(TrialscopeError):  # the first error says more
                await _end(pool, store, run)
            raise
        await _end(pool, store, run)
        return stopped


async def _worker_pool(
    cluster: Cluster, store: Store, run: RunRecord, settings: RunSettings, width: int
) -> WorkerPool:
    files = None
    if not cluster.shares_files:
        settings = RunSettings.from_json(settings.to_json())  # as stored: with no key in the command
        files = pack_files(settings, store.file)
    count = min(len(await cluster.workers()), width) or 1
    jobs = [
        Job(store.location, run.id, this_process(), settings, index, len(range(index, width, count)))
        for index in range(count)
    ]
    return WorkerPool(cluster, store, run, jobs, files)


async def _follow(
    pool: WorkerPool, store: Store, run: RunRecord, planned: Sequence[PendingTrial], progress: Progress
) -> str | None:
    """Returns why the run stopped early, if it did."""
    unfinished = {(pending.task, pending.repeat): pending.attempt for pending in planned}
    watcher = Watcher(store, run.id)
    running: dict[str, TrialSummary] = {}
    alerted: Counter[str] = Counter()
    while True:
        try:
            going = await pool.maintain()
        except (TrialscopeError, ProviderSetupError):
            raise
        except Exception as error:
            raise TrialFault(f"the cluster failed: {describe(error)}") from error
        update = await asyncio.to_thread(watcher.poll)
        running |= {trial.id: trial for trial in update.changed if trial.verdict == "running"}
        for key, activity in update.activity.items():
            for alert in activity.alerts[alerted[key] :]:
                alerted[key] += 1
                progress.alert(running[key].task, running[key].repeat, alert.text)
        for trial in update.changed:
            first = unfinished.get((trial.task, trial.repeat))
            if first and trial.attempt >= first and trial.verdict not in ("running", "interrupted"):
                del unfinished[trial.task, trial.repeat]
                pool.note_progress()
                progress.finished(trial)
        if not unfinished:
            return None
        if not going:
            return pool.stopped or "its workers kept dying"
        if (await asyncio.to_thread(steering.read_orders, store, run.id, False)).request == "cancel":
            return "it was cancelled"
        await asyncio.sleep(_POLL_SECONDS)


async def _end(pool: WorkerPool, store: Store, run: RunRecord) -> None:
    """Dask cannot stop a task that has begun, so the jobs are told through the store."""
    if steering.read_orders(store, run.id, False).owner != this_process():
        return  # the leases now in the store are another process's
    if pool.busy:
        steering.request(store, run, "cancel")
        with suppress(TimeoutError):
            async with asyncio.timeout(_CLEAN_UP_SECONDS):
                while pool.busy:
                    await asyncio.sleep(_POLL_SECONDS)
    claims.withdraw(store, run.id)
    close_abandoned_trials(store, run)
