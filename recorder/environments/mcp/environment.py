"""Starts or reaches an MCP server for each trial. The SDK is only imported once one is needed."""

import contextlib
from collections.abc import AsyncIterator
from importlib import import_module

from recorder.environments.mcp.settings import McpConfig
from recorder.environments.system.driver import Driver, exposed
from recorder.environments.system.environment import SystemEnvironment
from recorder.environments.system.http_client import address
from recorder.environments.system.spec import SessionSpec
from recorder.errors import BadInput
from recorder.suite.errors import did_you_mean

_RESERVED = "__reserved__"


class McpEnvironment(SystemEnvironment):
    Config = McpConfig
    config: McpConfig

    def prepare(self, spec: SessionSpec) -> None:
        config = _config(spec)
        if config.url is not None:
            address(config.url)
        if config.command:
            self.require_program(config.command[0], config.env)
        self.require_folder("cwd", config.cwd)
        import_module("recorder.environments.mcp.connection")  # slow, so not while a trial's clock runs

    @contextlib.asynccontextmanager
    async def connect(self, spec: SessionSpec) -> AsyncIterator[Driver]:
        from recorder.environments.mcp.connection import connected
        from recorder.environments.mcp.stdio import StdioTransport
        from recorder.environments.mcp.streamable import StreamableTransport

        config = _config(spec)
        transport = (
            StdioTransport(config, self.suite_file.parent, spec)
            if config.url is None
            else StreamableTransport(config)
        )

        def for_agent(name: str) -> bool:
            if config.expose is not None:
                return name in config.expose
            return name not in config.own_tools() and not name.startswith(_RESERVED)

        async with connected(transport, config.timeout, for_agent) as connection:
            names, expose = connection.listed, config.expose
            if expose and connection.may_change_tools:  # a name that is no typo may be listed later
                expose = [name for name in expose if name in names or did_you_mean(name, names)] or expose
            try:
                exposed(names, expose, [name for name in names if not for_agent(name)])
            except ValueError as error:
                raise BadInput(str(error), self.suite_file, "environment") from None
            yield connection


def _config(spec: SessionSpec) -> McpConfig:
    assert isinstance(spec.config, McpConfig)
    return spec.config
