"""`fork` and `bisect`, each as a process of its own, so that what it records outlives the inspector."""

import asyncio
import json
import subprocess
import tempfile
import threading
from collections.abc import Callable
from typing import NamedTuple

from inspector.launching import own_command
from recorder.errors import BadInput
from recorder.records.runs import RunRecord
from recorder.store.database import Store
from recorder.store.runs import list_runs
from recorder.store.trials import list_trials

_START_SECONDS, _LOOK_SECONDS = 0.05, 0.25


class Forker:
    def __init__(self, store: Store, trial: str) -> None:
        self._store, self._trial = store, trial
        self._known: set[str] = set()
        self.over = False
        self.printed = self.last_error = ""
        """Once the process has ended, these hold all of its output and the last line of its errors."""

    async def start(self, command: str, options: list[str]) -> RunRecord:
        """Returns once the first new run has begun, or raises what the command said."""
        self._known = {run.id for run in await self.forks()}
        threading.Thread(target=self._run, args=(command, options), daemon=True).start()
        while True:
            over, runs = self.over, await self.forks()
            if runs and (runs[0].revision or over):
                return runs[0]
            if over:
                raise BadInput(self.last_error or f"The {command} did not start.")
            await asyncio.sleep(_START_SECONDS)

    async def forks(self) -> list[RunRecord]:
        """The trial's forks since the start, oldest first."""
        runs = await asyncio.to_thread(list_runs, self._store)
        return [run for run in reversed(runs) if run.parent == self._trial and run.id not in self._known]

    def _run(self, command: str, options: list[str]) -> None:
        arguments, environment = own_command(self._store.location, command, self._trial, *options)
        try:
            # Files, since writing to a pipe would end the process once the inspector has quit.
            with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
                subprocess.call(
                    arguments,
                    env=environment,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=errors,
                    start_new_session=True,
                )
                output.seek(0)
                errors.seek(0)
                self.printed = output.read().decode(errors="replace")
                said = errors.read().decode(errors="replace").strip().rpartition("\n")[2]
                self.last_error = said.removeprefix("error: ").removeprefix("Error: ")
        except (OSError, ValueError) as error:
            self.last_error = str(error)
        finally:
            self.over = True


class ProbeProgress(NamedTuple):
    step: int
    verdicts: list[str]
    run: str


class BisectionProgress:
    def __init__(self, store: Store, forker: Forker) -> None:
        self._store, self._forker = store, forker
        self.probes: list[ProbeProgress] = []
        self.finding = ""
        """What the search concluded. It is empty until the search has ended."""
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
