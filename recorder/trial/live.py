"""A trial while it runs. Every kind of agent acts through this: it speaks, and has its calls sent."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from textwrap import shorten
from typing import TypeVar

from providers.outages import Outages
from providers.protocol import ToolSpec
from recorder.environments.protocol import OutcomeUnknown, Session, ToolResult
from recorder.errors import TrialFault
from recorder.inputs import secrets
from recorder.inputs.bounds import TrialBounds
from recorder.judging.judge import Judge
from recorder.judging.late_changes import LateChanges
from recorder.messages.entries import read_arguments
from recorder.records.coverage import BlindSpot, ModelUse, Unseen
from recorder.records.events import Called, Event, Returned, Said, met_error
from recorder.replay.models import TrialModels
from recorder.replay.playback import PresentTrial
from recorder.state.codec import Json, to_text
from recorder.state.patches import Patch
from recorder.suite.model import Fault, Suite, Task, ToolPolicy
from recorder.trial.hooks import Control, Log, TrialEnded
from recorder.trial.own_calls import OwnCall, OwnCalls
from recorder.trial.state_tracker import StateTracker
from recorder.trial.steps import EventLog, StepRecorder
from recorder.trial.tool_calls import ToolCaller, decide

T = TypeVar("T")
_QUOTED_ARGUMENTS = 300
CUT_OFF = "The trial ended before this call returned."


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
    started: str | None = None
    agent_variables: Callable[[Session], dict[str, str]] = lambda _: {}
    models: TrialModels = field(default_factory=TrialModels)


class LiveTrial:
    def __init__(self, context: TrialContext, session: Session, observed: Json, initial: Json) -> None:
        """Start a trial. `initial` equals `observed`, and shares its parts with the task's initial state."""
        self.id, self.task, self.repeat = context.id, context.task, context.repeat
        self._log, self._control, self._suite = context.log, context.control, context.suite
        self.instructions = session.instructions
        self.system = "\n\n".join(filter(None, (self._suite.system_for(self.task), self.instructions)))
        self.stream, self.spend, self.masked = self._log.stream, self._control.spend, session.masked
        self._events = EventLog(self._log, partial(self._control.alert, self.task.id, self.repeat))
        self.events, self.note = self._events.events, self._events.note
        self.report, self.model_use = self._events.report, ModelUse()
        self._steps = StepRecorder(self._events, context.judge, initial, context.started)
        self.history, self.own_calls = self._steps.history, OwnCalls(self._steps)
        self.monitor = self._steps.monitor
        self._state = StateTracker(session, observed, context.judge.checks, self._suite.settle, self.note)
        self.outages, self._bounds = Outages(), TrialBounds()
        self._starts_as_observed = initial is observed
        self.inherited = 0
        """How many of the first events were taken over from the trial that this one was forked from."""
        self.deadline: asyncio.Timeout | None = None
        self.agent_variables, self.redirected = partial(context.agent_variables, session), session.redirected
        self._session, self._max_steps = session, context.max_steps
        self.speak_to, self.generated_values = session.speak_to, session.generated_values
        faults = self.task.faults if context.with_faults else ()
        self._caller = ToolCaller(session, faults, self.note)
        if any(fault.service for fault in faults):
            session.inject(faults, self._note_fault)
        self._waited_at: tuple[int, int] | None = None
        self._one_at_a_time = asyncio.Lock()
        self._over: Exception | None = None
        self._last_held = 0
        self.models = context.models
        self.models.begin(
            PresentTrial.of(
                self.id,
                self._suite,
                self.task,
                session,
                context.judge.checks,
                self.history,
                observed,
                self._state.latest,
            )
        )

    @property
    def tools(self) -> Sequence[ToolSpec]:
        """The tools that the agent may call now. A server may change them during a trial."""
        return self._session.tools

    def seen_model_use(self) -> ModelUse:
        """What the agent asked of its model, with the tools that it says it traces."""
        return replace(self.model_use, traced=sorted(self.own_calls.traced))

    def say(self, message: Said) -> None:
        if message.usage:
            self.spend(message.usage)
        size = len(message.text) + len(message.reasoning)
        for call in message.calls:
            size += len(call.arguments)
        self._bounds.count(size)
        self._events.add(message)

    def inherit(self, events: Sequence[Event]) -> None:
        """Take over another trial's first steps. The session must already be in the state that they left."""
        self._steps.inherit(events)
        self.inherited = len(events)
        for event in events:
            if isinstance(event, Called):
                self._caller.next_fault(event.tool)

    async def checkpoint(self) -> None:
        """Wait while the run is paused, and raise if it was stopped. Call this before asking a model."""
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
        awaited: Sequence[int] = (),
    ) -> Returned:
        """Run one of the agent's calls. Raises `TrialEnded` or `TrialFault`, and then does so for good.

        `arguments` may be the text that a model wrote. With `logged`, the call is a replay, and that
        result is kept. With `mistake`, nothing is sent and the step has that error.
        """
        async with self._one_at_a_time:
            if self._over:
                raise self._over
            try:
                args, malformed = read_arguments(arguments)
                if self._max_steps is not None and self.history.steps >= self._max_steps:
                    raise TrialEnded("max_steps")
                await self.checkpoint()
                await self.record_changes()
                self.own_calls.make_way(tool)
                unknown, policy = self._no_such_tool(tool), self._suite.policy(tool)
                effect = "read" if unknown else policy.effect
                called = self._steps.begin(tool, args, call_id, effect, agent, within, awaited)
                return await self._step(called, policy, mistake or unknown or malformed, logged)
            except Exception as error:
                self._over = error
                raise

    def own_call(self, tool: str, args: Json) -> OwnCall:
        """A call that the agent runs by itself."""
        return OwnCall(tool, self.masked(args), self._suite.policy(tool).effect)

    async def admit(self, calls: Sequence[OwnCall], *, reported: bool = False) -> str | None:
        """Open calls that the agent is about to run by itself. Returns why not, if a person refused one."""
        first = self.own_calls.count + 1
        if self._max_steps is not None and first + len(calls) - 1 > self._max_steps:
            raise TrialEnded("max_steps")
        for step, call in enumerate(calls, first):
            if self._control.holds(call.tool):
                refusal, decided = await self._ask(Called(step, call.tool, call.args, call.id, call.effect))
                call.notes.append(("steered" if refusal else "approved", decided))
                if refusal:
                    self.own_calls.refuse(call, refusal)
                    return refusal
        await self.record_changes(at_a_report=reported)
        for call in calls:
            call.started = time.perf_counter()
        self.own_calls.open += calls
        return None

    def finish_own_call(self, call: OwnCall, value: Json, error: str | None) -> None:
        self._bounds.result(call.tool, value, error)
        self.own_calls.finish(call, ToolResult(self.masked(value), self.masked(error)))

    async def committed(self) -> None:
        await self._log.committed()

    async def record_changes(self, *, at_a_report: bool = False) -> None:
        """Read the state, and give what changed to the agent's own calls, or else to no step."""
        if self._session.self_contained:
            return
        suspects, self.own_calls.last_read = self.own_calls.suspects(at_a_report), time.perf_counter()
        patch = await self._changes(settle=bool(suspects))
        only_reads = bool(suspects) and all(call.effect == "read" for call in suspects)
        only_presumed = bool(suspects) and all(call.presumed for call in suspects)
        is_unproven = patch and only_presumed and not self._state.changed()
        if is_unproven or (patch and only_reads and self._state.had_work_pending()):
            suspects = []
        elif patch and only_reads and (paths := self._state.changed()):
            suspects[-1].notes.append(("read_wrote", _read_wrote(suspects[-1].tool, paths)))
        in_background = self._steps_in_background() if patch and suspects else []
        if in_background:
            suspects[-1].notes.append(("info", _worked_meanwhile(in_background)))
        self.own_calls.attribute(patch, suspects, in_background)

    async def end_turn(self, *, last: bool = False) -> None:
        """Wait for the work that the agent left to the background, and record what that changed."""
        if self._must_wait(last):
            await self._off_the_clock(self._wait())
            async with self._one_at_a_time:
                await self.record_changes()
        self._state.check()

    async def close(self, *, waits: bool = True) -> None:
        """Record what changed after the last call returned. A call that was cut off gets its result here."""
        if self._steps.in_flight:
            self._steps.finish(ToolResult(error=CUT_OFF), await self._changes())
        if waits and self._must_wait(last=True):
            await self._wait()
        if not self._session.self_contained:
            self.own_calls.attribute(await self._changes(), self.own_calls.suspects())
        elif self._starts_as_observed and not self._over:
            self.history.know_final(self._state.latest())
        self.own_calls.close(CUT_OFF)
        for spot in await self._session.blind_spots():
            if not spot.symptom or met_error(spot.symptom, self.events):
                self.report(spot)
        self._state.check()

    def _must_wait(self, last: bool) -> bool:
        """One wait is enough until the agent says or does something more."""
        return self._state.waits_after_turn(last) and self._waited_at != self._progress()

    async def _wait(self) -> None:
        self.own_calls.last_read = time.perf_counter()
        if spot := await self._state.wait_for_background_work():
            self.report(spot)
        self._waited_at = self._progress()

    def _progress(self) -> tuple[int, int]:
        return self.own_calls.count, sum(
            isinstance(each, Said) and each.role != "user" for each in self.events
        )

    def _steps_in_background(self) -> list[int]:
        """The earlier steps whose jobs the last look found to have moved on."""
        if not (paths := self._state.advanced_work()):
            return []
        late, last = LateChanges(self.history, {}), self.history.steps
        return sorted({step for path in paths for step in late.writers_of(path, last)[-1:]})

    def _note_fault(self, text: str) -> None:
        """A call that the agent runs by itself gets its step, and so its notes, once its result is known."""
        if running := self.own_calls.suspects():
            running[-1].notes.append(("fault", text))
        else:
            self.note("fault", text)

    async def _changes(self, settle: bool = True) -> Patch:
        try:
            patch = await self._state.look(settle)
        except Unseen:
            raise
        except TrialFault as fault:
            # A state in our own memory cannot be down for a while, so another attempt would meet the same.
            raise Unseen(BlindSpot(str(fault), resumable=not self._session.self_contained)) from None
        if patch:
            self._bounds.patch(patch)
        return patch

    def _no_such_tool(self, tool: str) -> str | None:
        for offered in self._session.tools:
            if offered.name == tool:
                return None
        return f"There is no tool called {tool!r}. The tools are: {', '.join(t.name for t in self.tools)}."

    async def _step(
        self, called: Called, policy: ToolPolicy, mistake: str | None, logged: Returned | None
    ) -> Returned:
        fault = self._caller.next_fault(called.tool)
        if mistake is None and self._control.holds(called.tool):
            mistake, decided = await self._ask(called)
            self.note("steered" if mistake else "approved", decided)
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
                patch = await self._changes()
            self._steps.finish(_no_result(error), patch)
            raise
        seconds = round(time.perf_counter() - started, 4)
        patch = await self._look_or_fail()
        try:
            self._bounds.result(tool, result.value, result.error)
        except TrialFault as excess:
            self._steps.finish(ToolResult(error=str(excess)), patch)
            raise
        in_background = self._steps_in_background() if patch and self._suite.settle else []
        together = (*in_background, called.step) if in_background else ()
        returned = self._steps.finish(_for_agent(result), patch, seconds, logged, together)
        if in_background:
            self.note("info", _worked_meanwhile(in_background))
        elif patch and policy.effect == "read" and (paths := self._state.changed()):
            self.note("read_wrote", _read_wrote(tool, paths))
        if result.ends_conversation and logged is None:
            raise TrialEnded("done")
        return returned

    async def _ask(self, called: Called) -> tuple[str | None, str]:
        """Hold a call for a person. Returns what the agent is told if it is refused, and a note's text."""
        await self._log.committed()
        self._last_held = max(called.step, self._last_held + 1)  # an own call has no number yet
        held = replace(called, step=self._last_held)
        approved, reviewer, reason = await self._off_the_clock(self._control.ask(self.id, held))
        why = f": {reason}" if reason else ""
        decided = f"{reviewer} {'approved' if approved else 'refused'} this call at a breakpoint{why}"
        return (
            None if approved else f"A person refused this call{why.rstrip('.')}. It was not carried out.",
            decided,
        )

    async def _after_unknown(
        self, called: Called, policy: ToolPolicy, unknown: OutcomeUnknown, logged: Returned | None
    ) -> Returned:
        patch = await self._look_or_fail(f"{called.tool}: {unknown}; then ")
        decision = decide(policy, unknown, self._state.changed())
        self.note("unknown_outcome", decision.known)
        returned = self._steps.finish(decision.told, patch, logged=logged)
        if decision.hands_off:
            call = f"{called.tool} {shorten(to_text(called.args), _QUOTED_ARGUMENTS, placeholder=' …')}"
            raise TrialEnded("handed_off", f"step {called.step}, {call}: {decision.known}")
        return returned

    async def _look_or_fail(self, context: str = "") -> Patch:
        try:
            return await self._changes()
        except TrialFault as cause:
            error = TrialFault(f"{context}{cause}")
            if isinstance(cause, Unseen):
                error = Unseen(replace(cause.spot, cause=f"{context}{cause.spot.cause}"))
            self._steps.finish(_no_result(error), [])
            raise error from None

    async def _off_the_clock(self, waiting: Awaitable[T]) -> T:
        """Wait with the trial's clock stopped, since a person's or a worker's time is not the agent's."""
        if self.deadline is None or (when := self.deadline.when()) is None:
            return await waiting
        clock = asyncio.get_running_loop().time
        left = when - clock()
        self.deadline.reschedule(None)
        result = await waiting
        self.deadline.reschedule(clock() + left)
        return result


def _for_agent(result: ToolResult) -> ToolResult:
    """A result without the credentials that we sent for the suite, which a server may echo."""
    if result.error is not None:
        return replace(result, error=secrets.masked_error(result.error))
    return (
        result if (value := secrets.for_agent(result.value)) is result.value else replace(result, value=value)
    )


def _worked_meanwhile(steps: Sequence[int]) -> str:
    listed = " and ".join(f"step {step}" for step in steps)
    return f"background work of {listed} went on during this call, and may have made some of its changes"


def _read_wrote(tool: str, paths: str) -> str:
    return f"{tool} is declared read, but it changed {paths}"


def _no_result(error: TrialFault) -> ToolResult:
    return ToolResult(error=f"No result was recorded: {error}")
