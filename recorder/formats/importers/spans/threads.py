"""Finds which request continues which, and from that, which spans are one conversation.

A thread is a series of requests, each of which repeats the messages of the one before. Without a parent span
every request is a trace of its own, so the messages are all that joins them.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from itertools import accumulate

from providers.protocol import ToolCall
from recorder.formats.importers.spans.conventions import ModelRequest, ToolRun
from recorder.formats.importers.spans.tree import Span, SpanTree, prompts_in, utterances
from recorder.messages.entries import Entry, Result, arguments_of
from recorder.records.events import Said

_MOST_CANDIDATES = 200
"""Repeats of a task say the same things. Only this many of the latest are thought to be still running."""


def conversations(tree: SpanTree) -> list[list[Span]]:
    """The spans of each conversation, oldest first. Sets each request's `thread`."""
    spans = tree.distinct_spans()
    linker = _Linker(spans)
    for span in spans:
        if span.kind == "tool":
            linker.add_tool(span, tree.tool_run(span))
        elif span.content.detail:
            linker.add_request(span, tree.request(span))
    groups: defaultdict[Hashable, list[Span]] = defaultdict(list)
    for span in spans:
        groups[linker.group_of(span)].append(span)
    return [group for group in groups.values() if any(s.kind == "tool" or s.content.detail for s in group)]


def prefix_hashes(entries: list[Entry]) -> list[int]:
    """For each number of entries from 0 to all, a hash of what those first entries say."""
    return list(accumulate(entries, _extended, initial=0))


def texts_in(call: ToolCall) -> list[str]:
    args = arguments_of(call)
    values = args.values() if isinstance(args, dict) else [args]
    return [value.strip() for value in values if isinstance(value, str) and value.strip()]


def _without_calls(entries: list[Entry]) -> int:
    return hash(tuple(part for entry in entries for part in utterances(entry) if part[0] != "call"))


def _extended(so_far: int, entry: Entry) -> int:
    for part in utterances(entry):
        so_far = hash((so_far, part))
    return so_far


@dataclass(slots=True, eq=False)
class _Thread:
    requests: list[Span]
    calls: list[ToolCall] = field(default_factory=list)
    """Those of its last reply."""
    keys: set[Hashable] = field(default_factory=set)
    """What a request that continues it may refer to."""
    claimed: set[tuple[int, str]] = field(default_factory=set)
    """Which of `calls` have a tool's span in another trace, and from which library."""
    may_be_adopted: bool = False
    """It is the first of its trace, so nothing yet shows whose work it is."""


class _Linker:
    """Give it the spans oldest first."""

    def __init__(self, spans: list[Span]) -> None:
        self._by_key: defaultdict[Hashable, list[_Thread]] = defaultdict(list)
        self._joined: dict[Hashable, Hashable] = {}
        self._with_requests = {span.trace for span in spans if span.content.detail}
        self._begun: set[str] = set()
        self._named: defaultdict[str, set[str]] = defaultdict(set)
        for span in spans:
            self._named[span.trace].update(filter(None, [span.conversation]))

    def group_of(self, span: Span) -> Hashable:
        name = self._conversation(span)
        group: Hashable = ("conversation", name) if name else ("trace", span.trace)
        while group in self._joined:
            group = self._joined[group]
        return group

    def add_request(self, span: Span, request: ModelRequest) -> None:
        hashes = prefix_hashes([*request.given, *request.replied])
        results = [entry for entry in request.given if isinstance(entry, Result)]
        wanted: list[Hashable] = [("history", each) for each in hashes[len(request.given) :: -1] if each]
        wanted += [("response", request.previous_id), *(("call", result.call_id) for result in results[::-1])]
        wanted.append(("calls left out", (span.trace, _without_calls(request.given))))
        replies = [at for at, each in enumerate(request.given) if isinstance(each, Said) and each.is_reply]
        wanted += [("reply rewritten", (span.trace, hashes[at])) for at in replies[-1:]]
        if thread := self._continued(span, dict.fromkeys(wanted), {result.call_id for result in results}):
            self._join(span, thread.requests[-1])
            self._adopt_subagents(thread, span, results)
        else:
            thread = _Thread([], may_be_adopted=span.trace not in self._begun and not span.in_tool)
            for prompt in prompts_in(request)[:1]:
                self._by_key["prompt", hash(prompt)].append(thread)
        self._begun.add(span.trace)
        thread.requests.append(span)
        span.thread = thread.requests
        if request.replied or span.error is None or not thread.keys:  # a failed request is sent again
            self._offer(thread, request, hashes[-1])

    def add_tool(self, span: Span, run: ToolRun) -> None:
        """A tool's span in a trace without requests, as a server writes it, joins the call that asked."""
        if span.trace in self._with_requests or span.in_tool:
            return
        options = [
            (thread, index)
            for thread in reversed(list(self._offering(("tool", run.call.name))))
            for index, call in enumerate(thread.calls)
            if call.name == run.call.name and self._may_join(span, thread)
            if not (call.id and run.call.id and call.id != run.call.id)
        ]

        def likelihood(option: tuple[_Thread, int]) -> tuple[bool, ...]:
            thread, index = option
            same_args = arguments_of(thread.calls[index]) == arguments_of(run.call)
            return (
                (index, span.library) not in thread.claimed,
                same_args,
                thread.requests[-1].end <= span.start,
            )

        if options:
            thread, index = max(options, key=likelihood)
            if likelihood((thread, index))[0] or not run.has_arguments:
                thread.claimed.add((index, span.library))
                self._join(span, thread.requests[-1])

    def _offer(self, thread: _Thread, request: ModelRequest, history: int) -> None:
        thread.calls, thread.claimed = request.calls, set()
        keys: list[tuple[str, object]] = [("history", history), ("response", request.response_id)]
        keys += [key for call in thread.calls for key in (("call", call.id), ("tool", call.name))]
        keys += [("answer", hash(each.text.strip())) for each in request.replied if isinstance(each, Said)]
        # Some libraries rewrite a reply in the next request's messages, or leave its calls out of them.
        trace = thread.requests[-1].trace
        keys.append(("reply rewritten", (trace, prefix_hashes(request.given)[-1])))
        told = (request.given, [*request.given, *request.replied]) if thread.calls else ()
        keys += [("calls left out", (trace, _without_calls(entries))) for entries in told]
        thread.keys = {key for key in keys if key[1]}
        for key in thread.keys:
            self._by_key[key].append(thread)

    def _offering(self, key: Hashable) -> Iterator[_Thread]:
        """Newest first."""
        return (
            thread for thread in self._by_key.get(key, [])[: -_MOST_CANDIDATES - 1 : -1] if key in thread.keys
        )

    def _continued(self, span: Span, wanted: dict[Hashable, None], answered: set[str]) -> _Thread | None:
        def likelihood(thread: _Thread) -> tuple[bool, bool]:
            same_calls = any(each.content.call_ids & answered for each in thread.requests)
            return self.group_of(thread.requests[-1]) == self.group_of(span), same_calls

        for key in wanted:
            if fitting := [thread for thread in self._offering(key) if self._may_continue(span, thread)]:
                return max(fitting, key=likelihood)
        return None

    def _may_continue(self, span: Span, thread: _Thread) -> bool:
        last = thread.requests[-1]
        if last.in_tool is not span.in_tool or not self._may_join(span, thread):
            return False
        if self.group_of(last) == self.group_of(span):
            return True
        # Elsewhere, the same opening after a request that got no reply may as well be the next repeat.
        has_reply = any(each.content.has_reply for each in thread.requests)
        return last.end <= span.end and (has_reply or (last.error is None and span.content.has_reply))

    def _may_join(self, span: Span, thread: _Thread) -> bool:
        ours, theirs = self._conversation(span), self._conversation(thread.requests[-1])
        return not (ours and theirs and ours != theirs)

    def _adopt_subagents(self, caller: _Thread, resumed: Span, results: list[Result]) -> None:
        """A thread that ran during a call, and took its prompt from it or gave it its result, is its work."""
        began = caller.requests[-1].end
        for call, result in zip(caller.calls[::-1], results[::-1], strict=False):
            threads = list(self._offering(("answer", hash(result.text.strip()))))
            for text in texts_in(call):
                threads += self._by_key.get(("prompt", hash(text)), [])[-_MOST_CANDIDATES:]
            for thread in threads:
                inside = began <= thread.requests[0].start and thread.requests[-1].end <= resumed.start
                if inside and thread is not caller and thread.may_be_adopted:
                    thread.may_be_adopted = False
                    self._join(thread.requests[0], resumed)
                    break

    def _conversation(self, span: Span) -> str:
        named = self._named[span.trace]
        return span.conversation or (next(iter(named)) if len(named) == 1 else "")

    def _join(self, span: Span, other: Span) -> None:
        if (ours := self.group_of(span)) != (theirs := self.group_of(other)):
            self._joined[ours] = theirs
