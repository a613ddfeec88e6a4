"""`fork` and `bisect`, each as a process of its own, so that what it records outlives the inspector."""

import asyncio
import subprocess
import tempfile
import threading

from inspector.launching import own_command
from recorder.errors import BadInput
from recorder.records.runs import RunRecord
from recorder.store.database import Store
from recorder.store.runs import list_runs

_LOOK_SECONDS = 0.05


class Forker:
    def __init__(self, store: Store, trial: str) -> None:
        self._store, self._trial = store, trial
        self._known: set[str] = set()
        self.over = False
        self.printed = self.last_error = ""
        """Once it is over: all of its output, and the last line of its errors."""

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
            await asyncio.sleep(_LOOK_SECONDS)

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
