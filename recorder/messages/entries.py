"""What the reader makes of a conversation: messages, the results of calls, and notes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar, TypeAlias

from providers.json_text import as_written
from providers.protocol import ToolCall, Usage
from providers.reasoning import split_reasoning
from recorder.inputs.secrets import masked
from recorder.records.events import Noted, Returned, Said
from recorder.state.codec import Json, parse, to_text
from recorder.state.patches import Patch

_QUOTED_CHARACTERS = 200


@dataclass(frozen=True, slots=True)
class Result:
    """What a call gave back."""

    role: ClassVar[str] = "tool"
    call_id: str
    value: Json = None
    error: str | None = None
    patch: Patch = field(default_factory=list)
    seconds: float | None = None
    refused: bool = False
    """The harness answered in the tool's place, as when a person denied the call. It never ran."""

    @property
    def text(self) -> str:
        return Returned(0, self.value, self.error).text


Entry: TypeAlias = Said | Result | Noted


def tool_call(call_id: str, tool: str, arguments: Json) -> ToolCall:
    """`arguments` may be the text that a model wrote, or what that was parsed into."""
    return ToolCall(call_id, tool, as_written(arguments))


def arguments_of(call: ToolCall) -> Json:
    """A mapping, or the model's own text where that is not a JSON object."""
    return read_arguments(call.arguments)[0]


def reply(
    text: str = "",
    calls: Sequence[ToolCall] = (),
    reasoning: str = "",
    usage: Usage | None = None,
    seconds: float | None = None,
) -> Said:
    """The agent's message. What it wrote between `<think>` tags is reasoning."""
    text, thought = split_reasoning(text)
    reasoning = "\n".join(filter(None, (reasoning, thought)))
    return Said("assistant", text, reasoning, tuple(calls), usage=usage, seconds=seconds)


def unread(what: str, part: Json = None) -> Noted:
    """Something that may be a call and is not understood. It leaves the trial `ungraded`."""
    if part is None:
        return Noted("unread", what)
    quoted = masked(part if isinstance(part, str) else to_text(part))  # or half of a key may stay
    return Noted(
        "unread", f"{what}: {quoted[:_QUOTED_CHARACTERS]}{'…' if quoted[_QUOTED_CHARACTERS:] else ''}"
    )


def read_arguments(arguments: dict[str, Json] | str) -> tuple[Json, str | None]:
    """Returns a call's arguments as they are recorded, and the agent's mistake if it made one."""
    try:
        args = (parse(arguments) if arguments.strip() else {}) if isinstance(arguments, str) else arguments
    except ValueError as error:
        return arguments, f"The arguments are not valid JSON: {error}"
    return (args, None) if isinstance(args, dict) else (arguments, "The arguments must be a JSON object.")
