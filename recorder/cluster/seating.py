"""Keeps each seat of a run on a worker of its own."""

import asyncio
import time
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from distributed import KilledWorker

from recorder.cluster.connecting import WORKER_WAIT_SECONDS, Cluster
from recorder.cluster.shift import Assignment, work_shift
from recorder.records import Run, new_id
from recorder.running.recovery import take_seat
from recorder.store.claims import MOST_LOSSES
from recorder.store.database import Store

_FETCH_SECONDS = 10.0


class _Shift(NamedTuple):
    assignment: Assignment
    worker: str
    future: Any


class Seating:
    """A task is tied to its worker. Left to Dask, it would queue behind another seat when that one dies."""

    def __init__(
        self, cluster: Cluster, store: Store, run: Run, seats: Sequence[Assignment], files: bytes | None
    ) -> None:
        self.stopped: str | None = None
        """Why a seat was given up, if one was."""
        self._cluster, self._store, self._run = cluster, store, run
        # A task, since Dask can make its result again when the worker that held it dies.
        self._files = files and cluster.client.submit(bytes, files, key=f"trialscope-files-{new_id()}")
        self._vacant = list(seats)
        self._shifts: list[_Shift] = []
        self._deaths: Counter[int] = Counter()
        self._last_staffed = time.monotonic()

    @property
    def busy(self) -> bool:
        return any(not shift.future.done() for shift in self._shifts)

    def note_progress(self) -> None:
        self._deaths.clear()

    async def tend(self) -> bool:
        """Collect the shifts that are over and fill the vacant seats. False once nothing more can happen."""
        if any(shift.future.cancelled() for shift in self._shifts):
            raise ConnectionError("the scheduler has gone, or it cancelled the work")
        workers = await self._cluster.workers()
        for shift in [each for each in self._shifts if each.future.done() or each.worker not in workers]:
            self._shifts.remove(shift)
            try:
                await self._collect(shift)
            finally:
                shift.future.release()
        taken = {shift.worker for shift in self._shifts}
        for worker in [each for each in workers if each not in taken][: len(self._vacant)]:
            assignment = self._vacant.pop()
            future = self._cluster.client.submit(
                work_shift, assignment, self._files, key=f"trialscope-{new_id()}", workers=[worker]
            )
            self._shifts.append(_Shift(assignment, worker, future))
        if self._shifts:
            self._last_staffed = time.monotonic()
        elif self._vacant and time.monotonic() - self._last_staffed > WORKER_WAIT_SECONDS:
            self.stopped, self._vacant = "no worker was left", []
        return bool(self._shifts or self._vacant)

    async def _collect(self, shift: _Shift) -> None:
        if shift.future.status in ("finished", "error"):
            try:
                # A result that was lost with its worker would be waited for without end.
                outcome: str | Exception | None = await asyncio.wait_for(shift.future, _FETCH_SECONDS)
            except (KilledWorker, TimeoutError):
                pass
            else:
                if isinstance(outcome, Exception):
                    raise outcome
                self.stopped = outcome or self.stopped
                return
        # Shuts the worker out in case it still lives, and lets the other seats have its trials.
        seat = shift.assignment.seat
        await asyncio.to_thread(take_seat, self._store, self._run, shift.assignment.owner, seat)
        self._deaths[seat] += 1
        if self._deaths[seat] <= MOST_LOSSES:
            self._vacant.append(shift.assignment)
