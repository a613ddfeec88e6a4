"""One trial's session on the proxy: its own server processes, from creation to destruction."""

import asyncio
import contextlib
import uuid
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING

from providers.protocol import ToolSpec
from recorder.environments.protocol import OutcomeUnknown, Session, ToolResult
from recorder.environments.thinkingbox.dataset import AgentConfig, Scenario, ThinkingBoxConfig, Tool
from recorder.environments.thinkingbox.effects import (
    SERVERS,
    database,
    failure_in,
    hashes_agree,
    is_tool_error,
    state_in,
)
from recorder.errors import TrialFault, TrialscopeError
from recorder.state.codec import Json

if TYPE_CHECKING:
    from recorder.environments.thinkingbox.proxy import Proxy

# The proxy's own timeout should be the one that fires, since its answer says what hung.
_MARGIN_SECONDS = 10.0
# The proxy goes on destroying a session after we have stopped waiting for it.
_CLEANUP_SECONDS = 10.0


class ProxySession(Session):
    def __init__(
        self,
        proxy: "Proxy",
        world: Scenario,
        agent: AgentConfig,
        config: ThinkingBoxConfig,
        *,
        wants_golden: bool,
    ) -> None:
        self._proxy, self._world, self._config = proxy, world, config
        self._id = {"session_id": str(uuid.uuid4())}
        self._built_in = agent.builtin_tools
        # Such a name reaches any tool of any server, the ones that reset the state included.
        self._served = [tool for tool in world.tools if not tool.name.startswith("__reserved__")]
        self._reporting: set[str] = set()
        self._wants_golden = wants_golden
        self._golden: Json = None

    @contextlib.asynccontextmanager
    async def opened(self) -> AsyncIterator[Session]:
        creating = asyncio.create_task(self._create())
        try:
            await asyncio.shield(creating)
            self.tools = await self._list_tools()
            yield self
        finally:
            destroying = asyncio.create_task(self._destroy(creating))
            try:
                await asyncio.shield(destroying)
            finally:
                await destroying  # even when cancelled meanwhile, or the servers would outlive the run

    async def call(self, tool: str, args: dict[str, Json], timeout: float) -> ToolResult:
        # ThinkingBox sends neither kind to a server.
        if any(known.name == tool and known.is_end_turn for known in self._built_in + self._served):
            return ToolResult("", ends_conversation=True)
        if all(known.name != tool for known in self._served):
            return ToolResult(error=f"Error: no server has the tool {tool}")
        request = {**self._id, "tool_name": tool, "arguments": args}
        text = await self._proxy.send("/call_tool", request, str, timeout)
        return ToolResult(error=text) if is_tool_error(text) else ToolResult(text)

    async def observe(self) -> Json:
        answer = await self._ask("/get_effects")
        effects = {server: answer.get(server, {}) for server in self._world.world_state}
        for server, report in effects.items():
            self._verify(server, report, effects)
        if self._wants_golden and self._golden is None:
            self._golden = database(effects, "golden")
            if self._golden is None:
                raise self._proxy.fault("reported no golden state for a task with golden calls")
        return state_in(effects)

    async def golden(self) -> Json | None:
        if self._wants_golden and self._golden is None:
            await self.observe()
        return self._golden

    def _verify(self, server: str, report: Json, effects: dict[str, Json]) -> None:
        # A failed read looks like a server that keeps no effects, so allow that only beside one that does.
        vanished = not report and (server in self._reporting or not any(effects.values()))
        if cause := "it reported none" if vanished else failure_in(report):
            raise self._proxy.fault(f"could not read the effects of {server}: {cause}")
        if report:
            self._reporting.add(server)
        if self._config.check_hashes and server in SERVERS and not hashes_agree(report, SERVERS[server]):
            raise TrialFault(
                f"{server} does not hash its state as ThinkingBox-Bench v1.0 does, so our verdict could"
                " differ from its own; list its unstable fields under `ignore` and set `check_hashes: false`"
            )

    async def _create(self) -> None:
        servers = {
            name: {key: value for key, value in settings.items() if self._config.sources or key != "sources"}
            for name, settings in self._world.world_state.items()
        }
        names = [tool.name for tool in self._served]
        try:
            await self._ask(
                "/session_create", server_config=servers, available_tools=names, timeout=self._config.timeout
            )
        except TrialFault as fault:
            if "Error calling" in str(fault) and any(
                settings.get("sources") for settings in servers.values()
            ):
                raise TrialFault(f"{fault} (if Typesense is not running, set `sources: false`)") from None
            raise

    async def _destroy(self, creating: "asyncio.Task[None]") -> None:
        # A request to destroy could overtake one to create that is still on its way.
        await asyncio.wait([creating], timeout=_CLEANUP_SECONDS)
        creating.cancel()
        await asyncio.gather(creating, return_exceptions=True)
        with contextlib.suppress(TrialscopeError, OutcomeUnknown):  # never made, or the proxy is gone
            await self._proxy.send("/session_destroy", self._id, str, _CLEANUP_SECONDS)

    async def _list_tools(self) -> list[ToolSpec]:
        listed = await self._ask("/list_tools")
        try:
            served = [_spec(tool, listed["tools"][tool.name]) for tool in self._served]
        except (LookupError, TypeError, AttributeError):
            raise self._proxy.fault("did not list the scenario's tools") from None
        return [ToolSpec(tool.name, tool.description, tool.input_schema) for tool in self._built_in] + served

    async def _ask(self, route: str, **fields: Json) -> dict[str, Json]:
        return await self._proxy.ask(route, {**self._id, **fields}, self._config.timeout + _MARGIN_SECONDS)


def _spec(tool: Tool, listed: dict[str, Json]) -> ToolSpec:
    schema = listed["inputSchema"]
    for name, description in (tool.override_arg_description or {}).items():
        if name in schema.get("properties", {}):
            schema["properties"][name]["description"] = description
    return ToolSpec(tool.name, tool.override_description or listed.get("description") or "", schema)
