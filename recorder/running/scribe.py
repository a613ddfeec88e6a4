"""Keeps a running trial's events, and passes each to its log."""

from recorder.events import Called, Event, Noted, NoteKind
from recorder.running.hooks import Log
from recorder.state.history import History


class Scribe:
    """The parts of a trial write through this, not through the trial.

    That would be a reference cycle, which keeps a finished trial in memory until a garbage collection.
    """

    def __init__(self, log: Log, history: History) -> None:
        self.events: list[Event] = []
        self.in_flight: Called | None = None
        self._log, self._history = log, history

    def add(self, event: Event) -> None:
        self.events.append(event)
        self._log.add(event)

    def note(self, kind: NoteKind, text: str) -> None:
        self.add(Noted(kind, text, self.in_flight.step if self.in_flight else self._history.steps or None))
