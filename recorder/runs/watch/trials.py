"""The open conversations of a watch. Each is a trial of a task of its own, judged when it has gone quiet."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, replace
from zlib import crc32

from recorder.errors import StoreError, describe
from recorder.inputs import secrets
from recorder.judging.coverage import RunCoverage
from recorder.judging.times import span_of
from recorder.messages.wire import RelayedRequest
from recorder.records.coverage import BlindSpot
from recorder.records.events import Called
from recorder.records.runs import RunRecord, TaskRecord, TrialRecord, TrialSummary, new_id, now, summarised
from recorder.records.verdicts import End, Judgement
from recorder.runs.progress import Progress
from recorder.runs.watch.conversations import WatchedConversation
from recorder.state.keys import Keys
from recorder.state.patches import Patch
from recorder.state.pattern_search import search
from recorder.store.database import Store
from recorder.store.journal import Journal, TrialEntry
from recorder.suite.errors import did_you_mean
from recorder.suite.model import Suite, Task
from recorder.trial.hooks import Control
from recorder.trial.live import TrialContext
from recorder.trial.shared_system import LATE_SECONDS, SharedSystem, SharedTrial

MOST_OPEN = 200
"""The most open conversations. Past it the one that has been quiet longest is ended, to bound memory."""
_LONGEST_NAME = 100
_NAME_SLOTS = 2**20
_QUIET_CALL_SECONDS = 0.5
_TICK_SECONDS = 0.25
_LONGEST_CALL_SECONDS = 900.0
"""A call is waited for this long, since some agents never tell their model a last call's result."""
_LATE_READ_SECONDS = 1.0
_TIMES_THE_LAST_READ = 10
_LAST_WAIT_SECONDS = 2.0
"""How long after the last call that may write the watch goes on reading the state, before it ends."""


@dataclass(slots=True)
class _Open:
    trial: SharedTrial
    summary: TrialSummary
    task: TaskRecord
    start: Patch
    entry: TrialEntry
    began: float


class WatchedTrials:
    def __init__(
        self,
        store: Store,
        run: RunRecord,
        suite: Suite,
        system: SharedSystem,
        control: Control,
        progress: Progress,
    ) -> None:
        self.open: dict[WatchedConversation, _Open] = {}
        self._store, self._run, self._suite, self.system = store, run, suite, system
        self._control, self._progress = control, progress
        self._judge, self._session = system.judge, system.session
        self.made_calls = False
        """Whether any conversation has called a tool that is not `read`."""
        self._journal = Journal(store, run)
        self._unreported: list[TrialSummary] = []
        self._coverage = RunCoverage(run)
        self._judges_changes = bool(self._judge.checks.forbid or self._judge.checks.always)
        self._late_changes: list[WatchedConversation] = []
        """The trials that stand for a late change alone, and end at the next tick."""
        system.open_trial = self._begin_for_late_change
        for text in _patterns_that_name_nothing(system):
            progress.warn(text)
        self._count = 0
        self._names = bytearray(_NAME_SLOTS)  # a set of them would grow; a false hit only adds a number

    def begin(self, request: RelayedRequest, session: str | None) -> WatchedConversation:
        self._make_room()
        name = self._name(session)
        prompt = next((message.text for message in request.messages if message.role == "user"), "")
        prompt, system = self._session.masked([prompt, request.system])
        base, start = self.system.stored_start()
        task = TaskRecord(name, prompt, system, request.tools, base, self._judge.checks)
        summary = TrialSummary(new_id(), self._run.id, name, 1, started=now())
        entry = self._journal.begin(summary, task)
        entry.start(start)
        spec = Task.model_construct(id=name, prompt=prompt, system=request.system)
        context = TrialContext(
            summary.id, self._suite, spec, 1, self._judge, entry, self._control, started=summary.started
        )
        trial = SharedTrial(context, self.system)
        conversation = WatchedConversation(trial, session)
        self.open[conversation] = _Open(trial, summary, task, start, entry, conversation.last_active)
        return conversation

    def end(
        self, conversation: WatchedConversation, fault: Exception | None = None, *, early: bool = False
    ) -> None:
        """Judge a conversation: after a `fault` of ours, or `early` to make room, or when it is over."""
        if (each := self.open.pop(conversation, None)) is None:
            return
        trial = each.trial
        last = time.monotonic() if trial.own_calls.open else conversation.last_active
        summary = each.summary._replace(seconds=round(last - each.began, 3))
        try:
            if fault:
                trial.report(BlindSpot(f"recording stopped here: {describe(fault)}", hides="ending"))
            for call in trial.own_calls.suspects():
                if call.effect != "read" and (call.reported or early):
                    unseen = f"{call.tool} was still running when its conversation had to be ended"
                    trial.report(BlindSpot(unseen, hides="changes"))
            trial.leave()
            end, cause, judgement = self._judged(conversation, trial, summary)
            judgement = replace(judgement, model_use=trial.seen_model_use())
            self._coverage.add(TrialRecord(summary, each.task, trial.events, judgement))
            judgement = self._coverage.weighed(summary, judgement, self._judge.checks.rules)
        except Exception as error:
            end, cause, judgement = "error", describe(error), Judgement("error")
        summary = summary._replace(end=end, error=cause and secrets.masked_error(cause))
        summary = summarised(summary, trial.events, judgement)
        self._journal.finish(each.entry, TrialRecord(summary, each.task, trial.events, judgement, each.start))
        self._unreported.append(summary)
        self.made_calls |= any(isinstance(e, Called) and e.effect != "read" for e in trial.events)

    async def keep_up(self, idle: float) -> None:
        """Ends the conversations that have gone quiet, until it is cancelled."""
        async with asyncio.TaskGroup() as group:
            group.create_task(_every(_TICK_SECONDS, self._report))
            group.create_task(_every(min(idle, _TICK_SECONDS), lambda: self._end_quiet(idle)))
            if self._judges_changes:
                group.create_task(self._read_late_changes())

    async def close(self) -> None:
        try:
            if self._judges_changes:
                await asyncio.sleep(max(0, self.system.wrote_at + _LAST_WAIT_SECONDS - time.monotonic()))
            if self._judges_changes or any(each.trial.own_calls.open for each in self.open.values()):
                await self.system.record_changes()
        finally:
            for conversation in list(self.open):
                self.end(conversation)
            await self.system.stop()
            await self._journal.close()
        for summary in self._unreported:
            self._progress.finished(summary)

    def _judged(
        self, conversation: WatchedConversation, trial: SharedTrial, summary: TrialSummary
    ) -> tuple[End, str | None, Judgement]:
        def judged(end: End, cause: str | None) -> tuple[End, str | None, Judgement]:
            span = span_of(summary.started, summary.seconds)
            return end, cause, self._judge.judge(trial.history, trial.events, end, span=span)

        if conversation.unanswered and not trial.history.steps:
            trial.report(BlindSpot("the model gave no reply", hides="ending"))
        done = judged("done", None)
        # What a conversation did before we saw it, or would have done had its model answered, is not known.
        rules = self._judge.checks.rules
        unsure = {r.id for r in rules if conversation.joined_late and (r.earlier_tools or r.at_least)}
        unsure |= {r.id for r in rules if conversation.unanswered and r.at_least}
        if any(found.rule not in unsure for found in done[2].discrepancies):
            return done
        if done[2].unseen:
            return done
        if done[2].discrepancies:
            return judged("handed_off", "it breaks a rule as far as it was seen, but a part of it was not")
        return judged("handed_off", trial.suspicion) if trial.suspicion else done

    async def _end_quiet(self, idle: float) -> None:
        def quiet(seconds: float) -> list[WatchedConversation]:
            since = time.monotonic() - seconds
            return [each for each in self.open if not each.busy and each.last_active <= since]

        # A call that no request follows may still make a forbidden change.
        if any(each.trial.own_calls.open for each in quiet(min(idle, _QUIET_CALL_SECONDS))):
            await self.system.record_changes()
        long_quiet = quiet(max(idle, _LONGEST_CALL_SECONDS))
        for conversation in [*quiet(idle), *self._late_changes]:
            if conversation in long_quiet or not conversation.trial.own_calls.suspects():
                self.end(conversation)
        self._late_changes.clear()

    async def _read_late_changes(self) -> None:
        """Reads the state for as long as work that a call left behind may change it."""
        pause = _LATE_READ_SECONDS
        while True:
            await asyncio.sleep(pause)
            began = time.monotonic()
            is_recent = began - self.system.wrote_at < LATE_SECONDS
            if is_recent or any(each.trial.wrote_at for each in self.open.values()):
                await self.system.record_changes()
                pause = max(_LATE_READ_SECONDS, _TIMES_THE_LAST_READ * (time.monotonic() - began))

    def _begin_for_late_change(self) -> SharedTrial:
        self._late_changes.append(conversation := self.begin(RelayedRequest(), "late-change"))
        return self.open[conversation].trial

    async def _report(self) -> None:
        """Report the trials that are stored. A journal that failed writes no more, so it is replaced."""
        finished, self._unreported = self._unreported, []
        try:
            await self._journal.committed()
        except StoreError as error:
            self._progress.warn(f"{error}; the conversations that were open are lost, and the agent goes on")
            for conversation in list(self.open):
                self.end(conversation, error)
            failed, self._journal, self._unreported = self._journal, Journal(self._store, self._run), []
            await asyncio.gather(failed.close(), return_exceptions=True)
        except asyncio.CancelledError:
            self._unreported[:0] = finished
            raise
        else:
            for summary in finished:
                self._progress.finished(summary)

    def _make_room(self) -> None:
        if len(self.open) >= MOST_OPEN and (waiting := [each for each in self.open if not each.busy]):
            self.end(
                min(waiting, key=lambda each: (bool(each.trial.own_calls.open), each.last_active)), early=True
            )

    def _name(self, session: str | None) -> str:
        self._count += 1
        name = "".join(filter(str.isprintable, secrets.masked(session or "")))[:_LONGEST_NAME].strip()
        name = name or f"conversation-{self._count}"
        slot = crc32(name.encode()) % _NAME_SLOTS
        is_taken, self._names[slot] = self._names[slot], 1
        return f"{name}~{self._count}" if is_taken or "~" in name else name


def _patterns_that_name_nothing(system: SharedSystem) -> Iterator[str]:
    """Under `watch` no other change is unexpected, so a mistyped pattern would let everything pass."""
    checks = system.judge.checks
    for pattern in (*checks.forbid, *(each.pattern for each in checks.always)):
        found = search(pattern, [system.state], Keys(checks.keys))
        if found.dead_end:
            hint = did_you_mean(found.dead_end, found.names)
            yield f"{pattern} names nothing in the state so far: there is no {found.dead_end!r}{hint}"


async def _every(seconds: float, work: Callable[[], Awaitable[None]]) -> None:
    while True:
        await asyncio.sleep(seconds)
        await work()
