"""Runs one trial: opens a session, lets the agent act, and judges the result."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self, TypeAlias

from providers.protocol import Provider, ProviderError, ProviderSetupError
from recorder.environments.registry import create_environment
from recorder.errors import BadInput, StoreError, TrialFault, describe
from recorder.judging.judge import Judge
from recorder.records.events import Event, Noted
from recorder.records.runs import TaskRecord, TrialRecord, TrialSummary, new_id, now, summarised
from recorder.records.verdicts import Discrepancy, End, Judgement
from recorder.state.history import History
from recorder.state.patches import Patch
from recorder.suite.model import Move, Suite, Task
from recorder.trial.hooks import Control, Log, NoLog, RunStopped, TrialEnded
from recorder.trial.live import LiveTrial, TrialContext
from recorder.trial.preparation import TaskPreparer, move_json, outline_of, play_moves
from recorder.trial.python_checks import PythonChecks
from recorder.trial.restore import restore
from recorder.trial.rubric import rubric_failures
from recorder.trial.state_tracker import observe

Act: TypeAlias = Callable[[LiveTrial], Awaitable[None]]
FATAL = (BadInput, StoreError, ProviderSetupError)
"""No other trial could succeed either, so these stop the run."""


@dataclass(frozen=True, slots=True)
class TrialSpec:
    summary: TrialSummary
    task: Task
    act: Act
    max_steps: int | None = None
    timeout: float | None = None
    with_faults: bool = True
    kept: TrialRecord | None = None
    """For a fork: the part of another trial that this one goes on from."""
    log: Log = field(default_factory=NoLog)
    control: Control = field(default_factory=Control)
    on_finish: Callable[[TrialRecord], None] | None = None
    """Called for a trial that is cancelled or stops the run, too."""


@dataclass(slots=True)
class _Attempt:
    """How far a trial got."""

    record: TaskRecord | None = None
    judge: Judge | None = None
    live: LiveTrial | None = None
    start: Patch = field(default_factory=list)
    closing: Patch = field(default_factory=list)
    end: End | None = None
    cause: str | None = None
    stop: BaseException | None = None


class TrialRunner:
    """Use with `async with`. Where the environment is not `isolated`, run one trial at a time."""

    def __init__(self, suite: Suite, judge_model: Provider | None = None) -> None:
        self.suite = suite
        self.environment = create_environment(suite)
        self.python_checks = PythonChecks(suite)
        self.tasks = TaskPreparer(suite, self.environment)
        self._judge_model = judge_model

    async def __aenter__(self) -> Self:
        try:
            await self.environment.start(self.suite)
        except BaseException:
            await self.environment.stop()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.environment.stop()

    async def run(self, spec: TrialSpec) -> TrialRecord:
        """Only cancellation and the `FATAL` errors are raised. Any other failure is the trial's `error`."""
        started, clock = now(), time.perf_counter()
        attempt = _Attempt()
        try:
            async with AsyncExitStack() as stack:
                await self._attempt(spec, attempt, stack)
        except (asyncio.CancelledError, RunStopped, *FATAL) as stop:
            attempt.stop = stop
        except Exception as error:
            ours = not isinstance(error, TrialFault | ProviderError)
            cause = f"internal error: {describe(error)}" if ours else str(error)
            attempt.end, attempt.cause = "error", cause
        events = attempt.live.events if attempt.live else []
        summary = spec.summary._replace(end=attempt.end, states="steps" if attempt.live else "none")
        record = attempt.record or outline_of(self.suite, spec.task)
        trial = TrialRecord(summary, record, events, Judgement("error"), attempt.start, attempt.closing)
        history = attempt.live.history if attempt.live and not attempt.closing else trial.history
        judgement = await self._judge(attempt, history, events)
        summary = summary._replace(
            end=attempt.end,
            error=attempt.cause,
            started=started,
            seconds=round(time.perf_counter() - clock, 3),
        )
        trial = replace(trial, summary=summarised(summary, events, judgement), judgement=judgement)
        if spec.on_finish:
            spec.on_finish(trial)
        if attempt.stop and not isinstance(attempt.stop, RunStopped):
            raise attempt.stop
        return trial

    async def _attempt(self, spec: TrialSpec, attempt: _Attempt, stack: AsyncExitStack) -> None:
        prepared, session = await self.tasks.prepare_and_open(spec.task, stack)
        attempt.record, attempt.judge = prepared.record, prepared.judge
        context = TrialContext(
            spec.summary.id,
            self.suite,
            spec.task,
            spec.summary.repeat,
            prepared.judge,
            spec.log,
            spec.control,
            spec.max_steps,
            spec.with_faults,
        )
        if spec.kept:
            await stack.aclose()
            attempt.start, live = await restore(self.environment, context, prepared, spec.kept, stack)
        else:
            session = session or await stack.enter_async_context(self.environment.open(spec.task))
            observed, _ = await observe(session, self.suite.settle, prepared.judge.checks)
            attempt.start, initial = prepared.fresh_start(observed)
            live = LiveTrial(context, session, observed, initial)
        spec.log.start(attempt.start)
        attempt.live = live
        end: End = "done"
        try:
            async with asyncio.timeout(spec.timeout) as live.deadline:
                await spec.act(live)
        except TrialEnded as ended:
            end, attempt.cause = ended.end, ended.cause
        except TimeoutError:
            if not (live.deadline and live.deadline.expired()):
                raise
            end = "timeout"
        except ProviderError:
            with suppress(TrialFault):  # a forbidden change that landed late still fails the trial
                attempt.closing = await live.closing_changes()
            raise
        attempt.closing = await live.closing_changes()
        attempt.end = end

    async def _judge(self, attempt: _Attempt, history: History | None, events: list[Event]) -> Judgement:
        if attempt.judge is None or history is None:
            return Judgement("error" if attempt.end else "interrupted")
        try:
            scored = attempt.end not in (None, "error", "handed_off") and not attempt.stop
            failed = await self._failed_checks(attempt.judge, history, events) if scored else []
            return attempt.judge.judge(history, events, None if attempt.stop else attempt.end, failed)
        except (asyncio.CancelledError, *FATAL) as stop:
            attempt.stop, attempt.end = stop, None
        except Exception as error:
            attempt.end, attempt.cause = "error", describe(error)
        try:
            return attempt.judge.judge(history, events, attempt.end)  # a forbidden change still fails it
        except Exception:
            return Judgement("error" if attempt.end else "interrupted")

    async def _failed_checks(
        self, judge: Judge, history: History, events: list[Event]
    ) -> Sequence[Discrepancy]:
        failed = await self.python_checks.failures(judge.checks.functions, history, events)
        if judge.checks.rubric and self._judge_model:
            failed += await rubric_failures(self._judge_model, judge.checks.rubric, events)
        elif judge.checks.rubric:
            events.append(Noted("info", "the rubric was not judged, since the run has no judge model"))
        return failed


async def dry_run(runner: TrialRunner, task: Task, moves: Sequence[Move]) -> TrialRecord:
    """From a fresh state and without the task's faults. A failure of the environment gives an `error`."""
    act = partial(play_moves, moves=[move_json(move) for move in moves])
    return await runner.run(TrialSpec(TrialSummary(new_id(), "", task.id, 1), task, act, with_faults=False))
