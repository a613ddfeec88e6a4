"""Records a trial's steps, whoever sends the calls: the call, what it changed, and its result."""

from collections.abc import Sequence
from dataclasses import replace

from recorder.environments.protocol import Session, ToolResult
from recorder.judging.judge import Judge
from recorder.records.events import Called, Effect, Event, Noted, NoteKind, Returned, Said
from recorder.state.codec import Json
from recorder.state.history import History
from recorder.state.patches import Patch
from recorder.suite.model import Settle
from recorder.trial.hooks import Log
from recorder.trial.state_tracker import StateTracker


class EventLog:
    """Apart from the recorder, since a reference cycle would keep a finished trial in memory."""

    def __init__(self, log: Log) -> None:
        self.events: list[Event] = []
        self.step = 0
        """The newest step, which a note belongs to."""
        self._log = log

    def add(self, event: Event) -> None:
        self.events.append(event)
        self._log.add(event)

    def note(self, kind: NoteKind, text: str) -> None:
        self.add(Noted(kind, text, self.step or None))


class StepRecorder:
    def __init__(
        self, log: Log, judge: Judge, settle: Settle | None, session: Session, observed: Json, initial: Json
    ) -> None:
        self.history = History(initial)
        self.in_flight: Called | None = None
        self._log = EventLog(log)
        self.events, self.add, self.note = self._log.events, self._log.add, self._log.note
        self._state = StateTracker(session, observed, self.history, judge, settle, self.note)
        self.look, self.changed = self._state.look, self._state.changed

    def begin(
        self, tool: str, args: Json, call_id: str, effect: Effect, agent: str = "", within: int | None = None
    ) -> Called:
        self._log.step += 1
        self.in_flight = Called(self._log.step, tool, args, call_id, effect, agent, within)
        self.add(self.in_flight)
        return self.in_flight

    def finish(
        self, result: ToolResult, patch: Patch, seconds: float | None = None, logged: Returned | None = None
    ) -> Returned:
        """With `logged`, the call was a replay, and that result is kept."""
        self.history.append(patch)
        returned = Returned(self._log.step, result.value, result.error, patch, seconds)
        if logged:
            replayed = None if returned.text == logged.text else returned.text
            returned = replace(logged, step=returned.step, patch=patch, replayed=replayed)
        self.add(returned)
        self.in_flight = None
        if patch and (paths := self._state.newly_forbidden()):
            self.note("forbidden", f"forbidden change at {paths}")
        return returned

    def inherit(self, events: Sequence[Event]) -> None:
        for event in events:
            self.add(replace(event, usage=None) if isinstance(event, Said) else event)
            if isinstance(event, Returned):
                self.history.append(event.patch)
        self._log.step = self.history.steps
        self._state.newly_forbidden()  # the inherited events hold the notes
