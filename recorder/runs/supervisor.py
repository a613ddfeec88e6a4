"""Carries out what viewers ask of a run, and holds it to its spending limit."""

import asyncio
from collections.abc import Callable

from providers.protocol import Usage
from recorder.errors import StoreFailure
from recorder.records.events import Called
from recorder.records.runs import RunRecord
from recorder.records.settings import RunSettings
from recorder.runs.progress import Progress
from recorder.store import steering
from recorder.store.database import Store
from recorder.store.liveness import this_process
from recorder.trial.hooks import Control, RunStopped

_POLL_SECONDS = 0.1


class Supervisor(Control):
    def __init__(
        self,
        store: Store,
        run: RunRecord,
        settings: RunSettings,
        owner: str | None = None,
        progress: Progress | None = None,
    ) -> None:
        """Supervise a run. `owner` is the process that the run belongs to, if not this one."""
        self.stopped: str | None = None
        """Why the run may not go on."""
        self._store, self._run, self._settings = store, run, settings
        self._owner = owner or this_process()
        self._orders = steering.Orders("pause" if run.status == "paused" else None, run.breakpoints, {}, None)
        self._cost, self._tokens = 0.0, 0
        self._held = 0
        self._progress = progress or Progress()

    async def poll_orders(self, on_cancel: Callable[[], object]) -> None:
        """Follow the orders that viewers leave in the store, until cancelled."""
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            try:
                self._orders = await asyncio.to_thread(
                    steering.read_orders, self._store, self._run.id, self._held > 0
                )
            except StoreFailure:
                continue  # a store that stays unusable stops the journal
            if self._orders.request == "cancel" or self._orders.owner != self._owner:
                self.stopped = "it was cancelled" if self._orders.request else "it was taken for dead"
                on_cancel()
                return

    def must_wait(self) -> bool:
        return self.stopped is not None or self._orders.request is not None

    async def wait(self) -> None:
        while self.stopped is None and self._orders.request is not None:
            await asyncio.sleep(_POLL_SECONDS)
        if self.stopped:
            raise RunStopped(self.stopped)

    def holds(self, tool: str) -> bool:
        return tool in self._orders.breakpoints

    async def ask(self, trial: str, call: Called) -> tuple[bool, str, str]:
        await asyncio.to_thread(
            steering.hold_call, self._store, self._run.id, trial, call.step, call.tool, call.args
        )
        self._held += 1
        try:
            while (trial, call.step) not in self._orders.decisions:
                await asyncio.sleep(_POLL_SECONDS)
            approved, reviewer = self._orders.decisions[trial, call.step]
            return approved, reviewer, self._orders.reasons.get((trial, call.step), "")
        finally:
            self._held -= 1

    def alert(self, task: str, repeat: int, text: str) -> None:
        self._progress.alert(task, repeat, text)

    def spend(self, usage: Usage) -> None:
        self._cost += usage.cost or 0.0
        self._tokens += usage.input_tokens + usage.output_tokens
        self._enforce_limits(self._cost, self._tokens)

    def _enforce_limits(self, cost: float, tokens: int) -> None:
        most_cost, most_tokens = self._settings.max_cost, self._settings.max_tokens
        if most_cost is not None and cost >= most_cost:
            self.stopped = f"it reached its spending limit of {most_cost:g}"
        elif most_tokens is not None and tokens >= most_tokens:
            self.stopped = f"it reached its limit of {most_tokens:,} tokens"
