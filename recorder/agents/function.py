"""An agent that is a function in the user's own process, sync or async."""

import asyncio
import inspect
import json
import math
import threading
import traceback
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextvars import copy_context
from dataclasses import asdict
from typing import Any, NamedTuple, TypeAlias

from providers.protocol import Usage
from providers.reasoning import split_reasoning
from recorder.agents.call_queue import CallQueue, TurnOver, messages_so_far, newest_prompt
from recorder.agents.relay.reported import CallReport, ReportedCalls
from recorder.errors import BadInput, TrialFault, describe
from recorder.inputs.secrets import masked_error
from recorder.records.events import Returned, Said
from recorder.state.codec import Json, dumps, loads
from recorder.trial.hooks import TrialEnded
from recorder.trial.live import LiveTrial
from trialscope import tracing

AgentFunction: TypeAlias = Callable[["Turn"], Awaitable[str | None] | str | None]
_CANCEL_GRACE_SECONDS = 1.0
_KEPT_FRAMES = 10


class CallResult(NamedTuple):
    result: Json
    error: str | None
    text: str
    """The result or the error, as a model should read it."""


class _TrialOver(BaseException):
    """Unwinds the agent. Not an `Exception`, which frameworks would pass to their model and go on."""


class Turn:
    """What an agent function is given each time that the user has spoken."""

    def __init__(self, trial: LiveTrial, queue: CallQueue) -> None:
        self.trial_id = trial.id
        self.system = trial.system
        self.messages: list[dict[str, Json]] = _copy(messages_so_far(trial.events))
        self.prompt = newest_prompt(self.messages)
        self.tools: list[dict[str, Json]] = [asdict(tool) for tool in trial.tools]
        self.variables = trial.agent_variables()
        self._trial, self._queue, self._loop_thread = trial, queue, threading.current_thread()

    def call(self, tool: str, args: dict[str, Json] | str | None = None) -> CallResult:
        """`args` may be the JSON text that a model wrote."""
        if threading.current_thread() is self._loop_thread:
            raise BadInput("an async agent must use `await turn.call_async(...)`, not `turn.call(...)`")
        try:
            return _result(self._submit(tool, args).result())
        except TurnOver:
            raise _TrialOver from None

    async def call_async(self, tool: str, args: dict[str, Json] | str | None = None) -> CallResult:
        try:
            return _result(await asyncio.wrap_future(self._submit(tool, args)))
        except TurnOver:
            raise asyncio.CancelledError from None

    def report_usage(
        self,
        input_tokens: int = 0,
        output_tokens: int = 0,
        *,
        cached_tokens: int = 0,
        cost: float | None = None,
    ) -> None:
        """What a request to the agent's own model took. A trial's reports add up."""
        counts = (input_tokens, output_tokens, cached_tokens)
        if not all(type(count) is int and count >= 0 for count in counts):
            raise BadInput("report_usage takes whole numbers of tokens, 0 or more")
        if cost is not None and not (isinstance(cost, int | float) and 0 <= cost < math.inf):
            raise BadInput("report_usage takes a cost that is a number, 0 or more")

        async def record() -> None:
            self._trial.say(Said("assistant", usage=Usage(*counts, cost=cost), relayed=True))

        self._queue.submit(record)

    def _submit(self, tool: str, args: dict[str, Json] | str | None) -> Future[Returned]:
        arguments = args if isinstance(args, str) else json.dumps({} if args is None else args)
        return self._queue.submit(lambda: self._trial.call(str(tool), arguments))


class FunctionAgent:
    def __init__(self, function: AgentFunction) -> None:
        if not callable(function):
            raise BadInput("the agent must be a function that takes a turn and returns its reply")
        self._function = function

    async def take_turn(self, trial: LiveTrial) -> None:
        await trial.checkpoint()
        queue = CallQueue()
        context = copy_context()
        context.run(tracing.in_process.set, _reporter(ReportedCalls(trial, queue.ask)))
        acting = asyncio.create_task(self._act(Turn(trial, queue)), context=context)
        try:
            await queue.serve(until=acting)
        finally:
            acting.cancel()
            queue.close()
            await asyncio.wait([acting], timeout=_CANCEL_GRACE_SECONDS)
        reply = acting.result()
        if isinstance(reply, BadInput):
            raise reply
        if isinstance(reply, TrialFault):
            raise TrialFault(masked_error(str(reply)))
        if isinstance(reply, BaseException):
            trace = "".join(traceback.format_exception(reply, limit=-_KEPT_FRAMES, chain=False))
            trial.note("info", masked_error(trace.strip()))
            raise TrialEnded("crashed", masked_error(f"the agent raised {describe(reply)}"))
        if not isinstance(reply, str | None):
            raise BadInput(f"the agent must return its reply as text, or None, not a {type(reply).__name__}")
        if reply:
            trial.say(Said("assistant", *split_reasoning(reply)))

    async def aclose(self) -> None:
        pass

    async def _act(self, turn: Turn) -> object:
        """Its reply, or what it raised."""
        try:
            is_async = inspect.iscoroutinefunction(self._function)
            reply = self._function(turn) if is_async else await _on_a_thread(lambda: self._function(turn))
            return await reply if inspect.isawaitable(reply) else reply
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            return error


def _reporter(calls: ReportedCalls) -> tracing.Report:
    """Takes the reports of `@traced` functions, from any thread."""
    loop, loop_thread = asyncio.get_running_loop(), threading.current_thread()

    async def deliver(call_id: str, body: dict[str, Json]) -> dict[str, Json]:
        try:
            return await calls.on_report(call_id, CallReport.read(call_id, body))
        except TurnOver:
            return {"error": "The trial is over."}

    def report(call_id: str, body: dict[str, Json]) -> Future[dict[str, Json]]:
        if threading.current_thread() is loop_thread and body.get("wait") is False:
            # It would block the loop on which the state is read.
            raise BadInput(f"an async agent must run the sync tool {body['tool']} with `asyncio.to_thread`")
        return asyncio.run_coroutine_threadsafe(deliver(call_id, body), loop)

    return report


async def _on_a_thread(call: Callable[[], object]) -> object:
    """Returns what it raises, too. A daemon, so that an agent that hangs cannot keep the process alive."""
    outcome: Future[object] = Future()
    outcome.set_running_or_notify_cancel()

    def work() -> None:
        try:
            outcome.set_result(call())
        except BaseException as error:
            outcome.set_result(error)

    threading.Thread(target=copy_context().run, args=(work,), name="trialscope-agent", daemon=True).start()
    return await asyncio.wrap_future(outcome)


def _result(returned: Returned) -> CallResult:
    return CallResult(_copy(returned.result), returned.error, returned.text)


def _copy(value: Json) -> Any:
    """What was recorded must not change with what the agent does to it."""
    return loads(dumps(value))
