"""OpenAI's Chat Completions, and the many servers that imitate it."""

from collections.abc import Sequence

from providers.api_provider import ApiProvider
from providers.endpoint import Endpoint
from providers.failures import Failure
from providers.json_text import Document, as_written
from providers.openai_chat_stream import REASONING_FIELDS, ChatAssembler, split_content
from providers.openai_client import openai_endpoint
from providers.protocol import Message, Reply, Stop, ToolCall, ToolSpec
from providers.reasoning import split_reasoning
from providers.usage import openai_usage

# Servers want these back (DeepSeek its reasoning, OpenRouter the details, Gemini a signature in
# `extra_content`). Other fields of a reply, such as `annotations`, are refused in a request.
_SENT_BACK = (*REASONING_FIELDS, "reasoning_details", "extra_content")
_STOPS: dict[str, Stop] = {"length": "truncated", "model_length": "truncated", "content_filter": "refused"}
_SERVER_GAVE_UP = ("error", "abort", "insufficient_system_resource")


class ChatProvider(ApiProvider):
    prefix = "openai"
    optional_fields = ("stream_options",)

    def _connect(self) -> Endpoint:
        return openai_endpoint("/chat/completions", self._settings)

    def _assembler(self) -> ChatAssembler:
        return ChatAssembler()

    def _write(self, system: str, messages: list[Message], tools: Sequence[ToolSpec]) -> Document:
        opening = [{"role": "system", "content": system}] if system.strip() else []
        return {
            "messages": [*opening, *map(_write_message, messages)],
            "tools": [_write_tool(tool) for tool in tools],
            "stream_options": {"include_usage": True} if self._settings.stream else None,
        }

    def _read(self, document: Document) -> Reply:
        return read_reply(document)


def read_reply(document: Document) -> Reply:
    choice = document["choices"][0]
    reason = choice.get("finish_reason")
    if reason in _SERVER_GAVE_UP:
        raise Failure(choice.get("error") or f"the server gave up on the reply ({reason})")
    if "malformed_function_call" in str(reason).lower():  # Gemini
        raise Failure({"code": "malformed_function_call", "message": f"the call is broken ({reason})"})
    said = said_in(choice)
    text, thoughts = split_content(said.get("content"))
    refusal = said.get("refusal") or ""
    calls = said.get("tool_calls") or []
    native: Document = {}
    fields = _sent_back(said)
    if split_reasoning(text)[1]:  # some models reason worse without their earlier reasoning
        fields["content"] = text
    if fields:
        native["message"] = fields
    if any(call_fields := [_sent_back(call) for call in calls]):
        native["calls"] = call_fields
    reasoning = next((said[name] for name in REASONING_FIELDS if said.get(name)), "")
    message = Message(
        "assistant", text + refusal, thoughts + reasoning, tuple(map(read_call, calls)), native=native
    )
    usage = openai_usage(document.get("usage"), "prompt_tokens", "completion_tokens")
    return Reply(message, "refused" if refusal else _STOPS.get(reason, "done"), usage)


def said_in(choice: Document) -> Document:
    """A choice's message. The older Completions API gives only its text."""
    return (
        {"content": choice["text"]}
        if "text" in choice and "message" not in choice
        else dict(choice["message"])
    )


def _write_tool(tool: ToolSpec) -> Document:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", "function": function}


def _write_message(message: Message) -> Document:
    if message.role == "tool":
        return {"role": "tool", "tool_call_id": message.call_id, "content": message.text}
    native = message.native or {}
    written = {"role": message.role, "content": message.text or None, **native.get("message", {})}
    if message.calls:
        written["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for call in message.calls
        ]
        for call, fields in zip(written["tool_calls"], native.get("calls", ()), strict=False):
            call.update(fields)
    return written


def read_call(call: Document) -> ToolCall:
    function = call.get("function") or {}
    if custom := call.get("custom"):
        function = {**custom, "arguments": {"input": custom.get("input")}}
    name = str(function.get("name") or "")
    return ToolCall(str(call.get("id") or ""), name, as_written(function.get("arguments")))


def _sent_back(part: Document) -> Document:
    return {name: part[name] for name in _SENT_BACK if part.get(name) is not None}
