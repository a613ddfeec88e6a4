"""The model server's answers in each API's format: a document, or the events of a stream."""

import json
from itertools import count

SIGNATURE = "c2lnbmVk"
_call_numbers = count(1)


def reply(asked, answer):
    write, stream = _FORMATS[asked.api]
    calls = [
        (
            f"call_{next(_call_numbers)}" if call.id is None else call.id,
            call.name,
            call.arguments if isinstance(call.arguments, str) else json.dumps(call.arguments),
        )
        for call in answer.calls
    ]
    document = {"model": asked.body["model"], **write(answer, calls)}
    return list(stream(document, calls)) if asked.body.get("stream") else document


def error(api, fault):
    kinds = {401: "authentication_error", 404: "not_found_error", 429: "rate_limit_error"}
    kind = kinds.get(fault.status, "api_error" if fault.status >= 500 else "invalid_request_error")
    if api == "anthropic":
        return {"type": "error", "error": {"type": kind, "message": fault.message}}
    return {"error": {"message": fault.message, "type": kind, "param": None, "code": fault.code}}


def _halves(text):
    return filter(None, (text[: len(text) // 2], text[len(text) // 2 :]))


def _openai_usage(answer, input_name, output_name):
    return {
        input_name: answer.input_tokens,
        output_name: answer.output_tokens,
        "total_tokens": answer.input_tokens + answer.output_tokens,
        f"{input_name}_details": {"cached_tokens": answer.cached_tokens, "cache_write_tokens": 0},
        f"{output_name}_details": {"reasoning_tokens": len(answer.reasoning.split())},
    }


def _chat(answer, calls):
    message = {"role": "assistant", "content": answer.text or None, "refusal": None, "annotations": []}
    if answer.reasoning:
        message["reasoning_content"] = answer.reasoning
    if calls:
        message["tool_calls"] = [
            {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
            for call_id, name, arguments in calls
        ]
    reasons = {None: "tool_calls" if calls else "stop", "truncated": "length", "refused": "content_filter"}
    return {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 0,
        "choices": [{"index": 0, "message": message, "finish_reason": reasons.get(answer.stop, answer.stop)}],
        "usage": _openai_usage(answer, "prompt_tokens", "completion_tokens"),
    }


def _chat_events(document, calls):
    choice = document["choices"][0]
    envelope = {**document, "object": "chat.completion.chunk", "usage": None}

    def chunk(reason=None, **delta):
        return {**envelope, "choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}

    yield chunk(role="assistant")
    for name in ("reasoning_content", "content"):
        yield from (chunk(**{name: piece}) for piece in _halves(choice["message"].get(name) or ""))
    for index, (call_id, name, arguments) in enumerate(calls):
        function = {"name": name, "arguments": ""}
        yield chunk(tool_calls=[{"index": index, "id": call_id, "type": "function", "function": function}])
        for piece in _halves(arguments):
            yield chunk(tool_calls=[{"index": index, "function": {"arguments": piece}}])
    yield chunk(choice["finish_reason"])
    yield {**envelope, "choices": [], "usage": document["usage"]}
    yield "[DONE]"


def _response(answer, calls):
    items = []
    if answer.reasoning:
        summary = [{"type": "summary_text", "text": answer.reasoning}]
        items.append({"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": SIGNATURE})
    if answer.text:
        content = [{"type": "output_text", "text": answer.text, "annotations": []}]
        items.append(
            {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": content}
        )
    for call_id, name, arguments in calls:
        call = {"call_id": call_id, "name": name, "arguments": arguments}
        items.append({"type": "function_call", "id": f"fc_{call_id}", "status": "completed", **call})
    reason = {"truncated": "max_output_tokens", "refused": "content_filter"}.get(answer.stop)
    return {
        "id": "resp_1",
        "object": "response",
        "created_at": 0,
        "status": "incomplete" if reason else "completed",
        "error": None,
        "incomplete_details": reason and {"reason": reason},
        "output": items,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": _openai_usage(answer, "input_tokens", "output_tokens"),
    }


def _response_events(document, calls):
    numbers = count()

    def event(kind, **fields):
        return {"type": f"response.{kind}", "sequence_number": next(numbers), **fields}

    yield event("created", response={**document, "status": "in_progress", "output": [], "usage": None})
    for index, item in enumerate(document["output"]):
        empty = {"message": {"content": []}, "function_call": {"arguments": ""}}.get(item["type"], {})
        yield event("output_item.added", output_index=index, item={**item, **empty})
        place = {"item_id": item["id"], "output_index": index}
        for part in item.get("content", ()):
            yield event("content_part.added", **place, content_index=0, part={**part, "text": ""})
            for piece in _halves(part["text"]):
                yield event("output_text.delta", **place, content_index=0, delta=piece, logprobs=[])
        for piece in _halves(item.get("arguments", "")):
            yield event("function_call_arguments.delta", **place, delta=piece)
        yield event("output_item.done", output_index=index, item=item)
    yield event(document["status"], response=document)


def _message(answer, calls):
    blocks = []
    if answer.reasoning:
        blocks.append({"type": "thinking", "thinking": answer.reasoning, "signature": SIGNATURE})
    if answer.text:
        blocks.append({"type": "text", "text": answer.text})
    for call_id, name, arguments in calls:
        try:
            parsed = json.loads(arguments or "{}")
        except ValueError:
            parsed = arguments
        blocks.append({"type": "tool_use", "id": call_id, "name": name, "input": parsed})
    reasons = {None: "tool_use" if calls else "end_turn", "truncated": "max_tokens", "refused": "refusal"}
    return {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "content": blocks,
        "stop_reason": reasons.get(answer.stop, answer.stop),
        "usage": {
            "input_tokens": answer.input_tokens - answer.cached_tokens,
            "cache_read_input_tokens": answer.cached_tokens,
            "output_tokens": answer.output_tokens,
            "output_tokens_details": {"thinking_tokens": len(answer.reasoning.split())},
        },
    }


def _message_events(document, calls):
    usage = document["usage"]
    opening = {**document, "content": [], "stop_reason": None, "usage": {**usage, "output_tokens": 1}}
    yield {"type": "message_start", "message": opening}
    yield {"type": "ping"}
    written = (arguments for _, _, arguments in calls)
    for index, block in enumerate(document["content"]):
        if (kind := block["type"]) == "tool_use":
            empty = {"input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in _halves(next(written))]
        else:
            empty = dict.fromkeys(block.keys() - {"type"}, "")
            deltas = [{"type": f"{kind}_delta", kind: piece} for piece in _halves(block[kind])]
        if kind == "thinking":
            deltas.append({"type": "signature_delta", "signature": SIGNATURE})
        yield {"type": "content_block_start", "index": index, "content_block": {**block, **empty}}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    totals = {"output_tokens": usage["output_tokens"]}
    yield {"type": "message_delta", "delta": {"stop_reason": document["stop_reason"]}, "usage": totals}
    yield {"type": "message_stop"}


_FORMATS = {
    "openai": (_chat, _chat_events),
    "responses": (_response, _response_events),
    "anthropic": (_message, _message_events),
}
