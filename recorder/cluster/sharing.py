"""Holds all the workers of a run to one rate limit and one spending limit."""

import asyncio

from providers.protocol import Throttle
from recorder.running.settings import RunSettings
from recorder.running.supervisor import Supervisor
from recorder.store.budgets import add_spending, book_request
from recorder.store.database import Store


def shared_throttle(store: Store, run_id: str, settings: RunSettings) -> Throttle | None:
    if not settings.rate_limit:
        return None
    spacing = 60 / settings.rate_limit

    async def throttle() -> None:
        await asyncio.sleep(await asyncio.to_thread(book_request, store, run_id, spacing))

    return throttle


class SharedSupervisor(Supervisor):
    """Under a limit, it settles up with the other workers before each trial, request and call."""

    def must_wait(self) -> bool:
        return self._limited or super().must_wait()

    async def wait(self) -> None:
        await self.settle_up()
        await super().wait()

    async def settle_up(self) -> None:
        if self._limited:
            unreported, self._cost, self._tokens = (self._cost, self._tokens), 0.0, 0
            self._hold_to_limit(
                *await asyncio.to_thread(add_spending, self._store, self._run.id, *unreported)
            )

    @property
    def _limited(self) -> bool:
        return self._settings.max_cost is not None or self._settings.max_tokens is not None
