"""Records a run's trials in this process, several at a time."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeAlias

from recorder.records import Run, TrialSummary
from recorder.running.crew import Crew, Slot, crew_for
from recorder.running.endings import RunStopped
from recorder.running.production import Production
from recorder.store.database import Store
from recorder.store.steering import as_owner

OnTrial: TypeAlias = Callable[[TrialSummary], None]
NextSlot: TypeAlias = Callable[[], Awaitable[Slot | None]]


async def record_here(
    store: Store, run: Run, production: Production, slots: Sequence[Slot], on_trial: OnTrial
) -> str | None:
    """Returns why the run stopped early, if it did."""
    waiting, unfinished = iter(slots), len(slots)

    async def next_slot() -> Slot | None:
        return next(waiting, None)

    def count(trial: TrialSummary) -> None:
        nonlocal unfinished
        unfinished -= trial.end is not None
        on_trial(trial)

    async with crew_for(as_owner(store, run.id), run, production) as crew:
        await work_through(crew, min(trials_at_once(production), len(slots)), next_slot, count)
        return crew.supervisor.stopped if unfinished else None


def trials_at_once(production: Production) -> int:
    return production.settings.concurrency if production.stage.environment.isolated else 1


async def work_through(crew: Crew, width: int, next_slot: NextSlot, on_trial: OnTrial) -> None:
    """Until no slot is left or the supervisor stops the run."""
    work = _Work(crew, next_slot, on_trial)
    lanes = [asyncio.create_task(work.take_slots()) for _ in range(width)]

    def cancel() -> None:
        for lane in lanes:
            if not lane.cancelling():  # a second cancel would cut its clean-up short
                lane.cancel()

    listening = asyncio.create_task(crew.supervisor.listen(cancel))
    try:
        if lanes:
            await asyncio.wait(lanes, return_when=asyncio.FIRST_EXCEPTION)
    finally:
        listening.cancel()
        cancel()
        outcomes = await asyncio.gather(*lanes, return_exceptions=True)
    for outcome in outcomes:
        if isinstance(outcome, Exception):
            raise outcome


class _Work:
    def __init__(self, crew: Crew, next_slot: NextSlot, on_trial: OnTrial) -> None:
        self._crew, self._next_slot, self._on_trial = crew, next_slot, on_trial
        self._running: Counter[str] = Counter()

    async def take_slots(self) -> None:
        while slot := await self._next_slot():
            try:
                await self._crew.supervisor.wait()
            except RunStopped:
                return
            self._running[slot.task] += 1
            self._forget_idle_tasks()
            summary = (await self._crew.record(slot)).summary
            self._running[slot.task] -= 1
            self._on_trial(summary)

    def _forget_idle_tasks(self) -> None:
        """Slots come task by task, so memory stays flat."""
        for task in [task for task, count in self._running.items() if not count]:
            del self._running[task]
            self._crew.production.stage.tasks.forget(task)
