"""Sessions of Claude Code (`~/.claude/projects/*/*.jsonl`), and its `--output-format stream-json`.

A session is a trial. A sub-agent's records are in the same file, or in `SESSION/subagents/agent-ID.jsonl`, or
in `agent-ID.jsonl` beside it, depending on the version.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace

from providers.protocol import Usage
from recorder.formats.importers.prompts import command_in, split_prompt
from recorder.formats.importers.protocol import STOP_ENDS, Format, LoggedTrial
from recorder.formats.importers.transcript import LoggedCall, Transcript, timed
from recorder.formats.reading.source import Source
from recorder.inputs.fields import first, get, mapping, need, text
from recorder.messages.entries import Entry, Result, arguments_of, unread
from recorder.messages.reader import entries_in, plain_text
from recorder.records.events import Effect, Said
from recorder.records.verdicts import End
from recorder.state.codec import Json, to_text

_OPENINGS = {"summary", "file-history-snapshot", "queue-operation"}
_READS = {"Read", "Grep", "Glob", "LS", "NotebookRead", "WebFetch", "WebSearch", "ToolSearch", "TodoRead"}
_DELEGATING = ("Task", "Agent")
_NEVER_RAN = re.compile(
    r"<tool_use_error>|The user doesn't want to (proceed|take)|Permission (to use|for this)"
    r"|Claude requested permissions|\[Request interrupted by user for tool use"
)
_AGENT_ID = re.compile(r"agentId: (\w+)")
_ENDS: dict[str, End] = {**STOP_ENDS, "error_max_turns": "max_steps", "error_during_execution": "error"}


def _recognises(source: Source) -> bool:
    record = source.first
    if not isinstance(kind := record.get("type"), str):
        return False
    streamed = "session_id" in record and kind in ("system", "assistant", "user")
    return "sessionId" in record or streamed or kind in _OPENINGS


def _join(sources: list[Source]) -> list[Source]:
    """A sub-agent's file that is named with its session's is no session of its own."""
    owners: dict[str, Source] = {}
    sidechains: list[tuple[Source, str]] = []
    for source in sources:
        with source.blamed():
            opening: Json = next(filter(_is_message, source.records()), {})
            if opening.get("isSidechain"):
                sidechains.append((source, text(opening, "sessionId")))
            else:
                owners.update(dict.fromkeys([source.stem, text(opening, "sessionId")], source))
    joined = {owners[session].join(source) for source, session in sidechains if session in owners}
    return [source for source in sources if source not in joined]


def _read(source: Source) -> Iterator[LoggedTrial]:
    records: list[Json] = []
    session = ""
    for record in source.records():
        need(record, "type", str)
        if _is_message(record) and not record.get("isSidechain"):
            # A resumed session keeps the ids of earlier ones, but goes on from their last message.
            name = first(record, "sessionId", "session_id")
            if session and name != session and record.get("parentUuid") is None:
                yield _trial(records, source)
                records = []
            session = name
        records.append(record)
    if any(map(_is_message, records)):
        yield _trial(records, source)


def _is_message(record: Json) -> bool:
    return text(record, "type") in ("user", "assistant") and isinstance(record.get("message"), dict)


def _trial(records: list[Json], source: Source) -> LoggedTrial:
    session, transcript = _ClaudeSession(records, source), Transcript(_effect_of)
    session.add(session.main, transcript)
    for name in list(session.sidechains):
        if chain := session.sidechains.pop(name, None):
            session.add(chain, transcript.subagent(text(chain[0], "agentId") or "sub-agent"))
    replies = [record for record in session.main if record["type"] == "assistant"]
    models = (text(record, "message.model") for record in replies if not record.get("isApiErrorMessage"))
    end, failure = _ending(session.main)
    return replace(
        timed(transcript.trial(), [text(record, "timestamp") for record in records]),
        end=end,
        failure=failure,
        model=next((model for model in models if model != "<synthetic>"), ""),
        suite="claude-code",
    )


def _effect_of(tool: str) -> Effect:
    return "read" if tool in _READS else "side_effect"


def _ending(records: list[Json]) -> tuple[End, str]:
    last: Json = next((each for each in reversed(records) if each["type"] in ("assistant", "result")), {})
    if last.get("isApiErrorMessage") or (last.get("is_error") and text(last, "subtype") == "success"):
        said = plain_text(mapping(last, "message").get("content") or last.get("result"))
        return "truncated" if "too long" in said else "error", said
    reason = text(last, "subtype") or text(last, "message.stop_reason")
    return _ENDS.get(reason, "done"), reason if reason in _ENDS else ""


class _ClaudeSession:
    def __init__(self, records: list[Json], source: Source) -> None:
        self.main: list[Json] = []
        self.sidechains: defaultdict[str, list[Json]] = defaultdict(list)
        """By the sub-agent's id, the call that started it, or its first record."""
        self._source, self._chain_of = source, dict[str, str]()
        self._opened: set[str] = set()
        has_main = any(_is_message(record) and not record.get("isSidechain") for record in records)
        for record in records:
            if has_main and (record.get("isSidechain") or record.get("parent_tool_use_id")):
                self._add_to_sidechain(record, "")
            elif self._is_new(record, ""):
                self.main.append(record)
        names = {str(first(record, "sessionId", "session_id")) for record in records}
        folders = (source.file.parent / name / "subagents" for name in {source.stem, *filter(_is_id, names)})
        files = sorted(file for folder in folders for file in folder.rglob("agent-*.jsonl"))
        for other in [
            *source.joined,
            *(source.beside(file.relative_to(source.file.parent)) for file in files),
        ]:
            self._add_file(other, names)

    def add(self, records: list[Json], transcript: Transcript) -> None:
        before, reports = len(transcript.calls), dict[str, Json]()
        messages = _whole_messages(list(_with_queued_prompts(records)))
        for at, record in enumerate(messages, 1):
            for entry in _entries(record, messages[at : at + 1]):
                transcript.add(entry)
                if isinstance(entry, Result):
                    reports[entry.call_id] = first(record, "toolUseResult", "tool_use_result")
        for call in transcript.calls[before:]:
            report = reports.get(call.call.id)
            self._add_subagent(call, report if isinstance(report, dict) else {}, transcript)

    def _add_subagent(self, call: LoggedCall, report: Json, transcript: Transcript) -> None:
        args = arguments_of(call.call)
        args = args if isinstance(args, dict) and call.call.name in _DELEGATING else {}
        named = _AGENT_ID.findall(call.result.text) if call.result and args else []
        agent = str(report.get("agentId") or "".join(named[-1:]))
        if agent not in self.sidechains and _is_id(agent):
            self._add_file(self._source.beside(f"agent-{agent}.jsonl"), None)
        prompted = (
            name for name, chain in self.sidechains.items() if args and _prompt(chain) == args.get("prompt")
        )
        key = next((name for name in (agent, call.call.id) if name in self.sidechains), None) or next(
            prompted, None
        )
        name = str(args.get("name") or args.get("subagent_type") or agent or "sub-agent")
        if key is not None:
            self.add(self.sidechains.pop(key), transcript.subagent(name, call))
            self._opened.add(agent)
        elif args and call.result and not call.result.refused:
            is_resumed = bool(agent) and agent in self._opened
            if not is_resumed and report.get("totalToolUseCount") != 0:
                missing = unread(f"the records of the sub-agent {name} are neither in the file nor beside it")
                transcript.subagent(name, call).add(missing)

    def _add_file(self, other: Source | None, sessions: set[str] | None) -> None:
        if other is None or (file := str(other.file.resolve())) in self._opened:
            return
        self._opened.add(file)
        with other.blamed():
            for record in other.records():
                if sessions is None or text(record, "sessionId") in (*sessions, ""):
                    self._add_to_sidechain(record, other.stem.removeprefix("agent-"))

    def _add_to_sidechain(self, record: Json, agent: str) -> None:
        agent = agent or text(record, "agentId") or text(record, "parent_tool_use_id")
        key = agent or self._chain_of.get(text(record, "parentUuid")) or text(record, "uuid")
        if self._is_new(record, key) and _is_message(record):
            self.sidechains[key].append(record)

    def _is_new(self, record: Json, chain: str) -> bool:
        """A compaction, a resumed session and a forked sub-agent all copy earlier records."""
        if (uuid := text(record, "uuid")) and uuid in self._chain_of:
            return False
        self._chain_of[uuid] = chain
        return True


def _is_id(name: str) -> bool:
    return bool(re.fullmatch(r"[\w-]{1,100}", name))


def _prompt(chain: list[Json]) -> str:
    return plain_text(chain[0]["message"].get("content"))


def _whole_messages(records: list[Json]) -> list[Json]:
    """Each part of a reply is a record of its own, and the last has the whole usage."""
    whole: list[Json] = []
    replies: dict[str, Json] = {}
    calls: set[tuple[str, str]] = set()
    for record in records:
        if record["type"] != "assistant" or not _is_message(record):
            whole.append(record)
            continue
        message, content = record["message"], record["message"].get("content") or []
        parts = content if isinstance(content, list) else [content]
        if not (earlier := replies.get(text(message, "id"))):
            earlier = replies[text(message, "id") or "none"] = {"role": "assistant", "content": []}
            whole.append({**record, "message": earlier})
        for part in parts:
            key = (text(part, "id"), to_text(part.get("input"))) if isinstance(part, dict) else ("", "")
            if not key[0] or key not in calls:
                earlier["content"].append(part)
            calls.add(key)
        earlier["usage"] = message.get("usage") or earlier.get("usage")
    return whole


def _with_queued_prompts(records: list[Json]) -> Iterator[Json]:
    """What a person types during a turn is an attachment, a removal from the queue, or both at once."""
    attached, absorbed = Counter[str](), Counter[str]()
    for record in records:
        if text(record, "attachment.type") == "queued_command":
            queued, seen, other = record["attachment"], attached, absorbed
            content = queued.get("prompt")
        elif record["type"] == "queue-operation" and record.get("reason") == "absorbed_mid_turn":
            queued, seen, other, content = record, absorbed, attached, record.get("content")
        else:
            yield record
            continue
        seen[prompt := plain_text(content)] += 1
        if prompt and seen[prompt] > other[prompt]:
            is_meta = record.get("isMeta") or queued.get("commandMode") == "task-notification"
            yield {**queued, "type": "user", "isMeta": is_meta, "message": {"content": prompt}}


def _entries(record: Json, following: list[Json]) -> Iterator[Entry]:
    if not _is_message(record):
        if '"tool_use"' in to_text(record.get("message")):
            yield unread(f"a record of type {record['type']} is not understood", record["message"])
        return
    message = {"role": record["type"], "content": record["message"].get("content")}
    usage = _usage(mapping(record, "message.usage"))
    for entry in entries_in([message]):
        if isinstance(entry, Result):
            yield replace(entry, refused=entry.error is not None and bool(_NEVER_RAN.match(entry.error)))
        elif isinstance(entry, Said) and _is_from_program(record, entry):
            yield Said("system", entry.text)
        elif isinstance(entry, Said) and entry.role == "user":
            is_for_model = "<command-message>" in entry.text and not any(map(_is_local_output, following))
            if is_for_model and (command := command_in(entry.text)):
                yield Said("user", command)
            else:
                yield from split_prompt(entry.text)
        elif isinstance(entry, Said):
            yield replace(entry, usage=usage)
            usage = None
        else:
            yield entry


def _is_from_program(record: Json, said: Said) -> bool:
    if said.role == "assistant":
        return bool(record.get("isApiErrorMessage")) and not said.calls
    from_person = text(record, "origin.kind") in ("", "human")
    return bool(record.get("isMeta") or record.get("isCompactSummary") or not from_person)


def _is_local_output(record: Json) -> bool:
    """A command such as `/model` is answered by the program, and is not said to the agent."""
    return plain_text(mapping(record, "message").get("content") or record.get("content")).startswith(
        "<local-command-std"
    )


def _usage(usage: Json) -> Usage | None:
    names = ("input", "output", "cache_read_input", "cache_creation_input")
    fresh, output, read, written = (get(usage, f"{name}_tokens", int) or 0 for name in names)
    return Usage(fresh + read + written, output, read, written) if usage else None


FORMAT = Format("claude-code", _recognises, _read, pooled=True, join=_join)
