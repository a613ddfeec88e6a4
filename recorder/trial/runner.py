"""Runs one trial: opens a session, lets the agent act, and judges the result."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from typing import Self

from providers.protocol import Provider, ProviderError, ProviderSetupError
from recorder.environments.registry import create_environment
from recorder.errors import BadInput, StoreError, TrialFault, describe
from recorder.inputs import secrets
from recorder.judging.coverage import NO_CALLS_SEEN
from recorder.judging.judge import Judge
from recorder.judging.times import TimeSpan, moment_of, span_of
from recorder.records.checks import Checks
from recorder.records.coverage import Unseen
from recorder.records.events import Event, Noted
from recorder.records.runs import TaskRecord, TrialRecord, TrialSummary, new_id, now, summarised
from recorder.records.verdicts import Discrepancy, End, Judgement
from recorder.replay.models import TrialModels
from recorder.state.history import History
from recorder.state.patches import Patch
from recorder.suite.model import Move, Suite, Task
from recorder.trial.hooks import Control, Log, RunStopped, TrialEnded
from recorder.trial.live import CUT_OFF, LiveTrial, TrialContext
from recorder.trial.preparation import Act, TaskPreparer, outline_of
from recorder.trial.python_checks import PythonChecks
from recorder.trial.restore import restore
from recorder.trial.rubric import rubric_failures
from recorder.trial.state_tracker import changed_paths, observe

FATAL = (BadInput, StoreError, ProviderSetupError)
"""The errors that stop the run, since no other trial could succeed either."""
_LONGEST_CAUSE = 4000
_LAST_READ_SECONDS = 5.0


@dataclass(frozen=True, slots=True)
class TrialSpec:
    summary: TrialSummary
    task: Task
    act: Act
    max_steps: int | None = None
    timeout: float | None = None
    with_faults: bool = True
    own_agent: bool = False
    """Whether the agent is the user's own code, which can do things that we do not see."""
    kept: TrialRecord | None = None
    """For a fork: the part of another trial that this one goes on from."""
    log: Log = field(default_factory=Log)
    control: Control = field(default_factory=Control)
    models: TrialModels = field(default_factory=TrialModels)
    on_finish: Callable[[TrialRecord], None] | None = None
    """Gets the finished trial, even one that is cancelled or stops the run."""


@dataclass(slots=True)
class _Attempt:
    """How far a trial got."""

    started: str
    span: TimeSpan | None = None
    record: TaskRecord | None = None
    judge: Judge | None = None
    live: LiveTrial | None = None
    start: Patch = field(default_factory=list)
    end: End | None = None
    cause: str | None = None
    stop: BaseException | None = None


class TrialRunner:
    """Runs a suite's trials inside `async with`, one at a time where the environment is not `isolated`."""

    def __init__(self, suite: Suite, judge_model: Provider | None = None) -> None:
        self.suite = suite
        self.environment = create_environment(suite)
        self.python_checks = PythonChecks(suite)
        self.tasks = TaskPreparer(suite, self.environment)
        self._judge_model = judge_model

    @property
    def can_make_calls(self) -> bool:
        """An agent's own tools can be called only through that agent."""
        return self.tasks.player.uses_agent or not self.environment.agent_has_tools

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
        """Run and judge a trial. Any failure but cancellation and the `FATAL` errors is its `error`."""
        attempt, clock = _Attempt(now()), time.perf_counter()
        try:
            async with AsyncExitStack() as stack:
                await self._attempt(spec, attempt, stack)
        except (asyncio.CancelledError, RunStopped, *FATAL) as stop:
            attempt.stop = stop
        except Exception as error:
            if isinstance(error, Unseen) and attempt.live:
                attempt.live.report(replace(error.spot, hides="ending"))
            ours = not isinstance(error, TrialFault | ProviderError)
            cause = f"internal error: {describe(error)}" if ours else str(error)
            attempt.end, attempt.cause = "error", cause
        if attempt.live:
            attempt.live.own_calls.close(CUT_OFF)  # where the state could not be read any more
        events = attempt.live.events if attempt.live else []
        summary = spec.summary._replace(end=attempt.end, states="steps" if attempt.live else "none")
        record = attempt.record or outline_of(self.suite, spec.task)
        trial = TrialRecord(summary, record, events, Judgement("error"), attempt.start)
        history = attempt.live.history if attempt.live else None
        seconds = round(time.perf_counter() - clock, 3)
        attempt.span = span_of(attempt.started, seconds)
        if attempt.span and spec.kept:  # the times that a fork inherits are older than its start
            attempt.span = attempt.span._replace(started=_first_start(spec.kept) or attempt.span.started)
        judgement = await self._judge(spec.task, attempt, history, events)
        if attempt.span and spec.kept:
            judgement = replace(judgement, span=[moment.isoformat() for moment in attempt.span])
        if attempt.live and spec.own_agent:
            judgement = replace(judgement, model_use=attempt.live.seen_model_use())
        if record.checks and record.checks.rubric and judgement.tested and not self._judge_model:
            judgement = replace(judgement, unjudged=record.checks.rubric)
        summary = summary._replace(
            end=attempt.end,
            error=attempt.cause and secrets.masked_error(attempt.cause)[:_LONGEST_CAUSE],
            started=attempt.started,
            seconds=seconds,
        )
        trial = replace(trial, summary=summarised(summary, events, judgement), judgement=judgement)
        trial = spec.models.added_to(trial)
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
            attempt.started,
            partial(self.environment.variables_for, spec.task),
            spec.models,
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
        try:
            end, attempt.cause = await _act(spec, live)
            if end != "handed_off":
                spec.models.end()
        except (ProviderError, RunStopped, Unseen):
            with suppress(TrialFault):  # a forbidden change that landed late still fails the trial
                await live.close(waits=False)
            raise
        except asyncio.CancelledError:
            if live.own_calls.open:  # the agent's own call may have made a forbidden change by now
                with suppress(TrialFault, TimeoutError):
                    await asyncio.wait_for(live.close(waits=False), _LAST_READ_SECONDS)
            raise
        await live.close()
        if spec.own_agent and self._saw_no_calls(live, prepared.judge.checks):
            live.report(NO_CALLS_SEEN)
        attempt.end = end

    def _saw_no_calls(self, live: LiveTrial, checks: Checks) -> bool:
        """Whether the agent has tools of its own, and neither the relay nor a report showed any call."""
        if live.model_use.requests or live.history.steps:
            return False
        history = live.history
        return self.environment.agent_has_tools or bool(changed_paths(history.initial, history.final, checks))

    async def _judge(
        self, task: Task, attempt: _Attempt, history: History | None, events: list[Event]
    ) -> Judgement:
        if attempt.judge is None or history is None:
            return Judgement("error" if attempt.end else "interrupted")
        try:
            monitor = attempt.live.monitor if attempt.live else None
            scored = attempt.end not in (None, "error", "handed_off") and not attempt.stop
            failed = await self._failed_checks(task, attempt, history, events) if scored else []
            return attempt.judge.judge(
                history,
                events,
                None if attempt.stop else attempt.end,
                failed,
                attempt.span,
                monitor,
            )
        except (asyncio.CancelledError, *FATAL) as stop:
            attempt.stop, attempt.end = stop, None
        except Exception as error:
            attempt.end, attempt.cause = "error", describe(error)
        try:
            return attempt.judge.judge(
                history, events, attempt.end, span=attempt.span
            )  # a forbidden change still fails it
        except Exception:
            return Judgement("error" if attempt.end else "interrupted")

    async def _failed_checks(
        self, task: Task, attempt: _Attempt, history: History, events: list[Event]
    ) -> Sequence[Discrepancy]:
        assert attempt.judge is not None
        checks = attempt.judge.checks
        failed = await self.python_checks.failures(checks.functions, history, events, task, attempt.span)
        if checks.rubric and self._judge_model:
            assert attempt.live is not None
            ask = partial(attempt.live.models.ask, "judge", self._judge_model.complete)
            failed += await rubric_failures(ask, checks.rubric, events)
        elif checks.rubric:
            events.append(Noted("info", "the rubric was not judged, since the run has no judge model"))
        return failed


async def _act(spec: TrialSpec, live: LiveTrial) -> tuple[End, str | None]:
    try:
        async with asyncio.timeout(spec.timeout) as live.deadline:
            await spec.act(live)
    except TrialEnded as ended:
        return ended.end, ended.cause
    except TimeoutError:
        if not (live.deadline and live.deadline.expired()):
            raise
        live.outages.check_timeout(spec.timeout)
        return "timeout", None
    return "done", None


def _first_start(kept: TrialRecord) -> datetime | None:
    """When the first trial in a line of forks began."""
    return moment_of(kept.judgement.span[0] if kept.judgement.span else kept.summary.started)


async def dry_run(runner: TrialRunner, task: Task, moves: Sequence[Move]) -> TrialRecord:
    """Make these moves from a fresh state, without the task's faults. A failed environment is an `error`."""
    summary = TrialSummary(new_id(), "", task.id, 1)
    with runner.tasks.player.playing(summary.id, task, moves) as act:
        return await runner.run(TrialSpec(summary, task, act, with_faults=False))
