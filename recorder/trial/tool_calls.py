"""Sends one call: injects the task's faults, and decides what follows when its outcome is unknown."""

import asyncio
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from recorder.environments.protocol import OutcomeUnknown, Session, ToolResult
from recorder.errors import TrialFault
from recorder.records.events import NoteKind
from recorder.state.codec import Json
from recorder.suite.model import Fault, ToolPolicy

_MOST_SENDS = 3


class Decision(NamedTuple):
    told: ToolResult
    known: str
    """What is known of the call's outcome, in words for a person."""
    hands_off: bool


def decide(policy: ToolPolicy, unknown: OutcomeUnknown, changed: str) -> Decision:
    """What follows a call that may not be sent again. `changed` names where the state differs after it."""
    seen = f"the state changed at {changed}" if changed else "the state has not changed so far"
    known = f"{unknown}; {seen}" + ("; the call is still running" if unknown.still_running else "")
    if policy.on_unknown == "reconcile" and changed and not unknown.still_running:
        text = f"No reply came ({unknown}), but the call took effect: {seen}. Do not send it again."
        return Decision(ToolResult(text), known, hands_off=False)
    text = f"The outcome is unknown ({unknown}). The call may or may not have taken effect."
    return Decision(ToolResult(error=text), known, policy.on_unknown != "tell" or unknown.still_running)


class ToolCaller:
    def __init__(
        self, session: Session, faults: Sequence[Fault], note: Callable[[NoteKind, str], None]
    ) -> None:
        self._session, self._note = session, note
        self._faults = {(fault.tool, fault.call): fault for fault in faults}
        self._calls: Counter[str] = Counter()

    def next_fault(self, tool: str) -> Fault | None:
        """Count one of the agent's calls to a tool, and return the fault that is injected into it, if any."""
        self._calls[tool] += 1
        return self._faults.get((tool, self._calls[tool]))

    async def send(
        self, tool: str, args: dict[str, Json], policy: ToolPolicy, fault: Fault | None
    ) -> ToolResult:
        """Send a call, again if that is safe. Raises `OutcomeUnknown` where it may not be sent again."""
        sends = 1
        while True:
            try:
                if fault and sends == 1:
                    return await self._send_with_fault(tool, args, policy.timeout, fault)
                return await self._session.call(tool, args, policy.timeout)
            except OutcomeUnknown as unknown:
                if policy.effect == "side_effect" or unknown.still_running:
                    raise
                if sends == _MOST_SENDS:
                    raise TrialFault(f"{tool} was sent {sends} times: {unknown}") from None
                self._note("unknown_outcome", f"{unknown}; sent again, since {tool} is {policy.effect}")
                sends += 1

    async def _send_with_fault(
        self, tool: str, args: dict[str, Json], timeout: float, fault: Fault
    ) -> ToolResult:
        self._note("fault", f"injected fault: {fault.kind}")
        if fault.kind == "error":
            return ToolResult(error="The service is unavailable. The request was not carried out.")
        if fault.kind == "delay":
            await asyncio.sleep(min(fault.seconds, timeout))
        result = await self._session.call(tool, args, timeout)
        if fault.kind == "lost_reply" or fault.seconds >= timeout:
            raise OutcomeUnknown("the reply timed out")
        return result
