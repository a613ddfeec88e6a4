"""The client's side: offers the trials, seats the workers, and follows their progress in the store."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from providers.protocol import ProviderSetupError
from recorder.cluster.connecting import Cluster, Connect
from recorder.cluster.seating import Seating
from recorder.cluster.shift import Assignment
from recorder.cluster.shipping import pack_files
from recorder.errors import TrialFault, TrialscopeError, describe
from recorder.records import Run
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


async def record_on_cluster(
    connect: Connect, store: Store, run: Run, production: Production, slots: Sequence[Slot], on_trial: OnTrial
) -> str | None:
    if not slots:
        return None
    async with connect(store) as cluster:
        width = min(trials_at_once(production), len(slots))
        seating = await _seating(cluster, store, run, production.settings, width)
        try:
            claims.offer(store, run.id, slots)
            stopped = await _follow(seating, store, run, slots, on_trial)
        except BaseException:
            with suppress(TrialscopeError):  # the first error says more
                await _end(seating, store, run)
            raise
        await _end(seating, store, run)
        return stopped


async def _seating(cluster: Cluster, store: Store, run: Run, settings: RunSettings, width: int) -> Seating:
    files = None
    if not cluster.shares_files:
        settings = RunSettings.from_json(settings.to_json())  # as stored: with no key in the command
        files = pack_files(settings, store.file)
    count = min(len(await cluster.workers()), width) or 1
    seats = [
        Assignment(store.location, run.id, this_process(), settings, seat, len(range(seat, width, count)))
        for seat in range(count)
    ]
    return Seating(cluster, store, run, seats, files)


async def _follow(
    seating: Seating, store: Store, run: Run, slots: Sequence[Slot], on_trial: OnTrial
) -> str | None:
    """Returns why the run stopped early, if it did."""
    unfinished = {(slot.task, slot.repeat): slot.attempt for slot in slots}
    watcher = Watcher(store, run.id)
    while True:
        try:
            going = await seating.tend()
        except (TrialscopeError, ProviderSetupError):
            raise
        except Exception as error:
            raise TrialFault(f"the cluster failed: {describe(error)}") from error
        for trial in (await asyncio.to_thread(watcher.poll)).changed:
            first = unfinished.get((trial.task, trial.repeat))
            if first and trial.attempt >= first and trial.verdict not in ("running", "interrupted"):
                del unfinished[trial.task, trial.repeat]
                seating.note_progress()
                on_trial(trial)
        if not unfinished:
            return None
        if not going:
            return seating.stopped or "its workers kept dying"
        if (await asyncio.to_thread(steering.read_orders, store, run.id, False)).request == "cancel":
            return "it was cancelled"
        await asyncio.sleep(_POLL_SECONDS)


async def _end(seating: Seating, store: Store, run: Run) -> None:
    """Dask cannot stop a task that has begun, so the shifts are told through the store."""
    if steering.read_orders(store, run.id, False).owner != this_process():
        return  # the shifts now in the store are another process's
    if seating.busy:
        steering.request(store, run, "cancel")
        with suppress(TimeoutError):
            async with asyncio.timeout(_CLEAN_UP_SECONDS):
                while seating.busy:
                    await asyncio.sleep(_POLL_SECONDS)
    claims.withdraw(store, run.id)
    close_abandoned_trials(store, run)
