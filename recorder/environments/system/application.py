"""`serve`: the user's application, started for one trial on a port of its own."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Mapping
from pathlib import Path

from recorder.environments.processes import HOST, Program, running
from recorder.environments.system.http_client import HttpClient, Site, shown
from recorder.environments.system.settings import Serve
from recorder.errors import TrialFault

_POLL_SECONDS = 0.02


class Application:
    def __init__(self, program: Program) -> None:
        self._program = program

    async def check(self, wait: float = 0) -> None:
        """Raises `TrialFault` if it has ended, or does so within `wait` seconds."""
        if self._program.ended.done() or (wait and await self._program.exits_within(wait)):
            raise TrialFault(f"the application {await self._program.how_it_ended()}")


@contextlib.asynccontextmanager
async def serving(
    serve: Serve, folder: Path, env: Mapping[str, str], web: HttpClient, site: Site, timeout: float
) -> AsyncIterator[Application]:
    """Enters once the application is ready."""
    name, *arguments = list(serve.command)
    command = [str(folder / name) if os.path.dirname(name) else name, *arguments]
    async with running(command, folder / (serve.cwd or ""), {**env, **serve.env}) as program:
        application = Application(program)
        obstacle: str | None = "it gave no answer"
        try:
            async with asyncio.timeout(timeout):
                while obstacle := await _not_ready(serve.ready, int(env["TRIAL_PORT"]), web, site, timeout):
                    await application.check(wait=_POLL_SECONDS)
        except TimeoutError:
            cause = f"the application was not ready within {timeout:g} s ({obstacle})"
            raise TrialFault(program.with_log(cause)) from None
        yield application


async def _not_ready(ready: str | None, port: int, web: HttpClient, site: Site, timeout: float) -> str | None:
    """Why it is not ready yet, or None if it is."""
    if ready is None:
        try:
            _, writer = await asyncio.open_connection(HOST, port)
        except OSError:
            return "nothing listens on ${TRIAL_PORT}"
        writer.close()
        return None
    request = site.request("GET", ready, {})
    try:
        reply = await web.ask(request, timeout, 0)
    except TrialFault as fault:
        return str(fault)
    return f"{shown(request)} gave {reply.summary}" if reply.head.is_error else None
