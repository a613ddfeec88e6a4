"""One trial on a server, with the agent's calls sent through a driver."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

from providers.protocol import ToolSpec
from recorder.environments.observed.application import Application
from recorder.environments.observed.session import ObservedSession, SessionSpec
from recorder.environments.protocol import ToolResult
from recorder.environments.servers.late_calls import LateCalls
from recorder.errors import TrialFault
from recorder.inputs.secrets import for_agent
from recorder.state.codec import Json
from recorder.suite.model import Suite


class Driver(ABC):
    """How the agent's calls reach the server."""

    tools: Sequence[ToolSpec]
    """`check` may replace them."""
    instructions = ""

    @abstractmethod
    async def call(self, tool: str, args: dict[str, Json], timeout: float) -> ToolResult: ...

    async def check(self) -> None:  # noqa: B027
        """Raise `TrialFault` if the trial can no longer be trusted. The state may not show it."""

    async def ask(self, tool: str, args: dict[str, Json], as_text: bool) -> Json:
        """Call a tool of our own, to reset or observe."""
        raise TrialFault(f"{tool!r} is a tool, and only the mcp kind has those")


class ServerSession(ObservedSession):
    def __init__(
        self,
        spec: SessionSpec,
        application: Application | None,
        driver: Driver,
        suite: Suite,
        late: LateCalls | None,
    ) -> None:
        super().__init__(spec, application)
        self._driver, self._suite, self._late = driver, suite, late
        self._listed: Sequence[ToolSpec] = ()
        self.instructions = self._shown(driver.instructions)
        self._follow_tools()

    async def call(self, tool: str, args: dict[str, Json], timeout: float) -> ToolResult:
        args = self.spec.placeholders.filled(args)  # the agent sees its folder by that name, so it may use it
        async with self.explaining_faults():
            if self._late and self._suite.policy(tool).effect != "read":
                result = await self._late.within(tool, self._driver.call(tool, args, math.inf), timeout)
            else:
                result = await self._driver.call(tool, args, timeout)
        return ToolResult(self.masked(result.value), self.masked(result.error))

    async def ask(self, tool: str, args: dict[str, Json], as_text: bool) -> Json:
        return await self._driver.ask(tool, args, as_text)

    async def check(self) -> None:
        await super().check()
        await self._driver.check()
        self._follow_tools()
        if self._late:
            self._late.check()

    def _follow_tools(self) -> None:
        if self._driver.tools is not self._listed:
            self._listed = self._driver.tools
            self.tools = [
                ToolSpec(t.name, self._shown(t.description), self._shown(t.parameters)) for t in self._listed
            ]

    def _shown(self, value: Json) -> Json:
        return for_agent(self.masked(value))
