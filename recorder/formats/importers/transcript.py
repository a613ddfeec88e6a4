"""Builds a trial's events from a log's messages."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from providers.protocol import ToolCall, Usage
from recorder.records.events import Called, Effect, Event, Noted, Returned, Said
from recorder.state.codec import Json, digest, dumps, parse, to_text
from recorder.state.patches import Patch

_ID_CHARACTERS = 24


@dataclass(slots=True)
class _Asked:
    call: ToolCall
    returned: Returned | None = None


def tool_call(call_id: str, tool: str, arguments: Json) -> ToolCall:
    """`arguments` may be the text that a model wrote, or what that was parsed into."""
    written = arguments if isinstance(arguments, str) else "" if arguments is None else to_text(arguments)
    return ToolCall(call_id, tool, written)


class Transcript:
    """Give it the messages in the log's order, then read `events` and `system`."""

    def __init__(self, effect_of: Callable[[str], Effect] = lambda _: "side_effect") -> None:
        self.system = ""
        self._effect_of = effect_of
        self._entries: list[Said | Noted | _Asked] = []
        self._waiting: list[_Asked] = []

    def instruct(self, text: str) -> None:
        """A system message. Those that open the conversation are its system prompt."""
        if self._entries:
            self._entries.append(Said("system", text))
        else:
            self.system = f"{self.system}\n\n{text}" if self.system else text

    def user(self, text: str) -> None:
        self._entries.append(Said("user", text))

    def assistant(
        self,
        text: str = "",
        calls: Sequence[ToolCall] = (),
        reasoning: str = "",
        usage: Usage | None = None,
        seconds: float | None = None,
    ) -> None:
        asked = [_Asked(call) for call in calls]
        self._entries += [Said("assistant", text, reasoning, tuple(calls), None, usage, seconds), *asked]
        self._waiting = asked + self._waiting

    def result(
        self,
        call_id: str,
        value: Json = None,
        error: str | None = None,
        patch: Patch | None = None,
        seconds: float | None = None,
    ) -> None:
        """Answers the latest message's first open call of this id. Logs repeat ids, and leave them out."""
        same = (index for index, asked in enumerate(self._waiting) if asked.call.id == call_id)
        unnamed = (index for index, asked in enumerate(self._waiting) if not (call_id and asked.call.id))
        if (index := next(same, None)) is None and (index := next(unnamed, None)) is None:
            self.note(f"the log has a result that answers no call: {Returned(0, value, error).text}")
            return
        returned = Returned(0, value if error is None else None, error, patch or [], seconds)
        self._waiting.pop(index).returned = returned

    def note(self, text: str) -> None:
        self._entries.append(Noted("info", text))

    def task_from_prompt(self) -> str:
        """An id for a log that names no task. Conversations that open alike are repeats of one."""
        said = (entry for entry in self._entries if isinstance(entry, Said) and entry.role == "user")
        prompt = next((each.text for each in said), "")
        words = re.findall(r"\w+", prompt[:_ID_CHARACTERS].lower()) or ["conversation"]
        return "-".join([*words, digest(dumps(prompt))[:6]])

    @property
    def events(self) -> list[Event]:
        """Each call is followed by its result, if the log has one."""
        events: list[Event] = []
        step = 0
        for entry in self._entries:
            if isinstance(entry, _Asked):
                step, call = step + 1, entry.call
                events.append(Called(step, call.name, _args(call), call.id, self._effect_of(call.name)))
                events += [replace(entry.returned, step=step)] if entry.returned else []
            else:
                events.append(replace(entry, step=step or None) if isinstance(entry, Noted) else entry)
        return events


def _args(call: ToolCall) -> Json:
    try:
        args = parse(call.arguments) if call.arguments.strip() else {}
    except ValueError:
        return call.arguments
    return args if isinstance(args, dict) else call.arguments
