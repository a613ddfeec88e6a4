"""Records a run's trials in this process, several at a time."""

import asyncio
from collections import Counter
from collections.abc import Callable, Sequence
from typing import TypeAlias

from recorder.records import Run, TrialSummary
from recorder.running.crew import Crew, Slot, crew_for
from recorder.running.endings import RunStopped
from recorder.running.production import Production
from recorder.store.database import Store

OnTrial: TypeAlias = Callable[[TrialSummary], None]


async def record_here(
    store: Store, run: Run, production: Production, slots: Sequence[Slot], on_trial: OnTrial
) -> str | None:
    """Returns why the run stopped early, if it did."""
    async with crew_for(store, run, production) as crew:
        width = production.settings.concurrency if production.stage.environment.isolated else 1
        work = _Work(crew, slots, on_trial)
        workers = [asyncio.create_task(work.take_slots()) for _ in range(min(width, len(slots)))]

        def cancel() -> None:
            for worker in workers:
                if not worker.cancelling():  # a second cancel would cut its clean-up short
                    worker.cancel()

        listening = asyncio.create_task(crew.supervisor.listen(cancel))
        try:
            if workers:
                await asyncio.wait(workers, return_when=asyncio.FIRST_EXCEPTION)
        finally:
            listening.cancel()
            cancel()
            outcomes = await asyncio.gather(*workers, return_exceptions=True)
        for outcome in outcomes:
            if isinstance(outcome, Exception):
                raise outcome
        return crew.supervisor.stopped if work.unfinished else None


class _Work:
    def __init__(self, crew: Crew, slots: Sequence[Slot], on_trial: OnTrial) -> None:
        self.unfinished = len(slots)
        self._crew, self._on_trial = crew, on_trial
        self._slots = iter(slots)
        self._left = Counter(slot.task for slot in slots)

    async def take_slots(self) -> None:
        for slot in self._slots:
            try:
                await self._crew.supervisor.wait()
            except RunStopped:
                return
            summary = (await self._crew.record(slot)).summary
            self.unfinished -= summary.end is not None
            self._left[slot.task] -= 1
            if not self._left[slot.task]:
                self._crew.production.stage.tasks.forget(slot.task)
            self._on_trial(summary)
