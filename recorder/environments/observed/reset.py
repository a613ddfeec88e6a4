"""Runs the steps of a `reset`, and of a task's `setup`."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import httpx

from recorder.environments.observed.session import ObservedSession
from recorder.environments.observed.settings import SetupStep
from recorder.environments.processes import run_command
from recorder.environments.protocol import OutcomeUnknown
from recorder.environments.servers.http_client import HttpClient, shown
from recorder.errors import TrialFault
from recorder.limits import TOOL_RESULT_BYTES


async def run_steps(
    steps: Sequence[SetupStep],
    session: ObservedSession,
    web: HttpClient,
    folder: Path,
    env: Mapping[str, str],
) -> None:
    """A command runs in `folder`, with `env`."""
    site, timeout = session.spec.site, session.spec.config.timeout
    for step in steps:
        async with session.explaining_faults():
            try:
                if step.command:
                    await run_command(step.command, folder, env, timeout)
                elif step.path is not None:
                    url = site.url(step.path)
                    headers = site.headers(url, step.headers)
                    request = httpx.Request(step.method, url, json=step.body, headers=headers)
                    reply = await web.ask(request, timeout, TOOL_RESULT_BYTES)
                    if not reply.head.is_success and reply.head.status_code not in step.accept:
                        raise TrialFault(f"{shown(request)} gave {reply.summary}")
                else:
                    await session.ask(str(step.tool), step.args, as_text=True)
            except (TrialFault, OutcomeUnknown) as fault:
                raise TrialFault(f"the reset failed: {fault}") from None
