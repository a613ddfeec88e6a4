"""Lists of OpenAI and Anthropic messages, on their own or inside another tool's log."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from providers.protocol import ToolCall, ToolSpec
from recorder.formats.importers.protocol import Format, LoggedTrial
from recorder.formats.importers.transcript import Transcript, tool_call
from recorder.formats.reading.fields import Malformed, get, identifier, items, mapping, need, text
from recorder.formats.reading.source import Source
from recorder.state.codec import Json, to_text

_CALLS = ("tool_use", "server_tool_use", "mcp_tool_use")
_THOUGHTS = ("thinking", "redacted_thinking")
_AGENT_ITEMS = ("function_call", "custom_tool_call", "reasoning")
_LIST_OF_LISTS = re.compile(r"\[\s*\[")
_ERROR_MARKS = ("Error:", "error:", "Error ")


def add_messages(transcript: Transcript, messages: Iterable[Json], error_marks: tuple[str, ...] = ()) -> None:
    """OpenAI's results have no flag for an error, so one that starts with a mark is taken for one."""
    for from_agent, group in groupby(messages, lambda message: text(message, "type") in _AGENT_ITEMS):
        if from_agent:
            _add_items(transcript, list(group))
        else:
            for message in group:
                _add_message(transcript, message, error_marks)


def plain_text(content: Json) -> str:
    """Text, or a list of parts. An image or the like is named in brackets."""
    if content is None or isinstance(content, str):
        return content or ""
    if not isinstance(content, list):
        return to_text(content)
    return "\n".join(part if isinstance(part, str) else _part_text(part) for part in content)


def tool_specs(tools: Sequence[Json]) -> list[ToolSpec]:
    described = (mapping(tool, "function") or tool for tool in tools)
    return [
        ToolSpec(
            name, text(tool, "description"), mapping(tool, "parameters") or mapping(tool, "input_schema")
        )
        for tool in described
        if (name := text(tool, "name"))
    ]


def _part_text(part: Json) -> str:
    if "type" not in part:
        return text(part, "text") or to_text(part)
    return text(part, "text") or text(part, "refusal") or ("" if "text" in part else f"[{part['type']}]")


def _add_message(transcript: Transcript, message: Json, error_marks: tuple[str, ...]) -> None:
    role, kind = text(message, "role").strip().lower(), text(message, "type")
    if role in ("tool", "function") or kind.endswith("_call_output"):
        result = plain_text(message.get("content", message.get("output")))
        failed = result.startswith(error_marks) or message.get("is_error") is True
        call_id = text(message, "tool_call_id") or text(message, "call_id")
        transcript.result(call_id, result, result if failed else None)
    elif role in ("system", "developer"):
        transcript.instruct(plain_text(message.get("content")))
    elif role in ("user", "assistant"):
        _add_turn(transcript, message, role)
    elif kind and not role:
        transcript.note(f"the log has an item of type {kind}, which is not shown")
    else:
        raise Malformed(f"a message has the unknown role {need(message, 'role', str)!r}")


def _add_turn(transcript: Transcript, message: Json, role: str) -> None:
    """Anthropic puts calls and results among a message's parts."""
    content = message.get("content")
    parts: list[Json] = content if isinstance(content, list) else [plain_text(content)]
    for are_results, group in groupby(parts, lambda part: _kind(part).endswith("tool_result")):
        if are_results:
            for part in group:
                result = plain_text(part.get("content"))
                transcript.result(text(part, "tool_use_id"), result, result if part.get("is_error") else None)
        elif role == "user":
            transcript.user(plain_text(list(group)))
        else:
            _add_reply(transcript, message, list(group))
            message = {}
    if role == "assistant" and not parts:
        _add_reply(transcript, message, [])


def _add_reply(transcript: Transcript, message: Json, parts: list[Json]) -> None:
    calls = [_chat_call(call) for call in items(message, "tool_calls")]
    calls += [_chat_call({"function": old})] if (old := get(message, "function_call", dict)) else []
    calls += [
        tool_call(text(part, "id"), need(part, "name", str), part.get("input"))
        for part in parts
        if _kind(part) in _CALLS
    ]
    thoughts = [text(part, "thinking") for part in parts if _kind(part) in _THOUGHTS]
    thoughts = thoughts or [plain_text(message.get("reasoning_content") or message.get("reasoning"))]
    said = plain_text([part for part in parts if _kind(part) not in _CALLS + _THOUGHTS])
    transcript.assistant(said or text(message, "refusal"), calls, "\n".join(filter(None, thoughts)))


def _chat_call(call: Json) -> ToolCall:
    named = mapping(call, "function") or mapping(call, "custom") or call
    return tool_call(text(call, "id"), need(named, "name", str), named.get("arguments", named.get("input")))


def _add_items(transcript: Transcript, group: list[Json]) -> None:
    thoughts = [plain_text(items(item, "summary") or items(item, "content")) for item in group]
    calls = [_chat_call({**item, "id": item.get("call_id")}) for item in group if item["type"] != "reasoning"]
    transcript.assistant("", calls, "\n".join(filter(None, thoughts)))


def _kind(part: Json) -> str:
    return "" if isinstance(part, str) else text(part, "type")


def _recognises(source: Source) -> bool:
    held = _held_messages(source.first)
    return _is_message(source.first) or bool(held and _is_message(held[0]))


def _is_message(record: Json) -> bool:
    return isinstance(record, dict) and "role" in record and bool(record.keys() & {"content", "tool_calls"})


def _held_messages(record: Json) -> list[Json]:
    return next((record[name] for name in ("messages", "input") if isinstance(record.get(name), list)), [])


def _read(source: Source) -> Iterator[LoggedTrial]:
    bare_list = _is_message(source.first) and not _LIST_OF_LISTS.match(source.head)
    if bare_list and source.head.startswith("{"):  # a message on each line
        messages, transcript = source.records(), Transcript()
        add_messages(transcript, messages, _ERROR_MARKS)
        yield _trial(transcript, {})
        return
    for record in source.records(open_lists=not bare_list):
        record = {"messages": record} if isinstance(record, list) else record
        if not isinstance(record, dict) or not _held_messages(record):
            raise Malformed("expected a list of messages, or an object with `messages`")
        transcript = Transcript()
        if system := plain_text(record.get("system") or record.get("instructions")):
            transcript.instruct(system)
        add_messages(transcript, _held_messages(record), _ERROR_MARKS)
        yield _trial(transcript, record)


def _trial(transcript: Transcript, record: Json) -> LoggedTrial:
    named = next((name for name in ("task_id", "task") if isinstance(record.get(name), str | int)), None)
    return LoggedTrial(
        identifier(record, named) if named else transcript.task_from_prompt(),
        transcript.events,
        model=text(record, "model"),
        system=transcript.system,
        tools=tool_specs(items(record, "tools")),
        names_task=named is not None,
    )


FORMAT = Format("messages", _recognises, _read, pooled=True)
