"""A server as a child process.

The SDK's own stdio transport reads lines of any length, does not say how a server ended, and leaves behind
the children of one that exits by itself.
"""

import asyncio
import contextlib
from asyncio.subprocess import PIPE
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

import anyio
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp.client.stdio import get_default_environment
from mcp.shared.exceptions import ConnectionClosedError
from mcp.shared.message import SessionMessage
from mcp.types import jsonrpc_message_adapter

from recorder.environments.mcp.settings import McpConfig
from recorder.environments.mcp.transport import Transport
from recorder.environments.processes import Program, locate, running
from recorder.environments.system.http_client import too_large
from recorder.environments.system.spec import SessionSpec
from recorder.errors import TrialFault
from recorder.limits import STATE_BYTES

_DRAIN_SECONDS = 0.1


class StdioTransport(Transport):
    name = "the MCP server"

    def __init__(self, config: McpConfig, folder: Path, spec: SessionSpec) -> None:
        self._config, self._folder = config, folder
        self._env = get_default_environment() | dict(spec.variables) | config.env
        self._env |= spec.databases.redirected(self._env, folder / (config.cwd or ""), config.command or ())
        self._program: Program | None = None
        self._broken: str | None = None
        self._stray_output: str | None = None

    @contextlib.asynccontextmanager
    async def streams(self) -> AsyncIterator[tuple[Any, Any]]:
        name, *arguments = list(self._config.command or ())
        try:
            command = [locate(name, self._folder, self._env.get("PATH")), *arguments]
        except ValueError as error:
            raise TrialFault(str(error)) from None
        deliver, incoming = anyio.create_memory_object_stream[SessionMessage](0)
        outgoing, collect = anyio.create_memory_object_stream[SessionMessage](0)
        with deliver, incoming, outgoing, collect:
            async with running(
                command, self._folder / (self._config.cwd or ""), self._env, (PIPE, PIPE, PIPE), STATE_BYTES
            ) as program:
                self._program = program
                jobs = (self._read(program, deliver), _write(program, collect), _watch(program, deliver))
                tasks = [asyncio.create_task(job) for job in jobs]
                try:
                    yield incoming, outgoing
                finally:
                    for task in tasks:
                        task.cancel()

    def begin_request(self) -> None:
        self._stray_output = None

    async def explain(self, error: BaseException | None) -> None:
        program = self._program
        if self._broken:
            raise TrialFault(f"{self.name} {self._broken}")
        if program and (isinstance(error, ConnectionClosedError) or program.ended.done()):
            printed = f"; it printed: {self._stray_output}" if self._stray_output else ""
            raise TrialFault(f"{self.name} {await program.how_it_ended()}{printed}")
        if isinstance(error, TimeoutError) and self._stray_output:
            raise TrialFault(f"{self.name} gave no answer, only output that is not MCP: {self._stray_output}")

    async def _read(self, program: Program, deliver: MemoryObjectSendStream[SessionMessage]) -> None:
        assert program.stdout
        with deliver, contextlib.suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
            while True:
                try:
                    line = await program.stdout.readline()
                except ValueError:
                    self._broken = f"sent too much: {too_large(STATE_BYTES)}"
                    return
                if not line:
                    return
                try:
                    message = jsonrpc_message_adapter.validate_json(line, by_name=False)
                except ValueError:
                    text = line.decode(errors="replace").strip()
                    if text.startswith("{") and '"jsonrpc"' in text:
                        self._broken = f"sent a broken message: {text}"
                        return
                    self._stray_output = (
                        text or self._stray_output
                    )  # many servers print a banner or a log line here
                    await asyncio.sleep(0)
                else:
                    await deliver.send(SessionMessage(message))


async def _write(program: Program, collect: MemoryObjectReceiveStream[SessionMessage]) -> None:
    stdin = program.stdin
    assert stdin
    with collect, contextlib.suppress(OSError, anyio.ClosedResourceError):
        async for sent in collect:
            stdin.write(sent.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")
            await stdin.drain()


async def _watch(program: Program, deliver: MemoryObjectSendStream[SessionMessage]) -> None:
    """A server's child may hold its stdout open, so its death need not show there."""
    await asyncio.wait([program.ended])
    await asyncio.sleep(_DRAIN_SECONDS)
    deliver.close()
