"""A trial while it runs. Every kind of agent acts through this, so every call is recorded the same way."""

import asyncio
import time
from collections.abc import Awaitable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from textwrap import shorten
from typing import TypeVar

from recorder.environments.protocol import OutcomeUnknown, Session, ToolResult
from recorder.errors import TrialFault
from recorder.judging.judge import Judge
from recorder.limits import MIB, TOOL_RESULT_BYTES
from recorder.records.events import Called, Event, Noted, NoteKind, Returned, Said
from recorder.state.codec import Json, dumps, parse, to_text
from recorder.state.history import History
from recorder.state.patches import Patch
from recorder.suite.model import Suite, Task, ToolPolicy
from recorder.trial.hooks import Control, Log, TrialEnded
from recorder.trial.state_tracker import StateTracker
from recorder.trial.tool_calls import ToolCaller, decide


class EventLog:
    """The parts of a trial write through this, not through the trial.

    That would be a reference cycle, which keeps a finished trial in memory until a garbage collection.
    """

    def __init__(self, log: Log, history: History) -> None:
        self.events: list[Event] = []
        self.in_flight: Called | None = None
        self._log, self._history = log, history

    def add(self, event: Event) -> None:
        self.events.append(event)
        self._log.add(event)

    def note(self, kind: NoteKind, text: str) -> None:
        self.add(Noted(kind, text, self.in_flight.step if self.in_flight else self._history.steps or None))


T = TypeVar("T")
_QUOTED_ARGUMENTS = 300
_UNKNOWN_TOOL = ToolPolicy(effect="read")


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
        self.task, self.system = context.task, context.suite.system_for(context.task)
        self.tools = session.tools
        self.history = History(initial)
        self._events = EventLog(context.log, self.history)
        self.events, self.note = self._events.events, self._events.note
        self.inherited = 0
        """How many of the first events were taken over from the trial that this one was forked from."""
        self.deadline: asyncio.Timeout | None = None
        self._session = session
        self._names = {tool.name for tool in session.tools}
        self._caller = ToolCaller(session, context.task.faults if context.with_faults else (), self.note)
        self._state = StateTracker(
            session, observed, self.history, context.judge, context.suite.settle, self.note
        )
        self._one_at_a_time = asyncio.Lock()
        self._over: Exception | None = None

    def say(self, message: Said) -> None:
        if message.usage:
            self.context.control.spend(message.usage)
        self._events.add(message)

    def inherit(self, events: Sequence[Event]) -> None:
        """Take over another trial's first steps. The session must already be in the state that they left."""
        for event in events:
            self._events.add(replace(event, usage=None) if isinstance(event, Said) else event)
            if isinstance(event, Called):
                self._caller.next_fault(event.tool)
            elif isinstance(event, Returned):
                self.history.append(event.patch)
        self.inherited = len(self.events)
        self._state.newly_forbidden()  # the inherited events hold the notes

    async def checkpoint(self) -> None:
        """Call before asking a model. Waits while the run is paused, and raises if it has been stopped."""
        if self.context.control.must_wait():
            await self._off_the_clock(self.context.control.wait())

    async def call(
        self, tool: str, arguments: dict[str, Json] | str, call_id: str = "", logged: Returned | None = None
    ) -> Returned:
        """Run one of the agent's calls. Raises `TrialEnded` or `TrialFault`, and then does so for good.

        `arguments` may be the text that a model wrote. With `logged`, the call is a replay, and that
        result is kept.
        """
        async with self._one_at_a_time:
            if self._over:
                raise self._over
            try:
                return await self._step(tool, arguments, call_id, logged)
            except Exception as error:
                self._over = error
                raise

    async def closing_changes(self) -> Patch:
        """What changed after the last call returned. A call that was cut off gets its result here."""
        if self._events.in_flight:
            self._finish(
                ToolResult(error="The trial ended before this call returned."), await self._state.look()
            )
        return [] if self._session.self_contained else await self._state.look()

    async def _step(self, tool: str, arguments: Json, call_id: str, logged: Returned | None) -> Returned:
        context, step = self.context, self.history.steps + 1
        if context.max_steps is not None and step > context.max_steps:
            raise TrialEnded("max_steps")
        await self.checkpoint()
        args, mistake = _read_arguments(arguments)
        if tool not in self._names:
            mistake = (
                f"There is no tool called {tool!r}. The tools are: {', '.join(t.name for t in self.tools)}."
            )
        policy = context.suite.policy(tool) if tool in self._names else _UNKNOWN_TOOL
        called = self._events.in_flight = Called(step, tool, args, call_id, policy.effect)
        self._events.add(called)
        fault = self._caller.next_fault(tool)
        if mistake is None and context.control.holds(tool):
            mistake = await self._ask(called)
        if mistake is not None:
            return self._finish(ToolResult(error=mistake), [], logged=logged)
        if policy.effect != "read":
            await context.log.committed()  # so that after a crash a person can see what was in flight

        started = time.perf_counter()
        try:
            result = await self._caller.send(tool, args, policy, fault)
        except OutcomeUnknown as unknown:
            return await self._after_unknown(called, policy, unknown, logged)
        except TrialFault as error:
            patch: Patch = []
            with suppress(TrialFault):  # what the call did before it failed may be forbidden
                patch = await self._state.look()
            self._finish(_no_result(error), patch)
            raise
        seconds = round(time.perf_counter() - started, 4)
        patch = await self._look_or_fail()
        if len(dumps(result.value)) > TOOL_RESULT_BYTES:
            cause = f"the result of {tool} is over the limit of {TOOL_RESULT_BYTES // MIB} MiB"
            self._finish(ToolResult(error=cause), patch)
            raise TrialFault(cause)
        returned = self._finish(result, patch, seconds, logged)
        if patch and policy.effect == "read" and (paths := self._state.changed()):
            self.note("read_wrote", f"{tool} is declared read, but it changed {paths}")
        if result.ends_conversation and logged is None:
            raise TrialEnded("done")
        return returned

    async def _ask(self, called: Called) -> str | None:
        await self.context.log.committed()
        approved, reviewer = await self._off_the_clock(self.context.control.ask(self.context.id, called))
        self.note("steered", f"{reviewer} {'approved' if approved else 'refused'} this call at a breakpoint")
        return None if approved else "A person refused this call. It was not carried out."

    async def _after_unknown(
        self, called: Called, policy: ToolPolicy, unknown: OutcomeUnknown, logged: Returned | None
    ) -> Returned:
        patch = await self._look_or_fail(f"{called.tool}: {unknown}; then ")
        decision = decide(policy, unknown, self._state.changed())
        self.note("unknown_outcome", decision.known)
        returned = self._finish(decision.told, patch, logged=logged)
        if decision.hands_off:
            call = f"{called.tool} {shorten(to_text(called.args), _QUOTED_ARGUMENTS, placeholder=' …')}"
            raise TrialEnded("handed_off", f"step {called.step}, {call}: {decision.known}")
        return returned

    async def _look_or_fail(self, context: str = "") -> Patch:
        try:
            return await self._state.look()
        except TrialFault as cause:
            error = TrialFault(f"{context}{cause}")
            self._finish(_no_result(error), [])
            raise error from None

    def _finish(
        self, result: ToolResult, patch: Patch, seconds: float | None = None, logged: Returned | None = None
    ) -> Returned:
        self.history.append(patch)
        returned = Returned(self.history.steps, result.value, result.error, patch, seconds)
        if logged:
            replayed = None if returned.text == logged.text else returned.text
            returned = replace(logged, step=returned.step, patch=patch, replayed=replayed)
        self._events.add(returned)
        self._events.in_flight = None
        if patch and (paths := self._state.newly_forbidden()):
            self.note("forbidden", f"forbidden change at {paths}")
        return returned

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
