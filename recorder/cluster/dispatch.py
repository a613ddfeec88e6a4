"""The client's side: one Dask task for each seat, and the run's progress as the store shows it."""

import asyncio
import contextlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from distributed import KilledWorker

from recorder.cluster.connecting import Cluster, Connect
from recorder.cluster.shift import Assignment, work_shift
from recorder.cluster.shipping import pack_files
from recorder.errors import StoreError, TrialFault, TrialscopeError, describe
from recorder.records import Run, new_id
from recorder.running.crew import Slot
from recorder.running.pool import OnTrial, trials_at_once
from recorder.running.production import Production
from recorder.running.recovery import close_abandoned_trials
from recorder.running.settings import RunSettings
from recorder.store import claims, steering
from recorder.store.database import Store
from recorder.store.liveness import this_process
from recorder.store.watching import Watcher

_POLL_SECONDS = 0.1
_CLEAN_UP_SECONDS = 10.0
_WORKERS_DIED = "its workers kept dying"


async def record_on_cluster(
    connect: Connect, store: Store, run: Run, production: Production, slots: Sequence[Slot], on_trial: OnTrial
) -> str | None:
    if not slots:
        return None
    async with connect(store) as cluster:
        dispatch = _Dispatch(cluster, store, run, slots, on_trial)
        try:
            await dispatch.begin(production)
            stopped = await dispatch.follow()
        except BaseException:
            with contextlib.suppress(TrialscopeError):  # the first error says more
                await dispatch.end()
            raise
        await dispatch.end()
        return stopped


class _Dispatch:
    def __init__(
        self, cluster: Cluster, store: Store, run: Run, slots: Sequence[Slot], on_trial: OnTrial
    ) -> None:
        self._cluster, self._store, self._run, self._on_trial = cluster, store, run, on_trial
        self._slots = slots
        self._unfinished = {(slot.task, slot.repeat): slot.attempt for slot in slots}
        self._watcher = Watcher(store, run.id)
        self._files: Any = None
        self._shifts: dict[Any, tuple[Assignment, int]] = {}
        """By Dask's future, with how many trials were unfinished when it was submitted."""

    async def begin(self, production: Production) -> None:
        settings = production.settings
        if not self._cluster.shares_files:
            settings = RunSettings.from_json(settings.to_json())  # as stored: with no key in the command
            files = pack_files(settings, self._store.file)
            # A task, since Dask can make its result again when the worker that held it dies.
            self._files = self._cluster.client.submit(bytes, files, key=f"trialscope-files-{new_id()}")
        claims.offer(self._store, self._run.id, self._slots)
        width = min(trials_at_once(production), len(self._slots))
        workers = (await self._cluster.workers())[:width] or [""]
        first = Assignment(self._store.location, self._run.id, this_process(), settings, 0, 0)
        for seat, worker in enumerate(workers):
            self._submit(replace(first, seat=seat, width=len(range(seat, width, len(workers)))), worker)

    async def follow(self) -> str | None:
        """Returns why the run stopped early, if it did."""
        stopped = None
        while self._shifts:
            await asyncio.sleep(_POLL_SECONDS)
            over = [future for future in self._shifts if future.done()]
            await self._report_progress()
            for future in over:
                stopped = await self._outcome_of(future) or stopped
            orders = await asyncio.to_thread(steering.read_orders, self._store, self._run.id, False)
            if orders.request == "cancel":  # a shift that waits for a worker would never hear of it
                stopped = "it was cancelled"
                break
        return (stopped or _WORKERS_DIED) if self._unfinished else None

    async def end(self) -> None:
        """Dask cannot stop a task that has begun, so the shifts are told through the store."""
        if self._shifts:
            with contextlib.suppress(StoreError):
                steering.request(self._store, self._run, "cancel")
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_CLEAN_UP_SECONDS):
                    while not all(future.done() for future in self._shifts):
                        await asyncio.sleep(_POLL_SECONDS)
        store = steering.as_owner(self._store, self._run.id)
        if steering.read_orders(store, self._run.id, False).owner == this_process():
            claims.withdraw(self._store, self._run.id)
            close_abandoned_trials(store, self._run)

    def _submit(self, assignment: Assignment, worker: str = "") -> None:
        place = {"workers": [worker], "allow_other_workers": True} if worker else {}
        key = f"trialscope-{new_id()}"
        future = self._cluster.client.submit(work_shift, assignment, self._files, key=key, **place)
        self._shifts[future] = assignment, len(self._unfinished)

    async def _outcome_of(self, future: Any) -> str | None:
        assignment, unfinished_before = self._shifts.pop(future)
        try:
            if future.cancelled():
                raise ConnectionError("the scheduler has gone, or it cancelled the work")
            outcome: str | Exception | None = await future
        except KilledWorker:
            if len(self._unfinished) < unfinished_before:  # Dask gives up after a few deaths, however rare
                self._submit(assignment)
            return None
        except Exception as error:
            raise TrialFault(f"the cluster failed: {describe(error)}") from error
        finally:
            future.release()  # or Dask would run it again when its worker dies
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    async def _report_progress(self) -> None:
        for trial in (await asyncio.to_thread(self._watcher.poll)).changed:
            first = self._unfinished.get((trial.task, trial.repeat))
            if first and trial.attempt >= first and trial.verdict not in ("running", "interrupted"):
                del self._unfinished[trial.task, trial.repeat]
                self._on_trial(trial)
