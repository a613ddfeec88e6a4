"""Harbor's Agent Trajectory Interchange Format (ATIF), with the verdict from the trial's `result.json`."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from providers.protocol import Usage
from recorder.errors import BadInput
from recorder.formats.importers.protocol import Format, LoggedTrial
from recorder.formats.importers.scores import verdict_of
from recorder.formats.importers.transcript import LoggedCall, Transcript, timed
from recorder.formats.reading.source import Source
from recorder.inputs.fields import Malformed, first, get, items, mapping, need, text
from recorder.messages.entries import Result, reply, tool_call, unread
from recorder.messages.reader import plain_text, tool_specs
from recorder.records.events import Said
from recorder.records.verdicts import End
from recorder.state.codec import Json, to_text

_Number = TypeVar("_Number", int, float)
_ENDS: dict[str, End] = {
    "AgentTimeoutError": "timeout",
    "NonZeroAgentExitCodeError": "crashed",
    "ContextWindowExceededError": "truncated",
    "OutputTokenExceededError": "truncated",
    "ContextLengthExceededError": "truncated",
    "OutputLengthExceededError": "truncated",
    "AgentSafetyRefusalError": "refused",
    "ContentPolicyViolationError": "refused",
}
"""Harbor's exceptions that are the agent's doing. Others are errors, unless Harbor counts the reward."""


def _recognises(source: Source) -> bool:
    return str(source.first.get("schema_version")).startswith("ATIF") or (
        isinstance(source.first.get("agent"), dict) and "steps" in source.first
    )


def _join(sources: list[Source]) -> list[Source]:
    """A trajectory's continuations and sub-agents lie beside it, so `*.json` names them too."""
    named: set[Path] = set()
    for source in sources if len(sources) > 1 else ():
        with source.blamed():
            paths = (source.file.parent / name for each in source.records() for name in _files_of(each))
            named.update({path.resolve() for path in paths} - {source.file.resolve()})
    starts: dict[Path, Source] = {}
    for source in (source for source in sources if source.file.resolve() not in named):
        starts.setdefault(_steps_folder(source) or source.file.resolve(), source)
    return list(starts.values()) or sources[:1]


def _steps_folder(source: Source) -> Path | None:
    """A task of several steps has a trajectory for each, at `TRIAL/steps/NAME/agent/trajectory.json`."""
    file = source.file.resolve()
    is_step = file.match("steps/*/agent/trajectory.json") and (file.parents[3] / "result.json").is_file()
    return file.parents[2] if is_step else None


def _files_of(trajectory: Json) -> Iterator[str]:
    yield from filter(None, [text(trajectory, "continued_trajectory_ref")])
    results = (result for step in items(trajectory, "steps") for result in items(step, "observation.results"))
    for result in results:
        yield from filter(
            None, (text(ref, "trajectory_path") for ref in items(result, "subagent_trajectory_ref"))
        )


def _read(source: Source) -> Iterator[LoggedTrial]:
    result = _result_of(source)
    if folder := _steps_folder(source):
        order = {text(step, "step_name"): at for at, step in enumerate(items(result, "step_results"))}
        files = sorted(folder.glob("*/agent/trajectory.json"))
        files.sort(key=lambda file: order.get(file.parents[1].name, len(order)))
        parts = [source.join(Source(file)) for file in files]
        yield _with_result(_trial([(next(part.records(), {}), part) for part in parts]), result)
        return
    for trajectory in source.records():
        yield _with_result(_trial([(trajectory, source)]), result)


def _trial(parts: list[tuple[Json, Source]]) -> LoggedTrial:
    """Makes one trial of trajectories that follow each other."""
    reader, transcript = _TrajectoryReader(parts[0][1]), Transcript()
    counted: list[Json] = []
    for trajectory, source in parts:
        with source.blamed():
            if not (version := text(trajectory, "schema_version") or "ATIF-v1.").startswith("ATIF-v1."):
                raise Malformed(f"its version is {version[:40]!r}, and only ATIF-v1 can be read")
            steps, before = need(trajectory, "steps", list), counted[-1]["steps"] if counted else []
            # An agent that resumes its session writes the earlier steps again, and counts their tokens again.
            resumes = bool(before) and len(steps) > len(before) and steps[: len(before)] == before
            own = {**trajectory, "steps": steps[len(before) :]} if resumes else trajectory
            reader.add(own, transcript, source, has_context=bool(counted))
            counted = [*(counted[:-1] if resumes else counted), trajectory]

    def total(name: str, kind: type[_Number]) -> _Number | None:
        known = [value for each in counted if (value := get(each, f"final_metrics.{name}", kind)) is not None]
        return sum(known[1:], known[0]) if known else None

    opening = parts[0][0]
    models = (text(step, "model_name") for step in items(opening, "steps"))
    return replace(
        timed(transcript.trial(), reader.times),
        model=text(opening, "agent.model_name") or next(filter(None, models), ""),
        tools=tool_specs(items(opening, "agent.tool_definitions")),
        input_tokens=total("total_prompt_tokens", int),
        output_tokens=total("total_completion_tokens", int),
        cost=total("total_cost_usd", float),
    )


class _TrajectoryReader:
    def __init__(self, source: Source) -> None:
        self.times: list[str] = []
        self._read = {source.file.resolve()}

    def add(self, trajectory: Json, transcript: Transcript, source: Source, has_context: bool) -> None:
        """With `has_context`, the steps that it copied from an earlier trajectory have been read already."""
        embedded = {text(each, "trajectory_id"): each for each in items(trajectory, "subagent_trajectories")}
        sidechains: dict[str, Transcript] = {}
        for step in need(trajectory, "steps", list):
            if has_context and step.get("is_copied_context"):
                continue
            self.times += filter(None, [text(step, "timestamp")])
            speaker = transcript
            if get(step, "extra.is_sidechain", bool):  # how Harbor marks the sub-agents of Claude Code
                name = text(step, "extra.agent_id") or "sub-agent"
                speaker = sidechains[name] = sidechains.get(name) or transcript.subagent(name)
            for result, call in _add_step(step, speaker):
                for ref in items(result, "subagent_trajectory_ref"):
                    inner = embedded.pop(text(ref, "trajectory_id"), None)
                    found = (inner, source) if inner else self._file(source, text(ref, "trajectory_path"))
                    if found:
                        self._add_subagent(*found, speaker, call)
                    elif mapping(step, "extra.context_management"):
                        speaker.note("the trajectory that summarised the context is not beside this one")
                    else:
                        speaker.add(
                            unread("a sub-agent's trajectory is neither in the file nor beside it", ref)
                        )
        for inner in embedded.values():
            self._add_subagent(inner, source, transcript, None)
        if name := text(trajectory, "continued_trajectory_ref"):
            if found := self._file(source, name):
                self.add(found[0], transcript, found[1], has_context=True)
            else:
                transcript.add(unread("the trajectory goes on in a file that is not beside it", name))

    def _add_subagent(
        self, inner: Json, source: Source, transcript: Transcript, call: LoggedCall | None
    ) -> None:
        name = text(inner, "agent.extra.agent_nickname") or text(inner, "agent.name") or "sub-agent"
        with source.blamed():
            self.add(inner, transcript.subagent(name, call), source, has_context=True)

    def _file(self, source: Source, name: str) -> tuple[Json, Source] | None:
        """A file is read once, however often it is named."""
        if not name or not (other := source.beside(name) or source.beside(Path(name).name)):
            return None
        if (file := other.file.resolve()) in self._read:
            return {"steps": []}, other
        self._read.add(file)
        return next(other.records(), {}), other


def _add_step(step: Json, transcript: Transcript) -> Iterator[tuple[Json, LoggedCall | None]]:
    """Gives each result of its observation, with the call that it answers."""
    role, message = need(step, "source", str), plain_text(step.get("message"))
    results = items(step, "observation.results")
    if role not in ("system", "user", "agent"):
        raise Malformed(f"a step has the unknown source {role!r}")
    calls = [
        tool_call(text(call, "tool_call_id"), need(call, "function_name", str), call.get("arguments"))
        for call in items(step, "tool_calls")
    ]
    asked: list[LoggedCall] = []
    if role != "agent":
        transcript.add(Said("user" if role == "user" else "system", message))
    if role == "agent" or calls:
        said = message if role == "agent" else ""
        asked = transcript.add(reply(said, calls, text(step, "reasoning_content"), _usage(step)))
    unnamed = [result for result in results if not text(result, "source_call_id")]
    for result in results:
        if call_id := text(result, "source_call_id"):
            transcript.add(_result(call_id, result))
            yield result, next((each for each in reversed(transcript.calls) if each.call.id == call_id), None)
    waiting = [each for each in asked if each.result is None]
    for index, result in enumerate(unnamed):
        # An agent at a terminal sends several commands, and then reads the screen once.
        answered = waiting[index : None if result is unnamed[-1] else index + 1]
        for each in answered:
            transcript.add(_result(each.call.id, result))
        if not answered and (content := plain_text(result.get("content"))):
            if role == "agent" and not asked:
                transcript.add(
                    unread("a step has a result and no tool call, so it acted some other way", message)
                )
            transcript.note(f"the agent observed: {content}")
        yield result, answered[0] if len(answered) == 1 else None


def _result(call_id: str, result: Json) -> Result:
    content = plain_text(result.get("content"))
    failed = first(mapping(result, "extra"), "is_error", "tool_result_is_error") is True
    return Result(call_id, content, content if failed else None)


def _usage(step: Json) -> Usage | None:
    counts = [get(step, f"metrics.{name}_tokens", int) or 0 for name in ("prompt", "completion", "cached")]
    cost = get(step, "metrics.cost_usd", float)
    return Usage(counts[0], counts[1], counts[2], cost=cost) if any(counts) or cost else None


def _result_of(source: Source) -> Json:
    """Harbor keeps `TRIAL/result.json` beside `TRIAL/agent/` or `TRIAL/steps/`."""
    folder = _steps_folder(source) or source.file.resolve().parent
    if folder.name not in ("agent", "steps") or not (file := folder.with_name("result.json")).is_file():
        return {}
    with suppress(BadInput):
        result: Json = next(Source(file).records(), {})
        if isinstance(result, dict) and text(result, "task_name"):
            return result
    source.warn("the task and the reward could not be read from its trial's result.json")
    return {}


def _with_result(trial: LoggedTrial, result: Json) -> LoggedTrial:
    if not result:
        return trial
    rewards = mapping(result, "verifier_result.rewards")
    holders = (result, *items(result, "step_results"))
    raised = [info for holder in holders if (info := mapping(holder, "exception_info"))]
    ends: list[tuple[End, str]] = [
        (_end_of(info, result), f"{text(info, 'exception_type')}: {text(info, 'exception_message')}")
        for info in raised
    ]
    end, failure = max(ends, key=lambda pair: pair[0] == "error") if ends else ("done", "")
    verdict = verdict_of([rewards["reward"]] if "reward" in rewards else rewards.values())
    return replace(
        trial,
        task=text(result, "task_name"),
        names_task=True,
        suite=text(result, "source"),
        end=end,
        source_verdict="fail" if not rewards and end not in ("done", "error") else verdict,
        failure=failure or f"the verifier gave {to_text(rewards)}",
    )


def _end_of(exception: Json, result: Json) -> End:
    """Newer results say themselves whether the reward counts after an exception."""
    if get(exception, "policy.has_valid_reward", bool) is False:
        return "error"
    return _ENDS.get(text(exception, "exception_type"), "crashed" if result.get("reward_valid") else "error")


FORMAT = Format("atif", _recognises, _read, pooled=True, join=_join)
