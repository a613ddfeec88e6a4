"""Logs of sierra-research/tau-bench: a JSON list of trials, each with OpenAI messages and a reward."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from recorder.environments.tau_bench.tools import effect_of, is_success
from recorder.formats.importers.protocol import Format, LoggedTrial
from recorder.formats.importers.transcript import Transcript
from recorder.formats.reading.source import Source
from recorder.inputs.fields import get, identifier, items, mapping, need, text
from recorder.messages.entries import Entry, Result, reply, tool_call
from recorder.messages.reader import entries_in, plain_text
from recorder.records.checks import Checks, Outcome
from recorder.records.events import Said
from recorder.records.verdicts import Discrepancy
from recorder.state.codec import Json, parse

# The model is named nowhere but in the file's name.
_AS_WRITTEN = re.compile(r"(?:tool-calling|act|react|few-shot)-(.+)-[\d.]+_range_.*")
_AS_PUBLISHED = re.compile(r"(.+)-(?:airline|retail)")
_ACTION, _OUTPUT = "Action:", "API output:"


def _is_error(result: str) -> bool:
    return result.startswith(("Error", "Unknown action"))


def _recognises(source: Source) -> bool:
    return "task_id" in source.first and ("traj" in source.first or {"reward", "info"} <= source.first.keys())


def _read(source: Source) -> Iterator[LoggedTrial]:
    named = _AS_WRITTEN.fullmatch(source.stem) or _AS_PUBLISHED.fullmatch(source.stem)
    for record in source.records():
        yield _trial(record, named[1] if named else "")


def _trial(record: Json, model: str) -> LoggedTrial:
    transcript, messages = Transcript(effect_of), need(record, "traj", list)
    transcript.extend(_written_actions(messages) if _acts_in_text(messages) else _tool_calling(messages))
    info, passed = mapping(record, "info"), is_success(need(record, "reward", float))
    broke = "error" in info
    # A reward is worked out only when the conversation ends.
    ran_out = not passed and "reward_info" in info and info["reward_info"] is None
    unsaid = [output for output, said in mapping(info, "reward_info.info.outputs").items() if not said]
    reference: list[dict[str, Json]] = [
        {"tool": need(action, "name", str), "args": mapping(action, "kwargs")}
        for action in items(info, "task.actions")
        if text(action, "name") != "respond"
    ]
    outcome = Outcome(says=[str(output) for output in items(info, "task.outputs")], reference=reference)
    read_tools = sorted({move["tool"] for move in reference if effect_of(move["tool"]) == "read"})
    return replace(
        transcript.trial(identifier(record, "task_id")),
        repeat=None if (trial := get(record, "trial", int)) is None else trial + 1,
        end="error" if broke else "max_steps" if ran_out else "done",
        source_verdict="error" if broke else "pass" if passed else "fail",
        failure=text(info, "error") or _state_failure(info),
        findings=[Discrepancy("unsaid", None, output) for output in unsaid],
        model=model,
        suite="tau-bench",
        instructions=text(info, "task.instruction"),
        checks=Checks([outcome], read_tools=read_tools) if info.get("task") else None,
    )


def _tool_calling(messages: list[Json]) -> Iterator[Entry]:
    """Its user never sees the text that comes with a call."""
    for entry in entries_in(messages, _is_error):
        yield (
            replace(entry, relayed=True) if isinstance(entry, Said) and entry.calls and entry.text else entry
        )


def _acts_in_text(messages: list[Json]) -> bool:
    """The `act` and `react` agents have their tools in the system prompt, and write each action as JSON."""
    if any(items(message, "tool_calls") for message in messages):
        return False
    for message in messages:
        role, content = text(message, "role"), plain_text(message.get("content"))
        action = (
            _action(content.rpartition(_ACTION)[2]) if role == "assistant" and _ACTION in content else None
        )
        listed = role == "system" and "\n#Available tools\n" in content
        if listed or (role == "user" and content.startswith(_OUTPUT)) or (action and action[0] == "respond"):
            return True
    return False


def _written_actions(messages: list[Json]) -> Iterator[Entry]:
    """As `ChatReActAgent` reads them: what follows the last `Action:` is a call, or else the reply."""
    for entry in entries_in(messages, _is_error):
        if isinstance(entry, Said) and entry.role == "assistant":
            thought, _, written = entry.text.rpartition(_ACTION)
            name, arguments = _action(written) or ("respond", {"content": written.strip()})
            thought = "\n".join(
                filter(None, (entry.reasoning, thought.strip().removeprefix("Thought:").strip()))
            )
            if name != "respond":
                yield reply("", [tool_call("", name, arguments)], thought)
            else:
                yield reply(plain_text(arguments.get("content")), reasoning=thought)
        elif isinstance(entry, Said) and entry.role == "user" and entry.text.startswith(_OUTPUT):
            result = entry.text.removeprefix(_OUTPUT).removeprefix(" ")
            yield Result("", result, result if _is_error(result) else None)
        else:
            yield entry


def _action(written: str) -> tuple[str, dict[str, Json]] | None:
    with suppress(ValueError):
        match parse(written):
            case {"name": str(name), "arguments": dict(arguments)}:
                return name, arguments
    return None


def _state_failure(info: Json) -> str:
    wrong = mapping(info, "reward_info.info").get("r_actions") == 0
    return "the database is not as the reference calls leave it" if wrong else ""


FORMAT = Format("tau-bench", _recognises, _read, loose_repeats=True)
