"""Writes a scripted message as each model API would send it, whole or as a stream."""

import json
from collections.abc import Callable, Iterator
from typing import TypeAlias

from providers.json_text import Document
from providers.protocol import Message
from recorder.messages.wire import Api
from recorder.records.recordings import StoredReply
from recorder.replay.replies import EVENT_STREAM
from recorder.state.codec import Json

MODEL = "scripted"
"""What every such reply gives as its model, whichever one was asked for."""
_Events: TypeAlias = Callable[[Document], Iterator[Json]]


def wire_reply(api: Api, message: Message, number: int, *, streamed: bool) -> StoredReply:
    """`number` makes its ids differ from those of the trial's other replies."""
    write, stream = _FORMS[api]
    document = write(message, f"script_{number}")
    if not streamed:
        return StoredReply(document)
    events = [[event.get("type", "") if isinstance(event, dict) else "", event] for event in stream(document)]
    return StoredReply(events, "events", content_type=EVENT_STREAM)


def _completion(message: Message, name: str) -> Document:
    said: Document = {"role": "assistant", "content": message.text or None}
    if message.calls:
        said["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for call in message.calls
        ]
    choice = {"index": 0, "message": said, "finish_reason": "tool_calls" if message.calls else "stop"}
    usage = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}
    about = {"id": f"chatcmpl-{name}", "object": "chat.completion", "created": 0, "model": MODEL}
    return {**about, "choices": [choice], "usage": usage}


def _completion_events(document: Document) -> Iterator[Json]:
    (choice,) = document["choices"]
    delta = dict(choice["message"])
    if calls := delta.get("tool_calls"):
        delta["tool_calls"] = [{"index": index, **call} for index, call in enumerate(calls)]
    chunk = {**document, "object": "chat.completion.chunk"}
    yield {**chunk, "choices": [{"index": 0, "delta": delta, "finish_reason": None}], "usage": None}
    yield {**chunk, "choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
    yield "[DONE]"


def _response(message: Message, name: str) -> Document:
    output: list[Document] = []
    if message.text:
        content = [{"type": "output_text", "text": message.text, "annotations": []}]
        output.append({"type": "message", "id": f"msg_{name}", "role": "assistant", "content": content})
    for call in message.calls:
        asked = {"call_id": call.id, "name": call.name, "arguments": call.arguments}
        output.append({"type": "function_call", "id": f"fc_{call.id}", **asked})
    usage = {
        **dict.fromkeys(("input_tokens", "output_tokens", "total_tokens"), 0),
        "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 0},
    }
    return {
        "id": f"resp_{name}",
        "object": "response",
        "created_at": 0,
        "model": MODEL,
        "status": "completed",
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": usage,
        "output": [{**item, "status": "completed"} for item in output],
    }


def _response_events(document: Document) -> Iterator[Json]:
    events: list[tuple[str, Document]] = [
        ("created", {"response": {**document, "status": "in_progress", "output": [], "usage": None}})
    ]
    for index, item in enumerate(document["output"]):
        empty: Document = {"content": []} if "content" in item else {"arguments": ""}
        begun = {**item, **empty, "status": "in_progress"}
        events.append(("output_item.added", {"output_index": index, "item": begun}))
        place = {"item_id": item["id"], "output_index": index}
        for part in item.get("content", ()):
            within = {**place, "content_index": 0}
            events += [
                ("content_part.added", {**within, "part": {**part, "text": ""}}),
                ("output_text.delta", {**within, "delta": part["text"], "logprobs": []}),
                ("output_text.done", {**within, "text": part["text"], "logprobs": []}),
                ("content_part.done", {**within, "part": part}),
            ]
        if arguments := item.get("arguments"):
            events += [
                ("function_call_arguments.delta", {**place, "delta": arguments}),
                ("function_call_arguments.done", {**place, "name": item["name"], "arguments": arguments}),
            ]
        events.append(("output_item.done", {"output_index": index, "item": item}))
    for number, (kind, fields) in enumerate([*events, ("completed", {"response": document})]):
        yield {"type": f"response.{kind}", "sequence_number": number, **fields}


def _message(message: Message, name: str) -> Document:
    content: list[Document] = [{"type": "text", "text": message.text}] if message.text else []
    for call in message.calls:
        content.append(
            {"type": "tool_use", "id": call.id, "name": call.name, "input": json.loads(call.arguments)}
        )
    return {
        "id": f"msg_{name}",
        "type": "message",
        "role": "assistant",
        "model": MODEL,
        "content": content,
        "stop_reason": "tool_use" if message.calls else "end_turn",
        "stop_sequence": None,
        "usage": {"input_tokens": 0, "output_tokens": 0},
    }


def _message_events(document: Document) -> Iterator[Json]:
    yield {"type": "message_start", "message": {**document, "content": [], "stop_reason": None}}
    for index, block in enumerate(document["content"]):
        if block["type"] == "text":
            begun, delta = {**block, "text": ""}, {"type": "text_delta", "text": block["text"]}
        else:
            begun = {**block, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        yield {"type": "content_block_start", "index": index, "content_block": begun}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    ended = {"stop_reason": document["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": ended, "usage": {"output_tokens": 0}}
    yield {"type": "message_stop"}


def _content(message: Message, name: str) -> Document:
    parts: list[Document] = [{"text": message.text}] if message.text else []
    for call in message.calls:
        parts.append({"functionCall": {"id": call.id, "name": call.name, "args": json.loads(call.arguments)}})
    candidate = {"index": 0, "content": {"role": "model", "parts": parts}, "finishReason": "STOP"}
    usage = dict.fromkeys(("promptTokenCount", "candidatesTokenCount", "totalTokenCount"), 0)
    return {"candidates": [candidate], "usageMetadata": usage, "modelVersion": MODEL, "responseId": name}


_FORMS: dict[str, tuple[Callable[[Message, str], Document], _Events]] = {
    "openai": (_completion, _completion_events),
    "responses": (_response, _response_events),
    "anthropic": (_message, _message_events),
    "gemini": (_content, lambda document: iter([document])),
}
