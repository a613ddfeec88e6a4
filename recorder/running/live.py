"""A trial while it runs. Every kind of agent acts through this, so every call is recorded the same way."""

import asyncio
import time
from collections.abc import Awaitable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from recorder.environments.protocol import OutcomeUnknown, Session, ToolResult
from recorder.errors import TrialFault, describe
from recorder.events import Called, Event, Noted, NoteKind, Returned, Said
from recorder.judging.judge import Judge
from recorder.limits import MIB, TOOL_RESULT_BYTES
from recorder.running.delivery import Delivery
from recorder.running.endings import TrialEnded
from recorder.running.hooks import Control, Log
from recorder.running.observation import changed_paths, named, observe
from recorder.state.codec import Json, dumps, parse
from recorder.state.history import History
from recorder.state.patches import Patch, make_patch
from recorder.state.paths import Path, format_path
from recorder.suite.model import Suite, Task, ToolPolicy

T = TypeVar("T")
_UNKNOWN_TOOL = ToolPolicy(effect="read")


@dataclass(frozen=True, slots=True)
class Setting:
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
    def __init__(self, setting: Setting, session: Session, observed: Json, initial: Json) -> None:
        """`initial` equals `observed`, and shares its parts with the task's initial state."""
        self.setting = setting
        self.task, self.system = setting.task, setting.suite.system_for(setting.task)
        self.tools = session.tools
        self.events: list[Event] = []
        self.history = History(initial)
        self.inherited = 0
        """How many of the first events were taken over from the trial that this one was forked from."""
        self.deadline: asyncio.Timeout | None = None
        self._session, self._observed = session, observed
        self._names = {tool.name for tool in session.tools}
        self._delivery = Delivery(session, setting.task.faults if setting.with_faults else (), self.note)
        self._forbidden: set[Path] = set()
        self._one_at_a_time = asyncio.Lock()
        self._in_flight: Called | None = None
        self._over: Exception | None = None

    def say(self, message: Said) -> None:
        if message.usage:
            self.setting.control.spend(message.usage)
        self._add(message)

    def note(self, kind: NoteKind, text: str) -> None:
        self._add(Noted(kind, text, self._in_flight.step if self._in_flight else self.history.steps or None))

    def inherit(self, events: Sequence[Event]) -> None:
        """Take over another trial's first steps. The session must already be in the state that they left."""
        for event in events:
            self._add(replace(event, usage=None) if isinstance(event, Said) else event)
            if isinstance(event, Called):
                self._delivery.next_fault(event.tool)
            elif isinstance(event, Returned):
                self.history.append(event.patch)
        self.inherited = len(self.events)
        self._forbidden = self.setting.judge.forbidden_paths(self.history.initial, self.history.final)

    async def checkpoint(self) -> None:
        """Call before asking a model. Waits while the run is paused, and raises if it has been stopped."""
        if self.setting.control.must_wait():
            await self._off_the_clock(self.setting.control.wait())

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
        if self._in_flight:
            self._finish(ToolResult(error="The trial ended before this call returned."), await self._look())
        return [] if self._session.self_contained else await self._look()

    async def _step(self, tool: str, arguments: Json, call_id: str, logged: Returned | None) -> Returned:
        setting, step = self.setting, self.history.steps + 1
        if setting.max_steps is not None and step > setting.max_steps:
            raise TrialEnded("max_steps")
        await self.checkpoint()
        args, mistake = _read_arguments(arguments)
        if tool not in self._names:
            mistake = (
                f"There is no tool called {tool!r}. The tools are: {', '.join(t.name for t in self.tools)}."
            )
        policy = setting.suite.policy(tool) if tool in self._names else _UNKNOWN_TOOL
        called = self._in_flight = Called(step, tool, args, call_id, policy.effect)
        self._add(called)
        fault = self._delivery.next_fault(tool)
        if mistake is None and setting.control.holds(tool):
            mistake = await self._ask(called)
        if mistake is not None:
            return self._finish(ToolResult(error=mistake), [], logged=logged)
        if policy.effect != "read":
            await setting.log.committed()  # so that after a crash a person can see what was in flight

        before, started = self._observed, time.perf_counter()
        try:
            try:
                result = await self._delivery.send(tool, args, policy, fault)
            except OutcomeUnknown as unknown:
                return await self._after_unknown(called, policy, unknown, logged)
            seconds = round(time.perf_counter() - started, 4)
            patch = await self._look()
        except TrialFault as error:
            self._finish(ToolResult(error=f"No result was recorded: {describe(error)}"), [])
            raise
        if len(dumps(result.value)) > TOOL_RESULT_BYTES:
            cause = f"the result of {tool} is over the limit of {TOOL_RESULT_BYTES // MIB} MiB"
            self._finish(ToolResult(error=cause), patch)
            raise TrialFault(cause)
        returned = self._finish(result, patch, seconds, logged)
        if patch and policy.effect == "read" and (paths := self._changed_since(before)):
            self.note("read_wrote", f"{tool} is declared read, but it changed {named(paths)}")
        if result.ends_conversation and logged is None:
            raise TrialEnded("done")
        return returned

    async def _ask(self, called: Called) -> str | None:
        await self.setting.log.committed()
        approved, reviewer = await self._off_the_clock(self.setting.control.ask(self.setting.id, called))
        self.note("steered", f"{reviewer} {'approved' if approved else 'refused'} this call at a breakpoint")
        return None if approved else "A person refused this call. It was not carried out."

    async def _after_unknown(
        self, called: Called, policy: ToolPolicy, unknown: OutcomeUnknown, logged: Returned | None
    ) -> Returned:
        before = self._observed
        try:
            patch = await self._look()
        except TrialFault as error:
            raise TrialFault(f"{called.tool}: {unknown}; then {error}") from None
        paths = self._changed_since(before)
        known = f"the state changed at {named(paths)}" if paths else "the state has not changed so far"
        running = "; the call is still running" if unknown.still_running else ""
        self.note("unknown_outcome", f"{unknown}; {known}{running}")
        if policy.on_unknown == "reconcile" and paths and not unknown.still_running:
            text = f"No reply came ({unknown}), but the call took effect: {known}. Do not send it again."
            return self._finish(ToolResult(text), patch, logged=logged)
        text = f"The outcome is unknown ({unknown}). The call may or may not have taken effect."
        returned = self._finish(ToolResult(error=text), patch, logged=logged)
        if policy.on_unknown != "tell" or unknown.still_running:
            raise TrialEnded("handed_off", f"{called.tool}: {unknown}; {known}{running}")
        return returned

    async def _look(self) -> Patch:
        settle = self.setting.suite.settle
        state, settled = await observe(self._session, settle, self.setting.judge.checks)
        if settle and not settled:
            self.note("unsettled", f"the state was still changing after {settle.timeout:g} s")
        before, self._observed = self._observed, state
        return make_patch(before, state)

    def _changed_since(self, before: Json) -> list[str]:
        return changed_paths(before, self._observed, self.setting.judge.checks)

    def _finish(
        self, result: ToolResult, patch: Patch, seconds: float | None = None, logged: Returned | None = None
    ) -> Returned:
        self.history.append(patch)
        returned = Returned(self.history.steps, result.value, result.error, patch, seconds)
        if logged:
            replayed = None if returned.text == logged.text else returned.text
            returned = replace(logged, step=returned.step, patch=patch, replayed=replayed)
        self._add(returned)
        self._in_flight = None
        if patch and self.setting.judge.checks.forbid:
            found = self.setting.judge.forbidden_paths(self.history.initial, self.history.final)
            if new := sorted(map(format_path, found - self._forbidden)):
                self.note("forbidden", f"forbidden change at {named(new)}")
            self._forbidden |= found
        return returned

    def _add(self, event: Event) -> None:
        self.events.append(event)
        self.setting.log.add(event)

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


def _read_arguments(arguments: dict[str, Json] | str) -> tuple[Json, str | None]:
    """What to record, and the agent's mistake if it made one."""
    try:
        args = (parse(arguments) if arguments.strip() else {}) if isinstance(arguments, str) else arguments
    except ValueError as error:
        return arguments, f"The arguments are not valid JSON: {error}"
    return (args, None) if isinstance(args, dict) else (arguments, "The arguments must be a JSON object.")
