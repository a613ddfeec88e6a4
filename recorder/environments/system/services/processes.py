"""The services that are commands: their start, their readiness and their end."""

import asyncio
import contextlib
import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from recorder.environments.processes import HOST, Program, despite_cancels, running
from recorder.environments.protocol import RunningService, through_relay
from recorder.environments.system.services.settings import SERVE, Service, port_variable
from recorder.errors import TrialFault
from recorder.inputs.secrets import masked_error

if TYPE_CHECKING:
    from recorder.environments.system.http_client import HttpClient, Site

STARTS_AT_FULL_SPEED = 2 * (os.cpu_count() or 1)
"""Starting takes CPU. With more servers than this starting at once, each might miss its timeout."""
_POLL_SECONDS = 0.005
_starting: set["ServiceProcess"] = set()


class ServiceProcess(RunningService):
    def __init__(self, name: str, program: Program, port: int) -> None:
        self.url = f"http://{HOST}:{port}"
        self.is_agent = False
        """If the agent under test ends, it has crashed. The end of any other service is not its failure."""
        self._name, self._program, self._port = name, program, port
        self._title = "the application" if name == SERVE else f"the service {name}"

    def stderr(self) -> str:
        return masked_error(self._program.log.decode(errors="replace"))

    async def exit_code(self, wait: float = 0.3) -> int | None:
        if await self._program.exits_within(wait):
            await self._program.how_it_ended()  # which waits for the last of its log
        return self._program.exit_code

    async def check(self) -> None:
        """Raises `TrialFault` if it has ended."""
        if self._program.ended.done() and not self.is_agent:
            raise TrialFault(f"{self._title} {await self._program.how_it_ended()}")

    async def wait_until_ready(
        self, ask: Callable[[], Awaitable[str | None]] | None, timeout: float, others: "ServiceProcesses"
    ) -> None:
        """`ask` says why it is not ready, or gives None. The wait ends early if any service does."""
        _starting.add(self)
        obstacle: str | None = "it gave no answer"
        left = timeout
        try:
            while left > 0:
                began = time.monotonic()
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(left * _slowdown()):
                        if not (obstacle := await self._port_closed() or (await ask() if ask else None)):
                            return
                await others.check(wait=max(_POLL_SECONDS * len(_starting), (timeout - left) / 50))
                left -= (time.monotonic() - began) / _slowdown()
        finally:
            _starting.remove(self)
        cause = f"{self._title} was not ready within {timeout:g} s ({obstacle})"
        raise TrialFault(self._program.with_log(cause))

    async def _port_closed(self) -> str | None:
        try:
            _, writer = await asyncio.open_connection(HOST, self._port)
        except OSError:
            return f"nothing listens on ${{{port_variable(self._name)}}}"
        writer.close()
        return None


class ServiceProcesses:
    def __init__(self) -> None:
        self.by_name: dict[str, ServiceProcess] = {}
        self._programs: list[Program] = []

    @contextlib.asynccontextmanager
    async def started(
        self,
        services: Mapping[str, Service],
        folder: Path,
        env: Mapping[str, str],
        redirected: Callable[[Mapping[str, str], Path, Sequence[str]], dict[str, str]],
    ) -> AsyncIterator[None]:
        """Leaving stops them all at once, since each may take a second to go.

        `redirected` gives the variables that lead a command to the trial's copy of a database.
        """
        stacks = [AsyncExitStack() for _ in services]

        async def stop() -> None:
            await asyncio.gather(*(stack.aclose() for stack in stacks))

        try:
            for stack, (name, service) in zip(stacks, services.items(), strict=True):
                program, *arguments = list(service.command or ())
                command = [str(folder / program) if os.path.dirname(program) else program, *arguments]
                cwd = folder / (service.cwd or "")
                own = {**env, **service.env}
                own = through_relay.get()(own | redirected(own, cwd, command), cwd, command)
                self._programs.append(await stack.enter_async_context(running(command, cwd, own)))
                self.by_name[name] = ServiceProcess(name, self._programs[-1], int(env[port_variable(name)]))
            yield
        finally:
            await despite_cancels(stop())

    async def check(self, wait: float = 0) -> None:
        """Raises `TrialFault` if one has ended, or does so within `wait` seconds."""
        if wait and self._programs:
            endings = [program.ended for program in self._programs]
            await asyncio.wait(endings, timeout=wait, return_when=asyncio.FIRST_COMPLETED)
        for process in self.by_name.values():
            await process.check()


async def why_not_ready(path: str, site: "Site", web: "HttpClient", timeout: float) -> str | None:
    from recorder.environments.system.http_client import shown  # httpx is slow to import

    request = site.request("GET", path, {})
    try:
        reply = await web.ask(request, timeout, 0)
    except TrialFault as fault:
        return str(fault)
    return f"{shown(request)} gave {reply.summary}" if reply.head.is_error else None


def _slowdown() -> float:
    """How many times as long a start may take, given how many others share the machine with it."""
    return max(1, len(_starting) / STARTS_AT_FULL_SPEED)
