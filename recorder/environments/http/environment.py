"""Sends the agent's calls to a REST API."""

import contextlib
from collections.abc import AsyncIterator
from pathlib import Path

import httpx

from recorder.environments.http.openapi import OpenApi
from recorder.environments.http.operations import Operation, add_cookies
from recorder.environments.http.settings import HttpConfig
from recorder.environments.protocol import OutcomeUnknown, ToolResult
from recorder.environments.system.driver import Driver, exposed
from recorder.environments.system.environment import SystemEnvironment
from recorder.environments.system.http_client import HttpReply, shown
from recorder.environments.system.settings import steps_of
from recorder.environments.system.spec import SessionSpec
from recorder.errors import TrialFault
from recorder.limits import TOOL_RESULT_BYTES
from recorder.state.codec import Json


class HttpEnvironment(SystemEnvironment):
    Config = HttpConfig
    config: HttpConfig

    def __init__(self, config: HttpConfig, suite_file: Path) -> None:
        super().__init__(config, suite_file)
        self.operations: dict[str, Operation] = {}

    def prepare(self, spec: SessionSpec) -> None:
        from recorder.environments.http.settings import declared_operation  # jsonschema is slow to import

        config = spec.config
        assert isinstance(config, HttpConfig)
        api = OpenApi(self.suite_file.parent / config.openapi) if config.openapi else None
        routes = {
            name: route for name, route in (api.routes if api else {}).items() if name not in config.tools
        }
        # Later steps of a reset add records, most often by the same operations that the agent needs.
        wipe = [(step.method, step.path) for step in steps_of(config.reset)[:1]]
        ours = [name for name, (method, path) in routes.items() if (method.upper(), path) in wipe]
        for name in exposed([*routes, *config.tools], config.expose, ours):
            if api and name in routes:
                operation = api.operation(name, config.headers)
            else:
                operation = declared_operation(name, config.tools[name])
            spec.site.headers(spec.site.url(operation.path), operation.headers)
            self.operations[name] = operation

    @contextlib.asynccontextmanager
    async def connect(self, spec: SessionSpec) -> AsyncIterator[Driver]:
        yield _HttpDriver(self, spec)


class _HttpDriver(Driver):
    def __init__(self, environment: HttpEnvironment, spec: SessionSpec) -> None:
        self._environment, self._spec = environment, spec
        self._cookies = httpx.Cookies()
        self.tools = [operation.spec for operation in environment.operations.values()]

    async def call(self, tool: str, args: dict[str, Json], timeout: float) -> ToolResult:
        from recorder.environments.http.settings import check_arguments

        operation = self._environment.operations[tool]
        try:
            # A description may be stricter than its server, so there the server decides.
            if tool in self._environment.config.tools:
                check_arguments(operation.spec, args)
            request = operation.request(self._spec.site, args)
        except (ValueError, httpx.InvalidURL) as error:
            return ToolResult(error=f"Invalid arguments for {tool}. {error}")
        self._cookies.set_cookie_header(with_cookies := httpx.Request(request.method, request.url))
        add_cookies(request.headers, with_cookies.headers.get("cookie", "").split("; "))
        reply = await self._spec.web().send(request, timeout, TOOL_RESULT_BYTES)
        self._cookies.extract_cookies(reply.head)
        return self._result(request, reply)

    def _result(self, request: httpx.Request, reply: HttpReply) -> ToolResult:
        status = reply.head.status_code
        if status in (502, 504):
            raise OutcomeUnknown(f"a gateway lost the reply ({reply.summary})")
        # An outage, or credentials of the suite's that are refused, says nothing about the agent.
        if status == 503 or (status == 401 and self._spec.config.all_headers()):
            raise TrialFault(f"{shown(request)} gave {reply.summary}")
        if status in (302, 303) and request.method not in ("GET", "HEAD"):
            return ToolResult(f"HTTP {status} to {reply.head.headers.get('location')}")
        if not reply.head.is_success:
            return ToolResult(error=reply.summary)
        if not reply.body:
            return ToolResult(reply.summary)
        media_type = reply.head.headers.get("content-type", "").partition(";")[0].strip().lower()
        if media_type.endswith(("/json", "+json")):
            try:
                return ToolResult(reply.json())
            except ValueError as error:
                raise TrialFault(f"{shown(request)} gave broken JSON ({error}): {reply.text}") from None
        if "\0" in reply.text:
            return ToolResult(f"[{media_type or 'binary'}, {len(reply.body)} bytes]")
        return ToolResult(reply.text)
