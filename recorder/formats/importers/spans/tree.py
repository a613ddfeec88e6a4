"""Links spans into trees by their ids, and keeps one span for each request that was traced twice."""

import json
import pickle
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from tempfile import TemporaryFile
from typing import NamedTuple, Self

from providers.protocol import ToolCall
from recorder.formats.importers.spans import conventions
from recorder.formats.importers.spans.conventions import ModelRequest, SpanKind, ToolRun
from recorder.formats.importers.spans.files import RawSpan
from recorder.inputs.fields import Malformed
from recorder.messages.entries import Entry, arguments_of
from recorder.records.events import Said
from recorder.state.codec import to_text


class Content(NamedTuple):
    """Where a span's request or tool run is kept, and enough of it to recognise its double."""

    offset: int
    detail: tuple[int, ...] = ()
    """Greater for the span that tells more of the same request. Empty if it has no messages."""
    prompt: int = 0
    reply: int = 0
    call_ids: frozenset[str] = frozenset()
    response_id: str = ""

    @property
    def has_reply(self) -> bool:
        return self.reply != hash(())


@dataclass(slots=True, eq=False)
class Span:
    trace: str
    parent_id: str
    kind: SpanKind
    start: float
    end: float
    library: str
    """Tells two instrumentations apart: the scope, or else the first word of the span's name."""
    agent: str
    conversation: str
    error: str | None
    content: Content
    depth: int = 0
    in_tool: "Span | None" = None
    in_agent: "Span | None" = None
    in_request: "Span | None" = None
    """The nearest of each kind above it. The last two do not reach past a tool."""
    thread: "list[Span]" = field(default_factory=list)
    """For a request: those of its thread, in order."""

    @property
    def seconds(self) -> float:
        return round(max(self.end - self.start, 0), 4)

    def overlaps(self, other: "Span") -> bool:
        return (self.start < other.end and other.start < self.end) or self.times == other.times

    @property
    def times(self) -> tuple[float, float]:
        return self.start, self.end


def utterances(entry: Entry) -> list[tuple[str, ...]]:
    """What any library would keep of a message, however it splits messages and whatever ids it gives."""
    if not isinstance(entry, Said) or entry.role == "system":
        return []
    said: list[tuple[str, ...]] = [(entry.role, entry.text.strip())] if entry.text.strip() else []
    return said + [("call", call.name, _spelled_alike(call.arguments)) for call in entry.calls]


def prompts_in(request: ModelRequest) -> list[str]:
    return [each.text.strip() for each in request.given if isinstance(each, Said) and each.role == "user"]


class SpanTree:
    """The spans of many traces come mixed, so their messages wait on disk until all have been seen."""

    def __init__(self) -> None:
        self._spans: dict[tuple[str, str], Span] = {}
        self._spool = TemporaryFile()  # noqa: SIM115

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._spool.close()

    def add(self, raw: RawSpan) -> None:
        """A span that was exported twice counts once, as it was when it ended."""
        key = raw.trace, raw.id or str(hash(to_text(raw)))
        if (known := self._spans.get(key)) and known.end >= raw.end:
            return
        kind = conventions.kind_of(raw)
        self._spans[key] = Span(
            raw.trace,
            raw.parent,
            kind,
            raw.start,
            raw.end,
            _library_of(raw),
            conventions.agent_of(raw),
            conventions.conversation_of(raw),
            conventions.error_of(raw),
            self._kept(raw, kind),
        )

    def request(self, span: Span) -> ModelRequest:
        self._spool.seek(span.content.offset)
        request: ModelRequest = pickle.load(self._spool)  # only what this process wrote
        return request

    def tool_run(self, span: Span) -> ToolRun:
        self._spool.seek(span.content.offset)
        run: ToolRun = pickle.load(self._spool)
        return run

    def distinct_spans(self) -> list[Span]:
        """The tool runs and the requests, oldest first. An agent's span stands in for untraced requests."""
        spans = sorted(self._linked(), key=lambda span: (span.start, span.depth, span.end))
        requests = _without_overlapping(_without_nested([s for s in spans if s.kind == "request"]))
        kept = {*requests, *_standing_in([s for s in spans if s.kind == "agent"], requests)}
        return [span for span in spans if span.kind == "tool" or span in kept]

    def _kept(self, raw: RawSpan, kind: SpanKind) -> Content:
        offset = self._spool.seek(0, 2)
        if kind == "tool":
            pickle.dump(conventions.tool_run_in(raw), self._spool)
        if kind in ("tool", "other"):
            return Content(offset)
        pickle.dump(request := conventions.request_in(raw), self._spool)
        if not (request.given or request.replied):
            return Content(offset)
        reply = tuple(part for entry in request.replied for part in utterances(entry))
        detail = (
            bool(reply),
            bool(request.given),
            request.has_arguments,
            len(request.calls),
            bool(request.system),
        )
        prompt, ids = (
            hash(tuple(prompts_in(request)[:1])),
            frozenset(call.id for call in request.calls) - {""},
        )
        return Content(offset, detail, prompt, hash(reply), ids, request.response_id)

    def _linked(self) -> Iterator[Span]:
        children: defaultdict[Span | None, list[Span]] = defaultdict(list)
        for span in self._spans.values():
            children[self._spans.get((span.trace, span.parent_id))].append(span)
        waiting = children.pop(None, [])
        while waiting:
            yield (parent := waiting.pop())
            for child in children.pop(parent, ()):
                _place_under(child, parent)
                waiting.append(child)
        for orphans in children.values():
            raise Malformed(f"in trace {orphans[0].trace[:40]}, a span is its own ancestor")


def _library_of(raw: RawSpan) -> str:
    vendors = sorted(
        {name.partition(".")[0] for name in raw.attributes} & {"openinference", "traceloop", "mcp"}
    )
    return " ".join([raw.scope, *vendors, raw.name.partition(" ")[0]])


def _place_under(child: Span, parent: Span) -> None:
    child.depth = parent.depth + 1
    child.in_tool = parent if parent.kind == "tool" else parent.in_tool
    if parent.kind != "tool":
        child.in_agent = parent if parent.kind == "agent" else parent.in_agent
        child.in_request = parent if parent.kind == "request" else parent.in_request
    if parent.conversation or child.in_tool:  # a sub-agent may have an id of its own
        child.conversation = parent.conversation
    if child.kind != "agent" and child.in_agent:
        child.agent = child.in_agent.agent or child.agent


def _without_nested(requests: list[Span]) -> list[Span]:
    """A framework's span around the client's is one request. Around several, it is only their wrapper."""
    inner: defaultdict[Span, list[Span]] = defaultdict(list)
    dropped: set[Span] = set()
    for span in sorted(requests, key=lambda span: -span.depth):
        below = inner.pop(span, [])
        answered = [each for each in below if each.content.detail and each.error is None]
        if span.content.detail and span.content.has_reply:
            answered = [each for each in answered if each.end <= span.end]
        if len(answered) > 1:
            dropped.add(span)
        else:
            same = answered or ([] if span.content.detail else below)
            span.content = max((span, *same), key=lambda each: each.content.detail).content
            dropped.update(below)
        if span.in_request:
            inner[span.in_request] += below if span in dropped else [span]
    return [span for span in requests if span not in dropped]


def _without_overlapping(requests: list[Span]) -> list[Span]:
    """Two libraries that do not share a context trace a request side by side, often in different traces."""
    running: defaultdict[int, list[list[Span]]] = defaultdict(list)
    groups: list[list[Span]] = []
    for span in sorted(requests, key=lambda span: span.end, reverse=True):
        if not span.content.detail:
            continue
        alike = running[span.content.prompt]
        alike[:] = [group for group in alike if group[0].start <= span.end]
        fitting = (group for group in alike if _is_double(span, group))
        if group := min(fitting, key=lambda group: _distance(span, group[0]), default=None):
            group.append(span)
        else:
            alike.append([span])
            groups.append(alike[-1])
    dropped: set[Span] = set()
    for group in groups:
        # The deepest knows its place in the tree. Any of them may know more of the messages.
        kept = max(group, key=lambda span: span.depth)
        agreeing = (
            s.content for s in group if s.content.reply == kept.content.reply or not kept.content.has_reply
        )
        kept.content = max(kept.content, *agreeing, key=lambda content: content.detail[:-1])
        dropped.update(span for span in group if span is not kept)
    return [span for span in requests if span not in dropped]


def _is_double(span: Span, group: list[Span]) -> bool:
    other = group[0]
    one, two = span.content, other.content
    if not span.overlaps(other) or (span.error is None) != (other.error is None):
        return False
    if all(span.library != each.library for each in group):
        return one.reply == two.reply or (bool(one.response_id) and one.response_id == two.response_id)
    same_place = span.trace == other.trace and span.in_tool is other.in_tool
    return same_place and (one.reply, one.call_ids, one.response_id) == (
        two.reply,
        two.call_ids,
        two.response_id,
    )


def _distance(span: Span, other: Span) -> tuple[bool, float]:
    """Repeats that run at once look alike, except in their ids and times."""
    one, two = span.content, other.content
    return not (one.call_ids & two.call_ids or one.response_id == two.response_id != ""), abs(
        span.end - other.end
    )


def _standing_in(agents: list[Span], requests: list[Span]) -> Iterator[Span]:
    """The agents' spans whose messages no request has."""
    told: set[Span | None] = set()
    by_prompt: defaultdict[int, list[Span]] = defaultdict(list)

    def note(span: Span) -> None:
        by_prompt[span.content.prompt].append(span)
        above = span.in_agent
        while above and (span.kind == "request" or above.agent == span.agent):
            told.add(above)
            above = above.in_agent if above.in_agent and above.in_agent.agent == above.agent else None

    for span in requests:
        if span.content.detail:
            note(span)
    for agent in sorted(agents, key=lambda span: -span.depth):
        if not agent.content.detail or agent in told:
            continue
        during = (s for s in by_prompt[agent.content.prompt] if agent.start <= s.start and s.end <= agent.end)
        if not any(s.trace != agent.trace or s.in_tool is agent.in_tool for s in during):
            note(agent)
            yield agent


@lru_cache(1024)
def _spelled_alike(arguments: str) -> str:
    return json.dumps(arguments_of(ToolCall("", "", arguments)), sort_keys=True)
