"""Results of sierra-research/tau2-bench: one file, or `results.json` beside a folder of simulations."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from providers.protocol import ToolSpec, Usage
from recorder.environments.tau_bench.tools import effect_of, is_success
from recorder.formats.importers.protocol import Format, LoggedTrial, LoggedVerdict
from recorder.formats.importers.transcript import Transcript
from recorder.formats.reading.source import Source
from recorder.inputs.fields import Malformed, get, identifier, items, mapping, need, text
from recorder.messages.entries import Result, reply, tool_call
from recorder.records.checks import Checks, Outcome
from recorder.records.events import Said
from recorder.records.verdicts import MODEL_JUDGED, Discrepancy, End
from recorder.state.codec import Json, to_text

_ENDS: dict[str, End] = {
    "max_steps": "max_steps",
    "timeout": "timeout",
    "context_window_exceeded": "truncated",
    "too_many_errors": "crashed",
    "agent_error": "crashed",
    "user_error": "error",
    "infrastructure_error": "error",
    "unexpected_error": "error",
}
_SCORED_ZERO = ("user_error", "unexpected_error")
"""tau2-bench leaves only an `infrastructure_error` out of its figures."""


def _recognises(source: Source) -> bool:
    info = source.first.get("info")
    return isinstance(info, dict) and ("agent_info" in info or "simulations" in source.first)


def _read(source: Source) -> Iterator[LoggedTrial]:
    counts: Counter[str | None] = Counter()
    for trial in _trials(source):
        counts["zero" if trial.failure.startswith(_SCORED_ZERO) else trial.source_verdict] += 1
        yield trial
    if zero := counts["zero"]:
        passed, scored = counts["pass"], counts["pass"] + counts["fail"]
        source.warn(
            f"{zero:,} of its trials ended in {' or '.join(_SCORED_ZERO)}, which is not the agent's fault. "
            f"They are not scored here, so {passed:,} of {scored:,} pass. tau2-bench scores them 0, "
            f"so its own figure is {passed:,} of {scored + zero:,} ({passed / (scored + zero):.1%})."
        )


def _trials(source: Source) -> Iterator[LoggedTrial]:
    info, tasks = mapping(source.first, "info"), {}
    early: list[Json] = []  # a tool that sorts keys puts the simulations before their tasks
    inline = False
    for name, value in source.members("simulations"):
        if name == "tasks":
            tasks = {identifier(task, "id"): task for task in value}
        elif name == "simulations":
            inline = True
            early.append(value)
        while tasks and early:
            yield _trial(early.pop(0), info, tasks)
    yield from (_trial(simulation, info, tasks) for simulation in early)
    for file in () if inline else sorted(source.file.with_name("simulations").glob("*.json")):
        source.place = f"simulations/{file.name}"
        yield from (_trial(simulation, info, tasks) for simulation in Source(file).records())


def _trial(simulation: Json, info: Json, tasks: dict[str, Json]) -> LoggedTrial:
    task = tasks.get(task_id := identifier(simulation, "task_id"), {})
    if simulation.get("ticks") and not simulation.get("messages"):
        raise Malformed("a voice simulation keeps ticks of audio and no messages, so it cannot be imported")
    transcript = Transcript(effect_of)
    for message in items(simulation, "messages"):
        _add(transcript, message)
    reason, reward = text(simulation, "termination_reason"), mapping(simulation, "reward_info")
    end = _ENDS.get(reason, "done")
    verdict: LoggedVerdict | None = "error" if end == "error" else None
    if verdict is None and reward:
        verdict = "pass" if is_success(need(reward, "reward", float)) else "fail"
    failure = "" if end == "done" else f"{reason} {text(simulation, 'info.error')}".strip()
    trial, scenario = get(simulation, "trial", int), mapping(task, "user_scenario").get("instructions") or ""
    if isinstance(scenario, dict):
        scenario = "\n".join(f"{name}: {value}" for name, value in scenario.items() if value)
    return replace(
        transcript.trial(task_id),
        repeat=None if trial is None else trial + 1,
        end=end,
        source_verdict=verdict,
        failure=f"{failure} (tau2-bench scores it 0)" if reason in _SCORED_ZERO else failure,
        findings=list(_findings(reward)) if verdict == "fail" else [],
        model=text(info, "agent_info.llm"),
        suite=text(info, "environment_info.domain_name"),
        system=text(simulation, "policy") or text(info, "environment_info.policy"),
        instructions=scenario,
        tools=[
            ToolSpec(name, text(tool, "doc"), mapping(tool, "params"))
            for name, tool in mapping(info, "environment_info.tool_defs").items()
        ],
        checks=_checks(mapping(task, "evaluation_criteria")),
        started=get(simulation, "start_time", str),
        seconds=get(simulation, "duration", float),
        cost=get(simulation, "agent_cost", float),
    )


def _add(transcript: Transcript, message: Json) -> None:
    """The simulated user has tools of its own. Its calls are not the agent's steps."""
    role, content = need(message, "role", str).strip().lower(), text(message, "content")
    calls = [
        tool_call(text(call, "id"), need(call, "name", str), call.get("arguments"))
        for call in items(message, "tool_calls")
    ]
    if "tool_messages" in message:
        for each in items(message, "tool_messages"):
            _add(transcript, each)
    elif role == "assistant":
        tokens = [get(message, f"usage.{name}_tokens", int) or 0 for name in ("prompt", "completion")]
        usage = Usage(tokens[0], tokens[1], cost=get(message, "cost", float)) if any(tokens) else None
        transcript.add(reply(content, calls, "", usage, get(message, "generation_time_seconds", float)))
    elif role == "tool" and message.get("requestor") == "user":
        transcript.note(f"the user's tool answered: {content}")
    elif role == "tool":
        transcript.add(Result(text(message, "id"), content, content if message.get("error") else None))
    elif role == "system":
        transcript.add(Said("system", content))
    elif role != "user":
        raise Malformed(f"a message has the unknown role {role!r}")
    else:
        if content or not calls:
            transcript.add(Said("user", content))
        for call in calls:
            transcript.note(f"the user called {call.name} {call.arguments}")


def _checks(criteria: Json) -> Checks | None:
    reference: list[dict[str, Json]] = [
        {"tool": need(action, "name", str), "args": mapping(action, "arguments")}
        for action in items(criteria, "actions")
        if action.get("requestor") != "user"
    ]
    says = [str(entry) for entry in items(criteria, "communicate_info")]
    read_tools = sorted({move["tool"] for move in reference if effect_of(move["tool"]) == "read"})
    return Checks([Outcome(says=says, reference=reference)], read_tools=read_tools) if criteria else None


def _findings(reward: Json) -> Iterator[Discrepancy]:
    """It logs every check, and counts only the kinds in `reward_basis`."""

    def unmet(kind: str, name: str, flag: str = "met") -> list[Json]:
        counted = kind in (items(reward, "reward_basis") or [kind])
        return [check for check in items(reward, name) if counted and check.get(flag) is False]

    if "DB" in (items(reward, "reward_basis") or ["DB"]) and get(reward, "db_check.db_match", bool) is False:
        yield Discrepancy(
            "check", None, "the database as the reference leaves it", "it differs", pattern="database"
        )
    for check in unmet("ENV_ASSERTION", "env_assertions"):
        name, args = text(check, "env_assertion.func_name"), mapping(check, "env_assertion.arguments")
        yield Discrepancy("check", None, f"{name} {to_text(args)}", "not met", pattern=name)
    for check in unmet("ACTION", "action_checks", "action_match"):
        name, args = text(check, "action.name"), mapping(check, "action.arguments")
        yield Discrepancy("check", None, f"a call to {name} {to_text(args)}", "none", pattern=name)
    for check in unmet("NL_ASSERTION", "nl_assertions"):
        wanted, why = text(check, "nl_assertion"), text(check, "justification")
        yield Discrepancy("check", None, wanted, why, pattern=MODEL_JUDGED)
    for check in unmet("COMMUNICATE", "communicate_checks"):
        yield Discrepancy("unsaid", None, text(check, "info"))


FORMAT = Format("tau2-bench", _recognises, _read)
