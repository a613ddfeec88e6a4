"""Calls that timed out. HTTP cannot stop one, so it may yet write into a later trial on the same server."""

import asyncio
from typing import Any

from recorder.errors import TrialFault

_GRACE_SECONDS = 3.0


class LateCalls:
    def __init__(self) -> None:
        self._own: dict[asyncio.Task[Any], str] = {}
        self._earlier: dict[asyncio.Task[Any], str] = {}

    def watch(self, tool: str, request: "asyncio.Task[Any]") -> None:
        request.add_done_callback(lambda done: done.cancelled() or done.exception())
        self._own[request] = tool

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
        await asyncio.gather(*calls, return_exceptions=True)
