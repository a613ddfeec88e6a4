"""Finds the request to a model, or the run of a tool, in a span's attributes.

Three conventions name them: OpenTelemetry's (`gen_ai.input.messages`), its older numbered form
(`gen_ai.prompt.0.content`) and OpenInference (`llm.input_messages.0.message.content`). A few frameworks have
attributes of their own.
"""

from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, TypeAlias

from providers.protocol import ToolCall, ToolSpec, Usage
from recorder.formats.importers.protocol import STOP_ENDS
from recorder.formats.importers.spans.files import RawSpan
from recorder.inputs.fields import Malformed, first, items, mapping
from recorder.messages.entries import Entry, Result, tool_call, unread
from recorder.messages.reader import entries_in, is_message, plain_text, reads_as_an_error, tool_specs
from recorder.records.events import Said
from recorder.records.verdicts import End
from recorder.state.codec import Json, dumps, loads, parse

SpanKind: TypeAlias = Literal["request", "tool", "agent", "other"]
Attributes: TypeAlias = dict[str, Json]

_REMEMBERED = 1024
_OPERATIONS: dict[str, SpanKind] = {
    **dict.fromkeys(("chat", "generate_content", "text_completion", "llm", "completion"), "request"),
    **dict.fromkeys(("execute_tool", "tool", "tools/call"), "tool"),
    **dict.fromkeys(("invoke_agent", "invoke_workflow", "agent"), "agent"),
    **dict.fromkeys(("embeddings", "embedding", "rerank", "create_agent", "chain", "guardrail"), "other"),
}
_NAMING_THE_KIND = (
    "gen_ai.operation.name",
    "openinference.span.kind",
    "llm.request.type",
    "traceloop.span.kind",
)
_INPUTS = ("gen_ai.input.messages", "llm.input_messages", "gen_ai.prompt")
_OUTPUTS = ("gen_ai.output.messages", "llm.output_messages", "gen_ai.completion")
_OTHER_INPUTS = ("gcp.vertex.agent.llm_request", "ai.prompt.messages")
_RESTATING_ROLES = ("tool-call", "tool-response")
"""With these smolagents tells its model again what a reply's code did. The tools' own spans are the steps."""
_TOOL_NAMES = ("gen_ai.tool.name", "tool.name", "ai.toolCall.name")
_CALL_IDS = ("gen_ai.tool.call.id", "tool.id", "tool_call.id", "ai.toolCall.id")
# Beside the conventions' own names, those of pydantic-ai, Google's ADK, the Vercel AI SDK and OpenLLMetry.
_ARGUMENTS = [
    "gen_ai.tool.call.arguments",
    "input.value",
    "tool_arguments",
    "gcp.vertex.agent.tool_call_args",
]
_ARGUMENTS += ["ai.toolCall.args", "traceloop.entity.input"]
_RESULTS = ["gen_ai.tool.call.result", "output.value", "tool_response", "gcp.vertex.agent.tool_response"]
_RESULTS += ["ai.toolCall.result", "traceloop.entity.output"]
_TOKENS = (
    ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt"),
    ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion"),
    (
        "gen_ai.usage.cache_read.input_tokens",
        "gen_ai.usage.cache_read_input_tokens",
        "llm.token_count.prompt_details.cache_read",
    ),
    (
        "gen_ai.usage.cache_write.input_tokens",
        "gen_ai.usage.cache_creation.input_tokens",
        "gen_ai.usage.cache_creation_input_tokens",
        "llm.token_count.prompt_details.cache_write",
    ),
    ("gen_ai.usage.reasoning.output_tokens", "llm.token_count.completion_details.reasoning"),
)


@dataclass(frozen=True, slots=True)
class ModelRequest:
    given: list[Entry]
    """The conversation so far, without the system prompt."""
    replied: list[Entry]
    system: str
    tools: list[ToolSpec]
    model: str
    usage: Usage | None
    stop: str
    response_id: str
    previous_id: str
    """The response that it goes on from, where the provider keeps the conversation."""
    has_arguments: bool
    """False where the instrumentation kept the names of calls, and may have left out their arguments."""
    restates_calls: bool
    """Its history tells of calls in prose, so only the tools' spans can say what they were."""

    @property
    def end(self) -> End:
        return STOP_ENDS.get(self.stop, "done")

    @property
    def calls(self) -> list[ToolCall]:
        return [call for entry in self.replied if isinstance(entry, Said) for call in entry.calls]


@dataclass(frozen=True, slots=True)
class ToolRun:
    call: ToolCall
    has_arguments: bool
    result: Result | None
    """None where its content was not captured."""
    error: str | None


def kind_of(span: RawSpan) -> SpanKind:
    held = span.attributes
    named = (_OPERATIONS.get(str(held.get(name)).lower()) for name in (*_NAMING_THE_KIND, "mcp.method.name"))
    kind = next(filter(None, named), None)
    if kind == "tool" and (
        span.name.startswith("handoff") or held.get("gen_ai.tool.name") == "(merged tools)"
    ):
        return "other"  # a marker of the OpenAI Agents SDK, and one of Google's ADK
    if kind:
        return kind
    if first(held, *_TOOL_NAMES):
        return "tool"
    return "request" if any(name.startswith(_INPUTS + _OUTPUTS + _OTHER_INPUTS) for name in held) else "other"


def agent_of(span: RawSpan) -> str:
    return str(first(span.attributes, "gen_ai.agent.name", "agent.name") or "")


def conversation_of(span: RawSpan) -> str:
    return str(first(span.attributes, "gen_ai.conversation.id", "session.id") or "")


def error_of(span: RawSpan) -> str | None:
    if span.error is None:
        return None
    return span.error or str(first(span.attributes, "exception.message", "error.type") or "error")


def request_in(span: RawSpan) -> ModelRequest:
    held = span.attributes
    inputs, outputs = _messages(held, _INPUTS), _messages(held, _OUTPUTS)
    inputs, outputs = inputs or _other_inputs(held), outputs or _other_outputs(held)
    options = _object(held.get("llm.invocation_parameters"))
    stops = [held.get("llm.finish_reason"), *(message.get("finish_reason") for message in outputs[:1])]
    stop = next(filter(None, [*stops, *(held.get("gen_ai.response.finish_reasons") or ())[:1]]), "")
    if _are_choices(outputs, held.get("gen_ai.request.choice.count") or options.get("n")):
        outputs = outputs[:1]
    given = [entry for message in inputs for entry in _entries_of(dumps(message))]
    opening = next((at for at, each in enumerate(given) if not _is_system(each)), len(given))
    system = [plain_text(_structured(held.get("gen_ai.system_instructions")))]
    system += [each.text for each in given[:opening] if isinstance(each, Said) and each.text not in system]
    counts = [int(first(held, *names) or 0) for names in _TOKENS]
    return ModelRequest(
        [*given[opening:], *_cut_short(held, _INPUTS[0], inputs)],
        [*entries_in(outputs, reads_as_an_error), *_cut_short(held, _OUTPUTS[0], outputs)],
        "\n\n".join(filter(None, system)),
        tool_specs(_tools(held)),
        str(first(held, "gen_ai.request.model", "gen_ai.response.model", "llm.model_name") or ""),
        Usage(*counts) if any(counts) else None,
        str(stop).lower(),
        str(held.get("gen_ai.response.id") or _object(held.get("output.value")).get("id") or ""),
        str(held.get("gen_ai.request.previous_response.id") or options.get("previous_response_id") or ""),
        any(isinstance(each, Said) and each.text for each in given)
        and "anthropic.content.truncated" not in held,
        any(message.get("role") in _RESTATING_ROLES for message in inputs),
    )


def tool_run_in(span: RawSpan) -> ToolRun:
    held = span.attributes
    name = str(
        first(held, *_TOOL_NAMES, "traceloop.entity.name") or span.name.rpartition(" ")[2] or "unknown"
    )
    call_id, arguments = str(first(held, *_CALL_IDS) or ""), first(held, *_ARGUMENTS)
    value = first(held, *_RESULTS)
    if (content := held.get("anthropic.tool_result.content")) is not None:
        value = plain_text(_structured(content))
    match _structured(arguments):  # Some libraries keep the arguments of their own wrapper.
        case {"input_str": _, "inputs": dict(inner)}:
            arguments = inner
        case {"args": list(unnamed), "kwargs": dict(inner)}:
            schema = _object(held.get("tool.parameters"))
            if len(unnamed) <= len(names := mapping(schema, "properties") or schema):
                arguments = dict(zip(names, unnamed, strict=False)) | inner
    error = error_of(span)
    match _structured(value):  # LangChain's ToolMessage, as two libraries write it
        case {"type": "tool", "data": dict(message)} | {"output": {"lc": _, "kwargs": dict(message)}}:
            value, call_id = (
                plain_text(message.get("content")),
                call_id or str(message.get("tool_call_id") or ""),
            )
            error = error or ("error" if message.get("status") == "error" else None)
    result = None if value is None else Result(call_id, value)
    return ToolRun(tool_call(call_id, name, arguments), arguments is not None, result, error)


@lru_cache(_REMEMBERED)
def _entries_of(message: bytes) -> tuple[Entry, ...]:
    """Every request repeats the messages before it, so most have just been read."""
    read = loads(message)
    if read.get("role") in _RESTATING_ROLES:
        read["role"] = "system"
    try:
        return tuple(entries_in([read], reads_as_an_error))
    except Malformed as error:  # One odd message must not cost the user every other trace in the file.
        return (unread(str(error), read),)


def _other_inputs(held: Attributes) -> list[Json]:
    """Gives the messages that Google's ADK, the Vercel AI SDK or OpenInference keep outside a convention."""
    if (request := _object(held.get("gcp.vertex.agent.llm_request"))).get("contents"):
        system = {"role": "system", "content": mapping(request, "config").get("system_instruction")}
        return [*([system] if system["content"] else []), *items(request, "contents")]
    match _structured(first(held, "ai.prompt.messages", "input.value", "llm.prompts")):
        case {"messages": list(messages)} | list(messages) if messages and all(map(is_message, messages)):
            is_agents = str(held.get("openinference.span.kind")).lower() == "agent"
            return [] if is_agents else messages  # An agent's span holds its framework's state here.
        case str(prompt) | [str(prompt)] | {"prompt": str(prompt)} | {"task": str(prompt)} if prompt:
            return [{"role": "user", "content": prompt}]
    return []


def _other_outputs(held: Attributes) -> list[Json]:
    if content := mapping(_object(held.get("gcp.vertex.agent.llm_response")), "content"):
        return [{"role": "model", **content}]
    calls = _structured(held.get("ai.response.toolCalls"))
    said = first(held, "ai.response.text") or _structured(held.get("output.value"))
    if calls or (said and isinstance(said, str) and _other_inputs(held)):
        return [{"role": "assistant", "content": said or None, "tool_calls": calls}]
    return []


def _messages(held: Attributes, names: tuple[str, str, str]) -> list[Json]:
    current, inference, older = names
    if isinstance(listed := _structured(held.get(current)), list):
        return listed
    if numbered := _numbered(held, inference):
        return [_from_openinference(mapping(each, "message")) for each in numbered]
    role = "user" if names is _INPUTS else "assistant"
    if numbered := [
        each for each in _numbered(held, older) if each.keys() & {"role", "content", "tool_calls"}
    ]:
        return [{"role": role, **each, "content": _parts_or_text(each.get("content"))} for each in numbered]
    whole = _structured(held.get(older))
    return (
        whole if isinstance(whole, list) else [{"role": role, "content": plain_text(whole)}] if whole else []
    )


def _from_openinference(message: Json) -> Json:
    parts = [mapping(each, "message_content") for each in items(message, "contents")]
    calls = [mapping(each, "tool_call") for each in items(message, "tool_calls")]
    if name := message.get("function_call_name"):
        calls.append({"name": name, "arguments": message.get("function_call_arguments_json")})
    content = [part for part in parts if part.get("type") != "tool_use" or not calls] or message.get(
        "content"
    )
    role = "tool" if "tool_call_id" in message and not calls else message.get("role", "assistant")
    return {
        "role": role,
        "content": content,
        "tool_calls": calls,
        "tool_call_id": message.get("tool_call_id"),
    }


def _parts_or_text(content: Json) -> Json:
    """The numbered form holds a message's parts as JSON text."""
    match _structured(content):
        case [
            {"type": "text" | "tool_use" | "tool_result" | "image" | "image_url" | "thinking"},
            *_,
        ] as parts:
            return parts
    return content


def _numbered(held: Attributes, prefix: str) -> list[Json]:
    """The list that was flattened into `prefix.0.name`, `prefix.1.name` and so on."""
    root: dict[str, Json] = {}
    for name, value in held.items():
        if name.startswith(f"{prefix}."):
            *route, last = name.removeprefix(f"{prefix}.").split(".")
            holder = root
            for part in route:
                holder = holder.setdefault(part, {})
            holder[last] = value
    listed = _with_lists({name: value for name, value in root.items() if name.isdecimal()})
    return listed or (
        held[prefix] if prefix.startswith("llm.") and isinstance(held.get(prefix), list) else []
    )


def _with_lists(value: Json) -> Json:
    if not isinstance(value, dict):
        return value
    if all(name.isdecimal() for name in value):
        return [_with_lists(value[name]) for name in sorted(value, key=int)]
    return {name: _with_lists(held) for name, held in value.items()}


def _are_choices(outputs: list[Json], asked_for: Json) -> bool:
    """Several messages are meant to be alternatives, but some libraries write one for each call."""
    if len(outputs) < 2 or (isinstance(asked_for, int) and asked_for > 1):
        return True
    plain = all(not isinstance(entry, Said) or not entry.calls for entry in entries_in(outputs[1:]))
    asks = any(isinstance(entry, Said) and entry.calls for entry in entries_in(outputs[:1]))
    return plain and not asks and all(each.get("finish_reason") == "stop" for each in outputs)


def _cut_short(held: Attributes, name: str, messages: list[Json]) -> list[Entry]:
    if not messages and name in held and not isinstance(_structured(held[name]), list):
        return [unread(f"a span's {name} is not a list; was it cut to a length limit?")]
    return []


def _tools(held: Attributes) -> list[Json]:
    listed = _structured(held.get("gen_ai.tool.definitions"))
    if isinstance(listed, list):
        return listed
    tools = [_object(mapping(each, "tool").get("json_schema")) for each in _numbered(held, "llm.tools")]
    older = _numbered(held, "llm.request.functions")
    return tools or [{**each, "parameters": _object(each.get("parameters"))} for each in older]


def _is_system(entry: Entry) -> bool:
    return isinstance(entry, Said) and entry.role == "system"


def _structured(value: Json) -> Json:
    """An SDK that has no nested attributes writes them as JSON text."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        with suppress(ValueError):
            return parse(value)
    return value


def _object(value: Json) -> dict[str, Json]:
    return held if isinstance(held := _structured(value), dict) else {}
