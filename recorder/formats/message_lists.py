"""Conversations saved from the OpenAI or Anthropic API: a list of messages, or an object that holds one."""

import re
from collections.abc import Iterator

from recorder.formats.chat_messages import add_messages, plain_text, tool_specs
from recorder.formats.fields import Malformed, identifier, items, text
from recorder.formats.logged import Format, LoggedTrial
from recorder.formats.source import Source
from recorder.formats.transcript import Transcript
from recorder.state.codec import Json

_LIST_OF_LISTS = re.compile(r"\[\s*\[")
_ERROR_MARKS = ("Error:", "error:", "Error ")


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
