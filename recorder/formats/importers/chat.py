"""Conversations that were saved as lists of messages, or as requests to a model with their responses."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from recorder.formats.importers.protocol import STOP_ENDS, Format, LoggedTrial
from recorder.formats.importers.transcript import Transcript
from recorder.formats.reading.source import Source
from recorder.inputs.fields import Malformed, first, identifier, items, text
from recorder.messages.reader import (
    entries_in,
    is_message,
    plain_text,
    reads_as_an_error,
    tool_specs,
    with_written_calls_unread,
)
from recorder.records.events import Said
from recorder.state.codec import Json

_LIST_OF_LISTS = re.compile(r"\[\s*\[")
# Anthropic and Bedrock count cached input apart from the rest, and Gemini does so with reasoning.
_INPUT_TOKENS = (
    *("prompt_tokens", "input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"),
    *(
        "inputTokens",
        "cacheReadInputTokens",
        "cacheWriteInputTokens",
        "promptTokenCount",
        "prompt_token_count",
    ),
)
_OUTPUT_TOKENS = (
    *("completion_tokens", "output_tokens", "outputTokens"),
    *("candidatesTokenCount", "thoughtsTokenCount", "candidates_token_count", "thoughts_token_count"),
)


def _recognises(source: Source) -> bool:
    held = _request_messages(source.first)
    return is_message(source.first) or bool(held and is_message(held[0]))


def _read(source: Source) -> Iterator[LoggedTrial]:
    bare_list = is_message(source.first) and not _LIST_OF_LISTS.match(source.head)
    if bare_list and source.head.startswith("{"):  # a message on each line
        yield _trial({}, source.records())
        return
    for record in source.records(open_lists=not bare_list):
        record = {"messages": record} if isinstance(record, list) else record
        if not isinstance(record, dict) or not (asked := _request_messages(record)):
            raise Malformed("expected a list of messages, or an object with `messages`")
        answer = _response_messages(record)
        yield _trial(record, asked if asked[-len(answer) :] == answer else [*asked, *answer])


def _request_messages(record: Json) -> list[Json]:
    if isinstance(record.get("input"), str) and isinstance(record.get("output"), list):
        return [{"role": "user", "content": record["input"]}]
    lists = (record.get(name) for name in ("messages", "input", "contents"))
    return next((held for held in lists if isinstance(held, list)), [])


def _response_messages(record: Json) -> list[Json]:
    """The model's last answer, where it is kept beside the request."""
    match response := _response(record):
        case {"choices": [{"message": dict(message)}, *_]} | {"output": {"message": dict(message)}}:
            return [message]
        case {"candidates": [{"content": dict(message)}, *_]}:
            return [message]
        case {"output": [{"type": _} | {"role": _}, *_] as output}:
            return list(output)
    return [response] if response is not record and is_message(response) else []


def _trial(record: Json, messages: Iterable[Json]) -> LoggedTrial:
    transcript, response = Transcript(), _response(record)
    if system := plain_text(record.get("system") or record.get("instructions")):
        transcript.add(Said("system", system))
    transcript.extend(with_written_calls_unread(entries_in(messages, reads_as_an_error)))
    named = next((name for name in ("task_id", "task") if isinstance(record.get(name), str | int)), None)
    return replace(
        transcript.trial(identifier(record, named) if named else None),
        model=text(record, "model") or text(record, "modelId"),
        tools=tool_specs(items(record, "tools") or items(record, "toolConfig.tools")),
        end=STOP_ENDS.get(_stop_reason(response).lower(), "done"),
        input_tokens=_tokens(response, _INPUT_TOKENS),
        output_tokens=_tokens(response, _OUTPUT_TOKENS),
    )


def _response(record: Json) -> Json:
    return record["response"] if isinstance(record.get("response"), dict) else record


def _stop_reason(response: Json) -> str:
    choice = next(iter(items(response, "choices") or items(response, "candidates")), response)
    reason = first(choice, "stopReason", "stop_reason", "finish_reason", "finishReason")
    return str(reason or text(response, "incomplete_details.reason"))


def _tokens(response: Json, names: tuple[str, ...]) -> int | None:
    usage = first(response, "usage", "usageMetadata", "usage_metadata")
    counts = [usage[name] for name in names if isinstance(usage, dict) and type(usage.get(name)) is int]
    return sum(counts) if counts else None


FORMAT = Format("messages", _recognises, _read, pooled=True)
