"""Makes one call of all that spans say about it: the reply that asked, the tool's spans, and the result."""

from dataclasses import dataclass, field
from math import inf

from providers.protocol import ToolCall
from recorder.formats.importers.spans.conventions import ToolRun
from recorder.formats.importers.spans.tree import Span
from recorder.messages.entries import Result, arguments_of, unread
from recorder.records.events import Noted


@dataclass(slots=True, eq=False)
class TracedCall:
    asked: ToolCall
    has_arguments: bool
    opens: float
    closes: float = inf
    """It ran between these times. `inf` if no later request of its thread was seen."""
    was_asked: bool = True
    """False where only a tool's span tells of it."""
    answer: Result | None = None
    """What the model was told."""
    runs: list[tuple[Span, ToolRun]] = field(default_factory=list)
    """The outermost first."""

    @property
    def call(self) -> ToolCall:
        known = (run.call for _, run in self.runs if run.has_arguments)
        complete = self.asked if self.has_arguments else next(known, self.asked)
        return ToolCall(self.asked.id, self.asked.name, complete.arguments)

    @property
    def attempts(self) -> list[tuple[Span, ToolRun]]:
        """The runs as one library saw them. There are several if the framework tried the tool again."""
        fullest, _ = max(self.runs, key=lambda pair: pair[1].has_arguments)
        return [(span, run) for span, run in self.runs if span.library == fullest.library]

    @property
    def result(self) -> Result | None:
        if not self.runs:
            return self.answer
        span, run = self.attempts[-1]
        told = self.answer or run.result or next((each.result for _, each in self.runs if each.result), None)
        told = told or Result("")
        error = told.error
        if run.error is not None:
            has_text = span.error not in (None, "error", "tool_error") and not run.result
            error = run.error if has_text or told.value is None else told.text
        return Result(self.asked.id, told.value, error, seconds=span.seconds)

    def doubts(self) -> list[Noted]:
        name, found = self.asked.name, []
        if not (self.has_arguments or any(run.has_arguments for _, run in self.runs)):
            found.append(
                unread(f"the arguments of a call to {name} are missing; record with content capture on")
            )
        if self.result is None and self.closes < inf:
            found.append(unread(f"the agent went on after a call to {name}, but no span has its result"))
        own = (
            [span for span, run in self.attempts if span.error is None and run.has_arguments]
            if self.runs
            else []
        )
        if any(not span.overlaps(own[0]) for span in own):
            found.append(
                unread(f"one call to {name} has several spans, so the tool may have run more than once")
            )
        return found


def call_for(
    span: Span, run: ToolRun, calls: list[TracedCall], outer: TracedCall | None
) -> TracedCall | None:
    """The call that a tool's span belongs to. `outer` is that of the tool's span above it."""
    if outer and not (span.in_agent or span.in_request) and _is_same_call(run, outer):
        return outer
    possible = (call for call in calls if span.start <= call.closes or call.asked.id == run.call.id != "")
    scored = [(score, call) for call in possible if (score := _likeness(span, run, call))]
    return max(scored, key=lambda pair: pair[0])[1] if scored else None


def _is_same_call(run: ToolRun, outer: TracedCall) -> bool:
    """An MCP client or server adds a span of its own, often without the prefix that the agent knows."""
    if run.call.id and outer.asked.id:
        return run.call.id == outer.asked.id
    named_alike = outer.asked.name.endswith(run.call.name) or run.call.name.endswith(outer.asked.name)
    return named_alike or not run.has_arguments


def _likeness(span: Span, run: ToolRun, call: TracedCall) -> tuple[bool, bool, bool, bool, float] | None:
    asked = call.call
    if span.start < call.opens or any(each is span.in_tool for each, _ in call.runs):
        return None
    same_id, in_time = bool(asked.id) and asked.id == run.call.id, span.start <= call.closes
    if not ((same_id or in_time) and asked.name.endswith(run.call.name)):
        return None
    same_args = run.has_arguments and arguments_of(asked) == arguments_of(run.call)
    is_free = all(each.library != span.library for each, _ in call.runs)
    if same_id:  # the tool was tried again, unless the id is one that the model uses for every call
        differs = run.has_arguments and call.has_arguments and not same_args
        fits = not call.runs or (in_time and (is_free or not differs))
    elif call.runs and is_free:  # another library's span of the same run
        fits = same_args or not run.has_arguments or not any(each.has_arguments for _, each in call.runs)
    elif call.runs:  # tried again, since the model asked only once
        fits = same_args and call.was_asked
    else:
        fits = same_args or not (asked.id and run.call.id)
    if not fits:
        return None
    return is_free, same_id, in_time, same_args, call.opens
