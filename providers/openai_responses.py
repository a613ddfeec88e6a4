"""OpenAI's Responses API, used without stored state so that any step can be forked."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from providers.api_provider import ApiProvider
from providers.endpoint import LAST_EVENTS, Endpoint
from providers.failures import Failure
from providers.history import with_calls
from providers.json_text import Document, as_written, without_nulls
from providers.openai_client import openai_endpoint
from providers.protocol import Message, Reply, Stop, ToolCall, ToolSpec
from providers.usage import openai_usage

# What a request may hold of these items. Items of any other type go back whole.
_ACCEPTED_FIELDS = {
    "message": ("type", "id", "role", "status", "content", "phase"),
    "function_call": ("type", "id", "namespace", "caller"),
}


class ResponsesAssembler:
    def __init__(self) -> None:
        self.text = ""
        self._items: list[Document] = []
        self._response: Document | None = None

    def add(self, event: Document) -> None:
        kind = event.get("type")
        if kind == "response.output_text.delta":
            self.text += event["delta"]
        elif kind == "response.output_item.done":
            self._items.append(event["item"])
        elif kind in LAST_EVENTS:
            self._response = {"status": kind.removeprefix("response."), **event["response"]}

    def finished(self) -> Document | None:
        if self._response is None:
            return None
        return {**self._response, "output": self._response.get("output") or self._items}


class ResponsesProvider(ApiProvider):
    prefix = "responses"
    optional_fields = ("include",)

    def _connect(self) -> Endpoint:
        return openai_endpoint("/responses", self._settings)

    def _assembler(self) -> ResponsesAssembler:
        return ResponsesAssembler()

    def _write(self, system: str, messages: list[Message], tools: Sequence[ToolSpec]) -> Document:
        return {
            "instructions": system if system.strip() else None,
            "input": [item for message in messages for item in _write_items(message)],
            "tools": [_write_tool(tool) for tool in tools],
            "store": False,
            "include": ["reasoning.encrypted_content"],
        }

    def _read(self, document: Document) -> Reply:
        return read_reply(document, self._settings.options)


def read_reply(document: Document, options: Mapping[str, Any] | None = None) -> Reply:
    status = document.get("status") or "completed"
    if status not in ("completed", "incomplete"):
        raise Failure(document.get("error") or f"the response ended as {status}")
    items = document["output"]
    parts = [part for item in items if item["type"] == "message" for part in item["content"]]
    message = Message(
        "assistant",
        "\n\n".join(filter(None, (_text(item) for item in items if item["type"] == "message"))),
        "\n\n".join(text for item in items if item["type"] == "reasoning" for text in _thoughts(item)),
        tuple(_read_call(item) for item in items if item["type"] == "function_call"),
        native=_native(items, stored=bool((options or {}).get("store"))),
    )
    reason = (document.get("incomplete_details") or {}).get("reason")
    usage = openai_usage(document.get("usage"), "input_tokens", "output_tokens")
    # llama.cpp says `completed` even where the limit cut the reply off.
    limit = (options or {}).get("max_output_tokens")
    at_limit = usage is not None and usage.output_tokens == limit
    stop: Stop = "truncated" if status == "incomplete" or at_limit else "done"
    if reason == "content_filter" or any(part["type"] == "refusal" for part in parts):
        stop = "refused"
    return Reply(message, stop, usage)


def _native(items: list[Document], *, stored: bool) -> Document | None:
    """None where the message's text and calls say it all."""
    kept = [_accepted(item) for item in items if stored or _can_go_back(item)]
    if len(kept) < len(items):
        # An item's id ties it to the reasoning before it, and is refused without that.
        kept = [without_nulls({**item, "id": None}) for item in kept]
    plain = all(
        item["type"] in _ACCEPTED_FIELDS and not item.keys() & {"phase", "namespace", "caller"}
        for item in kept
    )
    return None if plain else {"items": kept}


def _can_go_back(item: Document) -> bool:
    """Reasoning that is only an id refers to something that the server did not store."""
    held = item.get("encrypted_content") or item.get("content")
    return item["type"] != "reasoning" or bool(held)


def _write_tool(tool: ToolSpec) -> Document:
    # Strict is the default here, and would make every optional argument required.
    described = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", **described, "strict": False}


def _write_items(message: Message) -> Iterator[Document]:
    if message.role == "tool":
        yield {"type": "function_call_output", "call_id": message.call_id, "output": message.text}
        return
    calls = [
        {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments}
        for call in message.calls
    ]
    said = [{"type": "message", "role": message.role, "content": message.text}] if message.text else []
    yield from with_calls(message.native["items"] if message.native else said, "function_call", calls)


def _accepted(item: Document) -> Document:
    return without_nulls({name: item.get(name) for name in _ACCEPTED_FIELDS.get(item["type"], item)})


def _text(item: Document) -> str:
    return "".join(part.get("text") or part.get("refusal") or "" for part in item["content"])


def _thoughts(item: Document) -> list[str]:
    return [part["text"] for part in item.get("content") or item.get("summary") or () if part.get("text")]


def _read_call(item: Document) -> ToolCall:
    name = str(item.get("name") or "")
    return ToolCall(str(item.get("call_id") or ""), name, as_written(item.get("arguments")))
