"""A `bisect` that is under way, as seen from the forks that it stores."""

import asyncio
import json
from collections.abc import Callable
from typing import NamedTuple

from inspector.models.forks import Forker
from recorder.records.runs import RunRecord
from recorder.store.database import Store
from recorder.store.trials import list_trials

_LOOK_SECONDS = 0.25


class ProbeProgress(NamedTuple):
    step: int
    verdicts: list[str]
    run: str


class BisectionProgress:
    def __init__(self, store: Store, forker: Forker) -> None:
        self._store, self._forker = store, forker
        self.probes: list[ProbeProgress] = []
        self.finding = ""
        """Empty until the search has ended."""
        self.culprit: int | None = None

    async def follow(self, changed: Callable[[], None]) -> None:
        while not self.finding:
            over = self._forker.over
            self.probes = await asyncio.to_thread(self._probes, await self._forker.forks())
            if over:
                self._conclude()
            changed()
            await asyncio.sleep(0 if over else _LOOK_SECONDS)

    def _probes(self, forks: list[RunRecord]) -> list[ProbeProgress]:
        return sorted(
            ProbeProgress(
                run.settings["fork_step"], [each.verdict for each in list_trials(self._store, run)], run.name
            )
            for run in forks
        )

    def _conclude(self) -> None:
        try:
            found = json.loads(self._forker.printed)
            self.finding, self.culprit = found["finding"], found["culprit"]
        except (ValueError, KeyError):
            self.finding = f"The search stopped: {self._forker.last_error or 'its process ended'}"
