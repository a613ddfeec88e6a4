"""Runs the steps of a `reset`, and of a task's `setup`."""

import shutil
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from recorder.environments.processes import run_command
from recorder.environments.protocol import OutcomeUnknown
from recorder.environments.system.observer import off_loop
from recorder.environments.system.session import SystemSession
from recorder.environments.system.settings import SetupStep
from recorder.errors import TrialFault


async def run_steps(
    steps: Sequence[SetupStep], session: SystemSession, suite_file: Path, env: Mapping[str, str]
) -> None:
    """A command runs in the suite's folder, with `env`."""
    timeout = session.spec.config.timeout
    for step in steps:
        async with session.explaining_faults():
            try:
                if step.command:
                    await run_command(step.command, suite_file.parent, env, timeout)
                elif step.path is not None:
                    request = session.spec.site.request(step.method, step.path, step.headers, step.body)
                    await session.spec.web().require(request, timeout, step.accept)
                elif step.sql is not None:
                    from recorder.databases.dialects import run_sql  # slow to import

                    texts = [step.sql] if isinstance(step.sql, str) else step.sql
                    database = step.database or session.variables["TRIAL_DATABASE_URL"]
                    await off_loop(partial(run_sql, texts, database, suite_file), timeout)
                elif step.file is not None:
                    _write_file(Path(session.variables["TRIAL_DIR"]), step.file, step.text)
                else:
                    await session.driver.ask(str(step.tool), step.args, as_text=True)
            except (TrialFault, OutcomeUnknown) as fault:
                raise TrialFault(f"the reset failed: {fault}") from None


def _write_file(trial_dir: Path, name: str, text: str | None) -> None:
    try:
        if trial_dir not in (file := (trial_dir / name).resolve()).parents:
            raise TrialFault(f"{name} is not inside the trial's folder")
        if text is not None:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text, "utf-8", newline="")
        elif file.is_dir():
            shutil.rmtree(file)
        else:
            file.unlink(missing_ok=True)
    except (OSError, ValueError) as error:
        raise TrialFault(f"{name} cannot be written ({error})") from None
