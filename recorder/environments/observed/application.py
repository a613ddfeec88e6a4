"""`serve`: the user's application, started for one trial on a port of its own."""

import asyncio
import contextlib
import os
import socket
from collections.abc import AsyncIterator, Iterator, Mapping
from pathlib import Path

import httpx

from recorder.environments.observed.settings import Serve
from recorder.environments.processes import Program, running
from recorder.environments.servers.http_client import HttpClient, Site, shown
from recorder.errors import TrialFault

HOST = "127.0.0.1"
_POLL_SECONDS = 0.02
_ports_in_use: set[int] = set()


@contextlib.contextmanager
def free_port() -> Iterator[int]:
    """The system may offer a port again until the application has bound it, so we keep a list too."""
    port = 0
    while not port or port in _ports_in_use:
        with socket.socket() as probe:
            probe.bind((HOST, 0))
            port = probe.getsockname()[1]
    _ports_in_use.add(port)
    try:
        yield port
    finally:
        _ports_in_use.remove(port)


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
    url = site.url(ready)
    request = httpx.Request("GET", url, headers=site.headers(url, {}))
    try:
        reply = await web.ask(request, timeout, 0)
    except TrialFault as fault:
        return str(fault)
    return f"{shown(request)} gave {reply.summary}" if reply.head.is_error else None
