"""Forks a trial. The fork is recorded by a process of its own, so it outlives the inspector."""

import asyncio
import subprocess
import tempfile
import threading
from functools import partial

from inspector.drawing.marks import trial_name
from inspector.launching import own_command
from inspector.screens.dialogs import Answers, Field, Form, Then
from inspector.screens.fixing import Fixing
from inspector.screens.trial_panes import TrialPanes
from recorder.errors import BadInput
from recorder.records import Run
from recorder.store.database import Store
from recorder.store.runs import list_runs

_LOOK_SECONDS = 0.05
_OPTIONS = {
    "keep": "--step",
    "model": "--model",
    "repeats": "--repeats",
    "say": "--say",
    "prompt": "--prompt",
}


class Forking(TrialPanes, Fixing):
    def action_fork(self) -> None:
        trial, run, cursor = self.case.trial.summary, self.board.run, self.cursor
        on_a_bad_call = cursor.entry.call is not None and cursor.step in self.case.blamed
        fields = [
            Field("keep", str(cursor.step - on_a_bad_call), hint="the last step to keep"),
            Field("model", hint="such as openai/NAME" if run.source else f"the same: {run.model}"),
            Field("repeats", str(run.repeats)),
            Field("say", hint="a message from the user to add, if any"),
            Field("prompt", hint="another first message, if any"),
            self.suite_field(),
        ]

        async def submit(given: Answers) -> Then:
            options = [f"{option}={given[name]}" for name, option in _OPTIONS.items() if given[name]]
            fork = await _start(self.desk.store, trial.id, [*options, f"--suite={self.named_suite(given)}"])
            return partial(self.inspector.navigator.open_run, fork)

        about = "A new run keeps the first steps, and the agent goes on. A paid model is billed."
        self.app.push_screen(Form(f"Fork {trial_name(trial)}", fields, submit, about, "fork"))


async def _start(store: Store, trial: str, options: list[str]) -> Run:
    """Returns once the new run has begun, or raises what the command said."""
    known = {run.id for run in await asyncio.to_thread(list_runs, store)}
    arguments, environment = own_command(store.location, "fork", trial, *options)
    with tempfile.TemporaryFile() as errors:
        quiet = subprocess.DEVNULL
        process = subprocess.Popen(
            arguments, env=environment, stdin=quiet, stdout=quiet, stderr=errors, start_new_session=True
        )
        threading.Thread(target=process.wait, daemon=True).start()
        while True:
            over, runs = process.returncode is not None, await asyncio.to_thread(list_runs, store)
            for run in runs:
                if run.parent == trial and run.id not in known and (run.revision or over):
                    return run
            if over:
                errors.seek(0)
                said = errors.read().decode(errors="replace").strip().rpartition("\n")[2]
                raise BadInput(
                    said.removeprefix("error: ").removeprefix("Error: ") or "The fork did not start."
                )
            await asyncio.sleep(_LOOK_SECONDS)
