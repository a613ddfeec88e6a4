"""A trial while it runs. Every kind of agent acts through this: it speaks, and has its calls sent."""

import asyncio
import time
from collections.abc import Awaitable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from textwrap import shorten
from typing import TypeVar

from providers.protocol import ToolSpec
from recorder.environments.protocol import OutcomeUnknown, Session, ToolResult
from recorder.errors import TrialFault
from recorder.judging.judge import Judge
from recorder.limits import MIB, TOOL_RESULT_BYTES
from recorder.records.events import Called, Event, Returned, Said
from recorder.state.codec import Json, dumps, parse, to_text
from recorder.state.patches import Patch
from recorder.suite.model import Fault, Suite, Task, ToolPolicy
from recorder.trial.hooks import Control, Log, TrialEnded
from recorder.trial.steps import StepRecorder
from recorder.trial.tool_calls import ToolCaller, decide

T = TypeVar("T")
_QUOTED_ARGUMENTS = 300
_CUT_OFF = ToolResult(error="The trial ended before this call returned.")


@dataclass(frozen=True, slots=True)
class TrialContext:
    """What stays the same throughout a trial."""

    id: str
    suite: Suite
    task: Task
    repeat: int
    judge: Judge
    log: Log
    control: Control
    max_steps: int | None = None
    with_faults: bool = True


class LiveTrial:
    def __init__(self, context: TrialContext, session: Session, observed: Json, initial: Json) -> None:
        """`initial` equals `observed`, and shares its parts with the task's initial state."""
        self.context = context
        self.id, self.task, self.repeat = context.id, context.task, context.repeat
        self.system = context.suite.system_for(context.task)
        self._log, self._control, self._suite = context.log, context.control, context.suite
        self.stream, self.spend = self._log.stream, self._control.spend
        self._steps = StepRecorder(self._log, context.judge, self._suite.settle, session, observed, initial)
        self.events, self.note, self.history = self._steps.events, self._steps.note, self._steps.history
        self.inherited = 0
        """How many of the first events were taken over from the trial that this one was forked from."""
        self.deadline: asyncio.Timeout | None = None
        self._session, self._max_steps = session, context.max_steps
        self._caller = ToolCaller(session, self.task.faults if context.with_faults else (), self.note)
        self._one_at_a_time = asyncio.Lock()
        self._over: Exception | None = None

    @property
    def tools(self) -> Sequence[ToolSpec]:
        """A server may change them during a trial."""
        return self._session.tools

    def say(self, message: Said) -> None:
        if message.usage:
            self.spend(message.usage)
        self._steps.add(message)

    def inherit(self, events: Sequence[Event]) -> None:
        """Take over another trial's first steps. The session must already be in the state that they left."""
        self._steps.inherit(events)
        self.inherited = len(events)
        for event in events:
            if isinstance(event, Called):
                self._caller.next_fault(event.tool)

    async def checkpoint(self) -> None:
        """Call before asking a model. Waits while the run is paused, and raises if it has been stopped."""
        if self._control.must_wait():
            await self._off_the_clock(self._control.wait())

    async def call(
        self,
        tool: str,
        arguments: dict[str, Json] | str,
        call_id: str = "",
        logged: Returned | None = None,
        *,
        mistake: str | None = None,
        agent: str = "",
        within: int | None = None,
    ) -> Returned:
        """Run one of the agent's calls. Raises `TrialEnded` or `TrialFault`, and then does so for good.

        `arguments` may be the text that a model wrote. With `logged`, the call is a replay, and that
        result is kept. With `mistake`, nothing is sent and the step has that error.
        """
        async with self._one_at_a_time:
            if self._over:
                raise self._over
            try:
                args, malformed = _read_arguments(arguments)
                called = await self._begin(tool, args, call_id, agent, within)
                return await self._step(called, mistake or self._no_such_tool(tool) or malformed, logged)
            except Exception as error:
                self._over = error
                raise

    async def closing_changes(self) -> Patch:
        """What changed after the last call returned. A call that was cut off gets its result here."""
        if self._steps.in_flight:
            self._steps.finish(_CUT_OFF, await self._steps.look())
        return [] if self._session.self_contained else await self._steps.look()

    async def _begin(self, tool: str, args: Json, call_id: str, agent: str, within: int | None) -> Called:
        if self._max_steps is not None and self.history.steps >= self._max_steps:
            raise TrialEnded("max_steps")
        await self.checkpoint()
        effect = "read" if self._no_such_tool(tool) else self._suite.policy(tool).effect
        return self._steps.begin(tool, args, call_id, effect, agent, within)

    def _no_such_tool(self, tool: str) -> str | None:
        if any(tool == offered.name for offered in self.tools):
            return None
        return f"There is no tool called {tool!r}. The tools are: {', '.join(t.name for t in self.tools)}."

    async def _step(self, called: Called, mistake: str | None, logged: Returned | None) -> Returned:
        tool, policy = called.tool, self._suite.policy(called.tool)
        fault = self._caller.next_fault(tool)
        if mistake is None and self._control.holds(tool):
            mistake = await self._ask(called)
        if mistake is not None:
            return self._steps.finish(ToolResult(error=mistake), [], logged=logged)
        if policy.effect != "read":
            await self._log.committed()  # so that after a crash a person can see what was in flight
        return await self._send(called, policy, fault, logged)

    async def _send(
        self, called: Called, policy: ToolPolicy, fault: Fault | None, logged: Returned | None
    ) -> Returned:
        tool, started = called.tool, time.perf_counter()
        try:
            result = await self._caller.send(tool, called.args, policy, fault)
        except OutcomeUnknown as unknown:
            return await self._after_unknown(called, policy, unknown, logged)
        except TrialFault as error:
            patch: Patch = []
            with suppress(TrialFault):  # what the call did before it failed may be forbidden
                patch = await self._steps.look()
            self._steps.finish(_no_result(error), patch)
            raise
        seconds = round(time.perf_counter() - started, 4)
        patch = await self._look_or_fail()
        if len(dumps(result.value)) + len(result.error or "") > TOOL_RESULT_BYTES:
            cause = f"the result of {tool} is over the limit of {TOOL_RESULT_BYTES // MIB} MiB"
            self._steps.finish(ToolResult(error=cause), patch)
            raise TrialFault(cause)
        returned = self._steps.finish(result, patch, seconds, logged)
        if patch and policy.effect == "read" and (paths := self._steps.changed()):
            self.note("read_wrote", f"{tool} is declared read, but it changed {paths}")
        if result.ends_conversation and logged is None:
            raise TrialEnded("done")
        return returned

    async def _ask(self, called: Called) -> str | None:
        await self._log.committed()
        approved, reviewer = await self._off_the_clock(self._control.ask(self.id, called))
        self.note("steered", f"{reviewer} {'approved' if approved else 'refused'} this call at a breakpoint")
        return None if approved else "A person refused this call. It was not carried out."

    async def _after_unknown(
        self, called: Called, policy: ToolPolicy, unknown: OutcomeUnknown, logged: Returned | None
    ) -> Returned:
        patch = await self._look_or_fail(f"{called.tool}: {unknown}; then ")
        decision = decide(policy, unknown, self._steps.changed())
        self.note("unknown_outcome", decision.known)
        returned = self._steps.finish(decision.told, patch, logged=logged)
        if decision.hands_off:
            call = f"{called.tool} {shorten(to_text(called.args), _QUOTED_ARGUMENTS, placeholder=' …')}"
            raise TrialEnded("handed_off", f"step {called.step}, {call}: {decision.known}")
        return returned

    async def _look_or_fail(self, context: str = "") -> Patch:
        try:
            return await self._steps.look()
        except TrialFault as cause:
            error = TrialFault(f"{context}{cause}")
            self._steps.finish(_no_result(error), [])
            raise error from None

    async def _off_the_clock(self, waiting: Awaitable[T]) -> T:
        """Waiting for a person does not count against the trial's time."""
        if self.deadline is None or (when := self.deadline.when()) is None:
            return await waiting
        clock = asyncio.get_running_loop().time
        left = when - clock()
        self.deadline.reschedule(None)
        result = await waiting
        self.deadline.reschedule(clock() + left)
        return result


def _no_result(error: TrialFault) -> ToolResult:
    return ToolResult(error=f"No result was recorded: {error}")


def _read_arguments(arguments: dict[str, Json] | str) -> tuple[Json, str | None]:
    """What to record, and the agent's mistake if it made one."""
    try:
        args = (parse(arguments) if arguments.strip() else {}) if isinstance(arguments, str) else arguments
    except ValueError as error:
        return arguments, f"The arguments are not valid JSON: {error}"
    return (args, None) if isinstance(args, dict) else (arguments, "The arguments must be a JSON object.")
