"""Starts or reaches an MCP server for each trial. The SDK is only imported once one is needed."""

import asyncio
import contextlib
import os
import shutil
from collections.abc import AsyncIterator
from importlib import import_module
from pathlib import Path

from recorder.environments.mcp.settings import McpConfig
from recorder.environments.servers.environment import ServerEnvironment
from recorder.environments.servers.exposing import exposed
from recorder.environments.servers.http_client import address
from recorder.environments.servers.processes import locate
from recorder.environments.servers.session import TRIAL_DIR, Driver, SessionSpec
from recorder.environments.servers.settings import steps_of
from recorder.errors import BadInput, TrialFault
from recorder.state.codec import to_text

_RESERVED = "__reserved__"


class McpEnvironment(ServerEnvironment):
    Config = McpConfig
    config: McpConfig

    def __init__(self, config: McpConfig, suite_file: Path) -> None:
        super().__init__(config, suite_file)
        self.isolated = self._seems_isolated() if config.isolated is None else config.isolated
        # Starting takes CPU: sixteen servers at once on a small machine would all miss their timeout.
        self._starting = asyncio.Semaphore(2 * (os.cpu_count() or 1))

    def prepare(self, spec: SessionSpec) -> None:
        config, folder = _config(spec), self.suite_file.parent
        if config.url is not None:
            address(config.url)
        if config.command and TRIAL_DIR not in config.command[0]:
            locate(config.command[0], folder, config.env.get("PATH"))
        for key, name in (("cwd", config.cwd), ("trial_dir", config.trial_dir)):
            if name and TRIAL_DIR not in name and not (folder / name).is_dir():
                raise ValueError(f"{key}: there is no folder {name!r}")
        import_module("recorder.environments.mcp.connection")  # slow, so not while a trial's clock runs

    async def before_reset(self, spec: SessionSpec) -> None:
        if name := _config(spec).trial_dir:
            try:
                source = self.suite_file.parent / name
                await asyncio.to_thread(shutil.copytree, source, spec.trial_dir, dirs_exist_ok=True)
            except OSError as error:
                raise TrialFault(f"{name} cannot be copied ({error})") from None

    @contextlib.asynccontextmanager
    async def connect(self, spec: SessionSpec) -> AsyncIterator[Driver]:
        from recorder.environments.mcp.connection import connected
        from recorder.environments.mcp.stdio import StdioTransport
        from recorder.environments.mcp.streamable import StreamableTransport

        config = _config(spec)
        if config.url is None:
            transport: StdioTransport | StreamableTransport = StdioTransport(
                config, self.suite_file.parent, spec.trial_dir
            )
        else:
            transport = StreamableTransport(config)
        async with contextlib.AsyncExitStack() as stack:
            async with self._starting:
                connection = await stack.enter_async_context(connected(transport, config.timeout))
            names = [tool.name for tool in connection.tools]
            reserved = [name for name in names if name.startswith(_RESERVED)]
            try:
                chosen = exposed(names, config.expose, config.own_tools() + reserved)
            except ValueError as error:
                raise BadInput(str(error), self.suite_file, "environment") from None
            connection.tools = [tool for tool in connection.tools if tool.name in chosen]
            yield connection

    def _seems_isolated(self) -> bool:
        """A reset, or state that is read from elsewhere, means that the data outlives a trial's server."""
        config = self.config
        if config.command is None:
            return False
        for source in config.sources().values():
            if source.tool is None and TRIAL_DIR not in (source.sql or source.files or ""):
                return False
        steps = steps_of(config.reset)
        in_own_folder = TRIAL_DIR in to_text([config.command, config.env, config.cwd])
        return not steps or (in_own_folder and all(step.path is None for step in steps))


def _config(spec: SessionSpec) -> McpConfig:
    assert isinstance(spec.config, McpConfig)
    return spec.config
