"""Replays a log's calls on a suite's environment, to rebuild each state and judge it."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Self, assert_never

from recorder.errors import TrialFault
from recorder.formats.importers.protocol import LoggedTrial
from recorder.formats.ingest.trials import logged_cause, prompt_of
from recorder.inputs.fields import Malformed
from recorder.judging.times import span_of
from recorder.records.coverage import BlindSpot
from recorder.records.events import Called, ChangedOutside, Noted, Returned, Said, notes_on
from recorder.records.runs import TrialRecord, TrialSummary
from recorder.suite.errors import did_you_mean
from recorder.suite.model import Suite, Task
from recorder.trial.hooks import TrialEnded
from recorder.trial.live import LiveTrial
from recorder.trial.runner import TrialRunner, TrialSpec

_AT_ONCE = 4
_MADE_AGAIN = ("forbidden", "read_wrote", "fault", "unknown_outcome", "unsettled", "rule")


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
        play = partial(_play, logged=logged, summary=summary, suite=self.suite)
        spec = TrialSpec(summary, self._tasks[summary.task], play, with_faults=logged.had_faults)
        trial = await self._runner.run(spec)
        if trial.summary.end == "error" and trial.summary.error != summary.error:
            place = f"{summary.task}/{summary.repeat}"
            raise TrialFault(f"the replay of {place} failed, so nothing was imported: {trial.summary.error}")
        # The times that the replayed calls wrote lie in the replay, not in the logged trial.
        span = span_of(trial.summary.started, trial.summary.seconds)
        times = [moment.isoformat() for moment in span] if span else None
        return replace(
            trial,
            summary=trial.summary._replace(started=summary.started, seconds=summary.seconds),
            judgement=replace(trial.judgement, log_says=logged_cause(logged), span=times),
        )


async def _play(live: LiveTrial, logged: LoggedTrial, summary: TrialSummary, suite: Suite) -> None:
    results = {event.step: event for event in logged.events if isinstance(event, Returned)}
    offered = {tool.name for tool in live.tools}
    calls = {
        e.step: replace(e, tool=_as_offered(e.tool, offered)) for e in logged.events if isinstance(e, Called)
    }
    refused = {note.step for note in notes_on("call_not_run", logged.events)}
    sent = (call for step, call in calls.items() if step in results and step not in refused)
    writes = (call for call in sent if call.tool in offered and suite.policy(call.tool).effect != "read")
    around_writes = {step for call in writes for step in _steps_around(call, calls)}
    numbers: dict[int | None, int] = {}
    if logged.system.strip() not in ("", live.system.strip()):
        live.say(Said("system", logged.system))
    for event in logged.events:
        match event:
            case Said():
                live.say(event)
            case Called(step=step) if step in results:
                returned = await live.call(
                    calls[step].tool,
                    event.args,
                    event.call_id,
                    results[step],
                    mistake=results[step].text if step in refused or step in around_writes else None,
                    agent=event.agent,
                    within=numbers.get(event.within),
                    awaited=[numbers[each] for each in event.awaited if each in numbers],
                )
                numbers[step] = returned.step
                if step in around_writes:
                    live.note("info", "this call was not replayed, since the calls made inside it were")
            case Called():
                live.note("info", f"the log has no result for a call to {event.tool}, so it was not replayed")
            case Noted(spot=BlindSpot() as spot):
                live.report(spot)
            case Noted() if event.kind not in _MADE_AGAIN:
                live.note(event.kind, event.text, event.topic)
            case Returned() | Noted() | ChangedOutside():
                pass
            case _:
                assert_never(event)
    if summary.end not in ("done", None):
        raise TrialEnded(summary.end or "done", summary.error)


def _steps_around(call: Called, calls: dict[int, Called]) -> Iterator[int]:
    while call.within is not None and call.within < call.step and call.within in calls:
        call = calls[call.within]
        yield call.step


def _as_offered(tool: str, offered: set[str]) -> str:
    """Claude Code and Codex call an MCP server's tool `mcp__SERVER__TOOL`."""
    own = tool.removeprefix("mcp__").partition("__")[2]
    return own if tool not in offered and tool.startswith("mcp__") and own in offered else tool
