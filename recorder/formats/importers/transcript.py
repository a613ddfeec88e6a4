"""Builds a trial's events from a log's messages: pairs calls with their results, and numbers the steps."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import takewhile

from providers.protocol import ToolCall
from recorder.formats.importers.protocol import LoggedTrial
from recorder.inputs.fields import moment
from recorder.inputs.secrets import masked
from recorder.messages.entries import Entry, Result, arguments_of, unread
from recorder.records.events import Called, Effect, Event, Noted, Returned, Said
from recorder.state.codec import digest, dumps

_ID_CHARACTERS = 24


@dataclass(slots=True, eq=False)
class LoggedCall:
    call: ToolCall
    result: Result | None = None
    inside: list["Transcript"] = field(default_factory=list)
    """What happened while it ran, such as a sub-agent's conversation."""
    message: int = 0
    """Which of the conversation's entries asked for it."""
    awaited: list["LoggedCall"] = field(default_factory=list)
    """The calls of earlier messages whose results came only after this one was asked for."""


def timed(trial: LoggedTrial, times: Iterable[str]) -> LoggedTrial:
    """With its start and its length, from the times of its records."""
    known = sorted(datetime.fromisoformat(moment(each)) for each in times if each)
    if not known:
        return trial
    return replace(trial, started=known[0].isoformat(), seconds=(known[-1] - known[0]).total_seconds())


class Transcript:
    """One agent's conversation. Add its entries in the log's order, then take `trial()`."""

    def __init__(self, effect_of: Callable[[str], Effect] = lambda _: "side_effect", agent: str = "") -> None:
        self.system, self.agent = "", agent
        self.calls: list[LoggedCall] = []
        self._effect_of = effect_of
        self._entries: list[Said | Noted | LoggedCall | Transcript] = []
        self._waiting: list[LoggedCall] = []

    def add(self, entry: Entry) -> list[LoggedCall]:
        """Returns the calls that the entry asks for."""
        if isinstance(entry, Result):
            self._answer(entry)
        elif isinstance(entry, Noted):
            self._entries.append(entry)
        elif entry.role == "system" and not (self._entries or self.agent):
            self.system = f"{self.system}\n\n{entry.text}" if self.system else entry.text
        else:
            asked = [LoggedCall(call, message=len(self._entries)) for call in entry.calls]
            self._entries += [self._as_heard(entry), *asked]
            self._waiting = asked + self._waiting
            self.calls += asked
            return asked
        return []

    def extend(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            self.add(entry)

    def note(self, text: str) -> None:
        self.add(Noted("info", text))

    def subagent(self, name: str, call: LoggedCall | None = None) -> "Transcript":
        """A conversation whose steps come straight after `call`, which started it, or else here."""
        inner = Transcript(self._effect_of, name)
        if call:
            call.inside.append(inner)
        else:
            self._entries.append(inner)
        return inner

    def trial(self, task: str | None = None) -> LoggedTrial:
        """Without `task`, conversations that open alike are repeats of one task."""
        events: list[Event] = []
        steps: list[LoggedCall] = []
        self._write(events, steps, None)
        name = self._task_from_prompt() if task is None else task
        return LoggedTrial(name, events, system=self.system, names_task=task is not None)

    def _as_heard(self, said: Said) -> Said:
        """The user neither instructs a sub-agent nor reads its answers."""
        if not self.agent:
            return said
        return replace(
            said, role="system" if said.role == "user" else said.role, relayed=True, agent=self.agent
        )

    def _answer(self, result: Result) -> None:
        """Answers the latest message's first open call of this id. Logs repeat ids, and leave them out."""
        same = (asked for asked in self._waiting if asked.call.id == result.call_id)
        unnamed = (asked for asked in self._waiting if not (result.call_id and asked.call.id))
        if asked := next(same, None) or next(unnamed, None):
            self._waiting.remove(asked)
            asked.result = result
            for later in takewhile(lambda each: each.message > asked.message, reversed(self.calls)):
                later.awaited.append(asked)
        elif result.call_id and any(each.call.id == result.call_id for each in self.calls):
            self.note(f"the log has a second result for the call {result.call_id}: {result.text}")
        else:
            self.add(unread("a result answers no call", result.text))

    def _task_from_prompt(self) -> str:
        said = (entry for entry in self._entries if isinstance(entry, Said) and entry.role == "user")
        prompt = next((each.text for each in said), "")
        words = re.findall(r"\w+", masked(prompt)[:_ID_CHARACTERS].lower()) or ["conversation"]
        return "-".join([*words, digest(dumps(prompt))[:6]])

    def _write(self, events: list[Event], steps: list[LoggedCall], within: int | None) -> None:
        """Each call is followed by its result, if the log has one, and then by what happened inside it."""
        for entry in self._entries:
            if isinstance(entry, Transcript):
                entry._write(events, steps, within)
            elif isinstance(entry, LoggedCall):
                steps.append(entry)
                step, call, effect = len(steps), entry.call, self._effect_of(entry.call.name)
                awaited = [steps.index(each) + 1 for each in entry.awaited]
                events.append(
                    Called(step, call.name, arguments_of(call), call.id, effect, self.agent, within, awaited)
                )
                if result := entry.result:
                    value = result.value if result.error is None else None
                    events.append(Returned(step, value, result.error, result.patch, result.seconds))
                    if result.refused:
                        text = "the log says that this call never reached its tool"
                        events.append(Noted("info", text, step, topic="call_not_run"))
                for inner in entry.inside:
                    inner._write(events, steps, step)
            else:
                events.append(replace(entry, step=len(steps) or None) if isinstance(entry, Noted) else entry)
