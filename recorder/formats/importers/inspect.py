"""Logs of Inspect, as `.json` or `.eval`. A sample is a task, and an epoch a repeat."""

from collections.abc import Iterator
from dataclasses import replace

from recorder.formats.importers.inspect_events import SampleReader
from recorder.formats.importers.inspect_store import store_steps
from recorder.formats.importers.protocol import Format, LoggedTrial
from recorder.formats.importers.scores import verdict_of
from recorder.formats.reading.source import Source
from recorder.formats.reading.zipped import ZIP_MAGIC, ZippedJson
from recorder.inputs.fields import get, identifier, items, mapping, text
from recorder.messages.reader import tool_specs
from recorder.records.verdicts import End
from recorder.state.codec import Json, to_text

_ATTACHED = "attachment://"
_LIMITS: dict[str, End] = {"context": "truncated", "time": "timeout", "working": "timeout"}
_STOPS: dict[str, End] = {"max_tokens": "truncated", "model_length": "truncated", "content_filter": "refused"}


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
    final = mapping(sample, "store")
    steps = store_steps(events, final)
    reader = SampleReader(sample, events, steps.patches if steps else {})
    if steps and any(map(any, steps.patches.values())):  # a change is left that belongs to no step
        steps, reader = None, SampleReader(sample, events, {})
    asked, broke, scores = reader.model_events, get(sample, "error", dict), mapping(sample, "scores")
    values = [score.get("value") for score in scores.values()]
    marks = [part for value in values for part in (value.values() if isinstance(value, dict) else [value])]
    return replace(
        reader.transcript.trial(identifier(sample, "id")),
        repeat=get(sample, "epoch", int),
        end="error" if broke else _end(sample, asked),
        source_verdict="error" if broke else verdict_of(marks),
        failure=text(broke, "message") or "; ".join(_in_words(*pair) for pair in scores.items()),
        model=text(spec, "model"),
        suite=text(spec, "task"),
        tools=tool_specs(items(asked[0], "tools")) if asked else (),
        initial=steps.initial if steps else None,
        final=final if final or steps else None,
        stepwise=steps is not None,
        started=get(sample, "started_at", str),
        seconds=get(sample, "total_time", float),
    )


def _end(sample: Json, model_events: list[Json]) -> End:
    if limit := text(sample, "limit.type"):
        return _LIMITS.get(limit, "max_steps")
    choices = items(sample, "output.choices") or items(
        model_events[-1] if model_events else {}, "output.choices"
    )
    return _STOPS.get(text(choices[0], "stop_reason"), "done") if choices else "done"


def _in_words(scorer: str, score: Json) -> str:
    why = text(score, "explanation")
    return f"{scorer} gave {to_text(score.get('value'))}" + (f" ({why})" if why else "")


FORMAT = Format("inspect", _recognises, _read)
