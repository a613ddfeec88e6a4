"""The conversation in a ThinkingBox result, where one reply of the model can be several messages."""

from itertools import groupby

from providers.protocol import ToolCall, Usage
from recorder.environments.thinkingbox.benchmark import Server
from recorder.environments.thinkingbox.effects import is_tool_error
from recorder.formats.fields import Malformed, get, items, need, text
from recorder.formats.transcript import Transcript, tool_call
from recorder.state.codec import Json

_CALLS = ("ToolCall", "ParallelToolCall")
# The log has {} in place of such arguments, and a replay must not send that.
_UNPARSED = "(arguments that could not be parsed)"


def usages_of(record: Json) -> list[Usage]:
    return [
        Usage(
            get(usage, "input_tokens", int) or 0,
            get(usage, "output_tokens", int) or 0,
            cached_tokens=get(usage, "input_tokens_details.cached_tokens", int) or 0,
            reasoning_tokens=get(usage, "output_tokens_details.reasoning_tokens", int) or 0,
        )
        for usage in items(record, "usage")
    ]


def transcript_of(record: Json, server: Server | None) -> Transcript:
    reads = set(server.reads.split()) if server else set()
    transcript = Transcript(lambda tool: "read" if tool in reads else "side_effect")
    messages = [each for each in need(record, "messages", list) if not get(each, "metadata.is_dummy", bool)]
    groups = [(is_reply, list(group)) for is_reply, group in groupby(messages, _is_from_model)]
    usages = usages_of(record)
    one_each = iter(usages if len(usages) == sum(is_reply for is_reply, _ in groups) else ())
    for is_reply, group in groups:
        if is_reply:
            reads.update(_add_reply(transcript, group, next(one_each, None)))
        else:
            for message in group:
                _add_other(transcript, message)
    return transcript


def _is_from_model(message: Json) -> bool:
    spoken = text(message, "role") == "assistant" and text(message, "metadata.tag") != "direct"
    return spoken or text(message, "T") in _CALLS


def _add_reply(transcript: Transcript, parts: list[Json], usage: Usage | None) -> list[str]:
    """Returns the tools that it called to end the conversation."""
    said: list[str] = []
    thought: list[str] = []
    calls: list[Json] = []
    for part in parts:
        if text(part, "T") in _CALLS:
            calls += items(part, "tool_calls") if "tool_calls" in part else [part]
        else:
            (thought if text(part, "metadata.tag") == "think" else said).append(text(part, "content"))
    # ThinkingBox runs no call of a reply that ends the conversation, and logs no result for any.
    ending = [call for call in calls if get(call, "metadata.is_end_turn_tool", bool)]
    transcript.assistant("\n\n".join(said), list(map(_call, ending or calls)), "\n\n".join(thought), usage)
    for call in calls if ending else ():
        if call in ending:
            transcript.result(text(call, "id"), "")
        else:
            transcript.note(f"the agent also asked for {text(call, 'name')}, which was not run")
    return [text(call, "name") for call in ending]


def _call(call: Json) -> ToolCall:
    arguments = _UNPARSED if text(call, "metadata.error") else call.get("arguments")
    return tool_call(text(call, "id"), need(call, "name", str), arguments)


def _add_other(transcript: Transcript, message: Json) -> None:
    kind, role, content = text(message, "T"), text(message, "role"), text(message, "content")
    if kind == "ToolResponse":
        transcript.result(text(message, "id"), content, content if is_tool_error(content) else None)
    elif role == "system":
        transcript.instruct(content)
    elif role == "user":
        transcript.user(content)
    elif role == "assistant":
        transcript.assistant(content)
    else:
        raise Malformed(f"a message is of the unknown kind {kind!r}")
