"""Results of Microsoft's ThinkingBox: JSONL, or YAML with one trial. They hold the last state at most."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from providers.protocol import ToolCall, ToolSpec, Usage
from recorder.environments.thinkingbox.effects import (
    SERVERS,
    BenchmarkServer,
    database,
    failure_in,
    hashes_agree,
    is_tool_error,
    rules_for,
    state_in,
)
from recorder.environments.thinkingbox.yaml11 import parse_yaml
from recorder.errors import BadInput
from recorder.formats.importers.protocol import Format, LoggedTrial, LoggedVerdict
from recorder.formats.importers.transcript import Transcript
from recorder.formats.reading.source import Source
from recorder.inputs.fields import Malformed, get, items, mapping, need, text
from recorder.inputs.text_files import read_text
from recorder.limits import SUITE_BYTES
from recorder.messages.entries import Result, reply, tool_call
from recorder.records.checks import Checks, Outcome
from recorder.records.events import Noted, Said
from recorder.records.verdicts import Discrepancy, End
from recorder.state.codec import Json, parse
from recorder.state.paths import Path, format_path

_CALLS = ("ToolCall", "ParallelToolCall")
# The log has {} in place of such arguments, and a replay must not send that.
_UNPARSED = "(arguments that could not be parsed)"
_ENTRY = re.compile(r"^\d+\. Path: (.+)\n +Type: (.+)\n +Result: {2}(.*)\n +Golden: {2}(.*)$", re.MULTILINE)
_PART = re.compile(r"[^.\[\]]+")
_YAML_KEY = re.compile(r"^(uid|messages|setup_config):", re.MULTILINE)
_SETTINGS = "_run_metadata"


class _Entry(NamedTuple):
    path: Path
    kind: str
    actual: Json
    expected: Json


def _recognises(source: Source) -> bool:
    keys = set(source.first or _YAML_KEY.findall(source.head))
    return {"uid", "messages"} <= keys or "setup_config" in keys


def _read(source: Source) -> Iterator[LoggedTrial]:
    model = _model(source)
    for record in source.records() if source.first else _yaml_records(source):
        yield _with_states(_trial(record, model), mapping(record, "test_context.effects"))


def _yaml_records(source: Source) -> list[Json]:
    if "uid" not in _YAML_KEY.findall(source.head):
        raise source.error(
            f"holds a run's settings; import its results, {source.stem.removesuffix(_SETTINGS)}.*"
        )
    record = parse_yaml(source.text(), source.file)
    # Half a YAML file is still YAML, and half a state would read as deleted records.
    if get(record, "is_system_error", bool) is None:
        raise source.error("is cut off: it ends before `is_system_error`")
    return [record]


def _model(source: Source) -> str:
    """The settings beside the results can hold credentials, so nothing else of them is kept or quoted."""
    file = source.file.with_name(f"{source.stem}{_SETTINGS}.yaml")
    if not file.is_file():
        return ""
    try:
        setup = mapping(parse_yaml(read_text(file, SUITE_BYTES), file), "setup_config")
        return text(setup, "orchestrator.agent_model.deployment") or text(setup, "agent_model.deployment")
    except (BadInput, Malformed):
        source.warn(f"the model's name could not be read from {file.name}")
        return ""


def _trial(record: Json, model: str) -> LoggedTrial:
    transcript, usages = (
        _transcript_of(record, SERVERS.get(text(record, "metadata.scenario"))),
        _usages_of(record),
    )
    verdict, failure = _verdict(record)
    ran_out = text(record, "finish_reason") == "agent_limit"
    end: End = "error" if verdict == "error" else "max_steps" if ran_out else "done"
    repetition = get(record, "metadata.repetition", int)
    return replace(
        transcript.trial(need(record, "uid", str)),
        repeat=None if repetition is None else repetition + 1,
        end=end,
        source_verdict=verdict,
        failure=failure.partition("\n")[0],
        findings=(_differences_in(failure) or [_failed_test(failure)]) if verdict == "fail" else (),
        model=model,
        suite="thinkingbox",
        tools=[
            ToolSpec(need(tool, "name", str), text(tool, "description"), mapping(tool, "input_schema"))
            for tool in items(record, "tools")
        ],
        seconds=get(record, "metadata.execution_time", float),
        input_tokens=sum(usage.input_tokens for usage in usages) if usages else None,
        output_tokens=sum(usage.output_tokens for usage in usages) if usages else None,
    )


def _verdict(record: Json) -> tuple[LoggedVerdict | None, str]:
    """With the log's words for what went wrong."""
    if get(record, "is_system_error", bool):
        return "error", text(record, "metadata.error.message") or "ThinkingBox could not finish the trial"
    if not (result := mapping(record, "test_result")):
        return None, ""
    if get(result, "is_system_error", bool):
        cause = text(result, "tb").strip().rpartition("\n")[2]
        return "error", f"ThinkingBox's test crashed: {cause}"
    return ("pass", "") if need(result, "result", bool) else ("fail", _assertion_in(result))


def _with_states(trial: LoggedTrial, effects: dict[str, Json]) -> LoggedTrial:
    reports = {server: report for server, report in effects.items() if not server.startswith("__reserved__")}
    if not any(reports.values()) or any(map(failure_in, reports.values())):
        return trial
    initial, final, golden = database(reports, "initial"), state_in(reports), database(reports, "golden")
    if database(reports, "result") is None:
        initial = golden = None
    report = next(iter(reports.values()))
    alike = report.get("result_db_hash") == report.get("golden_db_hash")
    if golden == initial and not alike and trial.source_verdict and "hash" not in trial.failure:
        golden = None  # a task without golden calls, whose test looks at something else
    trial = replace(trial, initial=initial, final=final, golden=golden)
    if (rules := rules_for(reports, has_golden=golden is not None)) is None:
        return trial
    trial = replace(trial, checks=Checks([Outcome()], rules.keys, rules.ignore, unordered=rules.unordered))
    if not hashes_agree(report, rules):
        doubt = "we cannot reproduce the logged hashes, so ThinkingBox may ignore fields that we compare"
        trial = replace(trial, events=[*trial.events, Noted("info", doubt)])
    if golden is None:
        return trial
    # The states show the differences better than the log's text does. They cannot show a failed rubric.
    unexplained = trial.source_verdict == "fail" and alike
    return replace(trial, findings=[_failed_test(trial.failure)] if unexplained else ())


def _usages_of(record: Json) -> list[Usage]:
    return [
        Usage(
            get(usage, "input_tokens", int) or 0,
            get(usage, "output_tokens", int) or 0,
            cached_tokens=get(usage, "input_tokens_details.cached_tokens", int) or 0,
            reasoning_tokens=get(usage, "output_tokens_details.reasoning_tokens", int) or 0,
        )
        for usage in items(record, "usage")
    ]


def _transcript_of(record: Json, server: BenchmarkServer | None) -> Transcript:
    reads = set(server.reads.split()) if server else set()
    transcript = Transcript(lambda tool: "read" if tool in reads else "side_effect")
    messages = [each for each in need(record, "messages", list) if not get(each, "metadata.is_dummy", bool)]
    groups = [(is_reply, list(group)) for is_reply, group in groupby(messages, _is_from_model)]
    usages = _usages_of(record)
    one_each = iter(usages if len(usages) == sum(is_reply for is_reply, _ in groups) else ())
    for is_reply, group in groups:
        if is_reply:
            reads.update(_add_reply(transcript, group, next(one_each, None)))
        else:
            for message in group:
                _add_other(transcript, message)
    return transcript


def _is_from_model(message: Json) -> bool:
    spoken = text(message, "role") == "assistant" and text(message, "metadata.tag") != "direct"
    return spoken or text(message, "T") in _CALLS


def _add_reply(transcript: Transcript, parts: list[Json], usage: Usage | None) -> list[str]:
    """Returns the tools that it called to end the conversation."""
    said: list[str] = []
    thought: list[str] = []
    calls: list[Json] = []
    for part in parts:
        if text(part, "T") in _CALLS:
            calls += items(part, "tool_calls") if "tool_calls" in part else [part]
        else:
            (thought if text(part, "metadata.tag") == "think" else said).append(text(part, "content"))
    # ThinkingBox runs no call of a reply that ends the conversation, and logs no result for any.
    ending = [call for call in calls if get(call, "metadata.is_end_turn_tool", bool)]
    transcript.add(reply("\n\n".join(said), list(map(_call, ending or calls)), "\n\n".join(thought), usage))
    for call in calls if ending else ():
        if call in ending:
            transcript.add(Result(text(call, "id"), ""))
        else:
            transcript.note(f"the agent also asked for {text(call, 'name')}, which was not run")
    return [text(call, "name") for call in ending]


def _call(call: Json) -> ToolCall:
    arguments = _UNPARSED if text(call, "metadata.error") else call.get("arguments")
    return tool_call(text(call, "id"), need(call, "name", str), arguments)


def _add_other(transcript: Transcript, message: Json) -> None:
    kind, role, content = text(message, "T"), text(message, "role"), text(message, "content")
    if kind == "ToolResponse":
        transcript.add(Result(text(message, "id"), content, content if is_tool_error(content) else None))
    elif role == "system":
        transcript.add(Said("system", content))
    elif role == "user":
        transcript.add(Said("user", content))
    elif role == "assistant":
        transcript.add(reply(content))
    else:
        raise Malformed(f"a message is of the unknown kind {kind!r}")


def _assertion_in(result: Json) -> str:
    """The failed assertion's message, or else its source line."""
    message = text(result, "tb").partition("\nAssertionError")[2].removeprefix(":").strip()
    return message or text(result, "line_content").strip() or "ThinkingBox's test failed"


def _failed_test(message: str) -> Discrepancy:
    return Discrepancy("check", None, "pass", message.partition("\n")[0], pattern="ThinkingBox's test")


def _differences_in(message: str) -> list[Discrepancy]:
    """A record is named by its position, as its key is not in the text."""
    tables: defaultdict[Path, list[_Entry]] = defaultdict(list)
    for place, kind, actual, expected in _ENTRY.findall(message):
        path = tuple(_PART.findall(place))
        tables[path[:1]].append(_Entry(path, kind, _value(actual), _value(expected)))
    return [found for table, entries in tables.items() for found in _in_table(table, entries)]


def _in_table(table: Path, entries: list[_Entry]) -> list[Discrepancy]:
    # ThinkingBox pairs records by position, so after one that is absent or surplus its entries are noise.
    if any(entry.path[2:] == ("id",) for entry in entries) and entries[0].path != table:
        return [_wrong(table, "the golden records", "records with other ids")]
    found: list[Discrepancy] = []
    resized: list[Path] = []
    for path, kind, actual, expected in entries:
        if any(path[: len(whole)] == whole for whole in resized):
            continue
        if kind == "length mismatch":
            resized.append(path)
            expected, actual = f"{expected} items", f"{actual} items"
        elif kind != "value mismatch":  # it gives only the names of the values' types
            expected, actual = (name and f"some {name}" for name in (expected, actual))
        found.append(_wrong(path, expected, actual))
    return found


def _wrong(path: Path, expected: Json, actual: Json) -> Discrepancy:
    pattern = tuple("*" if part.isdigit() else part for part in path)
    return Discrepancy("wrong", format_path(path), expected, actual, pattern=format_path(pattern))


def _value(printed: str) -> Json:
    try:
        return parse(printed)
    except ValueError:  # a long value is printed only in part
        return printed


FORMAT = Format("thinkingbox", _recognises, _read)
