"""Logs of Inspect, as `.json` or `.eval`. A sample is a task, and an epoch a repeat."""

from collections.abc import Iterator
from contextlib import suppress

from providers.protocol import Usage
from recorder.formats.importers.chat import plain_text, tool_specs
from recorder.formats.importers.inspect_store import StoreSteps, store_steps
from recorder.formats.importers.protocol import Format, LoggedTrial, LoggedVerdict
from recorder.formats.importers.transcript import Transcript, tool_call
from recorder.formats.reading.fields import get, identifier, items, mapping, need, text
from recorder.formats.reading.source import Source
from recorder.formats.reading.zipped import ZIP_MAGIC, ZippedJson
from recorder.records.verdicts import End
from recorder.state.codec import Json, to_text

_ATTACHED = "attachment://"
_LIMITS: dict[str, End] = {"context": "truncated", "time": "timeout", "working": "timeout"}
_WORDS = {"c": 1, "yes": 1, "true": 1, "p": 0.5, "i": 0, "n": 0, "no": 0, "false": 0}


def _recognises(source: Source) -> bool:
    spec = source.first.get("eval")
    return source.magic == ZIP_MAGIC or (isinstance(spec, dict) and bool(spec.keys() & {"task", "model"}))


def _read(source: Source) -> Iterator[LoggedTrial]:
    if source.magic != ZIP_MAGIC:
        samples = (value for name, value in source.members("samples") if name == "samples")
        yield from _trials(source, source.first, samples)
        return
    with ZippedJson(source) as zipped:
        # A log that is still being written has only the second.
        header = next((name for name in ("header.json", "_journal/start.json") if name in zipped.names), None)
        if header is None:
            raise source.error("is a zip file, but not an Inspect log; unpack it and import the logs in it")
        names = [name for name in zipped.names if name.startswith("samples/") and name.endswith(".json")]
        yield from _trials(source, zipped.read(header), map(zipped.read, names))


def _trials(source: Source, header: Json, samples: Iterator[Json]) -> Iterator[LoggedTrial]:
    if (status := text(header, "status") or "started") != "success":
        source.warn(f"its status is {status!r}, so samples may be missing")
    for sample in samples:
        attachments = mapping(sample, "attachments")
        yield _trial(_resolved(sample, attachments) if attachments else sample, mapping(header, "eval"))


def _resolved(value: Json, attachments: dict[str, Json]) -> Json:
    """Long texts are kept once, and pointed at."""
    if isinstance(value, dict):
        return {key: _resolved(held, attachments) for key, held in value.items()}
    if isinstance(value, list):
        return [_resolved(held, attachments) for held in value]
    if isinstance(value, str) and value.startswith(_ATTACHED):
        return attachments.get(value.removeprefix(_ATTACHED), value)
    return value


def _trial(sample: Json, spec: Json) -> LoggedTrial:
    events = items(sample, "events") or items(sample, "transcript.events")
    asked = [event for event in events if text(event, "event") == "model"]
    final = mapping(sample, "store")
    steps = store_steps(events, final, [text(m, "tool_call_id") for m in items(sample, "messages")])
    transcript = _transcript(sample, events, steps)
    limit, broke = text(sample, "limit.type"), get(sample, "error", dict)
    verdict, why = _verdict(mapping(sample, "scores"))
    return LoggedTrial(
        identifier(sample, "id"),
        transcript.events,
        repeat=get(sample, "epoch", int),
        end="error" if broke else _LIMITS.get(limit, "max_steps") if limit else "done",
        source_verdict="error" if broke else verdict,
        failure=text(broke, "message") or why,
        model=text(spec, "model"),
        suite=text(spec, "task"),
        system=transcript.system,
        tools=tool_specs(items(asked[0], "tools")) if asked else (),
        initial=steps.initial if steps else None,
        final=final if final or steps else None,
        stepwise=steps is not None,
        started=get(sample, "started_at", str),
        seconds=get(sample, "total_time", float),
    )


def _transcript(sample: Json, events: list[Json], steps: StoreSteps | None) -> Transcript:
    outputs = {
        text(choice, "message.id"): event["output"]
        for event in events
        for choice in (items(event, "output.choices") if event.get("event") == "model" else ())
    }
    seconds = {text(e, "id"): get(e, "working_time", float) for e in events if e.get("event") == "tool"}
    transcript = Transcript()
    for message in items(sample, "messages"):
        role, content = need(message, "role", str), message.get("content")
        if role == "assistant":
            _add_reply(transcript, message, outputs.get(text(message, "id") or "-", {}))
        elif role == "tool":
            call, error = text(message, "tool_call_id"), get(message, "error.message", str)
            patch = steps.patches[call].pop(0) if steps and steps.patches.get(call) else None
            transcript.result(call, plain_text(content), error, patch, seconds.get(call))
        else:
            (transcript.instruct if role == "system" else transcript.user)(plain_text(content))
    return transcript


def _add_reply(transcript: Transcript, message: Json, output: Json) -> None:
    content = message.get("content")
    thoughts = (
        [part for part in content if part.get("type") == "reasoning"] if isinstance(content, list) else []
    )
    said = [part for part in content if part not in thoughts] if thoughts and content else content
    calls = [
        tool_call(text(call, "id"), need(call, "function", str), call.get("arguments"))
        for call in items(message, "tool_calls")
    ]
    reasoning = "\n".join(text(part, "summary" if part.get("redacted") else "reasoning") for part in thoughts)
    usage = _usage(mapping(output, "usage"))
    transcript.assistant(plain_text(said), calls, reasoning, usage, get(output, "time", float))


def _usage(usage: Json) -> Usage | None:
    names = (
        "input_tokens",
        "output_tokens",
        "input_tokens_cache_read",
        "input_tokens_cache_write",
        "reasoning_tokens",
    )
    fresh, output, read, written, reasoning = (get(usage, name, int) or 0 for name in names)
    cost = get(usage, "total_cost", float)
    return Usage(fresh + read + written, output, read, written, reasoning, cost) if usage else None


def _verdict(scores: dict[str, Json]) -> tuple[LoggedVerdict | None, str]:
    """A pass needs full marks from every scorer. A scale other than 0 to 1 gives no verdict."""
    values = [score.get("value") for score in scores.values()]
    marks = [
        _mark(part) for value in values for part in (value.values() if isinstance(value, dict) else [value])
    ]
    why = "; ".join(
        f"{name} gave {to_text(score.get('value'))}"
        + (f" ({why})" if (why := text(score, "explanation")) else "")
        for name, score in scores.items()
    )
    if not marks or not all(mark is not None and 0 <= mark <= 1 for mark in marks):
        return None, why
    return "pass" if all(mark == 1 for mark in marks) else "fail", why


def _mark(value: Json) -> float | None:
    with suppress(TypeError, ValueError):
        return _WORDS[word] if (word := str(value).lower()) in _WORDS else float(value)
    return None


FORMAT = Format("inspect", _recognises, _read)
