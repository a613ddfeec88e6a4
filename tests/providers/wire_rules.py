"""What the model server refuses in a request, after the hosted APIs."""

import json
import re
from typing import NamedTuple

_KEY = re.compile(r"[a-zA-Z0-9_.-]{1,64}")
_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_ID = {"openai": r".{1,40}", "responses": r".{1,64}", "anthropic": r"[A-Za-z0-9_-]+"}


class Entry(NamedTuple):
    kind: str
    text: str
    id: str = ""
    name: str = ""


def conversation(api, body):
    read = {"openai": _chat_entries, "responses": _responses_entries, "anthropic": _anthropic_entries}[api]
    messages = body["input" if api == "responses" else "messages"]
    if isinstance(messages, str):
        return [Entry("user", messages)]
    return [entry for message in messages for entry in read(message) if entry.kind != "system"]


def problem(api, body):
    names = [tool.get("function", tool).get("name", tool.get("type")) for tool in body.get("tools", ())]
    if body.get("tools") == [] or len(set(names)) < len(names) or not all(map(_NAME.fullmatch, names)):
        return f"tools: invalid names {names}"
    if api == "anthropic" and "max_tokens" not in body:
        return "max_tokens: Field required"
    for tool in body.get("tools", ()):
        schema = tool.get("input_schema") or tool.get("function", tool).get("parameters") or {}
        if schema.keys() & {"anyOf", "oneOf", "allOf"}:
            return "a tool's schema does not support oneOf, allOf, or anyOf at the top level"
        if api == "anthropic" and not all(map(_KEY.fullmatch, schema.get("properties", ()))):
            return f"Property keys should match pattern {_KEY.pattern}"
    used, waiting = set(), set()
    for entry in conversation(api, body):
        if entry.kind == "call":
            if entry.id in used or not re.fullmatch(_ID[api], entry.id):
                return f"invalid or repeated call id {entry.id!r}"
            if not _NAME.fullmatch(entry.name) or not _is_object(entry.text):
                return f"invalid name or arguments in call {entry.id}"
            used.add(entry.id)
            waiting.add(entry.id)
        elif entry.kind == "result":
            if entry.id not in waiting:
                return f"result {entry.id!r} answers no call"
            waiting.remove(entry.id)
        elif waiting and entry.kind == "user":
            break
        elif api == "anthropic" and not entry.text.strip():
            return "text content blocks must contain non-whitespace text"
    return f"calls without a result: {sorted(waiting)}" if waiting else None


def _is_object(text):
    try:
        return isinstance(json.loads(text), dict)
    except ValueError:
        return False


def _text(content):
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content or ())


def _chat_entries(message):
    if message["role"] == "tool":
        yield Entry("result", _text(message["content"]), message["tool_call_id"])
    elif message.get("content") or not message.get("tool_calls"):
        yield Entry(message["role"], _text(message.get("content")))
    for call in message.get("tool_calls") or ():
        yield Entry("call", call["function"]["arguments"], call["id"], call["function"]["name"])


def _responses_entries(item):
    match item.get("type", "message"):
        case "message":
            yield Entry(item["role"], _text(item["content"]))
        case "function_call":
            yield Entry("call", item["arguments"], item["call_id"], item["name"])
        case "function_call_output":
            yield Entry("result", _text(item["output"]), item["call_id"])


def _anthropic_entries(message):
    content = message["content"]
    for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
        match block["type"]:
            case "text":
                yield Entry(message["role"], block["text"])
            case "tool_use":
                yield Entry("call", json.dumps(block["input"]), block["id"], block["name"])
            case "tool_result":
                yield Entry("result", _text(block.get("content")), block["tool_use_id"])
