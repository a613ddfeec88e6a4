"""Calls that timed out on a server that we did not start. We cannot stop one, so it may yet write."""

import asyncio
from collections.abc import Coroutine
from contextlib import AsyncExitStack
from typing import Any

from recorder.environments.protocol import OutcomeUnknown, ToolResult
from recorder.errors import TrialFault

_GRACE_SECONDS = 3.0


class LateCalls:
    """For trials that run one at a time."""

    def __init__(self) -> None:
        self._own: dict[asyncio.Task[ToolResult], str] = {}
        self._earlier: dict[asyncio.Task[ToolResult], str] = {}
        self._closers: list[asyncio.Task[None]] = []

    async def within(self, tool: str, call: Coroutine[Any, Any, ToolResult], timeout: float) -> ToolResult:
        """Past the timeout the call goes on, since only its reply can tell us that it has ended."""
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
