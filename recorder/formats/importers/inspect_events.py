"""Reads what happened in an Inspect sample. Its `messages` are only the main conversation, as it ended.

Its `events` have the rest: the calls of sub-agents, and calls or results that a limit or a compaction kept
out of the messages. Events belong to spans, which make a tree.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from providers.protocol import ToolCall, Usage
from recorder.formats.importers.transcript import LoggedCall, Transcript
from recorder.inputs.fields import Malformed, get, items, mapping, need, text
from recorder.messages.entries import Entry, Result, tool_call
from recorder.messages.reader import entries_in, plain_text
from recorder.records.events import Said
from recorder.state.codec import Json
from recorder.state.patches import Patch

_NOT_THE_AGENT = ("scorers", "scorer", "init")
_NEVER_RAN = ("approval", "parsing")
_SUBMIT = "submit"
"""The tool that a ReAct agent answers with. Inspect moves that answer into the reply's text."""


@dataclass(slots=True, eq=False)
class _Event:
    """A model's or a tool's."""

    data: Json
    agent: tuple[str, str]
    """The id and the name of the nearest agent's span."""
    inside: list["_Event"] = field(default_factory=list)
    read: bool = False

    @property
    def is_tool(self) -> bool:
        return bool(self.data["event"] == "tool")

    @property
    def message(self) -> Json:
        return next((mapping(choice, "message") for choice in items(self.data, "output.choices")), {})


def _tree(events: list[Json]) -> list[_Event]:
    """Those of the solvers, each tool's event holding those that happened while it ran."""
    top: list[_Event] = []
    places: dict[str, tuple[list[_Event], tuple[str, str]]] = {}
    unnamed: list[str] = []
    scoring = False
    for data in events:
        kind, span = text(data, "event"), text(data, "id")
        if kind == "step":  # before there were spans
            scoring = data.get("type") == "scorer" and data.get("action") == "begin"
        elif kind == "span_begin":
            holder, agent = places.get(text(data, "parent_id"), (top, ("", "")))
            if data.get("type") == "tool":
                unnamed.append(span)
            agent = (span, text(data, "name")) if data.get("type") == "agent" else agent
            places[span] = ([] if data.get("type") in _NOT_THE_AGENT else holder), agent
        elif kind in ("model", "tool") and not scoring:
            own = unnamed.pop() if kind == "tool" and unnamed else ""
            holder, agent = places.get(own or text(data, "span_id"), (top, ("", "")))
            holder.append(event := _Event(data, agent, _tree(items(data, "events"))))
            if own:
                places[own] = event.inside, ("", "")
    return top


def _everywhere(events: list[_Event]) -> Iterator[_Event]:
    for event in events:
        yield event
        yield from _everywhere(event.inside)


class SampleReader:
    def __init__(self, sample: Json, events: list[Json], patches: dict[str, list[Patch]]) -> None:
        self.transcript, self._patches = Transcript(), patches
        self._top, self._messages = _tree(events), items(sample, "messages")
        self.model_events = [event.data for event in self._top if not event.is_tool]
        self._tools: defaultdict[str, deque[_Event]] = defaultdict(deque)
        for event in _everywhere(self._top):
            if event.is_tool:
                self._tools[text(event.data, "id")].append(event)
        inputs = [*items(sample, "events_data.messages"), *(m for e in events for m in _input_of(e))]
        self._told = {text(each, "tool_call_id"): each for each in inputs if each.get("role") == "tool"}
        self._replies = {
            text(e.message, "id"): e for e in self._top if not e.is_tool and text(e.message, "id")
        }
        self._listed = Counter(text(c, "id") for m in self._messages for c in items(m, "tool_calls"))
        self._main = {e.agent for m in self._messages if (e := self._event_of(m))}
        self._inner = {text(e.data, "id") for top in self._top for e in _everywhere(top.inside) if e.is_tool}
        self._next = 0
        self._add_messages()
        self._add_events(self._top[self._next :], self.transcript, None)

    def _event_of(self, message: Json) -> _Event | None:
        calls = (self._tools.get(text(call, "id")) for call in items(message, "tool_calls"))
        tool = next((waiting[0] for waiting in calls if waiting), None)
        return self._replies.get(text(message, "id")) or (tool if tool in self._top else None)

    def _add_messages(self) -> None:
        waiting: list[tuple[LoggedCall, _Event | None]] = []
        copied = False  # after a handoff, Inspect copies the sub-agent's messages among the main ones
        for message in self._messages:
            role, event = need(message, "role", str).strip().lower(), self._event_of(message)
            call_id = text(message, "tool_call_id")
            copied = copied and not event and message.get("source") != "input"
            if role == "tool" and (pair := next((p for p in waiting if p[0].call.id == call_id), None)):
                waiting.remove(pair)
                pair[0].result = self._result(call_id, message, pair[1])
                copied = copied or bool(pair[1] and self._is_handoff(pair[1]))
            elif copied or self._was_read(message):
                continue
            elif role == "tool":
                self.transcript.add(self._result(call_id, message, None))
            elif role == "assistant":
                if event and (at := self._top.index(event)) >= self._next:
                    self._add_events(self._top[self._next : at], self.transcript, None)
                    self._next = at + 1
                output = event.data.get("output") if event and not event.is_tool else None
                waiting = self._add_reply(message, output, self.transcript) + waiting
            elif role in ("system", "user"):
                said = plain_text(message.get("content"))
                self.transcript.add(Said("system" if role == "system" else "user", said))
            else:
                raise Malformed(f"a message has the unknown role {role!r}")
        for call, event in waiting:
            self._answer_from_events(call, event)

    def _is_handoff(self, event: _Event) -> bool:
        return bool(
            event.data.get("agent") and self._replies and any(not each.is_tool for each in event.inside)
        )

    def _was_read(self, message: Json) -> bool:
        """Whether it is a copy of a sub-agent's call or result."""
        ids = [text(call, "id") for call in items(message, "tool_calls")] or [text(message, "tool_call_id")]
        return all(each in self._tools and not self._tools[each] and each in self._inner for each in ids)

    def _add_reply(
        self, message: Json, output: Json, speaker: Transcript
    ) -> list[tuple[LoggedCall, _Event | None]]:
        """Returns its calls with their events, and adds what happened inside each."""
        asked = []
        for entry in _reply_entries(message, output):
            for call in speaker.add(entry):
                if call.call.id in {text(each, "id") for each in items(message, "tool_calls")}:
                    waiting = self._tools.get(call.call.id)
                    asked.append((call, event := waiting.popleft() if waiting else None))
                    if event:
                        event.read = True
                        self._add_events(event.inside, speaker, call)
        return asked

    def _add_events(self, events: list[_Event], outer: Transcript, within: LoggedCall | None) -> None:
        """Those that no message has."""
        speakers: dict[tuple[str, str], Transcript] = {}
        asks = any(not event.is_tool for event in events)
        for event in events:
            is_main = within is None and (event.agent in self._main or not (self._main and event.agent[0]))
            message = _asking(event.data) if event.is_tool else event.message
            calls = [
                call for call in items(message, "tool_calls") if self._is_unlisted(call, within, is_main)
            ]
            if event.read or not message or ((is_main or event.is_tool) and not calls):
                continue
            if not is_main and event.agent not in speakers:
                unnamed = within.call.name if within and asks else outer.agent
                speakers[event.agent] = outer.subagent(event.agent[1] or unnamed, within)
            message = {**message, "tool_calls": calls, **({"content": ""} if is_main else {})}
            speaker = outer if is_main else speakers[event.agent]
            for call, tool in self._add_reply(message, event.data.get("output"), speaker):
                self._answer_from_events(call, tool)

    def _answer_from_events(self, call: LoggedCall, event: _Event | None) -> None:
        """An agent behind a bridge runs its own tools, so their results are only in its next request."""
        if event and not event.data.get("pending"):
            call.result = self._result(call.call.id, None, event)
        elif told := self._told.get(call.call.id):
            call.result = self._result(call.call.id, told, None)

    def _is_unlisted(self, call: Json, within: LoggedCall | None, is_main: bool) -> bool:
        call_id = text(call, "id")
        if text(call, "function") == _SUBMIT or (within is None and self._listed[call_id]):
            return False
        return not is_main or bool(self._tools.get(call_id)) or call_id in self._told

    def _result(self, call_id: str, message: Json, event: _Event | None) -> Result:
        data = event.data if event else {}
        content = data.get("result") if message is None else message.get("content")
        error = mapping(data if message is None else message, "error")
        patches = self._patches.get(call_id)
        return Result(
            call_id,
            plain_text(content),
            get(error, "message", str),
            patches.pop(0) if patches else [],
            get(data, "working_time", float),
            error.get("type") in _NEVER_RAN,
        )


def _input_of(event: Json) -> list[Json]:
    return items(event, "input") if event.get("event") == "model" else []


def _asking(tool_event: Json) -> Json:
    return {"tool_calls": [{name: tool_event.get(name) for name in ("id", "function", "arguments")}]}


def _reply_entries(message: Json, output: Json) -> Iterator[Entry]:
    """A tool that the provider ran is a part of the reply, with its result."""
    content, parts = message.get("content"), list[Json]()
    written: list[Json] = content if isinstance(content, list) else [content or ""]
    for part in written:
        kind = "text" if isinstance(part, str) else text(part, "type")
        if kind == "tool_use":
            failed = {"is_error": True, "content": part["error"]} if part.get("error") else {}
            parts += [
                part,
                {"type": "tool_result", "id": part.get("id"), "content": part.get("result"), **failed},
            ]
        elif kind == "reasoning":
            parts.append(
                {"type": kind, "text": text(part, "summary" if part.get("redacted") else "reasoning")}
            )
        else:
            parts.append("[data]" if kind == "data" and "type" not in mapping(part, "data") else part)
    calls: list[ToolCall] = [
        tool_call(text(call, "id"), need(call, "function", str), call.get("arguments"))
        for call in items(message, "tool_calls")
    ]
    parts += [
        {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments} for call in calls
    ]
    usage, seconds = _usage(mapping(output, "usage")), get(output, "time", float)
    for entry in entries_in([{"role": "assistant", "content": parts}]):
        if isinstance(entry, Said):
            entry, usage, seconds = replace(entry, usage=usage, seconds=seconds), None, None
        yield entry


def _usage(usage: Json) -> Usage | None:
    names = ("input_tokens", "output_tokens", "input_tokens_cache_read", "input_tokens_cache_write")
    fresh, output, read, written = (get(usage, name, int) or 0 for name in names)
    reasoning, cost = get(usage, "reasoning_tokens", int) or 0, get(usage, "total_cost", float)
    return Usage(fresh + read + written, output, read, written, reasoning, cost) if usage else None
