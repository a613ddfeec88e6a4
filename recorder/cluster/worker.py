"""The worker's side: one Dask task, which claims and records trials under the run's shared limits."""

import asyncio
from collections import deque
from contextlib import nullcontext
from dataclasses import dataclass, field

from providers.protocol import ProviderSetupError, Throttle
from recorder.cluster.suite_files import unpacked
from recorder.errors import LeaseLost, StoreError, TrialscopeError
from recorder.records.settings import RunSettings
from recorder.runs.recovery import take_lease
from recorder.runs.setup import set_up_run
from recorder.runs.supervisor import Supervisor
from recorder.runs.worker import PendingTrial, open_worker, work_through
from recorder.store import claims
from recorder.store.claims import add_spending, book_request
from recorder.store.database import Store
from recorder.store.runs import get_run


def shared_throttle(store: Store, run_id: str, settings: RunSettings) -> Throttle | None:
    if not settings.rate_limit:
        return None
    spacing = 60 / settings.rate_limit

    async def throttle() -> None:
        await asyncio.sleep(await asyncio.to_thread(book_request, store, run_id, spacing))

    return throttle


class SharedSupervisor(Supervisor):
    """Under a limit, it adds its spending to the other workers' before each trial, request and call."""

    def must_wait(self) -> bool:
        return self._limited or super().must_wait()

    async def wait(self) -> None:
        await self.report_spending()
        await super().wait()

    async def report_spending(self) -> None:
        if self._limited:
            unreported, self._cost, self._tokens = (self._cost, self._tokens), 0.0, 0
            self._enforce_limits(
                *await asyncio.to_thread(add_spending, self._store, self._run.id, *unreported)
            )

    @property
    def _limited(self) -> bool:
        return self._settings.max_cost is not None or self._settings.max_tokens is not None


@dataclass(frozen=True, slots=True)
class Job:
    location: str = field(repr=False)  # Dask logs a task's arguments, and this may hold a password
    run_id: str
    owner: str
    settings: RunSettings = field(repr=False)
    worker_index: int
    width: int
    """How many trials it runs at once."""


def run_job(job: Job, files: bytes | None) -> str | Exception | None:
    """Returns why the run stopped early, if it did. An error for a person is returned, so Dask logs none.

    Safe to run again: what the last try had begun is closed, and comes back as a new attempt.
    """
    try:
        store = Store(job.location)
    except StoreError as error:
        return StoreError(f"a worker cannot open the store: {error}")
    try:
        with store, unpacked(files, job.settings) if files else nullcontext(job.settings) as own:
            return asyncio.run(_work(store, job, own))
    except LeaseLost as lost:
        return str(lost)
    except (TrialscopeError, ProviderSetupError) as error:
        return error


async def _work(store: Store, job: Job, settings: RunSettings) -> str | None:
    run_id, worker_index = job.run_id, job.worker_index
    store = take_lease(store, get_run(store, run_id), job.owner, worker_index)
    async with set_up_run(settings, throttle=shared_throttle(store, run_id, settings)) as setup:
        run = get_run(store, run_id)
        supervisor = SharedSupervisor(store, run, settings, job.owner)
        async with open_worker(store, run, setup, supervisor) as worker:
            await work_through(worker, job.width, _Claims(store, run_id, worker_index).next, lambda _: None)
        stopped = supervisor.stopped
        await supervisor.report_spending()
        return stopped


class _Claims:
    """Claims as many trials in one write as there are callers waiting, and none in advance."""

    def __init__(self, store: Store, run_id: str, worker_index: int) -> None:
        self._store, self._run_id, self._worker_index = store, run_id, worker_index
        self._claimed: deque[tuple[str, int, int]] = deque()
        self._waiting = 0
        self._lock = asyncio.Lock()

    async def next(self) -> PendingTrial | None:
        self._waiting += 1
        async with self._lock:
            if not self._claimed:
                self._claimed += await asyncio.to_thread(
                    claims.claim, self._store, self._run_id, self._worker_index, self._waiting
                )
            self._waiting -= 1
            return PendingTrial(*self._claimed.popleft()) if self._claimed else None
