"""Records a trial's steps, whoever sends the calls: the call, what it changed, and its result."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import assert_never

from recorder.environments.protocol import ToolResult
from recorder.inputs import secrets
from recorder.judging.judge import Judge, Monitor
from recorder.records.coverage import BlindSpot
from recorder.records.events import (
    ALERT_KINDS,
    Called,
    ChangedOutside,
    Effect,
    Event,
    Noted,
    NoteKind,
    Returned,
    Said,
    Topic,
)
from recorder.records.verdicts import Discrepancy, in_words
from recorder.state.codec import Json
from recorder.state.history import History
from recorder.state.patches import Patch
from recorder.trial.hooks import Log
from recorder.trial.state_tracker import named

_LONGEST_CAUSE = 4000


class EventLog:
    """A trial's events. It stands apart from the recorder, since a cycle would keep the trial in memory."""

    def __init__(self, log: Log, alert: Callable[[str], None]) -> None:
        self.events: list[Event] = []
        self.step = 0
        """The newest step, which a note belongs to."""
        self._log, self._alert = log, alert
        self._spots: set[tuple[BlindSpot, int]] = set()

    def add(self, event: Event) -> None:
        self.events.append(event)
        self._log.add(event)

    def note(self, kind: NoteKind, text: str, topic: Topic | None = None) -> None:
        self.add(Noted(kind, text, self.step or None, topic=topic))
        if kind in ALERT_KINDS:
            self._alert(text)

    def report(self, spot: BlindSpot) -> None:
        """Record a blind spot, once for each step however often it is reported."""
        if (spot, self.step) not in self._spots:
            self._spots.add((spot, self.step))
            masked = replace(spot, cause=secrets.masked_error(spot.cause)[:_LONGEST_CAUSE])
            self.add(Noted.of(masked, self.step or None))


class StepRecorder:
    def __init__(self, log: EventLog, judge: Judge, initial: Json, started: str | None) -> None:
        self.history = History(initial)
        self.in_flight: Called | None = None
        self.note, self.report = log.note, log.report
        self._noted_paths: set[str] = set()
        self._log, self.monitor, self._started = log, Monitor(judge, self.history), started

    def begin(
        self,
        tool: str,
        args: Json,
        call_id: str,
        effect: Effect,
        agent: str = "",
        within: int | None = None,
        awaited: Sequence[int] = (),
    ) -> Called:
        self._log.step += 1
        self.in_flight = Called(self._log.step, tool, args, call_id, effect, agent, within, list(awaited))
        self._log.add(self.in_flight)
        return self.in_flight

    def finish(
        self,
        result: ToolResult,
        patch: Patch,
        seconds: float | None = None,
        logged: Returned | None = None,
        together: tuple[int, ...] = (),
    ) -> Returned:
        """Record the result of the call in flight. With `logged`, it was a replay and that result is kept."""
        self.history.append(patch, together)
        returned = Returned(self._log.step, result.value, result.error, patch, seconds, together=together)
        if logged:
            replayed = None if returned.text == logged.text else returned.text
            returned = replace(logged, step=returned.step, patch=patch, replayed=replayed, together=())
        self._log.add(returned)
        self.in_flight = None
        if not together or returned.step == together[-1]:
            self._note_breaks()
        return returned

    def outside(self, patch: Patch) -> None:
        """Record a change that no call made."""
        if patch:
            self.history.append_outside(patch)
            self._log.add(ChangedOutside(self._log.step, patch))
            self._note_breaks()

    def inherit(self, events: Sequence[Event]) -> None:
        for event in events:
            self._log.add(replace(event, usage=None) if isinstance(event, Said) else event)
            match event:
                case Returned():
                    self.history.append(event.patch, event.together)
                case ChangedOutside():
                    self.history.append_outside(event.patch)
                case Said() | Called() | Noted():
                    pass
                case _:
                    assert_never(event)
        self._log.step = self.history.steps
        self.monitor.new_breaks(self._log.events, self._started)  # the inherited events hold the notes

    def note_forbidden(self, found: Sequence[Discrepancy]) -> None:
        if paths := {str(each.path) for each in found if each.kind == "forbidden"} - self._noted_paths:
            self._noted_paths |= paths
            self.note("forbidden", f"forbidden change at {named(sorted(paths))}")

    def _note_breaks(self) -> None:
        found = self.monitor.new_breaks(self._log.events, self._started)
        if not found:
            return
        self.note_forbidden(found)
        broken = [each for each in found if each.kind == "rule"]
        for rule in dict.fromkeys(each.rule for each in broken):  # one change may break it in many rows
            self.note("rule", f"broken rule: {in_words(next(each for each in broken if each.rule == rule))}")
