"""Makes a trial of one conversation's spans.

Each request repeats the messages so far, so only what it adds is taken. Each tool's span is matched with the
call that asked for it. Each thread then gets its place: the main conversation, or a sub-agent's.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from math import inf

from recorder.formats.importers.protocol import LoggedTrial
from recorder.formats.importers.spans.calls import TracedCall, call_for
from recorder.formats.importers.spans.conventions import ModelRequest, ToolRun
from recorder.formats.importers.spans.threads import prefix_hashes, texts_in
from recorder.formats.importers.spans.tree import Span, SpanTree, prompts_in, utterances
from recorder.formats.importers.transcript import Transcript
from recorder.messages.entries import Entry, Result, reply, unread
from recorder.messages.reader import with_written_calls_unread
from recorder.records.events import Noted, Said

_UNNAMED = "sub-agent"
_LATEST_TIME = 2**33


@dataclass(slots=True, eq=False)
class _AgentThread:
    """What one agent said and did."""

    agent: str = ""
    system: str = ""
    prompt: str = ""
    requests: list[Span] = field(default_factory=list)
    items: list[tuple[float, "Noted | _Message | _AgentThread"]] = field(default_factory=list)
    calls: list[TracedCall] = field(default_factory=list)
    history: int = 0
    """The hash of its last request's messages and reply."""
    answer: str = ""
    """Its last reply, if that asked for no call."""


@dataclass(frozen=True, slots=True)
class _Message:
    said: Said
    calls: list[TracedCall]


def trial_of(spans: list[Span], tree: SpanTree) -> LoggedTrial:
    conversation = _Conversation(has_tools=any(span.kind == "tool" for span in spans))
    requests = [span for span in spans if span.content.detail]
    # An agent's span has its whole turn, so what it says is read after all that happened inside it.
    for span in sorted(requests, key=lambda span: span.end if span.kind == "agent" else span.start):
        conversation.add_request(span, tree.request(span))
    conversation.add_tools([(span, tree.tool_run(span)) for span in spans if span.kind == "tool"])
    blank = (tree.request(span) for span in spans if span.kind == "request" and not span.content.detail)
    main = conversation.main(asks_unseen=any(request.stop.startswith("tool_") for request in blank))
    transcript = Transcript()
    if main.system:
        transcript.add(Said("system", main.system))
    conversation.write(main, transcript)
    timed = [*spans, *(span.in_agent for span in spans if span.in_agent)]
    start, finish = min(span.start for span in timed), max(span.end for span in timed)
    trial = replace(
        transcript.trial(),
        suite=next((span.agent for span in (*main.requests, *spans) if span.agent), ""),
        started=datetime.fromtimestamp(max(min(start, _LATEST_TIME), 0), UTC).isoformat("T", "milliseconds"),
        seconds=round(max(finish - start, 0), 2),
    )
    if not main.requests:
        return trial
    opening, last = tree.request(main.requests[0]), main.requests[-1]
    end = "error" if last.error else tree.request(last).end
    return replace(trial, end=end, failure=last.error or "", model=opening.model, tools=opening.tools)


class _Conversation:
    def __init__(self, has_tools: bool) -> None:
        self._has_tools = has_tools
        self._threads: dict[Span, _AgentThread] = {}
        """By the first request of each thread."""
        self._calls: list[TracedCall] = []
        self._inside: defaultdict[TracedCall, list[_AgentThread]] = defaultdict(list)
        self._call_of: dict[Span, TracedCall] = {}
        self._unasked: list[tuple[Span, TracedCall]] = []
        self._said: set[tuple[str, ...]] = set()
        self._answered: set[str] = set()
        self._unpaired: list[tuple[_AgentThread, float, Result]] = []
        self._user_waits = ""
        """The user's latest message, until it has been answered."""

    def add_request(self, span: Span, request: ModelRequest) -> None:
        thread = self._threads.setdefault(span.thread[0], _AgentThread(span.agent, request.system))
        thread.prompt = thread.prompt or "".join(prompts_in(request)[:1])
        for call in thread.calls:
            call.closes = min(call.closes, span.start)
        since = thread.requests[-1].start if thread.requests else -inf
        for entry in self._new_input(thread, request):
            self._add(thread, entry, span.start, since, request.has_arguments)
        for call in thread.calls:
            call.closes = min(call.closes, span.start)
        known = {(call.asked.id, call.asked.name) for call in self._calls if call.asked.id}
        usage, when = request.usage, span.end if span.kind == "agent" else span.start
        for entry in request.replied:
            if (
                isinstance(entry, Said) and span.kind == "agent"
            ):  # it may repeat the calls of agents inside it
                entry = replace(entry, calls=tuple(c for c in entry.calls if (c.id, c.name) not in known))
            if (
                isinstance(entry, Said)
                and entry.role == "assistant"
                and (usage or entry is request.replied[0])
            ):
                entry, usage = replace(entry, usage=usage, seconds=span.seconds), None
            self._add(thread, entry, when, span.start, request.has_arguments)
        thread.requests.append(span)
        thread.history = prefix_hashes([*request.given, *request.replied])[-1]

    def add_tools(self, runs: list[tuple[Span, ToolRun]]) -> None:
        traces = {span.trace for thread in self._threads.values() for span in thread.requests}
        for span, run in runs:
            outer = self._call_of.get(span.in_tool) if span.in_tool else None
            if (call := call_for(span, run, self._calls, outer)) is None:
                if traces and span.trace not in traces and not (run.has_arguments or span.conversation):
                    continue  # a server's own trace of a call, which may be that of a repeat running beside
                call = TracedCall(run.call, run.has_arguments, span.start, span.end, was_asked=False)
                self._calls.append(call)
                self._unasked.append((span, call))
            call.runs.append((span, run))
            self._call_of[span] = call
        for thread, when, result in self._unpaired:
            alike = (
                call for _, call in self._unasked if call.asked.id in (result.call_id, "") and not call.answer
            )
            if unasked := next(alike, None):
                unasked.answer = result
            else:
                thread.items.append((when, unread("a result answers no call", result.text)))

    def main(self, asks_unseen: bool) -> _AgentThread:
        """Gives every thread its place, and returns the conversation with the user."""
        free = []
        for thread in sorted(self._threads.values(), key=lambda thread: thread.requests[0].start):
            if caller := self._caller_of(thread):
                thread.agent = thread.agent or caller.asked.name
                self._inside[caller].append(thread)
            else:
                free.append(thread)
        main = _main_among(free)
        for span, call in self._unasked:
            self._thread_for(span, main).items.append(
                (span.start, _Message(reply(calls=[call.call]), [call]))
            )
        if asks_unseen and not self._calls:
            main.items.append((inf, unread("a request ended in a call, and no span says which")))
        return main

    def write(self, thread: _AgentThread, transcript: Transcript) -> None:
        for _, item in sorted(thread.items, key=lambda pair: pair[0]):
            if isinstance(item, _AgentThread):
                self.write(item, transcript.subagent(item.agent or _UNNAMED))
            elif isinstance(item, Noted):
                transcript.add(item)
            else:
                asked = transcript.add(replace(item.said, calls=tuple(call.call for call in item.calls)))
                for logged, call in zip(asked, item.calls, strict=True):
                    logged.result = call.result
                    transcript.extend(call.doubts())
                    for inner in self._inside.pop(call, ()):
                        self.write(inner, transcript.subagent(inner.agent or transcript.agent, logged))

    def _new_input(self, thread: _AgentThread, request: ModelRequest) -> list[Entry]:
        given = request.given
        if not self._has_tools:
            given = list(with_written_calls_unread(given))
            given += [unread("the agent ran tools that no span tells of")] if request.restates_calls else []
        hashes = prefix_hashes(given)
        replies = [
            at for at, each in enumerate(given, 1) if isinstance(each, Said) and each.role == "assistant"
        ]
        if thread.history and thread.history in hashes:
            return self._missed(thread, given[: (known := hashes.index(thread.history))]) + given[known:]
        known = replies[-1] if replies else 0
        if not (
            thread.requests or any(part in self._said for at in replies for part in utterances(given[at - 1]))
        ):
            known = 0  # its earlier requests were not traced
        repeated = self._user_waits if replies or thread.requests or self._is_handed_over() else ""
        fresh = [
            each for each in given[known:] if not (repeated and utterances(each) == [("user", repeated)])
        ]
        return self._missed(thread, given[:known]) + fresh

    def _missed(self, thread: _AgentThread, history: list[Entry]) -> list[Entry]:
        """What messages that should be known by now still add: calls whose span is missing, and results."""
        left, missed = Counter(call.asked.name for call in self._calls), list[Entry]()
        waiting = {call.asked.id for call in self._calls if call.answer is None} - self._answered - {""}
        for entry in history:
            if isinstance(entry, Said):
                left.subtract(call.name for call in entry.calls)
                if calls := [call for call in entry.calls if left[call.name] < 0]:
                    missed.append(replace(entry, calls=tuple(calls)))
                    waiting.update(call.id for call in calls)
            elif isinstance(entry, Result) and entry.call_id in waiting:
                missed.append(entry)
        return missed

    def _is_handed_over(self) -> bool:
        return any(
            call.answer is None and call.asked.name.startswith("transfer_to") for call in self._calls[-1:]
        )

    def _add(
        self, thread: _AgentThread, entry: Entry, when: float, since: float, has_arguments: bool
    ) -> None:
        if isinstance(entry, Result):
            self._answer(thread, entry, when)
        elif isinstance(entry, Noted):
            thread.items.append((when, entry))
        elif entry.text or entry.calls or entry.reasoning or entry.usage:
            calls = [TracedCall(call, has_arguments or bool(call.arguments), since) for call in entry.calls]
            thread.items.append((when, _Message(entry, calls)))
            thread.calls += calls
            self._calls += calls
            self._said.update(utterances(entry))
            if entry.role == "user":
                self._user_waits = entry.text.strip()
            elif entry.role == "assistant":
                thread.answer = "" if calls else entry.text.strip()
                self._user_waits = self._user_waits if calls else ""

    def _answer(self, thread: _AgentThread, result: Result, when: float) -> None:
        """Some libraries give a call one id in the reply and another in its result. Then order decides."""
        waiting = [call for call in self._calls if call.answer is None]
        same = [call for call in waiting if result.call_id and call.asked.id == result.call_id]
        if not same and result.call_id in self._answered:
            return
        own = [call for call in same or waiting if call in thread.calls]
        if options := own or same:
            latest = max(call.opens for call in options)
            next(call for call in options if call.opens == latest).answer = result
        else:
            self._unpaired.append((thread, when, result))
        self._answered.update(filter(None, [result.call_id]))

    def _caller_of(self, thread: _AgentThread) -> TracedCall | None:
        """The call during which a thread ran: by the tree, or else by the time and by what they share."""
        first, last = thread.requests[0], thread.requests[-1]
        if first.in_tool in self._call_of:
            return self._call_of[first.in_tool]

        def is_around(call: TracedCall) -> bool:
            start, end = call.runs[0][0].times if call.runs else (call.opens, call.closes)
            return call not in thread.calls and start < first.start and last.end <= end < inf

        def shares_words(call: TracedCall) -> bool:
            answers = bool(thread.answer and call.result and thread.answer in call.result.text)
            return answers or thread.prompt in texts_in(call.call) or call.asked.name == thread.agent

        around = [call for call in self._calls if is_around(call)]
        likely = [call for call in around if shares_words(call)]
        traced = [call for call in around if call.runs]
        likely = likely or (traced if len(traced) == 1 else [])
        return max(likely, key=lambda call: (not self._inside.get(call), call.opens), default=None)

    def _thread_for(self, span: Span, main: _AgentThread) -> _AgentThread:
        """Whose call it is, when no reply is seen to ask for it."""
        threads = (
            thread
            for thread in self._threads.values()
            if span.in_agent in (thread.requests[0], thread.requests[0].in_agent)
        )
        if span.in_agent and (own := next(threads, None)):
            return own if own.items else main
        if span.in_tool not in self._call_of:
            return main
        inside = self._inside[self._call_of[span.in_tool]]
        if not inside:
            inside.append(_AgentThread(span.in_agent.agent if span.in_agent else ""))
        return inside[-1]


def _main_among(threads: list[_AgentThread]) -> _AgentThread:
    """Joins the threads that talk to the user into one. The others become sub-agents beside it."""
    main = _AgentThread()
    speakers = [
        thread for thread in threads if not any(_is_aside(thread, other) for other in threads)
    ] or threads[:1]
    for thread in threads:
        if thread not in speakers:
            main.items.append((thread.requests[0].start, thread))
            continue
        earlier = speakers[: speakers.index(thread)]
        if (
            any(each.prompt == thread.prompt and each.calls and each.answer for each in earlier)
            and thread.calls
        ):
            doubt = "the conversation seems to start again; give each its own trace or conversation id"
            main.items += (
                [] if thread.requests[0].conversation else [(thread.requests[0].start, unread(doubt))]
            )
        main.system = main.system or thread.system
        main.requests += thread.requests
        main.items += thread.items
        thread.items = []
    return main


def _is_aside(thread: _AgentThread, other: _AgentThread) -> bool:
    """Whether `thread` is work that the application did beside `other`, such as a guardrail or a summary."""
    if _is_during(thread, other) or _is_during(other, thread):
        return _is_during(thread, other)
    differs = thread.agent != other.agent if thread.agent and other.agent else thread.system != other.system
    if thread.requests[0].trace != other.requests[0].trace or not differs:
        return False
    earlier = min(thread, other, key=lambda each: each.requests[0].start)
    handed_over = earlier.calls and not earlier.answer
    return not handed_over and _weight(other) > _weight(thread)


def _is_during(thread: _AgentThread, other: _AgentThread) -> bool:
    first, last = other.requests[0], other.requests[-1]
    end = last.end if last.kind == "agent" else last.start
    return thread is not other and first.start <= thread.requests[0].start and thread.requests[-1].end <= end


def _weight(thread: _AgentThread) -> tuple[int, int, float]:
    """The main agent is taken to make the most requests, and else to speak last."""
    return len(thread.requests), len(thread.calls), thread.requests[0].start
