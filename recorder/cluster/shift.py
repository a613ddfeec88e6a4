"""The worker's side: one Dask task, which claims and records trials until none is left."""

import asyncio
from collections import deque
from contextlib import nullcontext
from dataclasses import dataclass, field

from providers.protocol import ProviderSetupError
from recorder.cluster.sharing import SharedSupervisor, shared_throttle
from recorder.cluster.shipping import unpacked
from recorder.errors import Dismissed, StoreError, TrialscopeError
from recorder.running.crew import Slot, crew_for
from recorder.running.pool import work_through
from recorder.running.production import produce
from recorder.running.recovery import take_seat
from recorder.running.settings import RunSettings
from recorder.store import claims
from recorder.store.database import Store
from recorder.store.runs import get_run


@dataclass(frozen=True, slots=True)
class Assignment:
    location: str = field(repr=False)  # Dask logs a task's arguments, and this may hold a password
    run_id: str
    owner: str
    settings: RunSettings = field(repr=False)
    seat: int
    width: int
    """How many trials it runs at once."""


def work_shift(assignment: Assignment, files: bytes | None) -> str | Exception | None:
    """Returns why the run stopped early, if it did. An error for a person is returned, so Dask logs none.

    Safe to run again: what the last try had begun is closed, and comes back as a new attempt.
    """
    try:
        store = Store(assignment.location)
    except StoreError as error:
        return StoreError(f"a worker cannot open the store: {error}")
    try:
        with (
            store,
            unpacked(files, assignment.settings) if files else nullcontext(assignment.settings) as own,
        ):
            return asyncio.run(_work(store, assignment, own))
    except Dismissed as dismissed:
        return str(dismissed)
    except (TrialscopeError, ProviderSetupError) as error:
        return error


async def _work(store: Store, assignment: Assignment, settings: RunSettings) -> str | None:
    run_id, seat = assignment.run_id, assignment.seat
    store = take_seat(store, get_run(store, run_id), assignment.owner, seat)
    async with produce(settings, throttle=shared_throttle(store, run_id, settings)) as production:
        run = get_run(store, run_id)
        supervisor = SharedSupervisor(store, run, settings, assignment.owner)
        async with crew_for(store, run, production, supervisor) as crew:
            await work_through(crew, assignment.width, _Claims(store, run_id, seat).next, lambda _: None)
        stopped = supervisor.stopped
        await supervisor.settle_up()
        return stopped


class _Claims:
    """Claims as many trials in one write as there are lanes waiting, and none in advance."""

    def __init__(self, store: Store, run_id: str, seat: int) -> None:
        self._store, self._run_id, self._seat = store, run_id, seat
        self._claimed: deque[tuple[str, int, int]] = deque()
        self._waiting = 0
        self._lock = asyncio.Lock()

    async def next(self) -> Slot | None:
        self._waiting += 1
        async with self._lock:
            if not self._claimed:
                self._claimed += await asyncio.to_thread(
                    claims.claim, self._store, self._run_id, self._seat, self._waiting
                )
            self._waiting -= 1
            return Slot(*self._claimed.popleft()) if self._claimed else None
