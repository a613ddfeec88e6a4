"""Sessions of OpenAI's Codex (`~/.codex/sessions/YYYY/MM/DD/rollout-*.jsonl`).

A session is a trial. Its `response_item` records are the items of the Responses API. Its `event_msg` records
repeat those for the screen, so they are read only for what no item has. Each sub-agent has a file of its own.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import groupby

from recorder.formats.importers.prompts import split_prompt
from recorder.formats.importers.protocol import Format, LoggedTrial
from recorder.formats.importers.transcript import LoggedCall, Transcript, timed
from recorder.formats.reading.source import Source
from recorder.inputs.fields import first, get, items, mapping, text
from recorder.messages.entries import Entry, Result, reply, tool_call, unread
from recorder.messages.reader import entries_in, plain_text
from recorder.records.events import Effect, Said
from recorder.records.verdicts import End
from recorder.state.codec import Json, parse

_READS = {"web_search", "view_image", "read_file", "list_dir", "grep_files", "tool_search", "wait_agent"}
_NO_CALL = {"ghost_snapshot", "compaction", "compaction_summary", "context_compaction"}
_FAILED = re.compile(
    r"(Exit code:|(?:Chunk ID|Wall time):(?:.*\n){1,3}?Process exited with code) (?!0\b)"
    r'|\{"output":.*"exit_code":\s*(?!0\b)-?\d|Script failed|err: '
)
_NEVER_RAN = re.compile(r"(exec command|patch) rejected|rejected by user|user (rejected|cancelled) MCP")
_ACTIONS = {"CommandExecution": "exec_command", "FileChange": "apply_patch", "McpToolCall": ""}
_THREAD_ID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def _recognises(source: Source) -> bool:
    record = source.first
    wrapped = "payload" in record and record.get("type") in ("session_meta", "response_item", "turn_context")
    return wrapped or (
        {"id", "timestamp", "instructions"} <= record.keys() and not record.keys() & {"input", "messages"}
    )


def _join(sources: list[Source]) -> list[Source]:
    """A sub-agent's file that is named with its parent's is no session of its own."""
    about = {source: _about(source) for source in sources}
    by_id = {text(meta, "id"): source for source, meta in about.items()}
    parents = {source: by_id.get(_parent(meta) or "none") for source, meta in about.items()}
    joined = {parent.join(source) for source, parent in parents.items() if parent and parent is not source}
    sessions = [source for source in sources if source not in joined] or sources[:1]
    for fork in sessions:
        # Where the original is not imported, its first fork keeps the records that they all copied.
        if (original := text(about[fork], "forked_from_id")) and (
            earlier := by_id.setdefault(original, fork)
        ) is not fork:
            fork.copied_from = earlier
    return sessions


def _about(source: Source) -> Json:
    with source.blamed():
        record: Json = next(source.records(), {})
        return mapping(record, "payload") or record


def _parent(meta: Json) -> str:
    return text(meta, "parent_thread_id") or text(_spawning(meta), "parent_thread_id")


def _spawning(meta: Json) -> Json:
    match meta:
        case {"source": {"subagent": {"thread_spawn": dict(spawning)}}}:
            return spawning
    return {}


def _read(source: Source) -> Iterator[LoggedTrial]:
    session, transcript = _CodexSession(), Transcript(_effect_of)
    records = session.add(source, transcript)
    trial = transcript.trial()
    if not trial.events:
        return
    meta, (end, failure) = _about(source), _ending(records)
    models = (text(record, "payload.model") for record in records if record.get("type") == "turn_context")
    base = text(meta, "base_instructions.text") or text(meta, "instructions")
    yield replace(
        timed(trial, [text(record, "timestamp") for record in records]),
        system="\n\n".join(filter(None, (base, trial.system))),
        end=end,
        failure=failure,
        model=next(filter(None, models), ""),
        suite="codex",
        input_tokens=sum(tokens[0] for tokens in session.tokens) if session.tokens else None,
        output_tokens=sum(tokens[1] for tokens in session.tokens) if session.tokens else None,
    )


def _effect_of(tool: str) -> Effect:
    return "read" if tool in _READS else "side_effect"


def _ending(records: list[Json]) -> tuple[End, str]:
    for record in reversed(records):
        payload = mapping(record, "payload")
        if record.get("type") == "response_item":
            break
        if error := payload if payload.get("type") == "error" else mapping(payload, "error"):
            too_long = error.get("codex_error_info") == "context_window_exceeded"
            return "truncated" if too_long else "error", text(error, "message")
    return "done", ""


class _CodexSession:
    def __init__(self) -> None:
        self.tokens: list[tuple[int, int]] = []
        self._calls: set[str] = set()
        self._read: set[str] = set()

    def add(self, source: Source, transcript: Transcript) -> list[Json]:
        meta = _about(source)
        self._read.add(text(meta, "id"))
        with source.blamed():
            records = self._own_records(source, meta, transcript)
            self._calls.update(filter(None, (text(_item(record), "call_id") for record in records)))
            self._count_tokens(records)
            spoken = any(text(_item(record), "role") == "assistant" for record in records)
            spoken = spoken or any(_is_typed(_item(record)) for record in records)
            started: dict[str, str] = {}
            for are_items, group in groupby(
                filter(_tells_something, records), lambda each: bool(_item(each))
            ):
                if are_items:
                    transcript.extend(_entries([_item(record) for record in group]))
                    continue
                for event in (record["payload"] for record in group):
                    started.update(_started_by(event))
                    self._add_event(event, transcript, spoken)
            self._add_subagents(source, transcript, started)
        return records

    def _own_records(self, source: Source, meta: Json, transcript: Transcript) -> list[Json]:
        """The file of a fork or a sub-agent may begin with a copy of its parent's."""
        records = list(source.records())
        if not transcript.agent:
            return _after_the_copy(records, source.copied_from, transcript) if source.copied_from else records
        start = get(meta, "subagent_history_start_ordinal", int) or 0
        copied = [at for at, record in enumerate(records, 1) if text(_item(record), "call_id") in self._calls]
        own = (record for record in records[0 if start or not copied else copied[-1] :])
        own = (record for record in own if (get(record, "ordinal", int) or 0) >= start)
        inherited = {
            text(_item(each), "call_id") for each in records if (get(each, "ordinal", int) or 0) < start
        }
        return [each for each in own if text(_item(each), "call_id") not in (self._calls | inherited) - {""}]

    def _count_tokens(self, records: list[Json]) -> None:
        """A count is repeated until the next request, which changes the running total."""
        counts = (
            mapping(each, "payload.info") for each in records if text(each, "payload.type") == "token_count"
        )
        for _, same in groupby(filter(None, counts), lambda info: info.get("total_token_usage")):
            last = mapping(next(same), "last_token_usage")
            self.tokens.append((get(last, "input_tokens", int) or 0, get(last, "output_tokens", int) or 0))

    def _add_event(self, event: Json, transcript: Transcript, spoken: bool) -> None:
        kind, item = text(event, "type"), mapping(event, "item")
        said = text(event, "message") or plain_text([text(part, "text") for part in items(item, "content")])
        if kind == "turn_aborted":
            transcript.note("the turn was interrupted")
        elif not spoken and (kind == "user_message" or text(item, "type") == "UserMessage"):
            transcript.extend(split_prompt(said))
        elif not spoken and (kind == "agent_message" or text(item, "type") == "AgentMessage"):
            transcript.add(reply(said))
        elif (action := _action(event)) and action[1].call_id not in self._calls:
            # The model can also write a script, whose own calls are only among the events.
            self._calls.update(filter(None, [action[1].call_id]))
            script = next(
                (each for each in reversed(transcript.calls) if each.call.name in ("exec", "js_repl")), None
            )
            (transcript.subagent(transcript.agent, script) if script else transcript).extend(action)

    def _add_subagents(self, source: Source, transcript: Transcript, started: dict[str, str]) -> None:
        about = {child: _about(child) for child in source.joined}
        children = {text(meta, "id"): child for child, meta in about.items()}
        for call in [each for each in transcript.calls if each.call.name == "spawn_agent" and each.result]:
            report = _report(call)
            thread = started.get(call.call.id) or str(report.get("agent_id") or "")
            paths = {text(_spawning(about[child]), "agent_path"): name for name, child in children.items()}
            thread = thread or paths.get(str(report.get("task_name")), "")
            if child := children.pop(thread, None) or _file_of(thread, source):
                self._add_subagent(child, transcript, call)
            elif thread or report:
                missing = unread(
                    "a sub-agent's file is neither beside this one nor named with it", thread or report
                )
                transcript.subagent("sub-agent", call).add(missing)
        for child in children.values():
            self._add_subagent(child, transcript, None)

    def _add_subagent(self, child: Source, transcript: Transcript, call: LoggedCall | None) -> None:
        if text(meta := _about(child), "id") not in self._read:
            name = first(_spawning(meta) | meta, "agent_nickname", "agent_path", "agent_role")
            self.add(child, transcript.subagent(str(name or "sub-agent"), call))


def _after_the_copy(records: list[Json], original: Source, transcript: Transcript) -> list[Json]:
    """Gives a fork's own records. It rewrites the times of those that it copies, and may leave some out."""
    with original.blamed():
        theirs = [record.get("payload") for record in original.records()]
    copied = place = 0
    for at, record in enumerate(records, 1):
        if record.get("payload") in theirs[place:]:
            place = theirs.index(record["payload"], place) + 1
            # The person may ask the same again, so the copy ends with something that the agent did.
            is_agents = _item(record) and _item(record).get("role") not in ("user", "developer")
            copied = at if is_agents or text(record, "payload.type") == "token_count" else copied
        elif _item(record):
            break
    if copied:
        transcript.note(f"this session is a fork of {original.stem}, which holds what happened before")
    return records[copied:]


def _item(record: Json) -> Json:
    """Empty for a record that is no item. The first versions wrote the items bare."""
    if "payload" in record:
        return mapping(record, "payload") if text(record, "type") == "response_item" else {}
    return record if "type" in record else {}


def _tells_something(record: Json) -> bool:
    if item := _item(record):
        return item.get("type") not in _NO_CALL
    return text(record, "type") == "event_msg" and text(record, "payload.type") not in (
        "token_count",
        "agent_reasoning",
    )


def _is_typed(item: Json) -> bool:
    kinds = items(item, "internal_chat_message_metadata_passthrough.content_item_kinds")
    by_kind = not kinds or any(str(kind).startswith("user.") for kind in kinds)
    is_users = item.get("role") == "user" and by_kind
    return is_users and split_prompt(plain_text(item.get("content")))[-1].role == "user"


def _entries(listed: list[Json]) -> Iterator[Entry]:
    def as_meant(item: Json) -> Json:
        from_program = item.get("type") == "agent_message" or (
            item.get("role") == "user" and not _is_typed(item)
        )
        if from_program:
            return {"role": "system", "content": item.get("content")}
        if str(item.get("namespace")).startswith("mcp__"):
            return {**item, "name": f"{item['namespace'].removesuffix('__')}__{item.get('name')}"}
        return item

    for entry in entries_in(map(as_meant, listed)):
        if isinstance(entry, Result) and _NEVER_RAN.match(entry.text):
            yield replace(entry, error=entry.text, refused=True)
        elif isinstance(entry, Said) and entry.role == "user":
            yield from split_prompt(entry.text)
        else:
            failed = isinstance(entry, Result) and _FAILED.match(entry.text)
            yield replace(entry, error=entry.text) if isinstance(entry, Result) and failed else entry


def _action(event: Json) -> tuple[Said, Result] | None:
    """A finished call, as the screen was told of it."""
    item = mapping(event, "item") if event.get("type") == "item_completed" else {}
    if event.get("type") == "mcp_tool_call_end":
        item = {"type": "McpToolCall", "id": event.get("call_id"), **mapping(event, "invocation")}
        item |= {"result": mapping(event, "result").get("Ok"), "error": mapping(event, "result").get("Err")}
    if text(item, "type") not in _ACTIONS:
        return None
    name = _ACTIONS[item["type"]] or f"mcp__{text(item, 'server')}__{text(item, 'tool')}"
    arguments = item.get("arguments", {key: item[key] for key in ("command", "changes") if key in item})
    output = plain_text(first(item, "error", "aggregated_output", "stdout") or items(item, "result.content"))
    declined, call = item.get("status") == "declined", tool_call(text(item, "id"), name, arguments)
    failed = (
        declined or item.get("error") or item.get("status") == "failed" or get(item, "result.isError", bool)
    )
    return reply(calls=[call]), Result(call.id, output, output if failed else None, refused=declined)


def _started_by(event: Json) -> dict[str, str]:
    """The sub-agent's thread, by the call that started it."""
    holder = mapping(event, "item") or event
    thread = text(holder, "new_thread_id") or text(holder, "agent_thread_id")
    return {str(first(holder, "call_id", "event_id", "id")): thread} if thread else {}


def _report(call: LoggedCall) -> dict[str, Json]:
    with suppress(ValueError):
        if call.result and isinstance(report := parse(call.result.text), dict):
            return report
    return {}


def _file_of(thread: str, source: Source) -> Source | None:
    files = source.file.parent.glob(f"rollout-*{thread}.jsonl*") if _THREAD_ID.fullmatch(thread) else ()
    return next((source.beside(file.name) for file in files), None)


FORMAT = Format("codex", _recognises, _read, pooled=True, join=_join)
