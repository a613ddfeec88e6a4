"""OpenTelemetry GenAI spans. A conversation is a trial, and so is a trace that names no conversation."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from tempfile import TemporaryFile
from typing import NamedTuple

from providers.protocol import ToolCall, Usage
from recorder.formats.importers.chat import tool_specs
from recorder.formats.importers.protocol import Format, LoggedTrial
from recorder.formats.importers.transcript import Transcript, tool_call
from recorder.formats.reading.fields import Malformed, items, mapping, moment, need, text
from recorder.formats.reading.source import Source
from recorder.state.codec import Json, dumps, loads, parse, to_text

_FAILED = (2, "STATUS_CODE_ERROR", "ERROR")
_INPUT, _OUTPUT = "gen_ai.input.messages", "gen_ai.output.messages"
_OPERATION, _RESULT = "gen_ai.operation.name", "gen_ai.tool.call.result"
_AROUND_OTHERS = ("invoke_agent", "invoke_workflow")
_TOKENS = ("input", "output", "cache_read.input", "cache_creation.input", "reasoning.output")
_NO_CONTENT = "messages or arguments are missing; record with the instrumentation's content capture on"


class Span(NamedTuple):
    start: float
    end: float
    trace: str
    attributes: dict[str, Json]
    error: str | None

    @property
    def seconds(self) -> float:
        return round(max(self.end - self.start, 0), 4)

    def structured(self, name: str) -> Json:
        """An SDK that has no nested attributes writes them as JSON text."""
        value = self.attributes.get(name)
        with suppress(ValueError):
            return parse(value) if isinstance(value, str) else value
        return value


def spans_in(record: Json) -> Iterator[Span]:
    if "context" in record:
        times = [
            datetime.fromisoformat(moment(need(record, n, str))).timestamp()
            for n in ("start_time", "end_time")
        ]
        yield _span(record, times, need(record, "context.trace_id", str))
    for resource in items(record, "resourceSpans"):
        for span in (span for scope in items(resource, "scopeSpans") for span in items(scope, "spans")):
            times = [int(span.get(name) or 0) / 1e9 for name in ("startTimeUnixNano", "endTimeUnixNano")]
            yield _span(span, times, need(span, "traceId", str))


def _span(span: Json, times: list[float], trace: str) -> Span:
    """The messages, and an exception's text, may be on the span's events."""
    attributes: dict[str, Json] = {}
    for holder in (*items(span, "events"), span):
        held = holder.get("attributes") or {}
        attributes |= _pairs(held) if isinstance(held, list) else held
    status, error = mapping(span, "status"), None
    if status.get("code", status.get("status_code")) in _FAILED:
        said = text(status, "message") or text(status, "description")
        error = said or str(attributes.get("exception.message") or attributes.get("error.type") or "error")
    kept = {name: value for name, value in attributes.items() if name.startswith("gen_ai.")}
    return Span(times[0], times[1], trace, kept, error)


def _pairs(listed: list[Json]) -> dict[str, Json]:
    return {need(pair, "key", str): _plain(mapping(pair, "value")) for pair in listed}


def _plain(value: dict[str, Json]) -> Json:
    kind, held = next(iter(value.items()), ("", None))
    if kind == "arrayValue":
        return [_plain(each) for each in items(held, "values")]
    if kind == "kvlistValue":
        return _pairs(items(held, "values"))
    return int(held or 0) if kind == "intValue" else held


def _recognises(source: Source) -> bool:
    context = source.first.get("context")
    return "resourceSpans" in source.first or (isinstance(context, dict) and "trace_id" in context)


def _read(source: Source) -> Iterator[LoggedTrial]:
    """The spans of many traces come mixed, so they wait on disk until all have been seen."""
    lines: defaultdict[str, list[int]] = defaultdict(list)
    conversation_of: dict[str, str] = {}
    places: dict[str, int | str | None] = {}
    with TemporaryFile() as spool:
        for span in (span for record in source.records() for span in spans_in(record) if span.attributes):
            if named := span.attributes.get("gen_ai.conversation.id"):
                conversation_of.setdefault(span.trace, f"conversation {named}")
            places.setdefault(span.trace, source.place)
            lines[span.trace].append(spool.tell())
            spool.write(dumps(list(span)) + b"\n")
        traces: defaultdict[str, list[str]] = defaultdict(list)
        for trace in lines:
            traces[conversation_of.get(trace, trace)].append(trace)
        found = False
        for group in traces.values():
            source.place, spans = places[group[0]], []
            for offset in (offset for trace in group for offset in lines[trace]):
                spool.seek(offset)
                spans.append(Span(*loads(spool.readline())))
            if (trial := _trial(source, sorted(spans, key=lambda span: span.start))).events:
                found = True
                yield trial
    if not found:
        raise Malformed(f"no span has {_INPUT} or is an execute_tool: {_NO_CONTENT}")


def _trial(source: Source, spans: list[Span]) -> LoggedTrial:
    spoken = [span for span in spans if span.attributes.keys() & {_INPUT, _OUTPUT}]
    chats = [span for span in spoken if span.attributes.get(_OPERATION) not in _AROUND_OTHERS] or spoken
    conversation = _Conversation(source)
    for span in spans:
        if span.attributes.get(_OPERATION) == "execute_tool":
            conversation.add_tool(span)
        elif span in chats and (span.error is None or span is chats[-1]):  # else it was asked again
            conversation.add_chat(span)
    conversation.close_calls()
    about = {name: value for span in reversed(spans) for name, value in span.attributes.items()}
    error = chats[-1].error if chats else None
    tools = chats[0].structured("gen_ai.tool.definitions") if chats else None
    return LoggedTrial(
        conversation.transcript.task_from_prompt(),
        conversation.transcript.events,
        end="error" if error else "done",
        failure=error or "",
        model=about.get("gen_ai.request.model") or about.get("gen_ai.response.model") or "",
        suite=about.get("gen_ai.agent.name") or "",
        system=conversation.transcript.system,
        tools=tool_specs(tools) if isinstance(tools, list) else (),
        started=datetime.fromtimestamp(max(min(spans[0].start, 2**33), 0), UTC).isoformat(
            timespec="milliseconds"
        ),
        seconds=round(max(max(span.end for span in spans) - spans[0].start, 0), 2),
        names_task=False,
    )


class _Conversation:
    """Each request repeats the conversation so far, and a result may be both in a span and in a message."""

    def __init__(self, source: Source) -> None:
        self.transcript, self._source, self._begun = Transcript(), source, False
        self._open: list[ToolCall] = []
        self._ran: list[ToolCall] = []
        """Open calls that have a span, in which no result was captured."""

    def add_chat(self, span: Span) -> None:
        given, replies = (self._messages(span, name) for name in (_INPUT, _OUTPUT))
        if self._begun:
            last = max((at for at, each in enumerate(given) if text(each, "role") == "assistant"), default=-1)
            given = [each for each in given[last + 1 :] if text(each, "role") != "system"]
        elif system := span.structured("gen_ai.system_instructions"):
            self.transcript.instruct(_text(system) if isinstance(system, list) else str(system))
        self._begun = True
        for message in given:
            self._add_message(message)
        for reply in replies if span.attributes.get(_OPERATION) in _AROUND_OTHERS else replies[:1]:
            self._add_message(reply, span if reply is replies[0] else None)

    def add_tool(self, span: Span) -> None:
        held = span.attributes
        call_id, name = held.get("gen_ai.tool.call.id") or "", held.get("gen_ai.tool.name") or "unknown"
        waiting = (call for call in self._open if call not in self._ran)
        call = next((c for c in waiting if (c.id == call_id if c.id and call_id else c.name == name)), None)
        if call is None:
            call = tool_call(call_id, name, held.get("gen_ai.tool.call.arguments"))
            self.transcript.assistant(calls=[call])
            self._open.append(call)
            if "gen_ai.tool.call.arguments" not in held:
                self._source.warn(_NO_CONTENT)
        if _RESULT in held or span.error:
            self._open.remove(call)
            self.transcript.result(call.id, held.get(_RESULT), span.error, seconds=span.seconds)
        else:
            self._ran.append(call)

    def close_calls(self) -> None:
        for call in self._ran:
            if call in self._open:
                self.transcript.result(call.id)

    def _messages(self, span: Span, name: str) -> list[Json]:
        messages = span.structured(name) or []
        if not isinstance(messages, list):
            self._source.warn(
                f"a span's {name} is not a list, and was left out; was it cut to a length limit?"
            )
        return messages if isinstance(messages, list) else []

    def _add_message(self, message: Json, span: Span | None = None) -> None:
        role, parts = need(message, "role", str), items(message, "parts")
        for part in _of_type(parts, "tool_call_response"):
            if call := next((call for call in self._open if call.id == text(part, "id")), None):
                self._open.remove(call)
                self.transcript.result(call.id, part.get("response", part.get("result")))
        said = _text(parts) or text(message, "content")
        if role == "assistant":
            calls = [
                tool_call(text(part, "id"), need(part, "name", str), part.get("arguments"))
                for part in _of_type(parts, "tool_call")
            ]
            self._open += calls
            thoughts = "\n".join(text(part, "content") for part in _of_type(parts, "reasoning", "thinking"))
            self.transcript.assistant(
                said, calls, thoughts, span and _usage(span), span.seconds if span else None
            )
        elif said and role != "tool":
            (self.transcript.instruct if role == "system" else self.transcript.user)(said)


def _of_type(parts: list[Json], *kinds: str) -> list[Json]:
    return [part for part in parts if text(part, "type") in kinds]


def _text(parts: list[Json]) -> str:
    contents = (part.get("content") or "" for part in _of_type(parts, "text"))
    return "\n".join(each if isinstance(each, str) else to_text(each) for each in contents)


def _usage(span: Span) -> Usage | None:
    counts = [int(span.attributes.get(f"gen_ai.usage.{name}_tokens") or 0) for name in _TOKENS]
    return Usage(*counts) if any(counts) else None


FORMAT = Format("opentelemetry", _recognises, _read, pooled=True)
