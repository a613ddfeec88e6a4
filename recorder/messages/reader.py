"""Reads messages in the shapes that model APIs and agent libraries give them.

The shapes are those of OpenAI (Chat Completions, Responses), Anthropic, Bedrock Converse, Gemini, LangChain,
the Vercel AI SDK and OpenTelemetry. They differ mostly in names, so one reader takes them all. It knows what
is harmless by a list: whatever else could be a call is `unread`.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import TypeAlias

from providers.protocol import ToolCall, ToolSpec
from recorder.inputs.fields import Malformed, first, get, items, mapping, need, text
from recorder.messages.entries import Entry, Result, read_arguments, reply, tool_call, unread
from recorder.records.events import Noted, Said
from recorder.state.codec import Json, to_text

IsError: TypeAlias = Callable[[str], bool]
"""Says whether a result that has no flag for an error reads as one."""

# These are the words of the OpenAI Agents SDK, LangChain, DSPy and pydantic-ai.
_ERROR_OPENINGS = (
    "Error:",
    "error:",
    "Error ",
    "An error occurred while ",
    "Execution error in ",
    "[error] ",
)
_ERROR_ENDING = "Fix the errors and try again."
_ERROR_OBJECT = re.compile(r'\s*\{\s*"error"')

_ROLES = {"developer": "system", "human": "user", "ai": "assistant", "model": "assistant", "function": "tool"}
_LANGCHAIN_TYPES = ("human", "ai", "system", "tool")
_ARGUMENTS = ("arguments", "input", "args", "parameters")
_SCHEMAS = (
    "parameters",
    "input_schema",
    "inputSchema.json",
    "parametersJsonSchema",
    "parameters_json_schema",
)
_CALL_IDS = ("tool_call_id", "toolCallId", "tool_use_id", "toolUseId", "call_id", "id")
_CALL_FIELDS = re.compile(r"(?i)tool|call|function|invocation|action")
_KNOWN_FIELDS = {"tool_calls", "toolCalls", "function_call", "invalid_tool_calls", "tool_call_chunks"}
_ABOUT_A_CALL = {"type", "id", "index", "name", "call_id", "function", "custom"}

# The parts of a message, by their `type`. Bedrock and Gemini have none, and name a part by its one key.
_TEXTS = ("text", "input_text", "output_text", "refusal")
_THOUGHTS = ("thinking", "redacted_thinking", "reasoning", "reasoningContent", "anthropic_redacted_thinking")
_CALLS = {"tool_use", "server_tool_use", "mcp_tool_use", "toolUse", "functionCall", "function_call"}
_CALLS |= {"tool_call", "server_tool_call", "tool-call", "toolCall", "executableCode"}
_RESULT = re.compile(
    r"(\w+_)?(tool_result|tool_call_response)|tool-result|toolResult|function_?[rR]esponse"
    r"|toolResponse|codeExecutionResult"
)
_UNSHOWN = {"cachePoint", "step-start", "thoughtSignature", "thought_signature", "mcp_tool_listing"}
_UNSHOWN |= {"partMetadata", "videoMetadata", "mediaResolution"}
_NO_CALL = re.compile(
    r"(input_|output_|anthropic_)?(image|audio|video|file|document|search_result|container_upload|compaction)"
    r"(_url|-url)?|blob|uri|binary|(inline|file)_?[dD]ata|guardContent|source(-url|-document)?|fallback"
)

# The items of the Responses API that are no message.
_ANSWERED_LATER = {"function", "custom_tool", "tool_search"}
_RUN_BY_PROVIDER = {"mcp", "web_search", "file_search", "code_interpreter", "image_generation"}
_HOSTED = {"clock_call", "program", "toolCall", "executableCode"}
_NO_CALL_ITEMS = {"mcp_list_tools", "mcp_approval_request", "mcp_approval_response", "compaction"}
_NO_CALL_ITEMS |= {"reasoning_deadline", "current_time_reminder", "additional_tools", "configuration_update"}
_NO_CALL_ITEMS |= {"compaction_trigger"}

_WRITTEN_CALL = re.compile(
    r"<tool_call>|<function=|<function_calls>|<invoke name=|\[TOOL_CALLS\]|<\|python_tag\|>"
    r"|^Action:\s*(\{|.*\nAction Input:)",
    re.MULTILINE,
)
_WRITTEN_RESULT = ("<tool_response>", "<function_results>", "API output:", "Observation:")


def reads_as_an_error(text: str) -> bool:
    """Most APIs have no flag for a tool's error, so frameworks say it in the result."""
    if _ERROR_OBJECT.match(text):
        value = read_arguments(text)[0]
        return isinstance(value, dict) and len(value) == 1 and bool(value["error"])
    return text.startswith(_ERROR_OPENINGS) or text.endswith(_ERROR_ENDING)


def entries_in(messages: Iterable[Json], is_error: IsError | None = None) -> Iterator[Entry]:
    for from_model, group in groupby(messages, _is_model_item):
        if from_model:
            yield from _model_items(list(group))
        else:
            for message in group:
                yield from _message(message, is_error)


def with_written_calls_unread(entries: Iterable[Entry]) -> Iterator[Entry]:
    """Some harnesses parse calls out of a reply's text, each in its own way, and answer as the user."""
    last: Said | None = None
    for entry in entries:
        if isinstance(entry, Said):
            answered = entry.role == "user" and last and last.role == "assistant" and not last.calls
            if (
                last
                and answered
                and (_WRITTEN_CALL.search(last.text) or entry.text.startswith(_WRITTEN_RESULT))
            ):
                yield unread("a reply seems to hold a call written as text", last.text)
            last = entry
        yield entry


def is_message(record: Json) -> bool:
    if not isinstance(record, dict):
        return False
    spoken = "role" in record or record.get("type") in _LANGCHAIN_TYPES
    return spoken and bool(record.keys() & {"content", "tool_calls", "parts", "data"})


def plain_text(content: Json) -> str:
    """The content may be text or a list of parts. An image or the like is named in brackets."""
    if content is None or isinstance(content, str):
        return content or ""
    if not isinstance(content, list):
        return to_text(content)
    return "\n".join(
        _part_text(part) for part in content if not (isinstance(part, dict) and "cachePoint" in part)
    )


def tool_specs(tools: Sequence[Json]) -> list[ToolSpec]:
    """A built-in tool is named by its type."""
    specs = []
    for tool in tools:
        own = mapping(tool, "function") or mapping(tool, "custom") or mapping(tool, "toolSpec") or tool
        if text(tool, "type") == "namespace":
            specs += tool_specs(items(tool, "tools"))
        elif declared := items(tool, "functionDeclarations") or items(tool, "function_declarations"):
            specs += tool_specs(declared)
        elif name := text(own, "name") or text(tool, "type"):
            schema = next(filter(None, (mapping(own, field) for field in _SCHEMAS)), {})
            specs.append(ToolSpec(name, text(own, "description"), schema))
    return specs


def is_call(part: Json) -> bool:
    """Whether a part of a reply, or an item of the Responses API, is a call."""
    kind = _kind(part)
    if kind in _CALLS or not kind.endswith("_call"):
        return kind in _CALLS or kind == "program"
    return "call_id" in part or kind.removesuffix("_call") in _ANSWERED_LATER | _RUN_BY_PROVIDER


def is_hosted(call: Json) -> bool:
    """Whether the provider runs this call itself, so that the agent does not answer it."""
    kind = _kind(call)
    by_kind = kind.endswith("_tool_use") or kind.removesuffix("_call") in _RUN_BY_PROVIDER
    in_container = text(call, "environment.type") == "container_reference"
    return by_kind or kind in _HOSTED or in_container or call.get("execution") == "server"


def _message(message: Json, is_error: IsError | None) -> Iterator[Entry]:
    role, kind = text(message, "role").strip().lower(), text(message, "type")
    if not role and kind in _LANGCHAIN_TYPES:
        role, message = kind, mapping(message, "data") or message
    elif not role and "parts" in message:  # Gemini lets the user's role be left out
        role = "user"
    role, content = _ROLES.get(role, role), first(message, "parts", "content")
    parts: list[Json] = content if isinstance(content, list) else [] if content is None else [content]
    if kind.endswith(("_call_output", "_search_output", "program_output")) or (
        role == "tool" and not any(map(_is_result, parts))
    ):
        yield _result(message, is_error)
    elif kind in _NO_CALL_ITEMS:
        yield Noted("info", f"the log has an item of type {kind}, which is not shown")
    elif role == "system":
        yield Said("system", plain_text(content))
    elif role == "user" and isinstance(content, str):
        yield Said("user", content)
    elif role in ("user", "assistant", "tool"):
        yield from _turn(message, role, parts, is_error)
    elif kind and not role:
        yield unread(f"an item of type {kind} is not understood", message)
    else:
        raise Malformed(f"a message has the unknown role {need(message, 'role', str)!r}")


def _turn(message: Json, role: str, parts: list[Json], is_error: IsError | None) -> Iterator[Entry]:
    """Results may stand among the parts: in the user's message, or in a reply if the provider ran them."""
    if role == "assistant" and not parts:
        yield from _reply(message, [])
    elif role == "user" and not parts and first(message, "parts", "content") is None:
        yield Said("user")
    for are_results, grouped in groupby(parts, _is_result):
        group = list(grouped)
        if are_results:
            yield from (_result(_body(part), is_error) for part in group)
        elif role == "assistant":
            yield from _reply(message, group)
            message = {}
        elif shown := [part for part in group if _kind(part) not in _UNSHOWN]:
            yield Said("user", plain_text(shown))
            yield from (_unread_part(part) for part in shown if _CALL_FIELDS.search(_kind(part)))


def _reply(message: Json, parts: list[Json]) -> Iterator[Entry]:
    listed = items(message, "tool_calls") or items(message, "toolCalls")
    listed = listed or items(message.get("additional_kwargs"), "tool_calls")
    listed = [*listed, *filter(None, [get(message, "function_call", dict)])]
    ids = {_call_id(call) for call in listed} - {""}
    thoughts, said, strange = [], [], []
    for part in parts:
        kind = _kind(part)
        if kind in _CALLS:  # LangChain and OpenInference give a call both ways
            listed += [] if _call_id(_body(part)) in ids else [_body(part)]
        elif kind in _THOUGHTS or (isinstance(part, dict) and part.get("thought") is True):
            thoughts.append(_thought(_body(part)))
        elif kind in (*_TEXTS, "citationsContent") or _NO_CALL.fullmatch(kind):
            said.append(part)
        elif kind not in _UNSHOWN:
            strange.append(_unread_part(part))
    thoughts = thoughts or [plain_text(first(message, "reasoning_content", "reasoning"))]
    calls = [_call(call) for call in listed]
    yield reply(plain_text(said) or text(message, "refusal"), calls, "\n".join(filter(None, thoughts)))
    yield from strange
    yield from (unread("a call's arguments are not understood", call) for call in listed if _hides_args(call))
    for name, value in message.items():
        if (
            value
            and isinstance(value, dict | list)
            and name not in _KNOWN_FIELDS
            and _CALL_FIELDS.search(name)
        ):
            yield unread(f"a reply's {name} is not understood", value)


def _call(call: Json) -> ToolCall:
    named = _named(call)
    if "code" in call and "name" not in call:  # Gemini has no name for its own code execution
        return tool_call(_call_id(call), "code_execution", {"code": call["code"]})
    name = text(named, "toolName") or text(named, "toolType").lower() or need(named, "name", str)
    arguments = first(named, *_ARGUMENTS, "server_tool_call")
    return tool_call(_call_id(call), name, {"input": arguments} if call.get("custom") else arguments)


def _named(call: Json) -> Json:
    return mapping(call, "function") or mapping(call, "custom") or call


def _call_id(holder: Json) -> str:
    if str(holder.get("type")).startswith("tool_search_") and "execution" in holder:
        return text(holder, "call_id")  # the server's search has none, and its two items differ in `id`
    return next((call_id for name in _CALL_IDS if name in holder and (call_id := text(holder, name))), "")


def _hides_args(call: Json) -> bool:
    named = _named(call)
    others = (value for name, value in named.items() if name not in _ABOUT_A_CALL)
    known = named.keys() & {*_ARGUMENTS, "server_tool_call", "code", "toolType"}
    return not known and any(value and isinstance(value, dict | list | str) for value in others)


def _result(holder: Json, is_error: IsError | None) -> Result:
    value = first(holder, "content", "response", "result", "output", "parts", "server_tool_call_response")
    if "tools" in holder:  # what a search for tools found
        value = [tool.name for tool in tool_specs(items(holder, "tools"))]
    kind = str(value.get("type", "")) if isinstance(value, dict) else ""
    if kind in ("text", "json", "error-text", "error-json") and "value" in value:  # the Vercel AI SDK
        value = value["value"]
    if value is None or "content" in holder or _is_content(value):
        value = plain_text(value)
    flagged = first(holder, "is_error", "isError") is True or holder.get("status") in ("error", "failed")
    result = Result(_call_id(holder), value)
    failed = flagged or kind.startswith("error") or kind.endswith("_error") or _code_failed(holder)
    failed = failed or (is_error is not None and is_error(_unwrapped(holder) or result.text))
    return Result(result.call_id, value, result.text) if failed else result


def _unwrapped(result: Json) -> str:
    """Gemini takes only objects, so its clients put a tool's text under one key."""
    match result.get("response"):
        case ({"result": str(said)} | {"output": str(said)} | {"content": str(said)}) as whole if (
            len(whole) == 1
        ):
            return said
    return ""


def _code_failed(result: Json) -> bool:
    """Whether code that Anthropic or Gemini ran, or a command of OpenAI's shell tool, ended badly."""
    match result:
        case {"content": {"return_code": int(code)}}:
            return code != 0
        case {"outcome": str(outcome)}:
            return outcome in ("OUTCOME_FAILED", "OUTCOME_DEADLINE_EXCEEDED")
        case {"type": "shell_call_output", "output": list(commands)}:
            return any(get(command, "outcome.exit_code", int) != 0 for command in commands)
    return False


def _is_content(value: Json) -> bool:
    """Whether a list holds the parts of a message, and not data that a tool returned."""
    kinds = (
        [part.get("type") if isinstance(part, dict) else None for part in value]
        if type(value) is list
        else []
    )
    return bool(kinds) and all(kind in _TEXTS or _NO_CALL.fullmatch(str(kind)) for kind in kinds)


def _is_model_item(item: Json) -> bool:
    kind = text(item, "type")
    return kind in ("reasoning", "program") or (kind.endswith("_call") and is_call(item))


def _model_items(group: list[Json]) -> Iterator[Entry]:
    """What follows the result of a hosted call is a new reply, since the model had read that result."""
    thoughts, calls = [], []
    for item in group:
        if (kind := item["type"].removesuffix("_call")) == "reasoning":
            thoughts.append(_thought(item))
            continue
        arguments = first(item, "arguments", "input", "action", "operation")
        if kind == "custom_tool":  # it takes free text
            arguments = {"input": arguments}
        elif not isinstance(arguments, dict) and "name" not in item:
            arguments = {
                name: item[name]
                for name in ("action", "actions", "code", "queries", "file_id", "video_id")
                if item.get(name)
            }
        calls.append(call := tool_call(_call_id(item), text(item, "name") or kind, arguments))
        if kind in _RUN_BY_PROVIDER and (status := item.get("status")) in (None, "completed", "failed"):
            output = plain_text(first(item, "output", "outputs", "results"))
            error = plain_text(item.get("error")) or ((output or status) if status == "failed" else None)
            yield reply("", calls, "\n".join(filter(None, thoughts)))
            yield Result(call.id, output, error)
            thoughts, calls = [], []
    if thoughts or calls:
        yield reply("", calls, "\n".join(filter(None, thoughts)))


def _kind(part: Json) -> str:
    if isinstance(part, str):
        return "text"
    if not isinstance(part, dict):
        raise Malformed(f"a message has the part {to_text(part)[:60]}, which is neither text nor an object")
    if kind := text(part, "type"):
        return kind
    keys = [name for name, value in part.items() if value is not None and name != "thought"]
    named = next((name for name in keys if name not in _UNSHOWN), keys[0] if keys else "text")
    return "text" if "text" in keys else named


def _body(part: Json) -> Json:
    held = None if "type" in part else part.get(_kind(part))
    return held if isinstance(held, dict) else part


def _is_result(part: Json) -> bool:
    return isinstance(part, dict) and bool(_RESULT.fullmatch(_kind(part)))


def _unread_part(part: Json) -> Noted:
    return unread(f"a message's part of type {_kind(part)} is not understood", part)


def _thought(part: Json) -> str:
    written = part.get("summary") or first(part, "thinking", "text", "content", "reasoning")
    return text(part, "reasoningText.text") or plain_text(written)


def _part_text(part: Json) -> str:
    if not isinstance(part, dict):
        return part if isinstance(part, str) else to_text(part)
    kind = _kind(part)
    if kind in _TEXTS or "text" in part:
        return plain_text(first(part, "text", "refusal", "content"))
    if kind == "citationsContent":
        return plain_text(items(part, "citationsContent.content"))
    if "type" in part or _NO_CALL.fullmatch(kind):
        return f"[{kind}]"
    return to_text(part["json"] if kind == "json" else part)
