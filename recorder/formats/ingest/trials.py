"""Makes a trial from a log: as it was logged, or by replaying its calls on a suite."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Self

from recorder.errors import TrialFault
from recorder.formats.importers.protocol import LoggedTrial
from recorder.formats.reading.fields import Malformed, moment
from recorder.judging.judge import Judge
from recorder.records.checks import Checks, Outcome
from recorder.records.events import Called, Noted, Returned, Said
from recorder.records.runs import StatesKept, TaskRecord, TrialRecord, TrialSummary, summarised
from recorder.records.verdicts import UNFINISHED, Discrepancy, Judgement
from recorder.state.patches import make_patch
from recorder.suite.errors import did_you_mean
from recorder.suite.model import Suite, Task
from recorder.trial.hooks import TrialEnded
from recorder.trial.live import LiveTrial
from recorder.trial.runner import TrialRunner, TrialSpec


def task_of(logged: LoggedTrial, known: TaskRecord | None) -> TaskRecord:
    """A task is what its trials say of it. The first to say a thing is believed."""
    known = known or TaskRecord(logged.task)
    checks, initial = known.checks or logged.checks, known.initial
    if initial is None and not _has_golden(checks):
        initial = logged.initial
    if logged.golden is not None and not _has_golden(checks):
        checks = logged.checks or checks or Checks()
        outcome = checks.outcomes[0] if checks.outcomes else Outcome()
        golden = replace(outcome, reference_patch=make_patch(initial, logged.golden))
        checks = replace(checks, outcomes=[golden])
    return TaskRecord(
        known.id,
        known.prompt or prompt_of(logged),
        known.system or logged.system,
        known.tools or logged.tools,
        initial,
        checks,
        known.instructions or logged.instructions,
    )


def prompt_of(logged: LoggedTrial) -> str:
    return next((said.text for said in logged.events if isinstance(said, Said) and said.role == "user"), "")


def summary_of(logged: LoggedTrial, trial_id: str, repeat: int) -> TrialSummary:
    broke = "error" in (logged.end, logged.source_verdict)
    return TrialSummary(
        trial_id,
        "",
        logged.task,
        repeat,
        end="error" if broke else logged.end,
        source_verdict=logged.source_verdict,
        error=(logged.failure or "the log says that this trial ended in an error") if broke else None,
        started=logged.started and moment(logged.started),
        seconds=logged.seconds,
        input_tokens=logged.input_tokens,
        output_tokens=logged.output_tokens,
        cost=logged.cost,
    )


def failure_notes(logged: LoggedTrial) -> list[str]:
    return [f"The log says: {logged.failure}"] if logged.failure and logged.source_verdict == "fail" else []


def trial_as_logged(logged: LoggedTrial, summary: TrialSummary, task: TaskRecord) -> TrialRecord:
    states: StatesKept = "steps" if logged.stepwise else "none" if logged.final is None else "final"
    own_prompt = [Said("system", logged.system)] if logged.system not in ("", task.system) else []
    trial = TrialRecord(
        summary._replace(states=states), task, [*own_prompt, *logged.events], Judgement("ungraded")
    )
    if states != "none":
        # Its task may come to have another initial state, from a later trial.
        start = (
            [["set", [], logged.initial]]
            if task.initial is None
            else make_patch(task.initial, logged.initial)
        )
        trial = replace(trial, start=start)
        reached = trial.history.final if trial.history else None
        closing = [] if logged.final is None else make_patch(reached, logged.final)
        trial = replace(trial, closing=closing)
    judgement = _judgement(logged, trial)
    judgement = replace(judgement, warnings=[*judgement.warnings, *failure_notes(logged)])
    return replace(trial, summary=summarised(trial.summary, trial.events, judgement), judgement=judgement)


def _judgement(logged: LoggedTrial, trial: TrialRecord) -> Judgement:
    end = trial.summary.end
    if end == "error":
        return Judgement("error")
    if logged.golden is not None and trial.history:
        own = task_of(logged, None)
        try:
            judge = Judge(own.checks or Checks(), own.initial)
            return judge.judge(trial.history, trial.events, end, logged.findings)
        except TrialFault as fault:
            return Judgement("error", warnings=[str(fault)])
    if logged.source_verdict != "fail":
        return Judgement(logged.source_verdict or "ungraded")
    unfinished = [Discrepancy("unfinished", None, "done", end)] if end in UNFINISHED else []
    return Judgement("fail", [*logged.findings, *unfinished])


def _has_golden(checks: Checks | None) -> bool:
    return checks is not None and any(outcome.reference_patch is not None for outcome in checks.outcomes)


_AT_ONCE = 4
_MADE_AGAIN = ("forbidden", "read_wrote", "fault", "unknown_outcome", "unsettled")


class Replayer:
    """Use with `with`, outside any event loop."""

    def __init__(self, suite: Suite) -> None:
        self.suite, self._runner, self._loop = suite, TrialRunner(suite), asyncio.Runner()
        self._tasks = {task.id: task for task in suite.tasks}
        self.at_once = _AT_ONCE if self._runner.environment.isolated else 1

    def __enter__(self) -> Self:
        self._leave, entered = asyncio.Event(), asyncio.Event()

        async def hold() -> None:
            async with self._runner:  # entered and left in one task, as an environment may need
                entered.set()
                await self._leave.wait()

        async def start() -> None:
            self._holding = asyncio.create_task(hold())
            self._holding.add_done_callback(lambda _: entered.set())
            await entered.wait()
            if self._holding.done():
                await self._holding

        try:
            self._loop.run(start())
        except BaseException:
            self._loop.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        async def stop() -> None:
            self._leave.set()
            await self._holding

        with self._loop:
            self._loop.run(stop())

    def task_for(self, logged: LoggedTrial) -> Task:
        """By its id, or else by its first message: many logs name no task."""
        if task := self._tasks.get(logged.task):
            return task
        prompt = prompt_of(logged).strip()
        alike = [task for task in self.suite.tasks if prompt and task.prompt.strip() == prompt]
        if len(alike) == 1:
            return alike[0]
        if not logged.names_task and len(self.suite.tasks) == 1:
            return self.suite.tasks[0]
        hint = did_you_mean(logged.task, list(self._tasks))
        raise Malformed(f"{self.suite.file.name} has no task {logged.task!r}, nor one with its prompt{hint}")

    def replay(self, group: Sequence[tuple[LoggedTrial, TrialSummary]]) -> list[TrialRecord]:
        """Raises `TrialFault` if the environment fails: that is no fact about the logged trial."""

        async def together() -> list[TrialRecord | BaseException]:
            return await asyncio.gather(*(self._replay(*pair) for pair in group), return_exceptions=True)

        trials = []
        for outcome in self._loop.run(together()):
            if isinstance(outcome, BaseException):
                raise outcome
            trials.append(outcome)
        return trials

    async def _replay(self, logged: LoggedTrial, summary: TrialSummary) -> TrialRecord:
        play = partial(_play, logged=logged, summary=summary)
        spec = TrialSpec(summary, self._tasks[summary.task], play, with_faults=logged.had_faults)
        trial = await self._runner.run(spec)
        if trial.summary.end == "error" and trial.summary.error != summary.error:
            place = f"{summary.task}/{summary.repeat}"
            raise TrialFault(f"the replay of {place} failed, so nothing was imported: {trial.summary.error}")
        warnings = [*trial.judgement.warnings, *failure_notes(logged)]
        return replace(
            trial,
            summary=trial.summary._replace(started=summary.started, seconds=summary.seconds),
            judgement=replace(trial.judgement, warnings=warnings),
        )


async def _play(live: LiveTrial, logged: LoggedTrial, summary: TrialSummary) -> None:
    results = {event.step: event for event in logged.events if isinstance(event, Returned)}
    if logged.system.strip() not in ("", live.system.strip()):
        live.say(Said("system", logged.system))
    for event in logged.events:
        if isinstance(event, Said):
            live.say(event)
        elif isinstance(event, Called) and event.step in results:
            await live.call(event.tool, event.args, event.call_id, logged=results[event.step])
        elif isinstance(event, Called):
            live.note("info", f"the log has no result for a call to {event.tool}, so it was not replayed")
        elif isinstance(event, Noted) and event.kind not in _MADE_AGAIN:
            live.note(event.kind, event.text)
    if summary.end not in ("done", None):
        raise TrialEnded(summary.end or "done", summary.error)
