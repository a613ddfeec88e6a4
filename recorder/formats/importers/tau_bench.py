"""Logs of sierra-research/tau-bench: a JSON list of trials, each with OpenAI messages and a reward."""

import re
from collections.abc import Iterator
from dataclasses import replace

from recorder.environments.tau_bench.tools import effect_of, is_success
from recorder.formats.importers.chat import add_messages
from recorder.formats.importers.protocol import Format, LoggedTrial
from recorder.formats.importers.transcript import Transcript
from recorder.formats.reading.fields import get, identifier, items, mapping, need, text
from recorder.formats.reading.source import Source
from recorder.records.checks import Checks, Outcome
from recorder.records.events import Event, Said
from recorder.records.verdicts import Discrepancy
from recorder.state.codec import Json

# The model is named nowhere but in the file's name.
_AS_WRITTEN = re.compile(r"(?:tool-calling|act|react|few-shot)-(.+)-[\d.]+_range_.*")
_AS_PUBLISHED = re.compile(r"(.+)-(?:airline|retail)")


def _recognises(source: Source) -> bool:
    return "task_id" in source.first and ("traj" in source.first or {"reward", "info"} <= source.first.keys())


def _read(source: Source) -> Iterator[LoggedTrial]:
    named = _AS_WRITTEN.fullmatch(source.stem) or _AS_PUBLISHED.fullmatch(source.stem)
    for record in source.records():
        yield _trial(record, named[1] if named else "")


def _trial(record: Json, model: str) -> LoggedTrial:
    transcript = Transcript(effect_of)
    add_messages(transcript, need(record, "traj", list), error_marks=("Error", "Unknown action"))
    info, passed = mapping(record, "info"), is_success(need(record, "reward", float))
    broke = "error" in info
    # A reward is worked out only when the conversation ends.
    ran_out = not passed and "reward_info" in info and info["reward_info"] is None
    unsaid = [output for output, said in mapping(info, "reward_info.info.outputs").items() if not said]
    reference = [
        {"tool": need(action, "name", str), "args": mapping(action, "kwargs")}
        for action in items(info, "task.actions")
        if text(action, "name") != "respond"
    ]
    outcome = Outcome(says=[str(output) for output in items(info, "task.outputs")], reference=reference)
    return LoggedTrial(
        identifier(record, "task_id"),
        [_as_delivered(event) for event in transcript.events],
        repeat=None if (trial := get(record, "trial", int)) is None else trial + 1,
        end="error" if broke else "max_steps" if ran_out else "done",
        source_verdict="error" if broke else "pass" if passed else "fail",
        failure=text(info, "error") or _state_failure(info),
        findings=[Discrepancy("unsaid", None, output) for output in unsaid],
        model=model,
        suite="tau-bench",
        system=transcript.system,
        instructions=text(info, "task.instruction"),
        checks=Checks([outcome]) if info.get("task") else None,
    )


def _as_delivered(event: Event) -> Event:
    """Its user never sees the text that comes with a call."""
    return replace(event, relayed=True) if isinstance(event, Said) and event.calls and event.text else event


def _state_failure(info: Json) -> str:
    wrong = mapping(info, "reward_info.info").get("r_actions") == 0
    return "the database is not as the reference calls leave it" if wrong else ""


FORMAT = Format("tau-bench", _recognises, _read)
