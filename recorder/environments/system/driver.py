"""How the agent's calls reach a system whose tools we call for it."""

import asyncio
from collections.abc import Collection, Coroutine, Sequence
from contextlib import AsyncExitStack
from typing import Any

from providers.protocol import ToolSpec
from recorder.environments.protocol import OutcomeUnknown, ToolResult
from recorder.errors import TrialFault
from recorder.state.codec import Json
from recorder.suite.errors import did_you_mean

_GRACE_SECONDS = 3.0


class Driver:
    """One trial's tools. This one has none, for an agent that brings its own."""

    tools: Sequence[ToolSpec] = ()
    """`check` may replace them."""
    instructions = ""

    async def call(self, tool: str, args: dict[str, Json], timeout: float) -> ToolResult:
        raise TrialFault(f"{tool} is one of the agent's own tools, so only the agent can call it")

    async def check(self) -> None:
        """Raise `TrialFault` if the trial can no longer be trusted. The state may not show it."""

    async def ask(self, tool: str, args: dict[str, Json], as_text: bool) -> Json:
        """Call a tool of our own, to reset or observe."""
        raise TrialFault(f"{tool!r} is a tool, and only the mcp kind has those")


def exposed(names: Collection[str], expose: Sequence[str] | None, ours: Collection[str]) -> list[str]:
    """The tools that the agent gets: those in `expose`, or else all but `ours`. Raises ValueError."""
    for name in expose or ():
        if name not in names:
            hint = did_you_mean(name, names) or f"; the tools are {', '.join(names) or 'none'}"
            raise ValueError(f"expose: there is no tool {name!r}{hint}")
    chosen = [name for name in names if (name not in ours if expose is None else name in expose)]
    if not chosen:
        raise ValueError("no tool is left for the agent; name its tools in `expose`")
    return chosen


class LateCalls:
    """Calls that timed out on a shared server. We cannot stop one, so it may write during a later trial."""

    def __init__(self) -> None:
        self._own: dict[asyncio.Task[ToolResult], str] = {}
        self._earlier: dict[asyncio.Task[ToolResult], str] = {}
        self._closers: list[asyncio.Task[None]] = []

    async def within(self, tool: str, call: Coroutine[Any, Any, ToolResult], timeout: float) -> ToolResult:
        """Waits for a call. It goes on past the timeout, since only its reply tells us that it has ended."""
        sending = asyncio.create_task(call)
        sending.add_done_callback(lambda done: done.cancelled() or done.exception())
        self._own[sending] = tool
        await asyncio.wait([sending], timeout=timeout)
        if not sending.done():
            raise OutcomeUnknown(f"no reply within {timeout:g} s")
        del self._own[sending]
        return sending.result()

    def end_trial(self, connection: AsyncExitStack) -> None:
        """Takes over the trial's connection if a call still needs it."""

        async def close_after(calls: list[asyncio.Task[ToolResult]], held: AsyncExitStack) -> None:
            async with held:
                await asyncio.wait(calls)

        if waiting := [call for call in self._own if not call.done()]:
            self._closers.append(asyncio.create_task(close_after(waiting, connection.pop_all())))

    async def before_reset(self) -> None:
        """Gives the last trial's calls a moment to end, so that the reset undoes what they did."""
        if self._own:
            await asyncio.wait(self._own, timeout=_GRACE_SECONDS)
        self._earlier = {call: tool for call, tool in (self._earlier | self._own).items() if not call.done()}
        self._own = {}

    def check(self) -> None:
        for call, tool in self._earlier.items():
            if call.done():
                raise TrialFault(f"a call to {tool} that timed out in an earlier trial ended during this one")

    async def abandon(self) -> None:
        calls = [*self._own, *self._earlier]
        for call in calls:
            call.cancel()
        await asyncio.gather(*calls, *self._closers, return_exceptions=True)
