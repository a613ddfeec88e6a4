"""The whole contract for an importer: a `Format` that turns a `Source` into `LoggedTrial`s.

An importer only translates. It runs nothing that a log names, and never invents a state. It may raise
`source.error(...)` or `Malformed`; either reaches the user with the file and the line. Every trial is
checked against the types below before it is stored, so a wrong-typed field cannot get through.

An importer accounts for all that it reads. What may be a call and is not understood is either refused, or
added to the transcript as `unread`.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from providers.protocol import ToolSpec
from recorder.formats.reading.source import Source
from recorder.records.checks import Checks
from recorder.records.events import Event
from recorder.records.verdicts import Discrepancy, End
from recorder.state.codec import Json

LoggedVerdict: TypeAlias = Literal["pass", "fail", "error"]
STOP_ENDS: dict[str, End] = {
    **dict.fromkeys(
        ("length", "max_tokens", "max_output_tokens", "model_context_window_exceeded"), "truncated"
    ),
    **dict.fromkeys(("content_filter", "content_filtered", "refusal", "guardrail_intervened"), "refused"),
    **dict.fromkeys(("safety", "recitation", "blocklist", "prohibited_content", "spii"), "refused"),
}
"""How a trial ends when its last reply stops for one of these reasons, as the model APIs name them."""


@dataclass(frozen=True, slots=True)
class LoggedTrial:
    """With `final` and `golden` it is judged here. Otherwise its verdict is the log's, or `ungraded`."""

    task: str
    events: Sequence[Event]
    """Build them with `Transcript`, which pairs calls with results and numbers the steps."""
    repeat: int | None = None
    """From 1. None, or one that is taken, gets the task's next free number."""
    end: End = "done"
    source_verdict: LoggedVerdict | None = None
    failure: str = ""
    """The log's own words on why the trial failed, or on its error."""
    findings: Sequence[Discrepancy] = ()
    """Failures that the log itself states and no state shows, such as an `unsaid`. They fail the trial."""
    model: str = ""
    suite: str = ""
    system: str = ""
    instructions: str = ""
    """What the simulated user was told."""
    tools: Sequence[ToolSpec] = ()
    initial: Json = None
    final: Json = None
    """May be given without `initial`. None, for any of the states, means that the log has none."""
    golden: Json = None
    """The state that a correct trial leaves."""
    stepwise: bool = False
    """Each `Returned` holds its patch, so the log has the state after every step. Needs `initial`."""
    checks: Checks | None = None
    """`keys`, `ignore`, `unordered`, and one `Outcome` with the `reference` calls and `says`, if known."""
    started: str | None = None
    """ISO 8601."""
    seconds: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    """These totals count where no message has a `usage` of its own."""
    names_task: bool = True
    """False where `task` is only a stand-in, made from the first message."""
    had_faults: bool = False
    """It was recorded here, so a replay injects the suite's faults again."""


@dataclass(frozen=True, slots=True)
class Format:
    name: str
    """Becomes `Run.source`, and is listed when a file's format is unknown."""
    recognises: Callable[[Source], bool]
    """Looks at `source.first` or `source.head` only."""
    read: Callable[[Source], Iterator[LoggedTrial]]
    """Yields trials as it reads, so that a large log is never held whole."""
    pooled: bool = False
    """A file is seldom a whole run, so files that are imported together make one."""
    join: Callable[[list[Source]], list[Source]] = list
    """Where one log can span files: gives those that start a log, with the rest in their `joined`."""
    loose_repeats: bool = False
    """Its numbers for repeats may only give their order, so unused numbers are closed up."""
