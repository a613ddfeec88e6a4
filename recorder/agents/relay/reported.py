"""Records the calls that an agent reports itself, with `@traced` or over HTTP. Each is an exact step."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, TypeAlias

from pydantic import BaseModel, ValidationError

from recorder.messages.entries import tool_call
from recorder.records.events import Said
from recorder.records.runs import new_id
from recorder.state.codec import Json
from recorder.trial.live import LiveTrial
from recorder.trial.own_calls import OwnCall

InTurn: TypeAlias = Callable[[Callable[[], Awaitable[Any]]], Awaitable[Any]]
"""Runs a job when nothing else is using the trial."""

LONGEST_WAIT_SECONDS = 5.0
"""A call waits for one that is running, but not for ever: that one may be waiting for it."""
_LOOK_AGAIN_SECONDS = 0.25


class BadReport(Exception):
    pass


class CallReport(BaseModel, extra="forbid", strict=True):
    """A call's start has `tool`, its end has `result` or `error`, and one made after the fact has both."""

    tool: str = ""
    args: dict[str, Any] = {}
    result: Any = None
    error: str | None = None
    parent: str | None = None
    wait: bool = True
    traced: list[str] = []
    """All the tools that report their calls."""

    @classmethod
    def read(cls, call_id: str, body: Json) -> "CallReport":
        try:
            report = cls.model_validate(body)
        except ValidationError as error:
            first = error.errors()[0]
            raise BadReport(f"{'.'.join(map(str, first['loc'])) or 'The body'}: {first['msg']}.") from None
        if not (call_id or report.tool):
            raise BadReport("The start of a call needs `tool`.")
        return report

    @property
    def has_ended(self) -> bool:
        return bool(self.model_fields_set & {"result", "error"})


class ReportedCalls:
    def __init__(self, trial: LiveTrial, in_turn: InTurn) -> None:
        self._trial, self._calls, self._in_turn = trial, trial.own_calls, in_turn
        self._running: dict[str, OwnCall] = {}
        self._renamed: set[OwnCall] = set()
        self._one_ended = asyncio.Event()

    def knows(self, call_id: str | None) -> bool:
        return call_id in self._running

    async def on_report(self, call_id: str, report: CallReport) -> dict[str, Json]:
        """Returns once the state has been read. With an `error` in the answer, the call must not be made."""
        if call_id:
            if (call := self._running.pop(call_id, None)) is None:
                raise BadReport("No running call has this id.")
            await self._in_turn(partial(self._end, call, report))
            return {"call": call_id, "error": None}
        in_order = True
        while True:
            one_ended = self._one_ended
            answer: dict[str, Json] | None = await self._in_turn(partial(self._start, report, in_order))
            if answer:
                return answer
            try:
                await asyncio.wait_for(one_ended.wait(), _LOOK_AGAIN_SECONDS)
            except TimeoutError:
                # The call that was asked for first may never come.
                in_order = in_order and self._must_wait(self.asked_for(report))

    def asked_for(self, report: CallReport) -> OwnCall | None:
        """Finds the model's call that a report is about, if the relay has seen one."""
        args = self._trial.masked(report.args)
        # A call from inside another is the model's only if it is a sub-agent's.
        waiting = [
            c for c in self._calls.open if not c.reported and (c.agent or not self.knows(report.parent))
        ]
        waiting.sort(key=lambda call: (call.doubtful, not call.fits(args)))
        named = next((call for call in waiting if call.tool == report.tool), None)
        if named or report.tool in self._calls.offered:
            return named
        others = (call for call in waiting if call.tool not in report.traced and call not in self._renamed)
        return next((call for call in others if call.args and call.fits(args)), None)

    async def _start(self, report: CallReport, in_order: bool) -> dict[str, Json] | None:
        """Returns None while the call must wait for a running one or, `in_order`, for one asked for first."""
        asked = self.asked_for(report)
        call = asked or self._trial.own_call(report.tool, report.args)
        call.parent = self._running.get(report.parent or "") or call.parent
        self._calls.traced.update((*report.traced, call.tool))
        can_wait = report.wait and not report.has_ended
        if can_wait and (self._must_wait(call) or (in_order and asked and self._is_early(asked))):
            return None
        if report.has_ended:
            self._calls.open += [] if asked else [call]
        elif asked:
            await self._trial.record_changes(at_a_report=True)
        else:
            unreported = [each for each in self._calls.suspects(at_a_report=True) if not each.reported]
            call.parent = call.parent or (unreported[0] if len(unreported) == 1 else None)
            if refusal := await self._trial.admit([call], reported=True):
                return {"call": None, "error": refusal}
            await self._put_on_record(call)
        call.reported, call.doubtful, call.started = True, False, time.perf_counter()
        if any(spot.argument for spot in call.unseen):
            call.args = self._trial.masked(report.args)
        if call.tool != report.tool:
            self._renamed.add(call)
        if report.has_ended:
            await self._end(call, report)
            return {"call": None, "error": None}
        self._running[call_id := new_id()] = call
        return {"call": call_id, "error": None}

    async def _put_on_record(self, call: OwnCall) -> None:
        """A step is recorded with its result, so after a crash only this shows what was in flight."""
        if call.effect != "read":
            self._trial.say(Said("assistant", calls=(tool_call("", call.tool, call.args),), relayed=True))
            await self._trial.committed()

    async def _end(self, call: OwnCall, report: CallReport) -> None:
        await self._trial.record_changes(at_a_report=True)
        if call in self._renamed:  # the function may be only a part of the tool, so the relay ends the call
            call.reported = False
        else:
            self._trial.finish_own_call(call, report.result, report.error)
        self._one_ended.set()
        self._one_ended = asyncio.Event()

    def _is_early(self, call: OwnCall) -> bool:
        """Parallel calls race to report, and their steps would else come in a different order each time."""
        before = self._calls.open[: self._calls.open.index(call)]
        waiting = (each for each in before if not (each.reported or each.doubtful or each in self._renamed))
        return any(each.parent is call.parent and each.tool in self._calls.traced for each in waiting)

    def _must_wait(self, call: OwnCall | None) -> bool:
        enclosing, parent = set(), call
        while parent:
            enclosing.add(parent)
            parent = parent.parent
        since = time.perf_counter() - LONGEST_WAIT_SECONDS
        return any(each.reported and each.started > since for each in set(self._calls.open) - enclosing)
